"""Layouts for prediction, of fitted arrays that users edit in place."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastml._api.base import Estimator

Derived = TypeVar("Derived")


def derived_from_values(
    model: Estimator, key: str, sources: tuple[Any, ...], build: Callable[[], Derived]
) -> Derived:
    """`Estimator._derived`, built again after an edit in place too. Each call reads all sources."""
    if not all(isinstance(source, np.ndarray) for source in sources):
        return build()
    memo: dict[str, Any] = model._derived(key, sources, dict)
    arrays: list[Any] = list(map(np.ascontiguousarray, sources))
    forms = [(array.shape, array.dtype) for array in arrays]
    known, contents, value = memo.get("entry", (None, (), None))
    # startswith compares an array's bytes without copying them.
    if known != forms or not all(map(bytes.startswith, contents, arrays)):
        value = build()
        memo["entry"] = forms, [array.tobytes() for array in arrays], value
    return value
