from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags

from fastml._api import params
from fastml._api.base import fits
from fastml._api.inputs import check_X, float_dtype, require_finite
from fastml._api.targets import check_targets
from fastml._api.wrapping import Wrapper
from fastml._engines.matrix import to_scipy
from fastml._engines.stepwise import Fold
from fastml._kernels.rows import Array, Matrix
from fastml._runtime.progress import Progress
from fastml.model_selection import cross_val_score

_FROM_SQUARED_ERRORS: dict[Any, Callable[[Array, Fold], Array]] = {
    "r2": lambda errors, fold: 1 - errors / (fold.test_squares or np.nan),
    "neg_mean_squared_error": lambda errors, fold: -errors / fold.n_test,
    "neg_root_mean_squared_error": lambda errors, fold: -np.sqrt(errors / fold.n_test),
}
_MOST_UPDATE_BYTES = 2**30


class SequentialFeatureSelector(SelectorMixin, Wrapper):
    """Add or drop one feature at a time, whichever leaves the best cross-validated score.

    For fastml's `LinearRegression` and `Ridge`, scored by R² or squared error, candidates are
    priced by updating each fold's cross-products, and only nearly dependent columns are refitted.

    Parameters
    ----------
    estimator : estimator
    n_features_to_select : "auto", int or float, default="auto"
        A count or a share. "auto" is half, or with `tol` as many as keep improving the score.
    tol : float, optional
        The least gain in score for which to go on; negative only when dropping.
    direction : {"forward", "backward"}, default="forward"
    scoring : str or callable, optional
    cv : int, splitter or iterable, default=5
        It is split once, so that all candidates meet the same folds.
    n_jobs : int, optional

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
    n_features_to_select_ : int
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml.feature_selection import SequentialFeatureSelector
    >>> from fastml.linear_model import LinearRegression
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> selector = SequentialFeatureSelector(LinearRegression(), n_features_to_select=3).fit(X, y)
    >>> selector.get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    _rules: ClassVar[dict[str, params.Rule]] = {
        "estimator": params.has_methods("fit"),
        "n_features_to_select": params.one_of("auto") | params.integer(1) | params.real(0, 1, "(]"),
        "tol": params.NONE | params.real(),
        "direction": params.one_of("forward", "backward"),
        "scoring": params.NONE | params.instance_of(str) | params.CALLABLE,
        "cv": params.NONE
        | params.integer(2)
        | params.has_methods("split")
        | params.instance_of(Iterable),
        "n_jobs": params.N_JOBS,
    }

    def __init__(
        self,
        estimator: Any,
        *,
        n_features_to_select: Any = "auto",
        tol: float | None = None,
        direction: str = "forward",
        scoring: Any = None,
        cv: Any = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.tol = tol
        self.direction = direction
        self.scoring = scoring
        self.cv = cv
        self.n_jobs = n_jobs

    def _number_of_steps(self, n_features: int) -> int:
        wanted, forward = self.n_features_to_select, self.direction == "forward"
        if n_features < 2:
            raise ValueError("X has 1 feature(s), while a minimum of 2 is required to choose from.")
        if self.tol is not None and self.tol < 0 and forward:
            raise ValueError("tol must be strictly positive when doing forward selection")
        if wanted == "auto":
            if self.tol is not None:
                return n_features - 1
            wanted = n_features // 2
        elif not isinstance(wanted, Integral):
            wanted = int(n_features * wanted)
        elif int(wanted) >= n_features:
            raise ValueError("n_features_to_select must be < n_features.")
        return int(wanted) if forward else n_features - int(wanted)

    def _updated_folds(self, X: Matrix, y: Any, splits: list[tuple[Array, Array]]) -> list[Fold]:
        """Nothing, unless the model is plain least squares and the score follows from its error."""
        from fastml.linear_model import LinearRegression, Ridge  # slow to import

        model, d = self.estimator, X.shape[1]
        penalty = getattr(model, "alpha", 0.0)
        if not (
            type(model) in (LinearRegression, Ridge)
            and (self.scoring is None or self.scoring in list(_FROM_SQUARED_ERRORS))
            and np.ndim(penalty) == 0
            and np.asarray(y).ndim == 1
            and not model.positive
            and 32 * d * d * len(splits) <= _MOST_UPDATE_BYTES
        ):
            return []
        model._check_params()
        y, rows = check_targets(y, X.shape[0]), np.arange(X.shape[0])
        return [
            Fold(X, y, rows[train], rows[test], model.fit_intercept, penalty)
            for train, test in splits
        ]

    @fits
    def fit(self, X: Any, y: Any = None, groups: Any = None, **fit_params: Any) -> Self:
        """Choose features. `groups` go to the splitter, and other keywords to the estimator."""
        X = check_X(self, X, reset=True, allow_nan=get_tags(self).input_tags.allow_nan)
        n_steps, forward = self._number_of_steps(X.shape[1]), self.direction == "forward"
        table = to_scipy(X)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(table, y, groups))
        folds = [] if fit_params else self._updated_folds(X, y, splits)
        included, score = np.full(X.shape[1], not forward), -np.inf
        redundant = np.zeros_like(included)  # which a refit has shown to add nothing

        def refitted(feature: int) -> float:
            columns = np.flatnonzero(included ^ (np.arange(len(included)) == feature))
            options = {"cv": splits, "scoring": self.scoring, "params": fit_params}
            return cross_val_score(self.estimator, table[:, columns], y, **options).mean()

        with Progress("Feature selection", n_steps, "feature") as progress:
            for _ in range(n_steps):
                candidates = np.flatnonzero(included != forward)
                scores, unsure = np.full(len(candidates), np.nan), np.zeros(len(candidates), bool)
                if folds:
                    as_score = _FROM_SQUARED_ERRORS[self.scoring or "r2"]
                    per_fold = [as_score(f.squared_errors(included, forward), f) for f in folds]
                    scores = np.mean(per_fold, axis=0)[candidates]
                    unsure = (np.any([f.spanned for f in folds], axis=0) & ~redundant)[candidates]
                for place in np.flatnonzero(np.isnan(scores) | unsure):
                    found = refitted(candidates[place])
                    if np.isclose(scores[place], found, rtol=1e-8, atol=0):
                        redundant[candidates[place]], unsure[place] = True, False
                    else:
                        scores[place] = found
                best = int(np.where(np.isnan(scores), -np.inf, scores).argmax())
                gain, score = scores[best] - score, scores[best]
                if self.n_features_to_select == "auto" and self.tol is not None and gain < self.tol:
                    break
                included[candidates[best]] = forward
                for fold in folds:
                    if unsure[best]:
                        fold.forget()
                    else:
                        fold.toggle(candidates[best])
                progress.advance(score=score)
        self.support_, self.n_features_to_select_ = included, int(included.sum())
        return self

    def transform(self, X: Any) -> Any:
        """Return the chosen columns of X, in their own types."""
        table = check_X(self, X, reset=False, allow_nan=self._allows_nan(), keep_fortran=True)
        chosen = np.flatnonzero(self._get_support_mask())
        if len(chosen) and type(X) is np.ndarray:
            return X[:, chosen]
        kinds = set(X.dtypes) if hasattr(X, "columns") else ()
        if len(chosen) and [str(kind).lower() for kind in kinds] == [table.dtype.name]:
            return table[:, chosen]
        return super().transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """Put the columns of X back in their places, with zeros for those that were dropped."""
        mask = self._get_support_mask()
        if not (type(X) is np.ndarray and X.dtype.kind == "f" and X.shape[1:] == (mask.sum(),)):
            return super().inverse_transform(X)
        require_finite(X.astype(float_dtype(X.dtype), copy=False), allow_nan=self._allows_nan())
        whole = np.zeros((len(X), len(mask)), X.dtype)
        whole[:, mask] = X
        return whole

    def _allows_nan(self) -> bool:
        sources = self.estimator, vars(self).get("support_")
        return self._derived("allow_nan", sources, lambda: get_tags(self).input_tags.allow_nan)

    def _get_support_mask(self) -> Array:
        self._require_fitted()
        return self._fitted_array("support_", (self.n_features_in_,), bool).copy()
