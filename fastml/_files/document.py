"""Between Python values and JSON, in which every object is a "type" and that type's fields."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._files import estimators
from fastml._files.archive import is_storable
from fastml._files.expected import check_fields
from fastml._files.kinds import KINDS
from fastml._kernels.rows import Array

# SciPy builds a large object for each, out of proportion to its few bytes in a file.
MAX_DISTRIBUTIONS = 500


def _refusal(value: Any, where: str) -> TypeError:
    if callable(value) and hasattr(value, "__name__"):
        what = f"the callable {value.__name__}"
    elif isinstance(value, np.ndarray):
        what = f"an array of {value.dtype}"
    else:
        what = f"a {type(value).__module__}.{type(value).__name__}"
    return TypeError(
        f"Cannot save {where}: it is {what}, and a model file holds only data and fastml's "
        "own classes."
    )


class _Coder:
    def __init__(self) -> None:
        self._n_distributions = 0

    def _check(self, name: str, fields: dict[str, Any]) -> None:
        check_fields(fields, KINDS[name].fields, name)
        self._n_distributions += name == "distribution"
        if self._n_distributions > MAX_DISTRIBUTIONS:
            raise ValueError(f"it has more than {MAX_DISTRIBUTIONS} SciPy distributions.")


class Encoder(_Coder):
    """Collects the arrays, and makes the checks of a load, so that a saved file will open."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[str, Array] = {}

    def encode(self, value: Any, where: str) -> Any:
        if value is None or type(value) in (bool, int, str, np.str_):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if type(value) is list:
            return [self.encode(item, f"{where}[{at}]") for at, item in enumerate(value)]
        if type(value) in (np.ndarray, np.memmap) and value.dtype != object:
            return self._array(value, where)
        if type(value) in estimators.stored_names():
            return self._estimator(value, where)
        for name, kind in KINDS.items():
            if kind.covers(value):
                return self._other(name, value, where)
        raise _refusal(value, where)

    def _array(self, array: Array, where: str) -> Any:
        if array.dtype.kind not in "biufmMSU" or not is_storable(array.dtype.newbyteorder("<")):
            raise _refusal(array, where)
        member = f"arrays/{len(self.arrays)}.npy"
        self.arrays[member] = np.asarray(array, array.dtype.newbyteorder("<"))
        return {"type": "array", "member": member}

    def _named(self, values: dict[str, Any], where: str) -> dict[str, Any]:
        return {name: self.encode(value, f"{where}.{name}") for name, value in values.items()}

    def _estimator(self, model: Any, where: str) -> Any:
        name = estimators.stored_names()[type(model)]
        parameters, state = estimators.take_apart(model)
        encoded = {"params": self._named(parameters, where), "state": self._named(state, where)}
        try:
            estimators.build(name, parameters, state)
        except ValueError as error:
            raise ValueError(f"Cannot save {where}: {error}") from None
        return {"type": name, **encoded}

    def _other(self, name: str, value: Any, where: str) -> Any:
        try:
            fields = dict(zip(KINDS[name].fields, KINDS[name].take_apart(value), strict=True))
            self._check(name, fields)
        except ValueError as error:
            raise ValueError(f"Cannot save {where}: {error}") from None
        # Users know a container's entries by their keys and positions, not by its stored fields.
        if name == "dict":
            entries = [self.encode(entry, f"{where}[{key!r}]") for key, entry in value.items()]
            return {"type": name, "keys": self.encode(fields["keys"], where), "values": entries}
        return {"type": name} | {field: self.encode(part, where) for field, part in fields.items()}


class Decoder(_Coder):
    def __init__(self, read_array: Callable[[Any], Array]) -> None:
        super().__init__()
        self._read_array = read_array

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        name = node.pop("type")
        if name == "array":
            return self._read_array(node["member"])
        if name in estimators.classes():
            return estimators.build(name, self._named(node["params"]), self._named(node["state"]))
        if name not in KINDS:
            raise ValueError(
                f"it holds a {name!r:.80}, which this release of fastml does not know."
            )
        self._check(name, fields := self._named(node))
        return KINDS[name].build(*(fields[field] for field in KINDS[name].fields))

    def _named(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in nodes.items()}
