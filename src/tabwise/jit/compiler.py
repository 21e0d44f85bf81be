"""Turn a kernel into object code with Numba. Imported only when the cache lacks a kernel."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from tabwise.jit import intrinsics  # noqa: F401  Importing it registers the operations.
from tabwise.jit.linking import ObjectCode
from tabwise.jit.lowering import StructType
from tabwise.jit.struct import Struct
from tabwise.jit.worker import Worker

# Kernels allocate nothing, so they need no runtime, and only native code calls them, so they
# need no wrappers. NumPy's error model drops the test before each division. `fastmath` stays
# off: without it, every machine rounds alike.
_OPTIONS = {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
}
_registered: set[Callable[..., Any]] = set()


class _HelperLibrary(JITCodeLibrary):
    """A helper only ever runs inside a kernel, which is optimised and turned into machine code as a
    whole. Doing both for each helper too would make compiling take a quarter longer."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._codegen = SimpleNamespace(set_env=lambda *_: None)  # It has no code to point at one.

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _HelperCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _HelperLibrary(target.codegen(), "helper"), *others)


def compile_kernel(
    function: Callable[..., None], state: type[Struct], helpers: Sequence[Callable[..., Any]]
) -> ObjectCode:
    """Return object code that holds the kernel and all that it calls."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("tabwise's kernels must be compiled: unset NUMBA_DISABLE_JIT")
    for helper in helpers:
        if helper not in _registered:
            register_jitable(**_OPTIONS, pipeline_class=_HelperCompiler)(helper)
            _registered.add(helper)
    signature = numba.none(StructType(state), StructType(Worker))
    (result,) = numba.njit(signature, **_OPTIONS)(function).overloads.values()
    symbol = result.fndesc.llvm_func_name
    result.library.get_pointer_to_function(symbol)  # Makes LLVM emit the code.
    module = result.library._final_module
    imports = [
        value.name
        for value in (*module.functions, *module.global_variables)
        if value.is_declaration and not value.name.startswith("llvm.")
    ]
    return ObjectCode(symbol, imports, result.library._get_compiled_object())
