"""What the sweep times: a case is an estimator or a function, and a variant one way to call it."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

from sklearn.utils import get_tags

from benchmarks.datasets import Data
from benchmarks.sweep import cases
from benchmarks.sweep.data import Task
from benchmarks.workload import load

Params = dict[str, Any]
SMALL, ONE_ROW, USUAL, LARGE = "500 rows", "one row", "usual", "10x rows"
CONTAINERS = ("float32", "Fortran", "pandas", "polars")


@dataclass(frozen=True)
class Own:
    """A parameter that is an estimator of the library being timed."""

    path: str
    params: Params = field(default_factory=dict)


@dataclass(frozen=True)
class Variant:
    name: str
    rows: int
    params: Params = field(default_factory=dict)
    container: str = "float64"
    classes: int = 2
    weighted: bool = False
    widening: int = 1  # a factor on the columns


@dataclass(frozen=True)
class Case:
    path: str  # below the package, such as "svm.SVC"
    task: Task
    rows: int
    features: int = 27
    params: Params = field(default_factory=dict)
    options: tuple[Params, ...] = ()  # non-default parameters, each set a variant
    # Packages with the same path; sklearnex borrows what it lacks from scikit-learn.
    peers: str = "sklearn"
    # Peers with other names: the full path, and the parameters that stand for `params`.
    others: dict[str, tuple[str, Params]] = field(default_factory=dict)
    parallel: bool = False  # whether peers need n_jobs=-1 to use all cores
    indexes: bool = False  # whether `fit` is timed with one query, which may build an index
    # For a function: its positional arguments, and whether they may be sparse.
    arguments: Callable[[Data], tuple[Any, ...]] | None = None
    sparse: bool = False
    without: tuple[str, ...] = ()  # variants that mean nothing for it

    @property
    def name(self) -> str:
        return self.path.rsplit(".", 1)[1]

    @property
    def libraries(self) -> list[str]:
        return ["fastml", *self.peers.split(), *self.others]

    def variants(self) -> list[Variant]:
        ours = load(f"fastml.{self.path}")
        if self.arguments:
            sparse, weighted = self.sparse, "sample_weight" in signature(ours).parameters
        else:
            sparse = get_tags(ours(**resolve(self.params, "fastml"))).input_tags.sparse
            weighted = "sample_weight" in signature(ours.fit).parameters
        found = [
            Variant(SMALL, 500),
            Variant(USUAL, self.rows),
            Variant(LARGE, 10 * self.rows),
            Variant("wide", max(self.rows // 30, 400), widening=25),
            *(Variant(name, self.rows, container=name) for name in CONTAINERS + ("CSR",) * sparse),
            *[Variant("weights", self.rows, weighted=True)] * weighted,
            *[Variant("13 classes", self.rows, classes=13)] * (self.task in ("classes", "counts")),
            *(Variant(_label(params), self.rows, params) for params in self.options),
        ]
        return [variant for variant in found if variant.name not in self.without]


def _label(params: Params) -> str:
    shown = {k: v.path.rsplit(".", 1)[1] if isinstance(v, Own) else v for k, v in params.items()}
    return ", ".join(f"{name}={value}" for name, value in shown.items())


def find(library: str, path: str) -> Any:
    try:
        return load(f"{library}.{path}")
    except (ImportError, AttributeError):
        if library != "sklearnex":
            raise
        return load(f"sklearn.{path}")


def resolve(value: Any, library: str) -> Any:
    """`value`, with each `Own` in it built."""
    if isinstance(value, Own):
        return find(library, value.path)(**value.params)
    if isinstance(value, dict):
        return {name: resolve(item, library) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(resolve(item, library) for item in value)
    return value


def groups() -> dict[str, list[Case]]:
    return {
        found.name: importlib.import_module(f"{cases.__name__}.{found.name}").CASES
        for found in pkgutil.iter_modules(cases.__path__)
    }
