import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse

from tabwise.support.collective import Collective
from tabwise.table import Schema, SparseTable, Table
from tabwise.table.batches import stack
from tabwise.validation.drift import TrainingSummary, extremes
from tabwise.validation.drift.summary import MOST_COLUMNS

VALUES = [0.0, -0.0, 0.0, np.nan, np.inf, -np.inf, 1.0, -1.0, 0.1, 2.5, 1e300, -7e-300]


def summarise(X, **options):
    return TrainingSummary.learn(*Schema.learn(X), **options)


def mixed(n_rows):
    rng = np.random.default_rng(0)
    return {
        "size": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
        "count": rng.poisson(0.3, n_rows),
        "shop": [None if k == 0 else f"s{k}" for k in rng.integers(0, 40, n_rows)],
    }


@given(st.integers(0, 999), st.integers(1, 60))
def test_every_layout_gives_the_counts_and_range_of_a_plain_loop(seed, n_rows):
    matrix = np.random.default_rng(seed).choice(VALUES, (n_rows, 3))
    schema = Schema(3, None, {})
    layouts = [
        matrix,
        np.asfortranarray(matrix),
        sparse.csr_array(matrix),
        sparse.csc_array(matrix),
    ]
    tables = [Table(list(matrix.T)), *map(schema.encode, layouts)]
    first, *others = (TrainingSummary.learn(schema, table) for table in tables)
    for other in others:
        assert pickle.dumps(other.to_arrays()) == pickle.dumps(first.to_arrays())
    for values, column in zip(matrix.T, first.columns.values(), strict=True):
        present = [value for value in values if not np.isnan(value)]
        assert column.missing == (n_rows - len(present)) / n_rows
        assert np.cumsum(column.counts).tolist() == [
            sum(value <= edge for value in present) for edge in column.edges
        ]
        if present:
            assert (column.edges[0], column.edges[-1]) == (min(present), max(present))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_a_sparse_table_is_read_whole_in_chunks_of_any_size(form, monkeypatch):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(30, 12)) * (rng.random((30, 12)) < rng.choice([0, 0.3, 1], 12))
    matrix[rng.integers(30, size=4), rng.integers(12, size=4)] = np.nan
    kept = np.array([0, 2, 3, 4, 7, 8, 11])
    for size in (1, 7, 30):
        monkeypatch.setattr(extremes, "_CHUNK_ENTRIES", size)
        found = extremes.Extremes(len(kept))
        found.include(SparseTable(form(matrix)), kept, np.zeros(len(kept), bool))
        assert_array_equal(found.low, np.nanmin(matrix, axis=0)[kept])
        assert_array_equal(found.high, np.nanmax(matrix, axis=0)[kept])
        assert_array_equal(found.n_missing, np.isnan(matrix).sum(axis=0)[kept])


def test_a_large_table_keeps_its_exact_range_and_gaps_in_few_bytes():
    values = np.random.default_rng(0).random((200_000, 2))
    values[123_457], values[77] = (1000, np.nan), (-5, 0.5)
    summary = summarise(values)
    assert summary.columns[0].edges[[0, -1]].tolist() == [-5, 1000]
    assert summary.columns[1].missing == 1 / 200_000
    assert sum(array.nbytes for array in summary.to_arrays().values()) < 600


def test_batches_give_the_summary_of_the_whole_table():
    schema, table = Schema.learn(mixed(12_000))
    parts = stack([table.take(slice(start, start + 5000)) for start in range(0, 12_000, 5000)])
    whole, batched = (TrainingSummary.learn(schema, each).to_arrays() for each in (table, parts))
    assert_equal(batched, whole)


def test_processes_that_share_the_rows_get_the_summary_of_the_whole_table():
    schema, table = Schema.learn(mixed(12_000))
    shares = [np.arange(0), np.flatnonzero(np.arange(12_000) % 3), np.arange(0, 12_000, 3)]
    parts, barrier = [None] * 3, threading.Barrier(3, timeout=60)

    class Thread(Collective):
        size = 3

        def combine(self, part, decide, merge=None):
            parts[self.rank] = part
            barrier.wait()
            decision = decide(list(parts))
            barrier.wait()
            return decision

    def learn(rank):
        thread, ids = Thread(), shares[rank]
        thread.rank = rank
        return TrainingSummary.learn(schema, table.take(ids), None, thread, ids).to_arrays()

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(learn, range(3)))
    assert_equal(found, [TrainingSummary.learn(schema, table).to_arrays()] * 3)


def test_the_order_of_each_column_leaves_no_trace_so_no_row_can_be_rebuilt():
    X, rng = mixed(300), np.random.default_rng(1)
    shuffled = {name: [column[i] for i in rng.permutation(300)] for name, column in X.items()}
    assert_equal(summarise(shuffled).to_arrays(), summarise(X).to_arrays())


def test_a_very_wide_table_keeps_the_columns_that_matter_most():
    X = sparse.eye_array(50, 1_000_000, format="csr")
    importances = np.zeros(1_000_000)
    importances[::400] = np.arange(1, 2501)
    kept = list(summarise(X, importances=importances).columns)
    assert kept == list(range(0, 1_000_000, 400))[-MOST_COLUMNS:]


def test_draws_follow_the_training_column():
    column = summarise(mixed(3000)).columns[0]
    drawn = column.draw(1000, np.random.default_rng(0), is_categorical=False)
    assert np.isnan(drawn).mean() == pytest.approx(0.2, abs=0.02)
    assert np.nanstd(drawn) == pytest.approx(1, abs=0.1)


def test_arrays_come_back_whole_and_are_optional():
    schema, table = Schema.learn(mixed(100))
    arrays = TrainingSummary.learn(schema, table).to_arrays()
    assert_equal(TrainingSummary.from_arrays(arrays, schema).to_arrays(), arrays)
    assert_array_equal(arrays["summary/n_rows"], [100])
    assert TrainingSummary.from_arrays({"weights": np.ones(1)}, schema) is None


@pytest.mark.parametrize("name", ["n_rows", "columns", "measures", "edges", "counts"])
@pytest.mark.parametrize(
    "damage", [lambda a: a[:-1], lambda a: a[None], lambda a: np.negative(a + 1)[::-1] * 1.0]
)
def test_damaged_arrays_are_refused(name, damage):
    schema, table = Schema.learn(mixed(100))
    arrays = TrainingSummary.learn(schema, table).to_arrays()
    arrays[f"summary/{name}"] = damage(arrays[f"summary/{name}"])
    with pytest.raises(ValueError, match="summary of the training rows is damaged"):
        TrainingSummary.from_arrays(arrays, schema)
