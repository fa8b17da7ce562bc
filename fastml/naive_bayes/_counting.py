"""What the models of counts share: smoothing, priors, and scores that are linear in features."""

import warnings
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from fastml._api import params
from fastml._api.distributions import check_distribution, check_shaped, require_non_negative
from fastml._api.editable import derived_from_values
from fastml._api.inputs import require_finite
from fastml._engines import naive_bayes
from fastml._engines.naive_bayes import BadValue, Counts, Encode, Linear
from fastml._kernels.rows import Array, Matrix
from fastml.naive_bayes._base import BaseNB

_LEAST_ALPHA = 1e-10
_WORTH_ITS_OWN_FORM = 1000  # rows; for fewer, a form is kept, at the price of a copy of the tables


class CountingNB(BaseNB):
    _rules: ClassVar[dict[str, params.Rule]] = {
        "alpha": params.real(0) | params.ARRAY_LIKE,
        "force_alpha": params.BOOLEAN,
        "fit_prior": params.BOOLEAN,
        "class_prior": params.NONE | params.ARRAY_LIKE,
    }
    _merge = staticmethod(naive_bayes.merge)
    feature_count_: Array
    feature_log_prob_: Any

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = tags.input_tags.positive_only = True
        return tags

    def _form(self, d: int) -> Linear:
        """The scores of encoded features, from the fitted attributes."""
        raise NotImplementedError

    def _encoder(self, d: int) -> Encode:
        return None

    def _refuse(self, X: Matrix) -> None:
        """Name the value that the engine could not take."""
        require_finite(X)
        require_non_negative(X)

    def _count(
        self, X: Matrix, codes: Array, n_classes: int, weights: Array, width: int, encode: Encode
    ) -> Counts:
        try:
            return naive_bayes.class_counts(X, codes, n_classes, weights, width, encode)
        except BadValue:
            self._refuse(X)
            raise

    def _statistics(self, X: Matrix, codes: Array, n_classes: int, weights: Array) -> Any:
        return self._count(X, codes, n_classes, weights, X.shape[1], self._encoder(X.shape[1]))

    def _learnt(self) -> Any:
        k = len(self.classes_)
        features = self._fitted_array("feature_count_", (k, self.n_features_in_))
        return Counts(self._fitted_array("class_count_", (k,)), features)

    def _alpha(self) -> Array:
        shape = (self.n_features_in_,) if np.ndim(self.alpha) else None
        alpha = check_shaped(self.alpha, "alpha", shape)
        require_non_negative(alpha, "alpha")
        if self.force_alpha or alpha.min() >= _LEAST_ALPHA:
            return alpha
        warnings.warn(
            f"alpha too small: it was raised to {_LEAST_ALPHA}. Set force_alpha=True to keep it.",
            stacklevel=5,
        )
        return np.maximum(alpha, _LEAST_ALPHA)

    def _adopt_priors(self, counts: Array) -> None:
        if self.class_prior is not None:
            priors = check_distribution(self.class_prior, "class_prior", counts.shape)
        else:
            priors = counts / counts.sum() if self.fit_prior else np.ones(len(counts)) / len(counts)
        with np.errstate(divide="ignore"):
            self.class_count_, self.class_log_prior_ = counts, np.log(priors)

    def _log_priors(self) -> Array:
        return self._fitted_array("class_log_prior_", (len(self.classes_),), float)

    def _log_probabilities(self, d: int) -> Array:
        return self._fitted_array("feature_log_prob_", (len(self.classes_), d), float)

    def _tables(self) -> Iterable[Any]:
        """The arrays of `feature_log_prob_`."""
        return (self.feature_log_prob_,)

    def _scores(self, X: Matrix, pick: bool) -> Array:
        sources, d = (*self._tables(), self.class_log_prior_), X.shape[1]

        def build() -> tuple[Linear, Encode]:
            return self._form(d), self._encoder(d)

        few = X.shape[0] < _WORTH_ITS_OWN_FORM
        form, encode = derived_from_values(self, f"form of {d}", sources, build) if few else build()
        try:
            result, finite = naive_bayes.linear_scores(X, form, encode, pick)
        except BadValue:
            self._refuse(X)
            raise
        if not finite:
            require_finite(X)
        return result
