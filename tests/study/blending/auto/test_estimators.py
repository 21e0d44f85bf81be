import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import f1_score, mean_poisson_deviance
from sklearn.model_selection import KFold

import tabwise as tw
from tabwise.cli import main
from tabwise.study.blending.auto import portfolio
from tabwise.study.blending.auto.settings import Settings
from tabwise.study.blending.auto.trainer import TooSlow, Trainer
from tabwise.study.blending.inputs import Sample
from tabwise.study.blending.scores import Targets
from tabwise.table import Encoded, Schema
from tests.onnx_runner import run_onnx
from tests.study.blending.samples import TASKS, answers, kind, table, target
from tests.study.tiny import claims

X, y = table(400)
X_new, y_new = table(1_000, seed=1)
AMPLE = 100_000  # Seconds, so that nothing here depends on the machine's speed.


def auto(task="regression", **parameters):
    return kind("Auto", task)(**{"time_limit": AMPLE, "validation": 3, "n_jobs": 1} | parameters)


def by_name(model, column):
    return dict(model.leaderboard_.select("model", column).iter_rows())


@pytest.mark.parametrize("task", TASKS)
def test_it_learns_and_every_route_agrees(task, small_portfolio, tmp_path):
    model = auto(task).fit(X, target(y, task))
    assert model.score(X_new, target(y_new, task)) > 0.8
    scores = by_name(model, "score")
    assert scores["blend"] == next(iter(model.validation_score_.values()))
    assert scores["blend"] < 1.01 * min(scores["boost"], scores["mlp"]) < scores["stumps"]
    assert set(by_name(model, "folds").values()) == {3}
    assert model.weights_.sum() == pytest.approx(by_name(model, "weight")["blend"])

    model.save(tmp_path / "m.tw")
    loaded, expected = tw.load(tmp_path / "m.tw"), answers(model, X_new)
    assert_array_equal(answers(loaded, X_new), expected)
    assert loaded.leaderboard_.equals(model.leaderboard_)
    explanation = loaded.explain(X_new[:5])
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total, model.predict_raw(X_new[:5]), atol=1e-6)
    loaded.export(tmp_path / "m.onnx")
    outputs = run_onnx(tmp_path / "m.onnx", X_new)
    found = outputs.get("probabilities", outputs["prediction"])
    assert_allclose(found, expected, rtol=1e-4, atol=1e-4 * found.std())


def test_its_scores_and_intervals_hold_on_new_rows(small_portfolio):
    model = auto().fit(X, y)
    rmse = np.sqrt(np.mean((model.predict(X_new) - y_new) ** 2))
    assert model.validation_score_["rmse"] == pytest.approx(rmse, rel=0.15)
    low, high = model.predict_interval(X_new, 0.8).T
    assert np.mean((low <= y_new) & (y_new <= high)) == pytest.approx(0.8, abs=0.07)
    assert_array_equal(auto().fit(X, y).predict(X_new), model.predict(X_new))


def test_groups_do_not_leak_into_the_scores(small_portfolio):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 10)
    rows, noise = rng.normal(size=(40, 3))[groups], rng.normal(size=40)[groups]
    noise += rng.normal(0, 0.01, 400)  # Or they would be found to be copies.
    model = auto(use_networks=False)
    assert model.fit(rows, noise).validation_score_["rmse"] < 0.3 * noise.std()
    assert model.fit(rows, noise, groups=groups).validation_score_["rmse"] > 0.8 * noise.std()


def test_an_eval_set_is_scored_and_never_trained_on(small_portfolio):
    model = auto(validation=None, use_networks=False, eval_metric=["mae", "rmse"])
    model.fit(X, y, eval_set=[(X, y), (X_new, y_new + 100)])
    assert abs(model.predict(X_new).mean() - y.mean()) < 1
    errors = model.predict(X_new) - y_new - 100
    assert model.validation_score_["mae"] == pytest.approx(np.abs(errors).mean())
    assert list(model.evals_result_) == ["eval_0", "eval_1"]
    with pytest.warns(UserWarning, match="validation has no effect"):
        auto(use_networks=False).fit(X, y, eval_set=(X_new, y_new))


def test_weights_count_and_rows_of_weight_zero_do_not(small_portfolio):
    is_junk = np.arange(len(y)) % 4 == 0
    model = auto().fit(X, np.where(is_junk, 1e6, y), 1.0 * ~is_junk)
    assert model.score(X_new, y_new) > 0.8
    models = (auto("binary", use_networks=False, class_weight=w) for w in (None, {1: 20}))
    plain, tilted = (m.fit(X, y > 0).predict_proba(X_new)[:, 1].mean() for m in models)
    assert tilted > plain + 0.03


def test_a_callback_stops_it(small_portfolio):
    model = auto().fit(X, y, callbacks=lambda step: step.iteration == 2)
    assert by_name(model, "note")["mlp"] == "stopped by a callback"
    assert by_name(model, "folds") == {"blend": 3, "boost": 3, "stumps": 3, "mlp": 0}


def test_with_no_time_there_is_still_a_model(small_portfolio):
    with pytest.warns(UserWarning, match="time_limit ran out"):
        model = auto(time_limit=1e-6).fit(X, y)
    assert by_name(model, "note")["stumps"] == by_name(model, "note")["mlp"] == "no time"
    assert np.isfinite(model.predict(X_new)).all()


def test_tables_that_suit_no_network_or_no_folds(small_portfolio):
    matrix = sparse.csr_array(X[["size", "count"]].to_numpy(float))
    assert by_name(auto().fit(matrix, y), "note")["mlp"] == "the table is sparse"
    wide = np.tile(matrix.toarray(), 6)
    assert by_name(auto().fit(wide, y), "note")["mlp"] == "too many columns"
    assert "too few rows" in by_name(auto(validation=None).fit(X[:30], y[:30]), "note")["boost"]
    assert auto().fit(X, np.full(len(y), 7.0)).predict(X_new) == pytest.approx(7)
    rare = np.where(np.arange(len(y)) == 5, "rare", target(y, "binary"))
    assert auto("binary").fit(X, rare).classes_.tolist() == ["low", "mid", "rare"]


@pytest.mark.parametrize(
    "parameters",
    [
        {"time_limit": 0},
        {"time_limit": None},
        {"use_networks": "no"},
        {"eval_metric": "auc"},
        {"n_jobs": 0},
    ],
)
def test_a_bad_parameter_is_named_and_leaves_the_model_as_it_was(parameters, small_portfolio):
    model = auto(use_networks=False).fit(X, y)
    members = model.estimators_
    with pytest.raises(ValueError, match=next(iter(parameters))):
        model.set_params(**parameters).fit(X, y)
    assert model.estimators_ is members


@pytest.mark.parametrize("candidate", portfolio.PORTFOLIO, ids=lambda candidate: candidate.name)
def test_every_real_candidate_trains(candidate):
    rows = Sample(Encoded(*Schema.learn(X[:64])), Targets(y[:64, None], None, 0), None)
    brief = {"max_epochs": 1} if candidate.is_network else {"n_estimators": 3}
    short = portfolio.replace(candidate, parameters={**candidate.parameters, **brief})
    trainer = Trainer(Settings(AMPLE, n_jobs=1), lambda name: None)
    fitted = trainer.fit(short, rows, rows, int(candidate.is_network), AMPLE)
    assert fitted.scores.std() > 0
    if candidate.name == "tabm":
        with pytest.raises(TooSlow):
            trainer.fit(short, rows, rows, 0, 1e-6)


@pytest.mark.parametrize("constraints", [None, {"size": 1}])
def test_no_two_boosters_are_equal_even_where_constraints_rule_values_out(constraints, monkeypatch):
    monkeypatch.setattr("tabwise.boost.auto.presets.MOST_ROUNDS", 20)
    rows, held = (
        Sample(Encoded(*Schema.learn(X)), Targets(y[:, None], None, 0), None).take(side)
        for side in np.split(np.arange(150), [100])
    )
    settings = Settings.of(tw.AutoRegressor(AMPLE, monotone_constraints=constraints, n_jobs=1))
    trainer = Trainer(settings, lambda name: None)
    boosters = [each for each in portfolio.PORTFOLIO if not each.is_network]
    fits = [trainer.fit(each, rows, held, 0, AMPLE) for each in boosters]
    assert max(fit.model.params_["threshold_noise"] for fit in fits) == (0 if constraints else 0.9)
    fits.append(trainer.fit(portfolio.DEFAULT_BOOSTER, rows, held, 0, AMPLE))
    assert len({fit.scores.tobytes() for fit in fits}) == len(boosters) + 1


@pytest.mark.parametrize("task", ["regression", "multiclass"])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"validation": 0.3}, {"validation": KFold(3)}, {"time_column": "day"}],
    ids=["folds", "holdout", "splitter", "time"],
)
def test_with_nothing_better_it_is_the_default_booster_fitted_once(task, parameters, monkeypatch):
    monkeypatch.setattr("tabwise.boost.auto.presets.MOST_ROUNDS", 20)
    monkeypatch.setattr("tabwise.boost.auto.trials._MOST_ROUNDS", 10)
    monkeypatch.setattr(portfolio, "PORTFOLIO", [])
    monkeypatch.setattr(Trainer, "fit", lambda *_: pytest.fail("A fold was trained again."))
    rows, rows_new = (each.assign(day=np.arange(len(each)) // 10) for each in (X, X_new))
    arguments = rows, target(y, task), np.arange(len(y)) % 7 / 2
    alone = kind("Boost", task)(n_jobs=1, **parameters).fit(*arguments)
    model = auto(task, **{"validation": None} | parameters).fit(*arguments)
    assert_allclose(answers(model, rows_new), answers(alone, rows_new))
    # Scores that were matched to the wrong rows would be far worse.
    assert model.validation_score_ == pytest.approx(alone.validation_score_, rel=1e-5)


def test_counts_as_weights_get_folds_of_whole_rows(small_portfolio):
    cells = np.repeat(np.arange(60.0), 2)[:, None]
    outcomes = np.tile([0, 1], 60)
    counts = np.where(outcomes == (cells[:, 0] > 30), 40, 2)
    model = auto("binary").fit(cells, outcomes, counts)
    assert set(by_name(model, "folds").values()) == {3}
    assert model.predict([[5.0], [55.0]]).tolist() == [0, 1]


def test_the_command_shows_a_leaderboard(small_portfolio, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X.assign(price=y, shop=np.arange(len(y)) // 10).to_csv("train.csv", index=False)
    fit = (
        f"fit train.csv --target price -o m.tw --model auto --set time_limit={AMPLE} --set n_jobs=1"
    )
    for flags in ("--group-by shop", "--time shop"):
        assert main(f"{fit} {flags}".split()) == 0
        model, lines = tw.load("m.tw"), capsys.readouterr().out.splitlines()
        (line,) = (line.split() for line in lines if line.startswith("  blend"))
        n_folds = by_name(model, "folds")["blend"]
        assert (line[1], line[4]) == (f"{model.validation_score_['rmse']:.5g}", str(n_folds))
    for command in ("predict m.tw train.csv -o out.csv", "evaluate m.tw train.csv"):
        assert main(command.split()) == 0
    assert main([*fit.split(), "--offset", "count"]) == 0
    assert by_name(tw.load("m.tw"), "note")["mlp"] == "networks take no offset"


def test_without_the_extras_it_uses_boosters_and_says_so(tmp_path):
    code = f"""
import sys
class Absent:
    def find_spec(self, name, *rest):
        if name in ("torch", "optuna", "matplotlib", "jinja2", "onnx"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
import numpy as np, tabwise as tw
X = np.random.default_rng(0).normal(size=(150, 2))
y = X.sum(axis=1) + np.random.default_rng(1).normal(size=150) > 0
tw.AutoClassifier({AMPLE}, validation=2, n_jobs=1).fit(X, y).save("m.tw")
model = tw.load("m.tw")
print(model.score(X, y) > 0.7, "PyTorch is not installed" in model.leaderboard_["note"])
tw.AutoClassifier(use_networks=True).fit(X, y)
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "True True\n", done.stderr
    assert "only boosters are blended" in done.stderr
    assert done.stderr.endswith("pip install 'tabwise[neural]'\n")


def test_pricing_keeps_the_objective_the_offset_and_the_constraints(small_portfolio, tmp_path):
    (X, y, offset), (X_new, y_new, offset_new) = claims(), claims(2_000, seed=1)
    model = auto(objective="poisson", monotone_constraints={"power": 1}).fit(X, y, offset=offset)
    assert by_name(model, "note")["mlp"] == "networks take no objective"
    model.save(tmp_path / "m.tw")
    model = tw.load(tmp_path / "m.tw")
    predicted = model.predict(X_new, offset_new)
    assert_allclose(model.predict(X_new, offset_new + np.log(2)), 2 * predicted)
    deviance = mean_poisson_deviance(y_new, predicted)
    assert model.validation_score_ == {"poisson_deviance": pytest.approx(deviance, rel=0.2)}
    line = model.predict({"age": np.zeros(50), "power": np.linspace(-2, 2, 50)}, np.zeros(50))
    assert np.diff(line).min() >= 0
    explanation = model.explain(X_new[:5], offset_new[:5])
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, predicted[:5])
    with pytest.raises(ValueError, match="needs one to predict"):
        model.predict(X_new)
    with pytest.raises(ValueError, match="networks take no offset"):
        auto(use_networks=True).fit(X, y, offset=offset)


def test_several_quantiles_cover_their_shares(small_portfolio):
    low, high = auto(quantiles=[0.2, 0.8]).fit(X, y).predict(X_new).T
    assert [np.mean(y_new < low), np.mean(y_new < high)] == pytest.approx([0.2, 0.8], abs=0.1)


def test_a_threshold_is_learned_out_of_fold_and_exported(small_portfolio, tmp_path):
    X, y = table(1_500)  # A few dozen positives would leave the ranking of the rows to chance.
    rng = np.random.default_rng(0)
    is_rare, is_rare_new = (rng.random(len(v)) < 0.02 + 0.3 * (v > 2) for v in (y, y_new))
    model = auto("binary", use_networks=False, threshold="f1", calibration="sigmoid")
    model.fit(X, is_rare).save(tmp_path / "m.tw")
    chosen, likeliest = model.predict(X_new), model.predict_proba(X_new)[:, 1] > 0.5
    assert f1_score(is_rare_new, chosen) > 0.1 + f1_score(is_rare_new, likeliest)
    assert_array_equal(tw.load(tmp_path / "m.tw").predict(X_new), chosen)
    model.export(tmp_path / "m.onnx")
    assert_array_equal(run_onnx(tmp_path / "m.onnx", X_new)["prediction"], chosen)


def test_copies_of_rows_do_not_leak_into_the_scores(small_portfolio):
    rng = np.random.default_rng(0)
    rows, noise = np.tile(rng.normal(size=(100, 3)), (4, 1)), np.tile(rng.normal(size=100), 4)
    assert auto(use_networks=False).fit(rows, noise).validation_score_["rmse"] > 0.9 * noise.std()


def test_check_knows_all_training_rows(small_portfolio):
    model = auto(use_networks=False).fit(X, y)
    report = model.check(X_new.assign(size=100 * X_new["size"]))
    assert report.drop_nulls("finding")["column"].to_list() == ["size"]
