"""CSV and its relatives, parsed by Polars a block at a time.

Polars pads a short row in silence, so each line is given one more cell, a marker. Where the marker
lands tells how many cells the row had. Polars also refuses quotes that are not as RFC 4180 has
them, such as the inch mark in 5" pipe, so those are rewritten first.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import polars as pl

from tabwise.table import limits
from tabwise.table.cells.words import looks_like_number, looks_like_value
from tabwise.table.formats.base import PLACE, Hints, RawTable, key
from tabwise.table.formats.common import header
from tabwise.table.formats.common.decoding import Text
from tabwise.table.formats.common.header import SAMPLE_ROWS, Record
from tabwise.table.formats.common.rows import WRONG_LENGTH, are_blank, data_rows
from tabwise.table.options import Log, ReadError, ReadOptions, quoted

BLOCK_BYTES = 8 << 20
# Polars spends a fixed time on each column of a block, so wide tables get larger blocks.
BYTES_PER_COLUMN = 8 << 10
_LARGEST_BLOCK = 256 << 20
_MOST_BLOCKS_AHEAD = 8
_HEAD_BYTES, _HEAD_LINES = 1 << 18, 20
# In order of preference when two fit equally well: commas also occur in numbers and names.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
# Aligned columns: the white space that each of these separators stands for.
_GAPS = {" ": r"[^\S\n]+", "  ": r"[^\S\n]{2,}|\t"}
_LIKE_A_SEPARATOR = re.compile(r'[,;|\t]|::|\S  +\S| "')
# Unicode keeps this code point free for a program's own use.
_MARKER = "\uffff"
# A row may have this many empty cells beyond the header's.
_SPARE_CELLS = 64


@dataclass(frozen=True)
class _Dialect:
    separator: str
    options: ReadOptions

    @property
    def character(self) -> str:
        return "\t" if self.separator == "  " else self.separator

    def whole_rows(self, blocks: Iterable[tuple[bytes, int]]) -> Iterator[tuple[bytes, int]]:
        """The blocks in regular form, cut where no quoted cell is open."""
        rest, line = b"", 0
        for block, first_line in blocks:
            if self.separator in _GAPS:
                trimmed = _as_cell(block).str.replace_all(r"(?m)^[^\S\n]+|[^\S\n]+$", "")
                block = trimmed.str.replace_all(_GAPS[self.separator], self.character)[0].encode()
            line = first_line - rest.count(b"\n")
            block, rest = self._regular(rest + block, line)
            if block:
                yield block, line
            line += block.count(b"\n") if rest else 0
            limits.check_line(len(rest), line)
        if rest:
            raise self._quote_error(f"the row on line {line} opens a quote that is never closed")

    def _regular(self, block: bytes, line: int) -> tuple[bytes, bytes]:
        """The whole rows, with their quotes made regular; and the rest."""
        if self.options.no_quotes or b'"' not in block:
            return block, b""
        s = rf"\x{ord(self.character):02x}"
        cell = rf'(?:"(?:[^"]|"")*"|[^"{s}\n]*)'
        regular = _as_cell(block).str.extract(rf"^(?:{cell}(?:{s}{cell})*\n)*", 0)
        n_regular = regular.str.len_bytes()[0]
        # Only a cell's first quote opens it. Spaces may stand before that, and anything after.
        quoted, plain = r'(?> *"((?:[^"]++|"")*+)")', rf"([^{s}\n]*+)"
        cell = rf'(?:{quoted}|(?! *")){plain}'
        rows = re.match(rf"(?>{cell}(?>{s}{cell})*+\n)*+".encode(), block[n_regular:])
        irregular = rows[0] if rows else b""

        def rewrite(found: re.Match[bytes]) -> bytes:
            inside, after = found[1] or b"", found[2] if found[1] is None else found[2].rstrip()
            if after and b"\n" in inside:
                # Two stray quotes would otherwise join all the rows between them into one cell.
                first = line + block.count(b"\n", 0, n_regular + found.start())
                last = first + inside.count(b"\n")
                raise self._quote_error(f"a quote opened on line {first} runs on to line {last}")
            return b'"%s%s"' % (inside, after.replace(b'"', b'""'))

        with_quote = rf'(?<![^{s}\n])(?=[^"{s}\n]*+"){quoted}?{plain}'.encode()
        mended = re.sub(with_quote, rewrite, irregular)
        return block[:n_regular] + mended, block[n_regular + len(irregular) :]

    def _quote_error(self, fault: str) -> ReadError:
        setting = self.options.spell("no_quotes", True)
        return ReadError(f"{fault}. Close it, or use {setting} if quotes in this file are text.")

    def parse(self, rows: bytes, line: int, n_cells: int, hints: Hints) -> pl.DataFrame:
        """The first cells of each row, the marker among them, and the line on which it starts."""
        keys, ending = list(map(key, range(n_cells))), f"{self.character}{_MARKER}\n"
        marked = rows.replace(b"\n", ending.encode())
        n_lines = (len(marked) - len(rows)) // (len(ending.encode()) - 1)
        limits.check_padding(n_lines * (n_cells - _SPARE_CELLS), len(rows), line)
        frame = pl.read_csv(
            # With a header first, Polars takes no row's first bytes for a compressed file's.
            f"{self.character.join(keys)}\n".encode() + marked,
            separator=self.character,
            quote_char=None if self.options.no_quotes else '"',
            schema={name: hints.get(name, pl.String) for name in keys},
            truncate_ragged_lines=True,
        )
        n_breaks = np.zeros(frame.height, np.int64)
        if frame.height < n_lines:
            text = pl.col(pl.String)
            counts = pl.sum_horizontal(text.str.count_matches("\n", literal=True))
            n_breaks += frame.select(counts).to_series().to_numpy()
            frame = frame.with_columns(text.str.replace_all(ending, "\n", literal=True))
        starts = line + np.arange(frame.height) + np.cumsum(n_breaks) - n_breaks
        return frame.hstack([pl.Series(PLACE, starts)])

    def fault(self, head: bytes, first_line: int) -> ReadError | None:
        try:
            list(self.whole_rows([(head, first_line)]))
        except ReadError as error:
            return error
        return None

    def sample(self, head: bytes, first_line: int) -> list[Record]:
        """The first rows that are not empty. A fault is left for the reading of the whole."""
        records = []
        with suppress(ReadError):
            for rows, line in islice(self.whole_rows([(head, first_line)]), 1):
                widest = max(part.count(self.character.encode()) for part in rows.split(b"\n"))
                n_cells = min(widest, limits.MAX_DENSE_COLUMNS) + 2 + _SPARE_CELLS * (b'"' in rows)
                for *cells, start in self.parse(rows, line, n_cells, {}).iter_rows():
                    n_own = cells.index(_MARKER) if _MARKER in cells else len(cells)
                    cells = [cell or "" for cell in cells[:n_own]]
                    records.append(Record(cells, start, start + "".join(cells).count("\n")))
        return [record for record in records if "".join(record.cells).strip()]


class CsvTable(RawTable):
    separator: str

    def __init__(self, text: Text, options: ReadOptions, log: Log) -> None:
        super().__init__(options, log)
        self._text = text
        # Excel reads a first line of this form as the name of the separator.
        declared = re.match(rb'"?sep=([\t -!#-~])"?[ \t]*[\r\n]', text.start())
        first_line = options.header_line or 1 + bool(declared)
        head = self._head(first_line)
        separator = options.separator or (declared and declared[1].decode())
        self._dialect = _Dialect(separator or _find_separator(head, first_line, options), options)
        self.separator = self._dialect.character
        rows = self._dialect.sample(head, first_line)
        if not rows and (fault := self._dialect.fault(head, first_line)):
            raise fault
        self._header = header.find_header(rows, options, log, self.unit)
        self._first_line = max(self._header.n_lines, bool(declared)) + 1
        for row in rows:
            if row.line < self._first_line and any(self._spans_rows(c) for c in row.cells):
                log.warn(
                    f"A quoted cell runs from line {row.line} to line {row.last_line}, and was "
                    "read as part of the header."
                )
        self.set_names(self._header.names)
        if len(self.names) == 1 and not separator:
            self._warn_of_uncut_rows([row.cells[0] for row in rows if row.line >= self._first_line])

    def _warn_of_uncut_rows(self, cells: list[str]) -> None:
        name = self._header.names[0].strip()
        n_alike = sum(bool(_LIKE_A_SEPARATOR.search(cell)) for cell in cells)
        if _LIKE_A_SEPARATOR.search(name) and 2 * n_alike > len(cells):
            self.log.warn(
                f"Each line was read as one cell, under the name {quoted(name)}, because no "
                "separator cuts the lines evenly. If there are several columns, save the table as "
                f"CSV or use {self.options.spell('separator')}."
            )

    def _spans_rows(self, cell: str) -> bool:
        """A stray quote in the header would swallow rows of data as part of a name."""
        return self.separator in cell and "\n" in cell

    def _head(self, first_line: int) -> bytes:
        lines: list[bytes] = []
        for block, _ in self._blocks(_HEAD_BYTES, first_line):
            lines += block.splitlines(keepends=True)
            n_bytes = sum(map(len, lines))
            is_enough = len(lines) > _HEAD_LINES and n_bytes >= _HEAD_BYTES // 2
            if is_enough or n_bytes > limits.MAX_LINE_BYTES:
                break
        return b"".join(lines[: 2 * SAMPLE_ROWS])

    def _blocks(self, size: int, first_line: int) -> Iterator[tuple[bytes, int]]:
        for block, line in self._text.blocks(size):
            if line < first_line:
                parts = block.split(b"\n", first_line - line)
                block, line = parts[-1], first_line
            if block:
                yield block, line

    def share_read(self) -> float:
        return self._text.source.share_read()

    def batches(self, hints: Hints, keep_empty_rows: bool) -> Iterator[pl.DataFrame]:
        return data_rows(self._frames(hints), self._header.names, self, keep_empty_rows)

    def _frames(self, hints: Hints) -> Iterator[pl.DataFrame]:
        """Parse several blocks at once, in order: one alone leaves cores idle at either end."""
        size = min(max(BLOCK_BYTES, BYTES_PER_COLUMN * len(self.names)), _LARGEST_BLOCK)
        blocks = self._dialect.whole_rows(self._blocks(size, self._first_line))
        # The caller has its hints only once it has seen the first block, and that is held back
        # until the second has been read.
        for rows, line in chain([next(blocks, (b"", 0))], islice(blocks, 1)):
            yield self._read(rows, line, hints)
        n_workers = min(pl.thread_pool_size() + 1, _MOST_BLOCKS_AHEAD)
        with ThreadPoolExecutor(n_workers) as workers:
            coming: deque[Future[pl.DataFrame]] = deque()
            for rows, line in blocks:
                coming.append(workers.submit(self._read, rows, line, dict(hints)))
                if len(coming) > n_workers:
                    yield coming.popleft().result()
            yield from (frame.result() for frame in coming)

    def _read(self, rows: bytes, line: int, hints: Hints) -> pl.DataFrame:
        width = len(self.names)
        with suppress(pl.exceptions.ComputeError):  # A cell is not of its hinted type.
            *cells, last, places = self._dialect.parse(rows, line, width + 1, hints)
            if last.eq_missing(_MARKER).all():
                sound = pl.repeat(None, len(last), dtype=pl.Int64, eager=True)
                return pl.DataFrame([*cells, places, sound.alias(WRONG_LENGTH)])
        return self._with_lengths(self._dialect.parse(rows, line, width + 1 + _SPARE_CELLS, {}))

    def _with_lengths(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Take out the markers, note each row of the wrong length, and drop blank lines."""
        *columns, places = frame
        width, lengths = len(self.names), np.full(frame.height, len(columns))
        for position, column in enumerate(columns):
            if (is_marker := column.eq_missing(_MARKER)).any():
                lengths[is_marker.to_numpy()] = position
                columns[position] = column.set(is_marker, None)
        # A row may differ from the header in empty cells at the end.
        n_named = max(set(range(width)) - self.unnamed, default=0) + 1
        has_no_more = are_blank(columns[width:])
        fits = has_no_more & pl.Series((lengths >= n_named) & (lengths < len(columns)))
        wrong = pl.Series(WRONG_LENGTH, lengths).set(fits, None)
        is_blank_line = has_no_more & are_blank(columns[:width]) & pl.Series(lengths != width)
        return pl.DataFrame([*columns[:width], places, wrong]).filter(~is_blank_line)


def _as_cell(block: bytes) -> pl.Series:
    """A block as one string, for Polars' regular expressions, which are faster than Python's."""
    return pl.Series([block]).cast(pl.String)


def _find_separator(head: bytes, first_line: int, options: ReadOptions) -> str:
    """The separator that cuts the most rows into the same number of cells."""

    def sample(separator: str) -> list[Record]:
        return _Dialect(separator, options).sample(head, first_line)

    best, best_score, best_rows = None, 0.0, []
    for separator in (s for s in _SEPARATORS if s.encode() in head):
        rows = sample(separator)
        widths = [len(row.cells) for row in rows]
        width = header.usual(widths)
        # For the sake of ragged files, a row also scores for being cut at all.
        score = (widths.count(width) + sum(w > 1 for w in widths)) / max(1, len(widths))
        if width > 1 and score > best_score and not _is_one_column_of_numbers(rows, separator):
            best, best_score, best_rows = separator, score, rows
    if best is None and not _Dialect(_NO_SEPARATOR, options).fault(head, first_line):
        # If only a faulty quote hides the columns, the reading of the whole will report it.
        best = next((s for s in _SEPARATORS if _Dialect(s, options).fault(head, first_line)), None)
    if best is None or (best == "\t" and _tabs_only_align(best_rows)):
        samples = {gap: sample(gap) for gap in _GAPS}
        gaps = [gap for gap in _GAPS if _is_aligned(samples[gap])]
        if best is None:  # The wide gap goes first here, since it leaves a title in one piece.
            gaps += [gap for gap in reversed(_GAPS) if _is_aligned(_without_remarks(samples[gap]))]
        best = gaps[0] if gaps else best
    # One column: any separator will do that its cells do not contain.
    return best or next((s for s in ",;\t|" if s.encode() not in head), _NO_SEPARATOR)


def _is_one_column_of_numbers(rows: list[Record], separator: str) -> bool:
    """Whether the commas are those of decimals or thousands, under a single name."""
    cut = (",".join(row.cells) for row in rows[1:] if len(row.cells) > 1)
    return separator == "," and len(rows[0].cells) == 1 and all(map(looks_like_number, cut))


def _tabs_only_align(rows: list[Record]) -> bool:
    """Whether tabs cut the rows unevenly, or leave several numbers in a cell of every row."""
    has_gaps = (any(re.search(r"\d {2,}[-.\d]", cell) for cell in row.cells) for row in rows[1:])
    return len({len(row.cells) for row in rows}) > 1 or all(has_gaps)


def _is_aligned(rows: list[Record]) -> bool:
    """Whether white space separates columns, rather than the words of a single column."""
    is_even = len({len(row.cells) for row in rows}) == 1 and len(rows[0].cells) > 1
    return len(rows) > 1 and is_even and all(map(_is_data_or_rule, rows[1:]))


def _is_data_or_rule(row: Record) -> bool:
    return header.is_rule(row.cells) or any(map(looks_like_value, row.cells))


def _without_remarks(rows: list[Record]) -> list[Record]:
    """The rows of the usual width, from a header on, if only a few titles and notes are not."""
    width = header.usual([len(row.cells) for row in rows])
    body = [k for k, row in enumerate(rows) if len(row.cells) == width and _is_data_or_rule(row)]
    if not body or not body[0] or 2 * len(body) <= len(rows):
        return []
    return rows[body[0] - 1 : body[-1] + 1]
