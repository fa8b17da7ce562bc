"""Exponentials and logarithms of float32 and float64 vectors, to a few units in the last place."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import exprel

from fastml._runtime.vector import constant, lanewise

# ln 2 in two parts; the first is short, so that its product with an exponent is exact.
_LN2_PARTS = {
    32: (0.693359375, -2.1219444005469057e-4),
    64: (0.6931471803691238, 1.9082149292705877e-10),
}
_EXP_TERMS = {32: 8, 64: 14}
_LOG_TERMS = {32: 5, 64: 11}
_EXP2_DEGREE = {32: 5, 64: 10}
# Far enough above the subnormal numbers that products with the result stay clear of them too.
_EXP2_FLOOR = {32: -80.0, 64: -800.0}


class _Floats:
    """Shorthand for IR on one vector type, where Python numbers stand for constants."""

    def __init__(self, builder: Any, vector: Any, kind: Any) -> None:
        self.builder, self.kind, self.bits = builder, kind, vector.dtype.bitwidth
        self.integers = ir.VectorType(ir.IntType(self.bits), kind.count)
        self.info = np.finfo(vector.dtype.name)

    def lift(self, value: Any) -> Any:
        return value if isinstance(value, ir.Value) else constant(self.kind, float(value))

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return lanewise(self.builder, "fmuladd", *map(self.lift, (a, b, c)))

    def where(self, a: Any, symbol: str, b: Any, then: Any, otherwise: Any) -> Any:
        test = self.builder.fcmp_ordered(symbol, a, self.lift(b))
        return self.builder.select(test, self.lift(then), self.lift(otherwise))

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        if self.kind.count == 1:  # a lone value waits on latency, which Estrin's scheme shortens
            terms: list[Any] = list(coefficients)
            while len(terms) > 1:
                pairs = [self.fma(terms[k + 1], x, terms[k]) for k in range(0, len(terms) - 1, 2)]
                terms, x = pairs + terms[2 * len(pairs) :], self.builder.fmul(x, x)
            return terms[0]
        value: Any = coefficients[-1]
        for coefficient in reversed(coefficients[:-1]):
            value = self.fma(value, x, coefficient)
        return value

    def as_integers(self, value: Any) -> Any:
        return self.builder.bitcast(self.lift(value), self.integers)


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """e**x. Results within a factor 2 of the normal range's ends become 0 or infinity."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        x, f = args[0], _Floats(builder, vector, args[0].type)
        low, high = (f.info.minexp + 0.6) * math.log(2), (f.info.maxexp - 0.6) * math.log(2)
        # Adding 1.5 * 2**mantissa rounds to an integer n, and leaves n in the low bits.
        rounder = 1.5 * 2.0**f.info.nmant
        shifted = f.fma(x, 1 / math.log(2), rounder)
        n = builder.fsub(shifted, f.lift(rounder))
        rest = f.fma(n, -_LN2_PARTS[f.bits][1], f.fma(n, -_LN2_PARTS[f.bits][0], x))
        series = f.polynomial(rest, [1 / math.factorial(k) for k in range(_EXP_TERMS[f.bits])])
        exponent = builder.shl(f.as_integers(shifted), constant(f.integers, f.info.nmant))
        power = builder.bitcast(builder.add(exponent, f.as_integers(1)), f.kind)
        result = builder.fmul(series, power)
        return f.where(x, "<", low, 0, f.where(x, ">", high, math.inf, result))

    return vector(vector), emit


def _exp2_series(degree: int) -> list[float]:
    """A near-minimax polynomial for 2**x on [-1/2, 1/2], which is exactly 1 at 0."""
    ln2 = np.log(2)
    slope = Chebyshev.interpolate(lambda x: ln2 * exprel(ln2 * x), degree - 1, [-0.5, 0.5])
    return [1.0, *np.asarray(slope.convert(kind=Polynomial).coef, float).tolist()]


@intrinsic
def exp2_decay(_: Any, vector: Any) -> Any:
    """2**x for x up to about 0, at half the cost of `exp`. NaN and -inf give almost 0."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        f = _Floats(builder, vector, args[0].type)
        x = f.where(args[0], ">", _EXP2_FLOOR[f.bits], args[0], _EXP2_FLOOR[f.bits])
        rounder = f.lift(1.5 * 2.0**f.info.nmant)
        shifted = builder.fadd(x, rounder)
        rest = builder.fsub(x, builder.fsub(shifted, rounder))
        series = f.as_integers(f.polynomial(rest, _exp2_series(_EXP2_DEGREE[f.bits])))
        exponent = builder.shl(f.as_integers(shifted), constant(f.integers, f.info.nmant))
        return builder.bitcast(builder.add(series, exponent), f.kind)

    return vector(vector), emit


@intrinsic
def log(_: Any, vector: Any) -> Any:
    """The natural logarithm; subnormal numbers count as 0."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        x, f = args[0], _Floats(builder, vector, args[0].type)
        mantissa_bits = constant(f.integers, f.info.nmant)
        # x = m * 2**n with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)).
        n = builder.ashr(builder.sub(f.as_integers(x), f.as_integers(0.5**0.5)), mantissa_bits)
        m = builder.bitcast(builder.sub(f.as_integers(x), builder.shl(n, mantissa_bits)), f.kind)
        s = builder.fdiv(builder.fsub(m, f.lift(1)), builder.fadd(m, f.lift(1)))
        terms = [2 / (2 * k + 1) for k in range(_LOG_TERMS[f.bits])]
        log_m = builder.fmul(s, f.polynomial(builder.fmul(s, s), terms))
        n = builder.sitofp(builder.trunc(n, ir.VectorType(ir.IntType(32), f.kind.count)), f.kind)
        result = f.fma(n, _LN2_PARTS[f.bits][0], f.fma(n, _LN2_PARTS[f.bits][1], log_m))
        result = f.where(x, "<", math.inf, result, x)
        return f.where(x, "<", 0, math.nan, f.where(x, "<", f.info.tiny, -math.inf, result))

    return vector(vector), emit
