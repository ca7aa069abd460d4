"""numba values of many float32 lanes, with arithmetic.

An auto-vectorised loop keeps its running sums in memory. A `Lanes` value stays in registers, and LLVM splits
it into the CPU's widest vectors: 64 lanes are four with AVX-512, eight with AVX2, sixteen with NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 64


class LanesType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Lanes({width})")

    @property
    def vector(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType(), self.width)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def _row_address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: LanesType) -> Any:
    tile = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    first = builder.gep(tile.data, [builder.mul(row, row.type(lanes.width))])
    return builder.bitcast(first, lanes.vector.as_pointer())


def loader(width: int) -> Any:
    """The function that loads one row of a C-contiguous float32 array of this width."""
    lanes = LanesType(width)

    @intrinsic
    def load(typing_context: Any, tile: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _row_address(context, builder, signature, arguments, lanes)
            return builder.load(address, typ=lanes.vector, align=4)

        return lanes(tile, row), generate

    return load


def filler(width: int) -> Any:
    """The function that puts one number in each of so many lanes."""
    lanes = LanesType(width)

    @intrinsic
    def fill(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first = builder.insert_element(lanes.vector(None), arguments[0], ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))

        return lanes(types.float32), generate

    return fill


load, fill = loader(WIDTH), filler(WIDTH)


@intrinsic
def store(typing_context: Any, tile: Any, row: Any, value: Any) -> Any:
    """Write lanes into one row of a C-contiguous float32 array of their width."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_address(context, builder, signature, arguments, value), align=4)

    return types.void(tile, row, value), generate


@intrinsic
def absolute(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type, name = ir.FunctionType(value.vector, [value.vector]), f"llvm.fabs.v{value.width}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)

    return value(value), generate


def _binary(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(typing_context: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, signature, pair: instruction(builder, *pair)

    return apply


def _define_operator(symbol: Any, instruction: str) -> None:
    # "contract" allows a product and a sum to become one fused instruction.
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))

    @overload(symbol)
    def for_lanes(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, LanesType) and left == right:
            return lambda left, right: apply(left, right)
        return None


minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
