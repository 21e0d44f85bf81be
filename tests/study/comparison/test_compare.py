import itertools
import json
import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.calibration import calibration_curve
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import tabwise as tw
from tabwise.study.comparison import statistics
from tests.study.tiny import (
    QUICK_BOOST,
    QUICK_MLP,
    Shifted,
    fits_in,
    line,
    mixed_table,
    without_times,
)

SPLIT = np.array(["train", "train", "train", "val", "test"])[np.arange(200) % 5]
TRAIN, VALIDATION, TEST = (np.flatnonzero(part == SPLIT) for part in ("train", "val", "test"))


def entries(comparison):
    table = json.loads(comparison.to_json())["tables"][0]
    return {(entry["model"], entry["variant"]): entry for entry in table["entries"]}


def test_scores_and_ensembles_match_the_protocol_done_by_hand():
    X, targets = mixed_table()
    X, y, w = X.select("size").to_numpy(), targets["multiclass"], 1 + np.arange(200) % 3
    forest = RandomForestClassifier(n_estimators=2, max_depth=2)
    result = tw.compare({"forest": forest}, X, y, sample_weight=w, split=SPLIT, n_seeds=11)
    predictions = [
        forest.set_params(random_state=seed)
        .fit(X[TRAIN], y[TRAIN], w[TRAIN])
        .predict_proba(X[TEST])
        for seed in range(11)
    ]
    pooled = [np.mean(predictions[:5], axis=0), np.mean(predictions[5:10], axis=0)]
    row = result.to_frame().row(0, named=True)
    for prefix, each in (("", predictions), ("ensemble_", pooled)):
        scores = [log_loss(y[TEST], p, sample_weight=w[TEST]) for p in each]
        assert row[f"{prefix}mean"] == pytest.approx(np.mean(scores))
        assert row[f"{prefix}std"] == pytest.approx(np.std(scores, ddof=1))
    assert min(row["fit_seconds"], row["predict_seconds"], row["size_bytes"]) > 0


@pytest.mark.filterwarnings("ignore:The class .* never predicted")
def test_our_models_score_as_they_do_outside_a_comparison():
    X, targets = mixed_table()
    y = targets["binary"]
    found = entries(tw.compare([QUICK_BOOST, QUICK_MLP], X, y, split=SPLIT, n_seeds=2, n_jobs=1))
    for (name, params), kind in (
        (QUICK_BOOST, tw.BoostClassifier),
        (QUICK_MLP, tw.NeuralClassifier),
    ):
        model = kind(random_state=1, n_jobs=1).set_params(
            **{"network": name} if name == "mlp" else {}
        )
        model.set_params(**params).fit(X[TRAIN], y[TRAIN], eval_set=(X[VALIDATION], y[VALIDATION]))
        expected = log_loss(y[TEST], model.predict_proba(X[TEST]))
        assert found[name, "default"]["scores"][1] == pytest.approx(expected)


@pytest.mark.parametrize("peer", ["lightgbm", "xgboost", "catboost"])
@pytest.mark.parametrize(
    ("task", "metric", "best_of"),
    [("regression", "mse", min), ("binary", "auc", max), ("multiclass", "accuracy", max)],
)
def test_peers_read_categories_and_keep_their_best_round(peer, task, metric, best_of):
    X, targets = mixed_table()
    model, weights = (peer, {"n_estimators": 25}), 1 + np.arange(200) % 2
    options = {"metric": metric, "sample_weight": weights, "n_seeds": 1, "n_jobs": 1}
    found = entries(tw.compare([model], X, targets[task], n_trials=2, **options))
    default = found[peer, "default"]
    curve = [score for _, score in default["learning_curve"]]
    assert default["validation_mean"] == pytest.approx(best_of(curve), rel=1e-5)
    assert [t["state"] for t in found[peer, "tuned"]["tuning"]["trials"]] == ["complete"] * 2


@pytest.mark.parametrize("peer", ["lightgbm", "xgboost", "catboost"])
def test_peers_take_levels_as_categories_and_not_as_numbers(peer):
    """One split parts the odd levels from the even ones only if they have no order."""
    level = np.arange(2000) % 10
    stump = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1}
    X, y = {"level": [f"L{k}" for k in level]}, level % 2
    result = tw.compare([(peer, stump)], X, y, metric="accuracy", n_seeds=1, n_jobs=1)
    assert result.to_frame()["mean"][0] == 1


def test_test_rows_reach_no_choice():
    """Whatever the test rows hold, everything but their own scores stays the same."""
    X, targets = mixed_table()
    y, is_test = targets["regression"], pl.Series(SPLIT == "test")
    models = [QUICK_BOOST, QUICK_MLP, ("lightgbm", {"n_estimators": 20}), Ridge()]

    def run(X, y, weights):
        options = {"spaces": {"Ridge": {"alpha": (0.01, 100.0, "log")}}, "sample_weight": weights}
        found = entries(
            tw.compare(models, X, y, split=SPLIT, n_trials=4, n_seeds=1, n_jobs=1, **options)
        )
        names = ("params", "tuning", "validation_mean", "learning_curve")
        choices = {key: without_times({n: e[n] for n in names}) for key, e in found.items()}
        sizes = {key: e["size_bytes"] for key, e in found.items()}
        return choices, sizes, {key: e["mean"] for key, e in found.items()}

    choices, sizes, scores = run(X, y, np.ones(200))
    poisoned = X.with_columns(
        size=pl.when(is_test).then(1e6 * pl.col("size")).otherwise("size"),
        gappy=pl.when(is_test).then(float("inf")).otherwise("gappy"),
        town=pl.when(is_test).then(pl.lit("Aberdeen")).otherwise("town"),
    )
    after = run(poisoned, np.where(is_test, -1e3 * y, y), np.where(is_test, 50.0, 1.0))
    assert after[:2] == (choices, sizes)
    assert all(after[2][key] > 100 * score for key, score in scores.items())
    # The same change to one validation row does show, so this test can fail.
    moved = run(X, np.where(np.arange(200) == VALIDATION[0], -1e3 * y, y), np.ones(200))[0]
    assert all(moved[key] != choices[key] for key in choices)


def test_the_top_group_is_those_not_significantly_worse():
    models = {"far": Shifted(5, 0.1), "best": Shifted(1, 0.1), "close": Shifted(1.01, 0.1)}
    result = tw.compare(models, *line())
    rows = result.to_frame().select("model", "top", "rank", "p_value").rows()
    assert [row[:3] for row in rows] == [("best", True, 1), ("close", True, 2), ("far", False, 3)]
    assert rows[2][3] == pytest.approx(1 / 252)
    assert str(result).startswith("best leads with rmse 1.0")
    assert "close is not significantly worse" in str(result)
    del models["close"]
    assert str(tw.compare(models, *line())).startswith("best is best")


def test_too_few_seeds_mark_nobody_and_say_so():
    result = tw.compare({"a": Shifted(1), "b": Shifted(9)}, *line(), n_seeds=4)
    assert result.to_frame().select("top", "ensemble_mean").rows() == [(None, None)] * 2
    assert "Too few seeds: the Wilcoxon test needs 5" in str(result)


def test_models_without_randomness_get_a_caveat():
    assert "do not vary with the seed" in str(
        tw.compare({"a": Shifted(1), "b": Shifted(2)}, *line())
    )


@given(st.permutations(range(11)))
def test_the_p_value_is_the_share_of_divisions_as_extreme(order):
    sums = [sum(chosen) for chosen in itertools.combinations(range(11), 5)]
    expected = np.mean(np.array(sums) >= sum(order[:5]))
    assert statistics.p_value(order[:5], order[5:]) == pytest.approx(expected)


def test_calibration_matches_scikit_learn():
    rng = np.random.default_rng(0)
    p = rng.random(500)
    y = (rng.random(500) < p**2).astype(int)
    found = statistics.binned_outcomes(y, np.c_[1 - p, p], None)
    observed, predicted = calibration_curve(y, p, n_bins=10, strategy="quantile")
    assert found == {"predicted": pytest.approx(predicted), "observed": pytest.approx(observed)}


def test_several_tables_give_average_ranks():
    X, y = line()
    models = {"low": Shifted(0), "mid": Shifted(1), "high": Shifted(2)}
    tables = {"a": (X, y), "b": (X, y + 0.9), "c": {"X": X, "y": y + 1.2, "metric": "r2"}}
    result = tw.compare(models, tables=tables, n_seeds=1)
    ranks = dict(result.ranks().select("model", "mean_rank").rows())
    assert ranks == pytest.approx({"mid": 4 / 3, "low": 2, "high": 8 / 3})
    assert str(result).startswith("mid has the best average rank over 3 tables: 1.33.")
    assert result.to_frame()["metric"].to_list() == ["rmse"] * 6 + ["r2"] * 3


def test_tuned_is_entered_beside_default_where_there_is_a_space():
    models = {"tunable": Shifted(5), "plain": Shifted(3)}
    result = tw.compare(models, *line(), n_trials=8, spaces={"tunable": {"shift": (1, 2)}})
    rows = result.to_frame().select("model", "variant", pl.col("mean").round(6)).rows()
    assert rows == [("tunable", "tuned", 1), ("plain", "default", 3), ("tunable", "default", 5)]
    assert "Not tuned, for lack of a search space: plain" in str(result)


def test_a_model_that_fails_comes_last_and_the_others_go_on():
    broken = Shifted(1, fails_above=0)
    with pytest.warns(UserWarning, match="broken .* failed altogether: ArithmeticError"):
        result = tw.compare({"broken": broken, "sound": Shifted(9)}, *line())
    assert result.to_frame().select("model", "n_seeds").rows() == [("sound", 5), ("broken", 0)]
    with pytest.raises(RuntimeError, match=r"No model gave a result\. .* too far"):
        tw.compare([broken], *line())


def test_a_pipeline_reads_the_users_columns_and_other_estimators_get_numbers():
    X, targets = mixed_table()
    X, y = X.drop("gappy"), targets["binary"]
    columns = make_column_transformer(("passthrough", ["size"]), (OneHotEncoder(), ["town"]))
    models = {
        "own": make_pipeline(columns, StandardScaler(), LogisticRegression()),
        "bare": make_pipeline(StandardScaler(), LogisticRegression()),
    }
    means = tw.compare(models, X, y, split=SPLIT, n_seeds=1).to_frame()["mean"].to_list()
    fitted = models["own"].fit(X[TRAIN], y[TRAIN])
    assert means == pytest.approx([log_loss(y[TEST], fitted.predict_proba(X[TEST]))] * 2)


def test_the_automatic_blend_can_enter(monkeypatch):
    monkeypatch.setattr("tabwise.boost.auto.presets.MOST_ROUNDS", 25)
    X, targets = mixed_table(100)
    auto = ("auto", {"time_limit": 3_600, "use_networks": False})
    result = tw.compare([auto, DummyClassifier()], X, targets["binary"], n_seeds=1, n_jobs=1)
    assert result.to_frame().select("model", "n_seeds").rows() == [
        ("auto", 1),
        ("DummyClassifier", 1),
    ]


def test_a_sparse_table_scores_as_its_dense_form():
    X = sparse.random_array((200, 5), density=0.5, rng=0)
    y, models = (
        X @ np.arange(5.0),
        [QUICK_BOOST, Ridge(tol=1e-9), ("lightgbm", {"n_estimators": 5})],
    )
    results = [tw.compare(models, t, y, n_seeds=1, n_jobs=1).to_frame() for t in (X, X.toarray())]
    assert results[0]["mean"].to_list() == pytest.approx(results[1]["mean"].to_list(), rel=1e-4)


@pytest.mark.parametrize(
    ("models", "arguments", "message"),
    [
        ([], {}, "models is empty"),
        ([Shifted(), Shifted(1)], {}, "2 of the models are called 'Shifted'"),
        (
            [Shifted(), LogisticRegression()],
            {},
            "is for classification, but the task is regression",
        ),
        ([Shifted()], {"n_seeds": 0}, "n_seeds must be"),
        ([Shifted()], {"n_trials": 3}, "None of the models has a built-in search space"),
        ([Shifted()], {"n_trials": 3, "spaces": {"shifted": {}}}, "among the models' names"),
        (["boost"], {"spaces": {"boost": {"max_bin": (9, 99)}}}, "no effect without n_trials"),
        (["boost"], {"tables": {"a": line()}}, "X belongs to one table"),
    ],
)
def test_faults_are_named(models, arguments, message):
    with pytest.raises(ValueError, match=message):
        tw.compare(models, *line(), **arguments)


def test_a_fault_in_the_last_table_is_found_before_the_first_is_fitted(tmp_path):
    X, y = line()
    with pytest.raises(ValueError, match="Table 'b': y must have one value"):
        tw.compare([Shifted(log=tmp_path / "log")], tables={"a": (X, y), "b": (X, y[1:])})
    assert not (tmp_path / "log").exists()


def test_folds_test_every_row_once_with_the_model_that_did_not_see_it():
    X, targets = mixed_table()
    X, y = X.select("size"), targets["multiclass"]
    result = tw.compare([LogisticRegression()], X, y, validation=4, n_seeds=1)
    found = result.predictions()
    assert (found["row"].to_list(), found["target"].to_list()) == (list(range(200)), y.tolist())
    scores = []
    for fold in range(4):
        rows = found.filter(fold=fold)
        expected = result.model(fold=fold).predict_proba(X[rows["row"]])
        assert rows.select("^probability_.*$").to_numpy() == pytest.approx(expected)
        scores.append(log_loss(rows["target"], expected))
    row = result.to_frame().row(0, named=True)
    assert row["fold_scores"] == pytest.approx(scores)
    assert (row["mean"], row["fold_std"]) == pytest.approx(
        (np.mean(scores), np.std(scores, ddof=1))
    )
    assert "4 folds, the first of 120 training, 30 validation and 50 test rows" in str(result)


def test_each_fold_is_tuned_on_its_own_rows_and_resumes(tmp_path):
    options = {"validation": 2, "n_trials": 3, "n_seeds": 2, "storage": tmp_path / "s.db"}
    options["spaces"] = {"a": {"shift": [1.0]}}
    model = Shifted(5, log=tmp_path / "log")
    first, second = (tw.compare({"a": model}, *line(), **options) for _ in range(2))
    assert len(fits_in(tmp_path / "log")) == 2 * (3 + 2 * 2)
    assert first.to_json() == second.to_json()
    assert second.model("a").estimator.shift == 1
    assert second.model("a", variant="default", seed=1).estimator.random_state == 1
    assert "<svg" not in first._repr_html_()
    assert "2 folds" in first.to_html()


def test_a_time_column_puts_the_test_rows_of_each_fold_after_all_others():
    day = np.random.default_rng(0).permutation(200)
    X, y = pl.DataFrame({"day": day}), day + 0.5
    result = tw.compare([KNeighborsRegressor(1)], X, y, time_column="day", validation=2, n_seeds=1)
    # The nearest training row is the latest, and the validation rows lie between it and the test.
    found = result.predictions().group_by("fold").agg(pl.min("target"), pl.max("prediction"))
    assert found.sort("fold").rows() == [(0, 100.5, 79.5), (1, 150.5, 119.5)]


def test_a_threshold_counts_in_the_metrics_of_classes(tmp_path):
    X, targets = mixed_table()
    X, y = X.select("size"), targets["binary"]
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9)
    expected = model.fit(X[TRAIN], y[TRAIN]).predict(X[TEST])
    for _ in ("afresh", "from the file"):
        result = tw.compare([model], X, y, split=SPLIT, metric="f1", storage=tmp_path / "s.db")
        assert result.predictions()["prediction"].to_list() == expected.tolist()
        means = result.to_frame().select("mean", "ensemble_mean").row(0)
        assert means == pytest.approx([f1_score(y[TEST], expected, pos_label="yes")] * 2)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only where a `Shifted` pauses."""
    now = [0.0]
    monkeypatch.setattr("time.sleep", lambda seconds: now.append(now.pop() + seconds))
    for name in (
        "time.monotonic",
        "time.perf_counter",
        "tabwise.study.comparison.compare.monotonic",
    ):
        monkeypatch.setattr(name, lambda: now[0])
    return now


def test_a_time_limit_leaves_out_seeds_for_all_models_alike(clock):
    models = {"slow": Shifted(1, pause=10), "quick": Shifted(2, pause=1)}
    result = tw.compare(models, tables={"a": line(), "b": line()}, time_limit=60)
    assert result.to_frame()["n_seeds"].to_list() == [2, 2, 3, 3]
    assert clock[0] == 55
    assert "time_limit left time for 2 of the 5 seeds" in str(result)


def test_tuning_gets_half_of_a_time_limit(clock):
    options = {"n_trials": 1000, "spaces": {name: {"shift": (0.0, 1.0)} for name in "ab"}}
    models = {name: Shifted(pause=1) for name in "ab"}
    result = tw.compare(models, *line(), time_limit=40, **options).to_frame()
    assert result["tuning_seconds"].drop_nulls().to_list() == [10, 10]
    assert (clock[0], set(result["n_seeds"])) == (40, {5})


def test_a_time_limit_cuts_fits_short_says_so_and_stores_none_of_them(tmp_path):
    options = {"n_seeds": 2, "n_jobs": 1, "storage": tmp_path / "s.db"}
    with pytest.warns(UserWarning, match="Ridge .* time_limit ran out before its turn"):
        cut = tw.compare([QUICK_BOOST, Ridge()], *line(), time_limit=1e-9, **options)
    assert "time_limit cut short the fits of boost" in str(cut)
    assert cut.model("boost").best_iteration_ == 1
    whole = entries(tw.compare([QUICK_BOOST, Ridge()], *line(), **options))
    assert len(whole["boost", "default"]["learning_curve"]) == 15


def test_models_of_different_objectives_meet_on_the_usual_loss():
    def metric(*objectives):
        models = {name: ("boost", QUICK_BOOST[1] | {"objective": name}) for name in objectives}
        return tw.compare(models, *line(), n_seeds=1, n_jobs=1).to_frame()["metric"][0]

    assert (metric("mae"), metric("mae", "poisson")) == ("mae", "rmse")


def test_a_notebook_shows_names_as_text_and_a_pickle_holds_no_rows():
    result = tw.compare({"<b>": Shifted(1), "other": Shifted(2)}, *line(), n_seeds=1)
    html = result._repr_html_()
    assert ("<td>&lt;b&gt;</td>" in html, "<b>" in html) == (True, False)
    with pytest.raises(ValueError, match=r"name must be one of \['<b>', 'other'\]"):
        result.model("b")
    restored = pickle.loads(pickle.dumps(result))
    assert str(restored) == str(result)
    with pytest.raises(ValueError, match="has only scores"):
        restored.predictions()
