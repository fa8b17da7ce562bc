"""Rows that lie in blocks on a Dask cluster, and the one operation on them: map, merge in order.

Every task is a pure function of its block and arguments, so Dask may run it again anywhere.
Dask itself is imported only once there is a Dask collection to work on.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import numpy as np

from fastml._engines.matrix import frozen
from fastml._engines.memory import physical_memory
from fastml._kernels.rows import Array, Csr, Matrix, values
from fastml._runtime.blas import serial_blas
from fastml._runtime.config import config_context, threads_shared

Result = TypeVar("Result")

_FAN_IN = 16
# Dask spills at 0.6. It counts a held block beside its source, and a block's memo not at all.
_HELD_SHARE = 0.25


@dataclass
class Block:
    """Checked rows, at least one. Their weights may all be zero."""

    index: int
    X: Matrix
    y: Any
    weights: Array | None
    memo: dict[str, tuple[Hashable, Any]] = field(default_factory=dict)

    def remember(self, purpose: str, key: Hashable, build: Callable[[], Result]) -> Result:
        """What the last task built for this purpose and key, unless the block has moved since."""
        if purpose not in self.memo or self.memo[purpose][0] != key:
            self.memo[purpose] = key, build()
        return self.memo[purpose][1]

    def weights_or_ones(self) -> Array:
        return frozen(np.ones(self.X.shape[0])) if self.weights is None else self.weights

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"memo": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        X = self.X
        self.X = Csr(*map(frozen, X[:3]), X.shape) if isinstance(X, Csr) else frozen(X)  # type: ignore[call-arg,arg-type]
        self.y, self.weights = (a if a is None else frozen(a) for a in (self.y, self.weights))

    def __sizeof__(self) -> int:
        arrays = (*self.X[:3],) if isinstance(self.X, Csr) else (self.X,)
        return sum(a.nbytes for a in (*arrays, self.y, self.weights) if a is not None)


class Sources(NamedTuple):
    """A Dask graph, and for each block the arguments from which it is loaded."""

    graph: dict[Any, Any]
    pieces: list[tuple[Any, ...]]
    places: list[str]  # how messages name each block
    get: Callable[..., Any]  # the scheduler

    @property
    def client(self) -> Any:
        return getattr(self.get, "__self__", None)


@contextmanager
def as_task(place: str = "", threads: int = 1) -> Iterator[None]:
    """Keep to the threads that Dask gave the task, and say in which block input was refused."""
    try:
        with config_context(n_threads=threads, progress=False), threads_shared(), serial_blas:
            yield
    except (ValueError, TypeError) as error:
        if not place:
            raise
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"In {place}: {error}") from error


def _run(load: Any, work: Any, index: int, place: str, *pieces: Any) -> Any:
    with as_task(place):
        block = load(index, *pieces) if load else pieces[0]
        return work(block) if work and block is not None else block


def _merge_all(merge: Callable[[Any, Any], Any], *parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    with as_task():
        return reduce(merge, present) if present else None


def _apply(work: Callable[..., Any], args: tuple[Any, ...], block: Block) -> Any:
    return work(block, *args)


def _apply_each(works: Sequence[Callable[[Block], Any]], block: Block) -> tuple[Any, ...]:
    return tuple(work(block) for work in works)


def merge_each(merges: Sequence[Callable[[Any, Any], Any]], a: Any, b: Any) -> tuple[Any, ...]:
    """Merge two tuples, each field in its own way. None is no rows."""
    return tuple(_merge_all(*field) for field in zip(merges, a, b, strict=True))


def new_name(label: str) -> str:
    return f"fastml-{label.strip('_').replace('_', '-')}-{uuid4().hex}"


def fold_sources(sources: Sources, load: Any, work: Any, merge: Any, label: str) -> Any:
    """`work` of each loaded block, merged along a tree that depends on their number alone."""
    from dask.task_spec import Task, TaskRef

    name = new_name(label)
    level = [
        Task((name, index), partial(_run, load, work, index, place), *pieces)
        for index, (pieces, place) in enumerate(zip(sources.pieces, sources.places, strict=True))
    ]
    tasks = list(level)
    while len(level) > _FAN_IN:
        name, parts = new_name("merge"), [TaskRef(task.key) for task in level]
        level = [
            Task((name, first), partial(_merge_all, merge), *parts[first : first + _FAN_IN])
            for first in range(0, len(parts), _FAN_IN)
        ]
        tasks += level
    graph = sources.graph | {task.key: task for task in tasks}
    return _merge_all(merge, *sources.get(graph, [task.key for task in level]))


class Census(NamedTuple):
    n_rows: int
    n_weighted: int  # rows of positive weight
    n_stored: int
    n_sparse: int  # rows in sparse blocks
    n_bytes: int


def _count(block: Block) -> Census:
    n_rows = block.X.shape[0]
    weighted = n_rows if block.weights is None else int(np.count_nonzero(block.weights))
    sparse = n_rows * isinstance(block.X, Csr)
    return Census(n_rows, weighted, values(block.X).size, sparse, block.__sizeof__())


def _add_counts(a: Census, b: Census) -> Census:
    return Census(*(x + y for x, y in zip(a, b, strict=True)))


class Partitioned:
    """The training data of one fit. `load` makes a `Block` of its pieces, or None if empty.

    For a fit of `many_passes`, loaded blocks stay on the workers if there is room. Otherwise each
    pass reads them from the user's collection, so memory is bounded by the blocks in flight.
    """

    def __init__(
        self, sources: Sources, load: Callable[..., Block | None], n_features: int, dtype: Any,
        n_bytes: float, many_passes: bool,
    ) -> None:  # fmt: skip
        self.n_features, self.dtype = n_features, np.dtype(dtype)
        self._sources, self._n_bytes, self._may_hold = sources, n_bytes, many_passes
        self._load: Callable[..., Block | None] | None = load
        self._census: Census | None = None

    def _memory(self) -> float:
        if self._sources.client is None:
            return physical_memory()
        workers = self._sources.client.scheduler_info(n_workers=-1)["workers"].values()
        return sum(worker["memory_limit"] or physical_memory() for worker in workers)

    def _hold(self) -> None:
        from dask.task_spec import DataNode, Task, TaskRef

        graph, pieces, places, get = self._sources
        name = new_name("block")
        keys = [(name, index) for index in range(len(pieces))]
        graph = graph | {
            key: Task(key, partial(_run, self._load, None, key[1], place), *own)
            for key, own, place in zip(keys, pieces, places, strict=True)
        }
        if self._sources.client is None:
            held = list(map(DataNode, keys, get(graph, keys)))
        else:
            held = get(graph, keys, sync=False)
        graph, self._load = dict(zip(keys, held, strict=True)), None
        self._sources = Sources(graph, [(TaskRef(key),) for key in keys], places, get)

    def fold(
        self, work: Callable[..., Result | None], merge: Callable[[Result, Result], Result],
        *args: Any,
    ) -> Result:  # fmt: skip
        """One pass: ``work(block, *args)``, merged in row order. The first also counts the rows."""
        if self._may_hold and not np.isnan(self._n_bytes):
            self._may_hold = False
            if self._n_bytes <= _HELD_SHARE * self._memory():
                self._hold()
        run = partial(fold_sources, self._sources, self._load, label=work.__name__)
        bound = partial(_apply, work, args)
        if self._census is not None:
            return run(bound, merge)
        both = run(partial(_apply_each, (_count, bound)), partial(merge_each, (_add_counts, merge)))
        if both is None:
            raise ValueError("Input X has 0 sample(s) while a minimum of 1 is required.")
        census, result = both
        if not census.n_weighted:
            raise ValueError("Every weight in sample_weight is zero; one must be non-zero.")
        if 0 < census.n_sparse < census.n_rows:
            raise ValueError("Input X has both dense and sparse blocks; make them all one kind.")
        self._census, self._n_bytes = census, census.n_bytes
        return result

    @property
    def census(self) -> Census:
        return self._census or self.fold(_count, _add_counts)

    @property
    def shape(self) -> tuple[int, int]:
        return self.census.n_rows, self.n_features

    @property
    def outline(self) -> Any:
        """A matrix of the whole's shape, type and density that takes no memory. Never read it."""
        zero = np.zeros((), self.dtype)
        if not self.census.n_sparse:
            return np.broadcast_to(zero, self.shape)
        return Csr(np.broadcast_to(zero, self.census.n_stored), zero, zero, self.shape)
