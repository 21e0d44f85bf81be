"""Short, fast runs that settle what the data must decide: derived columns, the trees' shape, the
members' weights and the learning rates. A value that the user gave is never tried otherwise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tabwise.boost.auto import presets
from tabwise.boost.auto.holdout_predictions import score_rows
from tabwise.boost.auto.pairs import with_pairs
from tabwise.boost.auto.side_by_side import side_by_side
from tabwise.boost.loop.evaluation import Monitor
from tabwise.boost.loop.fold import Fold
from tabwise.boost.loop.members import make_members
from tabwise.boost.loop.rounds import Context, Outcome, Run, execute
from tabwise.boost.loop.stopping import StoppingRule
from tabwise.boost.settings import Settings
from tabwise.forest.derived import CROSS_EFFECT, Derived
from tabwise.support.clock import Deadline
from tabwise.table import Schema

# Long steps overfit sooner than the short ones that add up to them. With a rate that grows by this
# power of their number, the best round on eight real tables was as good as with the short ones.
STEP_POWER = 0.84

_RATE, _PATIENCE, _MOST_ROUNDS = 0.25, 10, 300
# The final model slows down until it needs about this many steps, within these rates.
_AIMED_STEPS, _SLOWEST, _FASTEST = 700, 0.02, 0.1
# A round before a refit stands for as many steps as keep their rates within this sum.
_LONGEST_ROUND, _MOST_STEPS = 0.2, 4
_FASTEST_IN_HASTE = 0.3  # When a time limit leaves fewer rounds.
# As in extremely randomised trees, a node tries few values of a column. With still fewer, sharp
# shapes such as a map's are missed.
_CORRECTING_NOISE = 0.97
# Pairs help more often than they hurt, and a trial's long steps can hide a gain of 4%. So a small
# holdout must show them this much worse to drop them. The margin shrinks beyond this many rows.
_PAIRS_MARGIN, _SMALL_HOLDOUT = 0.005, 1_000
_WIDE, _FEW_COLUMNS = 20, 0.35  # A table this wide tries fewer columns for each tree.
# Randomness and large trees do better at a slow rate than at a trial's, so may lose it by a little.
_VARIANCE_MARGIN = 0.002
# A trial that stops within the first of these rounds has found little that large trees could use,
# and one that goes beyond the second has found more than small trees can hold.
_FEW_ROUNDS, _MANY_ROUNDS = 40, 120
_FEW_CLASSES = 5  # With more, a tree for each is too slow to try.
_SMALL_TREES = {"num_leaves": 12, "max_depth": 4}
_ROWS_PER_LEAF, _MOST_LEAVES = 128, 255  # Prediction is fastest with leaves that fit a byte.
_WEIGHTS = np.arange(11) / 10
# Weights lean towards equal ones as if this many held-out rows spoke for them.
_ROWS_FOR_EQUAL_WEIGHTS = 5.0
_LEAST_GAIN_IF_LARGE = 0.003  # For a second member, which doubles a large table's time.
_FEWEST_ROUNDS = 2  # Added to each member's best round, which is noisy when it is early.


def member_settings(settings: Settings, n_rows: int) -> tuple[Settings, Settings]:
    """The ensemble's two members: trees that learn all by themselves and can be sharp, and trees
    that gently correct the additive start, whose random thresholds add up to smooth shapes."""
    # Only the start can continue a trend, and a few later periods are too few to judge it by.
    has_start = settings.additive_start and settings.time_column is not None
    alone = replace(settings, ensemble=False, additive_start=has_start)
    noise = presets.THRESHOLD_NOISE if n_rows < presets.SMALL_TABLE else _CORRECTING_NOISE
    correcting = replace(settings, ensemble=False).unless_given(
        category_statistics=False, threshold_noise=0.0 if settings.has_constraints else noise
    )
    return alone, correcting


def with_members(settings: Settings, members: Sequence[tuple[float, Settings]]) -> Settings:
    """The settings that give these members. Only what they differ in is listed for each."""
    if len(members) == 1:
        return members[0][1]
    varied = ("additive_start", "category_statistics", "threshold_noise", "learning_rate")
    names = [name for name in varied if len({getattr(own, name) for _, own in members}) > 1]
    listed = [{"weight": w} | {name: getattr(own, name) for name in names} for w, own in members]
    common = {name: max(getattr(own, name) for _, own in members) for name in varied}
    return replace(members[0][1], ensemble=listed, **common)


@dataclass
class Trials:
    """Keeps each change of ``settings`` that improves the score of a fast run on ``folds``."""

    folds: Sequence[Fold]
    schema: Schema
    settings: Settings  # Of a single member.
    context: Context
    _best: Outcome | None = None

    def __post_init__(self) -> None:
        loss = self.context.loss
        # A count of right answers is too coarse to compare short runs by.
        is_stepped = StoppingRule.of(self.context.metrics[0], loss).is_stepped
        if is_stepped and not self.settings.is_first_format:
            self.context = replace(self.context, metrics=[loss.metric()])

    @property
    def is_large(self) -> bool:
        return self.folds[0].data.n_rows + self.folds[0].held_out.n_rows >= presets.LARGE_TABLE

    def choose_columns(self, pairs: Derived) -> Derived:
        """Append all of these columns to the folds, or their crosses alone, or none."""
        crosses = Derived(pairs.recipes[pairs.recipes["kind"] == CROSS_EFFECT])
        if len(pairs) > len(crosses) and self._keeps(pairs):
            return pairs
        kept = crosses if len(crosses) and self._keeps(crosses) else Derived()
        self.settings = replace(self.settings, column_pairs=len(kept))
        return kept

    def _keeps(self, pairs: Derived) -> bool:
        """They were chosen on the first fold's training rows, so only its holdout can judge.

        Forward in time all holdouts are later than those rows. There pairs must show a gain, since
        columns that drift make pairs that go stale.
        """
        loss, seed = self.context.loss, self.settings.random_state
        extended = [with_pairs(fold, pairs, loss, seed) for fold in self.folds]
        if self.context.deadline.has_passed:
            self.folds = extended
            return True
        is_forecast = extended[0].is_forecast
        n_judging = len(extended) if is_forecast else 1
        without, trial = self._run_both(
            (self.settings, self.folds[:n_judging]), (self.settings, extended[:n_judging])
        )
        share = min(1, _SMALL_HOLDOUT / extended[0].held_out.n_rows)
        margin = _PAIRS_MARGIN * (-1 if is_forecast else share) * abs(without.loss)
        is_better = trial.was_cut or trial.loss < without.loss + margin
        if is_better:
            self.folds = extended
        if len(self.folds) == n_judging:
            self._best = trial if is_better else without
        return is_better

    def choose_shape(self) -> None:
        settings, data = self.settings, self.folds[0].data
        if not settings.is_given("num_leaves", "max_depth"):
            n_leaves = min(data.n_rows // _ROWS_PER_LEAF, _MOST_LEAVES)
            large = {"max_depth": -1, "num_leaves": max(n_leaves, 2 * settings.num_leaves)}
            n_rounds = self._baseline().n_rounds
            margin = 0.0 if settings.is_first_format else _VARIANCE_MARGIN
            if (
                not (n_rounds > _FEW_ROUNDS and self._try(large, margin))
                and n_rounds < _MANY_ROUNDS
            ):
                self._try(_SMALL_TREES, -margin)
        if data.table.n_columns >= _WIDE:
            self._try({"colsample_bytree": _FEW_COLUMNS}, _VARIANCE_MARGIN)
        if not settings.has_constraints:
            self._try({"threshold_noise": presets.THRESHOLD_NOISE}, _VARIANCE_MARGIN)
        if settings.vector_leaves and self.context.loss.n_outputs <= _FEW_CLASSES:
            self._try({"vector_leaves": False})

    def alone(self) -> list[tuple[float, Settings, Outcome | None]]:
        """The member that has been tried so far, as the only one."""
        return [(1.0, self.settings, self._best)]

    def weigh_against(self, other: Settings) -> list[tuple[float, Settings, Outcome | None]]:
        """This member and the other, or the better alone, with their weights out of fold."""
        if self._best is None:
            outcomes = self._run_both((self.settings, self.folds), (other, self.folds))
        else:
            outcomes = self._best, self._run(other, self.folds)
        if outcomes[0].history == outcomes[1].history:  # One model twice, as with an empty start.
            return [(1.0, other, outcomes[1])]
        n_threads = self.context.runtime.n_threads
        first, second = (
            [
                score_rows(m, f.held_out, n_threads).T
                for m, f in zip(o.models, self.folds, strict=True)
            ]
            for o in outcomes
        )
        monitor = Monitor(self.folds, self.context.metrics[:1], self.context.loss, {})
        losses = np.array(
            [
                monitor.loss_of([(1 - w) * a + w * b for a, b in zip(first, second, strict=True)])
                for w in _WEIGHTS
            ]
        )
        n_held = sum(fold.held_out.n_rows for fold in self.folds)
        costs = _ROWS_FOR_EQUAL_WEIGHTS / n_held * np.square(_WEIGHTS - 0.5)
        if self.is_large:
            # At a trial's rate any average gains, by evening out noise that shorter steps avoid.
            # So the gain must also make up for half of what the weaker member lags by.
            with np.errstate(all="ignore"):
                lag = np.nan_to_num(abs(losses[0] - losses[-1]) / abs(losses.min()))
            costs[1:-1] += _LEAST_GAIN_IF_LARGE + lag / 2
        if self.schema.vocabularies and other.additive_start > self.settings.additive_start:
            costs[0] = np.inf  # Only the start reads all the words, and can say which matter.
        with np.errstate(invalid="ignore"):  # A loss may be infinite.
            best = np.argmin(np.nan_to_num(losses + costs * abs(losses.min()), nan=np.inf))
        weights = float(_WEIGHTS[-1 - best]), float(_WEIGHTS[best])
        members = zip(weights, (self.settings, other), outcomes, strict=True)
        return [member for member in members if member[0] > 0]

    def choose_rates(
        self,
        members: Sequence[tuple[float, Settings, Outcome | None]],
        deadline: Deadline,
        will_refit: bool,
    ) -> list[tuple[float, Settings]]:
        """Rates at which all members are done in the same round. ``deadline`` is the main run's."""
        if self.settings.is_given("learning_rate"):
            return [(weight, settings) for weight, settings, _ in members]
        outcomes = [outcome or self._run(settings, self.folds) for _, settings, outcome in members]
        needs = [_MOST_ROUNDS if each.was_cut else each.n_rounds for each in outcomes]
        seconds_per_round = sum(each.seconds_per_round for each in outcomes)
        # Averaging evens out the noise of long steps as shorter ones would, so two members each
        # take fewer steps than one would.
        n_sharing = math.sqrt(len(members))
        wanted, slowest = _AIMED_STEPS / n_sharing, _SLOWEST * n_sharing
        aimed = min(wanted, deadline.seconds_left / seconds_per_round)
        fastest = _FASTEST if aimed == wanted else _FASTEST_IN_HASTE
        rate = _rounded(np.clip(_RATE * max(needs) / max(aimed, 1), slowest, fastest))
        n_steps = 1
        if will_refit and aimed == wanted:
            n_steps = min(int(_LONGEST_ROUND / rate), _MOST_STEPS)
        paced = []
        for (weight, settings, _), need in zip(members, needs, strict=True):
            settings = _at_rate(settings, rate, n_steps)
            share = (need + _FEWEST_ROUNDS) / (max(needs) + _FEWEST_ROUNDS)
            own_rate = _rounded(settings.learning_rate * share)
            paced.append((weight, replace(settings, learning_rate=own_rate)))
        return paced

    def _try(self, change: dict[str, Any], margin: float = 0.0) -> bool:
        if self.settings.is_given(*change) or self.context.deadline.has_passed:
            return False
        changed = replace(self.settings, **change)
        best, trial = self._baseline(), self._run(changed, self.folds)
        if trial.loss < best.loss + margin * abs(best.loss) and not best.was_cut:
            self._best, self.settings = trial, changed
        return self._best is trial

    def _baseline(self) -> Outcome:
        self._best = self._best or self._run(self.settings, self.folds)
        return self._best

    def _run(self, settings: Settings, folds: Sequence[Fold]) -> Outcome:
        return execute(self._plan(settings, folds), self.context)

    def _run_both(self, *trials: tuple[Settings, Sequence[Fold]]) -> tuple[Outcome, Outcome]:
        first, second = (partial(execute, self._plan(*trial)) for trial in trials)
        return side_by_side(first, second, self.context, n_busy=len(trials[0][1]))

    def _plan(self, settings: Settings, folds: Sequence[Fold]) -> Run:
        fast = replace(settings, learning_rate=_RATE)
        members = make_members(fast, self.schema, self.context.loss, folds[0].derived)
        run = Run("trying settings", folds, members, _MOST_ROUNDS, _PATIENCE, is_trial=True)
        return replace(run, stops_if_separated=fast.is_automatic)


def _at_rate(settings: Settings, rate: float, n_steps: int) -> Settings:
    """Settings whose final model takes steps of this rate, ``n_steps`` of them to a round."""
    if settings.is_first_format or settings.validation_stride > 1:
        settings = settings.unless_given(learning_rate=rate, validation_stride=n_steps)
        wait = presets.patience(rate, settings.validation_stride)
        return settings.unless_given(early_stopping_rounds=wait)
    n_steps = settings.refit_steps if settings.is_given("refit_steps") else n_steps
    return settings.unless_given(
        learning_rate=rate * n_steps**STEP_POWER,
        refit_steps=n_steps,
        n_estimators=settings.n_estimators // n_steps,
        early_stopping_rounds=math.ceil(presets.patience(rate, n_steps) / n_steps),
    )


def _rounded(rate: float) -> float:
    return float(f"{rate:.2g}")
