"""A `Device` that runs kernels as plain Python, on the threads of Numba's CUDA simulator.

It is for tests on a few dozen rows. Kernels see the very bytes that a GPU would
get. Unlike a GPU, it refuses an index out of bounds and an address that is not the device's own.
"""

import sys
import threading
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.simulator.kernel import FakeCUDAKernel

from tabwise.boost.cuda.device import DeviceKernel, Geometry, state_type
from tabwise.boost.cuda.porting import Porter
from tabwise.jit import Struct
from tabwise.jit.struct import Layout

_LITTER = 0x5B  # Fills new memory, so that nothing can rely on zeros.
_POLL_SECONDS = 1e-5
_ONE_LAUNCH = threading.Lock()


class _Array:
    """A struct's array as kernels see it: integers are read as int64, and no index is negative."""

    def __init__(self, values: np.ndarray) -> None:
        self._values, self._is_integer = values, values.dtype.kind in "iu"
        self.shape = values.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        item = self._values[_checked(index)]
        if type(item) is np.ndarray:
            return _Array(item)
        return np.int64(item) if self._is_integer else item

    def __setitem__(self, index: Any, value: Any) -> None:
        self._values[_checked(index)] = value


def _checked(index: Any) -> Any:
    kind = type(index)
    if (min(index) if kind is tuple else index.start or 0 if kind is slice else index) < 0:
        raise IndexError(f"the index {index} is negative")
    return index


_shared_arrays: dict[tuple[int, int], _Array] = {}  # Of one launch, by block and line of source.


def _shared_array(shape: Any, dtype: type) -> _Array:
    """The simulator's own can give two threads of a block different arrays, if both ask at once."""
    block = cuda.blockIdx.x
    fresh = _Array(np.full(shape, _LITTER, dtype))
    return _shared_arrays.setdefault((block, sys._getframe(1).f_lineno), fresh)


def _float_bits(value: float) -> np.int64:
    number = np.asarray(value)
    return np.int64(number.view(f"i{number.itemsize}"))


class _Cuda:
    """During a launch, the simulator puts its own module in the place of this module's `cuda`."""

    shared = SimpleNamespace(array=_shared_array)

    def __getattr__(self, name: str) -> Any:
        return getattr(cuda, name)


_port = Porter(
    lambda function: function,
    {
        "cuda": _Cuda(),
        "ops": SimpleNamespace(
            float_bits=_float_bits,
            bits_single=lambda bits: np.int64(bits).astype(np.int32).view(np.float32),
            bits_float=lambda bits: np.int64(bits).view(np.float64),
        ),
    },
)


def _calm_polling(thread: Any) -> None:
    """The simulator asks without a pause whether a thread lives, which starves it of the GIL."""
    own: Any = weakref.proxy(thread)
    thread.is_alive = lambda: own.join(_POLL_SECONDS) or threading.Thread.is_alive(own)


class _Memory:
    def __init__(self, n_bytes: int) -> None:
        self.content = np.full(n_bytes, _LITTER, np.uint8)
        self.address = self.content.ctypes.data


class Simulator:
    name = "Numba's CUDA simulator"

    def __init__(self) -> None:
        # Small, so that even a few rows take several threads, blocks and chunks.
        self.geometry = Geometry(
            block_threads=4, n_blocks=2, chunk_rows=16, stretch_slots=8, n_copies=3
        )
        self._allocated: weakref.WeakSet[_Memory] = weakref.WeakSet()

    def allocate(self, n_bytes: int) -> _Memory:
        self._allocated.add(memory := _Memory(n_bytes))
        return memory

    def upload(self, address: int, array: np.ndarray) -> None:
        self._bytes(address, array.nbytes)[:] = array.reshape(-1).view(np.uint8)

    def download(self, address: int, array: np.ndarray) -> None:
        array.reshape(-1).view(np.uint8)[:] = self._bytes(address, array.nbytes)

    def launch(self, kernel: DeviceKernel, n_blocks: int, state_address: int) -> None:
        body, state = _port(kernel), self._struct(state_type(kernel), state_address)

        def entry() -> None:
            _calm_polling(threading.current_thread())
            with np.errstate(all="ignore"):
                body(state, SimpleNamespace(index=cuda.grid(1), count=cuda.gridsize(1)))

        with _ONE_LAUNCH:
            try:
                FakeCUDAKernel(entry, device=False)[n_blocks, self.geometry.block_threads]()
            finally:
                _shared_arrays.clear()

    def _bytes(self, address: int, n_bytes: int) -> np.ndarray:
        if n_bytes == 0:
            return np.empty(0, np.uint8)
        for memory in self._allocated:
            if 0 <= (start := address - memory.address) <= len(memory.content) - n_bytes:
                return memory.content[start : start + n_bytes]
        raise ValueError(f"{n_bytes} bytes at {address:#x} are not in the device's memory")

    def _struct(self, kind: type[Struct], address: int) -> SimpleNamespace:
        words = self._bytes(address, 8 * kind.n_words).view(np.int64)
        values: dict[str, Any] = {}
        for name, field in kind.fields.items():
            word = words[field.word]
            if isinstance(field.kind, Layout):
                shape = words[field.word + 1 :][: field.kind.ndim]
                values[name] = self._array(field.kind.element, int(word), shape)
            elif field.kind in (int, float):
                values[name] = word.view(field.kind)
            elif word:
                values[name] = self._struct(field.kind, int(word))
        return SimpleNamespace(**values)

    def _array(self, element: type, address: int, shape: np.ndarray) -> _Array:
        dtype = np.dtype((np.record, element.dtype()) if issubclass(element, Struct) else element)
        content = self._bytes(address, int(shape.prod()) * dtype.itemsize)
        return _Array(content.view(dtype).reshape(shape))
