"""Sum the listed features' part of a histogram. Its time follows the non-zeros and the slots."""

import numpy as np

from tabwise.boost.tree.chunks import LOOKAHEAD, load_chunk
from tabwise.boost.tree.packing import CELL_ROWS
from tabwise.boost.tree.planes import accumulate_planes, clear_planes, empty_cells
from tabwise.boost.tree.state import Growth, groups_of
from tabwise.jit import Worker, helper, kernel, ops


@kernel
def build_listed(growth: Growth, worker: Worker) -> None:
    layout, task = growth.layout, growth.tasks[worker.index]
    groups, place = groups_of(growth, task), task.place
    base, cells = layout.store.first_listed_slot, growth.listed_cells[worker.index]
    start, stop = _own_slots(growth, worker)
    # A cell that may fill up is emptied on the spot, onto planes that must then start at zero.
    is_small = task.last_row - task.first_row < CELL_ROWS
    if not is_small:
        clear_planes(growth, place, base + start, base + stop)
    for index in range(growth.n_passes):
        sweep, n_added = growth.passes[index], 0
        for skip in range(task.first_row, task.last_row, CELL_ROWS):
            size = min(CELL_ROWS, task.last_row - skip)
            n_loaded = load_chunk(growth, worker, index, skip, size, max(layout.row_width, 1))
            if layout.row_width:
                _add_padded_rows(growth, worker, n_loaded, index)
            else:
                _add_listed_rows(growth, worker, n_loaded, index)
            n_added += n_loaded
        adds = not is_small or sweep.only_heavy > 0
        if n_added > 0 or not adds:
            empty_cells(growth, cells[start:stop], place, base + start, index, adds)
    for j in range(len(groups)):
        accumulate_planes(growth, place, layout.groups[groups[j]])


@helper
def _add_listed_rows(growth: Growth, worker: Worker, n_rows: int, index: int) -> None:
    rows, addends = growth.chunk_rows[worker.index], growth.chunk_addends[worker.index]
    row_start, row_slots = growth.layout.row_start, growth.layout.row_slots
    cells, last_row = growth.listed_cells[worker.index], growth.layout.store.n_rows - 1
    start, stop = _own_slots(growth, worker)
    for i in range(n_rows):
        # A row's slots can be fetched only once its start has arrived.
        ops.prefetch(row_start, rows[i + LOOKAHEAD])
        soon = min(rows[i + LOOKAHEAD // 2], last_row)  # Past the chunk, it may be anything.
        ops.prefetch(row_slots, row_start[soon])
        ops.prefetch(row_slots, row_start[soon + 1] - 1)
        for k in range(row_start[rows[i]], row_start[rows[i] + 1]):
            if start <= row_slots[k] < stop and _add(cells, row_slots[k], addends[i]):
                _empty_full_cell(growth, worker, row_slots[k], index)


@helper
def _add_padded_rows(growth: Growth, worker: Worker, n_rows: int, index: int) -> None:
    """The slots are gathered first, so that no addition waits for an earlier one's address."""
    rows, addends = growth.chunk_rows[worker.index], growth.chunk_addends[worker.index]
    cells, slots = growth.listed_cells[worker.index], growth.chunk_slots[worker.index]
    start, stop = _own_slots(growth, worker)
    for k in range(growth.layout.row_width):
        row_slots = growth.layout.row_slots[k:]
        for i in range(n_rows):
            ops.prefetch(row_slots, rows[i + LOOKAHEAD])
            slots[i] = row_slots[rows[i]]
        for i in range(n_rows):
            if start <= slots[i] < stop and _add(cells, slots[i], addends[i]):
                _empty_full_cell(growth, worker, slots[i], index)


@helper
def _own_slots(growth: Growth, worker: Worker) -> tuple[int, int]:
    """The start and stop of the task's slots, counted from the first listed one."""
    groups, base = (
        groups_of(growth, growth.tasks[worker.index]),
        growth.layout.store.first_listed_slot,
    )
    first, last = growth.layout.groups[groups[0]], growth.layout.groups[groups[len(groups) - 1]]
    return first.start - base, last.stop - base


@helper
def _add(cells: np.ndarray, slot: int, addend: int) -> bool:
    """Return whether the cell is now full."""
    cells[slot] = cell = cells[slot] + addend
    return cell & CELL_ROWS == CELL_ROWS


@helper
def _empty_full_cell(growth: Growth, worker: Worker, slot: int, index: int) -> None:
    cell, place = (
        growth.listed_cells[worker.index][slot : slot + 1],
        growth.tasks[worker.index].place,
    )
    empty_cells(growth, cell, place, growth.layout.store.first_listed_slot + slot, index, True)
