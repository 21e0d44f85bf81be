"""Typed columns from a raw table: all at once to train on, or in batches to predict.

Reading everything as text first would be simplest, and slow. So a column whose first batch holds
only plain numbers is handed to the parser as a number from then on. If a later batch proves that
wrong, the column is fetched again as text at the end.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from tabwise.table.cells import numbers, strings
from tabwise.table.cells.numbers import CODE, cast_plain
from tabwise.table.cells.reader import NOUNS
from tabwise.table.files.column_reader import JUDGED, ColumnReader, Request
from tabwise.table.files.conventions import Conventions
from tabwise.table.formats.base import PLACE, Hints, RawTable, key
from tabwise.table.names import NameIndex
from tabwise.table.spelling import Spelling

_CELLS = "cells"
_MOST_SAMPLED = 8_000
_MOST_SPELLINGS = 100  # A column with more is not one of truths.


@dataclass(frozen=True)
class Batch:
    """A column for each request, and the line or row of the file that each row came from."""

    columns: list[pl.Series]
    places: pl.Series
    readers: list[ColumnReader]

    def is_padding(self, index: int) -> bool:
        """Whether a column has no name and no values, as when every line ends in a separator."""
        reader = self.readers[index]
        return reader.request.position in reader.table.unnamed and not self.columns[index].count()

    def spellings(self) -> dict[str, Spelling]:
        pairs = zip(self.readers, self.columns, strict=True)
        return {reader.name: reader.spelling(values) for reader, values in pairs}


@dataclass(frozen=True)
class Verdict:
    """How to read a table's batches so that they all agree."""

    kinds: list[str]  # For each request.
    hints: dict[str, pl.DataType]
    spellings: dict[str, Spelling]
    missing_words: set[str]
    padding: set[int]  # The positions of columns with no name and no values, which are left out.


class DenseFile:
    def __init__(self, table: RawTable) -> None:
        self.table = table
        self.names, self.unit, self.is_typed = table.names, table.unit, table.is_typed
        self.options, self.log, self.share_read = table.options, table.log, table.share_read
        self.index = NameIndex(table.names)

    def _readers(self, requests: Sequence[Request], missing_words: set[str]) -> list[ColumnReader]:
        conventions = Conventions(self.table, missing_words)
        return [ColumnReader(request, conventions) for request in requests]

    def _stream(
        self, readers: list[ColumnReader], hints: Hints, keep_empty_rows: bool
    ) -> Iterator[Batch]:
        for frame in self.table.batches(hints, keep_empty_rows):
            cells, places = frame.to_dict(), frame[PLACE]
            columns = [r.read(cells[key(r.request.position)], places) for r in readers]
            yield Batch(columns, places, readers)

    def stream(self, requests: Sequence[Request], keep_empty_rows: bool) -> Iterator[Batch]:
        """Read columns whose kinds are known, in bounded memory."""
        return self._stream(self._readers(requests, set()), {}, keep_empty_rows)

    def judge(self, requests: Sequence[Request]) -> Verdict:
        """Judge columns from cells all through the table, in bounded memory."""
        hints, spellings, padding, missing_words = {}, {}, set(), set[str]()
        readers = self._readers(requests, missing_words)
        evidence = {key(request.position): _Evidence() for request in requests}
        for frame in () if self.is_typed else self.table.batches({}, keep_empty_rows=False):
            cells = frame.to_dict()
            for column, found in evidence.items():
                found.add(cells[column], cells[PLACE])
        for reader in readers:
            column = key(reader.request.position)
            sample, places = evidence[column].cells_and_places()
            if reader.request.position in self.table.unnamed and not len(sample):
                padding.add(reader.request.position)
            reader.settle_kind(sample, places)
            if reader.kind in NOUNS:
                spellings[reader.name] = reader.spelling(reader.read(sample, places))
            if reader.kind == "number" and len(sample) and not self.options.missing:
                plain = cast_plain(sample)
                if not plain.has_nulls() and not reader.points_are_in_doubt(sample):
                    hints[column] = plain.dtype
        return Verdict([r.kind for r in readers], hints, spellings, missing_words, padding)

    def stream_judged(self, requests: Sequence[Request], verdict: Verdict) -> Iterator[Batch]:
        readers = self._readers(requests, verdict.missing_words)
        for reader, kind in zip(readers, verdict.kinds, strict=True):
            reader.kind = kind
            reader.found = verdict.spellings.get(reader.name, Spelling()).to_json()
        readers = [r for r in readers if r.request.position not in verdict.padding]
        return self._stream(readers, verdict.hints, keep_empty_rows=False)

    def read(self, requests: Sequence[Request]) -> Batch:
        readers = self._readers(requests, set())
        if self.is_typed:
            frame = self.table.whole(list({key(request.position): 0 for request in requests}))
        else:
            frame = _Gatherer(self.table, readers).gather()
        by_key, places = frame.to_dict(), frame[PLACE]
        del frame
        columns = [by_key[key(request.position)] for request in requests]
        del by_key
        for reader, cells in zip(readers, columns, strict=True):
            reader.settle_kind(cells, places)
        # Categories go last: by then the other columns have shown how the file spells missing.
        for index in sorted(range(len(readers)), key=lambda i: readers[i].kind == "category"):
            columns[index] = readers[index].read(columns[index], places)
        return Batch(columns, places, readers)


class _Evidence:
    """An even sample of a column's cells, and those of which one alone can change its kind."""

    def __init__(self) -> None:
        self._sample = pl.DataFrame(schema={_CELLS: pl.String, PLACE: pl.Int64})
        self._spellings = self._code = self._sample
        self._stride, self._n_filled = 1, 0

    def add(self, cells: pl.Series, places: pl.Series) -> None:
        filled = pl.DataFrame({_CELLS: cells.cast(pl.String), PLACE: places}).drop_nulls()
        skip = -self._n_filled % self._stride
        self._sample = pl.concat([self._sample, filled.gather_every(self._stride, skip)])
        self._n_filled += filled.height
        while self._sample.height > _MOST_SAMPLED:
            self._sample, self._stride = self._sample.gather_every(2), 2 * self._stride
        if self._spellings.height < _MOST_SPELLINGS:
            seen = pl.concat([self._spellings, filled])
            self._spellings = seen.filter(seen[_CELLS].is_first_distinct()).head(_MOST_SPELLINGS)
        if not self._code.height:
            self._code = filled.filter(filled[_CELLS].str.strip_chars().str.contains(CODE)).head(1)

    def cells_and_places(self) -> tuple[pl.Series, pl.Series]:
        found = pl.concat([self._sample, self._spellings, self._code]).unique(PLACE).sort(PLACE)
        return found[_CELLS], found[PLACE]


class _Gatherer:
    """Collects a whole table, with its columns of plain numbers converted batch by batch."""

    def __init__(self, table: RawTable, readers: list[ColumnReader]) -> None:
        self._table = table
        self._keys = list({key(reader.request.position): 0 for reader in readers})
        as_text = {key(r.request.position) for r in readers if r.kind not in (*JUDGED, "number")}
        self._plain = {key(reader.request.position): reader for reader in readers}
        # A declared word can be a number, such as -999, which the parser would let through.
        if any(character.isdigit() for word in table.options.missing for character in word):
            as_text = set(self._keys)
        for column in as_text:
            del self._plain[column]
        self._hints: dict[str, pl.DataType] = {}
        self._to_fetch_again: list[str] = []

    def gather(self) -> pl.DataFrame:
        frames: list[pl.DataFrame] = []
        for frame in self._table.batches(self._hints, keep_empty_rows=False):
            columns = frame.to_dict()
            columns.update(self._convert(columns, is_first=not frames))
            frames.append(pl.DataFrame([columns[column] for column in [*self._keys, PLACE]]))
        if not self._to_fetch_again:
            return _without_nan(pl.concat(frames, how="vertical_relaxed"))
        whole = pl.concat([f.drop(self._to_fetch_again) for f in frames], how="vertical_relaxed")
        again = self._table.batches({}, keep_empty_rows=False)
        text = pl.concat(frame.select(*self._to_fetch_again, PLACE) for frame in again)
        # The two passes can differ by an empty row, so they are matched by place.
        return _without_nan(whole.join(text, on=PLACE, how="left", maintain_order="left"))

    def _convert(self, columns: dict[str, pl.Series], is_first: bool) -> dict[str, pl.Series]:
        text = pl.DataFrame([columns[k] for k in self._plain if columns[k].dtype == pl.String])
        if not text.width:
            return {}
        floats = text.cast(pl.Float64, strict=False)
        integers = text.cast(pl.Int64, strict=False)
        converted = {}
        for cells, as_floats, as_integers in zip(text, floats, integers, strict=True):
            column = cells.name
            is_whole = as_integers.null_count() == as_floats.null_count()
            values = as_integers if is_whole else as_floats
            if not self._is_plain(self._plain[column], cells, values, is_first):
                del self._plain[column]
                self._hints.pop(column, None)
                self._to_fetch_again += [] if is_first else [column]
                continue
            converted[column] = values
            if values.null_count() > cells.null_count():
                # The parser would refuse the words for missing, and with them the whole block.
                self._hints[column] = pl.String()
            elif self._hints.get(column, pl.Int64) == pl.Int64:
                self._hints[column] = values.dtype
        return converted

    def _is_plain(
        self, reader: ColumnReader, cells: pl.Series, values: pl.Series, is_first: bool
    ) -> bool:
        if is_first and not values.count():
            return False
        if values.null_count() > cells.null_count():
            unread = strings.tidy(cells.filter(values.is_null()).unique().drop_nulls())
            if not strings.is_one_of(unread, reader.missing_words).all():
                return False
            reader.used_missing_words.update(unread.str.to_lowercase())
        if not values.dtype.is_float():
            return reader.kind == "number" or not cells.str.contains(CODE).any()
        if self._hints.get(cells.name) == pl.Float64:
            return True
        largest = values.max()
        has_long_codes = (
            isinstance(largest, float) and largest >= 2**63 and numbers.are_codes(cells)
        )
        return not has_long_codes and not reader.points_are_in_doubt(cells)


def _without_nan(frame: pl.DataFrame) -> pl.DataFrame:
    has_nan = frame.select(pl.col(pl.Float64).is_nan().any())
    columns = [column.name for column in has_nan if column[0]]
    return frame.with_columns(pl.col(columns).fill_nan(None)) if columns else frame
