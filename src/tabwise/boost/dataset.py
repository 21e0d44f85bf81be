"""Checked rows to train on or to score."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from tabwise.table import SparseTable, Table


@dataclass(frozen=True)
class Dataset:
    table: Table | SparseTable
    y: np.ndarray  # Class codes, or numbers by (row, target).
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None  # By (row, output), or with one column for all outputs.
    queries: np.ndarray | None = None
    groups: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    def take(self, rows: np.ndarray) -> Self:
        names = [field.name for field in fields(self)][1:]
        taken = {
            name: getattr(self, name)[rows] for name in names if getattr(self, name) is not None
        }
        return replace(self, table=self.table.take(rows), **taken)

    def canonical(self) -> Self:
        """Without the rows of weight zero, which count nowhere, and with each query together."""
        data = self
        if data.weights is not None and not data.weights.all():
            data = data.take(np.flatnonzero(data.weights))
        if data.queries is not None and (data.queries[1:] < data.queries[:-1]).any():
            data = data.take(np.argsort(data.queries, kind="stable"))
        return data
