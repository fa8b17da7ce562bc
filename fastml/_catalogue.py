"""Every public estimator, found by looking, so that no list can fall behind."""

import importlib
import pkgutil
from types import ModuleType

import fastml
from fastml._api.base import Estimator

# The reference is not the product, and plots need an extra.
_WITHOUT_ESTIMATORS = {"reference", "plot"}


def public_modules() -> list[ModuleType]:
    names = sorted(module.name for module in pkgutil.iter_modules(fastml.__path__))
    return [
        importlib.import_module(f"fastml.{name}")
        for name in names
        if not name.startswith("_") and name not in _WITHOUT_ESTIMATORS
    ]


def public_estimators() -> dict[str, type[Estimator]]:
    """Classes by their public path below fastml, such as "cluster.KMeans"."""
    return {
        f"{module.__name__.removeprefix('fastml.')}.{name}": member
        for module in public_modules()
        for name in getattr(module, "__all__", ())
        if isinstance(member := getattr(module, name), type) and issubclass(member, Estimator)
    }
