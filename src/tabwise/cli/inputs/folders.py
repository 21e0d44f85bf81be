"""The features in a folder that is too large to hold: read for each pass, or by a cluster."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tabwise.cli.inputs.rows import feature_values, pass_on_remarks
from tabwise.cluster import Partitioned
from tabwise.table.files.column_reader import Request
from tabwise.table.files.dense import Batch, DenseFile, Verdict
from tabwise.table.files.folders import JoinedTable
from tabwise.table.streams import Stream


@dataclass(frozen=True)
class FolderFeatures:
    """Stands for the frame of features in `Rows`."""

    table: JoinedTable
    requests: list[Request]
    verdict: Verdict
    # Where each run of the places to read starts and stops. Rows without a target leave gaps.
    bounds: np.ndarray

    @classmethod
    def at(
        cls, table: JoinedTable, requests: list[Request], verdict: Verdict, places: np.ndarray
    ) -> "FolderFeatures":
        return cls(table, requests, verdict, _run_bounds(places))

    @property
    def shape(self) -> tuple[int, int]:
        return int(np.sum(self.bounds[1::2] - self.bounds[::2])), len(self.requests) - len(
            self.verdict.padding
        )

    def __getitem__(self, rows: np.ndarray) -> "FolderFeatures":
        """The files' order cannot change, so ``rows`` must ascend."""
        places = np.concatenate([np.arange(*run) for run in self.bounds.reshape(-1, 2)])
        return replace(self, bounds=_run_bounds(places[rows]))

    def batches(self) -> Iterator[tuple[Batch, pl.DataFrame]]:
        """Each batch as it was read, and the features of its wanted rows."""
        for batch in DenseFile(self.table).stream_judged(self.requests, self.verdict):
            frame = pl.DataFrame(list(map(feature_values, batch.readers, batch.columns)))
            is_wanted = self.bounds.searchsorted(batch.places.to_numpy(), "right") % 2 == 1
            yield batch, frame if is_wanted.all() else frame.filter(is_wanted)

    def frames(self) -> Iterator[pl.DataFrame]:
        yield from (frame for _, frame in self.batches())
        pass_on_remarks(self.table.log, self.table.spelled)

    def read_file(self, number: int) -> pl.DataFrame:
        table = copy.copy(self.table)
        table.numbers = [number]
        frames = [frame for _, frame in replace(self, table=table).batches()]
        return pl.concat([f for f in frames if f.height] or frames[:1], how="vertical_relaxed")


def _run_bounds(places: np.ndarray) -> np.ndarray:
    breaks = np.flatnonzero(np.diff(places) != 1)
    firsts, lasts = np.r_[places[:1], places[breaks + 1]], np.r_[places[breaks], places[-1:]]
    return np.stack([firsts, lasts + 1], axis=1).ravel()


def training_table(X: Any, client: Any) -> Any:
    """What `fit` gets. A cluster's workers each read some files, or are sent some of the rows."""
    if client is None:
        return Stream(X.frames) if isinstance(X, FolderFeatures) else X
    if not isinstance(X, FolderFeatures):
        bounds = np.linspace(0, X.shape[0], max(1, len(client.nthreads())) + 1).astype(int).tolist()
        return Partitioned([X[start:stop] for start, stop in pairwise(bounds)])
    from dask import delayed

    if set(X.verdict.kinds) != {"text"}:  # Doubts about cells must be raised where the user is.
        for _ in X.frames():
            pass
    table = copy.copy(X.table)
    table.paths = [path.absolute() for path in table.paths]  # Workers start in other folders.
    shared = delayed(replace(X, table=table), traverse=False, pure=False)
    read = delayed(FolderFeatures.read_file, pure=False)
    return Partitioned([read(shared, number) for number in range(len(X.table.paths))])
