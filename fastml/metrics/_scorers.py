"""scikit-learn's scorer names, served by fastml's metrics where it has them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sklearn.metrics
from sklearn import get_config
from sklearn.base import is_classifier

from fastml import metrics
from fastml._kernels.rows import Array

_RANKS, _CHANCES = ("decision_function", "predict_proba"), ("predict_proba",)


class NamedScorer(NamedTuple):
    metric: Callable[..., Any]
    sign: int = 1
    methods: tuple[str, ...] = ("predict",)  # the first that a model has is judged
    positive: int | None = None  # the label that binary confidences are for; None is the later one

    def __call__(self, model: Any, X: Any, y: Any, **options: Any) -> Any:
        return self.judge(model, lambda method: getattr(model, method)(X), y, **options)

    def judge(self, model: Any, answer: Callable[[str], Any], y: Any, **options: Any) -> Any:
        """`answer` gives what one of the model's methods returns for the rows of y."""
        if self.methods == ("predict",):
            return self.sign * self.metric(y, answer("predict"), **options)
        # A missing method is called all the same, for its error.
        method = next((name for name in self.methods if hasattr(model, name)), self.methods[0])
        values = answer(method)
        if isinstance(values, list):  # one matrix for each label of a multilabel target
            values = np.column_stack([each[:, -1] for each in values])
        elif is_classifier(model) and np.ndim(model.classes_) == 1 and len(model.classes_) <= 2:
            values = self._for_positive(np.asarray(values), np.asarray(model.classes_), method)
        return self.sign * self.metric(y, values, **options)

    def _for_positive(self, values: Array, classes: Array, method: str) -> Array:
        if len(classes) < 2:
            raise ValueError(f"The model knows only the class {classes[0]!r}, and two are needed.")
        first = self.positive is not None and classes[0] == self.positive
        if method == "predict_proba":
            return values[:, 0 if first else 1]
        return -values if first else values


def _negated(metric: Callable[..., Any]) -> dict[str, NamedScorer]:
    return {f"neg_{metric.__name__}": NamedScorer(metric, -1)}


_NAMED = {
    "accuracy": NamedScorer(metrics.accuracy_score),
    "r2": NamedScorer(metrics.r2_score),
    **_negated(metrics.mean_squared_error),
    **_negated(metrics.root_mean_squared_error),
    **_negated(metrics.mean_absolute_error),
    **_negated(metrics.mean_absolute_percentage_error),
    "neg_log_loss": NamedScorer(metrics.log_loss, -1, _CHANCES),
    "roc_auc": NamedScorer(metrics.roc_auc_score, 1, _RANKS),
    "average_precision": NamedScorer(metrics.average_precision_score, 1, _RANKS, positive=1),
}
_NAMED |= {
    f"roc_auc_{pairs}_{average}".removesuffix("_macro"): NamedScorer(
        partial(metrics.roc_auc_score, multi_class=pairs, average=average), 1, _CHANCES
    )
    for pairs in ("ovr", "ovo")
    for average in ("macro", "weighted")
}
_NAMED |= {
    f"{name}_{average}".removesuffix("_binary"): NamedScorer(
        partial(getattr(metrics, f"{name}_score"), average=average)
    )
    for name in ("f1", "precision", "recall")
    for average in ("binary", "micro", "macro", "weighted", "samples")
}
_NAMED |= {
    f"{name}_score": NamedScorer(getattr(metrics, f"{name}_score"))
    for name in ("adjusted_rand", "mutual_info", "normalized_mutual_info", "adjusted_mutual_info")
}


def _is_routed() -> bool:
    """Only scikit-learn's scorers take part in its metadata routing."""
    return bool(get_config()["enable_metadata_routing"])


def named_scorer(scoring: Any) -> NamedScorer | None:
    if isinstance(scoring, str) and not _is_routed():
        return _NAMED.get(scoring)
    return None


def _own_score(model: Any, *data: Any, **options: Any) -> Any:
    return model.score(*data, **options)


def get_scorer(scoring: Any, estimator: Any = None) -> Any:
    """A callable of (model, X, y), from a name, a callable, or None for the estimator's score."""
    if getattr(scoring, "__name__", None) in metrics.__all__ and (
        scoring is getattr(metrics, scoring.__name__)
    ):
        raise ValueError(
            f"scoring is the metric {scoring.__name__}, but a scorer takes (estimator, X, y). "
            "Wrap it with sklearn.metrics.make_scorer, or pass a scorer's name."
        )
    if scoring is None and hasattr(estimator, "score") and not _is_routed():
        return _own_score
    return named_scorer(scoring) or sklearn.metrics.check_scoring(estimator, scoring)
