"""Numba's compiler, less the work that kernels do not need. That halves the time to the very first answer."""

from typing import Any

from numba.core import ir, ir_utils, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.registry import CPUDispatcher
from numba.core.untyped_passes import InlineClosureLikes


class Helper(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Numba would compile a copy for each constant that is passed, such as the 0 that a counter starts from.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


class _KernelLibrary(JITCodeLibrary):
    on_load: list[Any]
    """What to call before this code is loaded from the cache."""


class _HelperLibrary(JITCodeLibrary):
    """A helper is optimised and turned into machine code within each kernel that calls it, and never alone."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in ((self._shared_module, "linkonce_odr"), (self._final_module, "available_externally")):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


@register_pass(mutates_CFG=False, analysis_only=False)
class _FoldCharacters(FunctionPass):
    """Makes a number of `ord("a")`, for which Numba would build a string at run time."""

    _name = "comity_fold_characters"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        function._definitions = ir_utils.build_definitions(function.blocks)
        for block in function.blocks.values():
            for statement in block.find_insts(ir.Assign):
                if getattr(statement.value, "op", None) == "call" and statement.value.args:
                    names = statement.value.func, statement.value.args[0]
                    callee, text = (ir_utils.guard(ir_utils.get_definition, function, name) for name in names)
                    if isinstance(callee, ir.Global) and callee.value is ord and isinstance(text, ir.Const):
                        statement.value, text.value = ir.Const(ord(text.value), statement.loc), None
        function._definitions = ir_utils.build_definitions(function.blocks)
        return True


class Compiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        state = self.state
        kind = _HelperLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), "comity")
        state.library.on_load = state.reload_init
        state.library.enable_object_caching()
        passes = DefaultPassBuilder.define_nopython_pipeline(state)
        passes.add_pass_after(_FoldCharacters, InlineClosureLikes)
        passes.finalize()
        return [passes]
