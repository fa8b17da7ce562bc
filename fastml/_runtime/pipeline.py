"""Numba's compiler, less the work that code without reference counts or closures never needs."""

import gc
from typing import Any

from llvmlite.binding import add_symbol
from numba.core import codegen, compiler, typed_passes, untyped_passes

from fastml._ext.handover import GIL_CALLS

# These serve inner functions and whole-array expressions, which allocate.
_IDLE_PASSES = (untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites)
# It only unpacks arguments, yet is often longer than the kernel; optimising it gains nothing.
_PYTHON_WRAPPER = "_ZN7cpython"

for _name, _address in GIL_CALLS.items():
    add_symbol(f"fastml_{_name}", _address)


class _Library(codegen.JITCodeLibrary):
    """Optimised once: Numba's two early LLVM runs serve to prune reference counts."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if function.name in GIL_CALLS:
                function.name = f"fastml_{function.name}"
            elif function.name.startswith(_PYTHON_WRAPPER):
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class Pipeline(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _IDLE_PASSES]
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        # Compiling makes many short-lived objects, and each full collection walks the whole heap.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()
