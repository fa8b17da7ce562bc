"""scikit-learn's fit callbacks, seen through its public `set_callbacks` alone."""

from typing import Any


def state_without_callbacks(model: Any) -> dict[str, Any]:
    if not hasattr(model, "set_callbacks"):
        return dict(vars(model))
    bare = object.__new__(type(model))
    vars(bare).update(vars(model))
    return dict(vars(bare.set_callbacks()))


def has_callbacks(model: Any) -> bool:
    return len(state_without_callbacks(model)) < len(vars(model))
