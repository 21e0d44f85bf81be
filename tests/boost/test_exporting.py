from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest

import tabwise as tw
from tabwise.table import Schema
from tests.boost.random_models import KINDS, as_model, random_frame, random_model
from tests.forest.random_forests import GRID, random_columns, random_forest
from tests.onnx_runner import run_onnx

NUMBERS = (0, 0, 0)


def prediction_of(outputs):
    # A column of the test's table is called "prediction" too.
    return outputs.get("prediction_", outputs.get("prediction"))


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_onnx_runtime_agrees(kind, tmp_path):
    model, rows = random_model(**kind), random_frame(300)
    model.export(tmp_path / "m.onnx")
    outputs = run_onnx(tmp_path / "m.onnx", rows)
    if hasattr(model, "classes_"):
        np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(rows), atol=1e-6)
        np.testing.assert_array_equal(prediction_of(outputs), model.predict(rows))
    else:
        np.testing.assert_allclose(prediction_of(outputs), model.predict(rows), 1e-5, 1e-6)


def test_onnx_takes_a_matrix_an_offset_and_huge_leaves(tmp_path):
    forest = random_forest(1, NUMBERS)
    zeros = np.array([1], np.int32)
    forest = replace(forest, leaf_value=forest.leaf_value * 1e100, zero_is_missing=zeros)
    model, rows = as_model(forest, names=None), np.column_stack(random_columns(1, 300, NUMBERS))
    model._uses_offset, offset = True, np.linspace(0, 1e101, 300)[:, None]
    model.export(tmp_path / "m.onnx")
    predictions = run_onnx(tmp_path / "m.onnx", rows, offset=offset)["prediction"]
    np.testing.assert_allclose(predictions, model.predict(rows, offset), atol=1e94)


def test_onnx_reads_dates_booleans_and_huge_integers(tmp_path):
    steps = np.arange(40)
    rows = pd.DataFrame(
        {
            "id": 2**60 + steps,
            "day": pd.Timestamp(0) + pd.to_timedelta(steps, "s"),
            "flag": steps % 2 == 0,
        }
    )
    model = as_model(random_forest(0, NUMBERS, grid=np.arange(-20.0, 40)), names=None)
    model._set_schema(Schema.learn(rows)[0])
    model.export(tmp_path / "m.onnx")
    predictions = run_onnx(tmp_path / "m.onnx", rows)["prediction"]
    np.testing.assert_allclose(predictions, model.predict(rows), atol=1e-6)
    with pytest.raises(ValueError, match="cannot express the column 'id'"):
        model.export(tmp_path / "m.txt")


@pytest.mark.parametrize("kind", [k for k in KINDS if k.get("link") != "sorted"], ids=str)
@pytest.mark.filterwarnings("ignore:LightGBM takes a category that it has not seen")
def test_lightgbm_agrees_and_the_file_comes_back(kind, tmp_path):
    # LightGBM reads all that is smaller than 1e-35 as zero.
    model, rows = random_model(**kind), random_frame(300).replace(5e-324, 0.0)
    rows = rows[(rows["city"] != "new") & (rows["store"] != 1)]
    rows = rows.astype({"city": "category", "store": "category"})
    model.export(tmp_path / "m.txt")
    peer = lightgbm.Booster(model_file=tmp_path / "m.txt")
    np.testing.assert_array_equal(peer.predict(rows, raw_score=True), model.predict_raw(rows))
    np.testing.assert_allclose(peer.predict(rows), model._response(rows).squeeze(), rtol=1e-12)
    contributions = peer.predict(rows, pred_contrib=True).reshape(len(rows), -1, 6)
    values = np.atleast_3d(model.explain(rows).values)
    np.testing.assert_allclose(contributions[..., :5].swapaxes(1, 2), values, atol=1e-10)
    again = tw.load(tmp_path / "m.txt")
    np.testing.assert_array_equal(again.predict_raw(rows), model.predict_raw(rows))


def test_new_categories_agree_in_lightgbm_or_the_export_warns(tmp_path):
    model, rows = random_model(grid=GRID[GRID != 0]), random_frame(300)
    with pytest.warns(UserWarning, match="new category in 'city', 'store'"):
        model.export(tmp_path / "m.txt")
    forest = model.forest_
    model.forest_ = replace(forest, missing_left=forest.missing_left & ~np.isnan(forest.threshold))
    model.export(tmp_path / "m.txt")
    peer = lightgbm.Booster(model_file=tmp_path / "m.txt")
    coded = rows.assign(city=rows["city"].map({"a": 0, "b": 1, "c": 2, "d": 3, "é": 4, "new": 5}))
    np.testing.assert_array_equal(peer.predict(coded.to_numpy(float)), model.predict(rows))


@pytest.mark.parametrize(
    ("name", "message"), [("m.txt", "cannot express several quantiles"), ("m.pkl", "End the name")]
)
def test_a_refusal_leaves_the_file_alone(name, message, tmp_path):
    (tmp_path / name).write_text("before")
    with pytest.raises(ValueError, match=message):
        random_model(link="sorted", outputs=3).export(tmp_path / name)
    assert (tmp_path / name).read_text() == "before"
