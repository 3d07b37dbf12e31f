"""Many arrays as one argument. Passing each from Python would cost more than reading a short text."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import NativeValue, models, register_model, unbox

from comity.compiled.jit import primitive
from comity.compiled.machine import I8, I64, array_at


class Pinned:
    """Rows of one type, which a kernel gets back with `row_of`: tuples, however nested, of integers and arrays.

    The arrays are kept alive and shared, not copied. Rows after the first must be set before a kernel reads them.
    """

    def __init__(self, first: tuple[Any, ...], count: int = 1) -> None:
        self._form, self._kept = _form(first), [first]
        words = list(_words(first))
        self._rows = np.array([words] * count, np.int64)
        self.address, self.type = self._rows.ctypes.data, _pinned_type(self._form)

    def __setitem__(self, number: int, row: tuple[Any, ...]) -> None:
        if _form(row) != self._form:
            raise TypeError("Pinned rows must all have one type.")
        self._kept.append(row)
        self._rows[number] = list(_words(row))

    def __reduce__(self) -> Any:
        raise TypeError("Addresses mean nothing in a copy.")


@functools.cache
def entry(kernel: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel for arguments of these types, which it trusts. Give it the `address` of each `Pinned`."""
    return kernel.compile(tuple(types.int64 if kind is int else kind for kind in arguments))


def _form(value: Any) -> Any:
    """All that decides a value's type, and far quicker to find."""
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("Only contiguous arrays can be pinned.")
        return np.ndarray, value.dtype, value.ndim, value.flags.writeable
    return (type(value), *map(_form, value)) if isinstance(value, tuple) else (type(value),)


def _words(value: Any) -> Iterator[int]:
    if isinstance(value, np.ndarray):
        yield from (value.ctypes.data, *value.shape)
    elif isinstance(value, tuple):
        for part in value:
            yield from _words(part)
    else:
        yield value


def _type(form: Any) -> Any:
    kind, *parts = form
    if kind is np.ndarray:
        return types.Array(numba.from_dtype(parts[0]), parts[1], "C", readonly=not parts[2])
    if issubclass(kind, tuple):
        return types.BaseTuple.from_types([*map(_type, parts)], kind)
    return {int: types.int64, bool: types.boolean}[kind]


class _PinnedType(types.Type):
    def __init__(self, row: Any) -> None:
        super().__init__(f"pinned({row})")
        self.row = row

    @property
    def mangling_args(self) -> Any:
        return "pinned", ()


register_model(_PinnedType)(models.OpaqueModel)
unbox(_PinnedType)(lambda kind, address, c: NativeValue(c.pyapi.long_as_voidptr(address)))
_pinned_type = functools.cache(lambda form: _PinnedType(_type(form)))


def _size(kind: Any) -> int:
    """In words."""
    if isinstance(kind, types.BaseTuple):
        return sum(map(_size, kind))
    return 1 + kind.ndim if isinstance(kind, types.Array) else 1


@primitive
def row_of(typing: Any, pinned: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = _size(pinned.row)
        start = builder.gep(builder.bitcast(arguments[0], I64.as_pointer()), [builder.mul(arguments[1], I64(size))])
        words = (builder.load(builder.gep(start, [I64(offset)])) for offset in range(size))

        def value(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [value(part) for part in kind])
            if not isinstance(kind, types.Array):
                return context.cast(builder, next(words), types.int64, kind)
            pointer = builder.inttoptr(next(words), I8.as_pointer())
            return array_at(context, builder, kind, pointer, [next(words) for _ in range(kind.ndim)])

        return value(pinned.row)

    return pinned.row(pinned, types.int64), build
