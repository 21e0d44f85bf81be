"""Splits packed for walking, and the one rule that sends a value left or right.

Packing is a few array operations, so a model of thousands of trees is ready in milliseconds.
"""

from typing import Annotated, Any

import numpy as np

from tabwise.forest.answers import BITS, Answers, find_answers, tabulate_answers
from tabwise.forest.forest import Forest, for_kernels
from tabwise.forest.slots import split_slots
from tabwise.jit import Struct, helper, ops
from tabwise.jit.struct import Doubles2, Ints, Ints2, Layout, aligned_zeros


class Node(Struct):
    """A split in 32 bytes, so that a step touches one cache line and not four."""

    children: int  # Read through `Trees.children`.
    threshold: float
    test: int  # Twice the slot of its column, plus one if missing values go left.
    bit: int  # Its place in a code's answers, or -1 if it is numeric.


class Trees(Struct):
    """A forest as kernels read it. A root or child ``c`` is a split, or if negative leaf ``~c``."""

    nodes: Annotated[np.ndarray, Layout(Node)]
    children: Ints2  # The memory of `nodes`. A row starts with the right child, then the left.
    roots: Ints
    answers: Answers
    leaf_value: Doubles2
    tree_output: Ints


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
    nodes = aligned_zeros(len(forest.feature), Node.dtype())
    children = nodes.view(np.int32).reshape(-1, 2 * Node.n_words)
    roots, children[:, 1::-1] = number_globally(forest)
    nodes["threshold"] = forest.threshold
    nodes["test"] = 2 * split_slots(forest) + forest.missing_left
    answers, nodes["bit"], _ = forest.prepared(tabulate_answers)
    return Trees(
        nodes=nodes,
        children=children,
        roots=roots,
        answers=answers,
        leaf_value=for_kernels(forest.leaf_value),
        tree_output=for_kernels(forest.tree_output),
    )


@helper
def locate_categories(trees: Trees, values: np.ndarray) -> None:
    """Replace each code in a row by where its answers start: an integer, in a float's place."""
    for k in range(len(trees.answers.slots)):
        slot = trees.answers.slots[k]
        values[slot] = ops.bits_float(BITS * find_answers(trees.answers, slot, values[slot]))


@helper
def goes_left(trees: Trees, node: Node, value: float) -> int:
    """1 if a number, or a located category, takes the split's left branch, else 0.

    Which kind of split comes next cannot be predicted, so both tests are made. The one that does
    not apply is false.
    """
    is_left: Any = np.int64(value <= node.threshold) | (np.int64(value != value) & node.test)
    if len(trees.answers.slots) == 0:
        return is_left
    bit = ops.choose(node.bit < 0, 0, ops.float_bits(value) + node.bit)
    return is_left | (trees.answers.table[bit >> 3] >> (bit & 7) & 1)
