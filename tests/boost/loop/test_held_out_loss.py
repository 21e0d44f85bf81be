import numpy as np
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error

from tabwise import BoostClassifier, BoostRegressor
from tabwise.boost.loop import held_out_loss
from tabwise.boost.loop.held_out_loss import HeldOutLoss
from tabwise.forest.links import apply_link
from tabwise.jit import Team
from tabwise.validation.metrics import get_metric

N_ROWS = 10_007


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("task", "link", "n_outputs"),
    [
        ("regression", "identity", 1),
        ("regression", "identity", 3),
        ("binary", "logistic", 1),
        ("binary", "logistic", 2),
        ("multiclass", "softmax", 4),
    ],
)
def test_kernels_agree_with_the_metrics_on_any_number_of_threads(
    task, link, n_outputs, is_weighted
):
    rng, metric = np.random.default_rng(0), get_metric(None, task)
    scores = rng.normal(0, 3, (n_outputs, N_ROWS))
    scores[0, :20] = [900, -900] * 10  # Certain, and often wrong.
    y = rng.integers(4, size=N_ROWS) if link == "softmax" else rng.integers(2, size=scores.T.shape)
    weights = rng.poisson(2, N_ROWS) * 1e300 if is_weighted else None
    compiled = HeldOutLoss.of(metric, link, n_outputs, y, weights)
    with Team(3) as team:
        alone, shared = compiled(scores, Team(1)), compiled(scores, team)
    expected = metric.score(task, y, apply_link(link, scores.T), weights)
    assert alone == shared == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("scale", [1.0, 1e-170, 1e170])
def test_a_fit_reports_the_rmse_of_its_predictions_at_any_scale(scale):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(N_ROWS, 2)), rng.normal(size=N_ROWS)
    y = X[:, 0] + offset
    model = BoostRegressor(preset="plain", n_estimators=2)
    offsets = {"offset": offset * scale, "eval_offset": offset * scale}
    model.fit(X, y * scale, eval_set=(X, y * scale), **offsets)
    expected = root_mean_squared_error(y, model.predict(X, offset=offset * scale) / scale)
    assert model.evals_result_["eval_0"]["rmse"][-1] / scale == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fit_reports_the_log_loss_of_its_predictions(n_classes, monkeypatch):
    monkeypatch.setattr(held_out_loss, "_FEWEST_SCORES", 1)
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(900, 3)), rng.random(900)
    y = (X + rng.normal(size=X.shape))[:, :n_classes].argmax(axis=1)
    model = BoostClassifier(preset="plain", n_estimators=3, eval_metric=["auc", "log_loss"])
    model.fit(X, y, eval_set=(X, y), eval_sample_weight=weights)
    expected = log_loss(y, model.predict_proba(X), sample_weight=weights)
    assert model.evals_result_["eval_0"]["log_loss"][-1] == pytest.approx(expected)
