"""Compiling kernels that are only ever inlined.

Numba would make machine code of each, with all that it inlines in turn, and compile it again for each constant that it
is called with. That adds half to the time of compiling.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import codegen, compiler, types


class _Library(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Callers get the optimised code. Here it becomes internal, and so the optimiser drops it as unused."""
        super()._optimize_final_module()
        self._shared_module = self._final_module.clone()
        for module, linkage in ((self._shared_module, "linkonce_odr"), (self._final_module, "internal")):
            for function in module.functions:
                if not function.is_declaration and function.linkage.name in ("external", "linkonce_odr"):
                    function.linkage = linkage
        super()._optimize_final_module()


class _Compiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def compiled(function: Callable[..., Any]) -> Any:
    options: dict[str, Any] = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    leaf: Any = numba.njit(nogil=True, error_model="numpy", pipeline_class=_Compiler, **options)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        template = leaf.get_call_template
        leaf.get_call_template = lambda given, named: template(tuple(map(types.unliteral, given)), named)
    return leaf
