"""Grow one tree, leaf by leaf, without returning to Python.

The loop in `grow_tree` only calls steps over the state in `tabwise.boost.tree.state`: choose a
batch of splits, partition their rows, build the smaller children's histograms, and search all the
children.
"""

from dataclasses import dataclass

import numpy as np

from tabwise.boost.tree import categorical_splits, constraints
from tabwise.boost.tree.chunks import LOOKAHEAD
from tabwise.boost.tree.histograms import COLUMN_CELLS, SWEEP_LANES, build_columns
from tabwise.boost.tree.layout import PANEL_WIDTH, SlotLayout
from tabwise.boost.tree.level_order import PADDING
from tabwise.boost.tree.listed_histograms import build_listed
from tabwise.boost.tree.next_splits import choose
from tabwise.boost.tree.numeric_splits import (
    STRETCH,
    search_noisy,
    search_plain,
    search_short_vector,
    search_vector,
)
from tabwise.boost.tree.packing import CELL_ROWS
from tabwise.boost.tree.partition import apply_splits, make_partition
from tabwise.boost.tree.screening import make_block_bits
from tabwise.boost.tree.sketch import FEW_PLANES
from tabwise.boost.tree.splits import MAX_FAR_LEVELS, MAX_LEAVES, Split, empty_tree
from tabwise.boost.tree.state import GRADIENT, Constraints, Growth, Leaf, Limits, Node, Pair, Task
from tabwise.boost.tree.tasks import divide_rows, do_tasks, run_batch
from tabwise.jit import Kernel, Team, Worker, kernel, ops
from tabwise.jit.struct import aligned_zeros

POOL_BYTES = 2**29
_LINE_WORDS, _LINE_INTS = 8, 16
# Dividing a leaf by rows pays once it has about this many rows for each slot of the histogram.
_ROWS_PER_SLOT = 0.6
# In cycles: what a row costs in a histogram, besides one for each byte column, and what a listed
# entry and a searched slot cost.
_ROW_CYCLES, _ENTRY_CYCLES, _SLOT_CYCLES = 12, 4, 10
# A batch's barriers and serial choice take some hundreds of cycles for each thread. Each thread's
# work should be about ten times that. Any more would only waste trials.
_BATCH_CYCLES = 8_000
_FEWEST_THREADS_TO_BATCH = 3  # Two share one split well enough, and so need waste no trial.


@dataclass(frozen=True)
class Shape:
    """What holds for every tree of a fit."""

    max_leaves: int
    max_depth: int = MAX_LEAVES
    by_depth: bool = False
    monotone: np.ndarray | None = None
    interaction_sets: np.ndarray | None = None
    n_gradients: int = 1
    feature_noise: float = 0.0
    threshold_noise: float = 0.0
    fewest_thresholds: float = 0.0  # Of each feature, that the noise leaves on average.


class Grower:
    """Owns the state and scratch memory that all trees of a fit reuse."""

    def __init__(self, layout: SlotLayout, shape: Shape, team: Team, max_batch: int = 0) -> None:
        """Batches hold up to ``max_batch`` splits, or by default what keeps the team busy."""
        self._team = team
        self.state = state = _allocate(layout, shape, team.size, max_batch)
        store = layout.store
        state.choose_step, state.partition_step = choose.address, apply_splits.address
        state.tasks_step = do_tasks.address
        if len(store.columns):
            state.columns_step = build_columns.address
        if len(store.slot_start) > 1:
            state.listed_step = build_listed.address
        if store.features["is_categorical"][layout.special].any():
            state.levels_step = categorical_splits.search_levels.address
        if shape.monotone is None and shape.interaction_sets is None:
            state.constraints = Constraints()
            state.search_step = _choose_search(shape).address
            if not max_batch:  # Pages that stay untouched cost nothing.
                state.narrow = aligned_zeros(state.histograms.shape, np.int32)
        else:
            state.constraints = constraints.make_constraints(
                layout, shape.monotone, shape.interaction_sets, len(state.leaves)
            )
            state.search_step = constraints.search_constrained.address
            state.constrain_step = constraints.constrain_children.address
        is_level = store.features["is_categorical"][layout.feature_of_slot] > 0
        state.priority = np.where(is_level, np.int32(-1), layout.priority)
        state.features_on = np.ones(len(store.features), np.uint8)
        state.columns = np.arange(len(store.group_slot) - 1)
        state.listed_groups = np.arange(len(state.columns), len(layout.groups))

    def grow(self) -> None:
        """Grow ``state.tree`` from the entries, root totals, passes and limits now in the state."""
        self._reset()
        self._team.lead(grow_tree, self.state)

    def _reset(self) -> None:
        self.state.n_leaves = 0
        if self.state.constrain_step:
            constraints.reset_root(self.state.constraints)


@kernel
def grow_tree(growth: Growth, worker: Worker) -> None:
    while True:
        ops.call(growth.choose_step, growth, worker)
        if growth.n_leaves > 1:
            divide_rows(growth, worker)
        if growth.is_finished:
            return
        run_batch(growth, worker, 1, 1)


def _choose_search(shape: Shape) -> Kernel:
    if shape.n_gradients > 1:
        return search_vector if shape.n_gradients > FEW_PLANES else search_short_vector
    return search_noisy if shape.feature_noise or shape.threshold_noise else search_plain


def _allocate(layout: SlotLayout, shape: Shape, n_threads: int, max_batch: int) -> Growth:
    store, n_planes = layout.store, GRADIENT + shape.n_gradients
    width = (layout.n_slots // _LINE_INTS + 1) * _LINE_INTS
    entries_per_row = len(store.slot_rows) / max(store.n_rows, 1)
    row_cycles = _ROW_CYCLES + len(store.group_slot) - 1 + _ENTRY_CYCLES * entries_per_row
    batch_rows = np.inf if max_batch else n_threads**2 * _BATCH_CYCLES / row_cycles
    max_batch = max_batch or (shape.max_leaves if n_threads >= _FEWEST_THREADS_TO_BATCH else 1)
    # A leaf needs its histogram only while it is among as many best leaves as splits remain, and
    # that never holds for more than half of them. Trials may need as many again.
    n_held = shape.max_leaves // 2 * (1 + (max_batch > 1)) + 2
    pool_size = max(2, min(n_held, POOL_BYTES // (8 * n_planes * width)))
    max_batch = min(max_batch, pool_size // 2)
    n_leaves = shape.max_leaves * (1 + (max_batch > 1))
    n_finders = n_threads + 2 * max_batch
    by_rows_from = _ROWS_PER_SLOT * layout.n_slots / (1 + entries_per_row / 4)
    n_parts = n_threads - 1 if by_rows_from <= store.n_rows else 0
    n_listed = layout.n_slots - store.first_listed_slot
    most_levels = (store.features["n_codes"] * store.features["is_categorical"]).max()
    partition = make_partition(store, empty_tree(n_leaves), n_threads)
    partition.leaf_numbers = np.zeros(n_leaves, np.int64)

    def by_thread(dtype: type, *lengths: int) -> np.ndarray:
        return aligned_zeros((n_threads, *lengths), dtype)

    return Growth(
        layout=layout,
        partition=partition,
        tree=empty_tree(shape.max_leaves),
        limits=Limits(),
        block_bits=make_block_bits(
            int((layout.groups["stop"] - layout.groups["start"]).max(initial=0))
        ),
        max_leaves=shape.max_leaves,
        max_depth=shape.max_depth,
        by_depth=shape.by_depth,
        max_batch=max_batch,
        batch_rows=batch_rows,
        slot_rows=1 + _SLOT_CYCLES * layout.n_slots / row_cycles,
        feature_noise=shape.feature_noise,
        threshold_noise=shape.threshold_noise,
        fewest_thresholds=shape.fewest_thresholds,
        node_of_leaf=np.zeros(shape.max_leaves, np.int64),
        counts=np.zeros(shape.max_leaves, np.int64),
        nodes=Node.array(2 * n_leaves),
        split_of_trial=np.zeros(n_leaves, np.int64),
        leaves=Leaf.array(n_leaves),
        totals=np.zeros((n_leaves, n_planes)),
        candidates=Split.array(n_leaves),
        candidate_levels=np.zeros((n_leaves, MAX_FAR_LEVELS), np.int32),
        far_totals=np.zeros((n_leaves, n_planes)),
        histograms=aligned_zeros((pool_size + n_parts, n_planes, width), np.float64),
        pool_size=pool_size,
        free=np.zeros(pool_size, np.int64),
        pairs=Pair.array(2 * max_batch),
        by_rows_from=by_rows_from if n_parts else np.inf,
        best=aligned_zeros((n_finders, _LINE_WORDS), np.int64),
        best_levels=aligned_zeros((n_finders, 2, MAX_FAR_LEVELS), np.int32),
        tasks=aligned_zeros(n_threads, Task.dtype()),  # Each fills a cache line.
        chunk_rows=by_thread(np.int64, CELL_ROWS + 1 + 2 * LOOKAHEAD),
        chunk_addends=by_thread(np.int64, CELL_ROWS + 1),
        chunk_slots=by_thread(np.int32, CELL_ROWS + 1),
        cells=by_thread(np.int64, (PANEL_WIDTH + SWEEP_LANES) * COLUMN_CELLS),
        margins=by_thread(np.int64, COLUMN_CELLS),
        listed_cells=by_thread(np.int64, n_listed + _LINE_WORDS),
        workspace=by_thread(
            np.float64,
            categorical_splits.N_WORK_ROWS,
            (max(most_levels + PADDING, STRETCH) // _LINE_WORDS + 1) * _LINE_WORDS,
        ),
    )
