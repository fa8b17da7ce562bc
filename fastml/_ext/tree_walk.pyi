from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

def pack(
    tree: Any,
    leaf_outputs: _Array,
    first_subset: int,
    keyed: bool,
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
        keyed: bool,
    ) -> None: ...
    def add(
        self,
        X: Any,
        out: _Array,
        first: int,
        last: int,
        rows: _Array | None,
        finite: bool,
        start: int,
        stop: int,
    ) -> bool: ...
