from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import Contender, Quality, Workload, drop_ins, load

TITLE = "Metrics"
ROWS = 1_000_000


def _call(path: str, **options: Any) -> Contender:
    """Time ``function(data.X, data.y)``."""
    return lambda data: partial(load(path), data.X, data.y, **options)


def _value(result: Any, data: Data) -> float:
    if isinstance(result, dict):
        return result["accuracy"]
    return float(np.mean(result[0] if isinstance(result, tuple) else result, dtype=float))


def _labels(classes: int, rows: int = ROWS) -> Data:
    rng = np.random.default_rng(0)
    true, noise = rng.integers(0, classes, (2, rows))
    return Data(true, np.where(rng.random(rows) < 0.7, true, noise))


def _chances(classes: int) -> Data:
    rng = np.random.default_rng(0)
    true = rng.integers(0, classes, ROWS)
    odds = np.exp(rng.normal(size=(ROWS, classes)) + np.eye(classes)[true])
    odds /= odds.sum(1, keepdims=True)
    return Data(true, odds[:, 1].copy() if classes == 2 else odds)


def _targets(rows: int = ROWS) -> Data:
    true, noise = np.random.default_rng(0).normal(size=(2, rows))
    return Data(true + 10, true + 10 + noise / 2)


def _relevance() -> Data:
    rng = np.random.default_rng(0)
    return Data(rng.poisson(0.5, (20_000, 50)), rng.random((20_000, 50)))


def _two_sets() -> Data:
    X = datasets.classification(20_000, 50).X
    return Data(X[:3000], X[3000:6000])


def _row(
    name: str,
    label: str,
    data: Callable[[], Data],
    target: float | None = None,
    peers: str = "sklearn",
    **options: Any,
) -> Workload:
    contenders = drop_ins(_call, f"metrics.{name}", peers, **options)
    return Workload(f"{name}, {label}", data, contenders, Quality("value", _value), target)


_TEN, _BINARY = partial(_labels, 10), partial(_chances, 2)
_OF_LABELS = "accuracy_score confusion_matrix adjusted_rand_score normalized_mutual_info_score"
_OF_SCORES = "log_loss hinge_loss roc_curve precision_recall_curve average_precision_score"
_OF_TARGETS = "mean_squared_error mean_absolute_error mean_absolute_percentage_error r2_score"

WORKLOADS = [
    *(_row(name, "1M rows, 10 classes", _TEN, 5) for name in _OF_LABELS.split()),
    _row("f1_score", "1M rows, 2 classes", partial(_labels, 2), 5),
    _row("classification_report", "1M rows, 10 classes", _TEN, 5, output_dict=True),
    _row("adjusted_mutual_info_score", "1M rows, 10 classes", _TEN, 5),
    *(_row(name, "1M rows, 2 classes", _BINARY, 5) for name in _OF_SCORES.split()),
    _row("roc_auc_score", "1M rows, 2 classes", _BINARY, 5, "sklearn sklearnex"),
    _row("roc_auc_score", "1M weighted rows", _BINARY, 5, sample_weight=1.0 + np.arange(ROWS) % 3),
    _row("roc_auc_score", "1M rows, 5 classes", partial(_chances, 5), 5, multi_class="ovr"),
    _row("log_loss", "1M rows, 5 classes", partial(_chances, 5), 5),
    *(_row(name, "1M rows", _targets, 2) for name in _OF_TARGETS.split()),
    _row("accuracy_score", "500 rows", partial(_labels, 10, 500)),
    _row("r2_score", "500 rows", partial(_targets, 500)),
    _row("ndcg_score", "20k x 50", _relevance, k=10),
    _row("silhouette_score", "20k x 16", lambda: datasets.blobs(20_000, 16, 10, 1.0), 3),
    _row("silhouette_score", "8k of Fashion-MNIST", lambda: datasets.fashion_mnist().head(8000), 3),
    _row("pairwise_distances", "3k x 3k x 50", _two_sets),
    *(
        _row(f"pairwise.{name}", "3k x 3k x 50", _two_sets)
        for name in ("cosine_similarity", "rbf_kernel", "polynomial_kernel")
    ),
]
