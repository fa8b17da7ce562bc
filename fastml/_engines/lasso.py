"""Least squares with an elastic net: from moments alone, or from a working set of columns.

The objective is half the weighted mean of squared residuals, plus the `Penalty`. A problem keeps
its solution, so solving it again at the next penalty of a path starts warm.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from fastml._engines.coordinate_descent import Accuracy, ColumnDescent, Descent, Penalty, on_columns
from fastml._engines.matrix import frozen
from fastml._engines.moments import Moments, cross_moments
from fastml._engines.origins import NotFiniteError, sampled_spread, shift_far_columns
from fastml._engines.products import chosen_products, columns_with_ones, times, transpose_times
from fastml._engines.tiled import product, row_products
from fastml._kernels.coordinate_descent import CYCLE, Gram, duality_gap
from fastml._kernels.rows import Array, Csr, Matrix
from fastml._runtime.pool import map_blocks
from fastml._runtime.progress import Progress

_LARGEST_GRAM = 4096  # columns, 128 MiB
_LARGEST_SPARSE_GRAM = 2048
_FEWEST_ADMITTED, _SPARSE_FACTOR = 100, 5  # each admission reads all of a sparse X
_SQUARISH = 1.5  # columns for each row, up to which most columns can be in the solution
_NEARLY = 0.9  # the share of the L1 penalty at which a slope makes its column worth holding


class Outcome(NamedTuple):
    gap: float
    n_iter: int
    converged: bool


class Problem(Protocol):
    coef: Array
    slopes: Array  # downhill, at `coef`; from zero they give the least penalty that keeps it

    @property
    def intercept(self) -> float: ...

    def solve(self, penalty: Penalty, tol: float, max_iter: int) -> Outcome: ...


def _outcome(gap: float, sweeps: int, converged: bool) -> Outcome:
    return Outcome(gap, max(1, -(-sweeps // CYCLE)), converged)


def raw_products(moments: Moments, fit_intercept: bool) -> Array:
    """Mean products of columns: about their means with an intercept, and about 0 without."""
    if not moments.is_finite:
        raise NotFiniteError
    products = moments.covariance
    return products if fit_intercept else products + np.outer(moments.mean, moments.mean)


class MomentsProblem:
    """Needs no rows: `moments` are of the features and then targets, of which one is fitted."""

    def __init__(self, moments: Moments, target: int, fit_intercept: bool, start: Array) -> None:
        width = len(start)
        products = frozen(raw_products(moments, fit_intercept))
        self._mean, self._target = moments.mean * fit_intercept, width + target
        self._variance = float(products[self._target, self._target])
        self.coef, at_zero = start.astype(np.float64), products[self._target, :width]
        self.slopes = at_zero - products[:width, :width] @ self.coef
        loss = (self._variance - float(self.coef @ (at_zero + self.slopes))) / 2
        diagonal = products.diagonal()[:width]
        self._descent = Descent(
            Gram(self.slopes, products), diagonal, np.ones(width), self.coef, loss
        )

    @property
    def intercept(self) -> float:
        return float(self._mean[self._target] - self._mean[: len(self.coef)] @ self.coef)

    def solve(self, penalty: Penalty, tol: float, max_iter: int, spent: int = 0) -> Outcome:
        accuracy = Accuracy(tol * self._variance, tol * tol)
        sweeps, converged = self._descent.run(penalty, accuracy, CYCLE * max_iter - spent)
        return _outcome(self._descent.gap, spent + sweeps, converged)


class _WorkingSetProblem:
    """Descends on the columns that matter, and admits more after each pass over all of them."""

    def __init__(
        self, X: Matrix, y: Array, weights: Array, fit_intercept: bool, start: Array
    ) -> None:
        self._X, self._weights, self._fit_intercept = X, weights / weights.sum(), fit_intercept
        self._anchor = int(weights.argmax())
        self._y_mean = y[self._anchor] + self._weights @ (y - y[self._anchor])
        self._y_mean *= fit_intercept
        self._y = y - self._y_mean
        self._variance = float(self._weights @ self._y**2)
        self.coef, self._shares = start.astype(np.float64), frozen(np.ones(len(start)))
        self._members = np.empty(0, np.intp)
        self._residual = self._y
        self._whole: MomentsProblem | None = None

    def _start(self) -> None:
        if self.coef.any():
            self._admit(np.flatnonzero(self.coef), np.empty(0, np.intp))
        self._measure()

    def _admit(self, features: Array, slots: Array) -> None:
        """Put the first of `features` in place of the members in `slots`, and append the rest."""
        self._members[slots] = features[: len(slots)]
        self._members = np.append(self._members, features[len(slots) :])

    def _hand_over(self, wanted: int) -> bool:
        """Set `_whole` if most columns will be needed, so that working sets would cost more."""
        return False

    def _update_residual(self) -> None:
        raise NotImplementedError

    def _descent(self) -> Descent:
        """On the members, in order; further coordinates may follow."""
        raise NotImplementedError

    @np.errstate(invalid="ignore", over="ignore")
    def _measure(self) -> None:
        self._update_residual()
        pulls = self._weights * self._residual
        self._loss = float(pulls @ self._residual) / 2
        self.slopes = transpose_times(self._X, pulls)
        if not math.isfinite(self._loss + self.slopes @ self.slopes):
            raise NotFiniteError

    def _renew_members(self, penalty: Penalty) -> bool:
        """Admit the steepest columns outside. Returns whether any of them should move."""
        steepness = self.slopes.copy() if penalty.positive else np.abs(self.slopes)
        inside, steepness[self._members] = steepness[self._members], -np.inf
        if steepness.max() <= penalty.l1:
            return False
        unused = self.coef[self._members] == 0
        wanted = np.flatnonzero(steepness > _NEARLY * penalty.l1)
        fewest = _FEWEST_ADMITTED * (_SPARSE_FACTOR if isinstance(self._X, Csr) else 1)
        room = max(fewest, len(unused) - int(unused.sum()))
        if self._hand_over(len(wanted)):
            return True
        if len(wanted) > room and penalty.l1 > 0:
            wanted = np.sort(wanted[np.argpartition(-steepness[wanted], room)[:room]])
        stale = np.flatnonzero(unused & (inside < _NEARLY * penalty.l1))
        self._admit(wanted, stale[np.argsort(inside[stale], kind="stable")[: len(wanted)]])
        return True

    def solve(self, penalty: Penalty, tol: float, max_iter: int) -> Outcome:
        goal, sweeps, budget, settled = tol * self._variance, 0, CYCLE * max_iter, False
        with Progress("coordinate descent", unit="pass") as progress:
            while not self._whole:
                gap = duality_gap(self.coef, self.slopes, self._shares, *penalty, self._loss)
                if sweeps == budget:
                    return _outcome(gap, sweeps, gap <= goal)
                grown = self._renew_members(penalty)
                if self._whole:
                    break
                if not grown and (settled or not len(self._members)):
                    return _outcome(gap, sweeps, True)
                # While columns are still missing, an accurate descent would be wasted.
                settled = not grown or gap <= 100 * goal or penalty.l1 == 0
                accuracy = Accuracy(goal / 2, tol * tol) if settled else Accuracy(gap / 20, 1e-3)
                descent = self._descent()
                used, finished = descent.run(penalty, accuracy, budget - sweeps)
                sweeps, settled = sweeps + used, settled and finished
                self.coef[self._members] = descent.coef[: len(self._members)]
                self._measure()
                progress.advance(gap=gap)
        return self._whole.solve(penalty, tol, max_iter, sweeps)


class DenseProblem(_WorkingSetProblem):
    """Keeps the members' columns, centred and weighted, and their Gram matrix while it pays."""

    def __init__(
        self, X: Array, y: Array, weights: Array, fit_intercept: bool, start: Array
    ) -> None:
        super().__init__(X, y, weights, fit_intercept, start)
        self._roots, self._means = np.sqrt(self._weights), np.zeros(len(start))
        self._columns, self._gram = np.empty((0, len(y))), np.empty((0, 0))
        self._most_products = min(_LARGEST_GRAM, max(4 * len(y), 512))
        self._start()

    @property
    def intercept(self) -> float:
        rest = self._whole.intercept if self._whole else -self._means @ self.coef
        return float(self._y_mean + rest)

    def _hand_over(self, wanted: int) -> bool:
        held, width = len(self._members), len(self.coef)
        roomy = width <= min(self._most_products, _SQUARISH * len(self._y))
        if roomy and held >= width / 16 and held + wanted > 0.75 * width:
            found = cross_moments(self._X, frozen(self._weights), self._y)
            self._whole = MomentsProblem(found, 0, self._fit_intercept, self.coef)
            self.coef, self.slopes = self._whole.coef, self._whole.slopes
        return self._whole is not None

    def _reserve(self, held: int, needed: int) -> None:
        if needed <= len(self._columns):
            return
        capacity = min(needed + needed // 2 + 256, len(self.coef))
        columns, self._columns = self._columns, np.empty((capacity, len(self._y)))
        self._columns[:held] = columns[:held]
        if needed <= self._most_products:
            gram, self._gram = self._gram, np.empty((min(capacity, self._most_products),) * 2)
            self._gram[:held, :held] = gram[:held, :held]

    @np.errstate(invalid="ignore", over="ignore")
    def _admit(self, features: Array, slots: Array) -> None:
        X, held = self._X, len(self._members)
        assert not isinstance(X, Csr)
        super()._admit(features, slots)
        count = len(self._members)
        self._reserve(held, count)
        slots, fresh = np.append(slots, np.arange(held, count)), np.empty((len(features), len(X)))

        def gather(start: int, stop: int) -> None:
            chosen, block = features[start:stop], fresh[start:stop]
            block[:] = X.take(chosen, axis=1).T if X.flags.c_contiguous else X.T[chosen]
            if self._fit_intercept:
                anchors = block[:, self._anchor].copy()  # so that constant columns become zeros
                block -= anchors[:, None]
                offsets = block @ self._weights
                block -= offsets[:, None]
                self._means[chosen] = anchors + offsets
            block *= self._roots
            self._columns[slots[start:stop]] = block

        map_blocks(gather, len(features), 8 * len(X), step=32)
        if count <= self._most_products:
            self._multiply(fresh, slots, held)

    def _multiply(self, fresh: Array, slots: Array, held: int) -> None:
        """Products of the columns that are `fresh` in `slots`, of which the last follow `held`."""
        count, gram = len(self._members), self._gram
        swapped = len(slots) - (count - held)
        gram[held:count, held:count] = row_products(fresh[swapped:])
        products = product(fresh, self._columns[:held].T)
        gram[held:count, :held], gram[:held, held:count] = products[swapped:], products[swapped:].T
        gram[slots[:swapped], :held] = products[:swapped]
        gram[:held, slots[:swapped]] = products[:swapped].T

    def _update_residual(self) -> None:
        fitted = transpose_times(
            frozen(self._columns[: len(self._members)]), self.coef[self._members]
        )
        self._residual = self._y - fitted / np.where(self._roots > 0, self._roots, 1)
        if self._fit_intercept:
            self._residual -= self._weights @ self._residual

    def _descent(self) -> Descent:
        count = len(self._members)
        columns = frozen(self._columns[:count])
        slopes = times(columns, self._roots * self._residual)
        rest = self._shares[:count], self.coef[self._members], self._loss
        if count <= self._most_products:
            return Descent(Gram(slopes, frozen(self._gram)), self._gram.diagonal()[:count], *rest)
        h = np.ones((1, len(self._y)))
        model = on_columns(slopes, columns, np.arange(count), np.zeros(count), h)
        return Descent(model, np.einsum("ij,ij->i", columns, columns), *rest)


class SparseProblem(_WorkingSetProblem):
    """Keeps the members' Gram matrix while it pays, and then sweeps their stored values.

    The intercept is one more coordinate.
    """

    def __init__(self, X: Csr, y: Array, weights: Array, fit_intercept: bool, start: Array) -> None:
        shifted: Matrix = X
        self._origin = np.zeros(len(start))
        if fit_intercept:
            shifted, self._origin = shift_far_columns(X, sampled_spread(X, weights), 3)
        super().__init__(shifted, y, weights, fit_intercept, start)
        self._gram: Array | None = np.ones((1, 1))  # a column of ones is last
        self._stored = 0  # about how many values the members have
        self._start()

    @cached_property
    def _columns(self) -> Matrix:
        return columns_with_ones(self._X)

    def _admit(self, features: Array, slots: Array) -> None:
        held, old = len(self._members), self._gram
        super()._admit(features, slots)
        count, self._gram = len(self._members), None
        cheap_sweeps = count <= _LARGEST_SPARSE_GRAM and count**2 <= 8 * self._stored + 1e5
        if old is None or not cheap_sweeps or self._stored > 128 * len(self._y):
            return
        assert isinstance(self._X, Csr)
        slots = np.append(slots, np.arange(held, count))
        products, self._stored = chosen_products(self._X, self._weights, self._members, slots)
        self._gram = gram = np.empty((count + 1, count + 1))
        gram[:held, :held], gram[-1, -1] = old[:-1, :-1], 1
        gram[-1, :held] = gram[:held, -1] = old[-1, :-1]
        gram[:, slots], gram[slots] = products.T, products

    @property
    def intercept(self) -> float:
        return float(self._y_mean + self._offset - self._origin @ self.coef)

    def _update_residual(self) -> None:
        self._residual = self._y - times(self._X, self.coef)
        self._offset = self._fit_intercept * (self._weights @ self._residual)
        self._residual -= self._offset

    def _descent(self) -> Descent:
        extra = np.zeros(int(self._fit_intercept), np.intp)
        slopes = np.append(self.slopes[self._members], extra)
        shares = np.append(self._shares[self._members], extra)
        rest = shares, np.append(self.coef[self._members], extra), self._loss
        if self._gram is not None:
            diagonal = self._gram.diagonal()[: len(slopes)]
            return Descent(Gram(slopes, frozen(self._gram)), diagonal, *rest)
        rows = np.append(self._members, extra + len(self.coef))
        model = on_columns(slopes, self._columns, rows, np.zeros(len(rows)), self._weights[None])
        return ColumnDescent(model, model.h, self._fit_intercept, *rest)


def moments_pay(X: Matrix, many_solves: bool) -> bool:
    """Whether the products of all pairs of columns are cheaper than working sets."""
    n_rows, width = X.shape
    if isinstance(X, Csr):
        return width <= (min(n_rows, 1024) if many_solves and width > 256 else 256)
    roomy = many_solves or n_rows >= 8 * width
    return width <= max(128, min(n_rows, 2048 if roomy else 256))


def problems(
    X: Matrix, Y: Array, weights: Array, fit_intercept: bool, starts: Array, many_solves: bool
) -> Iterator[Problem]:
    """One for each column of Y. X may be column-major, and need not be known to be finite."""
    if moments_pay(X, many_solves or Y.shape[1] > 2):
        moments = cross_moments(X, weights, Y)
        for target, start in enumerate(starts):
            yield MomentsProblem(moments, target, fit_intercept, start)
        return
    for y, start in zip(Y.T, starts, strict=True):
        yield on_working_set(X, y, weights, fit_intercept, start)


def on_working_set(
    X: Matrix, y: Array, weights: Array, fit_intercept: bool, start: Array
) -> Problem:
    if isinstance(X, Csr):
        return SparseProblem(X, y, weights, fit_intercept, start)
    return DenseProblem(X, y, weights, fit_intercept, start)


class Path(NamedTuple):
    coefs: Array  # a row for each penalty
    outcomes: list[Outcome]
    intercepts: Array


def follow_path(problem: Problem, penalties: list[Penalty], tol: float, max_iter: int) -> Path:
    """Solve at each penalty in turn; strongest first is fastest."""
    path = Path(np.empty((len(penalties), *problem.coef.shape)), [], np.empty(len(penalties)))
    with Progress("path", len(penalties), "alpha") as progress:
        for index, penalty in enumerate(penalties):
            path.outcomes.append(problem.solve(penalty, tol, max_iter))
            path.coefs[index], path.intercepts[index] = problem.coef, problem.intercept
            progress.advance()
    return path
