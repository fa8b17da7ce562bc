from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

def pack(
    tree: Any,
    leaf_outputs: _Array,
    first_subset: int,
    nodes_out: _Array,
    flags_out: _Array,
    scratch: _Array,
) -> int: ...

class Walker:
    def __init__(
        self,
        nodes: _Array,
        flags: _Array,
        roots: _Array,
        depths: _Array,
        columns: _Array,
        values: _Array,
        subsets: _Array,
    ) -> None: ...
    def add_dense(
        self,
        X: Any,
        rows: _Array | None,
        start: int,
        stop: int,
        first: int,
        last: int,
        out: _Array,
        finite: bool,
    ) -> bool: ...
    def add_sparse(
        self,
        X: Any,
        rows: _Array | None,
        start: int,
        stop: int,
        first: int,
        last: int,
        out: _Array,
        finite: bool,
    ) -> bool: ...
