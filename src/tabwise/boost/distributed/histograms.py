"""Build a batch's histograms, in a form that can be sent to another process and added.

They list sums by feature and code, and not by slot, so each process may bundle and store its own
rows as suits them. The sums are whole numbers, and go as int32 where they are sure to fit.
"""

from typing import Annotated

import numpy as np

from tabwise.boost.tree.state import Growth
from tabwise.boost.tree.tasks import divide_rows, run_batch
from tabwise.jit import Struct, Worker, fan_out, helper, kernel, share
from tabwise.jit.struct import Ints, Layout, Longs3


class Packing(Struct):
    growth: Growth
    slots: Ints  # Those of the features in use, in the order of their ranks.
    # By (pair, plane, position in `slots`). One of the two is empty.
    narrow: Annotated[np.ndarray, Layout(np.int32, 3)]
    wide: Longs3
    copy_step: int  # The address of `copy_sums`.
    unpacks: int


@kernel
def build_and_pack(state: Packing, worker: Worker) -> None:
    """Apply the new trials, and sum this process's rows of each pair's small leaf."""
    growth = state.growth
    divide_rows(growth, worker)
    for k in range(growth.n_pairs):
        pair = growth.pairs[k]
        pair.n_rows = 0
        for shard in range(worker.count):
            span = growth.partition.spans[shard, pair.small]
            pair.n_rows += span.stop - span.start
    run_batch(growth, worker, 1, 0)
    state.unpacks = 0
    fan_out(state.copy_step, state, worker)


@kernel
def unpack_and_search(state: Packing, worker: Worker) -> None:
    """On the leader, once the packed sums are those of all processes."""
    growth, state.unpacks = state.growth, 1
    fan_out(state.copy_step, state, worker)
    for k in range(growth.n_pairs):
        growth.pairs[k].first_part = growth.pairs[k].last_part = 0
    run_batch(growth, worker, 0, 1)


@kernel
def copy_sums(state: Packing, worker: Worker) -> None:
    if len(state.wide):
        _copy(state, state.wide, worker)
    else:
        _copy(state, state.narrow, worker)


@helper
def _copy(state: Packing, packed: np.ndarray, worker: Worker) -> None:
    growth, slots = state.growth, state.slots
    first, last = share(len(slots), worker)
    for k in range(growth.n_pairs):
        pair = growth.pairs[k]
        for plane in range(packed.shape[1]):
            sums, own = growth.histograms[pair.place, plane], packed[k, plane]
            if state.unpacks:
                for i in range(first, last):
                    sums[slots[i]] = own[i]
                continue
            for i in range(first, last):
                own[i] = np.int64(sums[slots[i]])
            for part in range(pair.first_part, pair.last_part):
                sums = growth.histograms[part, plane]
                for i in range(first, last):
                    own[i] += np.int64(sums[slots[i]])
