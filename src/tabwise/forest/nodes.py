"""Splits packed for walking, and the one rule that sends a value left or right.

Packing is a few array operations, so a model of thousands of trees is ready in milliseconds.
"""

from typing import Annotated

import numpy as np

from tabwise.forest.forest import Forest
from tabwise.jit import Struct, helper
from tabwise.jit.struct import Doubles, Doubles2, Ints, Layout, Longs

MISSING_CODE = -1


class Node(Struct):
    """A split in 24 bytes, so that a step mostly touches one cache line and not four."""

    threshold: float
    test: int  # Twice the slot of its column, plus one if missing values go left.
    children: int  # Two int32, the left in the low half, numbered across the whole forest.


class Trees(Struct):
    """A forest as kernels read it. A root or child ``c`` is a split, or if negative leaf ``~c``."""

    nodes: Annotated[np.ndarray, Layout(Node)]
    roots: Ints
    level_start: Longs
    levels: Ints
    leaf_value: Doubles2
    tree_output: Ints
    base_score: Doubles


def used_features(forest: Forest) -> np.ndarray:
    """The columns that some split reads, ascending. A position in this array is a *slot*."""
    return np.flatnonzero(np.bincount(forest.feature, minlength=forest.n_features))


def feature_slots(forest: Forest) -> np.ndarray:
    """Each column's slot, or -1."""
    used = forest.prepared(used_features)
    slots = np.full(forest.n_features, -1, np.int32)
    slots[used] = np.arange(len(used))
    return slots


def number_globally(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """The roots and the children, numbered across the whole forest."""
    sizes = np.diff(forest.tree_start)
    first_split = forest.tree_start[:-1].astype(np.int32)
    first_leaf = forest.leaf_start[:-1].astype(np.int32)
    shift = np.where(
        forest.children >= 0,
        np.repeat(first_split, sizes)[:, None],
        np.repeat(-first_leaf, sizes)[:, None],
    )
    return np.where(sizes > 0, first_split, ~first_leaf), forest.children + shift


def pack_trees(forest: Forest) -> Trees:
    """Use as ``forest.prepared(pack_trees)``."""
    roots, children = number_globally(forest)
    nodes = Node.array(len(children))
    nodes["threshold"] = forest.threshold
    slots = forest.prepared(feature_slots)[forest.feature].astype(np.int64)
    nodes["test"] = 2 * slots + forest.missing_left
    nodes["children"] = children[:, 1].astype(np.int64) << 32 | children[:, 0].astype(np.uint32)
    shared = ("level_start", "levels", "leaf_value", "tree_output", "base_score")
    arrays = {name: np.require(getattr(forest, name), requirements="CA") for name in shared}
    return Trees(nodes=nodes, roots=roots, **arrays)


@helper
def child(node: Node, is_left: bool) -> int:
    """One of a split's children, chosen without a branch."""
    return node.children << 32 * is_left >> 32


@helper
def goes_left(trees: Trees, split: int, value: float) -> bool:
    """Whether ``value``, a number or a category's code, takes the left branch of ``split``."""
    node = trees.nodes[split]
    missing_left = node.test & 1 == 1
    if node.threshold == node.threshold:
        return (value <= node.threshold) | ((value != value) & missing_left)
    if (value != value) | (value == MISSING_CODE):
        return missing_left
    position = trees.level_start[split]
    count = trees.level_start[split + 1] - position
    while count > 1:
        half = count >> 1
        position += half * (trees.levels[position + half] <= value)
        count -= half
    return count == 1 and trees.levels[position] == value
