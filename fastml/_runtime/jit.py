"""The compile policy for all Numba code.

Compiled code runs without the GIL and without reference counts, which would be atomic operations
on arrays that threads share. So it cannot allocate: callers pass results and scratch space in.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar, cast, overload

import numba
from numba import extending

from fastml._runtime.cache import KernelCache
from fastml._runtime.pipeline import Pipeline

Function = TypeVar("Function", bound=Callable[..., Any])

# "exact" rounds every operation as written, "fused" may use FMA, and "reordered" may also
# regroup sums, which lets LLVM vectorise them. All three keep NaN and infinity.
Math = Literal["exact", "fused", "reordered"]
_MATH_FLAGS = {"exact": False, "fused": {"contract"}, "reordered": {"contract", "reassoc"}}


def _options(math: Math) -> dict[str, Any]:
    return {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": _MATH_FLAGS[math],
        "no_cfunc_wrapper": True,
        "_nrt": False,
        "pipeline_class": Pipeline,
    }


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, math: Math) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, math: Math = "fused") -> Any:
    """Compile, on first use, a function that Python calls; keep the result on disk."""
    if function is None:
        return partial(kernel, math=math)
    dispatcher: Any = numba.njit(**_options(math))(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


@overload
def inline(function: Function, /) -> Function: ...
@overload
def inline(*, math: Math) -> Callable[[Function], Function]: ...
def inline(function: Any = None, /, *, math: Math = "fused") -> Any:
    """Mark a helper that is inlined into kernels. From Python it stays a plain function."""
    if function is None:
        return partial(inline, math=math)
    return extending.register_jitable(forceinline=True, **_options(math))(function)


def specialise(helper: Callable[..., Any], math: Math = "fused") -> Callable[[Function], Function]:
    """Decorate a function that picks the body of `helper` from the Numba types of its arguments."""
    options = {"forceinline": True, **_options(math)}
    choose = extending.overload(helper, jit_options=options, strict=False)
    return cast("Callable[[Function], Function]", choose)
