"""Which rows are in which leaf: the state that `tabwise.boost.tree.partition` advances.

Each thread owns a **shard** of the rows, dealt out in blocks so that sorted tables still divide
evenly. It keeps its own list for each leaf, so partitioning needs no barrier and no row's state
moves between cores. A list's **entry** holds the row's number in its low half and the row's
gradient in its high half, which saves histograms a second random read.

Most of a tree's rows pass through its few large leaves, and no histogram is summed for the larger
child. So a large leaf is kept as a bitmap, and is listed only when its rows are wanted.
"""

from typing import Annotated

import numpy as np

from tabwise.boost.binning.store import Store
from tabwise.boost.data.segments import BLOCK, block_start
from tabwise.boost.tree.splits import Tree
from tabwise.jit import Struct, Worker, helper, share
from tabwise.jit.lanes import N_LANES
from tabwise.jit.struct import Bytes, Bytes2, Ints, Ints2, Layout, Longs, Longs2, Longs3

ROW_MASK = 2**32 - 1
# A bitmap is the faster for a leaf with more than one in this many of its shard's rows. Fewer than
# this many leaves can be so large, which leaves a bitmap for the split in hand.
N_BITMAPS = 16

LeafNumbers = Annotated[np.ndarray, Layout(np.uint16)]


class Span(Struct):
    """The place of one leaf's entries in one shard. Its children will divide it between them."""

    start: int
    stop: int
    is_listed: int
    bitmap: int  # -1 if it has none.


class Shard(Struct):
    """It fills a cache line."""

    thread: int
    first_vector: int  # In `Partition.first_rows`.
    last_vector: int
    start: int  # In `Partition.entries`.
    most_listed: int  # A leaf with more rows is large.
    root_flag: int  # What `Partition.kept` says of the root's rows.
    n_applied: int  # How many of the tree's splits its spans reflect.
    free_bitmaps: int  # A bit for each.


class Partition(Struct):
    store: Store
    tree: Tree
    first_rows: Longs  # Of each vector of `N_LANES` rows. A shard is a stretch of these.
    digits: Ints  # By row: the high half of its entry.
    kept: Bytes  # Flags the rows that trees are grown on. Empty if those are all.
    wanted: Longs  # The leaves whose lists are needed.
    n_wanted: int
    leaf_of_row: LeafNumbers
    leaf_numbers: Longs  # What `note_leaves` calls each leaf. Empty if by its own number.
    steps: Longs  # The addresses of `apply_splits` and `note_leaves`.

    # Each shard has a stretch of these.
    entries: Longs
    bitmaps: Longs2
    far_entries: Longs

    # By thread.
    shards: Annotated[np.ndarray, Layout(Shard)]
    spans: Annotated[np.ndarray, Layout(Span, 2)]
    far_ranges: Longs3  # The first and last code of each.
    spare: Bytes2  # A byte for each lane, or for each code of a byte column.
    marks: Bytes2  # For each row, when the feature is listed.
    found: Ints2


def deal_vectors(n_rows: int, n_threads: int) -> np.ndarray:
    """Order the vectors so that shards hold the blocks whose gradients their threads took."""
    blocks = []
    for thread in range(n_threads):
        worker = Worker(index=thread, count=n_threads)
        turns = range(thread * BLOCK, n_rows, n_threads * BLOCK)
        blocks += [block_start(turn, n_rows, worker) for turn in turns]
    first_rows = np.array(blocks, np.int64)[:, None] + np.arange(0, BLOCK, N_LANES)
    return first_rows[first_rows < n_rows]


@helper
def take_shard(partition: Partition, worker: Worker) -> Shard:
    """Begin a tree. The caller lists the root's rows from ``start`` on, and calls `start_root`."""
    shard = partition.shards[worker.index]
    shard.thread, shard.n_applied, shard.free_bitmaps = worker.index, 0, 2**N_BITMAPS - 1
    shard.first_vector, shard.last_vector = share(len(partition.first_rows), worker)
    shard.start = shard.first_vector * N_LANES
    shard.most_listed = (shard.last_vector - shard.first_vector) * N_LANES // N_BITMAPS
    return shard


@helper
def first_rows_of(partition: Partition, shard: Shard) -> np.ndarray:
    return partition.first_rows[shard.first_vector : shard.last_vector]


@helper
def start_root(partition: Partition, shard: Shard, stop: int, flag: int) -> None:
    """Make the shard's entries up to ``stop`` the root. They are the rows that have this flag."""
    root, shard.root_flag = partition.spans[shard.thread, 0], flag
    root.start, root.stop, root.is_listed, root.bitmap = shard.start, stop, 1, -1
