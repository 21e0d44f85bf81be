"""The automatic blend's leaderboard: rows of plain data, which a model file holds as they are."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tabwise.study.blending.auto.scheduler import Entry, Scheduler
from tabwise.validation.metrics import Metric

if TYPE_CHECKING:
    import polars as pl

# "score" is over the same folds for all who have one. "first_fold" also compares the rest.
_COLUMNS = {
    "model": str,
    "score": float,
    "first_fold": float,
    "weight": float,
    "folds": int,
    "seconds": float,
    "note": str,
}

LeaderboardRows = list[list[Any]]


def from_scheduler(scheduler: Scheduler, metric: Metric, seconds: float) -> LeaderboardRows:
    """The blend, then the candidates from the best down."""

    def scores(entry: Entry | None) -> list[float | None]:
        is_running, is_tried = (
            entry is None or entry in scheduler.running,
            entry is None or entry.fits,
        )
        return [
            scheduler.score(metric, scheduler.n_folds, entry) if is_running else None,
            scheduler.score(metric, 1, entry) if is_tried else None,
        ]

    def rank(row: list[Any]) -> list[float]:
        sign = -1 if metric.higher_is_better else 1
        return [np.inf if score is None or score != score else sign * score for score in row[1:3]]

    rows = [
        [
            entry.candidate.name,
            *scores(entry),
            entry.weight,
            min(len(entry.fits), scheduler.n_folds),
            entry.seconds,
            entry.note,
        ]
        for entry in scheduler.entries
    ]
    total = sum(entry.weight for entry in scheduler.running)
    return [
        ["blend", *scores(None), total, scheduler.n_folds, seconds, ""],
        *sorted(rows, key=rank),
    ]


def single_booster(seconds: float) -> LeaderboardRows:
    return [["boost", None, None, 1.0, 0, seconds, "too few rows or groups to compare models"]]


def checked(rows: Any) -> LeaderboardRows:
    for row in rows:
        for (name, kind), cell in zip(_COLUMNS.items(), row, strict=True):
            if type(cell) is not kind and not (cell is None and name in ("score", "first_fold")):
                raise ValueError("its leaderboard is damaged")
    return list(rows)


def to_frame(rows: LeaderboardRows) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame(rows, _COLUMNS, orient="row")
