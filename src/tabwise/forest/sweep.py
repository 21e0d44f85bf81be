"""Predict a block of rows by applying every split of a tree to all of them at once.

Each row holds a label of one byte, at first 0. Split number ``i`` of the tree gives the label
``i + 1`` to those rows that hold its own label and go right. Parents come before children, so at
the end a row's label names its leaf. That is far more tests than a walk makes, but a vector
instruction does 32 or 64 of them, with no branch and no dependent load. It serves trees of up to
256 leaves.
"""

import numpy as np

from tabwise.forest.bins import Binning, bin_values, plan_bins
from tabwise.forest.forest import Forest, for_kernels
from tabwise.forest.nodes import number_globally
from tabwise.forest.rows import Rows, read_feature, take_block
from tabwise.jit import Struct, Worker, helper, kernel, lanes
from tabwise.jit.lanes import N_LANES
from tabwise.jit.struct import (
    Bytes2,
    Bytes3,
    Doubles2,
    Ints,
    Longs,
    aligned_zeros,
)

_MOST_SPLITS = 255
_LABEL, _MASK, _LIMIT = range(3)


class Program(Struct):
    """A forest as a list of tests on byte columns."""

    binning: Binning
    tree_start: Longs
    tree_output: Ints
    column: Ints  # By split.
    operands: Bytes2  # By split: its label, mask and limit.
    leaf_value: Doubles2  # Each tree's leaves in the order of their labels.


class Sweep(Struct):
    """Adds to ``scores``."""

    program: Program
    rows: Rows
    scores: Doubles2
    # Scratch, by thread.
    values: Doubles2
    bins: Bytes3
    labels: Bytes2


def can_sweep(forest: Forest) -> bool:
    """Whether the labels fit in a byte."""
    largest = np.diff(forest.tree_start).max(initial=0)
    return bool(largest <= _MOST_SPLITS)


def build_program(forest: Forest) -> Program:
    """Use as ``forest.prepared(build_program)``."""
    binning, tests = plan_bins(forest)
    split_label, leaf_label = _label_nodes(forest)
    leaf_value = np.empty(forest.leaf_value.shape)
    first_leaf = np.repeat(forest.leaf_start[:-1], np.diff(forest.leaf_start))
    leaf_value[first_leaf + leaf_label] = forest.leaf_value
    return Program(
        binning=binning,
        tree_start=for_kernels(forest.tree_start),
        tree_output=for_kernels(forest.tree_output),
        column=tests.column.astype(np.int32),
        operands=np.column_stack((split_label.astype(np.uint8), tests.mask, tests.limit)),
        leaf_value=leaf_value,
    )


def _label_nodes(forest: Forest) -> list[np.ndarray]:
    """The labels of the splits and of the leaves. A left child has its parent's."""
    _, children = number_globally(forest)
    n_splits = len(children)
    left, right = np.where(children < 0, n_splits + ~children.astype(np.int64), children).T
    splits = np.arange(n_splits)
    label = np.zeros(n_splits + len(forest.leaf_value), np.int64)
    label[right] = 1 + splits - np.repeat(forest.tree_start[:-1], np.diff(forest.tree_start))
    source = np.arange(len(label))
    source[left] = splits
    for _ in range(_MOST_SPLITS.bit_length()):  # Each pass doubles the steps that are skipped.
        source = source[source]
    return np.split(label[source], [n_splits])


def plan_sweep(forest: Forest, rows: Rows, scores: np.ndarray, n_threads: int) -> Sweep:
    """The state for a team of ``n_threads``."""
    program = forest.prepared(build_program)
    return Sweep(
        program=program,
        rows=rows,
        scores=scores,
        values=aligned_zeros((n_threads, N_LANES), np.float64),
        bins=aligned_zeros((n_threads, len(program.binning.start), N_LANES), np.uint8),
        labels=aligned_zeros((n_threads, N_LANES), np.uint8),
    )


@kernel
def sweep_dense(state: Sweep, worker: Worker) -> None:
    rows, bins = state.rows, state.bins[worker.index]
    while True:
        first = take_block(rows, N_LANES)
        if first >= rows.stop:
            return
        values = state.values[worker.index][: rows.stop - first]
        for slot in range(len(rows.zero_band)):
            for lane in range(len(values)):
                values[lane] = read_feature(rows, slot, first + lane, slot)
            bin_values(state.program.binning, slot, values, bins, 0)
        scores = state.scores[first : first + len(values)]
        _add_trees(state.program, bins, state.labels[worker.index], scores)


@kernel
def sweep_sparse(state: Sweep, worker: Worker) -> None:
    """Between blocks ``bins`` describes empty rows, so a block costs only what it stores."""
    rows, bins, values = state.rows, state.bins[worker.index], state.values[worker.index]
    for slot in range(len(rows.absent)):
        for lane in range(N_LANES):
            values[lane] = rows.absent[slot]
        bin_values(state.program.binning, slot, values, bins, 0)
    while True:
        first = take_block(rows, N_LANES)
        if first >= rows.stop:
            return
        scores = state.scores[first : min(first + N_LANES, rows.stop)]
        for is_undoing in range(2):
            _bin_entries(state, first, len(scores), is_undoing, worker)
            if not is_undoing:
                _add_trees(state.program, bins, state.labels[worker.index], scores)


@helper
def _bin_entries(state: Sweep, first: int, n_rows: int, is_undoing: int, worker: Worker) -> None:
    rows, bins, value = state.rows, state.bins[worker.index], state.values[worker.index][:1]
    for lane in range(n_rows):
        for entry in range(rows.row_starts[first + lane], rows.row_starts[first + lane + 1]):
            slot = rows.slots[rows.indices[entry]]
            if slot >= 0:
                value[0] = rows.absent[slot] if is_undoing else read_feature(rows, 0, entry, slot)
                bin_values(state.program.binning, slot, value, bins, lane)


@helper
def _add_trees(program: Program, bins: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> None:
    width = program.leaf_value.shape[1]
    for tree in range(len(program.tree_output)):
        first = program.tree_start[tree]
        held = lanes.splat(0)
        for split in range(first, program.tree_start[tree + 1]):
            operands = program.operands[split]
            tested = lanes.both(
                lanes.load(bins[program.column[split]]), lanes.splat(operands[_MASK])
            )
            goes_right = lanes.greater(tested, lanes.splat(operands[_LIMIT]))
            is_here = lanes.equal(held, lanes.splat(operands[_LABEL]))
            held = lanes.where(
                lanes.both(is_here, goes_right), lanes.splat(split - first + 1), held
            )
        lanes.store(labels, held)
        leaves, output = program.leaf_value[first + tree :], program.tree_output[tree]
        if width == 1:
            for lane in range(len(scores)):
                scores[lane, output] += leaves[labels[lane], 0]
        else:
            for lane in range(len(scores)):
                leaf = labels[lane]
                for k in range(width):
                    scores[lane, k] += leaves[leaf, k]
