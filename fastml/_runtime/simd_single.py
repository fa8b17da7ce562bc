"""Vectors of one lane, through which code written for vectors also serves scalars."""

from typing import Any

from numba.core import types
from numba.extending import intrinsic

from fastml._runtime.vector import VectorType, coerce


@intrinsic
def single(_: Any, scalar: Any) -> Any:
    """A vector whose only lane is `scalar`. ``lane(vector, 0)`` is the way back; both are free."""
    result = VectorType(types.unliteral(scalar), 1)
    return result(scalar), lambda c, b, _, args: coerce(c, b, args[0], scalar, result)
