"""The sweep as Markdown: a summary, a line for each case, and the cells that miss their aim."""

from collections.abc import Iterable
from statistics import median

from benchmarks.report import FOLDER, duration, markdown
from benchmarks.sweep import results
from benchmarks.sweep.case import LARGE, ONE_ROW, SMALL, USUAL, groups
from benchmarks.sweep.results import Cell


def summary(cells: list[Cell]) -> str:
    ratios = [cell.ratio for cell in cells if cell.peers]
    if not ratios:
        return f"None of {len(cells)} cells has a peer."
    return (
        f"Of {len(cells)} cells, {len(ratios)} have a peer. Their median ratio is "
        f"{median(ratios):.1f}x; {sum(ratio < 2 for ratio in ratios)} are under 2x, and "
        f"{sum(ratio < 1 for ratio in ratios)} under 1x."
    )


def _span(cells: Iterable[Cell]) -> str:
    ratios = sorted(cell.ratio for cell in cells if cell.peers)
    ends = [f"{ratio:.{1 if ratio < 10 else 0}f}" for ratio in ratios[:1] + ratios[-1:]]
    return "–".join(dict.fromkeys(ends))


def _overview(cells: list[Cell]) -> dict[str, str]:
    fits = {cell.variant: cell for cell in cells if cell.method in ("fit", "call")}
    queries = [cell for cell in cells if cell.method not in ("fit", "call")]
    usual, large = (fits[name].ours if name in fits else None for name in (USUAL, LARGE))
    return {
        "Case": f"`{cells[0].case}`",
        "500 rows": _span(cell for name, cell in fits.items() if name == SMALL),
        "Larger": _span(cell for name, cell in fits.items() if name != SMALL),
        "Other methods": _span(cell for cell in queries if cell.variant != ONE_ROW),
        "One row": _span(cell for cell in queries if cell.variant == ONE_ROW),
        "Time, usual → 10x": " → ".join(duration(at["seconds"]) for at in (usual, large) if at),
        "Peak MiB, usual → 10x": " → ".join(f"{at['mib']:.0f}" for at in (usual, large) if at),
    }


def overview(cells: list[Cell]) -> str:
    names = dict.fromkeys(cell.case for cell in cells)
    return markdown([_overview([cell for cell in cells if cell.case == name]) for name in names])


def listing(cells: Iterable[Cell]) -> str:
    rows = [
        {
            "Ratio": f"{cell.ratio:.2f}",
            "Cell": f"`{cell.case}` {cell.method}, {cell.variant}",
            "fastml": duration(cell.ours["seconds"]),
            "Fastest peer": f"{cell.fastest} {duration(cell.peers[cell.fastest]['seconds'])}",
        }
        for cell in sorted((cell for cell in cells if cell.peers), key=lambda cell: cell.ratio)
    ]
    return markdown(rows) if rows else "None."


def worse_scores(cells: list[Cell]) -> str:
    lines = [
        f"- `{cell.case}`, {cell.variant}: {cell.ours['value']:g} against "
        f"{cell.peers['sklearn']['value']:g}"
        for cell in cells
        if cell.scores_worse
    ]
    return "\n".join(lines) or "None."


def sections(cells: list[Cell]) -> list[str]:
    return [
        summary(cells),
        "## Ratios by case",
        'The first two columns and the last two are for `fit`, or a function\'s call. "Larger"'
        " spans every variant but the 500 rows.",
        overview(cells),
        "## Cells short of their aim",
        listing(cell for cell in cells if cell.peers and cell.short),
        "## Held-out scores more than 3% below scikit-learn's",
        "Each is from one seed, and the libraries draw differently: a single extra tree's score"
        " varies by 0.03 to 0.13 with the seed. For kernel density on wide data, fastml's is the"
        " direct sum and scikit-learn's is too high.",
        worse_scores(cells),
    ]


def write_page(host: dict[str, str]) -> None:
    cells = [cell for group in groups() for cell in results.cells(results.read(group))]
    paragraphs = [
        "# Benchmarks: the sweep",
        "Written by `make sweep`; see the [method](README.md#the-sweep). Processor: "
        f"{host['processor']}, {host['threads']} threads, {host['vector bits']}-bit vectors. "
        "Every time is in `results/sweep-*.csv`.",
        *sections(cells),
    ]
    (FOLDER / "sweep.md").write_text("\n\n".join(paragraphs) + "\n")
