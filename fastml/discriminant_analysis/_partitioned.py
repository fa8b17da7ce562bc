"""The classes of a Dask X, known by their statistics alone."""

from dataclasses import dataclass
from operator import add

import numpy as np

from fastml._api.moments import check_moments
from fastml._api.partitions import block_codes, check_merged, require_room_for_products
from fastml._engines.discriminant import fourth_powers
from fastml._engines.moments import Moments, class_cross_moments, merge, rows_by_class
from fastml._engines.partitions import Block, Partitioned
from fastml._kernels.rows import Array


@dataclass
class Measured:
    """Stands in for a list of row numbers."""

    moments: Moments
    fourth_powers: float

    def __len__(self) -> int:
        return round(self.moments.weight[0])


def _moments(block: Block, classes: Array) -> Moments:
    found = class_cross_moments(block.X, block_codes(block, classes), len(classes))
    if not found.is_finite:
        check_moments(found, block.X)
    return found


def _fourth_powers(block: Block, classes: Array, groups: list[Moments]) -> Array:
    X = np.asarray(block.X)
    rows = [*rows_by_class(block_codes(block, classes), len(classes)), np.arange(len(X))]
    return np.array([fourth_powers(X, *pair) for pair in zip(rows, groups, strict=True)])


def measure_classes(data: Partitioned, classes: Array, ledoit_wolf: bool) -> list[Measured]:
    """Each class, and last all rows together."""
    require_room_for_products(data, len(classes))
    found = check_merged(data.fold(_moments, merge, classes), data)
    groups = [*map(found.of_class, range(len(classes))), found.overall()]
    fourth = np.zeros(len(groups))
    if ledoit_wolf:
        fourth = data.fold(_fourth_powers, add, classes, [g._replace(scatter=None) for g in groups])
    return list(map(Measured, groups, fourth))
