import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from tabwise.forest import predict
from tabwise.forest.predict import predict_leaves, predict_raw, staged_raw
from tabwise.table import SparseTable, Table
from tests.forest.random_forests import naive_leaves, naive_scores, random_columns, random_forest

NUMBERS = (0,) * 6


@pytest.fixture(params=["walk", "sweep"])
def route(request, monkeypatch):
    """Force one route, and let a few rows be enough for several threads and several calls."""
    monkeypatch.setattr(predict, "_should_sweep", lambda *_: request.param == "sweep")
    monkeypatch.setattr(predict, "_WALKS_PER_GRAIN", 0)
    monkeypatch.setattr(predict, "_SWEPT_PER_GRAIN", 0)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize(("outputs", "width"), [(1, 1), (3, 1), (3, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_scores_have_the_bits_of_a_naive_walk(seed, outputs, width):
    forest = random_forest(seed, outputs=outputs, width=width)
    columns = random_columns(seed, 530)
    expected = naive_scores(forest, columns)
    for n_threads in (1, 2):
        np.testing.assert_array_equal(predict_raw(forest, Table(columns), n_threads), expected)


@pytest.mark.usefixtures("route")
def test_full_trees_with_more_thresholds_than_a_byte_holds():
    grid = np.linspace(-1, 1, 2000)
    forest = random_forest(0, (0, 0), n_trees=8, max_leaves=256, grid=grid)
    columns = random_columns(0, 300, (0, 0), grid)
    np.testing.assert_array_equal(
        predict_raw(forest, Table(columns)), naive_scores(forest, columns)
    )


def test_a_tree_too_large_to_sweep_is_walked(monkeypatch):
    monkeypatch.setattr(predict, "_WALKS_PER_COMPILATION", 0)
    grid = np.linspace(-1, 1, 50)
    forest = random_forest(1, NUMBERS, n_trees=2, max_leaves=900, grid=grid)
    columns = random_columns(1, 100, NUMBERS, grid)
    np.testing.assert_array_equal(
        predict_raw(forest, Table(columns)), naive_scores(forest, columns)
    )


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize(("n_trees", "max_leaves", "n_rows"), [(0, 1, 3), (3, 1, 3), (3, 5, 0)])
def test_no_trees_no_splits_or_no_rows(n_trees, max_leaves, n_rows):
    forest = random_forest(0, n_trees=n_trees, max_leaves=max_leaves)
    columns = random_columns(0, n_rows)
    np.testing.assert_array_equal(
        predict_raw(forest, Table(columns)), naive_scores(forest, columns)
    )


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array, np.asfortranarray])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_layout_agrees(form, dtype):
    forest = random_forest(2, NUMBERS, n_trees=3, max_leaves=3)
    with np.errstate(over="ignore"):
        matrix = np.column_stack(random_columns(2, 600, NUMBERS)).astype(dtype)
    matrix[np.random.default_rng(0).random(matrix.shape) < 0.6] = 0
    table = Table(form(matrix)) if form is np.asfortranarray else SparseTable(form(matrix))
    expected = naive_scores(forest, list(matrix.T.astype(float)))
    np.testing.assert_array_equal(predict_raw(forest, table, 2), expected)


@pytest.mark.usefixtures("route")
def test_a_million_sparse_columns():
    narrow = random_forest(3, NUMBERS)
    wide = replace(narrow, n_features=10**6, feature=narrow.feature * 199_999)
    small = sparse.random_array((40, 6), density=0.4, format="csr", rng=0)
    matrix = sparse.csr_array((small.data, small.indices * 199_999, small.indptr), (40, 10**6))
    expected = naive_scores(narrow, list(small.toarray().T))
    np.testing.assert_array_equal(predict_raw(wide, SparseTable(matrix)), expected)


def test_leaves_and_stages(monkeypatch):
    monkeypatch.setattr(predict, "_LEAVES_AT_ONCE", 200)
    forest, columns = random_forest(4, outputs=3), random_columns(4, 40)
    leaves = predict_leaves(forest, Table(columns))
    np.testing.assert_array_equal(leaves, naive_leaves(forest, columns))
    stages = list(staged_raw(forest, Table(columns)))
    first_round = forest.leaf_value[leaves[:, :3] + forest.leaf_start[:3], 0]
    assert len(stages) == 4
    np.testing.assert_array_equal(stages[0], forest.base_score + first_round)
    np.testing.assert_array_equal(stages[-1], naive_scores(forest, columns))


def test_a_pickle_holds_no_prepared_form():
    forest, table = random_forest(5), Table(random_columns(5, 20))
    before = pickle.dumps(forest)
    expected = predict_raw(forest, table)
    assert pickle.dumps(forest) == before
    np.testing.assert_array_equal(predict_raw(pickle.loads(before), table), expected)


def test_a_table_of_another_width_is_refused():
    with pytest.raises(ValueError, match="read 5 columns, not 2"):
        predict_raw(random_forest(0), Table(np.zeros((1, 2))))


@pytest.mark.usefixtures("route")
def test_levels_that_lie_far_apart():
    dense = random_forest(6)
    forest, columns = replace(dense, levels=dense.levels * 500), random_columns(6, 200)
    spread = [np.where(c > 0, c * 500, c) if c.dtype == np.int32 else c for c in columns]
    np.testing.assert_array_equal(predict_raw(forest, Table(spread)), naive_scores(dense, columns))
