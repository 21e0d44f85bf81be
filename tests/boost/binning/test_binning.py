import numpy as np
import pytest
from scipy import sparse

from tabwise.boost.binning import sparse_entries
from tabwise.boost.binning.bins import learn_bins
from tabwise.boost.binning.cuts import CutRule
from tabwise.boost.binning.joint_codes import join_columns
from tabwise.boost.binning.sorting import radix_sort_rows
from tabwise.boost.binning.store import Bundling, build_store
from tabwise.boost.tree.layout import build_layout
from tabwise.jit import Team
from tabwise.table import Schema
from tests.boost.samples import mixed, scattered

RNG = np.random.default_rng(0)
COLUMNS = {
    "normal": RNG.normal(size=9000),
    "float32": RNG.normal(size=9000).astype(np.float32),
    "skewed": RNG.lognormal(0, 6, 9000),
    "integers": RNG.integers(-40, 40, 9000),
    "dates": 20180000 + RNG.integers(0, 999, 9000),
    "adjacent": 1 + RNG.integers(0, 50, 9000) * 2.0**-52,
    "extremes": RNG.choice([-np.inf, -1e308, -0.0, 0.0, 5e-324, 1e308, np.inf, np.nan], 9000),
    "wide": RNG.choice([-1, 1], 9000) * 10.0 ** RNG.uniform(-300, 308, 9000),
}


def bins_of(X, max_bin=255, min_leaf=1):
    schema, table = Schema.learn(X)
    return table, learn_bins(table, schema.n_levels, CutRule(max_bin, min_leaf), 2)


def edges_of(bins, feature):
    return bins.edges[bins.edge_start[feature] : bins.edge_start[feature + 1]]


def naive_codes(bins, feature, column):
    n_bins, n_low = bins.n_bins[feature], bins.n_low[feature]
    if bins.is_categorical[feature]:
        by_level = bins.level_code[bins.level_start[feature] : bins.level_start[feature + 1]]
        return np.where(column < 0, n_bins, by_level[column])
    by_bin = np.array([*range(1, n_low + 1), 0, *range(n_bins - 1, n_low, -1)])
    found = np.searchsorted(edges_of(bins, feature), column.astype(float))
    return np.where(np.isnan(column), n_bins, by_bin[found])


def stored_codes(store, index):
    feature, codes = store.features[index], np.zeros(store.n_rows, int)
    for code in range(1, feature["n_codes"] + 1):
        if feature["column"] >= 0:
            codes[store.columns[feature["column"]] == feature["offset"] + code] = code
        else:
            slot = feature["base_slot"] + code - store.first_listed_slot
            codes[store.slot_rows[store.slot_start[slot] : store.slot_start[slot + 1]]] = code
    return codes


@pytest.mark.parametrize("name", COLUMNS)
def test_radix_sort(name):
    values = np.stack([COLUMNS[name], -COLUMNS[name]]).astype(float)
    expected = np.sort(values)
    radix_sort_rows(values)
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("max_bin", [2, 255, 1000, None])
@pytest.mark.parametrize("name", COLUMNS)
def test_codes_are_those_of_a_plain_search(name, max_bin):
    column = COLUMNS[name]
    table, bins = bins_of(column[:, None], max_bin)
    with Team(3) as team:
        codes = stored_codes(build_store(table, bins, Bundling(), team), 0)
    np.testing.assert_array_equal(codes, naive_codes(bins, 0, column))
    n_distinct = len(np.unique(column))
    if n_distinct <= (max_bin or np.inf):
        assert len(np.unique(codes)) == n_distinct
    else:
        assert 0.9 * max_bin <= bins.n_bins[0] <= max_bin


def test_bins_hold_equal_counts_and_a_common_value_gets_its_own():
    rng = np.random.default_rng(0)
    column = np.r_[rng.normal(size=9900), np.full(5000, 0.5)]
    _, bins = bins_of(column[:, None], 100)
    counts = np.bincount(np.searchsorted(bins.edges, column))
    assert counts.max() == 5000
    assert 45 <= counts.min() <= np.sort(counts)[-2] <= 150


def test_no_edge_is_kept_that_no_leaf_could_use():
    _, bins = bins_of(np.arange(100.0)[:, None], None, min_leaf=15)
    np.testing.assert_array_equal(bins.edges, np.arange(14.5, 85))


@pytest.mark.parametrize("min_leaf", [20, 30, 99])
def test_large_leaves_all_have_the_same_bins(min_leaf):
    _, bins = bins_of(np.arange(100.0)[:, None], None, min_leaf=min_leaf)
    np.testing.assert_array_equal(bins.edges, np.arange(19.5, 80))


def test_a_sample_misses_no_rare_value_and_is_the_same_for_sparse_input():
    rng = np.random.default_rng(0)
    X = np.zeros((150_000, 3), np.float32)
    X[:, 0] = rng.normal(size=len(X)) * (rng.random(len(X)) < 0.3)
    X[rng.choice(len(X), 6), 1] = [1, 2, 3, 4, 5, -1]
    X[77, 2] = np.nan
    (_, dense), (_, listed) = bins_of(X), bins_of(sparse.csr_array(X))
    np.testing.assert_array_equal(edges_of(dense, 1), [-0.5, 0.5, 1.5, 2.5, 3.5, 4.5])
    np.testing.assert_array_equal(dense.edges, listed.edges)
    assert dense.is_used.all()
    assert listed.is_used.all()


@pytest.mark.parametrize("bundling", [Bundling(), Bundling(True)])
@pytest.mark.parametrize("X", [mixed(8000)[0], scattered()[0]], ids=["dense", "sparse"])
def test_every_form_of_storage_keeps_the_codes(X, bundling):
    table, bins = bins_of(X)
    with Team(3) as team:
        store = build_store(table, bins, bundling, team)
        layout = build_layout(store, team)
    columns = table.to_dense().columns if sparse.issparse(X) else table.columns
    for j, column in enumerate(columns):
        np.testing.assert_array_equal(stored_codes(store, j), naive_codes(bins, j, column))
    for group, column in zip(layout.groups, store.columns, strict=False):
        np.testing.assert_array_equal(layout.panels[group["panel"], :, group["position"]], column)
    assert len(store.slot_rows) == len(layout.row_slots) > 0


def test_columns_are_joined_while_their_codes_fit_a_byte():
    assert join_columns(np.array([256, 20, 2, 12, 129, 128, 20, 3, 4])) == [
        [0],
        [1, 3],
        [2, 5],
        [4],
        [6, 7, 8],
    ]
    assert list(map(len, join_columns(np.full(20, 2)))) == [8, 8, 4]


def n_byte_columns(X, rate):
    table, bins = bins_of(X)
    store = build_store(table, bins, Bundling(True, rate), Team(1))
    lost = sum((stored_codes(store, j) != X[:, j]).sum() for j in range(X.shape[1]))
    return len(store.columns), lost


def test_one_hot_columns_share_a_byte_unless_one_row_conflicts():
    rng = np.random.default_rng(0)
    X = np.eye(20)[rng.integers(0, 20, 100_000)]
    assert n_byte_columns(X, 0.0) == (1, 0)
    X[99_999] = np.arange(20) < 2
    assert n_byte_columns(X, 0.0) == (2, 0)
    assert n_byte_columns(X, 1e-5) == (1, 1)


@pytest.mark.parametrize("max_bin", [255, None])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_sparse_table_is_binned_as_its_dense_form(
    n_threads, form, index_type, max_bin, monkeypatch
):
    monkeypatch.setattr(sparse_entries, "_FEWEST_VALUES", 1)
    monkeypatch.setattr("tabwise.boost.binning.sparse_cuts._VALUES_PER_TASK", 50)
    rng = np.random.default_rng(0)
    kinds = [[1.0], [-2.0], [np.nan], [1.0, np.nan], COLUMNS["extremes"], COLUMNS["normal"]] * 15
    X = np.stack([rng.choice(values, 700) for values in kinds], axis=1)
    X[rng.random(X.shape) >= rng.choice([0, 0.01, 0.1, 0.9], 90) * rng.choice([0, 1], (700, 1))] = 0
    matrix = sparse.coo_array(X).asformat(form)
    matrix.indices, matrix.indptr = (a.astype(index_type) for a in (matrix.indices, matrix.indptr))
    matrix.data[::7] = 0  # Stored zeros.
    X = matrix.toarray()
    schema, table = Schema.learn(matrix)
    bins = learn_bins(table, schema.n_levels, CutRule(max_bin, 1), n_threads)
    np.testing.assert_array_equal(bins.edges, bins_of(X, max_bin)[1].edges)
    with Team(n_threads) as team:
        store = build_store(table, bins, Bundling(True), team)
    for j, column in enumerate(X.T):
        expected = naive_codes(bins, j, column) * bins.is_used[j]
        np.testing.assert_array_equal(stored_codes(store, j), expected)
