"""Write and combine the planes of histograms, which are named by their places in the pool.

A tree whose sums are sure to fit keeps them **narrow**, as int32. That halves the memory that each
split goes through, which is most of the time on tables with few rows for their bins. The few slots
that are worth scoring are then widened to float64, into the leaf's `planes_of`.
"""

import numpy as np

from tabwise.boost.tree.layout import Group
from tabwise.boost.tree.packing import unpack, unpack_narrow
from tabwise.boost.tree.state import COUNT, Growth, planes_of
from tabwise.jit import helper


@helper
def clear_planes(growth: Growth, place: int, start: int, stop: int) -> None:
    for plane in range(growth.totals.shape[1]):
        if growth.is_narrow:
            _clear(growth.narrow[place, plane][start:stop])
        else:
            _clear(growth.histograms[place, plane][start:stop])


@helper
def _clear(sums: np.ndarray) -> None:
    for i in range(len(sums)):
        sums[i] = 0


@helper
def empty_cells(
    growth: Growth, cells: np.ndarray, place: int, start: int, index: int, adds: bool
) -> None:
    """Move the cells of pass ``index`` into the planes from slot ``start`` on: on top of what is
    there, if ``adds``."""
    sweep = growth.passes[index]
    if growth.is_narrow:  # All values then have just one digit.
        narrow = growth.narrow[place]
        counts, middles = narrow[COUNT][start:], narrow[sweep.middle_plane][start:]
        tops = narrow[sweep.top_plane][start:]
        for i in range(len(cells)):
            n_rows, first, second = unpack_narrow(cells[i])
            cells[i] = 0
            counts[i] = (0 if index else n_rows) + (counts[i] if adds or index else 0)
            middles[i] = first + (middles[i] if adds else 0)
            tops[i] = second + (tops[i] if adds else 0)
        return
    histogram = growth.histograms[place]
    count_plane, middle_plane = histogram[COUNT][start:], histogram[sweep.middle_plane][start:]
    top_plane, scale = histogram[sweep.top_plane][start:], sweep.scale
    for i in range(len(cells)):
        count, middle, top = unpack(cells[i])
        cells[i] = 0
        if adds:
            count_plane[i] += count if index == 0 else 0.0
            middle_plane[i] += scale * middle
            top_plane[i] += scale * top
        else:  # These are the first digits.
            middle_plane[i], top_plane[i] = middle, top
            if index == 0:
                count_plane[i] = count


@helper
def accumulate_planes(growth: Growth, place: int, group: Group) -> None:
    """Turn a group's sums by slot into running sums."""
    runs = growth.layout.runs
    for run in range(group.first_run, group.last_run):
        for plane in range(growth.totals.shape[1]):
            if growth.is_narrow:
                accumulate(growth.narrow[place, plane][runs[run, 0] : runs[run, 1]])
            else:
                accumulate(growth.histograms[place, plane][runs[run, 0] : runs[run, 1]])


@helper
def accumulate(sums: np.ndarray) -> None:
    """Make running sums, two at a time, so that only every other addition waits for the last."""
    running = sums[0]
    for i in range(1, len(sums) - 1, 2):
        first, both = sums[i], sums[i] + sums[i + 1]
        sums[i] = running + first
        sums[i + 1] = running = running + both
    if len(sums) & 1 == 0:
        sums[len(sums) - 1] += running


@helper
def add_planes(growth: Growth, target: int, source: int, group: Group, subtracts: bool) -> None:
    for plane in range(growth.totals.shape[1]):
        if growth.is_narrow:
            _add(growth.narrow[target, plane], growth.narrow[source, plane], group, subtracts)
        else:
            wide = growth.histograms
            _add(wide[target, plane], wide[source, plane], group, subtracts)


@helper
def _add(sums: np.ndarray, others: np.ndarray, group: Group, subtracts: bool) -> None:
    for slot in range(group.start, group.stop):
        sums[slot] += -others[slot] if subtracts else others[slot]


@helper
def widen(growth: Growth, leaf: int, start: int, stop: int) -> None:
    for plane in range(growth.totals.shape[1] * growth.is_narrow):
        narrow = growth.narrow[growth.leaves[leaf].histogram, plane]
        wide = planes_of(growth, leaf)[plane]
        for slot in range(start, stop):
            wide[slot] = np.int32(narrow[slot])


@helper
def count_at(growth: Growth, leaf: int, slot: int) -> float:
    place = growth.leaves[leaf].histogram
    if growth.is_narrow:
        return float(growth.narrow[place, COUNT, slot])
    return growth.histograms[place, COUNT, slot]
