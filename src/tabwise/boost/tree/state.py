"""The state of a growing tree, which the steps of `tabwise.boost.tree.grower` read and advance.

All sums are whole numbers of fixed-point units, held as int32 or as float64 below 2**53. Adding
them is therefore exact, and neither its order nor the number of threads can matter.
"""

from typing import Annotated

import numpy as np

from tabwise.boost.data.randomness import mixed_bits, quick_uniform
from tabwise.boost.tree.layout import SlotLayout
from tabwise.boost.tree.shards import Partition
from tabwise.boost.tree.splits import Splits, Tree
from tabwise.jit import Struct, helper
from tabwise.jit.struct import Bytes2, Doubles2, Doubles3, Ints, Ints2, Layout, Longs, Longs2

# The planes of a histogram. A tree with vector leaves has several gradient planes.
COUNT, HESSIAN, GRADIENT = 0, 1, 2

# A split's key is the high bits of its gain, then its priority. Positive floats sort like
# integers, so the best split is an integer maximum: that vectorises, and has no ties.
PRIORITY_BITS = 31
PRIORITY_MASK = 2**PRIORITY_BITS - 1


class Leaf(Struct):
    """A leaf of the tree of trials: see `tabwise.boost.tree.next_splits`."""

    node: int
    depth: int
    parent: int  # The trial that made it.
    path: int  # 1 for the root; a child doubles it, and the far one adds 1.
    histogram: int  # Its place in the pool, or -1.
    planes: int  # Where in `Growth.histograms` a search finds its sums.
    is_open: int  # Whether it is large and shallow enough to be searched.
    urgency: int  # The highest is split next; 0 if it has no split.
    lower: float  # Monotone constraints bound its value.
    upper: float


class Node(Struct):
    """The root is node 0. Trial s makes the nodes 2s + 1 (near) and 2s + 2 (far)."""

    leaf: int
    n_rows: int
    urgency: int
    trial: int  # The trial that split it, or -1.


class Pair(Struct):
    """Two new leaves to search. The histogram of ``small`` is summed from its rows, and taken from
    their parent's to give that of ``large``, unless that is -1."""

    small: int
    large: int
    place: int  # Of the histogram of `small`.
    n_rows: int
    # Its stretch of the job in hand, and the threads that share it.
    start: int
    stop: int
    first_thread: int
    last_thread: int
    # The places of further histograms, which each hold the sums of some of its rows.
    first_part: int
    last_part: int


class Task(Struct):
    """What one thread is doing for one pair: a range of its rows, in a range of groups."""

    pair: int
    place: int  # Of the histogram that it sums into.
    first_row: int
    last_row: int
    is_listed: int
    first_group: int  # In `Growth.listed_groups` or in `Growth.columns`.
    last_group: int
    finder: int  # Where in `Growth.best` it keeps what it finds.


class Pass(Struct):
    """One sweep over a leaf's rows, which adds ``scale`` times two lanes to two planes."""

    middle_plane: int
    top_plane: int
    scale: float
    only_heavy: int  # It carries higher digits, which only flagged rows have.


class Limits(Struct):
    """The user's limits and penalties, in the units of the current tree."""

    min_rows: float
    min_hessian: float
    min_gain: float
    l1: float
    l2: float
    level_smoothing: float
    level_l2: float
    min_level_rows: float
    min_group_rows: float


class Constraints(Struct):
    direction: Annotated[np.ndarray, Layout(np.int8)]  # By slot: the sign of (far - near) allowed.
    allowed: Bytes2  # By (leaf, feature).
    sets: Bytes2  # By (set of features that may interact, feature).
    live_sets: Bytes2  # By (leaf, set): whether it holds every feature on the leaf's path.


class Growth(Struct):
    layout: SlotLayout
    partition: Partition
    tree: Tree
    limits: Limits
    constraints: Constraints
    max_leaves: int
    max_depth: int
    by_depth: int
    max_batch: int  # The most splits that are tried at a time.
    batch_rows: float  # A batch takes no further split once it has this much work.
    slot_rows: int  # Work is counted in rows. Searching a pair costs as much as this many.

    # What this tree may use.
    columns: Longs  # Groups of byte columns. Each is one column of a panel.
    listed_groups: Longs
    priority: Ints  # The layout's, but negative for slots that are no numeric candidates.
    block_bits: Ints  # See `tabwise.boost.tree.screening`.
    features_on: Annotated[np.ndarray, Layout(np.uint8)]
    passes: Annotated[np.ndarray, Layout(Pass)]
    n_passes: int
    noise_key: int
    feature_noise: float
    threshold_noise: float
    fewest_thresholds: float
    addends: Longs2  # By (pass after the first, row).

    # The tree, by its leaves.
    node_of_leaf: Longs
    counts: Longs

    # The tree of trials, whose splits the partition holds.
    nodes: Annotated[np.ndarray, Layout(Node)]
    split_of_trial: Longs  # -1 until the tree takes it.
    n_leaves: int
    leaves: Annotated[np.ndarray, Layout(Leaf)]
    totals: Doubles2  # By (leaf, plane).
    candidates: Splits  # Each leaf's best split,
    candidate_levels: Ints2
    far_totals: Doubles2  # and the sums of its far side.

    # Histograms by (place, plane, slot): the pool, then one for each thread but the first.
    histograms: Doubles3
    narrow: Annotated[np.ndarray, Layout(np.int32, 3)]  # See `tabwise.boost.tree.planes`.
    is_narrow: int
    pool_size: int
    free: Longs
    n_free: int

    # The batch in hand.
    pairs: Annotated[np.ndarray, Layout(Pair)]
    n_pairs: int
    is_finished: int
    by_rows_from: float
    by_rows: int  # Whether the job in hand divides rows between the threads, or groups.
    builds: int
    searches: int
    # By finder. For `small` and `large`: the best key, then how many levels it lists. `tasks` keeps
    # a count after those.
    best: Longs2
    best_levels: Annotated[np.ndarray, Layout(np.int32, 3)]

    # Scratch, by thread.
    tasks: Annotated[np.ndarray, Layout(Task)]
    chunk_rows: Longs2
    chunk_addends: Longs2
    chunk_slots: Ints2
    cells: Longs2
    margins: Longs2
    listed_cells: Longs2
    workspace: Doubles3

    # The addresses of the steps. One that the job does not need is 0, and is never compiled.
    tasks_step: int
    choose_step: int
    constrain_step: int
    partition_step: int
    columns_step: int
    listed_step: int
    search_step: int
    levels_step: int


@helper
def groups_of(growth: Growth, task: Task) -> np.ndarray:
    groups = growth.listed_groups if task.is_listed else growth.columns
    return groups[task.first_group : task.last_group]


@helper
def has_one_digit(growth: Growth) -> bool:
    return 2 * growth.n_passes == growth.totals.shape[1] - 1


@helper
def planes_of(growth: Growth, leaf: int) -> np.ndarray:
    return growth.histograms[growth.leaves[leaf].planes]


@helper
def extra_far(histogram: np.ndarray, plane: int, missing: int) -> float:
    """What the missing rows add to the far side."""
    return histogram[plane, missing] if missing >= 0 else 0.0


@helper
def shrunk(gradient: float, l1: float) -> float:
    """The size of a gradient sum after the L1 penalty."""
    size = abs(gradient) - l1
    return size if size > 0 else 0.0


@helper
def node_key(growth: Growth, leaf: int) -> int:
    """The key of a leaf's random draws. It does not depend on the order of the splits."""
    return mixed_bits(growth.noise_key, growth.leaves[leaf].path)


@helper
def gain_share(feature_noise: float, node: int, feature: int) -> float:
    """How much of its gains a feature may claim in a node."""
    return 1 - feature_noise * quick_uniform(node, feature)


@helper
def untried_share(growth: Growth, slot: int) -> float:
    """The chance that a node leaves this slot's threshold out."""
    fewest = growth.fewest_thresholds * growth.layout.share_of_feature[slot]
    return min(growth.threshold_noise, 1 - fewest)


@helper
def leaf_score(growth: Growth, leaf: int) -> float:
    """Twice the fall in loss from giving the leaf its best value. A split must beat it."""
    totals, squares = growth.totals[leaf], 0.0
    for plane in range(GRADIENT, len(totals)):
        size = shrunk(totals[plane], growth.limits.l1)
        squares += size * size
    return squares / (totals[HESSIAN] + growth.limits.l2)
