"""Read one column as a given kind, batch after batch, and count the cells that don't fit."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tabwise.table.files import dates, words
from tabwise.table.files.conventions import Conventions
from tabwise.table.files.levels import LevelMatcher
from tabwise.table.files.numbers import MAY_BE_THOUSANDS, WrittenNumbers, cast_plain
from tabwise.table.files.options import ReadError, counted, quoted
from tabwise.table.files.raw import RawTable

NOUNS = {
    "number": "a number",
    "boolean": "true or false",
    "datetime": "a date",
    "duration": "a duration",
}
_FIRST_CELLS = 64
_POINTED = r"\.[0-9]"
# Fractions and percentage points lie two powers of ten apart. Within half a power of the training
# data's size one reading fits, and the other is out by a factor of 30 or more.
_PERCENT_TOLERANCE = 0.5


@dataclass(frozen=True)
class Request:
    """A column to read, and what is known of it.

    `kind` is one of NOUNS, or "category"; "auto" to judge by the cells; "label" for numbers or
    else words as they are written; or "text" for the cells untouched.
    """

    position: int
    kind: str = "auto"
    # A cell that does not fit is an error, rather than missing with a warning.
    is_strict: bool = False
    # From a fitted model: its categories; or whether it saw percent signs, and its mean magnitude.
    levels: Sequence[Any] | None = None
    had_percent: bool | None = None
    usual_size: float | None = None


class ColumnReader:
    def __init__(self, request: Request, table: RawTable, conventions: Conventions) -> None:
        self.request, self.table, self.conventions = request, table, conventions
        self.name = table.names[request.position]
        self.kind = request.kind
        # How the cells were written, in a word or two each, for the summary of a fit.
        self.styles: dict[str, None] = {}
        self.has_percent = False
        # The categories of the latest batch, perhaps with repeats.
        self.categories = pl.Series(dtype=pl.String)
        self._declared_missing = {word.strip().lower() for word in table.options.missing}
        self._matcher = None if request.levels is None else LevelMatcher(request.levels)
        self._n_filled = self._n_strays = 0
        self._first_stray = ""
        self._percent_factor: float | None = None

    def read(self, cells: pl.Series, places: pl.Series) -> pl.Series:
        if self.kind == "text":
            return cells
        if cells.dtype != pl.String:
            if self._is_ready(cells.dtype):
                return self._rescaled(cells) if self.kind == "number" else cells
            cells = self._as_text(cells)
        if self._declared_missing:
            cells = words.blank(cells, words.is_one_of(words.tidy(cells), self._declared_missing))
        if self.kind == "category":
            return self._categories(cells, places)
        convert = {
            "number": self._numbers,
            "boolean": self._booleans,
            "datetime": self._dates,
            "duration": self._durations,
        }[self.kind]
        values = convert(cells, places)
        self._count_strays(cells, values, places)
        return self._rescaled(values) if self.kind == "number" else values

    def _is_ready(self, dtype: pl.DataType) -> bool:
        """Whether a typed column is what is asked for. Any other is read from its text."""
        is_ready = {
            "number": dtype.is_numeric() or dtype == pl.Boolean,
            "boolean": dtype == pl.Boolean,
            "datetime": dtype in (pl.Date, pl.Datetime),
            "duration": dtype in (pl.Duration, pl.Time),
            # As text, 0.1 in float32 would no longer equal the category that it was.
            "category": dtype == pl.Float32 and self._matcher is not None,
        }
        return is_ready.get(self.kind, False)

    def _as_text(self, cells: pl.Series) -> pl.Series:
        if cells.dtype.is_nested() or cells.dtype == pl.Duration:
            raise ReadError(f"column {quoted(self.name)} holds {cells.dtype}, not {self.kind}.")
        return cells.cast(pl.String)

    def is_missing(self, tidy_cells: pl.Series) -> pl.Series:
        spellings = words.MISSING | words.MISSING_AMONG_NUMBERS | self._declared_missing
        return words.is_one_of(tidy_cells, spellings)

    def _filled(self, cells: pl.Series) -> pl.Series:
        cells = words.tidy(cells)
        return words.blank(cells, self.is_missing(cells))

    def _numbers(self, cells: pl.Series, places: pl.Series) -> pl.Series:
        plain = cast_plain(cells)
        odd = _unread(cells, plain)
        if len(odd) and (values := self._with_decimal_commas(cells)) is not None:
            return values
        if len(odd) and not self._filled(odd.unique()).count():
            odd = odd.clear()
        if len(odd):
            cells = self._filled(cells)
            plain = cast_plain(cells)
            odd = _unread(cells, plain)
            if len(odd) and (values := self._with_decimal_commas(cells)) is not None:
                return values
        if len(odd) and odd.str.to_lowercase().is_in(["true", "false"]).all():
            return plain.fill_null(words.truth(cells).cast(plain.dtype))
        has_written = len(odd) and WrittenNumbers.split(odd).is_number.any()
        if has_written or (plain.dtype.is_float() and self.points_are_in_doubt(cells)):
            plain = self._written_numbers(words.tidy(cells), plain, places)
        return plain.fill_nan(None) if plain.dtype.is_float() else plain

    def points_are_in_doubt(self, cells: pl.Series) -> bool:
        """Whether the points in these plain numbers might separate thousands."""
        decimal = self.table.options.decimal
        if decimal == "point":
            return False
        # One cell usually tells, which matters in a table of many thousands of columns.
        first = cells[0] if len(cells) else None
        if first and re.search(_POINTED, first) and not re.match(MAY_BE_THOUSANDS, first.strip()):
            return decimal == "comma" and self.table.holds_text(self.request.position)
        pointed = cells.filter(cells.str.contains(_POINTED))
        is_doubtful = decimal == "comma" or pointed.str.contains(MAY_BE_THOUSANDS).all()
        return bool(len(pointed) and is_doubtful and self.table.holds_text(self.request.position))

    def _with_decimal_commas(self, cells: pl.Series) -> pl.Series | None:
        """The quick way, for numbers that are plain but for a comma that must be decimal."""
        if self.table.options.decimal == "point" or cells.str.contains(".", literal=True).any():
            return None
        values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        is_proven = cells.head(_FIRST_CELLS).str.contains(r",([0-9]{1,2}|[0-9]{4,})$").any()
        if not is_proven or values.null_count() > cells.null_count():
            return None
        self.styles["decimal comma"] = None
        self.conventions.note_decimal_comma(self.request.position)
        return values

    def _written_numbers(self, cells: pl.Series, plain: pl.Series, places: pl.Series) -> pl.Series:
        written = WrittenNumbers.split(cells)
        mark = self.conventions.decimal_mark(self.request.position, written, cells, places)
        values = written.values(mark)
        if mark == "comma":
            self.styles["decimal comma"] = None
        if unit := written.usual_unit():
            self.has_percent |= unit == "%"
            self.styles["25% is 0.25" if unit == "%" else f"in {unit}"] = None
        if not plain.dtype.is_float():
            return values
        # Infinity has no digits; and a sheet or JSON gives its true numbers with a point.
        is_kept = plain.is_not_null() if self.table.separator is None else plain.is_infinite()
        if not is_kept.any():
            return values
        return values.cast(pl.Float64).fill_null(plain.set(~is_kept.fill_null(False), None))

    def _rescaled(self, values: pl.Series) -> pl.Series:
        """Reconcile a file that has percent signs with a model that had none, or the reverse."""
        if self.request.had_percent in (None, self.has_percent):
            return values
        if self._percent_factor is None and values.count():
            self._percent_factor = self._find_percent_factor(values.cast(pl.Float64))
        return values if self._percent_factor in (None, 1) else values * self._percent_factor

    def _find_percent_factor(self, values: pl.Series) -> float:
        options, usual = self.table.options, self.request.usual_size
        factors = {"fraction": 1.0, "points": 100.0 if self.has_percent else 0.01}
        size = mean_magnitude(values)
        if options.percent or not size:
            return factors[options.percent or "fraction"]
        lacking = "the training data" if self.has_percent else "this file"
        for meaning, factor in factors.items():
            if usual and abs(math.log10(factor * size / usual)) < _PERCENT_TOLERANCE:
                self.table.log.warn(
                    f"Column {quoted(self.name)} has no percent signs in {lacking}. Judging by "
                    f"their size, those numbers write 25% as {25 if factor != 1 else 0.25}; "
                    f"{options.spell('percent')} overrides that."
                )
                return factors[meaning]
        raise ReadError(
            f"column {quoted(self.name)} has no percent signs in {lacking}. Use "
            f"{options.spell('percent', 'fraction')} if those numbers write 25% as 0.25, or "
            f"{options.spell('percent', 'points')} if they write it as 25."
        )

    def _booleans(self, cells: pl.Series, places: pl.Series) -> pl.Series:
        distinct = words.on_all_cores(cells, pl.first().unique()).drop_nulls()
        tidy = words.tidy(distinct)
        numbers = tidy.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        meanings = words.truth(tidy).fill_null((numbers == 1).set(~numbers.is_in([0.0, 1.0]), None))
        return cells.replace_strict(distinct, meanings, default=None, return_dtype=pl.Boolean)

    def _dates(self, cells: pl.Series, places: pl.Series) -> pl.Series:
        if (values := dates.cast_iso(cells)) is not None:
            return values
        cells = self._filled(cells)
        if (values := dates.cast_iso(cells)) is not None:
            return values
        # Dates repeat, so each is parsed once.
        first = cells.is_first_distinct() & cells.is_not_null()
        distinct = cells.filter(first)
        written = dates.WrittenDates.split(distinct)
        position = self.request.position
        order = self.conventions.date_order(position, written, distinct, places.filter(first))
        values = written.readings[order]
        if written.is_ambiguous.any() or written.proven_order():
            self.styles[{"d": "day", "m": "month", "y": "year"}[order[0]] + " first"] = None
        if not values.count():
            values = self._dates_from_numbers(distinct)
        return cells.replace_strict(distinct, values, default=None, return_dtype=values.dtype)

    def _dates_from_numbers(self, distinct: pl.Series) -> pl.Series:
        values = dates.from_numbers(distinct.cast(pl.Float64, strict=False))
        if values.count():
            at = values.is_not_null().arg_true()[0]
            self.table.log.warn(
                f"Column {quoted(self.name)} has numbers for dates: {distinct[at]} was read as "
                f"{values[at]:%Y-%m-%d}.",
                ("serial dates", self.name),
            )
        return values

    def _durations(self, cells: pl.Series, places: pl.Series) -> pl.Series:
        return dates.durations(words.tidy(cells))

    def _categories(self, cells: pl.Series, places: pl.Series) -> pl.Series:
        if self._matcher is not None:
            return self._matcher.match(cells, places, self.name, self.table)
        distinct = words.on_all_cores(cells, pl.first().unique()).drop_nulls()
        tidy = words.tidy(distinct)
        tidy = words.blank(tidy, words.is_one_of(tidy, self._missing_among_words(tidy)))
        self.categories = tidy
        if tidy.equals(distinct):
            return cells
        return cells.replace_strict(distinct, tidy, default=None, return_dtype=pl.String)

    def _missing_among_words(self, distinct: pl.Series) -> set[str]:
        """A doubtful spelling is missing if the file uses it among its numbers too."""
        spellings = set(words.MISSING)
        # Among two-letter codes, NA is Namibia or North America.
        if "NA" in distinct and distinct.str.contains("^([A-Z]{2})?$").all() and len(distinct) > 2:
            spellings.remove("na")
        is_judged = self.request.kind == "auto"
        return spellings | self.conventions.missing_words if is_judged else spellings

    def note_missing_words(self, tidy_cells: pl.Series) -> None:
        self.conventions.missing_words.update(tidy_cells.unique().str.to_lowercase())

    def _count_strays(self, cells: pl.Series, values: pl.Series, places: pl.Series) -> None:
        self._n_filled += values.count()
        if values.null_count() == cells.null_count():
            return
        is_unread = values.is_null() & cells.is_not_null()
        unread = words.tidy(cells.filter(is_unread))
        is_missing = self.is_missing(unread)
        self.note_missing_words(unread.filter(is_missing))
        if is_missing.all():
            return
        at = is_missing.not_().arg_true()[0]
        place = f"{self.table.unit} {places.filter(is_unread)[at]}"
        self._first_stray = self._first_stray or f"{quoted(unread[at])} on {place}"
        self._n_strays += len(unread) - int(is_missing.sum())
        self._report_strays()

    def _report_strays(self) -> None:
        options, noun = self.table.options, NOUNS[self.kind]
        name, stray = quoted(self.name), self._first_stray
        if self.request.is_strict:
            raise ReadError(f"column {name} has {stray}, which is not {noun}.")
        fault = (
            f"{stray}, which is not {noun}"
            if self._n_strays == 1
            else f"{counted(self._n_strays, 'cell')} that are not {noun}, the first being {stray}"
        )
        if self._n_strays > max(1, self._n_filled):
            raise ReadError(
                f"column {name} has {fault}. If such words mean that the value is unknown, name "
                f"them with {options.spell('missing')}."
            )
        is_judged = self.request.kind == "auto"
        other = f" {options.spell_type(self.name, 'category')} keeps the words." * is_judged
        self.table.log.warn(
            f"Column {name} has {fault}; read as missing.{other}", ("strays", self.name)
        )


def _unread(cells: pl.Series, values: pl.Series) -> pl.Series:
    if values.null_count() == cells.null_count():
        return cells.clear()
    return cells.filter(values.is_null() & cells.is_not_null())


def mean_magnitude(values: pl.Series) -> float:
    values = values.alias("").cast(pl.Float64)
    mean = values.filter(values.is_finite()).abs().mean()
    return mean if isinstance(mean, float) and math.isfinite(mean) else 0.0
