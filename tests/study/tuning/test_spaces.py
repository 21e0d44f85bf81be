import numpy as np
import optuna
import pytest

from tabwise.neural.networks import NETWORKS
from tabwise.neural.settings import Settings
from tabwise.study.dataset import Dataset, Source
from tabwise.study.specs import read_spec
from tabwise.study.tuning import spaces
from tabwise.study.tuning.sampler import Sampler
from tests.study.tiny import mixed_table


def draw(space, count=25):
    sampler = Sampler(space, seed=0)
    return [sampler.ask(number).params for number in range(count)]


def built_in(model, task="binary", count=25):
    X, targets = mixed_table()
    problem = Dataset(Source(X, targets[task]), 0).for_tuning()
    learner = read_spec(model).bind(problem)
    return learner, draw(spaces.built_in_space(learner.family, learner.fixed, problem), count)


@pytest.mark.parametrize("network", NETWORKS)
def test_every_network_accepts_all_that_its_space_draws(network):
    learner, trials = built_in(network, count=12)
    for params in trials:
        chosen = Settings.of(learner.configure(params, 0, 1)).network
        chosen.check()
        getattr(chosen, "widths", list)()
    assert len({str(params) for params in trials}) > 6


def test_the_ranges_are_the_papers_and_widen_for_large_tables(monkeypatch):
    _, trials = built_in("ft_transformer")
    assert {params["network__n_blocks"] for params in trials} == {1, 2, 3, 4}
    assert all(p["network__d_token"] in range(64, 513, 8) for p in trials)
    assert all(1e-5 <= params["learning_rate"] <= 1e-3 for params in trials)
    assert 5 < sum(params["network__residual_dropout"] == 0 for params in trials) < 20
    monkeypatch.setattr(spaces, "_LARGE_ROWS", 100)
    _, trials = built_in("ft_transformer")
    assert max(params["network__n_blocks"] for params in trials) == 6
    assert not any("network__ffn_factor" in params for params in trials)


def test_what_the_user_set_is_not_drawn():
    import tabwise as tw

    _, trials = built_in(tw.NeuralClassifier(tw.networks.MLP(n_blocks=2), learning_rate=0.01))
    drawn = set().union(*trials)
    assert "network__d_first" in drawn
    assert not drawn & {"network__n_blocks", "network__d_block", "learning_rate"}
    _, trials = built_in(("boost", {"sampling": "goss", "n_estimators": 5}))
    assert not set().union(*trials) & {"subsample", "n_estimators"}


def test_a_users_ranges():
    space = {
        "whole": (1, 3),
        "log": (1e-6, 1.0, "log"),
        "choice": [(8,), (8, 8), None],
        "stepped": optuna.distributions.IntDistribution(0, 10, step=5),
        "fixed": "mae",
    }
    columns = {name: [p[name] for p in draw(spaces.users_space(space))] for name in space}
    assert set(columns["whole"]) == {1, 2, 3}
    assert 1e-5 < np.median(columns["log"]) < 0.05
    assert set(columns["choice"]) == set(space["choice"])
    assert set(columns["stepped"]) == {0, 5, 10}
    assert set(columns["fixed"]) == {"mae"}


@pytest.mark.parametrize("values", [(3, 1), (0, 1, "log"), (1, 2, 3), ("a", "b"), [], {1, 2}])
def test_a_bad_range_is_named(values):
    with pytest.raises(ValueError, match="The range of depth"):
        spaces.users_space({"depth": values})


def test_a_study_of_the_first_format_goes_on_with_the_networks_it_had():
    X, targets = mixed_table()
    problem = Dataset(Source(X, targets["binary"]), 0).for_tuning()
    spec = read_spec(("tabm", {"network__n_blocks": 1}))
    old, new = (Settings.of(s.bind(problem).estimator) for s in (spec.for_first_format(), spec))
    assert (old.preset, old.network.k, new.preset, new.network.k) == ("paper", 32, "auto", 8)
