import lightgbm
import numpy as np
import pandas as pd
import pytest

import tabwise as tw
from tabwise.cli import main
from tests.onnx_runner import run_onnx

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.normal(size=200).round(3), "city": RNG.choice(["a", "b"], 200)})
Y = X["size"] * 3 + (X["city"] == "a")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(id=range(200)).to_csv("new.csv", index=False)
    tw.BoostRegressor(preset="plain", n_estimators=10).fit(X, Y).save("m.tw")


def test_contributions_add_up_and_the_summary_ranks_them(capsys):
    flags = ["-o", "why.csv", "--keep", "id", "--keep", "city", "--plot", "why.svg"]
    assert main(["explain", "m.tw", "new.csv", *flags]) == 0
    why, printed = pd.read_csv("why.csv"), capsys.readouterr().out
    assert list(why) == ["id", "city", "base_value", "size", "contribution_city"]
    np.testing.assert_allclose(why.iloc[:, 2:].sum(axis=1), tw.load("m.tw").predict(X))
    assert printed.splitlines()[1].split() == ["size", f"{why['size'].abs().mean():.5g}"]
    with open("why.svg") as picture:
        assert "city" in picture.read()


def test_each_class_has_its_own_columns(capsys):
    labels = np.array(["low", "mid", "top"])[np.digitize(Y, [0, 2])]
    model = tw.BoostClassifier(preset="plain", n_estimators=3).fit(X, labels)
    model.save("m.tw")
    assert main(["explain", "m.tw", "new.csv", "-o", "why.parquet"]) == 0
    total = pd.read_parquet("why.parquet")[["base_value_mid", "size_mid", "city_mid"]].sum(axis=1)
    np.testing.assert_allclose(total, model.predict_raw(X)[:, 1])


def test_a_table_without_rows(capsys):
    X[:0].to_csv("new.csv", index=False)
    assert main(["explain", "m.tw", "new.csv", "-o", "why.csv"]) == 0
    assert list(pd.read_csv("why.csv")) == ["base_value", "size", "city"]
    assert "no rows" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:LightGBM takes a category")
def test_export_to_both_formats():
    expected = tw.load("m.tw").predict(X)
    assert main(["export", "m.tw", "m.onnx"]) == main(["export", "m.tw", "-o", "m.txt"]) == 0
    np.testing.assert_allclose(run_onnx("m.onnx", X)["prediction"], expected, atol=1e-6)
    peer = lightgbm.Booster(model_file="m.txt")
    np.testing.assert_array_equal(peer.predict(X.astype({"city": "category"})), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export m.tw", "name one file"),
        ("export m.tw m.tw", "would overwrite"),
        ("export m.tw m.bin", "End the name in .onnx"),
        ("explain m.tw new.csv --plot why.txt", "Use .png"),
        ("explain m.tw new.csv --keep id", "needs --output"),
        ("explain m.tw new.csv -o new.csv", "would overwrite"),
    ],
)
def test_mistakes_get_one_line(arguments, message, capsys):
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err
