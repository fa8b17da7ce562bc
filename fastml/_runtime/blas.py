"""Holding BLAS to one thread, so that it neither competes with the pool nor changes results."""

import os
import threading
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded before it can be found)
from threadpoolctl import OpenBLASController, ThreadpoolController


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SerialBlas:
    """A re-entrant context. The limit is process-wide, so the last thread out restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limited: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                # Added to any that Ctrl-C kept from being restored.
                self._limited += [(lib, n) for lib in _libraries() if (n := lib.num_threads) != 1]
                for library, _ in self._limited:
                    library.set_num_threads(1)
                # threadpoolctl ignores all other threads until the one that set a limit lets go.
                OpenBLASController.clear_controlling_thread()
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                for library, count in self._limited:
                    library.set_num_threads(count)
                OpenBLASController.clear_controlling_thread()
                self._limited = []

    def renew_lock(self) -> None:
        self._lock = threading.Lock()


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.renew_lock)
