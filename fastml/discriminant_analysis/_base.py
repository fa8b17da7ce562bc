"""What both discriminants share: reading classes and priors, and estimating a covariance."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from fastml._api.base import Estimator
from fastml._api.dask_inputs import is_dask
from fastml._api.inputs import check_X
from fastml._api.moments import check_moments
from fastml._api.params import ARRAY_LIKE, BOOLEAN, NONE, Rule, has_methods, one_of, real
from fastml._api.partitions import LABELS, count_classes, merge_classes, read_blocks
from fastml._api.targets import check_labels, encode_labels
from fastml._engines.discriminant import fourth_powers, ledoit_wolf, shrunk
from fastml._engines.moments import Moments, cross_moments, rows_by_class
from fastml._engines.scatter import WORTH_SINGLE
from fastml._kernels.rows import Array
from fastml.discriminant_analysis._partitioned import Measured, measure_classes


class Discriminant(Estimator):
    priors: Any
    shrinkage: Any
    covariance_estimator: Any

    _trains_on_dask = True
    _rules: ClassVar[dict[str, Rule]] = {
        "shrinkage": NONE | one_of("auto") | real(0, 1),
        "priors": NONE | ARRAY_LIKE,
        "store_covariance": BOOLEAN,
        "tol": real(0),
        "covariance_estimator": NONE | has_methods("fit"),
    }

    def _group(self, X: Any, y: Any) -> tuple[Array, list[Any], Any]:
        """Set `classes_`; give X, each class's rows, and all rows. On Dask X is an outline."""
        options: dict[str, Any] = {"sparse": False, "finite": False, "keep_fortran": True}
        if not is_dask(X):
            X = check_X(self, X, reset=True, min_rows=2, **options)
            self.classes_, codes = encode_labels(check_labels(y, len(X)))
            return X, rows_by_class(codes, len(self.classes_)), np.arange(len(X))
        if self.covariance_estimator is not None:
            raise TypeError(
                f"{type(self).__name__} cannot train on partitioned data with a "
                "covariance_estimator, which needs all rows of a class. Use shrinkage."
            )
        data = read_blocks(self, X, y, check_y=LABELS, **options)
        self.classes_ = data.fold(count_classes, merge_classes).labels
        *rows, whole = measure_classes(data, self.classes_, self.shrinkage == "auto")
        return data.outline, rows, whole

    def _read(self, X: Any, y: Any) -> tuple[Array, list[Any], Any, Array]:
        """`_group`, and the priors in float64, which also go to `priors_`."""
        if self.covariance_estimator is not None and self.shrinkage:
            raise ValueError("Only one of covariance_estimator and shrinkage can be set.")
        X, rows, whole = self._group(X, y)
        if len(self.classes_) < 2:
            raise ValueError("The number of classes has to be greater than one. Got 1 class.")
        priors = np.array([len(own) / len(X) for own in rows])
        if self.priors is not None:
            priors = np.array(self.priors, np.float64)
            if priors.shape != (len(rows),):
                raise ValueError(f"priors has shape {priors.shape}, but y has {len(rows)} classes.")
            if not (np.isfinite(priors).all() and priors.min() >= 0 and priors.any()):
                raise ValueError(f"priors must be non-negative and not all zero, got {priors}.")
            if abs(priors.sum() - 1) > 1e-5:
                warnings.warn("The priors do not sum to 1, and are rescaled.", stacklevel=4)
            priors /= priors.sum()
        self.priors_ = priors.astype(X.dtype)
        self.__dict__.pop("covariance_", None)
        return X, rows, whole, priors

    @staticmethod
    def _precisions(X: Array) -> tuple[bool, ...]:
        """The values of `single` to try in turn."""
        worthwhile = X.dtype == np.float32 and X.size * X.shape[1] > WORTH_SINGLE
        return (True, False) if worthwhile else (False,)

    def _covariance(self, X: Array, rows: Any, single: bool) -> tuple[Moments, Array]:
        """The moments of some rows, and their covariance as the parameters want it estimated."""
        if measured := isinstance(rows, Measured):
            found = rows.moments
        else:
            check_moments(found := cross_moments(X, rows=rows, single=single), X)
        if self.covariance_estimator is not None:
            fitted = clone(self.covariance_estimator, safe=False)
            fitted.fit(X[rows])
            if np.shape(getattr(fitted, "covariance_", ())) != (X.shape[1],) * 2:
                raise ValueError(f"{type(fitted).__name__} does not have a covariance_ attribute.")
            return found, np.array(fitted.covariance_, np.float64)
        if self.shrinkage == "auto":
            fourth = rows.fourth_powers if measured else fourth_powers(X, rows, found)
            return found, ledoit_wolf(found, fourth)
        covariance = found.covariance
        return found, shrunk(covariance, self.shrinkage) if self.shrinkage else covariance
