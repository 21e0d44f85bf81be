"""Sum the listed features' part of a histogram. Its time follows the non-zeros and the slots."""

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
    start, stop = layout.groups[groups[0]].start, layout.groups[groups[len(groups) - 1]].stop
    # A cell that may fill up is emptied on the spot, onto planes that must then start at zero.
    is_small = task.last_row - task.first_row < CELL_ROWS
    if not is_small:
        clear_planes(growth, place, start, stop)
    for index in range(growth.n_passes):
        sweep, n_added = growth.passes[index], 0
        for skip in range(task.first_row, task.last_row, CELL_ROWS):
            size = min(CELL_ROWS, task.last_row - skip)
            n_loaded = load_chunk(growth, worker, index, skip, size, max(layout.row_width, 1))
            _add_listed_rows(growth, worker, n_loaded, start - base, stop - base, index)
            n_added += n_loaded
        adds = not is_small or sweep.only_heavy > 0
        if n_added > 0 or not adds:
            own = cells[start - base : stop - base]
            empty_cells(growth, own, place, start, index, adds)
    for j in range(len(groups)):
        accumulate_planes(growth, place, layout.groups[groups[j]])


@helper
def _add_listed_rows(
    growth: Growth, worker: Worker, n_rows: int, start: int, stop: int, index: int
) -> None:
    rows, addends = growth.chunk_rows[worker.index], growth.chunk_addends[worker.index]
    layout, cells = growth.layout, growth.listed_cells[worker.index]
    place = growth.tasks[worker.index].place
    row_start, row_slots, base = layout.row_start, layout.row_slots, layout.store.first_listed_slot
    last_row, width = layout.store.n_rows - 1, layout.row_width
    for i in range(n_rows):
        if width:
            first, last = rows[i], rows[i] + width
            ops.prefetch(row_slots, rows[i + LOOKAHEAD])
        else:
            first, last = row_start[rows[i]], row_start[rows[i] + 1]
            # A row's slots can be fetched only once its start has arrived.
            ops.prefetch(row_start, rows[i + LOOKAHEAD])
            soon = min(rows[i + LOOKAHEAD // 2], last_row)  # Past the chunk, it may be anything.
            ops.prefetch(row_slots, row_start[soon])
            ops.prefetch(row_slots, row_start[soon + 1] - 1)
        addend = addends[i] | 1  # Every pass counts its rows, to notice a full cell.
        for k in range(first, last):
            slot = row_slots[k]
            if start <= slot < stop:
                cells[slot] = cell = cells[slot] + addend
                if cell & CELL_ROWS == CELL_ROWS:
                    empty_cells(growth, cells[slot : slot + 1], place, base + slot, index, True)
