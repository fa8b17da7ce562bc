"""A vector of four lanes, whatever the width of a register."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from fastml._runtime.vector import VectorType


@intrinsic
def quad(_: Any, array: Any) -> Any:
    """Four zeros of an array's element type."""
    result = VectorType(array.dtype, 4)
    return result(array), lambda context, *_: ir.Constant(context.get_value_type(result), None)
