"""Whether 1,234 has decimals, and whether 03/04/2025 is in March.

A flag settles it. Failing that, the column's own cells do (12,5 or 25/12/2025), wherever in the
file they stand; then the other columns, if they agree; then the way that the model's training data
was written. Otherwise the reader stops and asks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import polars as pl

from tabwise.table.files import words
from tabwise.table.files.dates import WrittenDates
from tabwise.table.files.numbers import WrittenNumbers
from tabwise.table.files.options import ReadError, quoted
from tabwise.table.files.raw import RawTable, key

# Other columns are judged by this many cells from each batch.
_SAMPLE_CELLS = 500
# Once this many columns have spoken, more would add nothing.
_ENOUGH_COLUMNS = 20

_Judge = Callable[[pl.Series], str | None]


def _decimal_mark(cells: pl.Series) -> str | None:
    if not cells.str.contains("[0-9][.,][0-9]").any():
        return None
    written = WrittenNumbers.split(cells)
    return written.proven_mark() if 2 * written.is_number.sum() > len(cells) else None


def _date_order(cells: pl.Series) -> str | None:
    if not cells.str.contains("^[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}").any():
        return None
    written = WrittenDates.split(cells)
    return written.proven_order() if 2 * written.is_date.sum() > len(cells) else None


@dataclass(frozen=True)
class Findings:
    """What the cells have shown so far, which a later pass over the table can start from."""

    settled: dict[tuple[_Judge, int], str] = field(default_factory=dict)
    # Spellings of missing, in lower case, that the file uses among its numbers and dates.
    missing_words: set[str] = field(default_factory=set)


class Conventions:
    def __init__(self, table: RawTable, findings: Findings | None = None) -> None:
        self._table, self._options = table, table.options
        findings = findings or Findings()
        self._settled, self.missing_words = findings.settled, findings.missing_words
        self._in_other_columns: dict[_Judge, set[str]] = {}

    def decimal_mark(
        self, position: int, written: WrittenNumbers, cells: pl.Series, places: pl.Series
    ) -> str:
        mark = self._options.decimal or self._settled.get((_decimal_mark, position))
        mark = mark or written.proven_mark()
        if mark is None:
            if not written.is_ambiguous.any():
                return "point"
            at = written.is_ambiguous.arg_true()[0]
            mark = self._find_mark(position, has_comma="," in written.digits[at])
            mark = mark or self._precedent("decimal", self._where(position, cells, places, at))
        if mark is None:
            spell = self._options.spell
            raise ReadError(
                f"{self._where(position, cells, places, at)} is a whole number or a decimal, and "
                f"nothing in the file says which. Use {spell('decimal', 'point')} if it writes "
                f"1,234.5 or {spell('decimal', 'comma')} if it writes 1.234,5."
            )
        return self._settled.setdefault((_decimal_mark, position), mark)

    def _find_mark(self, position: int, has_comma: bool) -> str | None:
        others = self._others(_decimal_mark)
        # A point is a decimal point unless something hints at a European spreadsheet.
        separator, was_comma = (
            self._table.separator,
            self._options.precedents.get("decimal") == "comma",
        )
        is_hinted = bool(others) or separator == ";" or (was_comma and separator != ",")
        if not has_comma and ("point" in others or not is_hinted):
            return "point"
        return self._own(_decimal_mark, position) or _only(others)

    def date_order(
        self, position: int, written: WrittenDates, cells: pl.Series, places: pl.Series
    ) -> str:
        order = self._options.date_order or self._settled.get((_date_order, position))
        order = order or written.proven_order()
        if order is None:
            if not written.is_ambiguous.any():
                return "dmy"
            at = written.is_ambiguous.arg_true()[0]
            order = self._own(_date_order, position) or _only(self._others(_date_order))
            order = order or self._precedent("date_order", self._where(position, cells, places, at))
        if order is None:
            spell = self._options.spell
            raise ReadError(
                f"{self._where(position, cells, places, at)} can be read day first or month "
                f"first, and nothing in the file says which. Use {spell('date_order', 'dmy')} or "
                f"{spell('date_order', 'mdy')}."
            )
        return self._settled.setdefault((_date_order, position), order)

    def _precedent(self, setting: str, where: str) -> str | None:
        if value := self._options.precedents.get(setting):
            self._table.log.warn(
                f"{where} can be read in two ways. It was read as the training data was, as if "
                f"with {self._options.spell(setting, value)}."
            )
        return value

    def precedents(self) -> dict[str, str]:
        """The settings on which all the columns that needed one agree."""
        marks = {mark for (judge, _), mark in self._settled.items() if judge is _decimal_mark}
        orders = {order for (judge, _), order in self._settled.items() if judge is _date_order}
        found = {"decimal": _only(marks), "date_order": _only(orders)}
        return {setting: value for setting, value in found.items() if value}

    def note_decimal_comma(self, position: int) -> None:
        self._settled[_decimal_mark, position] = "comma"

    def _where(self, position: int, cells: pl.Series, places: pl.Series, at: int) -> str:
        name = quoted(self._table.names[position])
        return f"{quoted(cells[at])} in column {name} ({self._table.unit} {places[at]})"

    def _own(self, judge: _Judge, position: int) -> str | None:
        verdicts = (judge(_filled(frame[key(position)].unique())) for frame in self._frames())
        return next(filter(None, verdicts), None)

    def _others(self, judge: _Judge) -> set[str]:
        """What the columns show in the first batch in which any shows anything."""
        if judge not in self._in_other_columns:
            verdicts: list[str] = []
            for frame in self._frames():
                sample = frame.sample(min(frame.height, _SAMPLE_CELLS), seed=0)
                for column in sample.select(pl.col(pl.String)):
                    if len(verdicts) < _ENOUGH_COLUMNS:
                        verdicts += filter(None, [judge(self._telling(column))])
                if verdicts:
                    break
            self._in_other_columns[judge] = set(verdicts)
        return self._in_other_columns[judge]

    def _telling(self, cells: pl.Series) -> pl.Series:
        """Only in delimited text does a plain 12.5 say how the author writes numbers."""
        cells = _filled(cells)
        if self._table.separator is not None:
            return cells
        return cells.filter(cells.cast(pl.Float64, strict=False).is_null())

    def _frames(self) -> Iterator[pl.DataFrame]:
        return self._table.batches({}, keep_empty_rows=False)


def _filled(cells: pl.Series) -> pl.Series:
    cells = words.tidy(cells.drop_nulls().cast(pl.String))
    return cells.filter(~words.is_one_of(cells, words.MISSING | words.MISSING_AMONG_NUMBERS))


def _only(verdicts: set[str]) -> str | None:
    return next(iter(verdicts)) if len(verdicts) == 1 else None
