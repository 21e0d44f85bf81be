"""List a leaf's rows a chunk at a time, with what each adds to a packed cell."""

from tabwise.boost.tree.packing import HEAVY, entry_addend
from tabwise.boost.tree.shards import ROW_MASK
from tabwise.boost.tree.state import Growth
from tabwise.jit import Worker, helper

LOOKAHEAD = 96  # Rows that take a little longer to add than one takes to arrive from memory.


@helper
def load_chunk(
    growth: Growth, worker: Worker, index: int, skip: int, size: int, stride: int
) -> int:
    """List the rows, times ``stride``, and the addends of pass ``index``, for ``size`` of the
    leaf's rows from ``skip`` on. Its rows are counted through one shard after another.

    Every pass counts its rows, since that is how a full cell is noticed.
    """
    rows, addends = growth.chunk_rows[worker.index], growth.chunk_addends[worker.index]
    leaf, n_rows = growth.pairs[growth.tasks[worker.index].pair].small, 0
    for shard in range(worker.count):
        span = growth.partition.spans[shard, leaf]
        start = min(span.start + skip, span.stop)
        entries = growth.partition.entries[start : min(start + size, span.stop)]
        skip -= start - span.start
        size -= len(entries)
        if index == 0:
            for i in range(len(entries)):
                rows[n_rows + i] = (entries[i] & ROW_MASK) * (stride & ROW_MASK)
                addends[n_rows + i] = entry_addend(entries[i])
            n_rows += len(entries)
        else:
            wanted, by_row = HEAVY * growth.passes[index].only_heavy, growth.addends[index - 1]
            for i in range(len(entries)):
                if entries[i] & wanted == wanted:
                    rows[n_rows] = (entries[i] & ROW_MASK) * stride
                    addends[n_rows] = by_row[entries[i] & ROW_MASK] | 1
                    n_rows += 1
    return n_rows
