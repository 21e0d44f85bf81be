"""Grow one tree on rows that several processes hold.

A round trip for each split would take longer than the work, so the batches of
`tabwise.boost.tree.next_splits` are as large as they can be. Every process applies a batch's trials
and sends the smaller children's histograms. The leader searches their sums, and orders the next.
"""

from typing import Any, NamedTuple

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
from tabwise.boost.tree.splits import Tree
from tabwise.boost.tree.state import COUNT, GRADIENT, has_one_digit
from tabwise.jit import Team
from tabwise.support.collective import Collective

_BATCH_BYTES = 2**26

_Sums = tuple[np.ndarray, np.ndarray]  # The histograms, and the root's totals.
_Splits = tuple[np.ndarray, np.ndarray]  # Splits as plain words, which pickle faster, and levels.


class _Orders(NamedTuple):
    trials: _Splits
    leaves: list[int]  # Whose histograms are wanted. With none, the tree is finished.
    is_narrow: bool = False
    tree: _Splits | None = None
    counts: Any = None
    leaf_numbers: Any = None


class DistributedGrower(Grower):
    def __init__(
        self, layout: SlotLayout, shape: Shape, team: Team, collective: Collective
    ) -> None:
        pair_bytes = 8 * (GRADIENT + shape.n_gradients) * max(len(layout.slot_of_rank), 1)
        super().__init__(layout, shape, team, max_batch=max(1, _BATCH_BYTES // pair_bytes))
        # Each process stores its rows in its own way, so their pools may differ in size.
        self.state.max_batch = int(collective.min(self.state.max_batch))
        self._collective = collective
        self._packing = Packing(growth=self.state, copy_step=copy_sums.address)
        self._feature_of_rank = layout.feature_of_slot[layout.slot_of_rank]

    def grow(self) -> None:
        growth, partition = self.state, self.state.partition
        is_on = growth.features_on.view(bool)[self._feature_of_rank]
        self._packing.stretches = list_stretches(growth.layout.slot_of_rank[is_on])
        self._packed_shape = (growth.totals.shape[1], np.count_nonzero(is_on))
        self._reset()
        choose(growth)
        orders = _Orders(_read(partition.tree, 0), leaves=[0])
        while orders.leaves:
            n_tried, sums = partition.tree.n_splits, (self._build(orders), growth.totals[0].copy())
            orders = self._collective.combine(sums, self._decide, _add)
            _write(partition.tree, n_tried, orders.trials)
        partition.n_wanted = 0
        self._team.run(apply_splits, partition)
        assert orders.tree is not None
        _write(growth.tree, 0, orders.tree)
        growth.counts[:], partition.leaf_numbers[:] = orders.counts, orders.leaf_numbers

    def _build(self, orders: _Orders) -> np.ndarray:
        growth, packing, n_pairs = self.state, self._packing, len(orders.leaves)
        if self._collective.rank:  # Only the leader keeps histograms from one batch to the next.
            growth.n_pairs, pairs = n_pairs, growth.pairs[:n_pairs]
            pairs.fill(0)
            pairs["small"], pairs["place"] = orders.leaves, np.arange(n_pairs)
        shape = self._packed_shape
        packing.narrow = np.empty((n_pairs * orders.is_narrow, *shape), np.int32)
        packing.wide = np.empty((n_pairs * (not orders.is_narrow), *shape), np.float64)
        self._team.lead(build_and_pack, packing)
        return packing.narrow if orders.is_narrow else packing.wide

    def _decide(self, parts: list[_Sums]) -> _Orders:
        growth, partition = self.state, self.state.partition
        n_tried, root_totals = partition.tree.n_splits, _add(parts)[1]
        if n_tried == 0:
            growth.totals[0], growth.nodes["n_rows"][0] = root_totals, root_totals[COUNT]
        self._team.lead(unpack_and_search, self._packing)
        choose(growth)
        trials, pairs = _read(partition.tree, n_tried), growth.pairs[: growth.n_pairs]
        if growth.is_finished:
            tree = _read(growth.tree, 0)
            return _Orders(trials, [], False, tree, growth.counts, partition.leaf_numbers)
        is_narrow = has_one_digit(growth) and bool(pairs["n_rows"].max() < NARROW_ROWS)
        return _Orders(trials, pairs["small"].tolist(), is_narrow)


def _add(parts: list[_Sums]) -> _Sums:
    """Add the others to the first, in place."""
    for part in parts[1:]:
        for total, addend in zip(parts[0], part, strict=True):
            total += addend
    return parts[0]


def _read(tree: Tree, first: int) -> _Splits:
    splits, levels = tree.splits[first : tree.n_splits], tree.levels[first : tree.n_splits]
    return splits.view(np.int64).copy(), levels[:, : splits["n_levels"].max(initial=0)].copy()


def _write(tree: Tree, first: int, new: _Splits) -> None:
    words, levels = new
    tree.n_splits = stop = first + len(levels)
    tree.splits[first:stop] = words.view(tree.splits.dtype)
    tree.levels[first:stop, : levels.shape[1]] = levels
