"""Send one row at a time down all the trees at once.

Walking one tree is a chain of loads that each wait for the last, with a branch that cannot be
predicted. Here each pass moves the row one step in every tree that it is still in, so the loads
overlap. Finished trees are dropped from the list only every few passes, and in a loop of its own:
a store whose address depends on a step would make the next step's loads wait for it.
"""

import numpy as np

from tabwise.forest.forest import Forest
from tabwise.forest.nodes import Trees, goes_left, locate_categories, pack_trees
from tabwise.forest.rows import Rows, read_row
from tabwise.jit import Struct, Worker, kernel, ops, share
from tabwise.jit.struct import Doubles2, Ints2

_PADDING = 16  # Keeps two threads' scratch off one cache line.
_STEPS_PER_ROUND = 3


class Walk(Struct):
    """Gives ``scores`` if it has rows, else ``leaves``, for trees ``first_tree:stop_tree``."""

    trees: Trees
    rows: Rows
    first_tree: int
    stop_tree: int
    steps_per_round: int
    scores: Doubles2
    leaves: Ints2  # Numbered across the forest.
    # Scratch, by thread.
    values: Doubles2
    unfinished: Ints2  # Trees.
    positions: Ints2  # In each of those.
    reached: Ints2  # By tree: a leaf.


def plan_walk(forest: Forest, rows: Rows, trees: range, n_threads: int) -> Walk:
    """All of a `Walk` but its result."""
    return Walk(
        trees=forest.prepared(pack_trees),
        rows=rows,
        first_tree=trees.start,
        stop_tree=trees.stop,
        steps_per_round=_STEPS_PER_ROUND if len(forest.feature) else 0,
        values=np.empty((n_threads, len(rows.zero_band) + _PADDING)),
        reached=np.empty((n_threads, trees.stop + _PADDING), np.int32),
        positions=np.empty((n_threads, len(trees) + _PADDING), np.int32),
        unfinished=np.empty((n_threads, len(trees) + _PADDING), np.int32),
    )


@kernel
def walk(state: Walk, worker: Worker) -> None:
    trees, rows, first_tree, stop_tree = state.trees, state.rows, state.first_tree, state.stop_tree
    values, positions = state.values[worker.index], state.positions[worker.index]
    unfinished, width = state.unfinished[worker.index], trees.leaf_value.shape[1]
    reached = state.reached[worker.index]
    start, stop = share(rows.stop - rows.start, worker)
    for row in range(rows.start + start, rows.start + stop):
        read_row(rows, row, values)
        locate_categories(trees, values)
        count = stop_tree - first_tree
        for k in range(count):
            unfinished[k], positions[k] = first_tree + k, trees.roots[first_tree + k]
        while count:
            for _ in range(state.steps_per_round):
                for k in range(count):
                    split = ops.choose(positions[k] < 0, 0, positions[k])
                    node = trees.nodes[split]
                    below = trees.children[split, goes_left(trees, node, values[node.test >> 1])]
                    positions[k] = ops.choose(positions[k] < 0, positions[k], below)
            n_listed, count = count, 0
            for k in range(n_listed):
                tree, position = unfinished[k], positions[k]
                reached[tree], unfinished[count], positions[count] = ~position, tree, position
                count += position >= 0
        if len(state.scores) == 0:
            for tree in range(first_tree, stop_tree):
                state.leaves[row, tree - first_tree] = reached[tree]
            continue
        for k in range(width):
            for tree in range(first_tree, stop_tree):
                state.scores[row, trees.tree_output[tree] + k] += trees.leaf_value[reached[tree], k]
