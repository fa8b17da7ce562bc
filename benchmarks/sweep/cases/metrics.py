from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

from benchmarks.datasets import Data
from benchmarks.sweep.case import Case, Params

Arguments = Callable[[Data], tuple[Any, ...]]
ROWS = 30_000


def _posteriors(data: Data) -> Any:
    classes = np.arange(data.y.max() + 1)
    noise = np.random.default_rng(0).normal(size=(len(data.y), len(classes)))
    return softmax(noise + 2 * (data.y[:, None] == classes), axis=1)


def _labels(data: Data) -> tuple[Any, ...]:
    return data.y, _posteriors(data).argmax(1)


def _scores(data: Data) -> tuple[Any, ...]:
    posteriors = _posteriors(data)
    return data.y, posteriors[:, 1].copy() if posteriors.shape[1] == 2 else posteriors


def _values(data: Data) -> tuple[Any, ...]:
    return data.y, data.y + data.X[:, 0]


def _rankings(data: Data) -> tuple[Any, ...]:
    return (data.X > 0.5) * 1, data.X + data.X_test


def _curve(data: Data) -> tuple[Any, ...]:
    return np.sort(data.y), data.y_test


def _table(data: Data) -> tuple[Any, ...]:
    return (softmax(data.y),)


def _tables(data: Data) -> tuple[Any, ...]:
    return softmax(data.y), softmax(data.y_test)


def _of(
    path: str, arguments: Arguments, *options: Params, task: str = "classes", **more: Any
) -> Case:
    # Vectors have no second order and no width, and labels no float type.
    unused = ("Fortran", "wide", *["float32"] * (arguments is _labels), *more.pop("without", ()))
    rows, features = more.pop("rows", ROWS), more.pop("features", 2)
    return Case(
        path, task, rows, features, options=options, arguments=arguments, without=unused, **more
    )


MACRO, TWO_CLASSES = {"average": "macro"}, ("13 classes",)
SCIPY_ENTROPY = {"scipy": ("scipy.stats.entropy", {})}
SAMPLES = {"params": {"from_samples": True}, "peers": ""}

CASES = [
    *(
        _of(f"metrics.{name}", _labels)
        for name in (
            "accuracy_score", "zero_one_loss", "classification_report", "adjusted_rand_score",
            "mutual_info_score", "normalized_mutual_info_score", "precision_recall_fscore_support",
        )
    ),
    _of("metrics.adjusted_mutual_info_score", _labels, rows=10_000),
    _of("metrics.confusion_matrix", _labels, {"normalize": "true"}),
    *(
        _of(f"metrics.{name}_score", _labels, {"average": "binary"}, params=MACRO)
        for name in ("f1", "precision", "recall")
    ),
    _of("metrics.fbeta_score", _labels, params={"beta": 2, "average": "weighted"}),
    _of("metrics.log_loss", _scores),
    _of("metrics.hinge_loss", _scores),
    _of(
        "metrics.roc_auc_score", _scores, {"max_fpr": 0.2}, params={"multi_class": "ovr"},
        peers="sklearn sklearnex",
    ),
    _of("metrics.average_precision_score", _scores),
    _of("metrics.roc_curve", _scores, without=TWO_CLASSES),
    _of("metrics.precision_recall_curve", _scores, without=TWO_CLASSES),
    _of("metrics.auc", _curve, task="values"),
    *(
        _of(f"metrics.{name}", _values, task="values")
        for name in (
            "mean_absolute_error", "mean_absolute_percentage_error", "mean_squared_error",
            "root_mean_squared_error", "r2_score",
        )
    ),
    _of("metrics.ndcg_score", _rankings, {"k": 5}, task="values", rows=1000, features=27),
    *(
        _of(f"metrics.{name}", _rankings, task="values", rows=3000, features=27, peers="")
        for name in ("hit_rate_at_k", "mean_average_precision_at_k")
    ),
    _of("information.entropy", _table, task="values", peers="", others=SCIPY_ENTROPY,
        without=("weights",)),
    _of("information.kl_divergence", _tables, task="values", peers="", others=SCIPY_ENTROPY),
    _of("information.cross_entropy", _tables, task="values", peers=""),
    _of(
        "information.mutual_information", _labels, **SAMPLES,
        others={"sklearn": ("sklearn.metrics.mutual_info_score", {})},
    ),
    *(
        _of(f"information.{name}", _labels, **SAMPLES)
        for name in ("conditional_entropy", "joint_entropy", "information_gain", "gain_ratio")
    ),
    *(
        _of(f"information.{name}", lambda data: (data.y,), **SAMPLES)
        for name in ("gini_impurity", "self_information")
    ),
    _of("information.gaussian_entropy", lambda data: (data.X,), task="values", **SAMPLES),
    _of("information.differential_entropy", lambda data: (data.X,), task="values", peers=""),
    _of("probability.fit_bernoulli", lambda data: (data.y,), peers="", without=TWO_CLASSES),
    _of("probability.fit_binomial", lambda data: (data.y, 13), peers=""),
    _of("probability.fit_gaussian", lambda data: (data.y,), task="values", peers=""),
    _of("probability.fit_multinomial", lambda data: (data.X,), task="counts", peers=""),
    _of("probability.bayes_rule", _tables, task="values", peers=""),
    _of(
        "probability.sample_table", lambda data: (softmax(data.y), len(data.y)), task="values",
        peers="",
    ),
    *(
        _of(f"decision.{name}", arguments, peers="", without=TWO_CLASSES)
        for name, arguments in {
            "expected_loss": lambda data: (_posteriors(data), 1 - np.eye(2)),
            "minimum_loss": lambda data: (_posteriors(data), 1 - np.eye(2)),
            "reject": lambda data: (_posteriors(data), 0.9),
            "correct_priors": lambda data: (_posteriors(data), [0.5, 0.5], [0.9, 0.1]),
            "combine_posteriors": lambda data: ([_posteriors(data)] * 2, [0.5, 0.5]),
            "error_coverage_curve": lambda data: (data.y, _posteriors(data)),
            "minkowski_estimate": lambda data: ([0, 1], _posteriors(data)),
            "novelty_threshold": lambda data: (data.X[:, 0].copy(),),
        }.items()
    ),
    _of("reinforcement.discounted_return", lambda data: (data.y, 0.99), task="values", peers=""),
    _of(
        "reinforcement.q_learning_from_log",
        lambda data: (data.y, data.y_test, data.X[:, 0].copy(), np.roll(data.y, 1), data.y < 0),
        params={"n_passes": 10}, peers="",
    ),
]  # fmt: skip
