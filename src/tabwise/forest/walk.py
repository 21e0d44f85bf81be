"""Send one row at a time down all the trees at once.

Walking one tree is a chain of loads that each wait for the last, with a branch that cannot be
predicted. Here each pass moves the row one step in every tree that it is still in, so the loads
overlap, and a tree drops out of the list by arithmetic and not by a branch.
"""

import numpy as np

from tabwise.forest.forest import Forest
from tabwise.forest.nodes import Trees, child, goes_left, pack_trees
from tabwise.forest.rows import Rows, read_row
from tabwise.jit import Struct, Worker, kernel, share
from tabwise.jit.struct import Doubles2, Ints2

_PADDING = 16  # Keeps two threads' scratch off one cache line.


class Walk(Struct):
    """Gives ``scores`` if it has rows, else ``leaves``, for trees ``first_tree:stop_tree``."""

    trees: Trees
    rows: Rows
    first_tree: int
    stop_tree: int
    scores: Doubles2
    leaves: Ints2  # Numbered across the forest.
    # Scratch, by thread.
    values: Doubles2
    positions: Ints2
    unfinished: Ints2


def plan_walk(forest: Forest, rows: Rows, trees: range, n_threads: int) -> Walk:
    """All of a `Walk` but its result."""
    return Walk(
        trees=forest.prepared(pack_trees),
        rows=rows,
        first_tree=trees.start,
        stop_tree=trees.stop,
        values=np.empty((n_threads, len(rows.zero_band) + _PADDING)),
        positions=np.empty((n_threads, trees.stop + _PADDING), np.int32),
        unfinished=np.empty((n_threads, len(trees) + _PADDING), np.int32),
    )


@kernel
def walk(state: Walk, worker: Worker) -> None:
    trees, rows, first_tree, stop_tree = state.trees, state.rows, state.first_tree, state.stop_tree
    values, positions = state.values[worker.index], state.positions[worker.index]
    unfinished, width = state.unfinished[worker.index], trees.leaf_value.shape[1]
    start, stop = share(rows.stop - rows.start, worker)
    for row in range(rows.start + start, rows.start + stop):
        read_row(rows, row, values)
        count = 0
        for tree in range(first_tree, stop_tree):
            positions[tree], unfinished[count] = trees.roots[tree], tree
            count += trees.roots[tree] >= 0
        while count:
            n_steps, count = count, 0
            for step in range(n_steps):
                tree = unfinished[step]
                split = positions[tree]
                node = trees.nodes[split]
                reached = child(node, goes_left(trees, split, values[node.test >> 1]))
                positions[tree], unfinished[count] = reached, tree
                count += reached >= 0
        if len(state.scores) == 0:
            for tree in range(first_tree, stop_tree):
                state.leaves[row, tree - first_tree] = ~positions[tree]
            continue
        for tree in range(first_tree, stop_tree):
            output, leaf = trees.tree_output[tree], ~positions[tree]
            for k in range(width):
                state.scores[row, output + k] += trees.leaf_value[leaf, k]
