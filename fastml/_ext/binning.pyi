from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

def read_columns(X: Array, rows: Array | None, first: int, out: Array) -> None: ...
def find_edges(
    sorted_columns: Array, running_weights: Array | None, max_bins: int, out: Array
) -> None: ...
def assign_bins(
    X: Array,
    rows: Array | None,
    start: int,
    stop: int,
    all_edges: Array,
    all_n_bins: Array,
    out: Array,
) -> None: ...
def pack_rows(
    bins: Array,
    start: int,
    stop: int,
    all_bundles: Array,
    all_members: Array,
    all_sizes: Array,
    out: Array,
) -> None: ...
