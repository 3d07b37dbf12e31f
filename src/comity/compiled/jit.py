"""The decorators for compiled functions."""

import contextlib
import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

Function = Callable[..., Any]

# Without Numba's runtime (_nrt), passing an array costs no atomic reference count. The price is that
# compiled code cannot allocate: callers hand in every output and scratch array.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "fastmath": {"contract", "nsz"}}

_source_stamps: dict[str, int] = {}


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, and SciPy with it: a third of the time to a first answer.
        # Code without its runtime needs none of that.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. The machine code is cached on disk."""
    # Numba notices changes to the kernel's own file only, so the name carries those it draws on.
    function.__qualname__ += f"_{_stamp(function):08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled._cache = _Cache(function)
    return compiled


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    _stamp(function)
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A helper on a hot path, where passing arrays would cost more than the work."""
    _stamp(function)
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(function)


def primitive(function: Function) -> Function:
    """Declare an operation in LLVM's portable instructions."""
    _stamp(function)
    return intrinsic(function)


def _stamp(function: Function) -> int:
    """A checksum of a function's file and of the files of the compiled code that it imports."""
    module = function.__module__
    if module not in _source_stamps:
        owners = {
            getattr(value, "__module__", None) or getattr(value, "__name__", None)
            for value in function.__globals__.values()
        }
        imported = sorted(_source_stamps[owner] for owner in owners if owner in _source_stamps)
        _source_stamps[module] = zlib.crc32(
            repr(imported).encode(), _checksum(function.__code__.co_filename) ^ _checksum(__file__)
        )
    return _source_stamps[module]


@functools.cache
def _checksum(filename: str) -> int:
    return zlib.crc32(Path(filename).read_bytes())
