"""Layouts for prediction, of fitted arrays that users edit in place."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastml._api.base import Estimator

Derived = TypeVar("Derived")


def derived_from_values(
    model: Estimator,
    key: str,
    sources: tuple[Any, ...],
    build: Callable[[], Derived],
    settings: Any = None,
) -> Derived:
    """`Estimator._derived`, built again after an edit in place too, or for other `settings`.

    Each call reads all sources.
    """
    try:
        forms = [(source.shape, source.dtype) for source in sources], settings
    except AttributeError:  # lists, set by hand
        return build()
    memo: dict[str, Any] = model._derived(key, sources, dict)
    known, contents, value = memo.get("entry", (None, (), None))
    arrays: Any = map(np.ascontiguousarray, sources)
    # startswith compares an array's bytes without copying them.
    if known != forms or not all(map(bytes.startswith, contents, arrays)):
        value = build()
        memo["entry"] = forms, [source.tobytes() for source in sources], value
    return value
