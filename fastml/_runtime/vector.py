"""A vector type for Numba, and its operators. LLVM lowers it to AVX-512, AVX2, SSE or NEON.

A vector has any power-of-two number of lanes; one wider than a register spans several. A scalar
operand is converted to the vector's type and broadcast. A comparison gives a vector of booleans.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import lower_builtin, models, register_model, type_callable

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BITS = 512 if "+avx512f" in _FEATURES else 256 if "+avx2" in _FEATURES else 128

Vector = Any  # for annotations in kernels
INT32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def is_signed(self) -> bool:
        return bool(getattr(self.dtype, "signed", False))


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def constant(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def shuffle(builder: Any, a: Any, b: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT32, len(order)), list(order)))


def mangled(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"


def call_llvm(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def lanewise(builder: Any, name: str, *args: Any) -> Any:
    return call_llvm(builder, f"llvm.{name}.{mangled(args[0].type)}", args[0].type, *args)


def coerce(context: Any, builder: Any, value: Any, source: Any, target: VectorType) -> Any:
    """A scalar or a vector as a vector of type `target`, converted as by a C cast."""
    kind = context.get_value_type(target)
    if not isinstance(source, VectorType):
        scalar = context.cast(builder, value, source, target.dtype)
        first = builder.insert_element(ir.Constant(kind, None), scalar, INT32(0))
        return shuffle(builder, first, first, [0] * target.lanes)
    if value.type == kind:
        return value
    wider = getattr(source.dtype, "bitwidth", 1) < target.dtype.bitwidth
    if source.is_float and target.is_float:
        instruction = "fpext" if wider else "fptrunc"
    elif source.is_float:
        instruction = "fptosi" if target.is_signed else "fptoui"
    elif target.is_float:
        instruction = "sitofp" if source.is_signed else "uitofp"
    else:
        instruction = ("sext" if source.is_signed else "zext") if wider else "trunc"
    return getattr(builder, instruction)(value, kind)


def common_vector(*operands: Any) -> VectorType | None:
    """The one vector type among operands that are otherwise scalars."""
    vectors = {kind for kind in operands if not isinstance(kind, types.Number | types.Boolean)}
    vector = vectors.pop() if len(vectors) == 1 else None
    return vector if isinstance(vector, VectorType) else None


def coerce_all(context: Any, builder: Any, values: Any, kinds: Any, target: Any) -> list[Any]:
    pairs = zip(values, kinds, strict=True)
    return [coerce(context, builder, value, kind, target) for value, kind in pairs]


def compare(builder: Any, vector: VectorType, symbol: str, a: Any, b: Any) -> Any:
    if vector.is_float:
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if vector.is_signed else builder.icmp_unsigned)(symbol, a, b)


def _define(op: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    # Typed and lowered directly: an overload would compile a function for every operator used.
    @type_callable(op)
    def _(context: Any) -> Any:
        def result_type(a: Any, b: Any) -> Any:
            vector = common_vector(a, b)
            return VectorType(types.boolean, vector.lanes) if vector and gives_mask else vector

        return result_type

    @lower_builtin(op, VectorType, VectorType)
    @lower_builtin(op, VectorType, types.Number)
    @lower_builtin(op, types.Number, VectorType)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = common_vector(*signature.args)
        return emit(builder, vector, *coerce_all(context, builder, args, signature.args, vector))


def _define_arithmetic(name: str, floats: str, signed: str, unsigned: str) -> None:
    def emit(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
        instruction = floats if vector.is_float else signed if vector.is_signed else unsigned
        return getattr(builder, instruction)(a, b)

    _define(getattr(operator, name), emit)
    _define(getattr(operator, f"i{name.rstrip('_')}"), emit)


def _define_comparison(name: str, symbol: str) -> None:
    def emit(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
        return compare(builder, vector, symbol, a, b)

    _define(getattr(operator, name), emit, gives_mask=True)


_define_arithmetic("add", "fadd", "add", "add")
_define_arithmetic("sub", "fsub", "sub", "sub")
_define_arithmetic("mul", "fmul", "mul", "mul")
_define_arithmetic("truediv", "fdiv", "", "")
_define_arithmetic("and_", "", "and_", "and_")
_define_arithmetic("or_", "", "or_", "or_")
_define_arithmetic("xor", "", "xor", "xor")
_define_arithmetic("lshift", "", "shl", "shl")
_define_arithmetic("rshift", "", "ashr", "lshr")
for _name, _symbol in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():
    _define_comparison(_name, _symbol)
