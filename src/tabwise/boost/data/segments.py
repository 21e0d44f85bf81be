"""Consecutive stretches of one array: blocks of rows, and lists of different lengths."""

import numpy as np

from tabwise.jit import Worker, helper

# The rows that a kernel takes at a time: enough to stream from memory, and few enough to balance
# a small table between threads.
BLOCK = 1024
# On a large table a thread's blocks lie in runs of up to this many. Otherwise each core's
# prefetcher would fetch the lines of its neighbours. A thread still has several runs, so that a
# sorted table divides evenly.
LONGEST_RUN, _FEWEST_RUNS = 32, 8


@helper
def block_start(turn: int, n_rows: int, worker: Worker) -> int:
    """The first row of the block that a worker takes in place of the one at row ``turn``.

    Threads count their turns as if blocks were dealt out one by one. This only exchanges whole
    blocks among them, so each keeps its number of rows, and meets them in rising order.
    """
    lap = worker.count * BLOCK
    run = min(LONGEST_RUN, n_rows // (lap * _FEWEST_RUNS))
    if run < 2:
        return turn
    first = turn - turn % (run * lap)
    if first + run * lap > n_rows:
        return turn
    return first + (worker.index * run + (turn - first) // lap) * BLOCK


def starts(lengths: np.ndarray) -> np.ndarray:
    """Where consecutive segments of these lengths begin, and where the last one ends."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def stretches(first: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate ``range(f, f + n)`` for each first ``f`` and length ``n``."""
    bounds = starts(lengths)
    return np.repeat(first - bounds[:-1], lengths) + np.arange(bounds[-1])
