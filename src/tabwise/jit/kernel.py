"""The `kernel` and `helper` decorators, and the loading of compiled code.

A kernel is compiled when it is first needed and kept on disk as plain object code. Numba is
imported only to compile: a later process loads that code by `tabwise.jit.elf`, or else by LLVM.
"""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from tabwise.jit import cache, elf
from tabwise.jit.struct import Struct
from tabwise.jit.worker import Worker

F = TypeVar("F", bound=Callable[..., Any])

# Numba's own convention: status = function(result slot, exception slot, *arguments).
# ctypes releases the GIL for the length of the call.
_Native = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 4)
_Slot = ctypes.c_void_p * 1

_ALONE = Worker(index=0, count=1)

# Every function that kernels may call; the compiler registers them with Numba when it loads.
HELPERS: list[Callable[..., Any]] = []
_listeners: list[Callable[[], object]] = []
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked in the middle of a compilation would inherit locks that nobody releases.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class KernelError(RuntimeError):
    """A kernel gave up: an index failed a bounds check, or its team was closed."""


class Kernel:
    """A function ``(state, worker) -> None`` that runs as native code, without the GIL."""

    def __init__(self, function: Callable[[Any, Worker], None]) -> None:
        self.function = function
        self.state_type: type[Struct] = next(iter(function.__annotations__.values()))
        self._address = 0
        self.__doc__ = function.__doc__

    @property
    def address(self) -> int:
        """Where the native code lies, for `ops.call`. The first use loads or compiles it."""
        if not self._address:
            with _lock:
                if not self._address:
                    symbol, code = cache.read(self.function) or self._compile()
                    address = elf.link(symbol, code) or _link_by_llvm(symbol, code)
                    self._native = _Native(address)
                    self._address = address
        return self._address

    @property
    def is_compiled(self) -> bool:
        """Whether the kernel can run without being compiled first."""
        return bool(self._address) or cache.read(self.function) is not None

    def __call__(self, state: Struct, worker: Worker = _ALONE) -> None:
        """Run on the calling thread."""
        self.check(state)
        slot = _Slot()
        if self.address and self._native(slot, slot, state.address, worker.address):
            raise KernelError(f"kernel {self.function.__name__} failed")

    def check(self, state: Struct) -> None:
        """Refuse a state whose layout is not the one that the kernel was compiled for."""
        if not isinstance(state, self.state_type):
            raise TypeError(f"{self.function.__name__} takes a {self.state_type.__name__}")

    def _compile(self) -> tuple[str, bytes]:
        while _listeners:
            _listeners.pop()()
        from tabwise.jit.compiler import compile_kernel

        symbol, code = compile_kernel(self.function, self.state_type, HELPERS)
        cache.write(self.function, symbol, code)
        return symbol, code


def kernel(function: Callable[[Any, Worker], None]) -> Kernel:
    """Declare a kernel. The annotation of its first argument names its `Struct`."""
    return Kernel(function)


def helper(function: F) -> F:
    """Let kernels call ``function``. It is compiled into them, with no Python wrapper."""
    HELPERS.append(function)
    return function


@contextmanager
def on_compile(callback: Callable[[], object]) -> Iterator[None]:
    """Call ``callback`` once, before the first kernel that is not in the cache is compiled."""
    _listeners.append(callback)
    try:
        yield
    finally:
        if callback in _listeners:
            _listeners.remove(callback)


_engines: list[Any] = []  # An engine owns the memory of its code, so none is ever dropped.


def _link_by_llvm(symbol: str, code: bytes) -> int:
    """Load object code into this process and return the address of ``symbol``."""
    llvm = _llvm()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    # An engine for each kernel, because two kernels may both define a helper's symbol.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return int(engine.get_function_address(symbol))


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if sys.platform != "linux":
        # Elsewhere the C runtime's symbols are not all visible until Numba registers them.
        from numba.core.registry import cpu_target

        cpu_target.target_context.refresh()
    return llvm
