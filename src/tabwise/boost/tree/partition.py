"""Which rows are in which leaf.

Each thread owns a **shard** of the rows, dealt out in blocks so that sorted tables still divide
evenly. It keeps its own list for each leaf, so partitioning needs no barrier and no row's state
moves between cores. A list's **entry** holds the row's number in its low half and the row's
gradient in its high half, which saves histograms a second random read.
"""

from typing import Annotated

import numpy as np

from tabwise.boost.binning.store import Feature, Store
from tabwise.boost.data.segments import BLOCK
from tabwise.boost.tree.splits import Split, Tree
from tabwise.jit import Struct, Worker, helper, kernel, ops
from tabwise.jit.struct import Bytes, Bytes2, Layout, Longs, Longs2, aligned_zeros

ROW_MASK = 2**32 - 1
# The hardware stops prefetching a column once a leaf has less than one row in this many.
_SCATTERED, _LOOKAHEAD = 12, 96
# Peeling mispredicts a branch for each row that it moves, so it pays up to about one row in twenty.
_PROBED, _RARE = 48, 2
_N_BYTE_CODES = 256
_LINE_WORDS = 8  # Keeps the counters of two threads off one cache line.

LeafNumbers = Annotated[np.ndarray, Layout(np.uint16)]


class Span(Struct):
    """The entries of one leaf in one shard."""

    buffer: int
    start: int
    stop: int


class Partition(Struct):
    store: Store
    tree: Tree
    entries: Longs2  # Two buffers: a leaf's children take its range, in one of them.
    shard_start: Longs
    spans: Annotated[np.ndarray, Layout(Span, 2)]  # By (thread, leaf).
    n_applied: Longs2  # By thread: how many of the tree's splits its spans reflect.
    is_far: Bytes2  # Scratch by thread: for each code of a byte column.
    marks: Bytes2  # Scratch by thread: for each row, when the feature is listed.
    skipped: Bytes  # The rows that `route` may leave out. Empty if there are none.
    leaf_of_row: LeafNumbers
    leaf_numbers: Longs  # What `note_leaves` calls each leaf. Empty if by its own number.
    steps: Longs  # The addresses of `apply_splits` and `note_leaves`.


def make_partition(store: Store, tree: Tree, n_threads: int) -> Partition:
    n_rows = store.n_rows
    block_sizes = np.diff(np.r_[np.arange(0, n_rows, BLOCK), n_rows])
    shard_sizes = [block_sizes[thread::n_threads].sum() for thread in range(n_threads)]
    return Partition(
        store=store,
        tree=tree,
        entries=np.empty((2, n_rows), np.int64),
        shard_start=np.cumsum([0, *shard_sizes], dtype=np.int64),
        spans=Span.array(n_threads, len(tree.splits) + _LINE_WORDS),
        n_applied=aligned_zeros((n_threads, _LINE_WORDS), np.int64),
        is_far=aligned_zeros((n_threads, _N_BYTE_CODES), np.uint8),
        marks=np.zeros((n_threads, n_rows if len(store.slot_start) > 1 else 0), np.uint8),
        leaf_of_row=aligned_zeros(n_rows, np.uint16),
        steps=np.array([apply_splits.address, note_leaves.address], np.int64),
    )


@helper
def start_root(partition: Partition, thread: int, stop: int) -> None:
    """Make the shard's entries up to ``stop``, in the first buffer, the root."""
    root = partition.spans[thread, 0]
    root.buffer, root.start, root.stop = 0, partition.shard_start[thread], stop
    partition.n_applied[thread, 0] = 0


@kernel
def note_leaves(partition: Partition, worker: Worker) -> None:
    """Write ``leaf_of_row``, so that later passes can go through the rows in order."""
    leaf_of_row = partition.leaf_of_row
    for leaf in range(partition.tree.n_splits + 1):
        span = partition.spans[worker.index, leaf]
        entries = partition.entries[span.buffer]
        number = partition.leaf_numbers[leaf] if len(partition.leaf_numbers) else leaf
        for i in range(span.start, span.stop):
            leaf_of_row[entries[i] & ROW_MASK] = number


@kernel
def apply_splits(partition: Partition, worker: Worker) -> None:
    """Divide this thread's lists by the splits that the tree has gained."""
    thread, store, tree = worker.index, partition.store, partition.tree
    is_far = partition.is_far[thread]
    for index in range(partition.n_applied[thread, 0], tree.n_splits):
        split, levels = tree.splits[index], tree.levels[index]
        feature = store.features[split.feature]
        is_listed = feature.column < 0 and feature.n_codes > 0
        for code in range(_N_BYTE_CODES):
            is_far[code] = 0
        _flag_far(partition, thread, split, levels, feature, 1)
        near, far = partition.spans[thread, split.leaf], partition.spans[thread, index + 1]
        far.buffer, far.start, far.stop = near.buffer, near.stop, near.stop
        if feature.n_codes > 0:  # Otherwise every row of this table has the default.
            is_far[1] |= is_listed
            codes = partition.marks[thread] if is_listed else store.columns[feature.column]
            is_scattered = (near.stop - near.start) * worker.count * _SCATTERED < store.n_rows
            rare_side = -1 if is_scattered else _rare_side(partition, near, codes, is_far)
            if rare_side < 0:
                _divide(partition, near, far, codes, is_far, is_scattered)
            else:
                _peel(partition, near, far, codes, is_far, rare_side)
        if is_listed:
            _flag_far(partition, thread, split, levels, feature, 0)
    partition.n_applied[thread, 0] = tree.n_splits


@helper
def _divide(
    partition: Partition,
    near: Span,
    far: Span,
    codes: np.ndarray,
    is_far: np.ndarray,
    is_scattered: bool,
) -> None:
    """Each entry is written to both ends and one end advances, so there is no branch. The far side
    comes out reversed, which prefetchers follow just as well."""
    source, target = partition.entries[near.buffer], partition.entries[1 - near.buffer]
    middle, last = near.start, near.stop - 1
    back = last
    for i in range(near.start, near.stop):
        if is_scattered:
            ops.prefetch(codes, source[min(i + _LOOKAHEAD, last)] & ROW_MASK)
        entry = source[i]
        goes_far = is_far[codes[entry & ROW_MASK]]
        target[middle] = entry
        target[back] = entry
        middle += 1 - goes_far
        back -= goes_far
    near.stop = far.start = middle
    near.buffer = far.buffer = 1 - near.buffer


@helper
def _rare_side(partition: Partition, leaf: Span, codes: np.ndarray, is_far: np.ndarray) -> int:
    """1 if a few evenly spaced entries say that hardly any go far, 0 if near, and else -1."""
    entries, step = partition.entries[leaf.buffer], (leaf.stop - leaf.start) // _PROBED
    if step < _PROBED:  # The probe would cost more than it can save.
        return -1
    n_far = 0
    for i in range(_PROBED):
        n_far += is_far[codes[entries[leaf.start + i * step] & ROW_MASK]]
    return 1 if n_far <= _RARE else 0 if n_far >= _PROBED - _RARE else -1


@helper
def _peel(
    partition: Partition, near: Span, far: Span, codes: np.ndarray, is_far: np.ndarray, side: int
) -> None:
    """Swap the few entries of one side to the end, and write nothing for all the others."""
    entries, start, stop = partition.entries[near.buffer], near.start, near.stop
    i, end = start, stop
    while True:
        while i < end and is_far[codes[entries[i] & ROW_MASK]] != side:
            i += 1
        if i == end:
            break
        end -= 1
        entries[i], entries[end] = entries[end], entries[i]
    if side:
        near.stop = far.start = end
    else:
        near.start, far.start, far.stop = end, start, end


@helper
def _flag_far(
    partition: Partition, thread: int, split: Split, levels: np.ndarray, feature: Feature, flag: int
) -> None:
    """Flag the far side: its codes in a byte column, or its rows if the feature is listed."""
    store = partition.store
    for piece in range(-2, split.n_levels):
        if piece == -2:
            first, last = split.first_code, split.last_code
        else:
            first = last = levels[piece] if piece >= 0 else feature.missing_code * split.missing_far
        last = min(last, feature.n_codes)
        if not 0 < first <= last:
            continue
        if feature.column >= 0:
            for code in range(first, last + 1):
                partition.is_far[thread, feature.offset + code] = flag
        else:
            slot, marks = feature.base_slot - store.first_listed_slot, partition.marks[thread]
            for i in range(store.slot_start[slot + first], store.slot_start[slot + last + 1]):
                marks[store.slot_rows[i]] = flag
