"""Times one library on one family. `python -m benchmarks` runs this under pytest-benchmark."""

import ctypes
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from benchmarks.workload import Workload

COMPILE_ON_FIRST_CALL = {"fastml", "skglm"}
SECONDS_OF_REPEATS = 1.0
LONG_ENOUGH_ALONE = 2.0  # seconds, beside which warm-up and noise are small


def _status_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _once(call: Callable[[], Any]) -> tuple[Any, float, float | None]:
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


def test_workload(
    benchmark: Any, request: pytest.FixtureRequest, workload: Workload, contender: str
) -> None:
    data = workload.data()
    call = workload.contenders[contender](data)
    if contender.split()[0] in COMPILE_ON_FIRST_CALL:
        call()
    result, seconds, memory = _once(call)
    if seconds < LONG_ENOUGH_ALONE:
        benchmark.pedantic(call, rounds=min(max(int(SECONDS_OF_REPEATS / seconds), 1), 2000))
        seconds = min(seconds, benchmark.stats["min"])
    record = {
        "workload": workload.name,
        "contender": contender,
        "seconds": float(f"{seconds:.4g}"),
        "quality": float(f"{workload.quality.measure(result, data):.7g}"),
        "memory_mib": memory and round(memory, 1),
    }
    with Path(request.config.getoption("records")).open("a") as records:
        print(json.dumps(record), file=records)
