"""Bitmaps and lists of rows, against dividing them with NumPy."""

import numpy as np
import pytest

from tabwise.boost.binning.bins import learn_bins
from tabwise.boost.binning.cuts import CutRule
from tabwise.boost.binning.store import Bundling, build_store
from tabwise.boost.tree.partition import list_all_leaves, make_partition
from tabwise.boost.tree.routing import route_lists
from tabwise.boost.tree.shards import ROW_MASK
from tabwise.boost.tree.splits import empty_tree
from tabwise.jit import Team
from tabwise.table import Schema
from tests.boost.binning.test_binning import stored_codes
from tests.boost.samples import mixed, scattered


def random_tree(store, codes, n_splits, rng):
    """A tree, and each row's leaf. Large leaves are the likeliest to be split."""
    tree, leaf_of_row = empty_tree(n_splits + 1), np.zeros(store.n_rows, int)
    tree.n_splits = n_splits
    for s, split in enumerate(tree.splits[:n_splits]):
        split["leaf"] = rng.choice(leaf_of_row) if s % 4 else rng.integers(s + 1)
        split["feature"] = j = rng.integers(len(codes))
        n_codes, missing = store.features[j][["n_codes", "missing_code"]]
        if rng.random() < 0.5:
            split["first_code"], split["last_code"] = np.sort(rng.integers(1, n_codes + 3, 2))
            far = [*range(split["first_code"], split["last_code"] + 1)]
        else:
            split["n_levels"] = n_levels = rng.integers(33)
            tree.levels[s, :n_levels] = far = list(rng.integers(1, n_codes + 3, n_levels))
        split["missing_far"] = rng.random() < 0.5
        far += [missing] * bool(split["missing_far"] and missing)
        leaf_of_row[(leaf_of_row == split["leaf"]) & np.isin(codes[j], far)] = s + 1
    return tree, leaf_of_row


@pytest.mark.parametrize("left_out", [0, 0.5, 0.97])
@pytest.mark.parametrize(("n_rows", "n_threads"), [(70, 2), (256, 1), (5003, 3), (40_001, 2)])
@pytest.mark.parametrize("table", [mixed, lambda n_rows: scattered(n_rows, 30)])
def test_each_row_ends_in_its_leaf_with_its_digits(table, n_rows, n_threads, left_out):
    rng = np.random.default_rng(n_rows)
    schema, table = Schema.learn(table(n_rows)[0])
    bins = learn_bins(table, schema.n_levels, CutRule(255, 1), 1)
    is_routed = rng.random(n_rows) >= left_out
    with Team(n_threads) as team:
        store = build_store(table, bins, Bundling(True), team)
        codes = [stored_codes(store, j) for j in range(table.n_columns)]
        tree, expected = random_tree(store, codes, 80, rng)
        partition = make_partition(store, tree, n_threads)
        partition.leaf_of_row[:], partition.digits[:] = 999, rng.integers(-(2**31), 2**31, n_rows)
        if left_out:
            partition.kept = (~is_routed).astype(np.uint8)
        team.run(route_lists, partition)
        list_all_leaves(partition, team)

    np.testing.assert_array_equal(partition.leaf_of_row, np.where(is_routed, expected, 999))
    for leaf in range(tree.n_splits + 1):
        spans = partition.spans[:, leaf]
        entries = np.concatenate([partition.entries[s["start"] : s["stop"]] for s in spans])
        rows = entries & ROW_MASK
        np.testing.assert_array_equal(np.sort(rows), np.flatnonzero(is_routed & (expected == leaf)))
        if not left_out:  # Every shard's root is then large, so all lists come from bitmaps.
            np.testing.assert_array_equal(entries >> 32, partition.digits[rows])
