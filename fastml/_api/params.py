"""Rules for parameters. An estimator maps each of its parameters to one in `_rules`."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


class InvalidParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value."""


@dataclass(frozen=True)
class Rule:
    """A test and its description. ``a | b`` allows what either allows."""

    allows: Callable[[Any], bool]
    description: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda value: self.allows(value) or other.allows(value),
            f"{self.description} or {other.description}",
        )

    def check(self, name: str, value: Any, owner: str) -> None:
        if not self.allows(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {self.description}. "
                f"Got {value!r} instead."
            )


def _interval(kinds: tuple[type, ...], noun: str, low: float, high: float, brackets: str) -> Rule:
    def allows(value: Any) -> bool:
        number: Any = value
        return isinstance(value, kinds) and bool(
            (low <= number if brackets[0] == "[" else low < number)
            and (number <= high if brackets[1] == "]" else number < high)
        )

    return Rule(allows, f"{noun} in the range {brackets[0]}{low}, {high}{brackets[1]}")


def integer(low: float = -math.inf, high: float = math.inf) -> Rule:
    """An integer from low to high, both included."""
    brackets = ("(" if low == -math.inf else "[") + (")" if high == math.inf else "]")
    return _interval((int, numbers.Integral), "an int", low, high, brackets)


def real(low: float = -math.inf, high: float = math.inf, brackets: str | None = None) -> Rule:
    """A number in an interval. Finite ends are included, unless `brackets` says "(]" or so."""
    brackets = brackets or ("(" if low == -math.inf else "[") + (")" if high == math.inf else "]")
    return _interval((float, int, numbers.Real), "a float", low, high, brackets)


def one_of(*options: str) -> Rule:
    listed = ", ".join(map(repr, options))
    return Rule(lambda value: isinstance(value, str) and value in options, f"one of {listed}")


def instance_of(*kinds: type) -> Rule:
    names = " or ".join(kind.__name__ for kind in kinds)
    return Rule(lambda value: isinstance(value, kinds), f"an instance of {names}")


def has_methods(*names: str) -> Rule:
    return Rule(
        lambda value: all(callable(getattr(value, name, None)) for name in names),
        f"an object with {' and '.join(names)}",
    )


NONE = Rule(lambda value: value is None, "None")
BOOLEAN = Rule(lambda value: isinstance(value, bool | np.bool_), "a bool")
CALLABLE = Rule(callable, "a callable")
ARRAY_LIKE = Rule(
    lambda value: (
        (hasattr(value, "__len__") or hasattr(value, "__array__"))
        and not (np.isscalar(value) or isinstance(value, dict))
    ),
    "an array-like",
)
POSITIVE = real(0, brackets="()")
VERBOSE = integer(0) | BOOLEAN
N_JOBS = NONE | integer(1) | integer(high=-1)
RANDOM_STATE = NONE | integer(0, 2**32 - 1) | instance_of(np.random.RandomState)
CLASS_WEIGHT = NONE | one_of("balanced") | instance_of(dict)
