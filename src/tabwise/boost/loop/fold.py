"""Training rows, the sets that score them, and all that has been learned from those rows alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tabwise.boost.additive.start import Start
from tabwise.boost.binning.bins import TableCuts
from tabwise.boost.data.dataset import Dataset
from tabwise.boost.tree.binned import BinnedRows, bin_rows
from tabwise.boost.tree.settings import TreeSettings
from tabwise.forest.derived import Derived, append_columns
from tabwise.jit import Team
from tabwise.support.memo import Memo
from tabwise.table.batches import AnyTable, Where, transform

# Up to this size the codes are kept for the next run. Beyond it, binning is a small part of a run,
# and memory matters more.
_MOST_KEPT_CELLS = 4_000_000
_N_KEPT = 3  # One for each of two members, and one for a trial's odd rule.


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
    cuts: TableCuts | None = None  # Of the user's columns, in these rows or in all.
    _binned: Memo[BinnedRows] = field(default_factory=lambda: Memo(_N_KEPT), init=False)

    @property
    def n_features(self) -> int:
        return len(self.n_levels) + len(self.derived)

    @property
    def held_out(self) -> Dataset:
        """The set that decides. It is the last, so that training rows may be listed before it."""
        return list(self.sets.values())[-1]

    def with_start(self, start: Start | None) -> "Fold":
        """Unlike `replace`, this keeps the codes."""
        fold = replace(self, start=start)
        object.__setattr__(fold, "_binned", self._binned)
        return fold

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
        n_levels = np.concatenate([self.n_levels, np.zeros(len(self.derived), self.n_levels.dtype)])
        watched = [each.table for each in self.sets.values()]
        n_cells = self.data.n_rows * self.n_features
        return self._binned.get(
            (settings.cut_rule.for_bins(), settings.bundling, hidden.tobytes()),
            lambda: bin_rows(self.data, watched, n_levels, hidden, settings, team, self.cuts),
            # On a cluster all must keep it or none, since binning is done together.
            may_keep=lambda: self.data.share.is_whole and n_cells <= _MOST_KEPT_CELLS,
        )
