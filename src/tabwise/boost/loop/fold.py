"""Training rows, the sets that score them, and all that has been learned from those rows alone."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tabwise.boost.additive.start import Start
from tabwise.boost.data.dataset import Dataset
from tabwise.boost.tree.binned import BinnedRows, bin_rows
from tabwise.boost.tree.settings import TreeSettings
from tabwise.forest.derived import Derived, append_columns
from tabwise.jit import Team
from tabwise.table.batches import AnyTable, Where, transform

# Up to this size the codes are kept for the next run. Beyond it, binning is a small part of a run,
# and memory matters more.
_MOST_KEPT_CELLS = 4_000_000


@dataclass(frozen=True)
class Fold:
    data: Dataset
    n_levels: np.ndarray  # Of the user's columns; 0 for numbers.
    sets: Mapping[str, Dataset] = field(default_factory=dict)
    repeat: int = 0  # Which of `validation_repeats` it belongs to.
    is_forecast: bool = False  # Whether its held-out rows are the period after its training rows.
    sides: np.ndarray | None = None  # Packed bits for the rows trained on, and for those held out.
    derived: Derived = field(default_factory=Derived)  # What all these tables have appended.
    start: Start | None = None  # The additive start, if any trees need it.
    _binned: dict[Hashable, BinnedRows] = field(default_factory=dict, init=False)

    @property
    def n_features(self) -> int:
        return len(self.n_levels) + len(self.derived)

    @property
    def held_out(self) -> Dataset:
        """The set that decides. It is the last, so that training rows may be listed before it."""
        return list(self.sets.values())[-1]

    def with_columns(self, derived: Derived, own: np.ndarray | None = None) -> "Fold":
        """Append columns. ``own`` holds the training rows' values, if they are not the usual."""
        if not len(derived):
            return self

        def extended(data: Dataset, values: np.ndarray | None = None) -> Dataset:
            def extend(where: Where, batch: Any) -> AnyTable:
                columns = derived.compute(batch) if values is None else values[:, where]
                return append_columns(batch, columns)

            n_columns = data.table.n_columns + len(derived)
            return replace(data, table=transform(data.table, extend, n_columns))

        sets = {name: extended(data) for name, data in self.sets.items()}
        data = extended(self.data, own)
        return replace(self, data=data, sets=sets, derived=self.derived + derived)

    def binned(self, settings: TreeSettings, uses_statistics: bool, team: Team) -> BinnedRows:
        """Trees see either a column of many levels or the statistics of its levels, never both."""
        is_statistic = self.derived.is_of_levels
        if uses_statistics:
            hidden = np.unique(self.derived.recipes["a"][is_statistic])
        else:
            hidden = len(self.n_levels) + np.flatnonzero(is_statistic)
        key = (settings.cut_rule, settings.bundling, hidden.tobytes())
        if key in self._binned:
            return self._binned[key]
        n_levels = np.pad(self.n_levels, (0, len(self.derived)))
        watched = [each.table for each in self.sets.values()]
        binned = bin_rows(self.data, watched, n_levels, hidden, settings, team)
        # On a cluster all must keep it or none, since binning is done together.
        if self.data.share.is_whole and self.data.n_rows * self.n_features <= _MOST_KEPT_CELLS:
            self._binned[key] = binned
        return binned
