"""Match a file's cells with the categories that a model knows.

The closest form wins: the same text; the same but for spaces; the same number (7, 7.0, 007); the
same truth or moment; the same but for letter case. A form that two categories share finds neither.
"""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Any

import polars as pl

from tabwise.table.cells import words
from tabwise.table.formats.base import RawTable
from tabwise.table.names import tidy_name
from tabwise.table.options import Log, counted, quoted

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
# Beyond this many categories, near twins are to be expected.
_MOST_COMPARED = 1000


def _tidy(text: str) -> str:
    return tidy_name(text.replace("\0", "").replace("\u200b", ""))


def _value(text: str) -> Hashable | None:
    text = _tidy(text)
    # One letter is too weak a sign: a new category N is not the known F.
    if len(text) > 1 and text.lower() in words.TRUTHS:
        return words.TRUTHS[text.lower()]
    try:
        number = Decimal(text)
        return number if number.is_finite() and "_" not in text else None
    except InvalidOperation:
        pass
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def loosely(text: str) -> str:
    """Without what typing changes: case, width, the kind of dash or quote, a final full stop."""
    plain = unicodedata.normalize("NFKC", _tidy(text)).translate(_TYPOGRAPHY)
    return plain.casefold().removesuffix(".")


def warn_of_twins(name: str, categories: pl.Series, log: Log) -> None:
    """Paris and paris may be one place, but A and a may be two codes, so both are kept."""
    if len(categories) > _MOST_COMPARED:
        return
    first_with: dict[str, str] = {}
    pairs = [(first_with.setdefault(loosely(c), c), c) for c in categories.drop_nulls().sort()]
    if twins := sorted({pair for pair in pairs if pair[0] != pair[1]}):
        more = f", and {counted(len(twins) - 1, 'more such pair')}" if len(twins) > 1 else ""
        log.warn(
            f"Column {quoted(name)} has both {quoted(twins[0][0])} and {quoted(twins[0][1])}"
            f"{more}; they count as different."
        )


class LevelMatcher:
    _FORMS: tuple[Callable[[str], Hashable | None], ...] = (_tidy, _value, loosely)

    def __init__(self, levels: Sequence[Any]) -> None:
        self._levels = pl.Series([str(level) for level in levels], dtype=pl.String)
        self._by_form: list[dict[Hashable, str | None]] = []
        self._are_text = any(isinstance(level, str) for level in levels)
        self._n_new = 0
        self._first_new = ""

    def match(self, cells: pl.Series, places: pl.Series, name: str, table: RawTable) -> pl.Series:
        """Give each cell the text of its category. A new category keeps its own text."""
        odd = cells.unique(maintain_order=True).drop_nulls()
        odd = odd.filter(~odd.is_in(self._levels.implode()))
        if odd.is_empty():
            return cells
        found = [self._find(cell) for cell in odd]
        new = [
            c for c, f in zip(odd, found, strict=True) if f is None and not words.looks_missing(c)
        ]
        if new:
            is_new = cells.is_in(new).fill_null(False)
            self._n_new += int(is_new.sum())
            first = f"{quoted(new[0])} on {table.unit} {places[is_new.arg_true()[0]]}"
            self._first_new = self._first_new or first
            table.log.warn(
                f"Column {quoted(name)} has {counted(self._n_new, 'cell')} with a category that "
                f"the model has not seen, such as {self._first_new}.",
                ("new categories", name),
            )
        meanings = dict(zip(odd, found, strict=True)) | {cell: cell for cell in new}
        return cells.replace(list(meanings), pl.Series(list(meanings.values()), dtype=pl.String))

    def codes(self, cells: pl.Series) -> pl.Series:
        """The position of each cell's category, or null."""
        positions = {level: code for code, level in enumerate(self._levels)}
        distinct = cells.unique().drop_nulls()
        codes = [
            positions.get(cell if cell in positions else self._find(cell)) for cell in distinct
        ]
        return cells.replace_strict(distinct, codes, default=None, return_dtype=pl.Int64)

    def _find(self, cell: str) -> str | None:
        self._by_form = self._by_form or [self._index(form) for form in self._FORMS]
        # A spreadsheet turns the code 007 into 7, but never into 07, which is another code.
        is_code = self._are_text and re.fullmatch(r"\s*0\d+\s*", cell)
        for form, levels in zip(self._FORMS, self._by_form, strict=True):
            if form is _value and is_code:
                continue
            if (shape := form(cell)) is not None and shape in levels:
                return levels[shape]
        return None

    def _index(self, form: Callable[[str], Hashable | None]) -> dict[Hashable, str | None]:
        index: dict[Hashable, str | None] = {}
        for level in self._levels:
            shape = form(level)
            index[shape] = None if shape in index else level
        return index
