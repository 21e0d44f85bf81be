"""Exact path-dependent TreeSHAP, by Gauss-Legendre quadrature.

On the path to a leaf of value v, let z be the share of training rows that pass the tests on one
column, and s be 1 if the explained row passes them, else 0. With q(t) = z (1 - t) + s t for each
column, the leaf gives a column the credit

    v * integral from 0 to 1 of a(t) * (the product of every column's q(t)) dt,  a = (s - z) / q,

and a pair of columns the same with both their a, halved. The integrand is a polynomial, so m
points are exact for up to 2m distinct columns. An edge changes one column's q and a. So the
product is carried down the tree, the sum of v * product back up, and each edge credits its column
with that sum times its change in a: work in proportion to the edges, with nothing unstable in it.
The innermost loops run over a block of rows, and vectorise.
"""

from typing import Annotated, NamedTuple

import numpy as np

from tabwise.forest.edges import Edge, Edges, list_paths
from tabwise.forest.forest import Forest, for_kernels
from tabwise.forest.nodes import Trees, goes_left, locate_categories, pack_trees
from tabwise.forest.rows import Rows, describe_rows, read_row, run_on_rows, take_block
from tabwise.forest.slots import used_features
from tabwise.jit import Struct, Worker, helper, kernel
from tabwise.jit.struct import Doubles2, Doubles3, Layout, Longs, Longs2, aligned_zeros
from tabwise.table import SparseTable, Table

Doubles4 = Annotated[np.ndarray, Layout(np.float64, 4)]

_BLOCK_ROWS = 64
_MOST_SCRATCH_CELLS = 1 << 22  # A tree hundreds of levels deep gets a smaller block.
_EDGES_PER_GRAIN = 100_000


class Credit(NamedTuple):
    """SHAP values for the ``columns`` that the forest reads. The last axis is the outputs."""

    columns: np.ndarray
    values: np.ndarray  # (rows, columns, outputs)
    expected: np.ndarray
    interactions: np.ndarray | None  # (rows, columns, columns, outputs)


class _Shap(Struct):
    trees: Trees
    rows: Rows
    tree_start: Longs
    edges: Edges
    n_points: Longs  # By tree.
    points: Doubles2  # By number of points, as are the weights.
    weights: Doubles2
    values: Doubles3
    pairs: Doubles4  # Empty unless wanted. Each pair of edges adds on one side of the diagonal.
    # Scratch, by thread. The last axis is the row, except in `features`.
    features: Doubles3
    path: Longs2  # By depth: an edge.
    credit: Doubles2
    passes: Doubles3  # By depth: s.
    products: Doubles4  # By depth and point, as are the next two.
    sums: Doubles4
    changes: Doubles4


def tree_shap(
    forest: Forest, table: Table | SparseTable, n_threads: int = 1, interactions: bool = False
) -> Credit:
    """Each row's values and ``expected`` add up to its raw score."""
    paths, used = forest.prepared(list_paths), forest.prepared(used_features)
    rows, n_points = describe_rows(forest, table), (paths.most_columns + 1) // 2
    values = np.zeros((table.n_rows, len(used), forest.n_outputs))
    pairs = np.zeros((table.n_rows * interactions, len(used), *values.shape[1:]))
    points, weights = _quadrature(n_points)
    n_depths = paths.edges["depth"].max(initial=0) + 1
    most_rows = min(_BLOCK_ROWS, _MOST_SCRATCH_CELLS // (n_depths * len(points)))

    def make_state(size: int) -> _Shap:
        block = max(1, min(most_rows, -(-table.n_rows // size)))
        by_point = (size, n_depths, len(points), block)
        return _Shap(
            trees=forest.prepared(pack_trees),
            rows=rows,
            tree_start=for_kernels(forest.tree_start),
            edges=paths.edges,
            n_points=n_points,
            points=points,
            weights=weights,
            values=values,
            pairs=pairs,
            features=np.zeros((size, block, len(used))),
            path=np.zeros((size, n_depths + _BLOCK_ROWS), np.int64),
            credit=aligned_zeros((size, _BLOCK_ROWS), np.float64),
            passes=aligned_zeros((size, n_depths, block), np.float64),
            **{
                name: aligned_zeros(by_point, np.float64)
                for name in ("products", "sums", "changes")
            },
        )

    grain = 1 + _EDGES_PER_GRAIN // (1 + len(paths.edges))
    run_on_rows(_explain, make_state, rows, n_threads, grain)
    return Credit(used, values, paths.expected, _symmetric(pairs, values) if interactions else None)


def _quadrature(n_points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Row m holds the m-point rule on [0, 1], for each m that some tree needs."""
    points, weights = np.zeros((2, *[n_points.max(initial=0) + 1] * 2))
    for m in np.unique(n_points[n_points > 0]):
        x, w = np.polynomial.legendre.leggauss(m)
        points[m, :m], weights[m, :m] = (x + 1) / 2, w / 2
    return points, weights


def _symmetric(pairs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Share each interaction between its two columns. The diagonal holds what is left."""
    pairs += pairs.swapaxes(1, 2)
    pairs /= 2
    diagonal = np.arange(values.shape[1])
    pairs[:, diagonal, diagonal] = values - pairs.sum(axis=2)
    return pairs


@kernel
def _explain(state: _Shap, worker: Worker) -> None:
    rows, features = state.rows, state.features[worker.index]
    while True:
        first = take_block(rows, len(features))
        if first >= rows.stop:
            return
        n_rows = min(len(features), rows.stop - first)
        for lane in range(n_rows):
            read_row(rows, first + lane, features[lane])
            locate_categories(state.trees, features[lane])
            state.passes[worker.index, 0, lane] = 1.0
        for tree in range(len(state.n_points)):
            for k in range(state.trees.leaf_value.shape[1]):
                _explain_tree(state, worker.index, tree, k, first, n_rows)


@helper
def _explain_tree(state: _Shap, me: int, tree: int, k: int, first: int, n_rows: int) -> None:
    """Add the credit for number ``k`` of each leaf of a tree."""
    n_points, output = state.n_points[tree], state.trees.tree_output[tree] + k
    for point in range(n_points):
        for lane in range(n_rows):
            state.products[me, 0, point, lane] = state.weights[n_points, point]
    stop = 2 * state.tree_start[tree + 1]
    for position in range(2 * state.tree_start[tree], stop):
        edge = state.edges[position]
        state.path[me, edge.depth] = position
        value = state.trees.leaf_value[edge.leaf, k] if edge.leaf >= 0 else 0.0
        _descend(state, me, edge, value, n_points, n_rows)
        next_depth = state.edges[position + 1].depth if position + 1 < stop else 1
        for depth in range(edge.depth, next_depth - 1, -1):
            _ascend(state, me, depth, n_points, first, n_rows, output)


@helper
def _descend(state: _Shap, me: int, edge: Edge, value: float, n_points: int, n_rows: int) -> None:
    """Work out s, the product and the change in a below ``edge``, and start the sum."""
    depth, features, step_share = edge.depth, state.features[me], edge.step_share
    passes, passed = state.passes[me, depth], state.passes[me, edge.previous]
    node, slot, is_left = state.trees.nodes[edge.split], edge.slot, edge.is_left
    for lane in range(n_rows):
        passes[lane] = passed[lane] * (
            goes_left(state.trees, node, features[lane, slot]) == is_left
        )
    z, old_z = (
        edge.share,
        state.edges[state.path[me, edge.previous]].share if edge.previous else 1.0,
    )
    for point in range(n_points):
        t = state.points[n_points, point]
        q, old_q = z * (1 - t) + t, old_z * (1 - t) + t
        # A row passes this edge, or fails the column here, or has failed it above.
        pass_factor, fail_factor = q / old_q, z * (1 - t) / old_q
        pass_change, fail_change = (1 - z) / q - (1 - old_z) / old_q, -1 / ((1 - t) * old_q)
        above, products = state.products[me, depth - 1, point], state.products[me, depth, point]
        sums, changes = state.sums[me, depth, point], state.changes[me, depth, point]
        for lane in range(n_rows):
            does_pass, had_passed = passes[lane] > 0, passed[lane] > 0
            factor = pass_factor if does_pass else fail_factor if had_passed else step_share
            product = above[lane] * factor
            products[lane], sums[lane] = product, product * value
            changes[lane] = pass_change if does_pass else fail_change if had_passed else 0.0


@helper
def _ascend(
    state: _Shap, me: int, depth: int, n_points: int, first: int, n_rows: int, output: int
) -> None:
    """Credit the path's edge at ``depth``, whose sum is complete, and pass that sum up."""
    slot, credit = state.edges[state.path[me, depth]].slot, state.credit[me]
    for point in range(n_points):
        sums, changes = state.sums[me, depth, point], state.changes[me, depth, point]
        above = state.sums[me, depth - 1, point]
        for lane in range(n_rows):
            above[lane] += sums[lane]
            credit[lane] += sums[lane] * changes[lane]
    for lane in range(n_rows):
        state.values[first + lane, slot, output] += credit[lane]
        credit[lane] = 0.0
    for higher in range(1, depth if len(state.pairs) else 0):
        other = state.edges[state.path[me, higher]].slot
        if other == slot:
            continue
        for point in range(n_points):
            sums, changes = state.sums[me, depth, point], state.changes[me, depth, point]
            other_changes = state.changes[me, higher, point]
            for lane in range(n_rows):
                credit[lane] += sums[lane] * changes[lane] * other_changes[lane]
        for lane in range(n_rows):
            state.pairs[first + lane, slot, other, output] += credit[lane]
            credit[lane] = 0.0
