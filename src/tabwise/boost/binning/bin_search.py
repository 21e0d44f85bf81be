"""Find a value's bin in about two steps, where a binary search would take eight.

A feature's range is divided into equal cells, and a table gives the first bin that each cell can
hold. A short binary search does the rest, so the answer is exact however the edges are spread.
"""

import numpy as np

from tabwise.boost.data.segments import starts, stretches
from tabwise.jit import Struct, helper
from tabwise.jit.struct import Doubles, Ints, Longs

_CELLS_PER_EDGE = 4  # Then no cell of a normal column holds two edges.
_FEWEST_EDGES = 16  # Fewer are searched directly.
_MOST_CELLS = 4096


class Grid(Struct):
    """All arrays but ``first_bin`` are by feature."""

    low: Doubles
    scale: Doubles
    n_candidates: Longs  # The most bins that one cell touches.
    cell_start: Longs
    first_bin: Ints


def make_grid(edges: np.ndarray, edge_start: np.ndarray) -> Grid:
    n_edges = np.diff(edge_start)
    has_grid = n_edges >= _FEWEST_EDGES
    cell_start = starts(np.where(has_grid, np.minimum(_CELLS_PER_EDGE * n_edges, _MOST_CELLS), 1))
    grid = Grid(
        low=np.zeros(len(n_edges)),
        scale=np.zeros(len(n_edges)),
        n_candidates=n_edges + 1,
        cell_start=cell_start,
        first_bin=np.zeros(cell_start[-1], np.int32),
    )
    features, n_cells = np.flatnonzero(has_grid), np.diff(cell_start)
    with np.errstate(all="ignore"):
        # The outermost edges may lie beside an outlier, or be infinite.
        low = edges[edge_start[features] + 1]
        scale = n_cells[features] / (edges[edge_start[features + 1] - 2] - low)
        is_usable = (scale > 0) & (scale < np.inf)
        features = features[is_usable]
        grid.low[features], grid.scale[features] = low[is_usable], scale[is_usable]
        owners = np.repeat(features, n_edges[features])
        own = edges[stretches(edge_start[features], n_edges[features])]
        cells = np.clip((own - grid.low[owners]) * grid.scale[owners], 0, n_cells[owners] - 1)
    counts = np.bincount(cell_start[owners] + cells.astype(np.intp), minlength=cell_start[-1])
    most, n_before = np.maximum.reduceat(counts, cell_start[:-1]), starts(counts)
    grid.n_candidates[features] = most[features] + 1
    n_below = n_before[:-1] - np.repeat(n_before[cell_start[:-1]], n_cells)
    grid.first_bin[:] = np.minimum(n_below, np.repeat(n_edges - most, n_cells))
    return grid


@helper
def find_bins(
    grid: Grid, feature: int, edges: np.ndarray, values: np.ndarray, found: np.ndarray
) -> None:
    """For each value, count the feature's ``edges`` that are below it."""
    first_bin = grid.first_bin[grid.cell_start[feature] : grid.cell_start[feature + 1]]
    low, scale, last_cell = grid.low[feature], grid.scale[feature], float(len(first_bin) - 1)
    for i in range(len(values)):
        cell = (values[i] - low) * scale
        found[i] = first_bin[int(min(cell, last_cell)) if cell > 0 else 0]
    # All values take each step together: no branch to mispredict, and no load waits on another.
    n_candidates = grid.n_candidates[feature]
    while n_candidates > 1:
        half = n_candidates >> 1
        for i in range(len(values)):
            found[i] += half * (edges[found[i] + half - 1] < values[i])
        n_candidates -= half
