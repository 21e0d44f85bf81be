"""A table's codes on the device, and the way of a row through splits.

Only the codes by row are copied: a row's byte columns lie together, and so do its listed slots.
"""

import numpy as np

from tabwise.boost.binning.store import Feature, Store
from tabwise.boost.cuda.team import DeviceTeam, copy_fields
from tabwise.boost.tree.layout import SlotLayout
from tabwise.boost.tree.shards import LeafNumbers, Partition
from tabwise.boost.tree.splits import Split, Splits
from tabwise.jit import Struct, Worker, helper
from tabwise.jit.struct import Ints2, Longs2

_LAYOUT_ARRAYS = (
    "panels row_start row_slots groups runs feature_of_slot priority slot_of_rank share_of_feature"
)


def resident_layout(layout: SlotLayout, team: DeviceTeam) -> SlotLayout:
    """The part of a layout that kernels read."""
    store = Store(
        features=team.share(layout.store.features),
        **copy_fields(layout.store, "n_rows first_listed_slot"),
    )
    arrays = {name: team.share(held) for name, held in copy_fields(layout, _LAYOUT_ARRAYS).items()}
    return SlotLayout(store=store, n_slots=layout.n_slots, **arrays)


@helper
def _code(layout: SlotLayout, feature: Feature, row: int) -> int:
    """A number outside 1 to ``feature.n_codes`` stands for the default."""
    if feature.n_codes == 0:
        return 0
    if feature.column >= 0:
        group = layout.groups[feature.column]
        return layout.panels[group.panel, row, group.position] - feature.offset
    if len(layout.row_start) == 0:
        return 0
    # The row's slots ascend. Find the first that is this feature's, or a later one's.
    base = feature.base_slot - layout.store.first_listed_slot
    low, high = layout.row_start[row], layout.row_start[row + 1]
    while low < high:
        middle = (low + high) >> 1
        if layout.row_slots[middle] <= base:
            low = middle + 1
        else:
            high = middle
    return layout.row_slots[low] - base if low < layout.row_start[row + 1] else 0


@helper
def side_of(layout: SlotLayout, split: Split, levels: np.ndarray, row: int) -> int:
    """1 if the row goes far, else 0."""
    feature = layout.store.features[split.feature]
    code = _code(layout, feature, row)
    if not 0 < code <= feature.n_codes:
        return 0
    if code == feature.missing_code:
        return split.missing_far
    for i in range(split.n_levels):
        if levels[i] == code:
            return 1
    return 1 if split.first_code <= code <= split.last_code else 0


class Routing(Struct):
    layout: SlotLayout
    splits: Splits
    levels: Ints2
    children: Longs2  # By (split, side): the next split, or ``-1 - leaf``.
    leaf_of_row: LeafNumbers


def find_leaves(state: Routing, worker: Worker) -> None:
    for row in range(worker.index, len(state.leaf_of_row), worker.count):
        node = 0 if len(state.splits) else -1
        while node >= 0:
            side = side_of(state.layout, state.splits[node], state.levels[node], row)
            node = state.children[node, side]
        state.leaf_of_row[row] = -1 - node


def route(partition: Partition, layout: SlotLayout, team: DeviceTeam) -> None:
    """Fill the resident ``partition.leaf_of_row``, for all rows."""
    tree, rows = partition.tree, partition.leaf_of_row
    splits, levels = tree.splits[: tree.n_splits], tree.levels[: tree.n_splits]
    numbers = np.arange(len(splits))
    leaves = np.stack([splits["leaf"], numbers + 1], axis=1)
    if hasattr(partition, "leaf_numbers"):
        leaves = partition.leaf_numbers[leaves]
    children = -1 - leaves
    parents = splits["parent"][1:]
    is_far = splits["leaf"][1:] == parents + 1
    children[parents, is_far.astype(np.intp)] = numbers[1:]
    state = Routing(
        layout=layout, splits=splits, levels=levels, children=children, leaf_of_row=rows
    )
    team.launch(state, [(find_leaves, team.count_blocks(len(rows)))])
