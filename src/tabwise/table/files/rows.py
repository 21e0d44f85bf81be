"""Rows of a sheet or text file that are not data: empty ones, units, totals, the header again."""

import math
import re
from collections.abc import Iterator, Sequence

import polars as pl

from tabwise.table.files.options import counted, quoted
from tabwise.table.files.raw import PLACE, RawTable, key
from tabwise.table.files.words import looks_missing

_TOTAL = re.compile(
    r"(grand )?(totals?|totale|totaal|sum|summe|suma|somme|gesamt|итого|合计|合計):?", re.IGNORECASE
)
_BRACKETED = re.compile(r"[(\[].*[)\]]")
# A row of units or totals is judged against this many of its neighbours.
_NEARBY_ROWS = 20


def data_rows(
    frames: Iterator[pl.DataFrame], header: Sequence[str], table: RawTable, keep_empty_rows: bool
) -> Iterator[pl.DataFrame]:
    """Filter `frames`, of which there is at least one.

    Empty rows at the end always go. With `keep_empty_rows` those between rows of data stay, so
    that predictions line up with the input. The last rows are known only once the file ends, so
    the latest frame with data is held back, with any empty frames after it.
    """
    held: list[pl.DataFrame] = []
    before_held = None
    n_with_data = n_empty = 0
    for frame in frames:
        frame = _without_header(frame, header, table)
        empty = _empty_places(frame)
        has_data = len(empty) < frame.height
        if has_data and not n_with_data:
            frame = _without_units(frame, table)
        if not keep_empty_rows and len(empty):
            frame = _without(frame, empty)
        if has_data:
            n_with_data += 1
            for earlier in filter(len, held):
                n_empty = _note_empty(earlier, n_empty, table) if keep_empty_rows else 0
                yield earlier
            before_held = held[0].tail(_NEARBY_ROWS) if n_with_data > 1 else None
            held = []
        held.append(frame)
    last = _without_total(_without_empty_end(held[0]), before_held, table)
    if keep_empty_rows:
        _note_empty(last, n_empty, table)
    yield last


def _without(frame: pl.DataFrame, places: pl.Series) -> pl.DataFrame:
    return frame.filter(~frame[PLACE].is_in(places.implode()))


def _is_blank(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column.str.strip_chars().fill_null("") == ""
    return column.is_null()


def _empty_places(frame: pl.DataFrame) -> pl.Series:
    """Where the empty rows are. One column that has no gaps ends the search."""
    columns = frame.get_columns()[:-1]
    if any(column.dtype != pl.String and not column.has_nulls() for column in columns):
        return frame[PLACE].clear()
    is_empty = pl.repeat(True, frame.height, eager=True)
    for column in columns:
        is_empty &= _is_blank(column)
        if not is_empty.any():
            break
    return frame[PLACE].filter(is_empty)


def _without_empty_end(frame: pl.DataFrame) -> pl.DataFrame:
    is_data = ~frame[PLACE].is_in(_empty_places(frame).implode())
    return frame.head(is_data.arg_true()[-1] + 1 if is_data.any() else 0)


def _note_empty(frame: pl.DataFrame, n_before: int, table: RawTable) -> int:
    places = _empty_places(frame)
    if len(places):
        table.log.warn(
            f"Kept {counted(n_before + len(places), 'row')} in which every cell is empty, such as "
            f"{table.unit} {places[0]}, so that the output lines up with the input.",
            "empty rows",
        )
    return n_before + len(places)


def _without_header(frame: pl.DataFrame, header: Sequence[str], table: RawTable) -> pl.DataFrame:
    """Files that were joined end to end repeat their header."""
    named = {key(position): name.strip() for position, name in enumerate(header) if name.strip()}
    schema = frame.schema
    if len(named) < 2 or any(schema[column] != pl.String for column in named):
        return frame
    repeats = frame
    # From the right, because the first cell may carry the byte-order mark of its file.
    for column, name in reversed(named.items()):
        cells = repeats[column].str.strip_chars(' \t\ufeff"')
        repeats = repeats.filter(cells == name.strip('"'))
        if repeats.is_empty():
            return frame
    if "repeated header" not in table.log.warnings:
        table.log.warn(
            f"The header comes again on {table.unit} {repeats[PLACE][0]}; left out every repeat.",
            "repeated header",
        )
    return _without(frame, repeats[PLACE])


def _cells(frame: pl.DataFrame, row: int) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in frame.row(row)[:-1]]


def _has_digit(cell: str) -> bool:
    return any(character.isdecimal() for character in cell)


def _without_units(frame: pl.DataFrame, table: RawTable) -> pl.DataFrame:
    """A row of units has words above numbers, and nothing above words."""
    cells = _cells(frame, 0)
    if frame.height < 3 or len(cells) < 2 or any(cell[:1].isdecimal() for cell in cells):
        return frame
    below = [_cells(frame, row) for row in range(1, min(frame.height, _NEARBY_ROWS))]
    units = []
    for position, cell in enumerate(cells):
        if looks_missing(cell):
            continue
        values = [row[position] for row in below if not looks_missing(row[position])]
        is_numeric = values and all(re.match(r"[-+(.$€£]*\d", value) for value in values)
        if is_numeric and not re.match(r"[-+(.$€£]*(\d|inf)", cell, re.IGNORECASE):
            units.append(cell)
        elif not _BRACKETED.fullmatch(cell):
            return frame
    if not units:
        return frame
    table.log.warn(
        f"Left out {table.unit} {frame[PLACE][0]}, which holds units such as {quoted(units[0])}."
    )
    return frame.slice(1)


def _without_total(
    frame: pl.DataFrame, earlier: pl.DataFrame | None, table: RawTable
) -> pl.DataFrame:
    """A row of totals has its label, and otherwise only numbers and gaps."""
    if frame.height < (2 if earlier is None else 1):
        return frame
    cells = _cells(frame, -1)
    words = [p for p, cell in enumerate(cells) if not looks_missing(cell) and not _has_digit(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(cells[words[0]]):
        return frame
    above = frame.head(-1)
    parts = [above] if earlier is None else [earlier, above]
    labels = pl.concat([part.to_series(words[0]).cast(pl.String) for part in parts])
    # "Total" is also the name of a company, and of a level in many official statistics.
    if (labels.str.strip_chars() == cells[words[0]]).any():
        return frame
    is_among_numbers = labels.tail(_NEARBY_ROWS).str.contains(r"\d").all()
    if not (is_among_numbers or "" in cells or (earlier is None and _adds_up(above, cells))):
        return frame
    table.log.warn(
        f"Left out {table.unit} {frame[PLACE][-1]}, a row of totals ({quoted(cells[words[0]])})."
    )
    return _without_empty_end(above)


def _adds_up(above: pl.DataFrame, cells: list[str]) -> bool:
    totals = pl.Series(cells).cast(pl.Float64, strict=False)
    sums = above.drop(PLACE).cast(pl.Float64, strict=False).sum().row(0)
    # The cells of a sheet are often shown rounded, so their sum is only close to the total.
    return any(
        total and math.isclose(total, actual, rel_tol=1e-3)
        for total, actual in zip(totals, sums, strict=True)
    )
