"""The decorators for compiled functions."""

import contextlib
import functools
import importlib
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
from numba.core.types.containers import StarArgTuple
from numba.extending import intrinsic

from comity.compiled.compiler import Compiler, Helper

Function = Callable[..., Any]

# Without Numba's runtime (_nrt), passing an array costs no atomic reference count. The price is that
# compiled code cannot allocate: callers hand in every output and scratch array.
_OPTIONS = {
    "nopython": True,
    "no_cfunc_wrapper": True,
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "fastmath": {"contract", "nsz"},
}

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


def helper(function: Function, *, is_inlined: bool = False) -> Function:
    """Compile a function that only compiled code calls."""
    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": is_inlined}  # if unset, the caller's would hold
    return Helper(function, targetoptions=options, pipeline_class=Compiler)


def inlined(function: Function) -> Function:
    """A helper on a hot path, where passing arrays would cost more than the work."""
    return helper(function, is_inlined=True)


def primitive(function: Function) -> Function:
    """Declare an operation in LLVM's portable instructions."""
    return intrinsic(function)


@primitive
def call(typing: Any, callee: Any, *groups: Any) -> Any:
    """Call one kernel from another, with the arguments in some tuples. Numba's own call would compile it again."""
    function, types = callee.dispatcher.py_func, tuple(kind for group in groups for kind in group)
    link = functools.partial(_link, function.__module__, function.__name__, types)
    symbol, result = link()

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.active_code_library.on_load.append(link)
        tuples = cgutils.unpack_tuple(builder, arguments[1])
        values = [value for group in tuples for value in cgutils.unpack_tuple(builder, group)]
        shape = context.call_conv.get_function_type(result, types)
        declared = cgutils.get_or_insert_function(builder.module, shape, symbol)
        status, value = context.call_conv.call_function(builder, declared, result, types, values)
        with cgutils.if_unlikely(builder, status.is_error):  # under NUMBA_BOUNDSCHECK=1
            context.call_conv.return_status_propagate(builder, status)
        return value

    return result(callee, StarArgTuple.from_types(groups)), build


def _link(module: str, name: str, types: tuple[Any, ...]) -> tuple[str, Any]:
    """Give a kernel's machine code a name that is the same in every process. Return that, and its result's type."""
    callee = getattr(importlib.import_module(module), name)
    callee.compile(types)
    compiled, symbol = callee.overloads[types], f"{module}.{name}.{zlib.crc32(repr(types).encode()):08x}"
    binding.add_symbol(symbol, compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name))
    return symbol, compiled.signature.return_type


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
