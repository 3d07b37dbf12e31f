"""Arrays for compiled code, which checks no bounds: those of a model file are handed out only once checked."""

import mmap
from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike, NDArray

_CACHE_LINE, _HUGE_PAGE = 64, 2**21


class Arrays:
    def __init__(self, arrays: Mapping[str, NDArray]) -> None:
        self._arrays = arrays

    def part(self, name: str) -> "Arrays":
        """The arrays named "name/...", without that prefix."""
        own = {key.partition("/")[2]: array for key, array in self._arrays.items() if key.partition("/")[0] == name}
        return Arrays(own)

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def get(self, name: str, dtype: DTypeLike, *shape: int | None, within: range | None = None) -> NDArray:
        """The named array, with this type and shape (None is any size), finite or in the given range."""
        require(name in self._arrays, f"array {name} is missing")
        array = self._arrays[name]
        require(array.dtype == dtype, f"array {name} has type {array.dtype}")
        fits = array.ndim == len(shape) and all(
            want in (None, size) for want, size in zip(shape, array.shape, strict=True)
        )
        require(fits, f"array {name} has shape {array.shape}")
        if array.dtype.kind == "f":
            require(np.isfinite(array).all(), f"array {name} holds values that are not finite")
        if within is not None and array.size:
            require(int(array.min()) in within and int(array.max()) in within, f"array {name} is out of range")
        return np.require(array, requirements=["C", "A", "W"])


def aligned_zeros(size: int, dtype: DTypeLike) -> NDArray:
    """Starts on a cache line; or, if it is large, on a huge page, which spares look-ups a walk of the page tables."""
    length = size * np.dtype(dtype).itemsize
    boundary = _HUGE_PAGE if length > _HUGE_PAGE // 2 else _CACHE_LINE
    room = np.empty(length + 2 * boundary, np.uint8)  # NumPy asks for huge pages from two of them up
    array = room[-room.ctypes.data % boundary :][:length].view(dtype)
    array.fill(0)
    return array


def untouched_zeros(size: int, dtype: DTypeLike) -> NDArray:
    """Takes memory only for the pages that are written. NumPy would ask for huge ones."""
    return np.frombuffer(mmap.mmap(-1, size * np.dtype(dtype).itemsize + 1, access=mmap.ACCESS_COPY), dtype, size)


def aligned(array: NDArray) -> NDArray:
    copy = aligned_zeros(array.size, array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
