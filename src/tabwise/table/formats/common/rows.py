"""Rows of a sheet or text file that are not data, and those of the wrong length.

They are empty rows, units, totals, notes, and the header again. All but empty rows get a warning.
"""

import math
import re
from collections.abc import Iterator, Sequence

import polars as pl

from tabwise.table.cells.numbers import UNITS
from tabwise.table.cells.words import looks_like_value, looks_missing
from tabwise.table.formats.base import PLACE, RawTable, key
from tabwise.table.formats.common.header import is_rule
from tabwise.table.options import ReadError, counted, quoted

# The column after PLACE: the number of cells of a row that does not fit the header, else null.
WRONG_LENGTH = "wrong length"
# The rows at either end of the table are judged together with this many of their neighbours.
NEARBY_ROWS = 100
_ROWS_BELOW_UNITS = 20
# Notes under a table, such as its source or "(20 rows affected)", take no more lines than this,
# unless a rule sets them off.
_MOST_NOTES = 10
# What fixed-width and DOS exports leave in an otherwise empty cell.
_BLANK = " \t\n\0\x1a\xa0"
_TOTAL = re.compile(
    r"(grand )?(totals?|totale|totaal|sum|summe|suma|somme|gesamt|итого|合计|合計):?", re.IGNORECASE
)
_SUMMARY = re.compile(rf"(?:{_TOTAL.pattern}|subtotal|all|overall|average|avg|mean)\b", re.I)
_MOST_TOTALS = 4
_BRACKETED = re.compile(r"[(\[].*[)\]]")
_SURE_UNIT = re.compile(rf"{UNITS}|.{{1,3}}|.*[\W\d].*")


def data_rows(
    frames: Iterator[pl.DataFrame], header: Sequence[str], table: RawTable, keep_empty_rows: bool
) -> Iterator[pl.DataFrame]:
    """Filter `frames`, of which there is at least one.

    Empty rows at the end always go. With `keep_empty_rows` those between rows of data stay, so
    that predictions line up with the input.
    """
    frames = (_without_header(frame, header, table) for frame in frames)
    ragged, empty = list[int](), list[int]()
    for index, (frame, is_last) in enumerate(_regrouped(frames)):
        if not index:
            frame = _without_units(frame, table)
        if is_last:
            frame = _without_empty_end(_without_notes(frame, table))
            frame = _without_totals(frame, table, is_whole=not index)
        frame = _without_ragged(frame, table, ragged)
        is_empty = _are_empty(frame)
        if keep_empty_rows:
            empty.extend(frame[PLACE].filter(is_empty))
        elif is_empty.any():
            frame = frame.filter(~is_empty)
        yield pl.DataFrame(frame.get_columns()[:-1])
    if ragged:
        action = "Padded or cut" if table.options.ragged == "fill" else "Left out"
        table.log.warn(
            f"{action} {counted(len(ragged), 'row')} of the wrong length, the first on line "
            f"{ragged[0]}."
        )
    if empty:
        table.log.warn(
            f"Kept {counted(len(empty), 'row')} in which every cell is empty, such as "
            f"{table.unit} {empty[0]}, so that the output lines up with the input."
        )


def _regrouped(frames: Iterator[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Frames of at least NEARBY_ROWS filled rows, each with whether it is the last."""
    held, coming, n_filled = list[pl.DataFrame](), list[pl.DataFrame](), 0
    for frame in frames:
        coming.append(frame)
        n_filled += frame.height - int(_are_empty(frame).sum())
        if n_filled >= NEARBY_ROWS:
            if held:
                yield pl.concat(held, how="vertical_relaxed"), False
            held, coming, n_filled = coming, [], 0
    yield pl.concat(held + coming, how="vertical_relaxed"), True


def are_blank(columns: list[pl.Series]) -> pl.Series:
    """Which rows have nothing in these columns. The first that rules out all ends the search."""
    is_blank = pl.repeat(True, len(columns[0]), eager=True)
    for column in sorted(columns, key=lambda column: column.dtype == pl.String):
        if column.dtype == pl.String:
            is_blank &= column.str.strip_chars(_BLANK).fill_null("") == ""
        else:
            is_blank &= column.is_null()
        if not is_blank.any():
            break
    return is_blank


def _are_empty(frame: pl.DataFrame) -> pl.Series:
    return are_blank(frame.get_columns()[:-2]) & frame[WRONG_LENGTH].is_null()


def _without_empty_end(frame: pl.DataFrame) -> pl.DataFrame:
    filled = (~_are_empty(frame)).arg_true()
    return frame.head(filled[-1] + 1 if len(filled) else 0)


def _cells(frame: pl.DataFrame, row: int) -> list[str]:
    return ["" if cell is None else str(cell).strip(_BLANK) for cell in frame.row(row)[:-2]]


def _without_ragged(frame: pl.DataFrame, table: RawTable, found: list[int]) -> pl.DataFrame:
    if not frame[WRONG_LENGTH].count():
        return frame
    options, is_ragged = table.options, frame[WRONG_LENGTH].is_not_null()
    ragged = frame.filter(is_ragged)
    if options.ragged is None:
        length = ragged[WRONG_LENGTH][0]
        raise ReadError(
            f"line {ragged[PLACE][0]} has {counted(length, 'cell')} where the header has "
            f"{len(table.names)}: {quoted(str(table.separator).join(_cells(ragged, 0)[:length]))}. "
            f"Mend it, or use {options.spell('ragged', 'fill')} to pad short rows and cut long "
            f"ones, or {options.spell('ragged', 'skip')} to leave such rows out."
        )
    found.extend(ragged[PLACE])
    return frame if options.ragged == "fill" else frame.filter(~is_ragged)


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
    return frame.filter(~frame[PLACE].is_in(repeats[PLACE].implode()))


def _without_units(frame: pl.DataFrame, table: RawTable) -> pl.DataFrame:
    """A row of units has words or dashes above numbers, and nothing above words."""
    cells = _cells(frame, 0) if frame.height > 1 else []
    if len(cells) < 2 or any(cell[:1].isdecimal() for cell in cells):
        return frame
    if any(cells) and not "".join(cells).strip("-\u2013\u2014=_:+"):
        table.log.warn(f"Left out {table.unit} {frame[PLACE][0]}, which holds only dashes.")
        return frame.slice(1)
    below = [_cells(frame, row) for row in range(1, min(frame.height, _ROWS_BELOW_UNITS))]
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
    # One ordinary word all along the row, such as "unknown", says that the values are not known.
    is_one_word = len(units) > 1 and len(set(units)) == 1 and not _SURE_UNIT.fullmatch(units[0])
    if not units or is_one_word or len(below) < 2:
        return frame
    table.log.warn(
        f"Left out {table.unit} {frame[PLACE][0]}, which holds units such as {quoted(units[0])}."
    )
    return frame.slice(1)


def _without_notes(frame: pl.DataFrame, table: RawTable) -> pl.DataFrame:
    """Notes are lines of prose at the end, or any lines without values under a rule."""
    frame, width = _without_empty_end(frame), len(table.names) - len(table.unnamed)
    start, are_all_prose = frame.height, True
    has_values = frame.height and any(map(looks_like_value, _cells(frame, 0)[1:]))
    for row in range(frame.height - 1, max(0, frame.height - NEARBY_ROWS), -1):
        filled, is_short = list(filter(None, _cells(frame, row))), frame[WRONG_LENGTH][row] == 1
        if is_rule(filled):
            start = row
        elif any(map(looks_like_value, _cells(frame, row)[1:])) or (
            not has_values and 2 * len(filled) > width and not is_short
        ):
            break
        elif filled:
            is_marked = filled[0].startswith(("```", "#"))
            # With two columns, a lone cell is more likely a row that was cut short.
            is_prose = width > 2 and " " in filled[0] and table.options.ragged is None
            are_all_prose &= len(filled) == 1 and (is_marked or is_prose)
            # A sheet pads its notes to full rows, so only an empty row above tells them from data.
            is_set_off = is_short or not any(_cells(frame, row - 1))
            if are_all_prose and is_set_off and frame.height - row <= _MOST_NOTES:
                start = row
    if start < frame.height:
        notes = frame.slice(start).filter(~_are_empty(frame.slice(start)))
        table.log.warn(
            f"Left out {counted(notes.height, table.unit)} of text below the table, from "
            f"{table.unit} {notes[PLACE][0]}: {quoted(max(_cells(notes, 0)))}."
        )
    return frame.head(start)


def _without_totals(frame: pl.DataFrame, table: RawTable, is_whole: bool) -> pl.DataFrame:
    """A row of totals or of means has its label, and otherwise only numbers and gaps."""
    start, label = frame.height, ""
    for row in range(frame.height - 1, 0, -1)[:_MOST_TOTALS]:
        cells = _cells(frame, row)
        words = [p for p, c in enumerate(cells) if not looks_missing(c) and not re.search(r"\d", c)]
        if len(words) != 1 or not _SUMMARY.match(cells[words[0]]):
            break
        if _sums_up(frame.head(row), cells, words[0], is_whole):
            start, label = row, cells[words[0]]
    if label:
        more = f", and {counted(frame.height - start - 1, 'more such row')}"
        table.log.warn(
            f"Left out {table.unit} {frame[PLACE][start]}, a row of totals ({quoted(label)})"
            f"{more * (start < frame.height - 1)}."
        )
    return _without_empty_end(frame.head(start))


def _sums_up(above: pl.DataFrame, cells: list[str], position: int, is_whole: bool) -> bool:
    """`position` is that of the label. `is_whole` says that `above` holds all the other rows."""
    labels = above.to_series(position).cast(pl.String)
    # "Total" is also the name of a company, and of a level in many official statistics.
    if (labels.str.strip_chars() == cells[position]).any():
        return False
    given = pl.Series(cells).cast(pl.Float64, strict=False)
    numbers = above.drop(PLACE, WRONG_LENGTH).cast(pl.Float64, strict=False)

    def agreement(actual: pl.DataFrame) -> list[bool]:
        # The cells of a sheet are often shown rounded, so their sum is only close to the total.
        pairs = zip(given, actual.row(0), strict=True)
        return [math.isclose(a, b or 0, rel_tol=1e-3) for a, b in pairs if a and is_whole]

    if _TOTAL.fullmatch(cells[position]):
        is_among_numbers = labels.tail(_ROWS_BELOW_UNITS).str.contains(r"\d").all()
        return is_among_numbers or "" in cells or any(agreement(numbers.sum()))
    # Any other label may be a category, so all the numbers must bear it out.
    return any(found and all(found) for found in map(agreement, (numbers.sum(), numbers.mean())))
