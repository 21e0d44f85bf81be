"""Run two independent steps of a small fit at the same time.

A small table's trees cannot keep many threads busy, and much of a short run is Python, during which
the other threads would wait. Side by side, one step's kernels run during the other's Python.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from tabwise.boost.data.dataset import Dataset
from tabwise.boost.loop.rounds import Context
from tabwise.boost.settings import Settings
from tabwise.support.clock import Deadline, Stopwatch
from tabwise.table.batches import BatchedTable

A = TypeVar("A")
B = TypeVar("B")

# Threads share the trees of a larger table well, and two steps would need twice the memory.
_MOST_ROWS, _MOST_CELLS = 100_000, 4_000_000


@dataclass(frozen=True)
class _UntilCancelled(Deadline):
    cancelled: threading.Event = field(default_factory=threading.Event)

    @property
    def has_passed(self) -> bool:
        return self.cancelled.is_set()


def may_go_side_by_side(settings: Settings, data: Dataset, eval_metric: Any) -> bool:
    """A cluster, a GPU, a checkpoint and a time limit all need the steps in order, and a user's
    objective or metric may not bear threads."""
    metrics = eval_metric if isinstance(eval_metric, list | tuple) else [eval_metric]
    table, calls_users_code = data.table, any(map(callable, [settings.objective, *metrics]))
    is_small = table.n_rows <= _MOST_ROWS and table.n_rows * table.n_columns <= _MOST_CELLS
    is_local = data.share.is_whole and settings.device == "cpu"
    is_watched = settings.checkpoint is not None or settings.time_limit is not None
    is_read_afresh = isinstance(table, BatchedTable)
    return is_small and is_local and not (is_watched or is_read_afresh or calls_users_code)


def side_by_side(
    first: Callable[[Context], A], second: Callable[[Context], B], context: Context, n_busy: int = 1
) -> tuple[A, B]:
    """Each step gets half of the threads, unless the ``n_busy`` that one alone would keep busy are
    all that there are. The results are the same either way."""
    runtime = context.runtime
    if not context.may_go_side_by_side or runtime.n_threads <= n_busy:
        return first(context), second(context)
    halved = replace(runtime, n_threads=runtime.n_threads // 2, stopwatch=Stopwatch())
    deadline, rest = _UntilCancelled(), runtime.n_threads - halved.n_threads
    aside = replace(context, runtime=halved, verbose=0, deadline=deadline)
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(copy_context().run, second, aside)  # With the caller's `errstate`.
        try:
            found = first(replace(context, runtime=replace(runtime, n_threads=rest)))
            return found, later.result()
        except BaseException:  # So that Ctrl-C need not wait for the second step.
            deadline.cancelled.set()
            raise
