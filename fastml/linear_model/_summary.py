"""The text report of a least-squares fit."""

from collections.abc import Sequence

import numpy as np

from fastml._engines.regression_statistics import Statistics


class Summary(str):
    """Text that shows as itself at a prompt, without quotes or escaped line breaks."""

    def __repr__(self) -> str:
        return str(self)


def _table(rows: Sequence[Sequence[str]], left: tuple[int, ...]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if place in left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]


def _overview(found: Statistics, t: int, condition: float) -> list[str]:
    figures = {
        "Rows": str(found.n_rows),
        "R-squared": f"{found.r_squared[t]:.6g}",
        "Degrees of freedom": str(found.degrees_of_freedom),
        "Adjusted R-squared": f"{found.adjusted_r_squared[t]:.6g}",
        "Rank": str(found.rank),
        "F": f"{found.f_value[t]:.6g}",
        "Condition number": f"{condition:.4g}",
        "p of F": f"{found.f_p_value[t]:.3g}",
        "Residual std": f"{found.residual_std[t]:.6g}",
        "Log-likelihood": f"{found.log_likelihood[t]:.2f}",
        "AIC": f"{found.aic[t]:.2f}",
        "BIC": f"{found.bic[t]:.2f}",
    }
    pairs = list(figures.items())
    return _table([(*a, "", *b) for a, b in zip(pairs[::2], pairs[1::2], strict=True)], (0, 3))


def _terms(found: Statistics, t: int, names: Sequence[str], level: float) -> list[str]:
    estimates, half = found.estimates[t], found.half_widths(level)[t]
    columns = estimates, found.standard_errors[t], found.t_values[t], found.p_values[t]
    numbers = np.column_stack([*columns, estimates - half, estimates + half])
    tail = 50 * (1 - level)
    rows = [["", "coef", "std err", "t", "p", f"{tail:g}%", f"{100 - tail:g}%"]]
    for term, name in [(-1, "intercept")] * found.intercept + list(enumerate(names)):
        label = name if name.isprintable() else repr(name)
        rows.append(
            [label, *map(format, numbers[term], (".6g", ".4g", ".4g", ".3g", ".6g", ".6g"))]
        )
    return _table(rows, (0,))


def summarise(found: Statistics, names: Sequence[str], level: float) -> Summary:
    lines, condition, n_targets = [], found.condition_number, len(found.residual)
    for t in range(n_targets):
        title = "Least squares" + (f", target {t}" if n_targets > 1 else "")
        lines += [
            title,
            "",
            *_overview(found, t, condition),
            "",
            *_terms(found, t, names, level),
            "",
        ]
    if found.rank < len(names):
        lines.append(
            f"The {len(names)} columns have rank {found.rank}: the coefficients are the shortest "
            "of many that fit equally well."
        )
    return Summary("\n".join(lines).rstrip())
