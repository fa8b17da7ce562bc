"""A power of two for exponents that are not positive, at half the cost of `exp`."""

from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import exprel

from fastml._runtime.simd_math import _Floats
from fastml._runtime.vector import constant

_DEGREE = {32: 5, 64: 10}
# Far enough above the subnormal numbers that products with the result stay clear of them too.
_FLOOR = {32: -80.0, 64: -800.0}


def _series(degree: int) -> list[float]:
    """A near-minimax polynomial for 2**x on [-1/2, 1/2], which is exactly 1 at 0."""
    ln2 = np.log(2)
    slope = Chebyshev.interpolate(lambda x: ln2 * exprel(ln2 * x), degree - 1, [-0.5, 0.5])
    return [1.0, *np.asarray(slope.convert(kind=Polynomial).coef, float).tolist()]


@intrinsic
def exp2_decay(_: Any, vector: Any) -> Any:
    """2**x for x up to about 0, to a few units in the last place. NaN and -inf give almost 0."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        f = _Floats(builder, vector, args[0].type)
        x = f.where(args[0], ">", _FLOOR[f.bits], args[0], _FLOOR[f.bits])
        rounder = f.lift(1.5 * 2.0**f.info.nmant)
        shifted = builder.fadd(x, rounder)
        rest = builder.fsub(x, builder.fsub(shifted, rounder))
        series = f.as_integers(f.polynomial(rest, _series(_DEGREE[f.bits])))
        exponent = builder.shl(f.as_integers(shifted), constant(f.integers, f.info.nmant))
        return builder.bitcast(builder.add(series, exponent), f.kind)

    return vector(vector), emit
