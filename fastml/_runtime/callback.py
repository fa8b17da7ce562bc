"""Kernels that Cython calls, through a C function pointer."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba.core import types
from numba.core.ccallback import CFunc
from numba.core.sigutils import normalize_signature
from numba.extending import intrinsic

from fastml._runtime.cache import KernelCache
from fastml._runtime.jit import _options


@intrinsic
def as_array(_: Any, pointer: Any, length: Any) -> Any:
    """The 1-D array at a pointer. Numba's own `carray` needs reference counts."""
    kind = types.Array(pointer.dtype, 1, "C")

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        size = context.get_constant(types.intp, pointer.dtype.bitwidth // 8)
        context.populate_array(
            array, data=args[0], shape=[args[1]], strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return kind(pointer, types.intp), emit


@cache
def _compiled(function: Callable[..., None], signature: str) -> Any:
    options = _options("fused") | {"no_cfunc_wrapper": False}
    pipeline = options.pop("pipeline_class")
    compiled: Any = CFunc(function, normalize_signature(signature), {}, options, pipeline)
    compiled._cache = KernelCache(function)
    compiled.compile()
    return compiled


def c_address(function: Callable[..., None], signature: str) -> int:
    """Compile a plain function as `kernel` would, for one signature of scalars and pointers."""
    return int(_compiled(function, signature).address)
