"""Standardised columns, unit rows and polynomial terms, on lists of rows."""

import math
import statistics
from itertools import combinations, combinations_with_replacement

Rows = list[list[float]]


def standardise(rows: Rows) -> Rows:
    """NaN is skipped and kept. A constant column becomes zeros."""
    columns = []
    for column in zip(*rows, strict=True):
        known = [value for value in column if not math.isnan(value)]
        mean, spread = statistics.mean(known), statistics.pstdev(known)
        columns.append([(value - mean) / (spread or 1) for value in column])
    return [list(row) for row in zip(*columns, strict=True)]


def normalise(row: list[float], norm: str) -> list[float]:
    sizes = [abs(value) for value in row]
    length = {"l1": math.fsum(sizes), "l2": math.hypot(*sizes), "max": max(sizes)}[norm]
    return [value / (length or 1) for value in row]


def polynomial(
    row: list[float], lowest: int, highest: int, interaction_only: bool, bias: bool
) -> list[float]:
    choose = combinations if interaction_only else combinations_with_replacement
    degrees = [0] * bias + list(range(max(lowest, 1), highest + 1))
    return [math.prod(factors) for degree in degrees for factors in choose(row, degree)]
