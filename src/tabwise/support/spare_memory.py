"""Memory that is used again for each of many large, short-lived messages.

Dask has its workers' allocator return freed memory to the system at once. Each page of a new array
then costs a fault, which takes several times as long as filling it.
"""

import weakref
from collections.abc import Callable

import numpy as np

_FEWEST_BYTES = 2**15  # The allocator itself keeps smaller blocks.
_MOST_BYTES = 2**26  # Larger messages are rare, and not worth holding on to.


class SpareMemory:
    """Lends one block, and lends it again once nothing refers to the last loan."""

    def __init__(self) -> None:
        self._block = np.empty(0, np.uint8)
        self._loan: Callable[[], object] = lambda: None

    def take(self, n_bytes: int) -> memoryview:
        """Aligned for any array, and not cleared."""
        if not _FEWEST_BYTES <= n_bytes <= _MOST_BYTES:
            return np.empty(n_bytes, np.uint8).data
        if self._loan() is not None or len(self._block) < n_bytes:
            self._block = np.empty(n_bytes, np.uint8)
        loan = self._block[:n_bytes]
        self._loan = weakref.ref(loan)  # Whatever is made from the view below keeps it alive.
        return loan.data
