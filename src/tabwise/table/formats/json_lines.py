"""JSON Lines, or one JSON array of objects. Values become text, and then share the rules for CSV.

Polars parses blocks of flat objects. Anything else (nested objects, Python's NaN, a fault whose
line must be named) goes through the json module. Keys can first appear on any line, so the file
is read once for its names and again for its rows.
"""

import codecs
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from tabwise.table import limits
from tabwise.table.formats.base import PLACE, Hints, RawTable, key
from tabwise.table.formats.common.decoding import Text
from tabwise.table.options import Log, ReadError, ReadOptions, quoted

BLOCK_BYTES = 8 << 20
# Rows that each bring their own keys fill a rectangle far larger than their text.
_MOST_CELLS_PER_BYTE = 20
_FEW_CELLS = 10_000_000
_PROBED_LINES = 200

_Part = tuple[pl.DataFrame, pl.Series]


class JsonTable(RawTable):
    def __init__(self, text: Text, options: ReadOptions, log: Log) -> None:
        super().__init__(options, log)
        self._text = text
        self._is_array = text.start().lstrip().startswith(b"[")
        if self._is_array:
            self.unit = "row"
        names: dict[str, None] = {}
        self._only_part: _Part | None = None
        for count, part in enumerate(self._parts()):
            names.update(dict.fromkeys(part[0].columns))
            limits.check_columns(len(names))
            self._only_part = None if count else part
        if not names:
            raise ReadError("it is empty.")
        self._keys = list(names)
        self.set_names(self._keys)

    def share_read(self) -> float:
        return self._text.source.share_read()

    def holds_text(self, position: int) -> bool:
        return False  # JSON's own numbers and its strings are not told apart.

    def batches(self, hints: Hints, keep_empty_rows: bool) -> Iterator[pl.DataFrame]:
        for frame, places in [self._only_part] if self._only_part else self._parts():
            present = frame.to_dict()
            absent = pl.repeat(None, len(places), dtype=pl.String, eager=True)
            columns = [present.get(name, absent).alias(key(p)) for p, name in enumerate(self._keys)]
            yield pl.DataFrame([*columns, places])

    def _parts(self) -> Iterator[_Part]:
        if self._is_array:
            data = b"".join(self._text.chunks(BLOCK_BYTES)).removeprefix(codecs.BOM_UTF8)
            rows = _parse(data.decode(), 1)
            yield self._from_objects(enumerate(rows, 1), len(data))
            return
        for block, first_line in self._text.blocks(BLOCK_BYTES):
            if not block.isspace():
                yield _read_flat(block, first_line) or self._read_exactly(block, first_line)

    def _read_exactly(self, block: bytes, first_line: int) -> _Part:
        lines = enumerate(block.decode().split("\n"), first_line)
        rows = ((number, _parse(line, number)) for number, line in lines if line.strip())
        return self._from_objects(rows, len(block))

    def _from_objects(self, rows: Iterable[tuple[int, Any]], n_bytes: int) -> _Part:
        columns: dict[str, dict[int, str]] = {}
        places: list[int] = []
        for place, row in rows:
            if not isinstance(row, dict):
                raise ReadError(f"{self.unit} {place} is not an object: {quoted(row)}.")
            try:
                values = list(_flatten(row, ""))
            except RecursionError:  # From Python 3.12 on, the json module goes deeper than we can.
                raise ReadError(f"{self.unit} {place} is nested too deeply.") from None
            for name, value in values:
                cells = columns.setdefault(name, {})
                if value is not None:
                    cells[len(places)] = value
            places.append(place)
            if len(columns) * len(places) > max(_FEW_CELLS, _MOST_CELLS_PER_BYTE * n_bytes):
                raise ReadError(
                    f"by {self.unit} {place} it has {len(columns):,} different keys, nearly all "
                    "absent from each row. Use the LibSVM format for sparse data."
                )
        frame = pl.DataFrame(
            {name: list(map(cells.get, range(len(places)))) for name, cells in columns.items()},
            schema=dict.fromkeys(columns, pl.String),
        )
        return frame, pl.Series(PLACE, places, pl.Int64)


def _read_flat(block: bytes, first_line: int) -> _Part | None:
    n_lines = block.count(b"\n")
    if not block.startswith(b"{") or block.count(b"{") != n_lines or not _share_keys(block):
        return None
    try:
        frame = pl.read_ndjson(block, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        return None
    if frame.height != n_lines or any(dtype.is_nested() for dtype in frame.dtypes):
        return None
    text = pl.DataFrame(column.alias("").cast(pl.String).alias(column.name) for column in frame)
    return text, pl.Series(PLACE, np.arange(first_line, first_line + n_lines))


def _share_keys(block: bytes) -> bool:
    """Whether the first lines mostly repeat their keys, as the rows of a table do."""
    try:
        rows = [json.loads(line) for line in block.split(b"\n", _PROBED_LINES)[:-1]]
    except (ValueError, RecursionError):
        return False
    return all(isinstance(row, dict) for row in rows) and (
        len(set().union(*rows)) <= _MOST_CELLS_PER_BYTE * max(map(len, rows))
    )


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise ReadError(
            f"line {line} is not valid JSON ({error.msg} at character {error.colno}). A file "
            "must hold one object on each line, or one array of objects."
        ) from None
    except (ValueError, RecursionError):
        raise ReadError(f"line {first_line} is nested too deeply, or has a huge number.") from None


def _flatten(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, str | None]]:
    """{"a": {"b": 1}} gives the column a.b. A list stays in one cell, as its JSON text."""
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        elif value is None:
            yield _encodable(prefix + name), None
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield _encodable(prefix + name), _encodable(text)


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()
