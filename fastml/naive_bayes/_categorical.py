from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Tags

from fastml._api import params
from fastml._api.distributions import refuse_first
from fastml._engines.matrix import frozen
from fastml._engines.naive_bayes import (
    Encode,
    Linear,
    count_categories,
    linear_form,
    one_hot,
)
from fastml._kernels.rows import Array, Csr, Matrix, values
from fastml.naive_bayes._counting import CountingNB

MAX_CELLS = 2**27  # classes times the categories of all features


class _Tables(NamedTuple):
    classes: Array
    counts: Array  # (classes, the categories of one feature after those of another)
    sizes: Array


def _bounds(sizes: Array) -> Array:
    return frozen(np.append(0, np.cumsum(sizes)), np.int32)


class CategoricalNB(CountingNB):
    """Naive Bayes for features that are category codes: 0, 1, 2, ...

    Parameters
    ----------
    alpha : float, default=1.0
        Added to every count.
    force_alpha : bool, default=True
        If false, `alpha` is raised to 1e-10.
    fit_prior : bool, default=True
        If false, the classes are equally likely.
    class_prior : array of shape (n_classes,), optional
        The classes' probabilities, in place of their shares of the training weight.
    min_categories : int or array of shape (n_features,), optional
        Room for codes that the training data lacks.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    n_categories_ : ndarray of shape (n_features,)
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        One for each feature.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.naive_bayes import CategoricalNB
    >>> CategoricalNB().fit([[0, 2], [0, 1], [1, 0]], [5, 5, 7]).predict([[1, 0]])
    array([7])
    """

    _rules = CountingNB._rules | {
        "alpha": params.real(0),
        "min_categories": params.NONE | params.integer(1) | params.ARRAY_LIKE,
    }

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.min_categories = min_categories

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    def _require_codes(self, X: Matrix) -> None:
        super()._refuse(X)
        refuse_first(X, values(X) % 1 != 0, "X", "Categories must be coded as whole numbers")

    def _refuse(self, X: Matrix) -> None:
        self._require_codes(X)
        sizes = self._sizes(X.shape[1])
        unseen = X.data >= sizes[X.indices] if isinstance(X, Csr) else sizes <= X
        refuse_first(X, unseen, "X", "A category was not seen in training (see min_categories)")

    def _statistics(self, X: Matrix, codes: Array, n_classes: int, weights: Array) -> _Tables:
        least = np.asarray(1 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu" or least.shape not in ((), (X.shape[1],)):
            raise ValueError(
                f"min_categories must be an int or have one for each of {X.shape[1]} features; "
                f"got {self.min_categories!r}."
            )
        sizes = np.maximum(count_categories(X), least)
        if n_classes * sizes.sum() > MAX_CELLS:
            self._require_codes(X)
            raise ValueError(
                f"Column {sizes.argmax()} of X has codes up to {sizes.max() - 1:.0f}, and classes "
                f"times categories may not exceed {MAX_CELLS}. Number the categories from 0."
            )
        sizes = sizes.astype(np.int64)
        bounds = _bounds(sizes)
        encode = partial(one_hot, bounds=bounds)
        classes, counts = self._count(X, codes, n_classes, weights, bounds[-1], encode)
        if isinstance(X, Csr):  # what is not stored is category 0
            unstored = classes[:, None] - np.add.reduceat(counts, bounds[:-1], axis=1)
            counts[:, bounds[:-1]] += unstored * (unstored > 1e-13 * classes[:, None])
        return _Tables(classes, counts, sizes)

    @staticmethod
    def _merge(a: _Tables, b: _Tables) -> _Tables:  # type: ignore[override]
        sizes = np.maximum(a.sizes, b.sizes)
        counts = np.zeros((len(a.classes), sizes.sum()))
        for part in (a, b):
            moves = (_bounds(sizes) - _bounds(part.sizes))[:-1].repeat(part.sizes)
            counts[:, np.arange(len(moves)) + moves] += part.counts
        return _Tables(a.classes + b.classes, counts, sizes)

    def _learnt(self) -> _Tables:
        sizes = np.array([table.shape[1] for table in self.category_count_])
        return _Tables(self.class_count_, np.hstack(self.category_count_), sizes)

    def _adopt(self, statistics: _Tables, dtype: Any) -> None:
        self._adopt_priors(statistics.classes)
        smoothed, bounds = statistics.counts + self._alpha(), _bounds(statistics.sizes)
        totals = np.add.reduceat(smoothed, bounds[:-1], axis=1).repeat(statistics.sizes, axis=1)
        with np.errstate(divide="ignore"):
            logs = np.log(smoothed / np.where(totals > 0, totals, 1))
        self.n_categories_ = statistics.sizes
        self.category_count_ = np.hsplit(statistics.counts, bounds[1:-1])
        self.feature_log_prob_ = [table.copy() for table in np.hsplit(logs, bounds[1:-1])]

    def _sizes(self, d: int) -> Array:
        shapes = [np.shape(table) for table in self.feature_log_prob_]
        k = len(self.classes_)
        if len(shapes) != d or any(len(s) != 2 or s[0] != k or s[1] < 1 for s in shapes):
            raise ValueError(f"feature_log_prob_ must hold {d} tables of {k} rows.")
        return np.array([shape[1] for shape in shapes])

    def _tables(self) -> Iterable[Any]:
        return self.feature_log_prob_

    def _encoder(self, d: int) -> Encode:
        return partial(one_hot, bounds=_bounds(self._sizes(d)))

    def _form(self, d: int) -> Linear:
        bounds, logs = _bounds(self._sizes(d)), np.hstack(self.feature_log_prob_, dtype=float)

        def beside_category_zero(table: Array) -> tuple[Array, Array]:
            first = table[:, bounds[:-1]]
            return table - first.repeat(np.diff(bounds), axis=1), first.sum(1)

        return linear_form(beside_category_zero, self._log_priors(), logs)
