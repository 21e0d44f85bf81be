"""Where the table is in a sheet or a text file: its separator and its header row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from tabwise.table.files import limits
from tabwise.table.files.options import Log, ReadError, ReadOptions, counted, quoted
from tabwise.table.files.words import looks_missing

# In order of preference when two fit equally well: commas also occur in numbers and names.
_SEPARATORS = "\t;|,"
SAMPLE_ROWS = 200
# A header may have this many rows of group names or export details right above it.
_HEADER_SEARCH = 12
_NUMBER = re.compile(r"\s*[-+(]?[$€£]?\s?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s?[%$€£)]?\s*")
_DATE = re.compile(r"\s*\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?")


@dataclass(frozen=True)
class Record:
    """One row's cells, and the first and last lines that it takes up."""

    cells: Sequence[str]
    line: int
    last_line: int


@dataclass(frozen=True)
class Header:
    names: Sequence[str]
    # The number of lines before the first row of data.
    n_lines: int


def records(
    lines: Iterable[str], separator: str, options: ReadOptions, first_line: int = 1
) -> Iterator[Record]:
    """Split text into rows, forgiving stray quotes and spaces before quotes."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_LINE_BYTES))
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if options.no_quotes else csv.QUOTE_MINIMAL,
    )
    line = first_line
    for cells in reader:
        following = first_line + reader.line_num
        yield Record(cells, line, following - 1)
        line = following


def sample(lines: Sequence[str], separator: str, options: ReadOptions) -> list[Record]:
    n_rows = SAMPLE_ROWS + (options.header_line or 0)
    rows = records(lines, separator, options)
    return list(islice((row for row in rows if any(map(str.strip, row.cells))), n_rows))


def find_separator(lines: Sequence[str], options: ReadOptions) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    lines = lines[max(0, (options.header_line or 0) - 1) :]
    best, best_score = None, 0.0
    for separator in _SEPARATORS:
        rows = sample(lines, separator, options)
        widths = [len(row.cells) for row in rows]
        width = _usual(widths)
        # For the sake of ragged files, a row also scores for being cut at all.
        score = (widths.count(width) + sum(w > 1 for w in widths)) / max(1, len(widths))
        if width > 1 and score > best_score and not _one_column_of_numbers(rows, separator):
            best, best_score = separator, score
    if best is None and _is_spaced(sample(lines, " ", options)):
        return " "
    # One column: any separator will do that its cells do not contain.
    head = "".join(lines[:SAMPLE_ROWS])
    return best or next((s for s in ",;\t|" if s not in head), "\x1f")


def _one_column_of_numbers(rows: list[Record], separator: str) -> bool:
    """Whether the commas are those of decimals or thousands, under a single name."""
    return (
        separator == ","
        and len(rows[0].cells) == 1
        and all(_NUMBER.fullmatch(",".join(r.cells)) for r in rows[1:] if len(r.cells) > 1)
    )


def _is_spaced(rows: list[Record]) -> bool:
    """Whether spaces separate columns, rather than the words of a single column."""
    widths = {len(row.cells) for row in rows}
    return len(widths) == 1 and widths != {1} and len(rows) > 1 and all(map(_has_value, rows[1:]))


def find_header(rows: list[Record], options: ReadOptions, log: Log, unit: str) -> Header:
    """Choose the header among the first rows that are not empty."""
    if not rows:
        raise ReadError("it is empty.")
    width = _usual([len(row.cells) for row in rows])
    if options.header_line == 0:
        return Header([f"x{position}" for position in range(width)], 0)
    if options.header_line is not None:
        header = next((row for row in rows if row.line == options.header_line), None)
        if header is None:
            raise ReadError(f"{unit} {options.header_line}, named as the header, is empty.")
        return Header(header.cells, header.last_line)
    at = _header_position(rows)
    header = rows[at]
    if _is_data(header, rows[at + 1 :]):
        raise ReadError(
            f"{unit} {header.line} looks like data rather than column names. Use "
            f"{options.spell('header_line', 0)} if there is no header (the columns are then x0, "
            f"x1, ...), or {options.spell('header_line', header.line)} if these are the names."
        )
    if at:
        first = next(filter(None, rows[0].cells))
        # A title has one cell. Anything fuller might have been meant as the header.
        remark = log.warn if any(_n_filled(row) > 1 for row in rows[:at]) else log.note
        remark(
            f"The header is on {unit} {header.line}; left out {counted(at, 'row')} above it, "
            f"from {quoted(first)}. {options.spell('header_line')} names another {unit}."
        )
    return Header(header.cells, header.last_line)


def _header_position(rows: list[Record]) -> int:
    # The median passes over both titles and a few notes to the right of the table.
    usual = sorted(map(_n_filled, rows))[len(rows) // 2]
    candidates = [i for i, row in enumerate(rows) if not row.cells[0].startswith("# ")]
    at = next((i for i in candidates if 2 * _n_names(rows[i]) > usual), 0)
    # A first column can be called "# of rooms": that row is as wide as the data below it.
    if at and _has_value(rows[at]) and len(rows[at - 1].cells) == len(rows[at].cells):
        at -= rows[at - 1].cells[0].startswith("# ")
    if (later := _after_preamble(rows, at)) is not None:
        return later
    if _n_names(rows[at]) >= max(map(_n_filled, rows)):
        return at
    # Group names and export details fill fewer cells than the names, and precede all numbers.
    for i in range(at + 1, min(at + _HEADER_SEARCH, len(rows) - 1)):
        is_fuller = _n_names(rows[i]) > _n_names(rows[at])
        if is_fuller and not _has_value(rows[i]) and _has_value(rows[i + 1]):
            return i
        if _n_filled(rows[i]) >= usual and _has_value(rows[i]):
            break
    return at


def _after_preamble(rows: list[Record], start: int) -> int | None:
    """Lines such as "Exported:,today" can be as wide as the table. An empty line sets them off."""
    for i in range(start + 1, min(start + _HEADER_SEARCH, len(rows) - 1)):
        row = rows[i]
        if _is_value(row.cells[0]):
            break
        is_set_off = row.line > rows[i - 1].last_line + 1
        is_all_names = _n_names(row) >= _n_filled(rows[i + 1]) and not _has_value(row)
        is_repeat = row.cells == rows[start].cells
        if is_set_off and is_all_names and _has_value(rows[i + 1]) and not is_repeat:
            return i
    return None


def _is_data(first: Record, body: list[Record]) -> bool:
    """Whether the first row has numbers just where the others have them."""
    if not _has_value(first):
        return False
    above_numbers, repeats = [], False
    for position, cell in enumerate(first.cells):
        below = [row.cells[position] for row in body[:50] if position < len(row.cells)]
        below = [value for value in below if not looks_missing(value)]
        if looks_missing(cell):
            continue
        if below and 2 * sum(map(_is_value, below)) > len(below):
            above_numbers.append(cell)
        else:
            repeats |= cell in below
    if not body:
        return all(map(_is_value, first.cells)) and not _is_a_scale(first.cells)
    if not above_numbers or not all(map(_is_value, above_numbers)):
        return False
    return repeats or not _is_a_scale(above_numbers)


def _is_a_scale(cells: Sequence[str]) -> bool:
    """Whether numbers run like column names do: 0, 1, 2, or years, or wavelengths."""
    try:
        steps = [float(b) - float(a) for a, b in pairwise(cells)]
    except ValueError:
        return len(cells) > 2 and all(map(_DATE.fullmatch, cells))
    if not steps:
        return False
    # Six values of a row of data are in rising order once in 720 times.
    return all(step == 1 for step in steps) or (len(steps) >= 5 and min(steps) > 0)


def _usual(values: list[int]) -> int:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def _has_value(row: Record) -> bool:
    return any(map(_is_value, row.cells))


def _n_filled(row: Record) -> int:
    return len(row.cells) - row.cells.count("")


def _n_names(row: Record) -> int:
    """Filled cells, counting the unnamed index column that data frames write first."""
    is_indexed = len(row.cells) > 1 and not row.cells[0].strip()
    n_filled = sum(1 for cell in row.cells if not looks_missing(cell))
    return n_filled + (is_indexed and n_filled == len(row.cells) - 1)
