"""Products and powers of columns, for polynomial regression."""

import numbers
from collections.abc import Iterator
from itertools import combinations, combinations_with_replacement, groupby
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from fastml._api.base import fits
from fastml._api.inputs import check_X
from fastml._api.params import ARRAY_LIKE, BOOLEAN, Rule, integer, one_of
from fastml._api.sparse_results import csr_result
from fastml._engines.memory import require_memory
from fastml._engines.polynomial import MAX_OUTPUTS, Monomials, expand_dense, expand_sparse
from fastml._kernels.rows import Array, Csr
from fastml.preprocessing._base import Transformer

MAX_DEGREE = 10_000
_BYTES_PER_NAME = 80


class PolynomialFeatures(Transformer):
    """All products of the columns up to a degree: [a, b] becomes [1, a, b, a², ab, b²].

    An output that cannot fit in memory is refused before any of it is allocated.

    Parameters
    ----------
    degree : int or (int, int), default=2
        The highest degree, or the lowest and the highest.
    interaction_only : bool, default=False
        Use each column at most once in a product.
    include_bias : bool, default=True
        Start with a column of ones.
    order : {"C", "F"}, default="C"
        The layout of a dense output.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features_, n_features_in_)
        The exponent of each input in each output.
    n_output_features_, n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.preprocessing import PolynomialFeatures
    >>> PolynomialFeatures(2).fit_transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "degree": integer(0, MAX_DEGREE) | ARRAY_LIKE,
        "interaction_only": BOOLEAN,
        "include_bias": BOOLEAN,
        "order": one_of("C", "F"),
    }

    def __init__(
        self,
        degree: Any = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: str = "C",
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.include_bias = include_bias
        self.order = order

    def _monomials(self) -> Monomials:
        ends: Any = (
            (0, self.degree) if isinstance(self.degree, numbers.Integral) else list(self.degree)
        )
        whole = len(ends) == 2 and all(isinstance(end, numbers.Integral) for end in ends)
        if not (whole and 0 <= ends[0] <= ends[1] <= MAX_DEGREE):
            raise ValueError(
                "degree must be an int or a pair (min_degree, max_degree) of ints, with 0 <= "
                f"min_degree <= max_degree <= {MAX_DEGREE}; got {self.degree!r}."
            )
        if not (ends[1] or self.include_bias):
            raise ValueError("A degree of zero with include_bias=False would give an empty output.")
        lowest, highest = max(int(ends[0]), 1), int(ends[1])
        return Monomials(lowest, highest, bool(self.interaction_only), bool(self.include_bias))

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the outputs for X's columns; y is ignored."""
        d, monomials = check_X(self, X, reset=True, keep_fortran=True).shape[1], self._monomials()
        if monomials.count(d, 1) >= MAX_OUTPUTS:
            raise ValueError(
                f"{d} columns at degree={self.degree!r} give over {MAX_OUTPUTS} terms, which "
                "cannot fit in memory or be indexed. Lower the degree."
            )
        self.n_output_features_ = monomials.bias + monomials.count(d)
        return self

    def transform(self, X: Any) -> Any:
        """Expand dense or sparse X. CSC gives CSC, and other sparse formats give CSR."""
        matrix, monomials = check_X(self, X, reset=False), self._monomials()
        if monomials.bias + monomials.count(matrix.shape[1]) != self.n_output_features_:
            raise ValueError("The parameters have changed since fit; call it again.")
        if not isinstance(matrix, Csr):
            return expand_dense(matrix, monomials, self.order)
        shape = matrix.shape[0], self.n_output_features_
        expanded = csr_result(expand_sparse(matrix, monomials), shape)
        if getattr(X, "format", None) != "csc":
            return expanded
        require_memory(8 * shape[1] + 32 * expanded.nnz, f"A CSC matrix of {shape[1]} columns")
        return expanded.tocsc()

    def _factors(self) -> Iterator[tuple[int, ...]]:
        """The inputs that each output multiplies."""
        lowest, highest, interactions, bias = self._monomials()
        choose = combinations if interactions else combinations_with_replacement
        for degree in [0] * bias + list(range(lowest, highest + 1)):
            yield from choose(range(self.n_features_in_), degree)

    @property
    def powers_(self) -> Array:
        """The exponent of each input in each output."""
        self._require_fitted()
        shape = self.n_output_features_, self.n_features_in_
        require_memory(8 * shape[0] * shape[1], "powers_")
        powers = np.zeros(shape, np.int64)
        for row, factors in zip(powers, self._factors(), strict=True):
            for column in factors:
                row[column] += 1
        return powers

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Names such as "1", "x0", "x0^2" and "x0 x1"."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        require_memory(_BYTES_PER_NAME * self.n_output_features_, "The names of the outputs")

        def name(factors: tuple[int, ...]) -> str:
            powers = [(names[column], len(list(same))) for column, same in groupby(factors)]
            return " ".join(f"{base}^{n}" if n > 1 else f"{base}" for base, n in powers) or "1"

        return np.array(list(map(name, self._factors())), object)
