"""Sharing out independent tasks, such as trees or candidates, among the workers of a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from fastml._engines.partitions import as_task, new_name

Result = TypeVar("Result")

_client: ContextVar[Any] = ContextVar("client", default=None)


def _worker_threads() -> Any:
    from distributed import get_worker

    return as_task(threads=get_worker().state.nthreads)


@contextmanager
def leading_workers() -> Iterator[None]:
    """Inside a Dask task: let `spread` use the whole cluster."""
    from distributed import worker_client

    with _worker_threads(), worker_client() as client:
        token = _client.set(client)
        try:
            yield
        finally:
            _client.reset(token)


def can_spread() -> bool:
    return _client.get() is not None


def _run_share(bound: list[Callable[[Any], Any]], items: Sequence[Any]) -> Any:
    with _worker_threads():
        return bound[0](items)


def spread(work: Callable[[Sequence[Any]], list[Result]], items: Sequence[Any]) -> list[Result]:
    """``work(items)``, with every worker taking an equal share on its own threads.

    `work` holds the data, and goes to each worker once, straight from this one.
    """
    client = _client.get()
    workers = sorted(client.scheduler_info(n_workers=-1)["workers"])[: len(items)]
    bound, step = client.scatter([work], hash=False), len(workers)
    shares = [
        client.submit(
            _run_share, bound, items[first::step], key=new_name("share"), workers=[worker],
            allow_other_workers=True,
        )
        for first, worker in enumerate(workers)
    ]  # fmt: skip
    results: list[Any] = [None] * len(items)
    for first, share in enumerate(client.gather(shares)):
        results[first::step] = share
    return results
