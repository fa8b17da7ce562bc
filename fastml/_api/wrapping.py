"""What estimators that wrap another model share. X goes to that model as it came."""

from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags

from fastml._api import params
from fastml._api.base import Estimator
from fastml._kernels.rows import Array

PROBABILISTIC = params.has_methods("fit", "predict_proba")


def fitted_copy(estimator: Any, X: Any, y: Any, sample_weight: Any, **fit_params: Any) -> Any:
    if sample_weight is not None:
        fit_params["sample_weight"] = sample_weight
    return clone(estimator).fit(X, y, **fit_params)


class Wrapper(MetaEstimatorMixin, Estimator):
    estimator: Any

    @classmethod
    def _warmup_example(cls) -> None:
        return None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _fit_estimator(self, X: Any, y: Any, sample_weight: Any, **fit_params: Any) -> None:
        self.estimator_ = fitted_copy(self.estimator, X, y, sample_weight, **fit_params)
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))

    def _posteriors(self, X: Any) -> Array:
        self._require_fitted()
        return np.asarray(self.estimator_.predict_proba(X))
