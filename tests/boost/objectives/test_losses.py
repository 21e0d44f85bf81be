import lightgbm
import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from tabwise import BoostRegressor
from tabwise.boost.data.dataset import Dataset
from tabwise.boost.objectives import losses
from tabwise.jit import Team
from tabwise.table import Table
from tests.boost.samples import classifier, numbers, regressor

N = 2500


def derivatives(loss, y, scores, weights):
    """Gradients and Hessians in the user's units."""
    with Team(2) as team:
        bound = loss.bind(Dataset(Table(np.zeros((N, 1))), y, weights), scores, team)
        bound.update()
    scale = bound.hessian_scale[:, None]
    return bound.state.gradients * scale * bound.step_scale[:, None], bound.state.hessians * scale


def tweedie(power):
    return lambda y, s: (
        np.exp((2 - power) * s) / (2 - power) - y * np.exp((1 - power) * s) / (1 - power)
    )


@pytest.mark.parametrize(
    ("loss", "value", "is_smooth"),
    [
        (losses.SquaredError(1), lambda y, s: (s - y) ** 2 / 2, True),
        (losses.Huber(1, 40.0), lambda y, s: special.huber(40.0, s - y), False),
        (losses.AbsoluteError(1), lambda y, s: abs(s - y), False),
        (losses.Quantiles(np.array([0.8])), lambda y, s: (y - s) * (0.8 - (y < s)), False),
        (losses.Tweedie(1, 1), lambda y, s: np.exp(s) - y * s, True),
        (losses.Tweedie(1, 1.3), tweedie(1.3), True),
        (losses.Tweedie(1, 2), lambda y, s: s + y * np.exp(-s), True),
        (losses.Logistic(1), lambda y, s: np.logaddexp(0, s) - y * s, True),
    ],
    ids=lambda item: getattr(item, "name", ""),
)
def test_derivatives_match_finite_differences(loss, value, is_smooth):
    rng = np.random.default_rng(0)
    y = 1.0 * (rng.random(N) < 0.3) if loss.link == "logistic" else rng.gamma(1, 50, N)
    scores, w, step = rng.normal(1, 2, (1, N)), rng.uniform(1, 9, N), 1e-3
    gradients, hessians = derivatives(loss, y[:, None], scores, w)
    low, middle, high = (w * value(y, scores + d) for d in (-step, 0, step))
    away = np.abs(y - scores) > step
    # A central difference is off by the third derivative, up to 6,000 here, times step² / 6.
    slopes = (high - low) / 2 / step
    np.testing.assert_allclose(gradients[away], slopes[away], rtol=1e-4, atol=1e-3)
    curvature = (high - 2 * middle + low) / step**2 if is_smooth else w[None]
    np.testing.assert_allclose(hessians, curvature, rtol=1e-3, atol=1e-4)


def test_softmax_derivatives():
    rng = np.random.default_rng(0)
    y, scores, w = rng.integers(0, 5, N), rng.normal(0, 30, (5, N)), rng.uniform(1, 9, N)
    gradients, hessians = derivatives(losses.Softmax(5), y, scores, w)
    p = special.softmax(scores, axis=0)
    np.testing.assert_allclose(gradients, w * (p - np.eye(5)[y].T), atol=1e-5)
    np.testing.assert_allclose(hessians, w * p * (1 - p) * 5 / 4, atol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("level", [0.1, 0.5, 0.93])
def test_a_leaf_holds_the_quantile_of_its_rows(level, weighted):
    rng = np.random.default_rng(0)
    X, y = numbers(N)
    y, w = y.round(1), rng.uniform(0.1, 3, N) if weighted else np.ones(N)
    model = regressor(quantiles=level, n_estimators=1, learning_rate=1.0, n_jobs=2).fit(X, y, w)
    leaves, found = model.apply(X)[:, 0], model.predict(X)
    assert leaves.max() > 3
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        value, shares = found[rows][0], w[rows] / w[rows].sum()
        assert shares[y[rows] < value - 1e-9].sum() <= level + 1e-9
        assert shares[y[rows] <= value + 1e-9].sum() >= level - 1e-9


def test_huber_with_a_wide_delta_is_squared_error_and_with_a_narrow_one_ignores_outliers():
    X, y = numbers()
    one = {"n_estimators": 1, "learning_rate": 1.0, "num_leaves": 6}
    wide = regressor(huber_delta=1e3, **one).fit(X, y).predict(X)
    np.testing.assert_allclose(wide, regressor(**one).fit(X, y).predict(X), atol=1e-5)
    spoiled = np.where(np.arange(len(y)) % 20 == 0, 1e6, y)
    assert (
        metrics.r2_score(y, regressor(huber_delta=1, n_estimators=60).fit(X, spoiled).predict(X))
        > 0.7
    )


def test_several_quantiles_never_cross_and_cover_their_shares():
    X, y = numbers(4000)
    levels = [0.1, 0.5, 0.52, 0.9]
    model = regressor(quantiles=levels, n_estimators=40, num_leaves=8).fit(X, y)
    assert (np.diff(model.predict(X * 3), axis=1) >= 0).all()
    np.testing.assert_allclose((y[:, None] <= model.predict(X)).mean(axis=0), levels, atol=0.04)


@pytest.mark.parametrize(
    ("objective", "score"),
    [
        ("mae", metrics.mean_absolute_error),
        ("poisson", metrics.mean_poisson_deviance),
        ("gamma", metrics.mean_gamma_deviance),
        ("tweedie", lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.5)),
        ("quantile", metrics.mean_pinball_loss),
    ],
)
def test_each_loss_keeps_up_with_lightgbm_and_reports_its_own_metric(objective, score):
    rng = np.random.default_rng(0)
    X, signal = numbers(3000)
    y = rng.gamma(3, np.exp(signal / 2))
    train, test, settings = slice(2000), slice(2000, None), {"n_estimators": 60, "num_leaves": 8}
    ours = regressor(objective=objective, **settings)
    ours.fit(X[train], y[train], eval_set=(X[test], y[test]))
    peer = lightgbm.LGBMRegressor(objective=objective, alpha=0.5, verbose=-1, n_jobs=1, **settings)
    loss = score(y[test], ours.predict(X[test]))
    assert loss < 1.03 * score(y[test], peer.fit(X[train], y[train]).predict(X[test]))
    assert list(ours.validation_score_.values()) == [pytest.approx(loss)]


@pytest.mark.parametrize(("objective", "bad"), [("poisson", -1), ("tweedie", -2), ("gamma", 0)])
def test_a_target_outside_the_domain_is_named(objective, bad):
    X, y = numbers(50)
    y = np.exp(y)
    spoiled = np.where(np.arange(50) == 17, bad, y)
    with pytest.raises(ValueError, match=f"y is {bad} in row 17"):
        regressor(objective=objective).fit(X, spoiled)
    with pytest.raises(ValueError, match=f"eval_set's y is {bad} in row 17"):
        regressor(objective=objective).fit(X, y, eval_set=(X, spoiled))


@pytest.mark.parametrize("preset", ["plain", "auto"])
def test_an_offset_is_exposure(preset):
    rng = np.random.default_rng(0)
    X, exposure = rng.integers(0, 2, (8000, 1)), rng.uniform(0.1, 4, 8000)
    claims = rng.poisson(exposure * (0.3 + X[:, 0]))
    model = BoostRegressor(preset=preset, objective="poisson").fit(
        X, claims, offset=np.log(exposure)
    )
    rates = [claims[X[:, 0] == k].sum() / exposure[X[:, 0] == k].sum() for k in (0, 1)]
    found = model.predict([[0], [1]], offset=np.log([2, 5]))
    np.testing.assert_allclose(
        found, np.multiply(rates, [2, 5]), rtol=1e-3 if preset == "plain" else 0.08
    )
    with pytest.raises(ValueError, match="offset"):
        model.predict(X)
    with pytest.raises(ValueError, match="eval_offset"):
        model.fit(X, claims, offset=np.log(exposure), eval_set=(X, claims))


def test_a_function_as_the_objective_matches_the_built_in_loss():
    rng = np.random.default_rng(0)
    X, y = numbers()
    y, w = y - y.mean(), rng.uniform(1, 2, len(y))
    y -= np.average(y, weights=w)
    few = {"n_estimators": 3, "num_leaves": 4}
    custom = regressor(objective=lambda y, raw: (raw - y, np.ones(len(y))), **few).fit(X, y, w)
    np.testing.assert_allclose(
        custom.predict(X), regressor(**few).fit(X, y, w).predict(X), atol=1e-5
    )

    def softmax(y, raw):
        p = special.softmax(raw, axis=1)
        return p - np.eye(3)[y], p * (1 - p)

    labels = np.array(["a", "b", "c"])[np.digitize(y, [-0.5, 0.5])]
    assert classifier(objective=softmax, n_estimators=30).fit(X, labels).score(X, labels) > 0.85


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, raw: (raw[:5], raw), "shape"),
        (lambda y, raw: (np.where(np.arange(50) == 3, np.nan, y), 1), "gradient nan for its row 3"),
        (lambda y, raw: (y, -1), "Hessian -1"),
        (lambda y, raw: (y, 0), "only zero Hessians"),
    ],
)
def test_a_faulty_objective_is_explained(function, message):
    with pytest.raises(ValueError, match=message):
        regressor(objective=function).fit(*numbers(50))


def test_each_output_is_fitted_as_if_alone():
    X, y = numbers()
    Y, few = np.c_[y, 1e6 * X[:, 4]], {"n_estimators": 3, "num_leaves": 4}
    alone = [regressor(**few).fit(X, column).predict(X) for column in Y.T]
    np.testing.assert_allclose(
        regressor(**few).fit(X, Y).predict(X), np.transpose(alone), rtol=1e-5
    )
    labels = (Y > 0).astype(int)
    model = classifier(**few).fit(X, labels, eval_set=(X, labels))
    alone = [classifier(**few).fit(X, column).predict_proba(X)[:, 1] for column in labels.T]
    np.testing.assert_allclose(model.predict_proba(X), np.transpose(alone), rtol=1e-5)
    expected = np.mean([metrics.log_loss(*pair) for pair in zip(labels.T, alone, strict=True)])
    assert model.validation_score_["log_loss"] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ValueError, match="row 0, column 0"):
        model.fit(X, labels + 2)


@pytest.mark.parametrize("power", [1, 1.1])
def test_a_leaf_stops_at_its_optimum_where_newton_would_overshoot(power):
    X = (np.arange(1000) < 30)[:, None] * 1.0
    y = np.where(X[:, 0], 100, 1.0)
    model = regressor(tweedie_power=power, n_estimators=1, learning_rate=1.0).fit(X, y)
    assert model.predict(X)[0] == pytest.approx(100, rel=1e-4)


def test_score_takes_the_offset_and_refuses_several_quantiles():
    X, y = numbers()
    offset = np.sin(np.arange(len(y)))
    model = regressor().fit(X, y + offset, offset=offset)
    expected = metrics.r2_score(y + offset, model.predict(X, offset), sample_weight=y**2)
    assert model.score(X, y + offset, y**2, offset=offset) == expected
    model = classifier().fit(X, y > 0, offset=offset)
    assert model.score(X, y > 0, offset=np.full(len(y), 99)) == (y > 0).mean()
    with pytest.raises(ValueError, match="has 2 quantiles"):
        regressor(quantiles=[0.1, 0.9]).fit(X, y).score(X, y)


def test_a_warm_start_cannot_drop_the_offset():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 2)), rng.normal(size=100)
    model = regressor(warm_start=True).fit(X, y, offset=y / 2)
    with pytest.raises(ValueError, match="offset= in every fit"):
        model.set_params(n_estimators=20).fit(X, y)


def test_the_kernels_exponential_has_single_precision_over_its_whole_range():
    scores = np.linspace(-80, 80, 100_001, dtype=np.float32).astype(float)[None]
    data = Dataset(Table(np.zeros((scores.size, 1))), np.zeros((scores.size, 1)))
    derivatives = losses.Logistic(1).bind(data, scores, Team(1))
    derivatives.update()
    assert derivatives.state.gradients == pytest.approx(1 / (1 + np.exp(-scores)), rel=5e-7, abs=0)
