"""List each tree's edges depth first, with what SHAP needs to know of the path above each."""

from typing import Annotated, NamedTuple

import numpy as np

from tabwise.forest.forest import Forest
from tabwise.forest.nodes import Trees, pack_trees
from tabwise.jit import Struct, Worker, kernel
from tabwise.jit.struct import Doubles, Layout, Longs, Longs2

# The cover of a leaf that no row reached, so that no share is 0 / 0.
_LEAST_COVER = 1e-20


class Edge(Struct):
    """The step from ``split`` to one of its children, which lies at ``depth``."""

    split: int
    is_left: int
    depth: int
    slot: int
    leaf: int  # Negative if the child is a split.
    previous: int  # The depth of the last edge above that tests the same column, or 0.
    n_columns: int  # How many distinct columns the path has tested so far.
    step_share: float  # The share of the split's training rows that take this edge.
    share: float  # The product of the step shares on the path that test this column.


Edges = Annotated[np.ndarray, Layout(Edge)]


class _Listing(Struct):
    trees: Trees
    leaf_cover: Doubles
    edges: Edges
    # Scratch.
    split_cover: Doubles
    pending: Longs2
    path: Longs


class Paths(NamedTuple):
    """Tree ``t`` has ``edges[2 * tree_start[t]:2 * tree_start[t + 1]]``."""

    edges: np.ndarray
    most_columns: np.ndarray  # By tree: the most distinct columns on a path.
    expected: np.ndarray  # By output: the mean score of the training rows.


def list_paths(forest: Forest) -> Paths:
    """Use as ``forest.prepared(list_paths)``."""
    n_splits, sizes = len(forest.feature), np.diff(forest.tree_start)
    cover = np.maximum(forest.leaf_count, _LEAST_COVER)
    state = _Listing(
        trees=forest.prepared(pack_trees),
        leaf_cover=cover,
        edges=Edge.array(2 * n_splits),
        split_cover=np.zeros(n_splits),
        pending=np.zeros((sizes.max(initial=0) + 2, 3), np.int64),
        path=np.zeros(sizes.max(initial=0) + 1, np.int64),
    )
    _list_edges(state)
    most_columns = np.zeros(forest.n_trees, np.int64)
    tree_numbers = np.arange(forest.n_trees)
    np.maximum.at(most_columns, np.repeat(tree_numbers, 2 * sizes), state.edges["n_columns"])
    tree = np.repeat(tree_numbers, sizes + 1)
    weighted = forest.leaf_value * (cover / np.bincount(tree, cover)[tree])[:, None]
    expected = forest.base_score.copy()
    for k, values in enumerate(weighted.T):
        expected += np.bincount(forest.tree_output[tree] + k, values, forest.n_outputs)
    return Paths(state.edges, most_columns, expected)


@kernel
def _list_edges(state: _Listing, worker: Worker) -> None:
    trees, edges, pending, path = state.trees, state.edges, state.pending, state.path
    for split in range(len(trees.nodes) - 1, -1, -1):
        for side in range(2):
            below = trees.children[split, side]
            cover = state.split_cover[below] if below >= 0 else state.leaf_cover[~below]
            state.split_cover[split] += cover
    n_listed = 0
    for tree in range(len(trees.roots)):
        reached, depth, n_pending = trees.roots[tree], 0, 0
        while reached >= 0 or n_pending:
            for side in range(2 * (reached >= 0)):
                entry = pending[n_pending]
                entry[0], entry[1], entry[2] = reached, side, depth + 1
                n_pending += 1
            n_pending -= 1
            entry, edge = pending[n_pending], edges[n_listed]
            split, depth = entry[0], entry[2]
            reached = trees.children[split, entry[1]]
            edge.split, edge.is_left, edge.depth, edge.leaf = split, entry[1], depth, ~reached
            edge.slot, path[depth] = trees.nodes[split].test >> 1, n_listed
            cover = state.split_cover[reached] if reached >= 0 else state.leaf_cover[~reached]
            edge.share = edge.step_share = cover / state.split_cover[split]
            for above in range(1, depth):
                if edges[path[above]].slot == edge.slot:
                    edge.previous, edge.share = above, edge.step_share * edges[path[above]].share
            edge.n_columns = edges[path[depth - 1]].n_columns if depth > 1 else 0
            edge.n_columns += edge.previous == 0
            n_listed += 1
