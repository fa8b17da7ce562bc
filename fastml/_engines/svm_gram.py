"""The kernel matrix of one fit, or of several, as the solver sees it.

Rows come in groups: the classes of a one-vs-one fit, or just one. A problem is posed on some of
the groups. Where values are dear, one cache serves every problem on the same `Gram`, whatever
its pair of classes, its fold or its C.
"""

from collections.abc import Sequence

import numpy as np

from fastml._engines.svm_sources import Columns, Source, add_rows, copy_values
from fastml._engines.svm_space import Space
from fastml._kernels.rows import Array

_FEWEST_SLOTS = 48
_FLOAT32_FROM_ROWS = 257  # smaller problems cost next to nothing in float64


class View:
    """The kernel values among some rows of a source, computed whenever they are needed.

    Its methods take positions in `rows`.
    """

    gains_by_narrowing = True

    def __init__(self, source: Source, rows: Array) -> None:
        self.source, self.rows = source, rows
        self._columns: Columns | None = None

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
    """Kernel values of one row with one group, in equal slots; the least recently used go first."""

    def __init__(self, source: Source, groups: Sequence[Array], budget: int) -> None:
        self.source, self.groups, self.budget = source, groups, budget
        self._length = source.padded(max(map(len, groups)))
        affordable = max(budget // (self._length * source.dtype.itemsize), _FEWEST_SLOTS)
        self.capacity = min(affordable, len(groups) * sum(map(len, groups)))
        self._n_rows = max(int(group.max()) for group in groups) + 1
        self.release()

    def release(self) -> None:
        self.table = np.empty((0, self._length), self.source.dtype)
        self._columns: dict[int, Columns] = {}
        self.recomputed = 0

    def slots(self, group: int, rows: Array) -> Array:
        """Where each row is, or a negative number. Asking counts as a use."""
        if not len(self.table):
            self.table = np.empty((self.capacity, self._length), self.source.dtype)
            # -1 is never computed, and -2 evicted. The last entry stands for no owner.
            self._slot_of = np.full(len(self.groups) * self._n_rows + 1, -1, np.int32)
            self._owner = np.full(self.capacity, -1)
            self._used, self._clock = np.arange(-self.capacity, 0), 0
        slots = self._slot_of[group * self._n_rows + rows].astype(np.intp)
        self._clock += 1
        self._used[slots[slots >= 0]] = self._clock
        return slots

    def fetch(self, group: int, rows: Array) -> Array:
        """The slots of at most `capacity` distinct rows, which are computed if they are absent."""
        slots = self.slots(group, rows)
        absent = np.flatnonzero(slots < 0)
        if len(absent):
            self.recomputed += int(np.count_nonzero(slots == -2))
            free = np.argpartition(self._used, len(absent) - 1)[: len(absent)]
            self._slot_of[self._owner[free]], self._owner[free] = -2, -1
            if group not in self._columns:
                self._columns[group] = self.source.columns(self.groups[group])
            self.source.fill(self.source.X, rows[absent], self._columns[group], self.table, free)
            self._owner[free] = keys = group * self._n_rows + rows[absent]
            self._slot_of[keys] = slots[absent] = free
            self._used[free] = self._clock
        return slots


class CachedView(View):
    def __init__(self, cache: RowCache, groups: Sequence[int]) -> None:
        super().__init__(cache.source, np.concatenate([cache.groups[g] for g in groups]))
        ends = np.cumsum([len(cache.groups[g]) for g in groups]).tolist()
        self._cache, self._spans = cache, list(zip(groups, [0, *ends[:-1]], ends, strict=True))
        self._room = cache.capacity // len(groups)
        self._touched = np.zeros(len(self.rows), bool)

    @property
    def gains_by_narrowing(self) -> bool:  # type: ignore[override]
        """Reading a whole row is cheap, so only a problem that outgrows the cache does."""
        return bool(np.count_nonzero(self._touched) > 1.5 * self._room)

    def block(self, members: Array, out: Array) -> None:
        rows, source = self.rows[members], self.source
        # Members that never move do not need their whole rows, unless those cost little more.
        whole = len(rows) <= self._room and len(self.rows) <= source.whole_rows_up_to * len(rows)
        find = self._cache.fetch if whole else self._cache.slots
        slots = np.array([find(group, rows) for group, _, _ in self._spans])
        held = (slots >= 0).all(axis=0)
        present, absent = np.flatnonzero(held), np.flatnonzero(~held)
        if len(absent):
            source.fill(source.X, rows[absent], source.columns(rows), out, absent)
        for (_, start, stop), found in zip(self._spans, slots, strict=True):
            places = np.flatnonzero((members >= start) & (members < stop))
            columns = members[places] - start
            copy_values(self._cache.table, found[present], columns, out, present, places)

    def add(self, positions: Array, weights: Array, sums: Array) -> None:
        self._touched[positions] = True
        for first in range(0, len(positions), self._room):
            part = slice(first, first + self._room)
            for group, start, stop in self._spans:
                slots = self._cache.fetch(group, self.rows[positions[part]])
                add_rows(self._cache.table, slots, weights[part], sums[start:stop])

    def narrowed(self, positions: Array) -> View:
        self._cache.release()
        return CachedView(RowCache(self.source, [self.rows[positions]], self._cache.budget), [0])


class Gram:
    def __init__(self, space: Space, groups: Sequence[Array], cache_bytes: int) -> None:
        self.space, self.groups, self._cache_bytes = space, groups, cache_bytes
        self._cache: RowCache | None = None
        # Without a cache nothing here changes, so problems may be solved side by side.
        self.is_cached = max(map(len, groups)) >= (space.fast or space.exact).cached_from

    def has_float32(self, groups: Sequence[int]) -> bool:
        size = sum(len(self.groups[group]) for group in groups)
        return self.space.fast is not None and size >= _FLOAT32_FROM_ROWS

    def view(self, groups: Sequence[int], exact: bool) -> View:
        """Of the groups' rows, one group after the other."""
        source = self.space.exact if exact or self.space.fast is None else self.space.fast
        if not self.is_cached:
            return View(source, np.concatenate([self.groups[group] for group in groups]))
        if self._cache is None or self._cache.source is not source:
            self._cache = RowCache(source, self.groups, self._cache_bytes)
        return CachedView(self._cache, groups)
