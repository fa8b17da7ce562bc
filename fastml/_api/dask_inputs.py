"""Recognising Dask collections without importing Dask, and lining up their blocks of rows."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from fastml._engines.partitions import Sources


def is_dask(data: Any) -> bool:
    return type(data).__module__.startswith("dask.")


def refuse_dask(data: Any, name: str) -> None:
    if is_dask(data):
        raise TypeError(
            f"{name} is a Dask collection, but this call needs it in memory, and fastml never "
            f"gathers one unasked. If it fits, pass {name}.compute()."
        )


def is_frame(data: Any) -> bool:
    return hasattr(data, "map_partitions")


def in_row_blocks(data: Any, name: str) -> Any:
    """A Dask frame or series as it is, or an array whose blocks hold whole rows."""
    if is_frame(data):
        return data
    if not hasattr(data, "rechunk") or not hasattr(type(data), "chunks") or not data.ndim:
        raise TypeError(f"{name} must be a Dask array or frame with rows, got {data!r}.")
    if any(map(math.isnan, data.shape[1:])):
        data = data.copy().compute_chunk_sizes()
    if max(data.numblocks[1:], default=1) > 1:
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return data


def as_table(X: Any) -> Any:
    X = in_row_blocks(X, "X")
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D Dask array or frame for X, got {X.ndim}D. Reshape it.")
    return X


def block_lengths(data: Any) -> tuple[Any, ...]:
    """The rows of each block, NaN where Dask does not know."""
    return (math.nan,) * data.npartitions if is_frame(data) else data.chunks[0]


def are_known(lengths: tuple[Any, ...]) -> bool:
    return not math.isnan(sum(lengths))


def measured_lengths(data: Any) -> tuple[int, ...]:
    """`block_lengths`, at the cost of a pass if they are unknown."""
    if are_known(lengths := block_lengths(data)):
        return lengths
    if is_frame(data):
        return tuple(map(int, data.map_partitions(len).compute()))
    return data.copy().compute_chunk_sizes().chunks[0]


def recut(data: Any, lengths: tuple[int, ...], name: str) -> Any:
    """A Dask array of the same rows, in blocks of these lengths."""
    if is_frame(data):
        data = data.to_dask_array(lengths=True)
    elif not are_known(block_lengths(data)):
        data = data.copy().compute_chunk_sizes()
    _require_rows(len(data), sum(lengths), name)
    return data.rechunk({0: lengths})


def _require_rows(found: int, n_rows: int, name: str) -> None:
    if found != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {found}]. "
            f"{name} needs one entry per row."
        )


def _references(data: Any, graph: dict[Any, Any]) -> list[Any]:
    from dask.task_spec import TaskRef

    blocks = data.to_delayed()
    blocks = blocks if is_frame(data) else blocks.ravel()
    graph.update(blocks[0].__dask_graph__())  # they all have the whole
    return [TaskRef(block.key) for block in blocks]


def _pieces(X: Any, other: Any, name: str, graph: dict[Any, Any]) -> list[Any]:
    """What belongs to each block of X, from an argument with an entry for each row."""
    lengths = block_lengths(X)
    if other is None or np.isscalar(other):
        return [other] * len(lengths)
    if not is_dask(other):
        other, lengths = np.asanyarray(other), measured_lengths(X)
        _require_rows(len(np.atleast_1d(other)), sum(lengths), name)
        return [other[start:stop] for start, stop in pairwise(np.cumsum([0, *lengths]))]
    other = in_row_blocks(other, name)
    own = block_lengths(other)
    # Equally many blocks of unknown size are taken to match; loading them checks that they do.
    if len(own) != len(lengths) or (are_known(own + lengths) and own != lengths):
        other = recut(other, measured_lengths(X), name)
    return _references(other, graph)


def sources_of(X: Any, **others: Any) -> Sources:
    """The blocks of a table from `as_table`, each with its rows of the other arguments."""
    from dask.base import get_scheduler

    graph: dict[Any, Any] = {}
    columns = [_references(X, graph), *(_pieces(X, v, k, graph) for k, v in others.items())]
    places = [
        f"block {index} of X" + ("" if math.isnan(start) else f", whose row 0 is row {start:.0f}")
        for index, start in enumerate(np.cumsum([0, *block_lengths(X)[:-1]]))
    ]
    return Sources(graph, list(zip(*columns, strict=True)), places, get_scheduler(collections=[X]))
