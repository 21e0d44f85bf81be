"""On a small table, train once more on all rows, for the epochs that the holdout chose.

A tenth of such a table is too few rows to tell the best epoch by, and more cannot be spared for
good. So a quarter is held out at first, and given back here.
"""

import time
from dataclasses import replace

from tabwise.neural.model import Model
from tabwise.neural.settings import Settings
from tabwise.neural.tasks import Task
from tabwise.neural.training import initialization
from tabwise.neural.training.datasets import MIN_ROWS_FOR_HOLDOUT, Dataset, split
from tabwise.neural.training.loop import Scorer, TrainingLoop
from tabwise.neural.training.stopping import Stopping
from tabwise.table import Schema

HOLDOUT_BEFORE_REFIT = 0.25
_MOST_ROWS = 2_000  # From here, a tenth of the rows gives a steady curve and is little to lose.


def is_worth_it(data: Dataset, settings: Settings) -> bool:
    """Never where the user has said how to hold rows out or when to stop."""
    chosen = settings.validation, settings.time_column, settings.patience, settings.max_epochs
    is_small = MIN_ROWS_FOR_HOLDOUT <= len(data.weighted_rows()) < _MOST_ROWS
    return is_small and settings.averages_weights and all(each is None for each in chosen)


def on_all_rows(
    data: Dataset, schema: Schema, task: Task, settings: Settings, n_epochs: int, deadline: float
) -> Model | None:
    """None if the time limit cuts it short."""
    settings = replace(settings, validation=0)
    rows, _ = split(
        data, settings, has_eval_set=False, needs_holdout=False, groups=None, times=None
    )
    start = initialization.start(rows, schema, task, settings, deadline)
    if start is None:
        return None
    history = TrainingLoop(
        iteration=start.iteration,
        scorer=Scorer(start.model, {}, []),
        max_iterations=n_epochs,
        stopping=Stopping(patience=0),
        deadline=deadline,
        seed=settings.seed,
        checkpoint=None,
        on_iteration=lambda history, scores: False,
        verbose=settings.verbose,
    ).run()
    return start.model if history.best == n_epochs and time.monotonic() < deadline else None
