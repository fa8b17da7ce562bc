"""Functions on vectors, for use inside kernels. Operators are in `vector`.

Offsets are flat positions in a C-contiguous array of any shape, and never wrap around.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, config, types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from fastml._runtime.vector import (
    INT32,
    REGISTER_BITS,
    VectorType,
    call_llvm,
    coerce,
    coerce_all,
    common_vector,
    compare,
    lanewise,
    mangled,
    shuffle,
)

# Every intrinsic returns (signature, emit); emit(context, builder, signature, args) writes IR.


def register_lanes(dtype: DTypeLike) -> int:
    """For Python callers: how many elements one register holds."""
    return REGISTER_BITS // (8 * np.dtype(dtype).itemsize)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """For Python callers: zeros that start on a cache line."""
    raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def _element(kind: Any) -> Any:
    """The element type named by an array, a vector, a scalar or a class such as np.float32."""
    return types.unliteral(getattr(kind, "dtype", kind))


def _register(kind: Any) -> VectorType:
    return VectorType(_element(kind), REGISTER_BITS // _element(kind).bitwidth)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, span: Any = 1) -> Any:
    if kind.layout != "C":
        raise TypeError(f"A flat offset needs a C-contiguous array, not {kind}.")
    fields = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK and span is not None:
        last = builder.add(offset, offset.type(span - 1))
        for position in (offset, last):
            cgutils.do_boundscheck(context, builder, position, fields.nitems)
    return builder.gep(fields.data, [offset], inbounds=span is not None)


def _read(context: Any, builder: Any, kind: Any, array: Any, offset: Any, result: Any) -> Any:
    stored = VectorType(kind.dtype, result.lanes)
    pointer = _address(context, builder, kind, array, offset, result.lanes)
    pointer = builder.bitcast(pointer, context.get_value_type(stored).as_pointer())
    return coerce(context, builder, builder.load(pointer, align=1), stored, result)


def _write(context: Any, builder: Any, kind: Any, array: Any, offset: Any, value: Any) -> None:
    pointer = _address(context, builder, kind, array, offset, value.type.count)
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


# Making vectors


@intrinsic
def lanes(_: Any, kind: Any) -> Any:
    """A constant: the lanes of a vector, or of one register of an array's elements."""
    count = kind.lanes if isinstance(kind, VectorType) else _register(kind).lanes
    return types.intp(kind), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic(prefer_literal=True)
def zeros(_: Any, kind: Any, registers: Any) -> Any:
    """Zeros of the element type of `kind` that fill a constant number of registers."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    result = VectorType(_element(kind), _register(kind).lanes * registers.literal_value)
    return result(kind, registers), lambda c, *_: ir.Constant(c.get_value_type(result), None)


@intrinsic
def quad(_: Any, array: Any) -> Any:
    """Four zeros of an array's element type, whatever the width of a register."""
    result = VectorType(array.dtype, 4)
    return result(array), lambda context, *_: ir.Constant(context.get_value_type(result), None)


@intrinsic
def single(_: Any, scalar: Any) -> Any:
    """A vector whose only lane is `scalar`. ``lane(vector, 0)`` is the way back; both are free."""
    result = VectorType(types.unliteral(scalar), 1)
    return result(scalar), lambda c, b, _, args: coerce(c, b, args[0], scalar, result)


@intrinsic
def splat(_: Any, like: Any, scalar: Any) -> Any:
    """`scalar` in every lane of a vector like `like`."""
    return like(like, scalar), lambda c, b, _, args: coerce(c, b, args[1], scalar, like)


@intrinsic
def iota(_: Any, like: Any) -> Any:
    """0, 1, 2, ... in a vector like `like`."""
    values = list(range(like.lanes))
    return like(like), lambda c, *_: ir.Constant(c.get_value_type(like), values)


@intrinsic
def convert(_: Any, vector: Any, kind: Any) -> Any:
    """The same number of lanes, cast to the element type of `kind`."""
    result = VectorType(_element(kind), vector.lanes)
    return result(vector, kind), lambda c, b, _, args: coerce(c, b, args[0], vector, result)


@intrinsic
def reinterpret(_: Any, vector: Any, kind: Any) -> Any:
    """The same bits, read as the element type of `kind`."""
    bits = vector.lanes * vector.dtype.bitwidth
    result = VectorType(_element(kind), bits // _element(kind).bitwidth)
    return result(vector, kind), lambda c, b, _, args: b.bitcast(args[0], c.get_value_type(result))


# Memory


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """One register of an array's elements."""
    result = _register(array)
    return result(array, types.intp), lambda c, b, _, a: _read(c, b, array, a[0], a[1], result)


@intrinsic
def load_as(_: Any, like: Any, array: Any, offset: Any) -> Any:
    """As many elements as `like` has lanes, converted to its element type."""
    return like(like, array, types.intp), lambda c, b, _, a: _read(c, b, array, a[1], a[2], like)


@intrinsic
def load_first(_: Any, like: Any, array: Any, offset: Any, count: Any) -> Any:
    """`load_as` for the end of a row: lanes from `count` on are zero, and are not read."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stored, positions = VectorType(array.dtype, like.lanes), VectorType(types.int32, like.lanes)
        kind, order = context.get_value_type(stored), list(range(like.lanes))
        limit = coerce(context, builder, args[3], types.intp, positions)
        mask = builder.icmp_signed("<", ir.Constant(limit.type, order), limit)
        pointer = _address(context, builder, array, args[1], args[2], span=None)
        operands = builder.bitcast(pointer, kind.as_pointer()), INT32(1), mask, kind(None)
        value = call_llvm(builder, f"llvm.masked.load.{mangled(kind)}.p0", kind, *operands)
        return coerce(context, builder, value, stored, like)

    return like(like, array, types.intp, types.intp), emit


@intrinsic
def gather(_: Any, array: Any, offsets: Any) -> Any:
    """The elements at a vector of offsets, by scalar loads: most processors' gathers are slower."""
    result = VectorType(array.dtype, offsets.lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = ir.Constant(context.get_value_type(result), None)
        for index in map(INT32, range(result.lanes)):
            offset = builder.extract_element(args[1], index)
            offset = context.cast(builder, offset, offsets.dtype, types.intp)
            element = builder.load(_address(context, builder, array, args[0], offset))
            value = builder.insert_element(value, element, index)
        return value

    return result(array, offsets), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write every lane, converted to the array's element type."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        value = coerce(context, builder, args[2], vector, VectorType(array.dtype, vector.lanes))
        _write(context, builder, array, args[0], args[1], value)

    return (types.void(array, types.intp, vector), emit) if array.mutable else None


@intrinsic
def peek(_: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that ``array[i]`` makes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = _address(context, builder, array, *args)
        return context.unpack_value(builder, array.dtype, pointer)

    return array.dtype(array, types.intp), emit


@intrinsic
def poke(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write one element; see `peek`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = _address(context, builder, array, *args[:2])
        context.pack_value(builder, array.dtype, args[2], pointer)

    return (types.void(array, types.intp, array.dtype), emit) if array.mutable else None


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start reading one cache line. The offset may lie outside the array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = _address(context, builder, array, args[0], args[1], span=None)
        pointer = builder.bitcast(pointer, cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(3), INT32(1))

    return types.void(array, types.intp), emit


@intrinsic
def transpose(_: Any, array: Any, offset: Any, stride: Any) -> Any:
    """Transpose in place a square of one register a side, whose rows are `stride` apart."""
    row = _register(array)
    n = row.lanes

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        starts = [builder.add(args[1], builder.mul(args[2], args[2].type(r))) for r in range(n)]
        rows = [_read(context, builder, array, args[0], start, row) for start in starts]
        for size in (1 << power for power in range(n.bit_length() - 1)):
            upper = [n + j - size if j & size else j for j in range(n)]
            lower = [n + j if j & size else j + size for j in range(n)]
            for r in (r for r in range(n) if not r & size):
                pair = rows[r], rows[r + size]
                rows[r] = shuffle(builder, *pair, upper)
                rows[r + size] = shuffle(builder, *pair, lower)
        for start, value in zip(starts, rows, strict=True):
            _write(context, builder, array, args[0], start, value)

    return types.void(array, types.intp, types.intp), emit


# Lane by lane. Any operand but one may be a scalar.


def _on_common_vector(operands: tuple[Any, ...], body: Callable[..., Any]) -> Any:
    if (vector := common_vector(*operands)) is None:
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return body(builder, vector, *coerce_all(context, builder, args, operands, vector))

    return vector(*operands), emit


def _extreme(typing: Any, a: Any, b: Any, choose: Callable[..., Any]) -> Any:
    """Scalars are served too, because the built-in min and max cost a compilation each."""
    if not (isinstance(a, types.Number) and isinstance(b, types.Number)):
        return _on_common_vector((a, b), choose)
    kind = typing.unify_types(types.unliteral(a), types.unliteral(b))
    return kind(kind, kind), lambda c, builder, _, args: choose(builder, VectorType(kind, 1), *args)


def _lesser(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
    return builder.select(compare(builder, vector, "<", a, b), a, b)


def _greater(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
    return builder.select(compare(builder, vector, ">", a, b), a, b)


def _sum(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
    return builder.fadd(a, b) if vector.is_float else builder.add(a, b)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once where the processor can."""
    return _on_common_vector((a, b, c), lambda builder, _, *x: lanewise(builder, "fmuladd", *x))


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """a where a < b, else b; so b where either is NaN."""
    return _extreme(typing, a, b, _lesser)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """a where a > b, else b; so b where either is NaN."""
    return _extreme(typing, a, b, _greater)


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _on_common_vector((a,), lambda builder, _, x: lanewise(builder, "fabs", x))


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _on_common_vector((a,), lambda builder, _, x: lanewise(builder, "sqrt", x))


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    if (vector := common_vector(a, b)) is None:
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(args[0], *coerce_all(context, builder, args[1:], (a, b), vector))

    return vector(mask, a, b), emit


# Across lanes


def _folded(vector: VectorType, combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = args[0]
        while (half := value.type.count // 2) > 0:
            low = shuffle(builder, value, value, range(half))
            high = shuffle(builder, value, value, range(half, 2 * half))
            value = combine(builder, vector, low, high)
        return builder.extract_element(value, INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    return _folded(vector, _sum)


@intrinsic
def smallest(_: Any, vector: Any) -> Any:
    return _folded(vector, _lesser)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    return _folded(vector, _greater)


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.intp), lambda c, b, _, args: b.extract_element(*args)


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """An int64 whose bit i is lane i. Walk it with `lowest_bit` and ``bits &= bits - 1``."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""
    return types.int64(types.int64), lambda c, b, _, args: b.cttz(args[0], cgutils.true_bit)
