"""Weighting the terms of documents."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from fastml._api import params
from fastml._api.base import Estimator, fits
from fastml._api.distributions import refuse_first, require_non_negative
from fastml._api.inputs import check_X, require_finite
from fastml._api.sparse_results import with_values
from fastml._engines.compress import compressed
from fastml._engines.matrix import frozen
from fastml._engines.tfidf import document_frequencies, weighted_terms
from fastml._kernels.rows import Matrix

__all__ = ["TfidfTransformer"]


class TfidfTransformer(
    OneToOneFeatureMixin,
    TransformerMixin,
    Estimator,
    auto_wrap_output_keys=None,
):
    """Term counts times inverse document frequency, ``1 + log(n / df)``, as CSR rows.

    Parameters
    ----------
    norm : {"l1", "l2"} or None, default="l2"
        Scale each row to this length of one.
    use_idf : bool, default=True
        If false, every term has the weight one.
    smooth_idf : bool, default=True
        Count one more document, which holds every term. Without it, a term that no training
        document holds has an infinite weight, and `transform` refuses it.
    sublinear_tf : bool, default=False
        Use ``1 + log(count)``.

    Attributes
    ----------
    idf_ : ndarray of shape (n_features,)
        Only with `use_idf`.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.feature_extraction.text import TfidfTransformer
    >>> TfidfTransformer().fit_transform([[3, 0], [1, 1]]).toarray().round(2)
    array([[1.  , 0.  ],
           [0.58, 0.81]])
    """

    _rules = {  # noqa: RUF012
        "norm": params.one_of("l1", "l2") | params.NONE,
        **dict.fromkeys(("use_idf", "smooth_idf", "sublinear_tf"), params.BOOLEAN),
    }

    def __init__(
        self,
        *,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
    ) -> None:
        self.norm, self.sublinear_tf = norm, sublinear_tf
        self.use_idf, self.smooth_idf = use_idf, smooth_idf

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _require_fitted(self) -> None:
        if "idf_" not in self.__dict__:  # which a user may set in place of fitting
            super()._require_fitted()

    def _learn(self, X: Any) -> Matrix:
        counts = check_X(self, X, reset=True, finite=False)
        frequencies, finite = document_frequencies(counts)
        if not finite:
            require_finite(counts)
        self.__dict__.pop("idf_", None)
        if self.use_idf:
            extra = float(self.smooth_idf)
            ratios = (counts.shape[0] + extra) / (frequencies + extra)
            self.idf_ = (1 + np.log(ratios)).astype(counts.dtype)
        return counts

    def _weigh(self, X: Matrix) -> Any:
        counts = compressed(X)
        if self.sublinear_tf:
            require_non_negative(counts)
        if "idf_" in self.__dict__:
            idf = self._fitted_array("idf_", (counts.shape[1],), np.float64)
        else:
            idf = frozen(np.ones(counts.shape[1]))
        if not self.smooth_idf and np.isinf(idf).any():
            unseen = np.isinf(idf)[counts.indices] & (counts.data != 0)
            refuse_first(counts, unseen, "X", "With smooth_idf=False, an unseen term has no weight")
            idf = frozen(np.where(np.isinf(idf), 0, idf))
        return with_values(None, counts, weighted_terms(counts, idf, self.sublinear_tf, self.norm))

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the documents, the rows of X, that hold each term; y is ignored."""
        self._learn(X)
        return self

    @fits
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and `transform`, reading X once."""
        return self._weigh(self._learn(X))

    def transform(self, X: Any, copy: bool = True) -> Any:
        """The weighted rows of X. `copy` is without effect: X is never changed."""
        return self._weigh(check_X(self, X, reset=False))
