"""One run of boosting: add rounds until there are enough, or they stop helping."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tabwise.boost.assembly import first_rounds
from tabwise.boost.booster import Booster
from tabwise.boost.checkpoint import Checkpoint, Progress
from tabwise.boost.dataset import Dataset
from tabwise.boost.losses import Loss
from tabwise.boost.monitor import History, Monitor
from tabwise.boost.settings import Settings
from tabwise.boost.timing import Stopwatch
from tabwise.forest.forest import Forest
from tabwise.jit import Team
from tabwise.metrics import Metric
from tabwise.progress import progress_bar
from tabwise.table import SparseTable

# A further thread needs about this many cells of the table to earn its barriers.
_CELLS_PER_THREAD = 20_000

Scores = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Context:
    """What all runs of one fit share."""

    loss: Loss
    metrics: Sequence[Metric]
    n_threads: int
    verbose: int | None
    checkpoint: Checkpoint
    stopwatch: Stopwatch


@dataclass(frozen=True)
class Run:
    name: str
    data: Dataset
    n_levels: np.ndarray
    settings: Settings
    n_rounds: int  # In all, with those of `start`.
    sets: Mapping[str, Dataset] = field(default_factory=dict)
    patience: int = 0
    start: Forest | None = None
    on_round: Callable[[int, Scores], bool] | None = None  # Returns True to stop.


@dataclass(frozen=True)
class Outcome:
    forest: Forest  # With early stopping, up to the best round.
    history: History
    scores: dict[str, float]  # Of that forest, on the last set.
    was_stopped: bool


def execute(run: Run, context: Context) -> Outcome:
    progress = context.checkpoint.runs.get(run.name)
    history = progress.history if progress else {}
    monitor = Monitor(run.sets, context.metrics, context.loss, history)
    if progress is None or progress.scores is not None:
        with Team(_count_useful_threads(run.data, context.n_threads)) as team:
            progress = _boost(run, context, monitor, progress, team)
        context.checkpoint.note(run.name, progress)
    n_added = monitor.n_best if run.patience else monitor.n_scored
    forest = progress.forest
    if run.patience:
        forest = first_rounds(forest, n_added + (run.start.n_rounds if run.start else 0))
    context.stopwatch.lap("finishing")
    return Outcome(forest, monitor.history, monitor.scores_after(n_added), progress.was_stopped)


def _boost(
    run: Run, context: Context, monitor: Monitor, resumed: Progress | None, team: Team
) -> Progress:
    tables = [data.table for data in run.sets.values()]
    start = resumed.forest if resumed else run.start
    booster = Booster(
        run.data, tables, run.n_levels, context.loss, run.settings, team, context.stopwatch, start
    )
    if resumed:
        booster.scores[:] = resumed.scores
    total = None if run.patience else run.n_rounds - booster.n_rounds
    was_stopped = False
    with progress_bar(run.name.capitalize(), total, context.verbose) as bar:
        while booster.n_rounds < run.n_rounds and not was_stopped:
            if 0 < run.patience <= monitor.n_scored - monitor.n_best:
                break
            booster.add_round()
            scores = monitor.record(booster.watched_scores)
            bar.advance(_describe(scores))
            was_stopped = run.on_round is not None and run.on_round(booster.n_rounds, scores)
            if context.checkpoint.is_due and not was_stopped:
                so_far = Progress(booster.forest(), monitor.history, booster.scores)
                context.checkpoint.note(run.name, so_far)
            context.stopwatch.lap("validation")
    return Progress(booster.forest(), monitor.history, was_stopped=was_stopped)


def _count_useful_threads(data: Dataset, n_threads: int) -> int:
    table = data.table
    n_cells = table.matrix.nnz if isinstance(table, SparseTable) else table.n_rows * table.n_columns
    return max(1, min(n_threads, n_cells // _CELLS_PER_THREAD))


def _describe(scores: Scores) -> str:
    if not scores:
        return ""
    metric, value = next(iter(list(scores.values())[-1].items()))
    return f"{metric} {value:.5g}"
