"""Draw the features that a tree may split on, and skip the others' work.

A feature with a column of a panel to itself is left out by skipping that column. The others must
have their slots switched off.
"""

import numpy as np

from tabwise.boost.data.randomness import two_uniforms
from tabwise.boost.tree.state import Growth
from tabwise.jit import Struct, Worker, kernel
from tabwise.jit.struct import Longs


class Drawing(Struct):
    growth: Growth
    usable: Longs
    n_chosen: int
    key: int
    shared_slots: Longs
    columns: Longs  # The first `n_columns` hold a chosen feature.
    n_columns: int


class FeatureDraws:
    def __init__(self, growth: Growth, usable: np.ndarray, share: float) -> None:
        layout = growth.layout
        column_of = layout.store.features["group"]
        is_shared = (column_of < 0) | (np.bincount(column_of + 1)[column_of + 1] > 1)
        self.state = Drawing(
            growth=growth,
            usable=usable,
            n_chosen=max(1, round(share * len(usable))),
            shared_slots=np.flatnonzero(is_shared[layout.feature_of_slot] & (growth.priority >= 0)),
            columns=np.zeros(len(growth.columns), np.int64),
        )

    def draw(self, key: int) -> None:
        state = self.state
        state.key = key
        draw_features(state)
        state.growth.columns = state.columns[: state.n_columns]


@kernel
def draw_features(state: Drawing, worker: Worker) -> None:
    layout, is_on, columns = state.growth.layout, state.growth.features_on, state.columns
    for column in range(len(columns)):
        columns[column] = 0
    # Selection sampling: a feature's chance is the number still wanted over the number left.
    n_wanted = state.n_chosen
    for i in range(len(state.usable)):
        feature = state.usable[i]
        is_on[feature] = two_uniforms(state.key, feature)[0] * (len(state.usable) - i) < n_wanted
        n_wanted -= is_on[feature]
        if is_on[feature] and layout.store.features[feature].group >= 0:
            columns[layout.store.features[feature].group] = 1
    state.n_columns = 0
    for column in range(len(columns)):
        if columns[column]:
            columns[state.n_columns] = column
            state.n_columns += 1
    for i in range(len(state.shared_slots)):
        slot = state.shared_slots[i]
        is_used = is_on[layout.feature_of_slot[slot]]
        state.growth.priority[slot] = layout.priority[slot] if is_used else -1
