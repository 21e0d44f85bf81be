"""Files and frames share one type system, and a model remembers how its columns were written."""

import datetime as dt
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tabwise as tw
from tabwise.persistence.archive import read_archive, write_archive
from tabwise.table import Roles, Schema, Spelling, recent_reads
from tabwise.table.files import ReadWarning
from tabwise.table.frame_text import FrameText
from tabwise.table.raw import from_objects
from tabwise.table.values import parse_lone_date

FORMS = {
    "number": [
        lambda n: f"{n / 8}",
        lambda n: f"{n / 10}%",
        lambda n: f"${n * 17:,}.50",
        lambda n: f"{n},5",
        lambda n: f"{n} CC",
    ],
    "datetime": [
        lambda n: f"{dt.date(2020, 1, 1) + dt.timedelta(n):%d/%m/%Y}",
        lambda n: f"{dt.datetime(2020, 1, 1) + dt.timedelta(n / 7):%Y-%m-%dT%H:%M:%S.%f}",
        lambda n: f"{dt.datetime(2020, 1, 1) + dt.timedelta(n / 8):%Y-%m-%d %H:%M}+01:00",
        lambda n: f"{dt.date(2020, 1, 1) + dt.timedelta(n):%b-%y}",
    ],
    "duration": [lambda n: f"{n // 60}:{n % 60:02}", lambda n: f"{n // 60}h {n % 60}m"],
    "category": [lambda n: f"{n:05}", lambda n: f"shop {n % 9}"],
}
CASES = [(kind, form) for kind, forms in FORMS.items() for form in forms]


@pytest.mark.filterwarnings("ignore:Column 'v' has 'oops'")
@pytest.mark.parametrize(("kind", "form"), CASES)
def test_a_file_and_a_frame_of_its_text_agree(write, make_frame, kind, form):
    rng = random.Random(0)
    cells = [form(rng.randrange(1, 999)) for _ in range(60)]
    if kind != "category":
        cells += ["#DIV/0!", "n/a", "oops"]
    table = tw.read_table(write("v\tn\n" + "".join(f"{cell}\t1\n" for cell in cells)))
    from_file, expected = Schema.learn(table.select("v"))
    schema, found = Schema.learn(make_frame({"v": cells}))
    assert (schema.column(0).kind, schema) == (kind, from_file)
    assert_array_equal(found.columns, expected.columns)
    # A row on its own, even one that could be read in two ways, is read as it was among the rest.
    for row in range(0, 60, 12):
        assert schema.encode({"v": cells[row]}).columns[0][0] == expected.columns[0][row]


def test_ambiguous_text_in_a_frame_stays_categories_with_a_warning():
    with pytest.warns(UserWarning, match="read as categories, because '03/04/2025'.*day first"):
        assert Schema.learn({"a": ["03/04/2025", "04/04/2025"]})[0].is_categorical[0]
    with pytest.raises(ValueError, match=r"'03/04/2025' in column 'a' \(row 0\).*day first"):
        Schema.learn({"a": [dt.date(2020, 1, 1)]})[0].encode({"a": ["03/04/2025"]})


@pytest.fixture
def training_file(write):
    rows = (f"{n}%;{n},25;{1 + n % 28}/3/2024;{n % 7} kg;{n + n % 3 * 9}\n" for n in range(1, 100))
    return write("rate;price;day;mass;y\n" + "".join(rows))


def fitted(X, y):
    return tw.BoostRegressor(preset="plain", n_estimators=3, min_child_samples=2, n_jobs=1).fit(
        X, y
    )


@pytest.mark.parametrize("route", ["polars", "pandas rows", "text", "path"])
def test_the_record_survives_saving_and_settles_a_new_file(training_file, write, tmp_path, route):
    table = tw.read_table(training_file)
    X, y = table.drop("y"), table["y"]
    if route == "pandas rows":
        X, y = X.to_pandas()[::-2], y[::-2]
    elif route == "text":
        X = pd.read_csv(training_file, sep=";").drop(columns="y")
    model = fitted(training_file, "y") if route == "path" else fitted(X, y)
    for _ in range(2):
        model.save(tmp_path / "m.tw")
        model = pickle.loads(pickle.dumps(tw.load(tmp_path / "m.tw")))
    new = write("rate;price;day;mass\n10;1.234;4/5/2024;3 lb\n90;2;5/5/2024;4 lb\n")
    with pytest.warns(ReadWarning) as said:
        table = tw.read_table(new, model=model)
    assert table.row(0) == (0.1, 1234, dt.date(2024, 5, 4), 3)
    for fact in ("25% as 25", "decimal='comma'", "date_order='dmy'", "in 'lb', and the training"):
        assert any(fact in str(warning.message) for warning in said)
    low, high = model.predict(table)
    assert low < high


def test_percent_signs_on_one_side_of_a_frame():
    signs = Schema.learn({"a": [f"{n}%" for n in range(1, 100)]})[0]
    assert_array_equal(signs.encode({"a": ["10%", "900%"]}).columns, [[0.1, 9]])
    assert_array_equal(signs.encode({"a": [0.1, 0.9]}).columns, [[0.1, 0.9]])
    for X in {"a": [50]}, {"a": 50.0}, {"a": "50"}, np.array([[50.0]]):
        with pytest.warns(UserWarning, match="no percent signs.*25% as 25"):
            assert_array_equal(signs.encode(X).columns, [[0.5]])
    with pytest.warns(UserWarning, match=r"25% as 0\.25"):
        assert_array_equal(signs.encode({"a": [5]}).columns, [[5]])
    for scale in 1, 100:
        bare = Schema.learn(pd.DataFrame({"a": np.linspace(0, scale, 50)}))[0]
        with pytest.warns(UserWarning, match="no percent signs in the training data"):
            assert_allclose(bare.encode({"a": "40%"}).columns, [[0.4 * scale]])


def test_what_the_reader_has_settled_is_not_scaled_again(write):
    model = fitted({"a": [f"{n}%" for n in range(1, 100)]}, range(99))
    table = tw.read_table(write("a\n50\n"), model=model, percent="fraction")
    assert_array_equal(model.schema_.encode(table).columns, [[50]])


def test_only_the_values_that_were_read_take_over_their_spelling(training_file):
    rate = tw.read_table(training_file)["rate"]
    for values, unit in [(rate[5:9], "%"), (rate * 100, None), (rate / 3, None)]:
        assert Schema.learn(values.to_frame())[0].spellings["rate"].unit == unit


@pytest.mark.parametrize("zones", [(None, "Asia/Tokyo"), ("UTC", None)])
def test_a_time_zone_on_one_side_only(make_frame, zones):
    old, new = (pd.Timestamp("2024-01-01 09:00", tz=zone).to_pydatetime() for zone in zones)
    schema, table = Schema.learn(make_frame({"a": [old]}))
    assert_array_equal(schema.encode({"a": old.isoformat()}).columns, table.columns)
    for X in make_frame({"a": [new]}), {"a": new}, {"a": new.isoformat()}:
        with pytest.warns(UserWarning, match="'a' has times with(out)? a time zone"):
            schema.encode(X)


def test_the_command_lines_record_of_version_1_is_migrated(tmp_path):
    path = tmp_path / "m.tw"
    fitted(pl.DataFrame({"a": [0.1, 0.5] * 9, "b": range(18)}), range(18)).save(path)
    manifest, arrays = read_archive(path)
    del manifest["schema"]["spellings"], manifest["schema"]["roles"]
    record = {"targets": ["y"], "offset": "o", "query": None, "first_index": None}
    record |= {"percent": ["a"], "sizes": {"a": 0.3}, "precedents": {"decimal": "comma"}}
    write_archive(path, manifest | {"command_line": record}, arrays)
    tw.load(path).save(path)
    schema = tw.load(path).schema_
    assert schema.roles == Roles(("y",), offset="o")
    assert schema.spellings == {
        "a": Spelling(is_text=True, decimal="comma", unit="%", size=0.3),
        "b": Spelling(decimal="comma"),
    }


@pytest.mark.parametrize(
    "change",
    [
        {"spellings": []},
        {"spellings": {"a": {"size": -1.0}}},
        {"spellings": {"a": {"decimal": "dot"}}},
        {"spellings": {"a": {"other": 1}}},
        {"roles": {"first_index": True}},
        {"roles": {"targets": "y"}},
    ],
)
def test_a_faulty_record_is_refused(change):
    with pytest.raises(ValueError, match="is invalid"):
        Schema.from_json(Schema.learn({"a": [1]})[0].to_json() | change)


def test_only_the_latest_columns_are_kept(monkeypatch):
    monkeypatch.setattr(recent_reads, "_MOST_COLUMNS", 2)
    for name in "abc":
        recent_reads.remember(name, Spelling(unit="%"), np.ones(1))
    assert [name for name in "abc" if recent_reads.recall(name, np.ones(1))] == ["b", "c"]


DATE_FORMS = [
    *("%b-%Y", "%B %Y", "%b-%y", "%Y-%m", "%Y/%m/%d", "%d %B %Y", "%d-%b-%y", "%b %d, %Y"),
    *("%d.%m.%Y", "%d/%m/%Y", "%d-%m-%y", "%m/%d/%Y", "%m/%d/%y"),
]


@pytest.mark.parametrize("order", [None, "dmy", "mdy", "ymd"])
def test_a_lone_date_is_read_as_the_reader_of_cells_reads_it(order):
    rng, n_read = random.Random(str(order)), 0
    for form in DATE_FORMS * 3:
        text = f"{dt.date(1950, 1, 1) + dt.timedelta(rng.randrange(40_000)):{form}}"
        text = rng.choice([text, text.upper(), text.replace("0", "", 1), text.replace("1", "3")])
        if (moment := parse_lone_date(text, order)) is not None:
            known, n_read = Spelling(is_text=True, date_order=order), n_read + 1
            assert FrameText("a", "datetime", from_objects([text]), [text], known).read() == [
                moment
            ]
    assert n_read > len(DATE_FORMS)


@pytest.mark.parametrize("form", DATE_FORMS)
def test_one_row_with_a_written_date_needs_no_reader_of_cells(monkeypatch, form):
    days = [f"{dt.date(2015, 1, 5) + dt.timedelta(47 * n):{form}}" for n in range(30)]
    schema, table = Schema.learn(pl.DataFrame({"day": days}))
    assert schema.column(0).kind == "datetime"
    monkeypatch.delattr(FrameText, "read")
    for day, seconds in zip(days, table.columns[0], strict=True):
        for row in ({"day": day}, pl.DataFrame({"day": [day]})):
            assert schema.encode(row).columns[0].tolist() == [seconds]
