"""The kernel matrix of one fit, or of several, as the solver sees it.

Rows come in groups: the classes of a one-vs-one fit, or just one. A problem is posed on some of
the groups. Where values are dear, one cache serves every problem on the same `Gram`, whatever
its pair of classes, its fold or its C.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from fastml._engines.svm_sources import Columns, Source, add_rows, copy_values
from fastml._engines.svm_space import Space
from fastml._kernels.rows import Array
from fastml._runtime.simd import aligned_zeros

_FEWEST_SLOTS = 48
_FEWEST_LAYOUTS = 8
_ANY_NUMBER = 2**31
_FLOAT32_FROM_ROWS = 257  # smaller problems cost next to nothing in float64


class Workspace(threading.local):
    """Each thread's room for a block. Fresh pages cost a small problem more than its steps."""

    def __init__(self) -> None:
        self._room: Array = np.empty(0)

    def take(self, size: int, source: Source) -> Array:
        """A block of finite values, valid until this thread takes the next."""
        count = size * source.padded(size)
        if self._room.dtype != source.dtype or len(self._room) < count:
            self._room = aligned_zeros((count,), source.dtype)
        return self._room[:count].reshape(size, -1)


class View:
    """The kernel values among some rows of a source, computed whenever they are needed.

    Its methods take positions in `rows`.
    """

    def __init__(self, source: Source, rows: Array) -> None:
        self.source, self.rows = source, rows
        self._columns: Columns | None = None

    def block_size(self) -> int:
        """The rows in a working set: all of them, if they are few."""
        return len(self.rows) if len(self.rows) <= 768 else 512

    def gains_by_narrowing(self) -> bool:
        return True

    def block(self, members: Array, out: Array) -> None:
        """``out[a, b] = K(members[a], members[b])``."""
        rows = self.rows[members]
        self.source.fill(self.source.X, rows, self.source.columns(rows), out, np.arange(len(rows)))

    def add(self, positions: Array, weights: Array, sums: Array) -> None:
        """``sums += weights @ K(positions, all)``."""
        self._columns = self._columns or self.source.columns(self.rows)
        self.source.add(self.rows[positions], weights, self._columns, sums)

    def narrowed(self, positions: Array) -> "View":
        """A view of fewer rows, which takes over this one's memory."""
        self._columns = None
        return View(self.source, self.rows[positions])


class RowCache:
    """Kernel values of one row with one group, in equal slots; the least recently used go first.

    Several threads may use it. What it holds changes no result, only the time taken.
    """

    def __init__(self, source: Source, groups: Sequence[Array], budget: int) -> None:
        self.source, self.groups, self.budget = source, groups, budget
        self._length = source.padded(max(map(len, groups)))
        self.affordable = max(budget // (self._length * source.dtype.itemsize), _FEWEST_SLOTS)
        self._n_rows = max(int(group.max()) for group in groups) + 1
        self._lock = threading.Lock()
        self.release()

    def release(self) -> None:
        """Give the memory back until the next use. No other thread may be using the cache."""
        self.table = np.empty((0, self._length), self.source.dtype)
        source, groups = self.source, self.groups
        layouts = max(self.budget // (source.index_bytes + 1), _FEWEST_LAYOUTS)
        self._columns = lru_cache(layouts)(lambda group: source.columns(groups[group]))

    def _allocate(self, users: int) -> None:
        # Two users may each compute the same row, so there can be more slots than values.
        capacity = min(self.affordable, max(len(self.groups), 2 * users) * self._n_rows)
        self.table = np.empty((capacity, self._length), self.source.dtype)
        # By group and row. The last entry belongs to the slots that have no owner.
        self._slot_of = np.full(len(self.groups) * self._n_rows + 1, -1, np.int32)
        self._owner, self._readers = np.full(capacity, -1), np.zeros(capacity, np.intp)
        self._used, self._clock, self._free = np.zeros(capacity, np.intp), 0, np.arange(capacity)

    @contextmanager
    def reading(self, group: int, rows: Array, compute: bool, users: int) -> Iterator[Array]:
        """Pin the slots of distinct rows. One that is absent is computed, or else is at -1."""
        keys = group * self._n_rows + rows
        with self._lock:
            if not len(self.table):
                self._allocate(users)
            slots = self._slot_of[keys].astype(np.intp)
            absent, pinned = np.flatnonzero((slots < 0) & compute), slots[slots >= 0]
            self._readers[pinned] += 1
            if len(absent):
                slots[absent] = free = self._take_free(len(absent))
                self._readers[free], pinned = 1, slots
            self._used[pinned] = self._clock = self._clock + 1
        try:
            if len(absent):
                source = self.source
                source.fill(source.X, rows[absent], self._columns(group), self.table, free)
                with self._lock:
                    self._slot_of[keys[absent]], self._owner[free] = free, keys[absent]
            yield slots
        finally:
            with self._lock:
                self._readers[pinned] -= 1

    def _take_free(self, count: int) -> Array:
        if len(self._free) < count:  # evict in batches, since finding the oldest reads every slot
            idle = np.flatnonzero(self._readers == 0)
            batch = min(max(count, len(self._used) // 16), len(idle))
            self._free = np.sort(idle[np.argpartition(self._used[idle], batch - 1)[:batch]])
            self._slot_of[self._owner[self._free]] = -1
            self._owner[self._free], self._used[self._free] = -1, 0
        taken, self._free = self._free[:count], self._free[count:]
        return taken


class CachedView(View):
    """`users` views may work on the cache at once; only a lone one narrows."""

    def __init__(self, cache: RowCache, groups: Sequence[int], users: int = 1) -> None:
        super().__init__(cache.source, np.concatenate([cache.groups[g] for g in groups]))
        ends = np.cumsum([len(cache.groups[g]) for g in groups]).tolist()
        self._cache, self._spans = cache, list(zip(groups, [0, *ends[:-1]], ends, strict=True))
        self._users, self._room = users, cache.affordable // users
        self._touched = np.zeros(len(self.rows), bool)

    def block_size(self) -> int:
        """Blocks are dear beside short rows; but a pass over long ones should serve many."""
        n = len(self.rows)
        if n <= min(256 * self.source.whole_rows_up_to, 1536):
            return n
        return 256 if n < 4000 else 768

    def gains_by_narrowing(self) -> bool:
        """Reading a whole row is cheap, so only a problem that outgrows the cache does."""
        needed = np.count_nonzero(self._touched) * len(self._spans)
        return bool(self._users == 1 and needed > 1.5 * self._room)

    def block(self, members: Array, out: Array) -> None:
        rows, source = self.rows[members], self.source
        # Members that never move do not need their whole rows, unless those cost little more.
        whole = len(self.rows) <= source.whole_rows_up_to * len(rows)
        missing = np.zeros(len(rows), bool)
        for group, start, stop in self._spans:
            places = np.flatnonzero((members >= start) & (members < stop))
            columns = members[places] - start
            for first in range(0, len(rows), self._room):
                part = slice(first, first + self._room)
                with self._cache.reading(group, rows[part], whole, self._users) as slots:
                    missing[part] |= slots < 0
                    held = np.flatnonzero(~missing[part])
                    copy_values(self._cache.table, slots[held], columns, out, first + held, places)
        if len(absent := np.flatnonzero(missing)):
            source.fill(source.X, rows[absent], source.columns(rows), out, absent)

    def add(self, positions: Array, weights: Array, sums: Array) -> None:
        self._touched[positions] = True
        for group, start, stop in self._spans:
            for first in range(0, len(positions), self._room):
                part = slice(first, first + self._room)
                rows = self.rows[positions[part]]
                with self._cache.reading(group, rows, True, self._users) as slots:
                    add_rows(self._cache.table, slots, weights[part], sums[start:stop])

    def narrowed(self, positions: Array) -> View:
        self._cache.release()
        return CachedView(RowCache(self.source, [self.rows[positions]], self._cache.budget), [0])


class Gram:
    """Hands out views. At most `at_once` problems may be solved on it side by side."""

    def __init__(self, space: Space, groups: Sequence[Array], cache_bytes: int) -> None:
        self.space, self.groups, self._cache_bytes = space, groups, cache_bytes
        self.workspace = Workspace()
        self._cache: RowCache | None = None
        self._lock = threading.Lock()
        source, longest = space.fast or space.exact, max(map(len, groups))
        self._is_cached = longest >= source.cached_from
        self.at_once = _ANY_NUMBER
        if self._is_cached:
            # Each problem should have room for a third of its rows.
            needed = (2 * longest) ** 2 * source.dtype.itemsize // 3
            shared = len(groups) > 1 and source.is_thread_safe
            most = RowCache(space.exact, groups, cache_bytes).affordable // _FEWEST_SLOTS
            self.at_once = max(min(cache_bytes // needed, most), 1) if shared else 1

    def has_float32(self, groups: Sequence[int]) -> bool:
        size = sum(len(self.groups[group]) for group in groups)
        return self.space.fast is not None and size >= _FLOAT32_FROM_ROWS

    def view(self, groups: Sequence[int], exact: bool) -> View:
        """Of the groups' rows, one group after the other."""
        source = self.space.exact if exact or self.space.fast is None else self.space.fast
        if not self._is_cached:
            return View(source, np.concatenate([self.groups[group] for group in groups]))
        with self._lock:
            if self._cache is None or self._cache.source is not source:
                self._cache = RowCache(source, self.groups, self._cache_bytes)
            return CachedView(self._cache, groups, self.at_once)
