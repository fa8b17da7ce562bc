"""Refusing work that cannot fit in memory, before any of it is allocated."""

from functools import cache

import psutil


class TooLargeError(ValueError, MemoryError):
    """The input asks for more memory than the machine has."""


@cache
def physical_memory() -> int:
    return int(psutil.virtual_memory().total)


def require_memory(n_bytes: float, what: str) -> None:
    if n_bytes > physical_memory():
        raise TooLargeError(
            f"{what} would need {min(n_bytes, 1e300) / 2**30:.3g} GiB, which cannot fit in this "
            f"machine's {physical_memory() / 2**30:.3g} GiB of memory."
        )
