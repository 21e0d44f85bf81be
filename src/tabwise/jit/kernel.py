"""The `kernel` and `helper` decorators, and the loading of compiled code.

A kernel is compiled when it is first needed and kept on disk as plain object code. Numba is
imported only to compile: a later process loads that code with LLVM alone.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from tabwise.jit import cache
from tabwise.jit.fingerprint import fingerprint
from tabwise.jit.linking import ObjectCode, link
from tabwise.jit.struct import Struct
from tabwise.jit.worker import Worker

F = TypeVar("F", bound=Callable[..., Any])

# Numba's own convention: status = function(result slot, exception slot, *arguments).
# ctypes releases the GIL for the length of the call.
Native = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 4)
_Slot = ctypes.c_void_p * 1

ALONE = Worker(index=0, count=1)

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

    def __repr__(self) -> str:
        return f"<kernel {self.function.__module__}.{self.function.__name__}>"

    @functools.cached_property
    def fingerprint(self) -> str:
        """What names this kernel's code in the cache."""
        return fingerprint(self.function, self.state_type, HELPERS)

    @property
    def address(self) -> int:
        """Where the native code lies, for `ops.call`. The first use loads or compiles it."""
        if not self._address:
            with _lock:
                if not self._address:
                    code = cache.read(self.function, self.fingerprint) or self._compile()
                    address = link(self.function.__name__, code)
                    self._native = Native(address)
                    self._address = address
        return self._address

    @property
    def is_compiled(self) -> bool:
        """Whether the kernel can run without being compiled first."""
        return bool(self._address) or cache.read(self.function, self.fingerprint) is not None

    def __call__(self, state: Struct, worker: Worker = ALONE) -> None:
        """Run on the calling thread."""
        self.check(state)
        _, slot = self.address, _Slot()  # Asking for the address loads the code.
        if self._native(slot, slot, state.address, worker.address):
            raise KernelError(f"kernel {self.function.__name__} failed")

    def check(self, state: Struct) -> None:
        """Refuse a state whose layout is not the one that the kernel was compiled for."""
        if not isinstance(state, self.state_type):
            raise TypeError(f"{self.function.__name__} takes a {self.state_type.__name__}")

    def _compile(self) -> ObjectCode:
        while _listeners:
            _listeners.pop()()
        from tabwise.jit.compiler import compile_kernel

        code = compile_kernel(self.function, self.state_type, HELPERS)
        cache.write(self.function, self.fingerprint, code)
        return code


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
