"""Vectors of 16-bit integers for compiled code, which Numba's own vectoriser does not keep in registers.

Everything is in LLVM's portable form, so it compiles to whatever the processor offers. Integer results
are the same on all of them.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from comity.compiled.jit import primitive
from comity.compiled.machine import I16, I32, I64, address, splat

LANES, INT_LANES = 64, 32
"""How many shorts, or ints, a vector holds: four registers of AVX2 or two of AVX-512."""
FEW_LANES = 16
"""For narrow rows, which a wide load would follow into the next cache line."""
_SHORTS, _INTS = ir.VectorType(I16, LANES), ir.VectorType(I32, INT_LANES)


class _Lanes(types.Type):
    def __init__(self, name: str, vector: Any) -> None:
        super().__init__(name)
        self.vector = vector

    def __reduce__(self) -> str:
        return self.name


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


shorts, ints = _Lanes("shorts", _SHORTS), _Lanes("ints", _INTS)
few_shorts = _Lanes("few_shorts", ir.VectorType(I16, FEW_LANES))


def _call(builder: Any, name: str, result: Any, *vectors: Any) -> Any:
    shape, kind = ir.FunctionType(result, [vector.type for vector in vectors]), vectors[0].type
    return builder.call(
        cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{kind.count}{kind.element}"), vectors
    )


def _zeros(lanes: _Lanes) -> Any:
    return primitive(lambda typing: (lanes(), lambda context, builder, signature, arguments: lanes.vector(None)))


zeros, few_zeros, no_totals = map(_zeros, (shorts, few_shorts, ints))


@primitive
def add_totals(typing: Any, left: Any, right: Any) -> Any:
    return ints(ints, ints), lambda context, builder, signature, arguments: builder.add(*arguments)


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    loaded = signature.return_type.vector
    stored = ir.VectorType(ir.IntType(signature.args[0].dtype.bitwidth), loaded.count)
    pointer = address(context, builder, signature, arguments, stored, stored.count)
    return builder.sext(builder.load(pointer, align=1), loaded)


@primitive
def load(typing: Any, array: Any, index: Any) -> Any:
    """Elements of an int8 or int16 array as shorts, or of an int32 array as ints. The index is flat."""
    return (ints if array.dtype.bitwidth == 32 else shorts)(array, index), _load


@primitive
def load_few(typing: Any, array: Any, index: Any) -> Any:
    return few_shorts(array, index), _load


@primitive
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    stored = ir.VectorType(ir.IntType(array.dtype.bitwidth), vector.vector.count)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = address(context, builder, signature, arguments, stored, stored.count)
        builder.store(builder.trunc(arguments[2], stored), pointer, align=1)

    return types.void(array, index, vector), build


def _lanewise(operation: Callable[..., Any]) -> Any:
    """A primitive on two vectors of shorts; a number in second place fills a vector."""

    def typed(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first, second = arguments
            return operation(builder, first, second if right == left else splat(builder, second, left.vector.count))

        return left(left, left if right == left else types.int16), build

    return primitive(typed)


add_saturating = _lanewise(lambda builder, left, right: _call(builder, "sadd.sat", left.type, left, right))
maximum = _lanewise(lambda builder, left, right: _call(builder, "smax", left.type, left, right))
multiply = _lanewise(lambda builder, left, right: builder.mul(left, right))
shift_left = _lanewise(lambda builder, left, right: builder.shl(left, right))
shift_right = _lanewise(lambda builder, left, right: builder.ashr(left, right))


@primitive
def below(typing: Any, values: Any, limit: Any) -> Any:
    """Bit i says whether lane i of some ints is under a limit, both taken as unsigned."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.icmp_unsigned("<", arguments[0], splat(builder, arguments[1], INT_LANES))
        return builder.zext(builder.bitcast(bits, ir.IntType(INT_LANES)), I64)

    return types.int64(ints, types.int32), build


@primitive
def sum_of_first(typing: Any, values: Any, count: Any) -> Any:
    """Of some lanes of shorts, which must not overflow."""
    lanes = values.vector.count

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_counted = builder.icmp_signed("<", values.vector(list(range(lanes))), splat(builder, arguments[1], lanes))
        counted = builder.select(is_counted, arguments[0], values.vector(None))
        return builder.sext(_call(builder, "vector.reduce.add", I16, counted), I64)

    return types.int64(values, types.int16), build


@primitive
def add_pair_products(typing: Any, weights: Any, index: Any, inputs: Any, position: Any, totals: Any) -> Any:
    """Lane j of `totals`, plus `weights[index + 2j:][:2]` times `inputs[position:][:2]`. Both are int16."""
    pairs, wide = ir.VectorType(I16, 2 * INT_LANES), ir.VectorType(I32, 2 * INT_LANES)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left = builder.load(address(context, builder, signature, arguments, pairs, 2 * INT_LANES), align=1)
        pair = address(context, builder, types.void(*signature.args[2:]), arguments[2:], I32, 2)
        right = builder.bitcast(splat(builder, builder.load(pair, align=1), INT_LANES), pairs)
        products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
        even, odd = (
            builder.shuffle_vector(products, products, _INTS(list(range(i, 2 * INT_LANES, 2)))) for i in (0, 1)
        )
        return builder.add(arguments[4], builder.add(even, odd))

    return ints(weights, index, inputs, position, ints), build


@primitive
def rectified_dot(typing: Any, weights: Any, index: Any, values: Any) -> Any:
    """The sum of `max(values, 0)` times INT_LANES float32 weights, always added in the same order."""
    floats = ir.VectorType(ir.FloatType(), INT_LANES)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        positive = builder.select(builder.icmp_signed(">", arguments[2], _INTS(None)), arguments[2], _INTS(None))
        factors = builder.load(address(context, builder, signature, arguments, floats, INT_LANES), align=1)
        sums = builder.fmul(builder.sitofp(positive, floats), factors)
        while (half := sums.type.count // 2) > 0:
            masks = (ir.VectorType(I32, half)(list(range(first, first + half))) for first in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, mask) for mask in masks))
        return builder.extract_element(sums, I32(0))

    return types.float32(weights, index, ints), build


@primitive
def to_bytes(typing: Any, values: Any, bits: Any) -> Any:
    """Ints divided by 2 ** bits, rounded, and clipped to the range of int8."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one, shift = _INTS([1] * INT_LANES), splat(builder, arguments[1], INT_LANES)
        result = builder.ashr(builder.add(builder.ashr(arguments[0], builder.sub(shift, one)), one), one)
        for comparison, limit in (("<", _INTS([-128] * INT_LANES)), (">", _INTS([127] * INT_LANES))):
            result = builder.select(builder.icmp_signed(comparison, result, limit), limit, result)
        return result

    return ints(ints, types.int32), build
