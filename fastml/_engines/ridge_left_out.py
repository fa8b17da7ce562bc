"""Leave-one-out errors of ridge: by a factor for each of a few penalties, or by one spectrum."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from fastml._engines.least_squares import Problem
from fastml._engines.ridge_spectrum import leave_one_out, ridge_coef, spectrum
from fastml._engines.scatter import cholesky
from fastml._engines.tiled import inverse_triangle
from fastml._kernels.rows import Array

_FACTORS_PER_SPECTRUM = 7  # in cost, at the same size
_FEWEST_ROWS = 64
_MOST_CONDITION = 1e7


class LeftOut(NamedTuple):
    errors: Array  # weighted: rows x targets x penalties
    coef: Callable[[float | Array], Array]  # for one of the penalties, or one for each target


def _by_factors(problem: Problem, penalties: Array) -> LeftOut | None:
    """A row's error is its dual coefficient over its entry on the diagonal of the inverse.

    None if that would lose digits.
    """
    design, targets = problem.design, problem.weighted_targets
    gram, filling = design.filled_row_gram()

    def solve(penalty: float) -> tuple[Array, Array] | None:
        shifted = gram.copy()
        shifted.flat[:: len(gram) + 1] += penalty
        root, condition = cholesky(shifted, penalty, _MOST_CONDITION)
        if not condition < _MOST_CONDITION:
            return None
        whitener, filled = inverse_triangle(root), design.constant**2 / (filling + penalty)
        diagonal = np.einsum("ij,ij->i", whitener, whitener) - filled
        dual = whitener @ (whitener.T @ targets)
        return (dual, dual / diagonal[:, None]) if (diagonal > 1e-2 * filled).all() else None

    solved = [pair for pair in takewhile(bool, map(solve, penalties)) if pair]
    if len(solved) < len(penalties):
        return None
    duals, errors = (np.stack(parts, axis=2) for parts in zip(*solved, strict=True))

    def coef(penalty: float | Array) -> Array:
        chosen = (np.reshape(penalty, (-1, 1)) == penalties).argmax(axis=1)
        return design.transposed_times(duals[:, np.arange(targets.shape[1]), chosen])

    return LeftOut(errors, coef)


def left_out(problem: Problem, penalties: Array) -> LeftOut:
    n_rows, d = problem.X.shape
    factors_pay = len(penalties) * n_rows**3 <= _FACTORS_PER_SPECTRUM * min(n_rows, d) ** 3
    if factors_pay and n_rows >= _FEWEST_ROWS and (factored := _by_factors(problem, penalties)):
        return factored
    found = spectrum(problem)
    return LeftOut(leave_one_out(problem, found, penalties), partial(ridge_coef, problem, found))
