"""The schedule, on a clock that only pretended fits move."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabwise.study.blending.auto import scheduler as module
from tabwise.study.blending.auto.portfolio import Candidate
from tabwise.study.blending.auto.settings import Settings
from tabwise.study.blending.auto.trainer import Fitted
from tabwise.study.blending.folds import split_sample
from tabwise.study.blending.inputs import Sample
from tabwise.study.blending.scores import Targets
from tabwise.table import Encoded, Schema

Y = np.random.default_rng(0).normal(size=(2_500, 1))
FOLDS = split_sample(
    Sample(Encoded(*Schema.learn(Y)), Targets(Y, None, 0), None), None, None, None, 0
)


def network(seconds, noise, bias=0.0):
    """It errs by ``noise``, drawn anew for each seed, and by ``bias`` times the target."""
    return Candidate("", {"network": "", "seconds": seconds, "noise": noise, "bias": bias})


def booster(seconds, noise):
    return Candidate("", {"seconds": seconds, "noise": noise, "bias": 0.0})


class Pretender:
    """A candidate whose noise is None fails."""

    def __init__(self, eval_metric):
        self.settings, self.now, self.rng = Settings(1, eval_metric), 0.0, np.random.default_rng(1)

    def fit(self, candidate, train, held, seed, limit):
        seconds, noise, bias = (candidate.parameters[key] for key in ("seconds", "noise", "bias"))
        if noise is None:
            raise ValueError("it diverged")
        spent, y = min(seconds, limit), held.targets.y
        self.now += spent
        scores = y * (1 + bias) + self.rng.normal(0, noise, y.shape)
        return Fitted(spent, scores, seconds > limit, spent)

    def warm_up_networks(self):
        pass

    def refit(self, models, whole, seed, limit):
        self.now += min(1.25 * models[0], limit)
        return "refitted"


def run(limit, *others, eval_metric=None):
    """The default booster has a noise of 1."""
    trainer, default = Pretender(eval_metric), booster(0, 1)
    fits = [trainer.fit(default, None, FOLDS.held(fold), fold, 1) for fold in range(5)]
    first = module.Entry(default, fits, refitted="default")
    scheduler = module.Scheduler(first, others, FOLDS, trainer, limit, lambda _: False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "time", SimpleNamespace(monotonic=lambda: trainer.now))
        scheduler.run()
    return scheduler, trainer.now


def each(scheduler, name):
    return [getattr(entry, name) for entry in scheduler.entries]


def count_fits(scheduler):
    return list(map(len, each(scheduler, "fits")))


CANDIDATES = st.builds(network, st.floats(0.1, 99), st.floats(0.1, 3)) | st.builds(
    booster, st.floats(0.1, 99), st.floats(0.1, 3)
)


@given(st.floats(1, 500), st.lists(CANDIDATES, max_size=3))
def test_it_ends_in_time_with_a_blend_that_is_no_worse_than_the_booster(limit, others):
    scheduler, seconds = run(limit, *others)
    assert seconds <= limit * (1 + 1e-9)
    assert sum(each(scheduler, "weight")) == pytest.approx(1)
    assert all(len(entry.fits) % 5 == 0 for entry in scheduler.running)
    assert all(entry.weight or entry.note for entry in scheduler.entries)
    errors = scheduler.blended_scores(5) - Y, scheduler.scores(scheduler.entries[0], 5) - Y
    assert np.square(errors[0]).mean() <= np.square(errors[1]).mean()


def test_a_useful_booster_is_refitted_and_the_useless_stop_once_that_is_clear():
    scheduler, _ = run(1_000, booster(1, 1), booster(1, 30), booster(1, None))
    assert count_fits(scheduler) == [5, 5, 2, 0]
    assert each(scheduler, "refitted") == ["default", "refitted", None, None]
    assert each(scheduler, "note")[2:] == ["did not improve the blend", "failed: it diverged"]


def test_time_that_is_left_goes_to_more_seeds_while_they_pay():
    assert count_fits(run(1_000, network(1, 1))[0]) == [5, 15]
    assert count_fits(run(12, network(1, 1))[0]) == [5, 10]
    assert count_fits(run(1_000, network(1, 1e-3, bias=0.5))[0]) == [5, 10]


def test_a_slow_candidate_shares_the_time_among_its_folds():
    scheduler, _ = run(100, network(1_000, 1), network(1, 1))
    assert [fit.seconds for fit in scheduler.entries[1].fits] == pytest.approx([20] * 5)
    assert each(scheduler, "note") == ["", "cut short by time", "no time"]


def test_the_booster_stands_alone_where_the_blend_scores_worse():
    def timidity(y, predicted):
        """Averaging lowers the squared error, and makes this worse."""
        return -predicted.std()

    assert each(run(6, network(1, 1))[0], "weight") == pytest.approx([0.54, 0.46], abs=0.03)
    assert each(run(6, network(1, 1), eval_metric=timidity)[0], "weight") == [1, 0]
