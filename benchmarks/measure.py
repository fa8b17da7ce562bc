"""Times one library on one family. `python -m benchmarks` runs this under pytest-benchmark."""

import json
from pathlib import Path
from typing import Any

import pytest

from benchmarks.memory import traced
from benchmarks.workload import Workload

COMPILE_ON_FIRST_CALL = {"fastml", "skglm"}
SECONDS_OF_REPEATS = 1.0
LONG_ENOUGH_ALONE = 2.0  # seconds, beside which warm-up and noise are small


def test_workload(
    benchmark: Any, request: pytest.FixtureRequest, workload: Workload, contender: str
) -> None:
    data = workload.data()
    call = workload.contenders[contender](data)
    if contender.split()[0] in COMPILE_ON_FIRST_CALL:
        call()
    result, seconds, memory = traced(call)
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
