"""The loop of a register tile, unrolled over any number of rows and for any step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fastml._runtime.simd import load_as, peek


@contextmanager
def _rolled_range(builder: Any, start: Any, stop: Any) -> Iterator[Any]:
    """A loop that LLVM leaves as it is. Unrolled, a tile no longer fits in the registers."""
    with cgutils.for_range_slice(builder, start, stop, start.type(1)) as (index, _):
        yield index
        body, module = builder.block, builder.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [], str(len(module.metadata)))
    loop.operands = loop, hint
    body.terminator.set_metadata("llvm.loop", loop)


@intrinsic
def fold_tile(
    typing: Any, step: Any, tile: Any, A: Any, first: Any, count: Any, panels: Any, panel: Any,
    start: Any, stop: Any, extras: Any,
) -> Any:  # fmt: skip
    """A tuple of vectors after, for each feature f from start to stop and each of its rows r::

        tile[r] = step(A[first + r, f], panels[panel, f], tile[r], *extras)

    Only `count` rows of A are read; the last of them stands in for the others.
    """
    vector, index = tile.dtype, types.intp

    def resolve(function: Any, *kinds: Any) -> Any:
        signature = typing.resolve_function_type(function, kinds, {})
        return lambda context, *args: context.get_function(function, signature)(*args)

    read = resolve(typing.resolve_value_type(peek), A, index)
    read_column = resolve(typing.resolve_value_type(load_as), vector, panels, index)
    advance = resolve(step, A.dtype, vector, vector, *map(types.unliteral, extras))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        _, vectors, rows, first, count, columns, panel, start, stop, rest = args
        depth = builder.extract_value(context.make_array(A)(context, builder, rows).shape, 1)
        sums = [
            cgutils.alloca_once_value(builder, v) for v in cgutils.unpack_tuple(builder, vectors)
        ]
        one, like, starts = depth.type(1), builder.extract_value(vectors, 0), []
        for r in map(depth.type, range(len(sums))):
            r = builder.select(builder.icmp_signed("<", r, count), r, builder.sub(count, one))
            starts.append(builder.mul(builder.add(first, r), depth))
        with _rolled_range(builder, start, stop) as f:
            at = builder.mul(builder.add(builder.mul(panel, depth), f), f.type(vector.lanes))
            column = read_column(context, builder, (like, columns, at))
            for row, so_far in zip(starts, sums, strict=True):
                value = read(context, builder, (rows, builder.add(row, f)))
                operands = value, column, builder.load(so_far), *cgutils.unpack_tuple(builder, rest)
                builder.store(advance(context, builder, operands), so_far)
        return context.make_tuple(builder, tile, [builder.load(so_far) for so_far in sums])

    return tile(step, tile, A, index, index, panels, index, index, index, extras), emit
