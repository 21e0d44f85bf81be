import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import tabwise as tw
from tabwise.boost.loop import blocked_metrics
from tabwise.boost.objectives.losses import Logistic
from tabwise.jit import Team
from tabwise.validation.metrics import get_metric
from tests.boost.samples import numbers


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (tw.BoostRegressor, {"eval_metric": ["mae", "mse", "mape", "msle", "huber"]}),
        (tw.BoostRegressor, {"quantiles": [0.2, 0.9]}),
        (tw.BoostRegressor, {"objective": "tweedie"}),
        (tw.BoostClassifier, {"eval_metric": ["brier", "auc"]}),
        (tw.BoostRanker, {"eval_metric": ["ndcg@3", "map"]}),
    ],
)
def test_blocks_give_the_whole_sets_score_on_any_threads(monkeypatch, kind, settings, is_weighted):
    (X, y), rng = numbers(1003), np.random.default_rng(0)
    weights = rng.poisson(2, len(y)) * 1e100 if is_weighted else None
    given = {"eval_sample_weight": weights}
    y = {tw.BoostClassifier: y > 0, tw.BoostRanker: np.digitize(y, [0, 2])}.get(kind, np.exp(y / 3))
    if kind is tw.BoostRanker:  # One query is longer than a block, and none lies together.
        given |= dict.fromkeys(["qid", "eval_qid"], rng.integers(-20, 60, len(y)).clip(0))

    def curves(n_jobs):
        model = kind(preset="plain", n_estimators=3, n_jobs=n_jobs, **settings)
        return model.fit(X, y, eval_set=(X, y), **given).evals_result_["eval_0"]

    whole, calls, apply = curves(1), [], Team.map
    monkeypatch.setattr(blocked_metrics, "_BLOCK_ROWS", 100)
    monkeypatch.setattr(blocked_metrics, "_SORTED_BLOCK_ROWS", 100)
    monkeypatch.setattr("tabwise.boost.loop.rounds._CELLS_PER_THREAD", 1)
    monkeypatch.setattr(Team, "map", lambda *given: calls.append(1) or apply(*given))
    blocked = curves(1)
    assert len(calls) >= 3
    assert blocked == curves(3)
    for name, curve in whole.items():
        assert blocked[name] == pytest.approx(curve, rel=1e-12)


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_the_auc_counts_ties_and_certain_predictions_as_scikit_learn_does(share):
    rng, loss, metric = np.random.default_rng(0), Logistic(1), get_metric("auc", "binary")
    y = (rng.random(9000) < share).astype(np.int32)
    raw = 15 * (y + rng.normal(size=9000)).round(1)[None]
    score = blocked_metrics.in_blocks(metric, loss, y, None, None)
    with Team(3) as team:
        assert score(raw, team) == pytest.approx(roc_auc_score(y, 1 / (1 + np.exp(-raw[0]))))
        assert np.isnan(blocked_metrics.in_blocks(metric, loss, 0 * y, None, None)(raw, team))
        raw[0, 5] = np.nan
        assert np.isnan(score(raw, team))
