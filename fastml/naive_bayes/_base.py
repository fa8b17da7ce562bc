"""What naive Bayes models share. Each is a function of statistics that merge over batches."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from fastml._api.base import Estimator, fits
from fastml._api.dask_inputs import is_dask
from fastml._api.inputs import check_weights, check_X
from fastml._api.partitions import LABELS, block_codes, count_classes, merge_classes, read_blocks
from fastml._api.scores import ClassifierMixin
from fastml._api.targets import check_labels, codes_in, encode_labels, partial_fit_classes
from fastml._engines.partitions import Block, Partitioned
from fastml._engines.softmax import log_softmax, softmax
from fastml._kernels.rows import Array, Matrix


def _block_statistics(block: Block, model: "BaseNB", classes: Array) -> Any:
    codes = block_codes(block, classes)
    return model._statistics(block.X, codes, len(classes), block.weights_or_ones())


class BaseNB(ClassifierMixin, Estimator):
    _trains_on_dask = True
    classes_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _statistics(self, X: Matrix, codes: Array, n_classes: int, weights: Array) -> Any:
        """What some rows teach. It checks their values, and changes nothing."""
        raise NotImplementedError

    @staticmethod
    def _merge(a: Any, b: Any) -> Any:
        """The statistics of the rows of both."""
        raise NotImplementedError

    def _adopt(self, statistics: Any, dtype: Any) -> None:
        """Set the fitted attributes, other than `classes_`, for X of this type."""
        raise NotImplementedError

    def _learnt(self) -> Any:
        """The statistics that were last adopted."""
        raise NotImplementedError

    def _scores(self, X: Matrix, pick: bool) -> Array:
        """Float64 joint log probabilities, or each row's best class. X may not be finite."""
        raise NotImplementedError

    def _output_type(self, X: Matrix) -> Any:
        return np.float64

    def _statistics_of_blocks(self, data: Partitioned) -> Any:
        return data.fold(_block_statistics, self._merge, clone(self), self.classes_)

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X."""
        if is_dask(X):
            data = read_blocks(self, X, y, sample_weight, check_y=LABELS, finite=False)
            self.classes_ = data.fold(count_classes, merge_classes).labels
            self._adopt(self._statistics_of_blocks(data), data.dtype)
            return self
        X = check_X(self, X, reset=True, finite=False)
        self.classes_, codes = encode_labels(check_labels(y, X.shape[0]))
        weights = check_weights(sample_weight, X.shape[0])
        self._adopt(self._statistics(X, codes, len(self.classes_), weights), X.dtype)
        return self

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch; batches give the model of one `fit`. The first call needs all `classes`."""
        first = not hasattr(self, "classes_")
        self.classes_ = partial_fit_classes(self, classes)
        if is_dask(X):
            X = read_blocks(self, X, y, sample_weight, check_y=LABELS, reset=first, finite=False)
            found = self._statistics_of_blocks(X)
        else:
            X = check_X(self, X, reset=first, finite=False)
            codes = codes_in(self.classes_, check_labels(y, X.shape[0]))
            weights = check_weights(sample_weight, X.shape[0])
            found = self._statistics(X, codes, len(self.classes_), weights)
        self._adopt(found if first else self._merge(self._learnt(), found), X.dtype)
        return self

    def _joint(self, X: Any) -> tuple[Array, Any]:
        X = check_X(self, X, reset=False, finite=False, keep_fortran=True)
        return self._scores(X, pick=False), self._output_type(X)

    def predict(self, X: Any) -> Array:
        """Return each row's likeliest class; of equals, the first."""
        picks = self._scores(
            check_X(self, X, reset=False, finite=False, keep_fortran=True), pick=True
        )
        return np.asarray(self.classes_).take(picks)

    def predict_joint_log_proba(self, X: Any) -> Array:
        """Return ``log P(x, class)`` for each row and class."""
        scores, dtype = self._joint(X)
        return scores.astype(dtype, copy=False)

    def predict_log_proba(self, X: Any) -> Array:
        """Return ``log P(class | x)`` for each row and class."""
        scores, dtype = self._joint(X)
        return log_softmax(scores).astype(dtype, copy=False)

    def predict_proba(self, X: Any) -> Array:
        """Return ``P(class | x)`` for each row and class."""
        scores, dtype = self._joint(X)
        return softmax(scores).astype(dtype, copy=False)
