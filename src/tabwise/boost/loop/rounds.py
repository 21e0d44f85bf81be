"""One run of boosting: add rounds until there are enough, or they stop helping."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tabwise.boost.data.dataset import Dataset
from tabwise.boost.loop.booster import Beginning, Booster, Member, Rounds
from tabwise.boost.loop.checkpoint import Checkpoint, Progress
from tabwise.boost.loop.evaluation import History, Monitor, Scores
from tabwise.boost.loop.fold import Fold
from tabwise.boost.loop.runtime import Runtime
from tabwise.boost.objectives.losses import Loss
from tabwise.forest.additive import Additive
from tabwise.forest.editing import first_rounds
from tabwise.forest.forest import Forest
from tabwise.forest.model import TreeModel, average_models
from tabwise.jit import Team
from tabwise.support.clock import Deadline
from tabwise.table import SparseTable
from tabwise.validation.metrics import Metric

# A further thread needs about this many cells of the table to earn its share of the work.
_CELLS_PER_THREAD = 20_000


@dataclass(frozen=True)
class Context:
    """What the runs of one fit share."""

    loss: Loss
    metrics: Sequence[Metric]
    verbose: int | None
    checkpoint: Checkpoint
    deadline: Deadline
    runtime: Runtime
    may_go_side_by_side: bool = False  # See `tabwise.boost.auto.side_by_side`.


@dataclass(frozen=True)
class Run:
    """Every member grows on every fold. All advance together, and stop on the held-out score of
    the members' weighted average."""

    name: str
    folds: Sequence[Fold]
    members: Sequence[Member]
    n_rounds: int  # In all, with those of `start`.
    patience: int = 0
    stops_if_separated: bool = False  # Besides when patience runs out.
    start: Forest | None = None  # To go on from. There is then one member.
    on_round: Callable[[int, Scores], bool] | None = None  # Returns True to stop.
    is_trial: bool = False
    steps_per_round: int = 1
    stride: int = 1  # The rounds that each of the forest's stands for, in all other counts.


@dataclass(frozen=True)
class Outcome:
    models: Sequence[TreeModel]  # For each fold. With early stopping, up to the best round.
    n_rounds: int  # That they stand for.
    history: History
    scores: dict[str, float]  # Of those models, on the last set.
    loss: float  # The best deciding score, negated if higher is better.
    seconds_per_round: float
    was_cut: bool  # By the deadline.


def execute(run: Run, context: Context) -> Outcome:
    started, progress = time.perf_counter(), context.checkpoint.begin_run(run.folds[0].n_features)
    monitor = Monitor(
        run.folds, context.metrics, context.loss, progress.history if progress else {}
    )
    if progress is None or progress.scores is not None:
        n_threads = context.runtime.n_threads
        with (
            Team(_count_useful_threads(run.folds[0].data, n_threads)) as team,
            Team(min(n_threads, len(run.folds) * len(run.members))) as abreast,
        ):
            progress = _boost(run, context, monitor, progress, team, abreast)
        context.checkpoint.note(progress)
    forests, best = progress.forests, monitor.best
    pace = (
        context.deadline.collective.agree(lambda: time.perf_counter() - started)
        / forests[0].n_rounds
    )
    n_added = best.n_best if run.patience else best.n_scored
    if run.patience:
        n_kept = math.ceil(n_added / run.stride) + (run.start.n_rounds if run.start else 0)
        forests = [first_rounds(forest, n_kept) for forest in forests]
    n_rounds = n_added if run.stride > 1 else forests[0].n_rounds
    models = _models_of_folds(run, forests)
    context.runtime.stopwatch.lap("finishing")
    scores, was_cut = monitor.scores_after(n_added), context.deadline.has_passed
    return Outcome(models, n_rounds, monitor.reported(), scores, best.loss, pace, was_cut)


def _boost(
    run: Run,
    context: Context,
    monitor: Monitor,
    resumed: Progress | None,
    team: Team,
    abreast: Team,
) -> Progress:
    """``team`` shares out the rows of one tree, and ``abreast`` whole trees of a small table."""
    runtime = context.runtime
    by_fold = [
        [
            Booster(
                fold,
                member,
                _beginning(run, fold, k, context.loss, resumed),
                context.loss,
                runtime.make_builder,
                team,
                abreast.size,
                runtime.stopwatch,
            )
            for k, member in enumerate(run.members)
        ]
        for fold in run.folds
    ]
    boosters = [booster for of_fold in by_fold for booster in of_fold]
    rounds = Rounds(boosters, abreast)
    n_done, was_stopped = boosters[0].n_rounds * run.stride, False
    total = None if run.patience else run.n_rounds - n_done
    # A trial's bar shows only if the trial is long, and then leaves no trace.
    verbose = None if run.is_trial and context.verbose else context.verbose
    with runtime.progress_bar(run.name.capitalize(), total, verbose) as bar:
        while n_done < run.n_rounds:
            rounds.add_one()
            runtime.stopwatch.lap("growing")
            watched = [_average_scores(of_fold, run.members) for of_fold in by_fold]
            stride = min(run.stride, run.n_rounds - n_done)
            for scores in monitor.record(watched, stride, abreast if rounds.go_abreast else team):
                n_done += 1
                bar.advance(_describe(scores))
                if was_stopped := run.on_round is not None and run.on_round(n_done, scores):
                    break
            is_done = monitor.best.is_stale(run.patience, run.stops_if_separated)
            if was_stopped or is_done or context.deadline.has_passed:
                break
            # Several folds are for small tables, whose runs are too short to need saving halfway.
            if context.checkpoint.is_due and len(by_fold) == 1:
                kept = [booster.training_scores() for booster in boosters]
                forests = [booster.forest() for booster in boosters]
                context.checkpoint.note(Progress(forests, monitor.history, kept))
            runtime.stopwatch.lap("validation")
    return Progress([booster.forest() for booster in boosters], monitor.history)


def _beginning(run: Run, fold: Fold, k: int, loss: Loss, resumed: Progress | None) -> Beginning:
    """Where member ``k`` begins. Only a run of one fold is ever resumed halfway."""
    n_earlier = run.start.n_rounds if run.start else 0
    if resumed:
        return Beginning(
            resumed.forests[k], n_earlier, resumed.scores[k] if resumed.scores else None
        )
    forest = run.start or run.members[k].first_forest(fold, loss, run.steps_per_round)
    return Beginning(forest, n_earlier)


def _average_scores(boosters: Sequence[Booster], members: Sequence[Member]) -> Sequence[np.ndarray]:
    """The members' weighted raw scores on each of a fold's sets."""
    if len(boosters) == 1:
        return boosters[0].watched_scores()
    by_set = zip(*(booster.watched_scores() for booster in boosters), strict=True)
    return [
        np.add.reduce([member.weight * own for member, own in zip(members, scores, strict=True)])
        for scores in by_set
    ]


def _models_of_folds(run: Run, forests: Sequence[Forest]) -> list[TreeModel]:
    """A checkpoint of the first format has only the first fold's forest."""
    models, weights = [], [member.weight for member in run.members]
    for fold, first in zip(run.folds, range(0, len(forests), len(weights)), strict=False):
        pairs = zip(run.members, forests[first:], strict=False)
        own = [TreeModel(forest, fold.derived, _additive(run, fold, m)) for m, forest in pairs]
        models.append(average_models(own, weights))
    return models


def _additive(run: Run, fold: Fold, member: Member) -> Additive:
    """The member's start, with gains that compare with its trees'.

    A split's gain is that of a full step, of which the rate r realises only r * (2 - r). The start
    realises all of its gain, so trees would have recorded that many times more for the same fit.
    """
    additive, rate = member.additive(fold), min(member.trees.learning_rate, 1.0)
    return additive if run.start else additive.scaled(1.0, gains=1 / (rate * (2 - rate)))


def _count_useful_threads(data: Dataset, n_threads: int) -> int:
    table = data.table
    n_cells = table.matrix.nnz if isinstance(table, SparseTable) else table.n_rows * table.n_columns
    return max(1, min(n_threads, n_cells // _CELLS_PER_THREAD))


def _describe(scores: Scores) -> str:
    if not scores:
        return ""
    metric, value = next(iter(list(scores.values())[-1].items()))
    return f"{metric} {value:.5g}"
