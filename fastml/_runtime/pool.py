"""The one thread pool. Work is split by the data alone, so results never depend on it."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import count
from queue import SimpleQueue
from typing import Any, TypeVar

from fastml._ext.handover import Bell
from fastml._runtime.blas import serial_blas
from fastml._runtime.config import thread_count

Task = TypeVar("Task")
Result = TypeVar("Result")

# Costs are rough nanoseconds on one core.
_WORTH_A_THREAD = 150_000
_LONGEST_BLOCK = 50_000_000  # kernels do not see Ctrl-C

_inboxes: dict[int, SimpleQueue[Callable[[], None]]] = {}
_offered = Bell()
_enclosing_jobs: ContextVar[tuple["_Job", ...]] = ContextVar("enclosing_jobs", default=())


class Cancelled(BaseException):
    """Unwinds a task after a sibling failed or the user pressed Ctrl-C."""


def checkpoint() -> None:
    """Stop here if this thread's work is no longer wanted. Long loops call it now and then."""
    for job in _enclosing_jobs.get():
        if job.errors:
            raise Cancelled


class _Job:
    """Tasks that any number of threads claim, one at a time and in order."""

    def __init__(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> None:
        self.work, self.tasks = work, tasks
        self.results: list[Any] = [None] * len(tasks)
        self.errors: list[BaseException] = []
        self.helper_left = Bell()
        self._claims = count()

    def drain(self) -> None:
        _enclosing_jobs.set((*_enclosing_jobs.get(), self))
        try:
            while (index := next(self._claims)) < len(self.tasks):
                checkpoint()
                self.results[index] = self.work(self.tasks[index])
        except BaseException as error:
            self.errors.append(error)


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        if inbox.empty():
            _offered.listen()
        inbox.get()()


def _inbox(threads: int) -> SimpleQueue[Callable[[], None]]:
    """The queue of threads - 1 workers. Nested jobs share them, and so keep to the limit."""
    fresh: SimpleQueue[Callable[[], None]] = SimpleQueue()
    inbox = _inboxes.setdefault(threads, fresh)
    if inbox is fresh:
        for _ in range(threads - 1):
            threading.Thread(target=_serve, args=(inbox,), name="fastml", daemon=True).start()
    return inbox


def _assist(busy: threading.Lock, offer: list[Callable[[], None]], left: Bell) -> None:
    with busy:
        if offer:
            offer[0]()
    left.ring()


def run_tasks(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """``[work(task) for task in tasks]`` on the pool. The caller works too, and calls may nest."""
    threads = thread_count() if len(tasks) > 1 else 1
    if threads == 1:
        results = []
        with serial_blas:  # as on many threads, or products would round differently
            for task in tasks:
                checkpoint()
                results.append(work(task))
        return results

    job, inbox = _Job(work, tasks), _inbox(threads)
    offers: list[tuple[threading.Lock, list[Callable[[], None]]]] = [
        (threading.Lock(), [partial(copy_context().run, job.drain)])
        for _ in range(min(threads, len(tasks)) - 1)
    ]

    def dismiss() -> None:
        # A worker that has not started is not waited for, so nested jobs cannot deadlock.
        for busy, offer in offers:
            while busy.locked() and job.helper_left.listen():
                pass
            with busy:
                offer.clear()

    with serial_blas:
        try:
            for busy, offer in offers:
                inbox.put(partial(_assist, busy, offer, job.helper_left))
            _offered.ring()
            copy_context().run(job.drain)
            dismiss()
        except BaseException as interrupt:
            job.errors.append(interrupt)
            dismiss()
            raise
    if job.errors:
        raise job.errors[0]
    return job.results


def row_blocks(n_rows: int, row_cost: float, step: int = 1) -> list[tuple[int, int]]:
    """Cut rows into (start, stop) blocks at multiples of `step`; small work stays whole.

    `row_cost` is a rough time for one row, in nanoseconds. Blocks grow in size and in number
    with the square root of the work, which balances dispatch against idle threads.
    """
    cost = n_rows * row_cost
    if cost < _WORTH_A_THREAD:
        return [(0, n_rows)]
    pairs = math.ceil(max(math.sqrt(cost / _WORTH_A_THREAD), cost / _LONGEST_BLOCK) / 2)
    size = math.ceil(n_rows / (2 * pairs * step)) * step
    return [(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def map_blocks(
    work: Callable[[int, int], Result], n_rows: int, row_cost: float, step: int = 1
) -> list[Result]:
    """``work(start, stop)`` for each of `row_blocks`, on the pool."""
    if n_rows * row_cost < _WORTH_A_THREAD:
        return [work(0, n_rows)]
    return run_tasks(lambda block: work(*block), row_blocks(n_rows, row_cost, step))


def reduce_blocks(
    work: Callable[[int, int], Result],
    merge: Callable[[Result, Result], Result],
    n_rows: int,
    row_cost: float,
    step: int = 1,
) -> Result:
    """Fold the results of `map_blocks` in row order, each as soon as its turn comes."""
    blocks = row_blocks(n_rows, row_cost, step)
    if len(blocks) == 1:
        return work(0, n_rows)
    waiting: dict[int, Result] = {}
    total: list[Result] = []
    turn, lock = 0, threading.Lock()

    def fold(index: int) -> None:
        nonlocal turn
        part = work(*blocks[index])
        with lock:
            waiting[index] = part
            while turn in waiting:
                part = waiting.pop(turn)
                total[:] = [merge(total[0], part) if total else part]
                turn += 1

    run_tasks(fold, range(len(blocks)))
    return total[0]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_inboxes.clear)
