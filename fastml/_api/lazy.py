"""Every estimator's prediction methods on a Dask X: the same method, later, on each block."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from operator import getitem
from types import FunctionType
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
import sklearn
from sklearn.exceptions import NotFittedError

from fastml._api.dask_inputs import (
    as_table,
    block_lengths,
    is_dask,
    is_frame,
    measured_lengths,
    recut,
    refuse_dask,
    sources_of,
)
from fastml._engines.partitions import Sources, as_task, new_name

Method = TypeVar("Method", bound=Callable[..., Any])

_ROW_BY_ROW = (
    "predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba", "score_samples",
    "decision_function", "transform", "inverse_transform", "apply", "kneighbors", "decide",
)  # fmt: skip


def _example(X: Any) -> Any:
    """Made-up rows of X's kind, from which the type and shape of a result can be seen."""
    if not is_frame(X):
        row = np.zeros((1, X.shape[1]), X.dtype)
        return type(X._meta)(row) if sp.issparse(X._meta) else row
    rows = X._meta_nonempty.copy()
    for position, dtype in enumerate(rows.dtypes):
        if dtype.kind in "iuf":
            rows.isetitem(position, rows.iloc[:, position].fillna(0) * 0)
    return rows


def _no_rows(result: Any) -> Any:
    return type(result)(map(_no_rows, result)) if isinstance(result, list | tuple) else result[:0]


def _call(
    name: str, settings: dict[str, Any], empty: Any, place: str, args: Any, kwargs: Any, model: Any,
    X: Any,
) -> Any:  # fmt: skip
    if not X.shape[0]:
        return empty
    with as_task(place), sklearn.config_context(**settings):  # the caller's, not the worker's
        return getattr(model, name)(X, *args, **kwargs)


def _try_first_row(call: Callable[[Any], Any], X: Any) -> Any:
    result = call(X[:1])
    return None if result is None else _no_rows(result)


def _empty_result(
    call: Callable[..., Any], sources: Sources, args: Any, kwargs: Any, model: Any
) -> Any:
    """The result for no rows, from the first real row, which stays on its worker."""
    from dask.task_spec import Task

    for (rows,), place in zip(sources.pieces, sources.places, strict=True):
        bound = partial(call, None, place, args, kwargs, model)
        task = Task(new_name("example"), partial(_try_first_row, bound), rows)
        if (empty := sources.get(sources.graph | {task.key: task}, [task.key])[0]) is not None:
            return empty
    raise ValueError("Input X has 0 sample(s) while a minimum of 1 is required.")


def _collection(graph: dict[Any, Any], keys: list[Any], X: Any, empty: Any) -> Any:
    """The Dask form of results like `empty`, one under each key."""
    from dask.array import Array
    from dask.task_spec import Alias, Task, TaskRef

    name = new_name("result")
    if isinstance(empty, list | tuple):
        results = []
        for at, part in enumerate(empty):
            own = [(f"{name}-{at}", index) for index in range(len(keys))]
            cut = {k: Task(k, getitem, TaskRef(key), at) for k, key in zip(own, keys, strict=True)}
            results.append(_collection(graph | cut, own, X, part))
        return type(empty)(results)
    if hasattr(empty, "iloc"):
        from dask.dataframe import from_graph

        divisions = X.divisions if is_frame(X) else (None,) * (len(keys) + 1)
        return from_graph(graph, empty, divisions, keys, "fastml")
    if not (isinstance(empty, np.ndarray) or sp.issparse(empty)):
        raise TypeError(f"Dask has no collection of {type(empty).__module__} blocks.")
    places: list[Any] = [(name, index, *(0,) * (empty.ndim - 1)) for index in range(len(keys))]
    graph = graph | {place: Alias(place, key) for place, key in zip(places, keys, strict=True)}
    return Array(graph, name, (block_lengths(X), *((n,) for n in empty.shape[1:])), meta=empty)


def _whole_sequences(X: Any, lengths: Any) -> tuple[Any, list[Any]]:
    """X cut only where a sequence ends, and the lengths of the sequences in each block."""
    cuts = np.cumsum(measured_lengths(X))
    lengths = cuts[-1:] if lengths is None else np.asarray(lengths)
    if lengths.ndim != 1 or lengths.sum() != cuts[-1] or lengths.min() < 0:
        raise ValueError(f"lengths must be a list that sums to the {cuts[-1]} rows of X.")
    groups = np.split(lengths, np.unique(np.searchsorted(lengths.cumsum(), cuts[:-1]) + 1))
    groups = [group for group in groups if group.sum()]
    sizes = tuple(int(group.sum()) for group in groups)
    if not is_frame(X):
        return recut(X, sizes, "X"), groups
    return recut(X, sizes, "X").to_dask_dataframe(columns=X.columns), groups


def _over_blocks(name: str, model: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
    from dask.task_spec import DataNode, Task, TaskRef

    for argument, value in (*(("An argument", value) for value in args), *kwargs.items()):
        refuse_dask(value, argument)
    X, groups = as_table(X), None
    if model._reads_sequences:
        if not name.startswith("predict"):
            refuse_dask(X, "X")
        lengths, args = args[0] if args else kwargs.pop("lengths", None), ()
        X, groups = _whole_sequences(X, lengths)
    call, sources = partial(_call, name, sklearn.get_config()), sources_of(X)
    try:
        empty = _no_rows(getattr(model, name)(_example(X), *args, **kwargs))
    except NotFittedError:
        raise
    except ValueError:  # made-up values may mean nothing to the model, as to an encoder
        empty = _empty_result(call, sources, args, kwargs, model)
    graph, pieces, places, _ = sources
    # A copy, so that a later fit does not change the result; one node, so that it is sent once.
    model = copy.copy(model)
    shared, label = DataNode(new_name("model"), model), new_name(name)
    graph[shared.key] = shared
    for index, ((rows,), place) in enumerate(zip(pieces, places, strict=True)):
        bound = partial(call, empty, place, (groups[index],) if groups else args, kwargs)
        graph[label, index] = Task((label, index), bound, TaskRef(shared.key), rows)
    return _collection(graph, [(label, index) for index in range(len(pieces))], X, empty)


def _fit_then(name: str, model: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
    return getattr(model.fit(X, *args, **kwargs), name)(X)


def _score(model: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
    from fastml._api.partitioned_scores import score_over_rows  # which needs the base class

    if model._score_over_rows is None:
        refuse_dask(X, "X")
    if model._reads_sequences:
        X, groups = _whole_sequences(as_table(X), args[0] if args else kwargs.get("lengths"))
        return score_over_rows(model, X, groups)
    return score_over_rows(model, as_table(X), None, *args, **kwargs)


_ON_DASK: dict[str, Callable[..., Any]] = {
    **{name: partial(_over_blocks, name) for name in _ROW_BY_ROW},
    "fit_transform": partial(_fit_then, "transform"),
    "fit_predict": partial(_fit_then, "predict"),
    "score": _score,
}


def _diverted(method: Callable[..., Any], on_dask: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def diverted(self: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and type(args[0]) is np.ndarray:
            return method(self, args[0])  # one row takes microseconds, so this comes first
        if is_dask(args[0] if args else kwargs.get("X")):
            return on_dask(self, *args, **kwargs)
        return method(self, *args, **kwargs)

    diverted.diverts = diverted  # type: ignore[attr-defined]
    return diverted


def _is_diverted(method: Any) -> bool:
    return getattr(method, "diverts", None) is method  # `wraps` copies the mark to other wrappers


def notices_dask(method: Method) -> Method:
    """Mark a method that handles a Dask X itself."""
    method.notices_dask = True  # type: ignore[attr-defined]
    return method


def divert_dask(cls: type) -> None:
    """Make the prediction methods of a class, its own and its mixins', notice a Dask X."""
    for name, on_dask in _ON_DASK.items():
        method: Any = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
        if getattr(method, "notices_dask", False):
            continue
        if isinstance(method, FunctionType):
            if not _is_diverted(method):
                setattr(cls, name, _diverted(method, on_dask))
        elif hasattr(method, "fn") and not _is_diverted(method.fn):  # from `available_if`
            method = copy.copy(method)
            method.fn = _diverted(method.fn, on_dask)
            setattr(cls, name, method)
