"""Find the leaves of rows that a tree was not grown on: held-out rows, and those not sampled.

Where it can, this applies every split to a block of rows at once, with a byte for each row's leaf.
That takes a few vector instructions a split, and is several times as fast as dividing lists.
"""

from tabwise.boost.data.segments import BLOCK, block_start
from tabwise.boost.tree.shards import Partition, first_rows_of, start_root, take_shard
from tabwise.jit import Worker, helper, kernel, lanes, ops
from tabwise.jit.lanes import N_LANES

_MOST_LEAVES = 256
_MOST_LEVELS = 800  # Each takes a comparison, and this many take as long as the lists would.
_LINE = 64


@kernel
def route(partition: Partition, worker: Worker) -> None:
    """Fill ``leaf_of_row``."""
    tree, store = partition.tree, partition.store
    is_suitable, n_levels = tree.n_splits < _MOST_LEAVES and store.n_rows >= N_LANES, 0
    for index in range(tree.n_splits):
        feature = store.features[tree.splits[index].feature]
        is_suitable &= feature.column >= 0 or feature.n_codes == 0
        n_levels += tree.splits[index].n_levels
    if not is_suitable or n_levels > _MOST_LEVELS:
        _route_lists(partition, worker)
        return
    for turn in range(worker.index * BLOCK, store.n_rows, worker.count * BLOCK):
        start = block_start(turn, store.n_rows, worker)
        for first in range(start, min(start + BLOCK, store.n_rows), N_LANES):
            _sweep(partition, worker.index, first)


@helper
def _sweep(partition: Partition, thread: int, first: int) -> None:
    tree, store = partition.tree, partition.store
    start = min(first, store.n_rows - N_LANES)  # The last block reaches back, to be a whole one.
    leaves = lanes.splat(0)
    for index in range(tree.n_splits):
        split = tree.splits[index]
        feature = store.features[split.feature]
        if feature.n_codes == 0:  # Every row of this table has the default.
            continue
        column = store.columns[feature.column][start:]
        for line in range(N_LANES, 2 * N_LANES, _LINE):  # The hardware cannot follow so many.
            ops.prefetch(column, line)
        codes, offset = lanes.load(column), feature.offset
        is_here = lanes.equal(leaves, lanes.splat(split.leaf))
        moved, last = lanes.where(is_here, lanes.splat(index + 1), leaves), split.last_code
        if 0 < split.first_code <= feature.n_codes:
            low, high = offset + split.first_code, offset + min(last, feature.n_codes)
            leaves = lanes.where(lanes.within(codes, low, high), moved, leaves)
        for i in range(split.n_levels + split.missing_far):
            code = tree.levels[index, i] if i < split.n_levels else feature.missing_code
            if 0 < code <= feature.n_codes:
                leaves = lanes.where(lanes.equal(codes, lanes.splat(offset + code)), moved, leaves)
    found, numbers = partition.spare[thread], partition.leaf_numbers
    lanes.store(found, leaves)
    for i in range(first - start, N_LANES):
        partition.leaf_of_row[start + i] = numbers[found[i]] if len(numbers) else found[i]


@kernel
def route_lists(partition: Partition, worker: Worker) -> None:
    """As `route`, but always by lists, which it leaves in the partition."""
    _route_lists(partition, worker)


@helper
def _route_lists(partition: Partition, worker: Worker) -> None:
    """The rows that the tree was grown on have their leaves already."""
    entries, kept, n_rows = partition.entries, partition.kept, partition.store.n_rows
    shard = take_shard(partition, worker)
    position, first_rows = shard.start, first_rows_of(partition, shard)
    for k in range(len(first_rows)):
        for row in range(first_rows[k], min(first_rows[k] + N_LANES, n_rows)):
            entries[position] = row
            position += 1 - kept[row] if len(kept) else 1
    start_root(partition, shard, position, 0)
    for step in range(len(partition.steps)):
        ops.call(partition.steps[step], partition, worker)
