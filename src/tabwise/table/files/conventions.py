"""What the rest of a file shows of its decimal mark and of the order of its dates."""

from collections.abc import Iterator

import polars as pl

from tabwise.table.cells import strings
from tabwise.table.cells.dates import WrittenDates
from tabwise.table.cells.numbers import WrittenNumbers
from tabwise.table.formats.base import RawTable, key

# Other columns are judged by this many cells from each batch.
_SAMPLE_CELLS = 500
# Once this many columns have spoken, more would add nothing.
_ENOUGH_COLUMNS = 20


class Conventions:
    def __init__(self, table: RawTable, missing_words: set[str]) -> None:
        self.table = table
        # Spellings of missing, in lower case, that the file uses among its numbers and dates.
        self.missing_words = missing_words
        self._in_other_columns: dict[str, set[str]] = {}

    def find(self, setting: str, position: int) -> str | None:
        """What the column shows anywhere in the file, or else the other columns, if they agree."""
        for frame in self._frames():
            if answer := _proven(setting, _filled(frame[key(position)].unique())):
                return answer
        others = self._others(setting)
        return next(iter(others)) if len(others) == 1 else None

    def has_points(self, precedent: str | None) -> bool:
        """A point is a decimal point unless something hints at a European spreadsheet."""
        others, separator = self._others("decimal"), self.table.separator
        is_hinted = others or separator == ";" or (precedent == "comma" and separator != ",")
        return "point" in others or not is_hinted

    def _others(self, setting: str) -> set[str]:
        """What the columns show in the first batch in which any shows anything."""
        if setting not in self._in_other_columns:
            answers: list[str] = []
            for frame in self._frames():
                sample = frame.sample(min(frame.height, _SAMPLE_CELLS), seed=0)
                for column in sample.select(pl.col(pl.String)):
                    if len(answers) < _ENOUGH_COLUMNS:
                        answers += filter(None, [_proven(setting, self._telling(column))])
                if answers:
                    break
            self._in_other_columns[setting] = set(answers)
        return self._in_other_columns[setting]

    def _telling(self, cells: pl.Series) -> pl.Series:
        """Only in delimited text does a plain 12.5 say how the author writes numbers."""
        cells = _filled(cells)
        if self.table.separator is not None:
            return cells
        return cells.filter(cells.cast(pl.Float64, strict=False).is_null())

    def _frames(self) -> Iterator[pl.DataFrame]:
        return self.table.batches({}, keep_empty_rows=False)


def _filled(cells: pl.Series) -> pl.Series:
    return strings.filled(cells.cast(pl.String)).drop_nulls()


def _proven(setting: str, cells: pl.Series) -> str | None:
    if setting == "decimal" and cells.str.contains("[0-9][.,][0-9]").any():
        numbers = WrittenNumbers.split(cells)
        return numbers.proven_mark() if 2 * numbers.is_number.sum() > len(cells) else None
    if setting == "date_order" and cells.str.contains(r"^\d\d?[-/.]\d\d?[-/.]\d\d").any():
        dates = WrittenDates.split(cells)
        return dates.proven_order() if 2 * dates.is_date.sum() > len(cells) else None
    return None
