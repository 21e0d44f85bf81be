"""Build a batch's histograms, in a form that can be sent to another process and added.

They list sums by feature and code, and not by slot, so each process may bundle and store its own
rows as suits them. The sums are whole numbers, and go as int32 where they are sure to fit.
"""

from typing import Annotated

import numpy as np

from tabwise.boost.tree.state import Growth
from tabwise.boost.tree.tasks import divide_rows, run_batch
from tabwise.jit import Struct, Worker, fan_out, helper, kernel, share
from tabwise.jit.struct import Doubles3, Layout, Longs2

_LONGEST_STRETCH = 1024  # Threads share out whole stretches.


class Packing(Struct):
    growth: Growth
    stretches: Longs2  # See `list_stretches`.
    # By (pair, plane, position). One of the two is empty.
    narrow: Annotated[np.ndarray, Layout(np.int32, 3)]
    wide: Doubles3
    copy_step: int  # The address of `copy_sums`.
    unpacks: int


def list_stretches(slots: np.ndarray) -> np.ndarray:
    """The first slot, first position and length of each stretch of consecutive ``slots``.

    Those are copied with vector instructions, where single slots would not be.
    """
    is_first = np.diff(slots, prepend=-2) != 1
    is_first[::_LONGEST_STRETCH] = True
    positions = np.flatnonzero(is_first)
    return np.stack([slots[positions], positions, np.diff(positions, append=len(slots))], axis=1)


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
        _copy(state, state.wide, np.float64, worker)
    else:
        _copy(state, state.narrow, np.int32, worker)


@helper
def _copy(state: Packing, packed: np.ndarray, kind: type, worker: Worker) -> None:
    growth = state.growth
    first, last = share(len(state.stretches), worker)
    stretches = state.stretches[first:last]
    for k in range(growth.n_pairs):
        pair = growth.pairs[k]
        for plane in range(packed.shape[1]):
            for j in range(len(stretches)):
                slot, position, length = stretches[j, 0], stretches[j, 1], stretches[j, 2]
                sums, own = growth.histograms[pair.place, plane][slot:], packed[k, plane][position:]
                if state.unpacks:
                    for i in range(length):
                        sums[i] = own[i]
                    continue
                for part in range(pair.first_part, pair.last_part):
                    others = growth.histograms[part, plane][slot:]
                    for i in range(length):
                        sums[i] += others[i]
                for i in range(length):
                    own[i] = kind(sums[i])
