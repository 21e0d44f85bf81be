"""Training rows and watched tables as codes, in the form that trees are grown on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabwise.boost.binning.bins import Bins, TableCuts, learn_bins
from tabwise.boost.binning.store import Bundling, Store, build_store
from tabwise.boost.data.dataset import Dataset
from tabwise.boost.tree.layout import SlotLayout, build_layout
from tabwise.boost.tree.settings import TreeSettings
from tabwise.jit import Team
from tabwise.table.batches import AnyTable


@dataclass(frozen=True)
class BinnedRows:
    """Growing a tree changes nothing here, so several runs can share it."""

    bins: Bins
    layout: SlotLayout  # Of the training rows, whose codes it holds.
    watched: Sequence[Store]


def bin_rows(
    data: Dataset,
    watched: Sequence[AnyTable],
    n_levels: np.ndarray,
    hidden: np.ndarray,
    settings: TreeSettings,
    team: Team,
    known: TableCuts | None = None,
) -> BinnedRows:
    """``n_levels`` has an entry for each column, which is 0 for a number.

    No tree may split on the ``hidden`` columns.
    """
    table, folder = data.table, settings.bins_folder
    bins = learn_bins(table, n_levels, settings.cut_rule, team.size, data.share, known)
    bins.is_used[hidden] = False
    store = build_store(table, bins, settings.bundling, team, folder, data.share)
    layout = build_layout(store, team, folder)
    stores = [build_store(each, bins, Bundling(), team, folder) for each in watched]
    return BinnedRows(bins, layout, stores)
