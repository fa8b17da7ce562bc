"""Time each estimator and function over sizes, containers and options, beside its peers."""

import argparse
import json
import os
import pickle
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from benchmarks.host import environment, machine
from benchmarks.sweep import report, results
from benchmarks.sweep.case import ONE_ROW, USUAL, Case, Variant, groups

# Noise can decide a close cell, so every library gets further rounds there and keeps its best.
ROUNDS, TOO_CLOSE = 3, 1.2


def _measure(library: str, group: str, chosen: dict[str, list[Variant]]) -> list[dict[str, str]]:
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.sweep.measure"],
        input=pickle.dumps((library, group, chosen)),
        env=environment(),
    )
    return [json.loads(line) for line in re.findall(rb"^record (.*)", output, re.MULTILINE)]


def run_group(
    group: str, cases: list[Case], options: argparse.Namespace
) -> tuple[results.Times, list[results.Cell]]:
    """The group's stored times with the chosen ones measured afresh, and the chosen cells."""
    chosen = {
        case.name: [v for v in case.variants() if re.search(options.k, f"{case.name} {v.name}")]
        for case in cases
    }
    places = {(name, variant.name) for name, variants in chosen.items() for variant in variants}
    places |= {(name, ONE_ROW) for name, variant in places if variant == USUAL}
    times = results.read(group)
    wanted = {library for case in cases if chosen[case.name] for library in case.libraries}
    libraries = sorted(filter(find_spec, wanted & set(options.only or wanted)))
    for key, found in times.items():
        for library in libraries * (key[:2] in places):
            found.pop(library, None)
    for _ in range(ROUNDS):
        for library in libraries * any(chosen.values()):
            for record in _measure(library, group, chosen):
                results.add(times, library, record)
        cells = [cell for cell in results.cells(times) if cell[:2] in places]
        close = {
            (cell.case, USUAL if cell.variant == ONE_ROW else cell.variant)
            for cell in cells
            if cell.peers and cell.ratio < TOO_CLOSE
        }
        chosen = {name: [v for v in chosen[name] if (name, v.name) in close] for name in chosen}
    return times, cells


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"default: all of {', '.join(groups())}")
    parser.add_argument("-k", default="", metavar="REGEX", help='of "CASE VARIANT": "^SVC (usual)"')
    parser.add_argument("--only", action="append", metavar="LIBRARY", help="keep the other times")
    parser.add_argument("--dry", action="store_true", help="write nothing")
    parser.add_argument("--all", action="store_true", help="print every cell")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(groups()):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    os.chdir(Path(__file__).parents[2])
    measured = []
    for group in options.groups or groups():
        times, cells = run_group(group, groups()[group], options)
        measured += cells
        if not options.dry:
            results.write(group, times)
    if measured:
        print(*report.sections(measured), *[report.listing(measured)] * options.all, sep="\n\n")
    if not (options.dry or options.groups):
        report.write_page(machine())


if __name__ == "__main__":
    main()
