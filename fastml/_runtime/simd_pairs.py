"""Products of 16-bit integers, two to a 32-bit lane: twice the arithmetic of float32."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from fastml._runtime.vector import _FEATURES, call_llvm, coerce, constant, shuffle

_INSTRUCTIONS = (
    ("+avx512bw", "llvm.x86.avx512.pmaddw.d.512", 16),
    ("+avx2", "llvm.x86.avx2.pmadd.wd", 8),
    ("+sse2", "llvm.x86.sse2.pmadd.wd", 4),
)


def _by_shifts(builder: Any, a: Any, b: Any) -> Any:
    half = constant(a.type, 16)
    low = builder.mul(*(builder.ashr(builder.shl(x, half), half) for x in (a, b)))
    return builder.add(low, builder.mul(builder.ashr(a, half), builder.ashr(b, half)))


def _by_instruction(builder: Any, name: str, lanes: int, a: Any, b: Any) -> Any:
    count = a.type.count
    if count == lanes:
        halves = ir.VectorType(ir.IntType(16), 2 * lanes)
        return call_llvm(builder, name, a.type, *(builder.bitcast(x, halves) for x in (a, b)))
    low, high = (
        _by_instruction(builder, name, lanes, *(shuffle(builder, x, x, part) for x in (a, b)))
        for part in (range(count // 2), range(count // 2, count))
    )
    return shuffle(builder, low, high, range(count))


@intrinsic
def pair_products(_: Any, pair: Any, pairs: Any) -> Any:
    """a0 b0 + a1 b1 for an int32 scalar a and each int32 lane b, both read as two int16."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        a, b = coerce(context, builder, args[0], pair, pairs), args[1]
        for feature, name, lanes in _INSTRUCTIONS:
            if feature in _FEATURES and lanes <= pairs.lanes:
                return _by_instruction(builder, name, lanes, a, b)
        return _by_shifts(builder, a, b)

    return pairs(pair, pairs), emit
