"""Results as JSON, a page for each family, and one chart."""

import json
from pathlib import Path
from typing import Any

from benchmarks.workload import Workload, families

FOLDER = Path(__file__).parents[1] / "docs" / "benchmarks"
AVX2_ONLY = "fastml AVX2"
Records = dict[str, dict[str, Any]]  # by contender


def read_results(family: str) -> dict[str, Any]:
    path = FOLDER / "results" / f"{family}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def peers_by_speed(records: Records) -> list[str]:
    peers = [name for name in records if not name.startswith("fastml")]
    return sorted(peers, key=lambda name: records[name]["seconds"])


def ratio(records: Records, ours: str = "fastml") -> float | None:
    peers = peers_by_speed(records)
    return records[peers[0]]["seconds"] / records[ours]["seconds"] if peers else None


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def _row(workload: Workload, records: Records) -> dict[str, str]:
    peers, achieved = peers_by_speed(records), ratio(records)
    pair = [records[name] for name in ("fastml", *peers[:1])]
    times = [f"{name} {duration(records[name]['seconds'])}" for name in peers]
    absent = [f"{name} absent" for name in workload.contenders if name not in records]
    missed = achieved and workload.target and achieved < workload.target
    row = {
        "Workload": workload.name,
        "fastml": duration(pair[0]["seconds"]),
        "Fastest peer": "".join(times[:1]),
        "Ratio": f"**{achieved:.1f}x**" if achieved else "",
        "Target": f"{workload.target:g}x{' missed' if missed else ''}" if workload.target else "",
        "Quality, fastml / peer": f"{workload.quality.name} "
        + " / ".join(f"{record['quality']:.5g}" for record in pair),
        "Peak MiB, fastml / peer": " / ".join(
            "?" if record["memory_mib"] is None else f"{record['memory_mib']:.0f}"
            for record in pair
        ),
        "Other peers": ", ".join(times[1:] + absent),
    }
    if AVX2_ONLY in records:
        row["Ratio, AVX2 only"] = f"{ratio(records, AVX2_ONLY):.1f}x" if peers else ""
    return row


def markdown(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def table(workloads: list[Workload], results: dict[str, Any]) -> str:
    measured = results["workloads"]
    rows = [_row(w, measured[w.name]) for w in workloads if w.name in measured]
    return markdown(rows) if rows else "Nothing measured."


def write_family(family: str, results: dict[str, Any]) -> None:
    module, host = families()[family], results["machine"]
    peers = ", ".join(f"{name} {version}" for name, version in sorted(results["versions"].items()))
    notes = [f"- {w.name}: {w.note}" for w in module.WORKLOADS if w.note]
    paragraphs = [
        f"# Benchmarks: {module.TITLE}",
        f"Written by `make bench FAMILY={family}`; see the [method](README.md). Processor: "
        f"{host['processor']}, {host['threads']} threads, {host['vector bits']}-bit vectors. "
        f"BLAS: {host['blas']}. Peers: {peers}.",
        table(module.WORKLOADS, results),
        "\n".join(notes),
    ]
    (FOLDER / "results").mkdir(parents=True, exist_ok=True)
    (FOLDER / "results" / f"{family}.json").write_text(json.dumps(results, indent=1) + "\n")
    (FOLDER / f"{family}.md").write_text("\n\n".join(filter(None, paragraphs)) + "\n")


def write_chart() -> None:
    """A dot for each workload, on a line for each family."""
    from matplotlib.figure import Figure

    stored = {
        module.TITLE: results
        for family, module in families().items()
        if (results := read_results(family))
    }
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(stored)), layout="constrained")
    axes = figure.subplots()
    for line, results in enumerate(stored.values()):
        # A row that sets fastml against itself, as Dask's do, has no peer to be ahead of.
        rows = [r for r in results["workloads"].values() if not any("local fastml" in n for n in r)]
        ratios = [found for records in rows if (found := ratio(records))]
        colours = ["tab:blue" if found >= 1 else "tab:red" for found in ratios]
        axes.scatter(ratios, [line] * len(ratios), c=colours, alpha=0.6, linewidths=0, zorder=3)
    processors = ", ".join(sorted({results["machine"]["processor"] for results in stored.values()}))
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter("")
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(2, color="grey", linewidth=1, linestyle="--")
    axes.set_yticks(range(len(stored)), list(stored))
    axes.set_ylim(len(stored) - 0.5, -0.5)
    axes.grid(alpha=0.3)
    axes.set_xlabel(f"Speed over the fastest peer, by workload; 2x dashed; {processors}")
    figure.savefig(FOLDER / "ratios.png", dpi=110)
