"""What the two kinds of histogram share: rows are added into packed cells (see
`tabwise.boost.tree.packing`), a chunk at a time, and cells are emptied into a histogram's planes.
"""

import numpy as np

from tabwise.boost.tree.layout import Group
from tabwise.boost.tree.packing import HEAVY, entry_addend, unpack
from tabwise.boost.tree.partition import ROW_MASK
from tabwise.boost.tree.state import COUNT, Growth, Pass
from tabwise.jit import Worker, helper

LOOKAHEAD = 32  # Rows that take a little longer to add than one takes to arrive from memory.


@helper
def load_chunk(
    growth: Growth, worker: Worker, index: int, skip: int, size: int, stride: int
) -> int:
    """List the rows, times ``stride``, and the addends of pass ``index``, for ``size`` of the
    leaf's rows from ``skip`` on. Its rows are counted through one shard after another."""
    rows, addends = growth.chunk_rows[worker.index], growth.chunk_addends[worker.index]
    leaf, n_rows = growth.pairs[growth.tasks[worker.index].pair].small, 0
    for shard in range(worker.count):
        span = growth.partition.spans[shard, leaf]
        start = min(span.start + skip, span.stop)
        entries = growth.partition.entries[span.buffer][start : min(start + size, span.stop)]
        skip -= start - span.start
        size -= len(entries)
        if index == 0:
            for i in range(len(entries)):
                rows[n_rows + i] = (entries[i] & ROW_MASK) * (stride & ROW_MASK)
                addends[n_rows + i] = entry_addend(entries[i])
            n_rows += len(entries)
        else:
            wanted, by_row = HEAVY * growth.passes[index].only_heavy, growth.addends[index - 1]
            for i in range(len(entries)):
                if entries[i] & wanted == wanted:
                    rows[n_rows] = (entries[i] & ROW_MASK) * stride
                    addends[n_rows] = by_row[entries[i] & ROW_MASK]
                    n_rows += 1
    return n_rows


@helper
def clear_planes(histogram: np.ndarray, start: int, stop: int) -> None:
    for plane in range(len(histogram)):
        sums = histogram[plane]
        for slot in range(start, stop):
            sums[slot] = 0.0


@helper
def empty_cells(
    cells: np.ndarray, histogram: np.ndarray, start: int, sweep: Pass, counts: bool, adds: bool
) -> None:
    """Move cells into the planes from slot ``start`` on: on top of what is there, if ``adds``."""
    count_plane = histogram[COUNT][start:]
    middle_plane, top_plane = (
        histogram[sweep.middle_plane][start:],
        histogram[sweep.top_plane][start:],
    )
    scale = sweep.scale
    for i in range(len(cells)):
        count, middle, top = unpack(cells[i])
        cells[i] = 0
        if adds:
            count_plane[i] += count if counts else 0.0
            middle_plane[i] += scale * middle
            top_plane[i] += scale * top
        else:  # These are the first digits.
            middle_plane[i], top_plane[i] = middle, top
            if counts:
                count_plane[i] = count


@helper
def accumulate_planes(runs: np.ndarray, group: Group, histogram: np.ndarray) -> None:
    """Turn a group's sums by slot into running sums."""
    for run in range(group.first_run, group.last_run):
        start, stop = runs[run, 0], runs[run, 1]
        # Each addition waits for the last, so two planes take no longer than one.
        for plane in range(0, len(histogram), 2):
            first, second = histogram[plane], histogram[min(plane + 1, len(histogram) - 1)]
            first_sum = second_sum = 0.0
            for slot in range(start, stop):
                first_sum, second_sum = first_sum + first[slot], second_sum + second[slot]
                first[slot], second[slot] = first_sum, second_sum
