"""User settings, and the number of threads that follows from them."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from types import MappingProxyType
from typing import Any

_settings: dict[str, Any] = {"n_threads": -1, "progress": True}
_overrides: ContextVar[MappingProxyType[str, Any]] = ContextVar(
    "overrides", default=MappingProxyType({})
)
_shared = ContextVar("shared", default=False)


def _checked(n_threads: int | None, progress: bool | None) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if n_threads is not None:
        if not isinstance(n_threads, Integral) or n_threads == 0:
            raise ValueError(f"n_threads must be a non-zero integer, got {n_threads!r}.")
        changes["n_threads"] = int(n_threads)
    if progress is not None:
        if progress not in (True, False):
            raise ValueError(f"progress must be True or False, got {progress!r}.")
        changes["progress"] = bool(progress)
    return changes


def get_config() -> dict[str, Any]:
    """Return the settings in force in this thread. See `set_config`."""
    return _settings | _overrides.get()


def set_config(*, n_threads: int | None = None, progress: bool | None = None) -> None:
    """Change settings for the whole process. None leaves a setting as it is.

    Parameters
    ----------
    n_threads : int, optional
        Threads for each call. -1, the default, is every core that the process may use, or
        ``OMP_NUM_THREADS`` if that is lower; -2 is one fewer. Results do not depend on it.
    progress : bool, optional
        Whether a fit longer than two seconds shows a bar on a terminal or in a notebook.
    """
    _settings.update(_checked(n_threads, progress))


@contextmanager
def config_context(*, n_threads: int | None = None, progress: bool | None = None) -> Iterator[None]:
    """Change the settings of `set_config` inside a ``with`` block, for this thread only.

    Examples
    --------
    >>> import fastml
    >>> with fastml.config_context(n_threads=1):
    ...     fastml.get_config()["n_threads"]
    1
    """
    token = _overrides.set(MappingProxyType(_overrides.get() | _checked(n_threads, progress)))
    try:
        yield
    finally:
        _overrides.reset(token)


@contextmanager
def threads_shared() -> Iterator[None]:
    """Models run side by side in here, so their own `n_jobs` would only add threads."""
    token = _shared.set(True)
    try:
        yield
    finally:
        _shared.reset(token)


def n_jobs_context(n_jobs: int | None) -> AbstractContextManager[None]:
    return nullcontext() if n_jobs is None or _shared.get() else config_context(n_threads=n_jobs)


@cache
def _usable_cores() -> int:
    # joblib knows about affinity and container quotas; importing it is slow.
    from joblib import cpu_count

    return int(cpu_count())


def thread_count() -> int:
    """The number of threads that a call may use now, the caller's included."""
    wanted: int = get_config()["n_threads"]
    if wanted > 0:
        return wanted
    cores = _usable_cores()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        cores = min(cores, int(limit))
    return max(1, cores + 1 + wanted)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_usable_cores.cache_clear)
