"""Parquet and Arrow files, which store their own types."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from tabwise.table import limits
from tabwise.table.formats.base import PLACE, Hints, RawTable, key
from tabwise.table.formats.common.source import Source
from tabwise.table.options import Log, ReadOptions

# About 32 MB of float64 a batch.
BATCH_CELLS = 4_000_000


class ColumnarTable(RawTable):
    unit = "row"
    is_typed = True

    def __init__(self, source: Source, format: str, options: ReadOptions, log: Log) -> None:
        super().__init__(options, log)
        path = source.unpacked_path()
        if format == "parquet":
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        elif source.start(6) == b"ARROW1":
            scan = pl.scan_ipc(path, glob=False, hive_partitioning=False)
        else:
            # The stream form has no index to seek by.
            with path.open("rb") as file:
                scan = pl.read_ipc_stream(file).lazy()
        self.names = scan.collect_schema().names()
        limits.check_columns(len(self.names))
        self._scan = scan.rename({name: key(position) for position, name in enumerate(self.names)})
        self._n_rows = self._scan.select(pl.len()).collect().item()
        self._n_read = 0

    def share_read(self) -> float:
        return self._n_read / max(1, self._n_rows)

    def whole(self, keys: list[str]) -> pl.DataFrame:
        return _numbered(self._scan.select(keys).collect(), 0)

    def batches(self, hints: Hints, keep_empty_rows: bool) -> Iterator[pl.DataFrame]:
        n_rows = max(1, BATCH_CELLS // max(1, len(self.names)))
        start = 0
        for frame in self._scan.collect_batches(chunk_size=n_rows):
            self._n_read = start + frame.height
            yield _numbered(frame, start)
            start += frame.height
        if not start:
            yield _numbered(self._scan.head(0).collect(), 0)


def _numbered(frame: pl.DataFrame, start: int) -> pl.DataFrame:
    return frame.hstack([pl.Series(PLACE, np.arange(start + 1, start + 1 + frame.height))])
