"""Run each library in a process of its own, and write the results into docs/benchmarks/."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks import report
from benchmarks.host import environment, machine
from benchmarks.workload import Workload, families

AVX2_ONLY = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2"}


def measure(family: str, library: str, pattern: str, **variables: str) -> list[dict[str, Any]]:
    with tempfile.NamedTemporaryFile("r") as records:
        options = {"family": family, "library": library, "workloads": pattern}
        command = [
            *(sys.executable, "-m", "pytest", "benchmarks/measure.py", "-q", "--tb=short"),
            *("--disable-warnings", "--benchmark-quiet", f"--records={records.name}"),
            *(f"--{name}={value}" for name, value in options.items()),
        ]
        subprocess.run(command, env=environment(**variables), check=True)
        return [json.loads(line) for line in records]


def run_family(family: str, workloads: list[Workload], pattern: str, alone: bool) -> dict[str, Any]:
    """The family's stored results, with those of the chosen workloads measured afresh."""
    results, host = report.read_results(family), machine()
    if results.get("machine") != host:
        results = {"machine": host, "versions": {}, "workloads": {}}
    chosen = [workload for workload in workloads if re.search(pattern, workload.name)]
    libraries = {name.split()[0] for workload in chosen for name in workload.contenders}
    if not alone:
        results["workloads"] |= {workload.name: {} for workload in chosen}
    records, distributions = [], packages_distributions()
    for library in sorted(libraries & {"fastml"} if alone else libraries):
        if find_spec(library):
            records += measure(family, library, pattern)
            if library != "fastml":
                results["versions"][library] = version(distributions[library][0])
    if chosen and host["vector bits"] == "512":
        narrowed = measure(family, "fastml", pattern, **AVX2_ONLY)
        records += [record | {"contender": report.AVX2_ONLY} for record in narrowed]
    for record in records:
        results["workloads"].setdefault(record.pop("workload"), {})[record.pop("contender")] = (
            record
        )
    known = results["workloads"]
    return results | {"workloads": {w.name: known[w.name] for w in workloads if w.name in known}}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("families", nargs="*", help=f"default: all of {', '.join(families())}")
    parser.add_argument("-k", default="", metavar="REGEX", help="only workloads with such a name")
    parser.add_argument(
        "--alone", action="store_true", help="time only fastml, against stored peers; write nothing"
    )
    options = parser.parse_args()
    if unknown := set(options.families) - set(families()):
        parser.error(f"no such family: {', '.join(sorted(unknown))}")
    os.chdir(Path(__file__).parents[1])
    for family in options.families or families():
        workloads = families()[family].WORKLOADS
        results = run_family(family, workloads, options.k, options.alone)
        print(report.table([w for w in workloads if re.search(options.k, w.name)], results))
        if not options.alone:
            report.write_family(family, results)
    if not options.alone:
        report.write_chart()


if __name__ == "__main__":
    main()
