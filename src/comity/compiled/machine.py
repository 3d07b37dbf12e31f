"""Single machine instructions that Numba does not expose, written in LLVM's portable form."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from comity.compiled.jit import inlined, primitive

I8, I16, I32, I64, I128 = (ir.IntType(bits) for bits in (8, 16, 32, 64, 128))
WINDOW = 64
"""How many bytes the `bytes_*` comparisons read."""
_BYTES = ir.VectorType(I8, WINDOW)


def address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any, size: int) -> Any:
    """The address of `array[index]`, from a primitive's first two arguments, to access `size` elements.

    Under NUMBA_BOUNDSCHECK=1 the whole range is checked, as ordinary indexing is.
    """
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if context.enable_boundscheck and size:
        for end in (index, builder.add(index, index.type(size - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), pointee.as_pointer())


def array_at(context: Any, builder: Any, kind: Any, pointer: Any, shape: list[Any]) -> Any:
    """A contiguous array over memory that another owns."""
    from numba.np.arrayobj import populate_array  # slow to import, and cached code does without

    array, pointee = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    strides = [I64(context.get_abi_sizeof(pointee))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.bitcast(pointer, pointee.as_pointer())
    return populate_array(array, data, shape, strides, strides[-1], meminfo=None)._getvalue()


def splat(builder: Any, value: Any, count: int) -> Any:
    """A vector that holds `value` in every lane."""
    vector = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, count)(None))


@primitive
def flat(typing: Any, array: Any, dtype: Any) -> Any:
    """A contiguous array's memory as one row of some type. Numba's `view` and `reshape` are slow to compile."""
    result = types.Array(dtype.instance_type, 1, "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        length = builder.udiv(builder.mul(source.nitems, I64(array.dtype.bitwidth)), I64(result.dtype.bitwidth))
        return array_at(context, builder, result, source.data, [length])

    return (result(array, dtype), build) if array.layout == "C" else None


@primitive
def load_eight(typing: Any, data: Any, index: Any) -> Any:
    """Eight bytes from any position, as one little-endian number."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, signature, arguments, I64, 8), align=1)

    return types.uint64(data, index), build


@primitive
def store_eight(typing: Any, data: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], address(context, builder, signature, arguments, I64, 8), align=1)

    return types.void(data, index, types.uint64), build


@primitive
def bytes_between(typing: Any, data: Any, index: Any, set_bits: Any, low: Any, high: Any) -> Any:
    """Bit i says whether `low <= data[index + i] | set_bits <= high`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window = builder.load(address(context, builder, signature, arguments, _BYTES, WINDOW), align=1)
        set_bits, low, high = (splat(builder, value, WINDOW) for value in arguments[2:])
        above_low = builder.sub(builder.or_(window, set_bits), low)
        return builder.bitcast(builder.icmp_unsigned("<=", above_low, builder.sub(high, low)), I64)

    return types.int64(data, index, types.uint8, types.uint8, types.uint8), build


@primitive
def bytes_repeated(typing: Any, data: Any, index: Any) -> Any:
    """Bit i says whether the bytes at `index + i` and after it are the same letter, in either case."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = address(context, builder, signature, arguments, I8, WINDOW + 1)
        lower = splat(builder, I8(0x20), WINDOW)
        here, after = (
            builder.or_(builder.load(builder.bitcast(pointer, _BYTES.as_pointer()), align=1), lower)
            for pointer in (first, builder.gep(first, [I64(1)]))
        )
        return builder.bitcast(builder.icmp_unsigned("==", here, after), I64)

    return types.int64(data, index), build


@primitive
def trailing_zeros(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@primitive
def leading_zeros(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@primitive
def bit_count(typing: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@inlined
def first_bits(count: int) -> int:
    """A mask of the lowest `count` bits, for any count from zero up."""
    return (1 << count) - 1 if count < 64 else -1


@primitive
def folded_product(typing: Any, left: Any, right: Any) -> Any:
    """The two halves of a 128-bit product, XORed: a strong and cheap way to mix bits."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.mul(*(builder.zext(value, I128) for value in arguments))
        return builder.xor(builder.trunc(product, I64), builder.trunc(builder.lshr(product, I128(64)), I64))

    return types.uint64(types.uint64, types.uint64), build


@primitive
def fence(typing: Any) -> Any:
    """Other threads see what was stored before this no later than what is stored after it; and so for loads."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("acq_rel")

    return types.void(), build


@primitive
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching the element at a flat index. Any index is safe."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = address(context, builder, signature, arguments, I8, 0)
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [pointer, I32(0), I32(3), I32(1)])

    return types.void(array, index), build
