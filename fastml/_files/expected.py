"""A small language for what stored values must look like, and how their sizes must agree.

An axis is a number, None for any length, or a name. A name takes its length from its first use
among an object's fields, and every later use must agree.
"""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._api.inputs import MAX_ROWS
from fastml._api.params import Rule

Known = dict[str, Any]
Axis = str | int | None

_MAY_BE_EMPTY = {"components", "directions", "vectors"}
_DERIVED: dict[str, tuple[str, Callable[[int], int]]] = {
    "scores": ("classes", lambda k: k if k > 2 else 1),
    "rivals": ("classes", lambda k: k - 1),
    "pairs": ("classes", lambda k: k * (k - 1) // 2),
    "terms": ("features", lambda d: d + 1),
}


@dataclass(frozen=True)
class Expected:
    """A test and its description. ``a | b`` allows what either allows, and ``a & b`` needs both."""

    matches: Callable[[Any, Known], Any]
    description: str
    required: bool = True

    def __or__(self, other: "Expected") -> "Expected":
        def matches(value: Any, known: Known) -> bool:
            if self.matches(value, trial := known.copy()):
                known.update(trial)
                return True
            return bool(other.matches(value, known))

        return Expected(matches, f"{self.description} or {other.description}")

    def __and__(self, other: "Expected") -> "Expected":
        return Expected(
            lambda value, known: self.matches(value, known) and other.matches(value, known),
            f"{self.description}, {other.description}",
        )


Fields = dict[str, Expected]


def optional(**fields: Expected) -> Fields:
    """Fields that may be absent."""
    return {name: replace(expected, required=False) for name, expected in fields.items()}


def _agrees(axis: Axis, length: int, known: Known) -> bool:
    if not isinstance(axis, str):
        return axis in (None, length)
    if axis in _DERIVED and (source := _DERIVED[axis][0]) in known:
        known.setdefault(axis, _DERIVED[axis][1](known[source]))
    return (length > 0 or axis in _MAY_BE_EMPTY) and known.setdefault(axis, length) == length


def _has_shape(shape: tuple[int, ...], axes: tuple[Axis, ...], known: Known) -> bool:
    return len(shape) == len(axes) and all(map(_agrees, axes, shape, [known] * len(axes)))


def _spelt(axes: tuple[Axis, ...]) -> str:
    return "(" + ", ".join("any" if axis is None else str(axis) for axis in axes) + ")"


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_numeric, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biu" or value.dtype.char in "fd"
    return isinstance(value, int | float)


def _numeric(axes: tuple[Axis, ...], noun: str, holds: Callable[[Any], Any]) -> Expected:
    def matches(value: Any, known: Known) -> Any:
        if not _is_numeric(value):
            return False
        try:
            array = np.asarray(value)  # users may set fitted attributes to nested lists
        except ValueError:
            return False
        return array.dtype != object and _has_shape(array.shape, axes, known) and holds(array)

    return Expected(matches, f"{noun}s of shape {_spelt(axes)}" if axes else f"one {noun}")


def _all_finite(array: Any) -> Any:
    return np.isfinite([array.min(initial=0), array.max(initial=0)]).all()


def finite(*axes: Axis) -> Expected:
    return _numeric(axes, "finite number", _all_finite)


def floats(*axes: Axis) -> Expected:
    """Numbers, among which NaN and infinity may be."""
    return _numeric(axes, "number", lambda array: True)


def integers(*axes: Axis) -> Expected:
    return _numeric(axes, "integer", lambda array: array.dtype.kind in "iu")


def labels(*axes: Axis) -> Expected:
    """An array of any dtype."""
    return Expected(
        lambda value, known: isinstance(value, np.ndarray) and _has_shape(value.shape, axes, known),
        f"an array of shape {_spelt(axes)}",
    )


def sparse(*axes: Axis) -> Expected:
    return Expected(
        lambda value, known: (
            sp.issparse(value) and _has_shape(value.shape, axes, known) and _all_finite(value.data)
        ),
        f"a finite sparse matrix of shape {_spelt(axes)}",
    )


def below(axis: str) -> Expected:
    """For arrays of indices along an axis whose length is known by now."""

    def matches(value: Any, known: Known) -> Any:
        return 0 <= np.min(value, initial=0) <= np.max(value, initial=0) < known.get(axis, 0)

    return Expected(matches, f"each at least 0 and below {axis}")


def size(axis: Axis = None) -> Expected:
    """An integer that is the length of an axis."""
    return Expected(
        lambda value, known: (
            isinstance(value, numbers.Integral)
            and 0 <= int(value) <= MAX_ROWS
            and _agrees(axis, int(value), known)
        ),
        f"the number of {axis}" if axis else "a count",
    )


def each(item: Expected, axis: Axis = None) -> Expected:
    """A list or a tuple."""
    return Expected(
        lambda value, known: (
            isinstance(value, list | tuple)
            and _agrees(axis, len(value), known)
            and all(item.matches(entry, known) for entry in value)
        ),
        f"a list of length {_spelt((axis,))}, each entry {item.description}",
    )


def allowed(rule: Rule) -> Expected:
    return Expected(lambda value, known: rule.allows(value), rule.description)


def instance(*kinds: type) -> Expected:
    names = " or ".join(kind.__name__ for kind in kinds)
    return Expected(lambda value, known: isinstance(value, kinds), f"a {names}")


def choice(name: str, *options: str | bool) -> Expected:
    """One of a few values, which `depending` can then refer to by `name`."""
    return Expected(
        lambda value, known: (
            isinstance(value, str | bool | np.bool_)
            and value in options
            and known.setdefault(name, value) == value
        ),
        f"one of {options}",
    )


def depending(name: str, cases: Mapping[Any, Expected]) -> Expected:
    """The case for an earlier `choice`."""
    return Expected(
        lambda value, known: name in known and cases[known[name]].matches(value, known),
        "; ".join(f"with {name}={key!r}, {case.description}" for key, case in cases.items()),
    )


def holding(kind: type, **fields: Expected) -> Expected:
    """An object whose attributes agree with the sizes of its owner."""

    def matches(value: Any, known: Known) -> bool:
        return isinstance(value, kind) and all(
            field.matches(getattr(value, name), known)
            if hasattr(value, name)
            else not field.required
            for name, field in fields.items()
        )

    parts = "; ".join(f"{name}: {field.description}" for name, field in fields.items())
    return Expected(matches, f"a {kind.__name__} ({parts})")


NONE = Expected(lambda value, known: value is None, "None")
ANYTHING = Expected(lambda value, known: True, "anything")
FLAG = Expected(lambda value, known: isinstance(value, bool | np.bool_), "a bool")
TEXT = instance(str)


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray) or sp.issparse(value):
        return f"an array of {value.dtype} with shape {value.shape}"
    if value is None or isinstance(value, str | numbers.Number):
        return f"{value!r:.40}"
    length = f" of {len(value)}" if isinstance(value, list | tuple) else ""
    return f"a {type(value).__name__}{length}"


def check_fields(values: Mapping[str, Any], fields: Fields, owner: str) -> None:
    known: Known = {}
    for name, expected in fields.items():
        if name not in values:
            if expected.required:
                raise ValueError(f"{owner} lacks {name}.")
        elif not expected.matches(values[name], known):
            sizes = ", ".join(f"{axis}={n}" for axis, n in known.items() if type(n) is int)
            raise ValueError(
                f"{name} of {owner} is {_described(values[name])}, but must be "
                f"{expected.description}{f', where {sizes}' if sizes else ''}."
            )
