"""The sum and product rules, posteriors by numerical integration, and inverse transforms."""

from collections.abc import Callable, Sequence
from itertools import accumulate

Numbers = Sequence[float]
Joint = dict[tuple[int, ...], float]


def bayes_rule(prior: Numbers, likelihood: Numbers) -> list[float]:
    joint = [p * chance for p, chance in zip(prior, likelihood, strict=True)]
    return [share / sum(joint) for share in joint]


def marginal(joint: Joint, axes: Sequence[int]) -> Joint:
    table: Joint = {}
    for cell, p in joint.items():
        kept = tuple(cell[axis] for axis in axes)
        table[kept] = table.get(kept, 0) + p
    return table


def conditional(joint: Joint, given: dict[int, int]) -> Joint:
    matching = {
        tuple(value for axis, value in enumerate(cell) if axis not in given): p
        for cell, p in joint.items()
        if all(cell[axis] == value for axis, value in given.items())
    }
    return {cell: p / sum(matching.values()) for cell, p in matching.items()}


def posterior_on_grid(
    grid: Numbers, prior: Callable[[float], float], likelihood: Callable[[float], float]
) -> list[float]:
    """The posterior mass at evenly spaced values of a parameter, with no use of conjugacy."""
    return bayes_rule(list(map(prior, grid)), list(map(likelihood, grid)))


def inverse_transform(table: Numbers, uniform: float) -> int:
    return next(cell for cell, below in enumerate(accumulate(table)) if below > uniform)
