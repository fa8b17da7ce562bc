from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fastml._api import params
from fastml._api.distributions import check_distribution, check_shaped, require_non_negative
from fastml._engines.tables import from_logs, logs_of
from fastml._kernels.rows import Array


def bayes_rule(prior: Any, likelihood: Any, *, log: bool = False) -> Array:
    """Return the posterior over hypotheses, in proportion to prior times likelihood.

    Parameters
    ----------
    prior : array of shape (n_hypotheses,)
    likelihood : array of shape (n_hypotheses,) or (n_cases, n_hypotheses)
        P(evidence | hypothesis), or a density. Each row is a separate case.
    log : bool, default=False
        Whether `likelihood` is given as its logarithm, as it must be if it would underflow.

    Examples
    --------
    40% of pupils are girls; half of the girls and all the boys wear trousers.

    >>> from fastml.probability import bayes_rule
    >>> bayes_rule([0.4, 0.6], [0.5, 1.0])
    array([0.25, 0.75])
    """
    priors = check_distribution(prior, "prior", (None,))
    shape = (None, len(priors)) if np.ndim(likelihood) == 2 else (len(priors),)
    if log:
        logs = np.asarray(likelihood, np.float64)
        check_shaped(np.where(np.isneginf(logs), 0, logs), "likelihood", shape)
    else:
        given = check_shaped(likelihood, "likelihood", shape)
        require_non_negative(given, "likelihood")
        logs = logs_of(given)
    return from_logs(logs + logs_of(priors), "likelihood is zero wherever prior is not")


def check_joint(table: Any, name: str) -> Array:
    """A table of any shape whose cells sum to 1."""
    cells = check_shaped(table, name)
    require_non_negative(cells, name)
    return check_distribution(cells.ravel(), name).reshape(cells.shape)


def marginal(joint: Any, axes: int | Sequence[int]) -> Array:
    """Return the distribution of the variables on `axes` of a joint table, in that order.

    Parameters
    ----------
    joint : array with an axis for each variable
    axes : int or sequence of int

    Examples
    --------
    >>> from fastml.probability import marginal
    >>> marginal([[0.2, 0.2], [0.6, 0.0]], 1)
    array([0.8, 0.2])
    """
    table = check_joint(joint, "joint")
    kept = normalize_axis_tuple(axes, table.ndim, "axes")
    summed: Array = np.einsum(table, range(table.ndim), kept)
    return summed


def conditional(joint: Any, given: int | Sequence[int] | Mapping[int, int]) -> Array:
    """Return the distribution of the other variables of a joint table, given some.

    Parameters
    ----------
    joint : array
        One axis for each variable; its cells sum to 1.
    given : mapping, int or sequence of int
        A mapping from axes to observed values gives a table over the remaining axes. Axes alone
        give a table of the joint's shape with the conditional for each of their values; it is NaN
        where those have probability zero.

    Examples
    --------
    >>> from fastml.probability import conditional
    >>> conditional([[0.2, 0.2], [0.6, 0.0]], {1: 0})
    array([0.25, 0.75])
    >>> conditional([[0.2, 0.2], [0.6, 0.0]], 0)
    array([[0.5, 0.5],
           [1. , 0. ]])
    """
    table = check_joint(joint, "joint")
    named = list(given) if isinstance(given, Mapping) else given
    axes = normalize_axis_tuple(named, table.ndim, "given")
    if not isinstance(given, Mapping):
        others = tuple(axis for axis in range(table.ndim) if axis not in axes)
        with np.errstate(invalid="ignore"):
            return table / table.sum(others, keepdims=True)
    index: list[Any] = [slice(None)] * table.ndim
    for axis, value in zip(axes, given.values(), strict=True):
        params.integer(0, table.shape[axis] - 1).check(f"given[{axis}]", value, "conditional")
        index[axis] = int(value)
    part: Array = table[tuple(index)]
    if not part.any():
        raise ValueError(f"given={dict(given)} has probability zero, so it has no conditional.")
    return part / part.sum()
