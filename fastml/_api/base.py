"""The base of every estimator: checked parameters, fits that fail cleanly, checked state."""

from abc import ABCMeta
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from operator import is_
from typing import Any, ClassVar, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastml._api.dask_inputs import is_dask, refuse_dask
from fastml._api.lazy import divert_dask
from fastml._api.params import Rule
from fastml._engines.matrix import frozen
from fastml._kernels.rows import Array
from fastml._runtime.blas import serial_blas
from fastml._runtime.config import n_jobs_context

Method = TypeVar("Method", bound=Callable[..., Any])
Derived = TypeVar("Derived")

# Kept beside the estimators, not in them, so that no pickle or model file holds a derived layout.
_derived: WeakKeyDictionary["Estimator", dict[str, tuple[tuple[Any, ...], Any]]]
_derived = WeakKeyDictionary()


class _NoticesDask(ABCMeta):
    """Runs after scikit-learn has wrapped `transform`, in code that would gather a lazy result."""

    def __init__(cls, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        divert_dask(cls)


class Estimator(BaseEstimator, metaclass=_NoticesDask):
    _rules: ClassVar[dict[str, Rule]] = {}
    _trains_on_dask: ClassVar[bool] = False  # whether `fit` and its kin handle a Dask X
    _reads_sequences: ClassVar[bool] = False  # whether a row's prediction depends on its neighbours
    _score_over_rows: ClassVar[str | None] = None  # "sum" or "mean", if `score` is one of those

    @classmethod
    def _warmup_example(cls) -> "Estimator | None":
        """What ``python -m fastml warmup`` fits; None for a class with no kernels of its own."""
        return cls()

    def _check_params(self) -> None:
        owner = type(self).__name__
        for name, rule in self._rules.items():
            rule.check(name, getattr(self, name), owner)

    def _threads(self) -> AbstractContextManager[None]:
        """A context in which `n_jobs`, where the estimator has it set, limits the pool."""
        return n_jobs_context(getattr(self, "n_jobs", None))

    def _require_fitted(self) -> None:
        if "n_features_in_" not in self.__dict__:
            check_is_fitted(self)

    def _fitted_array(
        self, name: str, shape: tuple[int | None, ...], dtype: DTypeLike | None = None
    ) -> Array:
        """A fitted attribute, which a user may have replaced, in a form safe for kernels.

        None in `shape` stands for any positive length.
        """
        array = np.asarray(getattr(self, name))
        if array.ndim != len(shape) or not all(
            got > 0 if want is None else got == want
            for got, want in zip(array.shape, shape, strict=True)
        ):
            wanted = ", ".join("any" if length is None else str(length) for length in shape)
            raise ValueError(f"{name} has shape {array.shape}, but the model needs ({wanted}).")
        return frozen(array, dtype)

    def _derived(self, key: str, sources: tuple[Any, ...], build: Callable[[], Derived]) -> Derived:
        """A layout for fast prediction, built again only once one of `sources` is replaced."""
        entries = _derived.setdefault(self, {})
        known, value = entries.get(key, ((), None))
        if len(known) != len(sources) or not all(map(is_, known, sources)):
            entries[key] = sources, (value := build())
        return cast("Derived", value)


def _check_dask_arguments(model: Estimator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if not is_dask(args[0] if args else kwargs.get("X")):
        for name, value in (*zip(("X", "y", "An argument"), args, strict=False), *kwargs.items()):
            refuse_dask(value, name)
    elif not model._trains_on_dask:
        raise TypeError(
            f"{type(model).__name__} cannot train on partitioned data, and fastml never gathers a "
            "Dask collection unasked. If it fits in memory, pass X.compute()."
        )


def fits(method: Method) -> Method:
    """Decorate `fit` and its kin: check parameters, set up threads, and undo a failed fit.

    The undo is shallow, so the method must replace fitted arrays and never write into them.
    """

    @wraps(method)
    def fit(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        self._check_params()
        if any(map(is_dask, (*args, *kwargs.values()))):
            _check_dask_arguments(self, args, kwargs)
        before = self.__dict__.copy()
        try:
            with self._threads(), serial_blas:
                return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast("Method", fit)
