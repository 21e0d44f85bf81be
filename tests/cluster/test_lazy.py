import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest

from tests.boost.samples import classifier, mixed, numbers, regressor, scattered
from tests.cluster.spreading import spread


def test_nothing_is_computed_until_it_is_asked_for():
    X, y = numbers()
    model, calls = regressor(validation=0.2).fit(X, y, offset=y / 2), []

    def note(block):
        calls.append(len(block))
        return block

    table = da.from_array(X, (300, 2)).map_blocks(note, meta=X[:0])
    lazy = model.predict(table, y / 2), model.predict_interval(table, 0.5, offset=y / 2)
    explanation = model.explain(table, da.from_array(y / 2, 77))
    expected = model.predict(X, y / 2), model.predict_interval(X, 0.5, offset=y / 2)
    assert not calls
    model.fit(X, -y)
    for found, wanted in zip(lazy, expected, strict=True):
        assert found.shape == wanted.shape
        np.testing.assert_array_equal(found.compute(), wanted)
    total = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(total.compute(), expected[0], atol=1e-12)


@pytest.mark.parametrize("make", [mixed, scattered])
def test_classes_and_explanations_on_a_cluster(client, make):
    X, y = make(300)
    model = classifier(n_estimators=2).fit(X, np.array(["a", "b", "c"])[np.digitize(y, [0, 1])])
    table = spread(client, X, [0, 100, 101])
    for method in ("predict", "predict_proba", "decision_function", "apply"):
        lazy = getattr(model, method)(table)
        assert isinstance(lazy, da.Array)
        np.testing.assert_array_equal(lazy.compute(), getattr(model, method)(X))
    lazy, expected = (
        model.explain(table, interactions=make is mixed),
        model.explain(X, interactions=make is mixed),
    )
    assert dask.is_dask_collection(lazy)
    found = lazy.persist().compute()
    np.testing.assert_array_equal(found.values, expected.values)
    np.testing.assert_array_equal(found.interaction_values, expected.interaction_values)
    np.testing.assert_array_equal(found._shown(1).astype(str), expected._shown(1).astype(str))


def test_faults_are_raised_at_once():
    X, y = mixed(300)
    model, table = regressor().fit(X, y), dd.from_pandas(X, npartitions=3)
    with pytest.raises(ValueError, match="lacks the column 'a'"):
        model.predict(table.drop(columns="a"))
    with pytest.raises(ValueError, match="same partitions as X"):
        model.predict(table, offset=y)
    np.testing.assert_array_equal(model.predict(table, table["a"]), model.predict(X, X["a"]))


def test_an_ordinary_fit_imports_neither_dask_nor_polars():
    code = (
        "import sys, numpy, tabwise; X = numpy.eye(30); "
        "tabwise.BoostRegressor(n_estimators=1).fit(X, X[0]).predict(X); "
        "assert not {'dask', 'distributed', 'polars'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
