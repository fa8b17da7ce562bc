"""The stored times of the sweep, one CSV file for each group, and the cells that they make."""

import csv
from collections import defaultdict
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.report import FOLDER
from benchmarks.sweep.case import ONE_ROW, SMALL

Key = tuple[str, str, str]  # case, variant, method
Times = dict[Key, dict[str, dict[str, Any]]]  # then by library
_KEYS, _FIGURES = ("case", "variant", "method"), ("seconds", "value", "mib")


def _path(group: str) -> Path:
    return FOLDER / "results" / f"sweep-{group}.csv"


def add(times: Times, library: str, record: dict[str, Any]) -> None:
    """Keep the better of this time and an earlier one."""
    figures = {name: float(record[name]) for name in _FIGURES if record.get(name, "") != ""}
    cell = times[record["case"], record["variant"], record["method"]]
    cell[library] = min(figures, cell.get(library, figures), key=itemgetter("seconds"))


def read(group: str) -> Times:
    times: Times = defaultdict(dict)
    if _path(group).exists():
        for record in csv.DictReader(_path(group).read_text().splitlines()):
            add(times, record["library"], record)
    return times


def write(group: str, times: Times) -> None:
    with _path(group).open("w", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow([*_KEYS, "library", *_FIGURES])
        for key, libraries in sorted(times.items()):
            for library, figures in sorted(libraries.items()):
                rows.writerow([*key, library, *(figures.get(name) for name in _FIGURES)])


class Cell(NamedTuple):
    case: str
    variant: str
    method: str
    ours: dict[str, float]
    peers: dict[str, dict[str, float]]

    @property
    def fastest(self) -> str:
        return min(self.peers, key=lambda name: self.peers[name]["seconds"])

    @property
    def ratio(self) -> float:
        return self.peers[self.fastest]["seconds"] / self.ours["seconds"]

    @property
    def short(self) -> bool:
        """Whether it misses its aim. Small fits and single rows are held against scikit-learn."""
        small_fit = self.variant == SMALL and self.method == "fit"
        if not (small_fit or self.variant == ONE_ROW):
            return self.ratio < 2
        original = self.peers.get("sklearn", self.peers[self.fastest])["seconds"]
        return self.ratio < 1 or original / self.ours["seconds"] < (1.5 if small_fit else 3)

    @property
    def scores_worse(self) -> bool:
        """Whether a held-out score is more than 3% below scikit-learn's."""
        theirs = self.peers.get("sklearn", {}).get("value")
        if self.method != "score" or theirs is None:
            return False
        return self.ours["value"] < theirs - 0.03 * max(abs(theirs), 1)


def cells(times: Times) -> list[Cell]:
    return [
        Cell(*key, found["fastml"], {k: v for k, v in found.items() if k != "fastml"})
        for key, found in times.items()
        if "fastml" in found
    ]
