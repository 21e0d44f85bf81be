"""What building and searching histograms need beyond a `Store`: the codes by row, and a map of
the slots.

A histogram holds, for each slot of a numeric feature, the sums over one whole side of a split:
the **far** side, which lacks the feature's default bin. Those are running sums along the slots of
a **run**. Running sums still add and subtract, and they turn the search for a split into one flat
loop that vectorises, whichever features the slots belong to.
"""

from typing import Annotated

import numpy as np

from tabwise.boost.binning.memory import zero_bytes
from tabwise.boost.binning.store import Store
from tabwise.boost.data.segments import starts, stretches
from tabwise.jit import Struct, Team, Worker, kernel, share
from tabwise.jit.struct import Bytes, Bytes3, Doubles, Ints, Layout, Longs, Longs2
from tabwise.persistence.archive import StrPath

PANEL_WIDTH = 64  # A row of a panel is at most one cache line.
_OVERREAD = 16  # Codes are read two words at a time, so this far past the last.
_TRANSPOSE_ROWS = 256  # Their panel rows stay in L1 while the columns take turns.
_LISTED_GROUP_SLOTS = 512  # Two histograms' worth of a group stays in L1 while it is searched.
_FULL_ENOUGH = 0.8  # Rows are padded to one length if no more than the rest of that is waste.
TOP_PRIORITY = 2**31 - 1
MAX_SLOTS = 2**30


class Group(Struct):
    """Slots that one thread searches at a time: a group of byte columns, or listed features."""

    start: int
    stop: int
    panel: int  # The place of its byte in `SlotLayout.panels`.
    position: int
    first_run: int
    last_run: int
    first_special: int
    last_special: int
    has_numeric: int
    has_categorical: int
    only_feature: int  # -1 if it has several.


class SlotLayout(Struct):
    store: Store
    n_slots: int
    panels: Bytes3  # The groups' bytes by (panel, row, position), so a row's lie together.
    panel_bytes: Bytes  # The same, flat.
    row_start: Longs  # Row r has the listed slots ``row_slots[row_start[r]:row_start[r + 1]]``.
    row_slots: Ints
    row_width: int  # If all rows have as many, with a slot past the last as padding. Otherwise 0.
    groups: Annotated[np.ndarray, Layout(Group)]  # Those of byte columns, then the listed ones.
    runs: Longs2  # The start and stop of each run of two slots or more.
    special: Longs  # The features that are categorical or have missing values, in slot order.
    feature_of_slot: Ints
    # Equal gains go to the higher priority, which follows the user's order of columns, so the
    # model does not depend on how features are stored. Each slot has two: missing rows near, far.
    priority: Ints
    slot_of_rank: Ints
    share_of_feature: Doubles  # By slot: one over the number of its feature's slots.


def build_layout(store: Store, team: Team, folder: StrPath | None = None) -> SlotLayout:
    n_slots = store.first_listed_slot + len(store.slot_start) - 1
    if n_slots > MAX_SLOTS:
        raise ValueError(f"The table has {n_slots:,} bins, over {MAX_SLOTS:,}: lower max_bin.")
    layout = SlotLayout(store=store, n_slots=n_slots)
    features = store.features
    layout.slot_of_rank = stretches(features["base_slot"] + 1, features["n_codes"]).astype(np.int32)
    layout.priority = np.full(n_slots, -1, np.int32)
    layout.priority[layout.slot_of_rank] = TOP_PRIORITY - 2 * np.arange(len(layout.slot_of_rank))
    layout.feature_of_slot = np.zeros(n_slots, np.int32)
    owners = np.repeat(np.arange(len(features), dtype=np.int32), features["n_codes"])
    layout.feature_of_slot[layout.slot_of_rank] = owners
    layout.share_of_feature = 1 / np.maximum(features["n_codes"], 1)[layout.feature_of_slot]
    _make_groups(layout)
    _make_panels(layout, team, folder)
    _list_by_row(layout)
    return layout


def _make_groups(layout: SlotLayout) -> None:
    store = layout.store
    stored = np.flatnonzero(store.features["n_codes"])
    stored = stored[np.argsort(store.features["base_slot"][stored], kind="stable")]
    first, n_codes, n_low, missing_code, is_categorical = (
        store.features[name][stored]
        for name in ("base_slot", "n_codes", "n_low", "missing_code", "is_categorical")
    )
    first += 1
    is_numeric = is_categorical == 0
    corners = np.stack([first, first + n_low, first + n_codes - (missing_code > 0)], axis=1)
    runs = corners[is_numeric & (n_codes > 1)][:, [0, 1, 1, 2]].reshape(-1, 2)
    layout.runs = np.ascontiguousarray(runs[runs[:, 1] - runs[:, 0] > 1])
    is_special = ~is_numeric | (missing_code > 0)
    layout.special = stored[is_special]

    listed = first[first >= store.first_listed_slot]
    _, leaders = np.unique(listed // _LISTED_GROUP_SLOTS, return_index=True)
    bounds = np.concatenate([store.group_slot[:-1], listed[leaders], [layout.n_slots]])
    groups = layout.groups = Group.array(len(bounds) - 1)
    for names, positions in (
        (("start", "stop"), bounds),
        (("first_run", "last_run"), np.searchsorted(layout.runs[:, 0], bounds)),
        (("first_special", "last_special"), np.searchsorted(first[is_special], bounds)),
    ):
        groups[names[0]], groups[names[1]] = positions[:-1], positions[1:]
    firsts = np.searchsorted(first, bounds)
    groups["has_numeric"] = np.diff(starts(is_numeric)[firsts]) > 0
    groups["has_categorical"] = np.diff(starts(~is_numeric)[firsts]) > 0
    groups["only_feature"] = np.where(np.diff(firsts) == 1, np.r_[stored, -1][firsts[:-1]], -1)


def _make_panels(layout: SlotLayout, team: Team, folder: StrPath | None) -> None:
    n_columns, n_rows = len(layout.store.group_slot) - 1, layout.store.n_rows
    n_panels = -(-n_columns // PANEL_WIDTH)
    width = -(-n_columns // max(n_panels, 1))
    # A power of two keeps each row inside one cache line, which is worth a third more memory.
    padded = 1 << max(width - 1, 0).bit_length()
    stride = padded if 3 * padded <= 4 * width else width
    size = n_panels * n_rows * stride
    layout.panel_bytes = zero_bytes((size + _OVERREAD * (size > 0),), folder)
    layout.panels = layout.panel_bytes[:size].reshape(n_panels, n_rows, stride)
    groups = layout.groups[:n_columns]
    groups["panel"], groups["position"] = np.divmod(np.arange(n_columns), max(width, 1))
    team.run(_transpose, layout)


@kernel
def _transpose(layout: SlotLayout, worker: Worker) -> None:
    store = layout.store
    first_row, last_row = share(store.n_rows, worker)
    for start in range(first_row, last_row, _TRANSPOSE_ROWS):
        for index in range(len(store.digit_start) - 1):
            panel, position = (
                layout.panels[layout.groups[index].panel],
                layout.groups[index].position,
            )
            for k in range(store.digit_start[index], store.digit_start[index + 1]):
                codes, base = store.columns[store.digits[k].column], store.digits[k].base
                for row in range(start, min(start + _TRANSPOSE_ROWS, last_row)):
                    earlier = panel[row, position] if k > store.digit_start[index] else 0
                    panel[row, position] = earlier * base + codes[row]


def _list_by_row(layout: SlotLayout) -> None:
    store = layout.store
    if len(store.slot_rows) == 0:
        return
    from scipy.sparse import csc_array

    # With int64 bounds SciPy would widen the rows too.
    bounds = store.slot_start.astype(np.int32 if len(store.slot_rows) < 2**31 else np.int64)
    present = np.ones(len(store.slot_rows), np.int8)
    by_row = csc_array((present, store.slot_rows, bounds), (store.n_rows, len(bounds) - 1)).tocsr()
    layout.row_start = by_row.indptr.astype(np.int64)
    layout.row_slots = by_row.indices.astype(np.int32, copy=False)
    lengths = np.diff(layout.row_start)
    if lengths.mean() >= _FULL_ENOUGH * (width := lengths.max()):  # As for large categories.
        padded = np.full((store.n_rows, width), len(bounds) - 1, np.int32)
        padded[np.arange(width) < lengths[:, None]] = layout.row_slots
        layout.row_slots, layout.row_width = padded.ravel(), width
        layout.row_start = width * np.arange(store.n_rows + 1)
