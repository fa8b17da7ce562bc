"""Classical machine learning with scikit-learn's interface, on SIMD kernels and all cores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastml._runtime.config import config_context, get_config, set_config

if TYPE_CHECKING:
    from fastml._export import to_sklearn
    from fastml._files import load, save

__version__ = "0.1.0"
__all__ = [
    "__version__",
    "config_context",
    "get_config",
    "load",
    "save",
    "set_config",
    "to_sklearn",
]

# These need the estimators, and so Numba, which `import fastml` must not wait for.
_ON_FIRST_USE = {"load": "_files", "save": "_files", "to_sklearn": "_export"}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'fastml' has no attribute {name!r}")
    return getattr(import_module(f"fastml.{_ON_FIRST_USE[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
