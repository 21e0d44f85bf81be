"""Sum the byte columns' part of a histogram. Most of a fit's time is spent here.

A **sweep** adds a chunk of rows to the cells of a few columns, each of which has a **lane** of 256
cells. It reads a row's codes as two words. Where a tree may use only a few of a panel's columns,
it reads those one by one instead.
"""

import numpy as np

from tabwise.boost.binning.joint_codes import take_margins
from tabwise.boost.tree.chunks import LOOKAHEAD, load_chunk
from tabwise.boost.tree.layout import Group
from tabwise.boost.tree.packing import CELL_ROWS
from tabwise.boost.tree.planes import accumulate, accumulate_planes, clear_planes, empty_cells
from tabwise.boost.tree.state import Growth, groups_of
from tabwise.jit import Worker, helper, kernel, ops

COLUMN_CELLS = 256
SWEEP_LANES = 14  # Their cells, 2 KB each, must fit a 32 KB L1 cache.
_WORD = 8
_NEAR = 12  # Rows that take as long to add as one takes to come from L2, with all that waits.
# A large leaf's cells are seldom near full, so they are emptied only once one has this many rows.
_CROWDED = 512
_CHUNK_ROWS = CELL_ROWS + 1 - _CROWDED


@kernel
def build_columns(growth: Growth, worker: Worker) -> None:
    """The task's columns lie in one panel."""
    layout, task = growth.layout, growth.tasks[worker.index]
    columns, place = groups_of(growth, task), task.place
    store, starts = layout.store, layout.store.digit_start
    span = columns[len(columns) - 1] - columns[0] + 1
    by_words = 2 * len(columns) >= span  # A code read by itself costs as much as two from a word.
    n_lanes = span if by_words else len(columns)
    width = _divide_up(n_lanes, _divide_up(n_lanes, SWEEP_LANES))
    width += width & 1
    # In a small leaf even running sums fit a cell, and one addition then serves all three planes.
    is_small = task.last_row - task.first_row <= CELL_ROWS
    chunk_rows = CELL_ROWS if is_small else _CHUNK_ROWS
    for j in range(len(columns) * (not is_small)):
        clear_planes(growth, place, layout.groups[columns[j]].start, layout.groups[columns[j]].stop)
    for index in range(growth.n_passes):
        adds = not is_small or growth.passes[index].only_heavy > 0
        for skip in range(task.first_row, max(task.last_row, task.first_row + 1), chunk_rows):
            size = min(chunk_rows, task.last_row - skip)
            n_rows = load_chunk(growth, worker, index, skip, size, layout.panels.shape[2])
            is_last, first = skip + chunk_rows >= task.last_row, 0
            while first < len(columns) and (n_rows or not adds or (is_last and not is_small)):
                last, first_lane = first, _lane(columns, first, by_words)
                while last < len(columns) and _lane(columns, last, by_words) < first_lane + width:
                    last += 1
                # A small leaf's sweeps leave their cells empty, and so can all use the same ones.
                cells = growth.cells[worker.index][first_lane * COLUMN_CELLS * (not is_small) :]
                if by_words:
                    _add_words(growth, worker, columns[first:last], cells, n_rows)
                else:
                    _add_bytes(growth, worker, columns[first:last], cells, n_rows)
                for j in range(first, last):
                    group, lane = layout.groups[columns[j]], _lane(columns, j, by_words)
                    own = cells[(lane - first_lane) * COLUMN_CELLS :]
                    digits = store.digits[starts[columns[j]] : starts[columns[j] + 1]]
                    if len(digits) > 1:
                        take_margins(own, digits, growth.margins[worker.index])
                        own = growth.margins[worker.index]
                    own = own[: group.stop - group.start]
                    own[0] = 0  # No split needs the default bin's sums.
                    if is_small:
                        _accumulate_cells(layout.runs, group, own)
                    if is_last or len(digits) > 1 or _is_crowded(own):
                        empty_cells(growth, own, place, group.start, index, adds)
                first = last
    for j in range(len(columns) * (not is_small)):
        accumulate_planes(growth, place, layout.groups[columns[j]])


@helper
def _divide_up(total: int, parts: int) -> int:
    return (total + parts - 1) // parts


@helper
def _lane(columns: np.ndarray, j: int, by_words: bool) -> int:
    return columns[j] - columns[0] if by_words else j


@helper
def _codes_from(growth: Growth, column: int) -> np.ndarray:
    """The codes from this column's in the first row on."""
    group, (_, n_rows, stride) = growth.layout.groups[column], growth.layout.panels.shape
    return growth.layout.panel_bytes[group.panel * n_rows * stride + group.position :]


@helper
def _add_words(
    growth: Growth, worker: Worker, columns: np.ndarray, cells: np.ndarray, n_rows: int
) -> None:
    rows, addends = growth.chunk_rows[worker.index], growth.chunk_addends[worker.index]
    codes = _codes_from(growth, columns[0])
    # The columns that the tree may not use are masked, and so add to their default bin.
    low_mask = high_mask = n_lanes = 0
    for j in range(len(columns)):
        lane = columns[j] - columns[0]
        low_mask |= 255 << 8 * lane if lane < _WORD else 0
        high_mask |= 255 << 8 * (lane - _WORD) if lane >= _WORD else 0
        n_lanes = lane + 1
    for i in range(min(n_rows, LOOKAHEAD)):
        ops.prefetch(codes, rows[i])
    # Codes are read a row early. All addresses are then known before the additions begin, and the
    # CPU need not guess whether two rows share a cell. A wrong guess costs it dozens of cycles.
    rows[n_rows] = 0
    next_low, next_high = ops.load_word(codes, rows[0]), ops.load_word(codes, rows[0] + _WORD)
    for i in range(n_rows):
        soon = rows[i + LOOKAHEAD]
        ops.prefetch(codes, soon)
        ops.prefetch(codes, soon + 2 * _WORD - 1)  # The words may reach into the next cache line.
        ops.prefetch_near(codes, rows[i + _NEAR])
        low, high, addend, row = next_low & low_mask, next_high & high_mask, addends[i], rows[i + 1]
        next_low, next_high = ops.load_word(codes, row), ops.load_word(codes, row + _WORD)
        # The constant bound lets LLVM unroll this, with each lane's cells at a fixed offset.
        for j in range(0, SWEEP_LANES, 2):
            if j >= n_lanes:
                break
            two = (low if j < _WORD else high) >> 8 * (j % _WORD)
            cells[j * COLUMN_CELLS + (two & 255)] += addend
            cells[(j + 1) * COLUMN_CELLS + (two >> 8 & 255)] += addend


@helper
def _add_bytes(
    growth: Growth, worker: Worker, columns: np.ndarray, cells: np.ndarray, n_rows: int
) -> None:
    rows, addends = growth.chunk_rows[worker.index], growth.chunk_addends[worker.index]
    first = columns[0]
    codes = _codes_from(growth, first)
    for i in range(n_rows):
        ops.prefetch(codes, rows[i + LOOKAHEAD])
        row, addend = rows[i] - first, addends[i]
        for j in range(SWEEP_LANES):
            if j >= len(columns):
                break
            cells[j * COLUMN_CELLS + codes[row + columns[j]]] += addend


@helper
def _is_crowded(cells: np.ndarray) -> bool:
    bits = 0
    for i in range(len(cells)):
        bits |= cells[i]
    return bits & CELL_ROWS >= _CROWDED


@helper
def _accumulate_cells(runs: np.ndarray, group: Group, cells: np.ndarray) -> None:
    for run in range(group.first_run, group.last_run):
        accumulate(cells[runs[run, 0] - group.start : runs[run, 1] - group.start])
