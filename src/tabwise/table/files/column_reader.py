"""One column of a file: its cells as the type system reads them, helped by the rest of the file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tabwise.table import recent_reads
from tabwise.table.cells import kinds, strings, words
from tabwise.table.cells.reader import CellReader
from tabwise.table.files.categories import LevelMatcher, warn_of_twins
from tabwise.table.files.conventions import Conventions
from tabwise.table.options import ReadError, listed, quoted
from tabwise.table.spelling import Spelling
from tabwise.table.values import to_seconds

JUDGED = ("auto", "label")
# Among words, these are names and not gaps, although in another letter case they mean missing.
_NAMES = ["Na", "Nan", "Nat", "Null"]
# These may be either, so they are reported when they are read as missing.
_DOUBTFUL_GAPS = ["na", "nat", "NAN", "NAT"]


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
    # From a fitted model: its name for the column, its categories, and how it was written.
    name: str | None = None
    levels: Sequence[Any] | None = None
    known: Spelling | None = None


class ColumnReader(CellReader):
    _TABLE = "file"

    def __init__(self, request: Request, conventions: Conventions) -> None:
        self.request, self.table, self._conventions = request, conventions.table, conventions
        name, options, log = self.table.names[request.position], self.table.options, self.table.log
        super().__init__(name, request.kind, options, log, request.known, request.is_strict)
        self._matcher = None if request.levels is None else LevelMatcher(request.levels)
        self.unit, self.used_missing_words = self.table.unit, conventions.missing_words

    def settle_kind(self, cells: pl.Series, places: pl.Series) -> None:
        if self.kind not in JUDGED:
            return
        if self.table.is_typed:
            self.kind = "text"
        elif cells.dtype != pl.String:
            self.kind = "number"
        else:
            self.judge(self.sample(cells), cells, places)

    def read(self, cells: pl.Series, places: pl.Series) -> pl.Series:
        values = self._read(cells, places)
        name = self.request.name or self.name
        is_special = self.known and (self.known.unit == "%" or self.known.is_zoned)
        if is_special or any(value for field, value in self.found.items() if field != "is_text"):
            recent_reads.remember(name, self.spelling(values), _as_numbers(values))
        else:
            recent_reads.forget(name)
        return values

    def spelling(self, values: pl.Series) -> Spelling:
        """How the cells were written that `read` turned into these values."""
        spelling = Spelling(**self.found)
        if self.known:
            spelling = replace(spelling, unit=self.known.unit)
        return spelling.measuring(_as_numbers(values)) if values.dtype.is_numeric() else spelling

    @property
    def styles(self) -> list[str]:
        """How the cells were written, in a word or two each."""
        unit, order = self.found.get("unit"), self.found.get("date_order")
        styles = [
            self.has_codes and "codes",
            self.found.get("decimal") == "comma" and "decimal comma",
            unit and ("25% is 0.25" if unit == "%" else f"in {unit}"),
            order and {"dmy": "day first", "mdy": "month first", "ymd": "year first"}[order],
        ]
        return [style for style in styles if style]

    def _read(self, cells: pl.Series, places: pl.Series) -> pl.Series:
        if self.kind == "text":
            return cells
        if cells.dtype != pl.String:
            if self._is_ready(cells.dtype):
                return self._checked(cells)
            if cells.dtype.is_nested() or cells.dtype == pl.Duration:
                raise ReadError(f"column {quoted(self.name)} holds {cells.dtype}, not {self.kind}.")
            cells = cells.cast(pl.String)
        if self.declared_missing:
            cells = strings.blank(
                cells, strings.is_one_of(strings.tidy(cells), self.declared_missing)
            )
        if self.kind != "category":
            return self.convert(cells, places)
        if self._matcher is not None:
            return self._matcher.match(cells, places, self.name, self.table)
        return self._categories(cells)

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

    def _checked(self, values: pl.Series) -> pl.Series:
        """Typed values, compared with the training data as their text would be."""
        if self.kind == "datetime" and values.count():
            self.note_zone(getattr(values.dtype, "time_zone", None) is not None)
        return self.in_known_unit(values, None) if self.kind == "number" else values

    def _categories(self, cells: pl.Series) -> pl.Series:
        distinct = strings.distinct(cells)
        tidy = strings.tidy(distinct)
        tidy = strings.blank(tidy, self._are_missing_among_words(tidy))
        if not tidy.equals(distinct):
            cells = cells.replace_strict(distinct, tidy, default=None, return_dtype=pl.String)
        if self.request.kind == "label":
            cells = _unify_truths(cells)
            tidy = cells.unique()
        if self.request.kind in JUDGED:
            warn_of_twins(self.name, tidy, self.log)
        # An estimator would take plain text such as "1.5" for a number again.
        return cells.cast(pl.Categorical) if self.request.kind == "category" else cells

    def _are_missing_among_words(self, distinct: pl.Series) -> pl.Series:
        is_missing = strings.is_one_of(distinct, words.MISSING) & ~distinct.is_in(_NAMES)
        # Among two-letter codes, NA is Namibia or North America.
        if len(distinct) > 2 and distinct.str.contains("^([A-Z]{2})?$").all():
            is_missing &= distinct != "NA"
        is_doubtful = is_missing & distinct.is_in(_DOUBTFUL_GAPS)
        if self.request.kind == "auto":
            # Any word for missing counts if the file uses it among its numbers too.
            is_used = strings.is_one_of(distinct, self.used_missing_words) & ~distinct.is_in(_NAMES)
            is_doubtful |= is_used & ~is_missing
        if is_doubtful.any():
            self.log.warn(
                f"Column {quoted(self.name)} has {listed(distinct.filter(is_doubtful).sort())}, "
                f"read as missing. {self.options.spell_type(self.name, 'text')} keeps every cell."
            )
        return is_missing | is_doubtful

    def _place(self, place: int | None) -> str:
        return f" on {self.unit} {place}"

    def points_are_in_doubt(self, cells: pl.Series) -> bool:
        return super().points_are_in_doubt(cells) and self.table.holds_text(self.request.position)

    def _stays_plain(self, plain: pl.Series) -> pl.Series:
        # A sheet or JSON gives its true numbers with a point.
        return plain.is_not_null() if self.table.separator is None else plain.is_infinite()

    def _resolve(self, setting: str, cell: str, place: int | None) -> str:
        precedent = getattr(self.known, setting, None)
        if setting == "decimal" and "," not in cell and self._conventions.has_points(precedent):
            return "point"
        if answer := self._conventions.find(setting, self.request.position):
            return answer
        if precedent is None:
            raise self._question(setting, cell, place)
        self.log.warn(
            f"{self._where(cell, place)} can be read in two ways. It was read as the training data "
            f"was, as if with {self.options.spell(setting, precedent)}."
        )
        return precedent


def _as_numbers(values: pl.Series) -> np.ndarray:
    if values.dtype in (pl.Date, pl.Datetime):
        return to_seconds(values.to_numpy())
    return values.alias("").cast(pl.Float64, strict=False).to_numpy()


def _unify_truths(labels: pl.Series) -> pl.Series:
    """Spell a target's Yes, yes and YES in one way: the commonest."""
    counts = labels.drop_nulls().value_counts(name="n").sort("n", labels.name)
    spellings = counts.to_series()
    truths = strings.truth(spellings)
    if len(spellings) <= 2 or truths.has_nulls() or not kinds.are_truths(spellings):
        return labels
    commonest = dict(zip(truths, spellings, strict=True))
    return labels.replace(spellings, [commonest[truth] for truth in truths])
