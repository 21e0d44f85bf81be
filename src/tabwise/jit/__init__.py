"""Compiled kernels: how they are declared, what they can say, and the threads that run them.

A kernel is a Python function ``(state, worker) -> None`` that Numba compiles to one native
function. Its state is a `Struct` of numbers and arrays, so every kernel has one signature and
one calling convention, and can be run from Python, by a `Team`, or by another kernel.
"""

from tabwise.jit.kernel import Kernel, helper, kernel, on_compile
from tabwise.jit.program import Program, side_by_side
from tabwise.jit.struct import Struct
from tabwise.jit.team import Team, count_threads, fan_out, share
from tabwise.jit.worker import Worker

__all__ = [
    "Kernel",
    "Program",
    "Struct",
    "Team",
    "Worker",
    "count_threads",
    "fan_out",
    "helper",
    "kernel",
    "on_compile",
    "share",
    "side_by_side",
]
