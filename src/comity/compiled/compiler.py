"""Numba's compiler, less the work that kernels do not need. That halves the time to the very first answer."""

import gc
import operator
from typing import Any

from numba.core import ir, ir_utils, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral
from numba.extending import intrinsic

from comity.compiled.garbage import collector_paused

# They serve array expressions, `literally` and inlining by Numba, none of which kernels use.
_IDLE_PASSES = (
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
    untyped_passes.DeadBranchPrune,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.InlineInlinables,
    untyped_passes.LiteralPropagationSubPipelinePass,
    untyped_passes.LiteralUnroll,
)


class Helper(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Numba would compile a copy for each constant that is passed, such as the 0 that a counter starts from.
        return super().get_call_template(tuple(map(unliteral, arguments)), keywords)


class _KernelLibrary(JITCodeLibrary):
    on_load: list[Any]
    """What to call before this code is loaded from the cache."""

    def _optimize_final_module(self) -> None:
        # As no other module needs them, LLVM may drop helpers once inlined, and the arguments that they do not use.
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        super()._optimize_final_module()


class _HelperLibrary(_KernelLibrary):
    """A helper is optimised and turned into machine code within each kernel that calls it, and never alone."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in ((self._shared_module, "linkonce_odr"), (self._final_module, "available_externally")):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


def _extreme(is_beyond: Any) -> Any:
    def typed(typing: Any, first: Any, second: Any) -> Any:
        kind = typing.unify_pairs(first, second)

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            compare = context.get_function(is_beyond, types.boolean(kind, kind))
            return builder.select(compare(builder, arguments[::-1]), arguments[1], arguments[0])

        return kind(kind, kind), build

    return intrinsic(typed)


_EXTREMES = {"min": _extreme(operator.lt), "max": _extreme(operator.gt)}


@register_pass(mutates_CFG=False, analysis_only=False)
class _SimplifyBuiltins(FunctionPass):
    """Numba would build a string for `ord("a")`, and compile a `min` and a `max` for each pair of types."""

    _name = "comity_simplify_builtins"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        function._definitions = ir_utils.build_definitions(function.blocks)
        for statement in (each for block in function.blocks.values() for each in block.find_insts(ir.Assign)):
            if not (isinstance(call := statement.value, ir.Expr) and call.op == "call" and call.args):
                continue
            callee, first = (ir_utils.guard(ir_utils.get_definition, function, x) for x in (call.func, call.args[0]))
            name = callee.name if isinstance(callee, ir.Global) else None
            if name == "ord" and isinstance(first, ir.Const):
                statement.value, first.value = ir.Const(ord(first.value), statement.loc), None
            elif name in _EXTREMES and len(call.args) == 2:
                callee.name, callee.value = f"_{name}", _EXTREMES[name]
        function._definitions = ir_utils.build_definitions(function.blocks)
        return True


class Compiler(CompilerBase):
    def compile_extra(self, function: Any) -> Any:
        with collector_paused():
            result = super().compile_extra(function)
            gc.collect(0)
        return result

    def define_pipelines(self) -> list[Any]:
        state = self.state
        kind = _HelperLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), "comity")
        state.library.on_load = state.reload_init
        state.library.enable_object_caching()
        manager = DefaultPassBuilder.define_nopython_pipeline(state)
        manager.add_pass_after(_SimplifyBuiltins, untyped_passes.InlineClosureLikes)
        manager.passes = [(step, about) for step, about in manager.passes if step not in _IDLE_PASSES]
        manager.finalize()
        return [manager]
