from typing import Any

from numpy.typing import NDArray

NAN_KEY: int

def read_columns(
    X: NDArray[Any], rows: NDArray[Any] | None, first: int, out: NDArray[Any]
) -> None: ...
def rank_few(column: NDArray[Any], out: NDArray[Any], distinct_out: NDArray[Any]) -> int: ...
def rank_columns(
    keys: NDArray[Any],
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]: ...
