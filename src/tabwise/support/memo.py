"""Keep the latest few results of a costly step."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Memo(Generic[T]):
    """Unlike `functools.lru_cache`, it is told the key, so a step may take arrays and threads.

    Two threads that ask for one key at once may both compute it.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._results: dict[Hashable, T] = {}  # The one used last comes last.

    def get(
        self, key: Hashable, compute: Callable[[], T], may_keep: Callable[[], bool] = lambda: True
    ) -> T:
        result = self._results.pop(key, None)
        if result is None:
            result = compute()
            if not may_keep():
                return result
        self._results[key] = result
        for stale in list(self._results)[: max(0, len(self._results) - self._size)]:
            self._results.pop(stale, None)
        return result
