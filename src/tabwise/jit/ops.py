"""Machine operations that kernels may use and Python cannot express.

These functions only declare the operations: `tabwise.jit.intrinsics` gives each one's LLVM form.
"""

from typing import Any, NoReturn, TypeVar

import numpy as np

from tabwise.jit.struct import Struct
from tabwise.jit.worker import Worker

Real = TypeVar("Real", float, np.float32)


def _kernels_only() -> NoReturn:
    raise NotImplementedError("this operation exists only inside a kernel")


def prefetch(array: np.ndarray, index: int) -> None:
    """Start fetching ``array[index]`` into the second-level cache. Any index is safe."""
    _kernels_only()


def prefetch_near(array: np.ndarray, index: int) -> None:
    """As `prefetch`, but into the first-level cache: for data that is needed within moments."""
    _kernels_only()


def load(address: int, dtype: type) -> Any:
    """Read one number of NumPy type ``dtype`` from memory. Never bounds-checked."""
    _kernels_only()


def load_word(array: np.ndarray, index: int) -> int:
    """Eight bytes from ``array[index]`` on, the first lowest. Only that first is bounds-checked."""
    _kernels_only()


def multiply_add(first: Real, second: Real, addend: Real) -> Real:
    """``first * second + addend``, in one step if the CPU can. Its last bit so varies by CPU."""
    _kernels_only()


def choose(condition: bool, chosen: int, otherwise: int) -> int:
    """``chosen if condition else otherwise``, which LLVM may not turn back into a branch."""
    _kernels_only()


def lowest_bit(word: int) -> int:
    """The position of the lowest set bit of an int64, or 64 if it has none."""
    _kernels_only()


def count_bits(word: int) -> int:
    """How many bits of an int64 are set."""
    _kernels_only()


def float_bits(value: float | np.float32) -> int:
    """The bits of a float64, or of a float32, as an integer."""
    _kernels_only()


def bits_float(bits: int) -> float:
    """The float64 with these bits."""
    _kernels_only()


def bits_single(bits: int) -> np.float32:
    """The float32 with the low half of these bits."""
    _kernels_only()


def atomic_add(array: np.ndarray, index: int, amount: int) -> int:
    """Add to an int64 that threads share, and return its earlier value."""
    _kernels_only()


def atomic_load(array: np.ndarray, index: int) -> int:
    """Read a shared int64, and see all that its writer had written before it."""
    _kernels_only()


def atomic_replace(array: np.ndarray, index: int, expected: int, value: int) -> bool:
    """Set a shared int64 to ``value`` if it is ``expected``, and return whether it was."""
    _kernels_only()


def address_of(state: Struct) -> int:
    """What `Struct.address` is in Python."""
    _kernels_only()


def call(address: int, state: Struct | int, worker: Worker) -> None:
    """Run the kernel at ``address`` (see `Kernel.address`) on a state, or a state's address."""
    _kernels_only()


def pause() -> None:
    """Tell the CPU that this is a waiting loop."""
    _kernels_only()


def yield_thread() -> None:
    """Offer the core to another thread."""
    _kernels_only()


def sleep_while(array: np.ndarray, index: int, value: int) -> None:
    """Sleep if a shared int64 has this value: until `wake`, or for a millisecond at most."""
    _kernels_only()


def wake(array: np.ndarray, index: int) -> None:
    """Rouse the threads that sleep on a shared int64."""
    _kernels_only()


def microseconds() -> int:
    """A steady clock. It stands at zero on systems where `wake` does nothing."""
    _kernels_only()
