from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

def find_edges(
    sorted_keys: Array, running_weights: Array | None, max_bins: int, out: Array
) -> int: ...
def bin_keys(column: Array, edge_keys: Array, n_bins: int, out: Array) -> None: ...
def bin_rows(
    X: Array,
    rows: Array | None,
    start: int,
    stop: int,
    edge_keys: Array,
    all_n_bins: Array,
    out: Array,
) -> None: ...
def join(
    first: Array, second: Array, n_bins: int, most: int, out: Array, examples_out: Array
) -> int: ...
def pack_rows(columns: list[Array], start: int, stop: int, out: Array) -> None: ...
