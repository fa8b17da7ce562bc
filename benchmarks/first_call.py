"""Time each estimator's first fit and prediction in a new process, with and without kernels."""

import argparse
import compileall
import multiprocessing
import os
import re
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from benchmarks.host import machine
from benchmarks.report import FOLDER, markdown
from benchmarks.sweep.case import Case, Variant, groups
from benchmarks.sweep.measure import QUERIES, configured, dataset

ROWS = 2000
LIMITS = {"Nothing compiled": 5.0, "Afterwards": 0.7}


def _in_child(function: Callable[..., Any], *arguments: Any) -> Any:
    """This process holds only what both libraries import, so a fork starts either one afresh."""
    with multiprocessing.get_context("fork").Pool(1) as child:
        return child.apply(function, arguments)


def _cases() -> dict[str, Case]:
    return {case.name: case for cases in groups().values() for case in cases if not case.arguments}


def _takes_sparse() -> set[str]:
    return {name for name, case in _cases().items() if "CSR" in [v.name for v in case.variants()]}


def _first_call(name: str, container: str, library: str, cache: str) -> float:
    os.environ["FASTML_CACHE_DIR"] = cache
    warnings.simplefilter("ignore")
    case, variant = _cases()[name], Variant(container, ROWS, container=container)
    data = dataset(case, variant)
    started = time.perf_counter()
    new = configured(case, variant, library, all_cores=False)
    model = new().fit(data.X, None if case.task in ("sequence", "symbols") else data.y)
    next(getattr(model, query) for query in QUERIES if hasattr(model, query))(data.X_test)
    return time.perf_counter() - started


def _row(case: Case, container: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as cache:
        ours = [_in_child(_first_call, case.name, container, "fastml", cache) for _ in LIMITS]
        theirs = 0.0
        for peer in case.peers.split()[:1]:
            with suppress(TypeError):  # it may refuse sparse input
                theirs = _in_child(_first_call, case.name, container, peer, cache)
    row = {"Estimator": f"`{case.name}`" + ", CSR" * (container == "CSR")}
    for (title, limit), seconds in zip(LIMITS.items(), ours, strict=True):
        row[title] = f"{seconds - theirs:.2f}" + " missed" * (seconds - theirs > limit)
    print(*row.values(), flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.first_call", description=__doc__)
    parser.add_argument("-k", default="", metavar="REGEX", help="only these; write nothing")
    pattern, sparse = parser.parse_args().k, _in_child(_takes_sparse)
    compileall.compile_dir(FOLDER.parents[1] / "fastml", quiet=1)  # as installing does
    rows = [
        _row(case, container)
        for name, case in sorted(_cases().items())
        for container in ["float64"] + ["CSR"] * (name in sparse)
        if re.search(pattern, f"{name} {container}")
    ]
    paragraphs = [
        "# Benchmarks: the first call",
        "Written by `make first-call`. Seconds more than scikit-learn (or hmmlearn) takes from the"
        f" import to a first prediction, on {ROWS:,} rows of the sweep's data, each timed once."
        " Where there is no such peer, the whole time. The limits are 5 s with nothing compiled and"
        f" 0.7 s afterwards. Processor: {machine()['processor']}.",
        markdown(rows),
    ]
    if not pattern:
        (FOLDER / "first-call.md").write_text("\n\n".join(paragraphs) + "\n")


if __name__ == "__main__":
    main()
