"""The steps of a whole fit, in order:

1. Hold rows out (`folds`).
2. On each fold's training rows, derive columns (`level_statistics`, `pairs`) and learn the additive
   start (`tabwise.boost.additive`).
3. Let short runs choose what the settings leave open (`trials`).
4. Boost on the folds until the held-out score stops improving (`tabwise.boost.loop.rounds`).
5. Do step 2 on all rows and boost for as many rounds; or else average the folds' models.

A step whose parameters are off does nothing, so the plain preset is step 4 alone, on all rows.
"""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tabwise.boost.additive.start import Start, learn_start, learn_starts
from tabwise.boost.auto.folds import hold_one_class, hold_out, list_splits, with_cuts, with_repeats
from tabwise.boost.auto.holdout_predictions import SAMPLE_ROWS, Holdout, predict_holdout
from tabwise.boost.auto.level_statistics import (
    MANY_LEVELS,
    place_unseen_levels,
    with_known_statistics,
    with_level_statistics,
)
from tabwise.boost.auto.pairs import choose_pairs, with_pairs
from tabwise.boost.auto.reuse import Prepared
from tabwise.boost.auto.side_by_side import side_by_side
from tabwise.boost.auto.trials import STEP_POWER, Trials, member_settings, with_members
from tabwise.boost.auto.words_and_seasons import seasons_of_time, words_for_trees
from tabwise.boost.binning.bins import TableCuts
from tabwise.boost.data.dataset import Dataset
from tabwise.boost.loop.evaluation import History
from tabwise.boost.loop.fold import Fold
from tabwise.boost.loop.members import make_members, read_monotone
from tabwise.boost.loop.rounds import Context, Outcome, Run, execute
from tabwise.boost.settings import Settings
from tabwise.forest.derived import Derived
from tabwise.forest.model import TreeModel, average_models
from tabwise.table import Schema
from tabwise.validation.folds import ONE_CLASS_HELD

# Of the time that is left under a limit: for the trials, then for a run that a refit follows.
_TRIALS_SHARE, _SEARCH_SHARE = 0.3, 0.42
_ROUNDS_UNWATCHED = 100
# A refit's steps go further than `STEP_POWER` would have them, as more rows bear more fitting.
_REFIT_POWER = 0.76
_LEAST_REFIT = 0.8  # A refit that is cut short of this share of its rounds is no improvement.
# Where the last fold has this many times the first one's rows, the folds go forward in time.
_GROWING_FOLDS = 1.25


@dataclass(frozen=True)
class Trained:
    model: TreeModel
    settings: Settings  # With what the trials chose.
    history: History
    scores: dict[str, float]
    holdout: Holdout | None
    has_all_rows: bool  # Whether the model was trained on the held-out rows too.


@dataclass(frozen=True)
class Pipeline:
    schema: Schema
    context: Context
    earlier: TreeModel | None  # The model that a warm start continues.
    prepared: Prepared  # What earlier fits of a search have learned from the same rows.
    keeps_whole_holdout: bool  # Or else a sample of it will do.
    lists_splits: bool = False  # For a blend, which gets the whole holdout too.

    def run(
        self, as_given: Dataset, data: Dataset, eval_sets: Sequence[Dataset], settings: Settings
    ) -> Trained:
        """``as_given`` has the rows as the user gave them, and ``data`` their canonical form."""
        holds_out = not eval_sets and settings.validation is not None
        learns_from_y = settings.additive_start or len(self._columns_to_summarise(settings))
        marks_repeats = bool(holds_out or learns_from_y) and not settings.is_first_format
        whole = self.prepared.bare.get(
            marks_repeats, lambda: self._whole(data, eval_sets, marks_repeats)
        )
        folds: Sequence[Fold] = []
        if holds_out and not (folds := self._hold_out(as_given, whole.data, settings)):
            settings = settings.unless_given(n_estimators=_ROUNDS_UNWATCHED)
        folds = with_cuts(folds, whole, settings)
        will_refit = bool(folds) and settings.refit
        has_all_rows = will_refit or not folds
        folds, pairs, settings = self._settle(folds or [whole], settings, will_refit)

        outcome, searched = self._search(folds, settings, will_refit)
        holdout = self._predict_holdout(outcome, folds, settings) if folds[0].sets else None
        if holdout is not None and self.lists_splits:
            holdout = replace(holdout, splits=list_splits(folds, as_given, settings))
        model, history = self._model_of_folds(outcome, folds), outcome.history
        del folds  # A large table's copies make room for the refit.
        if will_refit:
            if refitted := self._refit(whole, pairs, settings, outcome):
                model = refitted
            else:  # Time ran out, so the settings and the history must describe the search's model.
                history = _every(settings.validation_stride, history)
                settings, has_all_rows = searched, False
        if settings.category_statistics:
            model = replace(
                model, forest=place_unseen_levels(model.forest, whole, self.context.loss)
            )
        return Trained(model, settings, history, outcome.scores, holdout, has_all_rows)

    def _whole(self, data: Dataset, eval_sets: Sequence[Dataset], marks_repeats: bool) -> Fold:
        sets, n_levels = {f"eval_{i}": d for i, d in enumerate(eval_sets)}, self.schema.n_levels
        cuts = TableCuts(data.table, n_levels, data.share)
        return Fold(with_repeats(data) if marks_repeats else data, n_levels, sets, cuts=cuts)

    def _hold_out(self, as_given: Dataset, data: Dataset, settings: Settings) -> Sequence[Fold]:
        has_classes = self.context.loss.task in ("binary", "multiclass") and data.y.ndim == 1
        folds = hold_out(as_given, data, self.schema, settings, has_classes)
        if not folds:
            data.share.collective.warn("There are too few rows or groups to hold any out.", 6)
        elif has_classes and not settings.is_first_format and hold_one_class(folds):
            asked = settings.is_given("validation", "validation_repeats", "early_stopping_rounds")
            is_kept = asked or self.keeps_whole_holdout
            outcome = "Their score flatters the model." if is_kept else "None are held out."
            data.share.collective.warn(f"{ONE_CLASS_HELD} {outcome}", 6)
            return folds if is_kept else []
        return folds

    def _settle(
        self, bare: Sequence[Fold], settings: Settings, will_refit: bool
    ) -> tuple[Sequence[Fold], Derived, Settings]:
        """Choose the pairs of columns and the open parameters, and get the folds ready."""
        if self.earlier is not None:
            return self._prepare(bare, settings, Derived()), Derived(), settings
        context = replace(self.context, deadline=self.context.deadline.share(_TRIALS_SHARE))
        pairs, choose = Derived(), partial(choose_pairs, bare[0], self.schema, settings)
        if settings.column_pairs and context.may_go_side_by_side and _wants_start(settings):
            pairs, bare = side_by_side(choose, partial(self._with_starts, bare, settings), context)
        elif settings.column_pairs:
            pairs = choose(context)
        if bare[0].sets and (
            settings.ensemble is True or (settings.pilot_runs and not settings.ensemble)
        ):
            return self._try_settings(bare, pairs, settings, context, will_refit)
        if settings.ensemble is True:
            members = member_settings(settings, bare[0].data.n_rows)
            settings = with_members(settings, [(0.5, each) for each in members])
        return self._prepare(bare, settings, pairs), pairs, settings

    def _try_settings(
        self,
        bare: Sequence[Fold],
        pairs: Derived,
        settings: Settings,
        context: Context,
        will_refit: bool,
    ) -> tuple[Sequence[Fold], Derived, Settings]:
        n_rows = bare[0].data.n_rows
        first = member_settings(settings, n_rows)[0] if settings.ensemble else settings
        folds = self._prepare(bare, settings, Derived(), first.additive_start)
        trials = Trials(folds, self.schema, first, context)
        if settings.is_given("column_pairs") or not settings.pilot_runs:
            trials.folds = [with_pairs(f, pairs, context.loss, first.random_state) for f in folds]
        else:
            pairs = trials.choose_columns(pairs)
        # A choice between shapes on few rows is mostly noise, and the ensemble has two already.
        if settings.pilot_runs and (trials.is_large or not settings.ensemble):
            trials.choose_shape()
        members = trials.alone()
        needs_start = bool(self.schema.vocabularies) or settings.time_column is not None
        if settings.ensemble and (needs_start or not context.deadline.has_passed):
            shaped = replace(trials.settings, additive_start=settings.additive_start)
            if settings.additive_start:
                trials.folds = self._with_starts(trials.folds, settings, context)
            members = trials.weigh_against(member_settings(shaped, n_rows)[1])
        if settings.pilot_runs:
            deadline = self.context.deadline.share(_SEARCH_SHARE)
            chosen = with_members(settings, trials.choose_rates(members, deadline, will_refit))
        else:
            chosen = with_members(settings, [(weight, own) for weight, own, _ in members])
        if len(self._columns_to_summarise(chosen)) == len(self._columns_to_summarise(settings)):
            return trials.folds, pairs, chosen
        # A member was dropped, and with it the columns that it alone needed.
        started = [a.with_start(b.start) for a, b in zip(bare, trials.folds, strict=True)]
        return self._prepare(started, chosen, pairs), pairs, chosen

    def _prepare(
        self, folds: Sequence[Fold], settings: Settings, pairs: Derived, with_start: bool = True
    ) -> Sequence[Fold]:
        """Learn each fold's additive start, and derive its columns."""
        if with_start and _wants_start(settings) and self.earlier is None:
            folds = self._with_starts(folds, settings, self.context)
        return [self._with_derived(fold, settings, pairs) for fold in folds]

    def _with_derived(self, fold: Fold, settings: Settings, pairs: Derived) -> Fold:
        loss, seed = self.context.loss, settings.random_state
        if self.earlier is not None:
            start = Start(self.earlier.forest.base_score, self.earlier.additive)
            return with_known_statistics(fold.with_start(start), self.earlier.derived, loss, seed)
        summarised = self._columns_to_summarise(settings)
        fixed = words_for_trees(self.schema) + seasons_of_time(self.schema, settings)

        def extend() -> Fold:
            extended = with_level_statistics(fold, summarised, loss, seed).with_columns(fixed)
            return with_pairs(extended, pairs, loss, seed)

        key = pickle.dumps((fold.data.repeats is None, summarised, fixed + pairs, seed))
        return self.prepared.extended.get(key, extend).with_start(fold.start)

    def _with_starts(
        self, folds: Sequence[Fold], settings: Settings, context: Context
    ) -> Sequence[Fold]:
        if folds[0].start is not None:
            return folds
        monotone = read_monotone(settings, self.schema)
        position = None
        if settings.time_column is not None:
            position = self.schema.position(settings.time_column, "time_column")
        learn = partial(
            learn_start,
            schema=self.schema,
            loss=context.loss,
            monotone=monotone,
            time_position=position,
            deadline=context.deadline,
        )
        rows = [fold.data for fold in folds]
        starts = self.prepared.starts.get(
            pickle.dumps((rows[0].repeats is None, monotone, position)),
            lambda: learn_starts(rows, learn, context.loss, context.runtime.n_threads),
            may_keep=lambda: not context.deadline.has_passed,  # Or it may have been cut short.
        )
        context.runtime.stopwatch.lap("additive start")
        return [fold.with_start(start) for fold, start in zip(folds, starts, strict=True)]

    def _columns_to_summarise(self, settings: Settings) -> np.ndarray:
        is_wanted = any(own.category_statistics for _, own in settings.members())
        return np.flatnonzero((self.schema.n_levels > MANY_LEVELS) & is_wanted)

    def _search(
        self, folds: Sequence[Fold], settings: Settings, will_refit: bool
    ) -> tuple[Outcome, Settings]:
        """The main run, and the settings that would make its own models the final ones."""
        context, stride = self.context, 1
        if will_refit:
            context = replace(context, deadline=context.deadline.share(_SEARCH_SHARE))
            stride = 1 if self.earlier else settings.validation_stride
        own = replace(
            _scale_rates(settings, stride**STEP_POWER), validation_stride=1, refit_steps=1
        )
        run = replace(
            self._plan("boosting", folds, own, settings.n_estimators),
            patience=settings.early_stopping_rounds if folds[0].sets else 0,
            stops_if_separated=settings.is_automatic,
            on_round=context.runtime.on_round,
            stride=stride,
        )
        return execute(run, context), own

    def _refit(
        self, whole: Fold, pairs: Derived, settings: Settings, search: Outcome
    ) -> TreeModel | None:
        folds = self._prepare([whole], settings, pairs)
        n_steps = 1 if self.earlier else settings.refit_steps
        slower = _scale_rates(settings, n_steps**-_REFIT_POWER)
        run = self._plan("refitting", folds, slower, search.n_rounds)
        model = execute(replace(run, steps_per_round=n_steps), self.context).models[0]
        return model if model.forest.n_rounds >= _LEAST_REFIT * search.n_rounds else None

    def _plan(self, name: str, folds: Sequence[Fold], settings: Settings, n_rounds: int) -> Run:
        members = make_members(settings, self.schema, self.context.loss, folds[0].derived)
        start = self.earlier.forest if self.earlier else None
        return Run(name, folds, members, n_rounds, start=start)

    def _model_of_folds(self, outcome: Outcome, folds: Sequence[Fold]) -> TreeModel:
        """The average of the folds' models; but the last alone where it has seen much more, or
        where all share the trees of a warm start."""
        models = outcome.models
        if self.earlier or folds[-1].data.n_rows > _GROWING_FOLDS * folds[0].data.n_rows:
            return models[-1]
        return average_models(models, [1 / len(models)] * len(models))

    def _predict_holdout(
        self, outcome: Outcome, folds: Sequence[Fold], settings: Settings
    ) -> Holdout | None:
        task, n_threads = self.context.loss.task, self.context.runtime.n_threads
        if task == "ranking":
            return None
        most_rows = np.inf if self.keeps_whole_holdout or self.lists_splits else SAMPLE_ROWS
        return predict_holdout(
            outcome.models,
            folds,
            self.schema,
            settings.time_column,
            most_rows,
            task == "regression",
            n_threads,
        )


def _wants_start(settings: Settings) -> bool:
    return any(own.additive_start for _, own in settings.members())


def _scale_rates(settings: Settings, factor: float) -> Settings:
    ensemble = settings.ensemble
    if not isinstance(ensemble, bool):
        rates = (own.learning_rate * factor for _, own in settings.members())
        ensemble = [
            {**own, "learning_rate": rate} for own, rate in zip(ensemble, rates, strict=True)
        ]
    return replace(settings, learning_rate=settings.learning_rate * factor, ensemble=ensemble)


def _every(stride: int, history: History) -> History:
    """The scores at the end of each stride, which are those of the run's own rounds."""
    return {
        name: {
            metric: curve[stride - 1 : -1 : stride] + curve[-1:] for metric, curve in own.items()
        }
        for name, own in history.items()
    }
