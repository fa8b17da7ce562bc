from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._api.seeds import as_random_state
from fastml._engines.tables import draw
from fastml._kernels.rows import Array
from fastml._runtime.pool import checkpoint
from fastml.probability._tables import check_joint

Size = int | tuple[int, ...]
_FARTHEST = 1e150  # stands in for infinity; a formula may still square it
_SIGN = np.uint64(1 << 63)
_SLACK = 1e-6


def _uniforms(size: Size, random_state: Any) -> Array:
    generator = isinstance(random_state, np.random.Generator)
    return (random_state if generator else as_random_state(random_state)).random(size)


def sample_table(table: Any, size: Size = 1, *, random_state: Any = None) -> Array:
    """Draw cells from a table of probabilities, by inverting its running sum.

    Returns positions of shape `size` for one variable. For a joint table, a last axis holds the
    value of each variable. A cell of probability zero is never drawn.

    Parameters
    ----------
    table : array with an axis for each variable
    size : int or tuple of int, default=1
    random_state : int, RandomState, Generator or None

    Examples
    --------
    >>> from fastml.probability import sample_table
    >>> sample_table([[0.5, 0.0], [0.0, 0.5]], 2, random_state=1)
    array([[0, 0],
           [1, 1]])
    """
    cells = check_joint(table, "table")
    drawn = draw(cells.ravel(), _uniforms(size, random_state))
    return drawn if cells.ndim < 2 else np.stack(np.unravel_index(drawn, cells.shape), axis=-1)


def _rank(x: Array) -> Array:
    """Each float's place among all floats."""
    bits = x.view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _unrank(rank: Array) -> Array:
    return np.where(rank & _SIGN, rank ^ _SIGN, ~rank).view(np.float64)


def sample_cdf(
    cdf: Callable[[Array], Any],
    size: Size = 1,
    *,
    support: tuple[float, float] = (-np.inf, np.inf),
    random_state: Any = None,
) -> Array:
    """Draw from the distribution with a given CDF, which may have jumps and flat stretches.

    Each draw is the least float x with ``cdf(x) > u``, for a uniform u, found in 64 calls of
    `cdf`. For very many draws from a smooth density, `scipy.stats.sampling` is quicker.

    Parameters
    ----------
    cdf : callable
        Maps an array of points to ``P(X <= point)``.
    size : int or tuple of int, default=1
    support : (float, float), default=(-inf, inf)
        `cdf` is called only from the first to the second, and must reach 1 there.
    random_state : int, RandomState, Generator or None

    Examples
    --------
    >>> from fastml.probability import sample_cdf
    >>> sample_cdf(lambda x: x**2, 3, support=(0, 1), random_state=0).round(3)
    array([0.741, 0.846, 0.776])
    """
    if np.shape(support) != (2,) or not support[0] < support[1]:
        raise ValueError(f"support must be a pair (low, high) with low < high, got {support!r}.")

    def evaluate(points: Array) -> Array:
        checkpoint()
        with np.errstate(over="ignore", under="ignore", divide="ignore"):
            found = np.asarray(cdf(points), np.float64)
        if found.shape != points.shape:
            raise ValueError(f"cdf must map an array of shape {points.shape} to one of that shape.")
        if not (valid := (found >= -_SLACK) & (found <= 1 + _SLACK)).all():
            raise ValueError(
                f"cdf must lie in [0, 1] on the support {support}, but gives "
                f"{found[~valid][0]} at {points[~valid][0]}."
            )
        return found

    ends = np.clip(np.array(support, np.float64), -_FARTHEST, _FARTHEST)
    bottom, top = evaluate(ends)
    if top < 1 - _SLACK or (bottom > _SLACK and support[0] == -np.inf):
        raise ValueError(f"cdf must rise from 0 to 1 on {support}, not from {bottom} to {top}.")
    targets = _uniforms(size, random_state) * top
    low, high = (np.full(targets.size, rank) for rank in _rank(ends))
    while (low < high).any():
        middle = low + (high - low) // 2
        beyond = evaluate(_unrank(middle)) > targets.ravel()
        low, high = np.where(beyond, low, middle + 1), np.where(beyond, middle, high)
    return _unrank(high).reshape(targets.shape) + 0.0  # adding zero turns -0.0 into 0.0
