"""The decorators for compiled functions."""

import contextlib
import functools
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from comity.compiled.compiler import Compiler, Helper

Function = Callable[..., Any]

# Without Numba's runtime (_nrt), passing an array costs no atomic reference count. The price is that
# compiled code cannot allocate: callers hand in every output and scratch array.
_OPTIONS = {"nopython": True, "no_cfunc_wrapper": True, "nogil": True, "error_model": "numpy", "_nrt": False, "fastmath": {"contract", "nsz"}}

_IMPORT = re.compile(r"^from (comity[\w.]*) import ([\w, ]*)", re.MULTILINE)


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, and SciPy with it: a third of the time to a first answer.
        # Code without its runtime needs none of that.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. The machine code is cached on disk."""
    # Numba notices changes to the kernel's own file only, so the name carries those it draws on.
    function.__qualname__ += f"_{_stamp(function.__module__):08x}"
    compiled = CPUDispatcher(function, targetoptions=dict(_OPTIONS), pipeline_class=Compiler)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled._cache = _Cache(function)
    return compiled


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return Helper(function, targetoptions=_OPTIONS | {"no_cpython_wrapper": True}, pipeline_class=Compiler)


def inlined(function: Function) -> Function:
    """A helper on a hot path, where passing arrays would cost more than the work."""
    return Helper(function, targetoptions=_OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}, pipeline_class=Compiler)


def primitive(function: Function) -> Function:
    """Declare an operation in LLVM's portable instructions."""
    return intrinsic(function)


@functools.cache
def _stamp(module: str) -> int:
    """A checksum of a module and all of comity that it imports, since constants are compiled in as well as code."""
    found, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in found and name in sys.modules:
            found.add(name)
            waiting += _source(name)[1]
    return zlib.crc32(repr([_source(name)[0] for name in sorted(found)]).encode())


@functools.cache
def _source(module: str) -> tuple[int, list[str]]:
    """A module's checksum, and the names that it imports, any of which may be a module."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imports = _IMPORT.findall(source.decode())
    inner = [f"{package}.{name}" for package, names in imports for name in names.split(", ")]
    return zlib.crc32(source), [package for package, _ in imports] + inner
