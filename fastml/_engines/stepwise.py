"""Held-out error of least squares as features are added or dropped, by rank-one updates.

Adding a feature eliminates it from the cross-products; dropping one eliminates it from their
inverse. Either way the residual moves along one direction per feature, and the held-out products
of those directions follow by the same elimination. A step costs features², whatever the rows.
"""

import numpy as np

from fastml._engines.moments import cross_moments
from fastml._engines.normal_equations import MAX_CONDITION, products_of
from fastml._engines.scatter import cholesky
from fastml._engines.tiled import inverse_triangle
from fastml._kernels.rows import Array, Matrix

_ROUNDING = 1e-13  # of a column's squared length


class Fold:
    """One split. Where cross-products cannot vouch for an error it is NaN, and wants a refit."""

    def __init__(
        self, X: Matrix, y: Array, train: Array, test: Array, intercept: bool, penalty: float
    ) -> None:
        fitted, held = cross_moments(X, y=y, rows=train), cross_moments(X, y=y, rows=test)
        self.n_test, self.test_squares = len(test), float(held.squares[-1])
        if intercept:  # about the training mean, which is where the intercept puts the model
            held = held._replace(
                origin=held.origin - fitted.origin, offset=held.offset - fitted.offset
            )
        products = products_of(fitted, intercept) + np.diag([penalty] * X.shape[1] + [0])
        self._constant = products.diagonal()[:-1] == 0
        scale = np.sqrt(np.r_[np.where(self._constant, 1, products.diagonal()[:-1]), 1])
        self._products = products / scale / scale[:, None]
        self._held_products = products_of(held, intercept=False) / scale / scale[:, None]
        self._state: tuple[Array, Array] | None = None
        self._idle = self._constant

    @property
    def spanned(self) -> Array:
        """Features last priced as adding nothing, though rounding may hide what they add."""
        return self._idle & ~self._constant

    def forget(self) -> None:
        """Start again from the cross-products, after a step that was not priced here."""
        self._state, self._idle = None, self._constant

    def _start(self, included: Array, forward: bool) -> tuple[Array, Array] | None:
        """The matrix to eliminate in, and the held-out products of its directions."""
        (live,), size = np.nonzero(included & ~self._constant), len(self._products)
        inverse = np.zeros((size, size))
        if len(live):
            root, condition = cholesky(self._products[np.ix_(live, live)])
            if not condition <= MAX_CONDITION:
                return None
            whitener = inverse_triangle(root)
            inverse[np.ix_(live, live)] = whitener @ whitener.T
        residuals = np.eye(size) - inverse @ self._products
        directions = residuals if forward else np.c_[inverse[:, :-1], residuals[:, -1]]
        pivots = self._products @ residuals if forward else directions.copy()
        return pivots, directions.T @ self._held_products @ directions

    def squared_errors(self, included: Array, forward: bool) -> Array:
        """For each feature, the held-out sum of squares once it is added or dropped."""
        self._state = self._state or self._start(included, forward)
        if self._state is None:
            return np.full(len(included), np.nan)
        pivots, held = self._state
        pivot, length = pivots.diagonal()[:-1], held.diagonal()[:-1]
        self._idle = self._constant | (np.maximum(abs(pivot), abs(length)) < _ROUNDING)
        self._sound = ~self._idle & (pivot > 1 / MAX_CONDITION)
        steps = np.divide(
            pivots[:-1, -1], pivot, out=np.where(self._idle, 0, np.nan), where=self._sound
        )
        return np.maximum(held[-1, -1] - steps * (2 * held[:-1, -1] - steps * length), 0)

    def toggle(self, feature: int) -> None:
        """Take the step that `squared_errors` priced last."""
        if self._state is None or self._idle[feature]:
            return
        if not self._sound[feature]:
            self.forget()
            return
        pivots, held = self._state
        shares = pivots[:, feature] / pivots[feature, feature]
        pivots -= np.outer(shares, pivots[feature])
        held -= np.outer(shares, held[feature])
        held -= np.outer(held[:, feature], shares)
