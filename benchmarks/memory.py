"""Time and peak memory of one call."""

import ctypes
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _status_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def traced(call: Callable[[], Any]) -> tuple[Any, float, float | None]:
    """A call's result, its seconds and, on Linux, how far it raised resident memory in MiB."""
    on_linux = sys.platform == "linux"
    if on_linux:
        ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
        Path("/proc/self/clear_refs").write_text("5")
        before = _status_mib("VmRSS")
    started = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - started
    return result, seconds, max(_status_mib("VmHWM") - before, 0) if on_linux else None
