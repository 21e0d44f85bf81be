"""Grow one tree on rows that several processes hold.

A round trip for each split would take longer than the work, so the batches of
`tabwise.boost.tree.next_splits` are as large as they can be. Every process applies a batch's trials
and sends the smaller children's histograms. The leader searches their sums, and orders the next.
"""

import math
from pickle import PickleBuffer
from typing import Any

import numpy as np

from tabwise.boost.distributed.histograms import (
    Packing,
    build_and_pack,
    copy_sums,
    list_stretches,
    unpack_and_search,
)
from tabwise.boost.tree.grower import Grower, Shape
from tabwise.boost.tree.layout import SlotLayout
from tabwise.boost.tree.next_splits import choose
from tabwise.boost.tree.packing import NARROW_ROWS
from tabwise.boost.tree.partition import apply_splits
from tabwise.boost.tree.splits import MAX_FAR_LEVELS, Tree
from tabwise.boost.tree.state import COUNT, GRADIENT, has_one_digit
from tabwise.jit import Team
from tabwise.support.collective import Collective

_BATCH_BYTES = 2**26
_NO_NARROW, _NO_WIDE = np.empty((0, 0, 0), np.int32), np.empty((0, 0, 0))

# A tree takes dozens of messages. All but its last hold only built-in types, since an array or a
# class takes longer to pickle than a small leaf's histogram takes to send.
_Sums = tuple[Any, list[float]]  # The memory of the histograms, and the root's totals.
_Splits = tuple[bytes, bytes]  # With their levels.
_Orders = tuple[_Splits, list[int], bool]  # Trials, the leaves to sum, and whether as int32.


class DistributedGrower(Grower):
    def __init__(
        self, layout: SlotLayout, shape: Shape, team: Team, collective: Collective
    ) -> None:
        pair_bytes = 8 * (GRADIENT + shape.n_gradients) * max(len(layout.slot_of_rank), 1)
        super().__init__(layout, shape, team, max_batch=max(1, _BATCH_BYTES // pair_bytes))
        # Each process stores its rows in its own way, so their pools may differ in size.
        self.state.max_batch = int(collective.min(self.state.max_batch))
        self._collective = collective
        self._memory = np.empty(0, np.uint8)  # For each batch in turn, which spares page faults.
        self._packing = Packing(growth=self.state, copy_step=copy_sums.address)
        self._feature_of_rank = layout.feature_of_slot[layout.slot_of_rank]

    def grow(self) -> None:
        growth, partition = self.state, self.state.partition
        is_on = growth.features_on.view(bool)[self._feature_of_rank]
        self._packing.stretches = list_stretches(growth.layout.slot_of_rank[is_on])
        self._packed_shape = (growth.totals.shape[1], np.count_nonzero(is_on))
        self._reset()
        choose(growth)
        leaves, is_narrow = [0], False
        while leaves:
            self._build(leaves, is_narrow)
            n_tried = partition.tree.n_splits
            sums = PickleBuffer(self._memory[: self._packed.nbytes].data), growth.totals[0].tolist()
            orders, outcome = self._collective.combine(sums, self._decide, self._add)
            trials, leaves, is_narrow = orders
            if self._collective.rank:
                _write(partition.tree, n_tried, trials)
        partition.n_wanted = 0
        self._team.run(apply_splits, partition)
        _write(growth.tree, 0, outcome[0])
        growth.counts[:], partition.leaf_numbers[:] = outcome[1:]

    def _build(self, leaves: list[int], is_narrow: bool) -> None:
        growth, packing, n_pairs = self.state, self._packing, len(leaves)
        if self._collective.rank:  # Only the leader keeps histograms from one batch to the next.
            growth.n_pairs, pairs = n_pairs, growth.pairs[:n_pairs]
            pairs.fill(0)
            pairs["small"], pairs["place"] = leaves, np.arange(n_pairs)
        shape, kind = (n_pairs, *self._packed_shape), np.dtype("i4" if is_narrow else "f8")
        if len(self._memory) < (n_bytes := math.prod(shape) * kind.itemsize):
            self._memory = np.empty(n_bytes, np.uint8)
        self._packed: np.ndarray = np.ndarray(shape, kind, self._memory)
        packing.narrow = self._packed if is_narrow else _NO_NARROW
        packing.wide = _NO_WIDE if is_narrow else self._packed
        self._team.lead(build_and_pack, packing)

    def _add(self, parts: list[_Sums]) -> _Sums:
        """Add the others to the first, which is this process's own."""
        packed = self._packed.reshape(-1)
        for memory, _ in parts[1:]:
            packed += np.frombuffer(memory, packed.dtype)
        return parts[0][0], list(map(sum, zip(*(totals for _, totals in parts), strict=True)))

    def _decide(self, parts: list[_Sums]) -> tuple[_Orders, Any]:
        """The next orders. If they name no leaf, the finished tree comes with them."""
        growth, partition = self.state, self.state.partition
        n_tried, root_totals = partition.tree.n_splits, self._add(parts)[1]
        if n_tried == 0:
            growth.totals[0], growth.nodes["n_rows"][0] = root_totals, root_totals[COUNT]
        self._team.lead(unpack_and_search, self._packing)
        choose(growth)
        trials, pairs = _read(partition.tree, n_tried), growth.pairs[: growth.n_pairs]
        if growth.is_finished:
            outcome = _read(growth.tree, 0), growth.counts, partition.leaf_numbers
            return (trials, [], False), outcome
        is_narrow = has_one_digit(growth) and max(pairs["n_rows"].tolist()) < NARROW_ROWS
        return (trials, pairs["small"].tolist(), is_narrow), None


def _read(tree: Tree, first: int) -> _Splits:
    new = slice(first, tree.n_splits)
    return tree.splits[new].tobytes(), tree.levels[new].tobytes()


def _write(tree: Tree, first: int, new: _Splits) -> None:
    splits, levels = np.frombuffer(new[0], tree.splits.dtype), np.frombuffer(new[1], np.int32)
    tree.n_splits = stop = first + len(splits)
    tree.splits[first:stop], tree.levels[first:stop] = splits, levels.reshape(-1, MAX_FAR_LEVELS)
