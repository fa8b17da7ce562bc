"""Ctrl-C during one long call that cannot be cut into blocks."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import Any, TypeVar

from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import checkpoint

Result = TypeVar("Result")

_LONGEST_WAIT = 3e8  # nanoseconds


def interruptible(cost: float, work: Callable[..., Result], *args: Any, **options: Any) -> Result:
    """Call `work`, which must release the GIL; if it takes many nanoseconds, on a spare thread.

    After an interrupt that thread runs to its end, and its result is dropped.
    """
    if cost < _LONGEST_WAIT:
        return work(*args, **options)

    future: Future[Result] = Future()

    def call() -> None:
        try:
            with serial_blas:
                result = work(*args, **options)
            future.set_result(result)
        except BaseException as error:
            future.set_exception(error)

    # An executor would refuse work once the main thread has ended.
    threading.Thread(target=copy_context().run, args=(call,), name="fastml").start()
    while not wait([future], 0.1).done:
        checkpoint()
    return future.result()
