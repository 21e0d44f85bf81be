"""Divide each leaf's rows between its children, as `tabwise.boost.tree.shards` keeps them."""

import numpy as np

from tabwise.boost.binning.store import Feature, Store
from tabwise.boost.tree.bitmaps import (
    N_FOUND,
    VECTOR_WORDS,
    divide_bits,
    list_bits,
    mark_all,
    mark_codes,
    write_marked,
)
from tabwise.boost.tree.shards import (
    N_BITMAPS,
    ROW_MASK,
    Partition,
    Shard,
    Span,
    deal_vectors,
    first_rows_of,
)
from tabwise.boost.tree.splits import MAX_FAR_LEVELS, Split, Tree
from tabwise.jit import Team, Worker, helper, kernel, ops
from tabwise.jit.lanes import N_LANES
from tabwise.jit.struct import aligned_zeros

_LOOKAHEAD = 256  # Rows that take a little longer to divide than a code takes to arrive.
_LINE_WORDS = 8  # Keeps what two threads write off one cache line.
_MOST_RANGES = MAX_FAR_LEVELS + 2  # With the thresholds' range, and the missing rows.


def make_partition(store: Store, tree: Tree, n_threads: int) -> Partition:
    n_rows, first_rows = store.n_rows, deal_vectors(store.n_rows, n_threads)
    n_places, gaps = len(first_rows) * N_LANES, n_threads * _LINE_WORDS
    return Partition(
        store=store,
        tree=tree,
        first_rows=first_rows,
        digits=np.zeros(n_rows, np.int32),
        wanted=np.zeros(2 * len(tree.splits), np.int64),
        leaf_of_row=aligned_zeros(n_rows, np.uint16),
        steps=np.array([apply_splits.address, note_leaves.address], np.int64),
        entries=np.empty(n_places, np.int64),
        bitmaps=np.empty((N_BITMAPS, len(first_rows) * VECTOR_WORDS + gaps), np.int64),
        far_entries=np.empty(n_places // N_BITMAPS + gaps, np.int64),
        shards=aligned_zeros(n_threads, Shard.dtype()),
        spans=Span.array(n_threads, len(tree.splits) + _LINE_WORDS),
        far_ranges=np.empty((n_threads, _MOST_RANGES + _LINE_WORDS, 2), np.int64),
        spare=aligned_zeros((n_threads, N_LANES), np.uint8),
        marks=np.zeros((n_threads, n_rows if len(store.slot_start) > 1 else 0), np.uint8),
        found=np.empty((n_threads, N_FOUND), np.int32),
    )


def list_all_leaves(partition: Partition, team: Team) -> None:
    partition.n_wanted = n_leaves = partition.tree.n_splits + 1
    partition.wanted[:n_leaves] = np.arange(n_leaves)
    team.run(apply_splits, partition)
    partition.n_wanted = 0


@kernel
def note_leaves(partition: Partition, worker: Worker) -> None:
    """Write ``leaf_of_row``, so that later passes can go through the rows in order."""
    leaf_of_row, shard = partition.leaf_of_row, partition.shards[worker.index]
    first_rows, spare = first_rows_of(partition, shard), partition.spare[worker.index]
    for leaf in range(partition.tree.n_splits + 1):
        span = partition.spans[worker.index, leaf]
        number = partition.leaf_numbers[leaf] if len(partition.leaf_numbers) else leaf
        if span.bitmap >= 0:
            bitmap = _bitmap(partition, shard, span.bitmap)
            write_marked(bitmap, first_rows, leaf_of_row, number, spare)
        else:
            for i in range(span.start, span.stop):
                leaf_of_row[partition.entries[i] & ROW_MASK] = number


@kernel
def apply_splits(partition: Partition, worker: Worker) -> None:
    """Divide this thread's leaves by the splits that the tree has gained, and list those wanted."""
    thread, store, tree = worker.index, partition.store, partition.tree
    shard, spans, marks = partition.shards[thread], partition.spans[thread], partition.marks[thread]
    for index in range(shard.n_applied, tree.n_splits):
        split = tree.splits[index]
        feature, near, far = store.features[split.feature], spans[split.leaf], spans[index + 1]
        if index == 0 and near.stop - near.start > shard.most_listed:
            _mark_root(partition, shard)
        far.start, far.stop, far.is_listed, far.bitmap = near.stop, near.stop, 1, -1
        ranges = _far_ranges(split, tree.levels[index], feature, partition.far_ranges[thread])
        if len(ranges) == 0:  # No row of this table goes far.
            continue
        if feature.column >= 0:
            _divide(partition, shard, near, far, store.columns[feature.column], ranges)
        else:
            _mark_listed(store, feature, ranges, marks, 1)
            _divide(partition, shard, near, far, marks, _only(partition, shard, 1))
            _mark_listed(store, feature, ranges, marks, 0)
    shard.n_applied = tree.n_splits
    for k in range(partition.n_wanted):
        _list(partition, shard, spans[partition.wanted[k]])


@helper
def _far_ranges(
    split: Split, levels: np.ndarray, feature: Feature, ranges: np.ndarray
) -> np.ndarray:
    """The far side's codes that this table has, as they are stored."""
    n_ranges = 0
    for piece in range(-2, split.n_levels):
        if piece == -2:
            first, last = split.first_code, split.last_code
        else:
            first = last = levels[piece] if piece >= 0 else feature.missing_code * split.missing_far
        last = min(last, feature.n_codes)
        ranges[n_ranges, 0], ranges[n_ranges, 1] = feature.offset + first, feature.offset + last
        n_ranges += 0 < first <= last
    return ranges[:n_ranges]


@helper
def _only(partition: Partition, shard: Shard, code: int) -> np.ndarray:
    """Ranges that hold just this code. They lie past those of the split in hand."""
    ranges = partition.far_ranges[shard.thread][_MOST_RANGES : _MOST_RANGES + 1]
    ranges[0, 0] = ranges[0, 1] = code
    return ranges


@helper
def _mark_listed(
    store: Store, feature: Feature, ranges: np.ndarray, marks: np.ndarray, mark: int
) -> None:
    bounds, slot = store.slot_start, feature.base_slot - store.first_listed_slot
    for k in range(len(ranges)):  # Otherwise each level's few rows would wait for memory in turn.
        ops.prefetch(store.slot_rows, bounds[slot + ranges[k, 0]])
        ops.prefetch(store.slot_rows, bounds[slot + ranges[k, 1] + 1] - 1)
    for k in range(len(ranges)):
        for i in range(bounds[slot + ranges[k, 0]], bounds[slot + ranges[k, 1] + 1]):
            marks[store.slot_rows[i]] = mark


@helper
def _divide(
    partition: Partition, shard: Shard, near: Span, far: Span, codes: np.ndarray, ranges: np.ndarray
) -> None:
    if near.bitmap < 0:
        near.stop = far.start = near.stop - _divide_list(partition, shard, near, codes, ranges)
        return
    far.bitmap = ops.lowest_bit(shard.free_bitmaps)
    shard.free_bitmaps ^= 1 << far.bitmap
    n_far = _divide_bitmap(partition, shard, near.bitmap, far.bitmap, codes, ranges)
    near.stop = far.start = near.stop - n_far
    for side in range(2):
        child = far if side else near
        child.is_listed = 0
        if child.stop - child.start <= shard.most_listed:
            _list(partition, shard, child)
            shard.free_bitmaps ^= 1 << child.bitmap
            child.bitmap = -1


@helper
def _divide_list(
    partition: Partition, shard: Shard, leaf: Span, codes: np.ndarray, ranges: np.ndarray
) -> int:
    """Move the far entries to the end, and return how many. Each entry is written to both sides
    and one of them advances, so there is no branch."""
    entries, is_far = partition.entries[leaf.start : leaf.stop], partition.spare[shard.thread]
    far_entries = partition.far_entries[shard.start // N_BITMAPS + shard.thread * _LINE_WORDS :]
    for i in range(min(len(entries), _LOOKAHEAD)):
        ops.prefetch(codes, entries[i] & ROW_MASK)
    for code in range(len(is_far)):
        is_far[code] = 0
    for k in range(len(ranges)):
        for code in range(ranges[k, 0], ranges[k, 1] + 1):
            is_far[code] = 1
    n_far = 0
    for i in range(len(entries)):
        if i + _LOOKAHEAD < len(entries):
            ops.prefetch(codes, entries[i + _LOOKAHEAD] & ROW_MASK)
        entry = entries[i]
        goes_far = is_far[codes[entry & ROW_MASK]]
        entries[i - n_far] = far_entries[n_far] = entry
        n_far += goes_far
    for i in range(n_far):
        entries[len(entries) - n_far + i] = far_entries[i]
    return n_far


@helper
def _divide_bitmap(
    partition: Partition, shard: Shard, near: int, far: int, codes: np.ndarray, ranges: np.ndarray
) -> int:
    """Move the far rows from one bitmap to another, and return how many."""
    marked, spare = _bitmap(partition, shard, far), partition.spare[shard.thread]
    mark_codes(marked, first_rows_of(partition, shard), codes, ranges, spare)
    return divide_bits(_bitmap(partition, shard, near), marked)


@helper
def _mark_root(partition: Partition, shard: Shard) -> None:
    mark_all(_bitmap(partition, shard, 0), first_rows_of(partition, shard), partition.store.n_rows)
    if len(partition.kept):
        others = _only(partition, shard, 1 - shard.root_flag)
        _divide_bitmap(partition, shard, 0, 1, partition.kept, others)
    partition.spans[shard.thread, 0].bitmap = 0
    shard.free_bitmaps ^= 1


@helper
def _list(partition: Partition, shard: Shard, leaf: Span) -> None:
    if not leaf.is_listed:
        bitmap, first_rows = _bitmap(partition, shard, leaf.bitmap), first_rows_of(partition, shard)
        entries, found = partition.entries[leaf.start : leaf.stop], partition.found[shard.thread]
        list_bits(bitmap, first_rows, partition.digits, entries, found)
        leaf.is_listed = 1


@helper
def _bitmap(partition: Partition, shard: Shard, number: int) -> np.ndarray:
    words = partition.bitmaps[number][shard.thread * _LINE_WORDS :]
    return words[shard.first_vector * VECTOR_WORDS : shard.last_vector * VECTOR_WORDS]
