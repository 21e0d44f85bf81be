"""A table that is read in batches must give the model that it gives in memory."""

import tracemalloc
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from tabwise import BoostClassifier, BoostRanker, BoostRegressor, read_table
from tabwise.boost.binning import bins
from tabwise.boost.loop import checkpoint
from tabwise.table import batches
from tabwise.table.files import ReadError
from tabwise.table.formats import csv, parquet
from tests.boost.samples import assert_same_forest, classifier, mixed, numbers, regressor

CUTS = [0, 700, 700, 701, 1900, 3000]


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CELLS", 8000)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 8000)
    monkeypatch.setattr(csv, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(csv, "BYTES_PER_COLUMN", 1)


@pytest.fixture(scope="module")
def frame():
    X, y = mixed()
    rng = np.random.default_rng(0)
    table = pl.from_pandas(X.astype({"few": object})).with_columns(
        many=pl.format("m{}", "many"), few=pl.format("f{}", "few")
    )
    return table.with_columns(
        late=pl.Series(np.where(np.arange(3000) > 2500, rng.normal(size=3000), np.nan)),
        y=y,
        w=rng.integers(0, 4, 3000) / 3,
        o=rng.normal(size=3000),
        q=rng.integers(0, 150, 3000),
    )


def write(frame, folder, format="parquet"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, (start, stop) in enumerate(pairwise(CUTS), 8):
        getattr(frame[start:stop], f"write_{format}")(folder / f"part-{number}.{format}")
    (folder / "_SUCCESS").touch()
    return folder


@pytest.mark.parametrize(
    "settings",
    [
        {"sampling": "goss", "colsample_bytree": 0.6},
        {"objective": "mae", "max_bin": "exact", "validation": 0.2, "refit": True},
        {"max_conflict_rate": 0.05},
        {"preset": "auto", "column_pairs": 4, "validation": 0.3},
    ],
    ids=str,
)
def test_a_folder_gives_the_bits_of_the_table_in_memory(frame, tmp_path, settings):
    frame = frame.drop("q")
    X, y, w, o = frame.drop("y", "w", "o"), frame["y"], frame["w"], frame["o"]
    expected = regressor(**settings).fit(X, y, w, offset=o)
    model = regressor(**settings).fit(write(frame, tmp_path), "y", "w", offset="o")
    assert_same_forest(expected, model)
    assert (model.schema_, model.evals_result_) == (expected.schema_, expected.evals_result_)
    np.testing.assert_array_equal(model.predict(X, o), expected.predict(X, o))


def test_every_source_and_a_sample_for_the_bins(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(bins, "_SAMPLE_ROWS", 2200)  # Some columns are then scarce, and some not.
    frame, settings = frame.drop("w", "o", "q"), {"max_bin": 8}
    expected = regressor(**settings).fit(frame.drop("y"), frame["y"])
    write(frame, tmp_path / "p")
    frame.write_parquet(tmp_path / "one.parquet")
    sources = [tmp_path / "p" / "*.parquet", str(tmp_path / "one.parquet"), frame.lazy()]
    for source in [*sources, write(frame, tmp_path / "c", "csv")]:
        assert_same_forest(expected, regressor(**settings).fit(source, "y"))
    assert_same_forest(expected, regressor(**settings).fit(frame.drop("y").lazy(), frame["y"]))


def test_ranking_with_scattered_queries_an_eval_set_and_a_warm_start(frame, tmp_path):
    frame = frame.drop("w", "o").with_columns(y=(pl.col("y") > 0).cast(int) + (pl.col("y") > 2))
    X, y, q = frame.drop("y", "q"), frame["y"], frame["q"]
    expected = BoostRanker(preset="plain", n_estimators=6)
    expected.fit(X, y, qid=q, eval_set=(X, y), eval_qid=q)
    model, folder = BoostRanker(preset="plain", warm_start=True), write(frame, tmp_path)
    for n_rounds in (3, 6):
        model.set_params(n_estimators=n_rounds)
        model.fit(folder, "y", qid="q", eval_set=(folder, "y"), eval_qid="q")
    assert_same_forest(expected, model)
    assert model.validation_score_ == expected.validation_score_


def test_several_targets_and_columns_in_the_names_of_subfolders(frame, tmp_path):
    frame = frame.select("a", "b", "c", "y", "o", year=2020 + pl.int_range(3000) // 1000)
    frame = frame.with_columns(pl.col("y") + pl.col("year"))
    for (year,), part in frame.group_by("year"):
        (tmp_path / f"year={year}").mkdir()
        columns = ["a", "b", "c", "y", "o"][:: 1 if year == 2020 else -1]
        part.select(columns).write_parquet(tmp_path / f"year={year}" / "0.parquet")
    expected = regressor().fit(frame.drop("y", "o"), frame.select("y", "o"))
    assert_same_forest(expected, regressor().fit(tmp_path, ["y", "o"]))


def test_text_files_are_judged_by_cells_from_all_of_them(tmp_path):
    rows = np.arange(3000)
    frame = pl.DataFrame(
        {
            "code": np.where(rows == 2999, "007", (rows % 5).astype(str)),
            "price": np.where(rows < 2000, "1.250", "2,5"),
            "gap": np.where(rows % 7, "1", "?"),
            "word": np.where(rows % 3, "x", "?"),
            "late": np.where(rows > 2900, "2025-01-02", ""),
            "y": np.where(rows % 5 + rows % 3 > 3, "high", "low"),
        }
    )
    frame.write_csv(tmp_path / "whole.csv")
    whole = read_table(tmp_path / "whole.csv")
    expected = classifier().fit(whole.drop("y"), whole["y"])
    model = classifier().fit(write(frame, tmp_path / "parts", "csv"), "y")
    assert model.schema_ == expected.schema_
    assert model.classes_.tolist() == ["high", "low"]
    assert_same_forest(expected, model)


def test_bins_on_disk_leave_no_file_and_take_no_memory(tmp_path, monkeypatch):
    X, y = numbers(20_000, 60)
    regressor(n_estimators=1).fit(pl.DataFrame(X[:999]).lazy(), y[:999])  # Imports take memory too.
    monkeypatch.setattr(bins, "_SAMPLE_ROWS", 2000)
    monkeypatch.setattr("tabwise.validation.drift.summary._MOST_SAMPLED_ROWS", 2000)
    monkeypatch.setattr("tabwise.boost.binning.joint_codes.FEWEST_ROWS", 10**9)  # Whole bytes.
    monkeypatch.setattr(batches, "BATCH_CELLS", 60_000)
    source, folder = pl.DataFrame(X).lazy(), tmp_path / "bins"
    folder.mkdir()
    settings = {"n_estimators": 2, "max_bin": 4, "n_jobs": 1}
    expected, peaks, held = regressor(**settings).fit(X, y), [], []
    for chosen in (None, folder):
        tracemalloc.start()
        model = regressor(**settings, bins_folder=chosen)
        model.fit(source, y, callbacks=lambda _: held.append(tracemalloc.get_traced_memory()[0]))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert_same_forest(expected, model)
    assert peaks[0] < 0.7 * X.nbytes
    assert held[0] - held[-1] > 1.9 * X.size  # A byte for each cell by column, and one by row.
    assert not list(folder.iterdir())
    with pytest.raises(OSError, match="bins_folder"):
        regressor(bins_folder=tmp_path / "absent").fit(X[:99], y[:99])


def test_a_checkpoint_of_files_resumes_in_memory(frame, tmp_path, monkeypatch):
    frame = frame.drop("w", "o", "q")
    monkeypatch.setattr(checkpoint.Checkpoint, "is_due", True)
    model, rounds = regressor(checkpoint=tmp_path / "fit"), []
    with pytest.raises(ZeroDivisionError):
        model.fit(write(frame, tmp_path / "p"), "y", callbacks=lambda s: 0 / (s.iteration - 4))
    X, y = frame.drop("y"), frame["y"]
    with pytest.raises(ValueError, match="not a checkpoint of this data"):
        model.fit(X.with_columns(pl.col("a").reverse()), y)
    model.fit(X, y, callbacks=lambda step: rounds.append(step.iteration))
    assert rounds[0] == 4
    assert_same_forest(model, regressor().fit(X, y))


def test_faults_name_the_file_the_column_or_the_row(frame, tmp_path):
    with pytest.raises(ReadError, match="no file is there"):
        BoostRegressor().fit(tmp_path / "*.csv", "y")
    folder = write(frame.with_columns(w=pl.when(pl.int_range(3000) != 2345).then("w")), tmp_path)
    with pytest.raises(ValueError, match="y names the column 'target'"):
        BoostRegressor().fit(folder, "target")
    with pytest.raises(ValueError, match=r"sample_weight is missing .* in row 2345"):
        BoostRegressor().fit(folder, "y", "w")
    with pytest.raises(ValueError, match="X has 3000 rows but y has 10"):
        BoostClassifier().fit(folder, np.arange(10) % 2)
    bad = frame.with_columns(
        a=pl.when(pl.int_range(3000) == 2345).then(pl.lit("?!")).otherwise("a")
    )
    with pytest.raises(ValueError, match="'a' has '\\?!' in row 2345"):
        regressor().fit(frame.lazy(), "y", eval_set=(bad.lazy(), "y"))
    frame.drop("c").write_parquet(folder / "part-99.parquet")
    with pytest.raises(
        ReadError, match=r"part-99.parquet: only one of it and .* has the columns 'c'"
    ):
        BoostRegressor().fit(folder, "y")


def test_a_lazy_frame_that_changes_its_order_is_refused(frame):
    rng = np.random.default_rng(0)
    shuffled = frame.lazy().map_batches(lambda whole: whole[rng.permutation(len(whole))])
    with pytest.raises(ValueError, match="other rows when it was read again"):
        regressor().fit(shuffled, "y")
