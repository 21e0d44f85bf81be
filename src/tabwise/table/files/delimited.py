"""CSV and its relatives, a block at a time.

Polars parses regular blocks. It pads a short row in silence and cannot say which line is at
fault, so any block that is in doubt goes through the csv module, which is slow and exact, and is
written out again in regular form.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import numpy as np
import polars as pl

from tabwise.table.files import layout, limits
from tabwise.table.files.blocks import Block, cut_blocks
from tabwise.table.files.layout import Record
from tabwise.table.files.options import Log, ReadError, ReadOptions, counted, quoted
from tabwise.table.files.raw import PLACE, Hints, RawTable, key
from tabwise.table.files.rows import data_rows
from tabwise.table.files.text import Text

BLOCK_BYTES = 8 << 20
# Polars spends a fixed time on each column of a block, so wide tables get larger blocks.
BYTES_PER_COLUMN = 8 << 10
_LARGEST_BLOCK = 256 << 20
_MOST_BLOCKS_AHEAD = 8
_HEAD_BYTES = 1 << 18
_HEAD_LINES = 20
# Notes under a table, such as its source or "(20 rows affected)", take no more lines than this.
_MOST_NOTES = 10
# What fixed-width and DOS exports leave on an otherwise empty line.
_BLANK = " \t\r\n\0\x1a\xa0"


class DelimitedTable(RawTable):
    separator: str

    def __init__(self, text: Text, options: ReadOptions, log: Log) -> None:
        super().__init__(options, log)
        self._text = text
        lines = self._first_lines()
        # Excel reads a first line of this form as the name of the separator.
        declared = re.fullmatch(r'"?sep=([\t -!#-~])"?\s*', lines[0]) if lines else None
        visible = ["\n", *lines[1:]] if declared else lines
        self.separator = (
            options.separator
            or (declared and declared[1])
            or layout.find_separator(visible, options)
        )
        rows = layout.sample(visible, self.separator, options)
        header = layout.find_header(rows, options, log, self.unit)
        n_lines = max(header.n_lines, bool(declared))
        above = "".join(lines[:n_lines]).encode(errors="surrogateescape")
        text.decode(above, 1)
        self._check_header(rows, header)
        self._first_byte, self._first_line = len(above), n_lines + 1
        self._header = header.names
        self.set_names(header.names)
        self._keys = [key(position) for position in range(len(self.names))]
        self._n_named = max(set(range(len(self.names))) - self.unnamed, default=0) + 1

    def _first_lines(self) -> list[str]:
        n_wanted = _HEAD_LINES + (self.options.header_line or 0)
        chunks, n_bytes, n_lines, is_cut = [], 0, 0, False
        for chunk in self._text.chunks(_HEAD_BYTES):
            chunks.append(chunk)
            n_bytes += len(chunk)
            n_lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
            if not n_lines:
                limits.check_line(n_bytes, 1)
            is_cut = n_bytes >= _HEAD_BYTES and n_lines > n_wanted
            if is_cut := is_cut or n_bytes > limits.MAX_LINE_BYTES:
                break
        lines = b"".join(chunks).splitlines(keepends=True)
        return [line.decode(errors="surrogateescape") for line in lines[: -1 if is_cut else None]]

    def _check_header(self, rows: list[Record], header: layout.Header) -> None:
        """A stray quote in the header would swallow rows of data as part of a name."""
        for row in rows:
            spans_lines = row.line < row.last_line <= header.n_lines
            if spans_lines and any(self.separator in c and "\n" in c for c in row.cells):
                self.log.warn(
                    f"A quoted cell runs from line {row.line} to line {row.last_line}, and was "
                    "read as part of the header."
                )

    def share_read(self) -> float:
        return self._text.source.bytes_read / max(1, self._text.source.size)

    def batches(self, hints: Hints, keep_empty_rows: bool) -> Iterator[pl.DataFrame]:
        return data_rows(self._frames(hints), self._header, self, keep_empty_rows)

    def _frames(self, hints: Hints) -> Iterator[pl.DataFrame]:
        keys = (self.separator.join(self._keys) + "\n").encode()
        blocks = cut_blocks(self._chunks(), keys, self.separator, self._first_line, self.options)
        mender = _Mender(self._text, self, self._n_named)
        yield pl.DataFrame(schema={**dict.fromkeys(self._keys, pl.String), PLACE: pl.Int64})
        for block, frame in self._parse_ahead(blocks, hints):
            if frame is None or mender.has_notes:
                frame = mender.read(block, self._keys)
            yield frame
        mender.finish()

    def _parse_ahead(
        self, blocks: Iterator[Block], hints: Hints
    ) -> Iterator[tuple[Block, pl.DataFrame | None]]:
        """Parse several blocks at once, in order: one alone leaves cores idle at either end."""
        # The caller has its hints only once it has seen the first block, and that is held back
        # until the second has been read.
        for block in islice(blocks, 2):
            yield block, self._read_regular(block, hints)
        n_workers = min(pl.thread_pool_size() + 1, _MOST_BLOCKS_AHEAD)
        with ThreadPoolExecutor(n_workers) as workers:
            coming: deque[tuple[Block, Future[pl.DataFrame | None]]] = deque()
            for block in blocks:
                coming.append((block, workers.submit(self._read_regular, block, dict(hints))))
                if len(coming) > n_workers:
                    ready, frame = coming.popleft()
                    yield ready, frame.result()
            yield from ((block, frame.result()) for block, frame in coming)

    def _chunks(self) -> Iterator[bytes]:
        size = min(max(BLOCK_BYTES, BYTES_PER_COLUMN * len(self.names)), _LARGEST_BLOCK)
        to_skip = self._first_byte
        for chunk in self._text.chunks(size):
            yield chunk[to_skip:]
            to_skip = max(0, to_skip - len(chunk))

    def _read_regular(self, block: Block, hints: Hints) -> pl.DataFrame | None:
        """Parse a block with Polars, or return None where its answer cannot be trusted."""
        if not block.is_regular or self.separator == " ":
            return None
        frame = self._parse(block, hints)
        if frame is None and hints:
            frame = self._parse(block, {})
        if frame is None or self._has_short_rows(block, frame):
            return None
        if frame.height == block.n_lines:
            lines = np.arange(block.first_line, block.first_line + block.n_lines)
        else:
            lines = block.row_lines()
        return frame.hstack([pl.Series(PLACE, lines)]) if len(lines) == frame.height else None

    def _parse(self, block: Block, hints: Hints) -> pl.DataFrame | None:
        try:
            return pl.read_csv(
                block.data,
                separator=self.separator,
                quote_char=None if self.options.no_quotes else '"',
                schema={name: hints.get(name, pl.String) for name in self._keys},
            )
        except pl.exceptions.PolarsError:
            return None

    def _has_short_rows(self, block: Block, frame: pl.DataFrame) -> bool:
        """Polars refuses long rows, so all are whole exactly when the separators add up."""
        if not frame.to_series(frame.width - 1).has_nulls():
            return False
        return block.count_separators(self.separator) != (frame.height + 1) * (frame.width - 1)


class _Mender:
    """Reads irregular blocks row by row, and deals with rows of the wrong length."""

    def __init__(self, text: Text, table: DelimitedTable, n_named: int) -> None:
        self._text, self._table, self._options = text, table, table.options
        self._width, self._n_named = len(table.names), n_named
        # Lone cells are notes if no row follows them, and ragged rows if one does.
        self._notes: list[Record] = []
        self._n_ragged = self._first_ragged = 0
        escaped = re.escape(table.separator)
        cell = rf'(?: *+"(?>[^"]++|"")*+" *+|(?! *+")[^{escaped}\r\n]*+)'
        self._well_quoted = re.compile(rf"{cell}(?>{escaped}{cell})*+\s*")

    @property
    def has_notes(self) -> bool:
        return bool(self._notes)

    def read(self, block: Block, keys: list[str]) -> pl.DataFrame:
        lines = io.StringIO(self._text.decode(block.rows, block.first_line), newline="").readlines()
        regular, places = io.StringIO(), []
        writer = csv.writer(regular)
        writer.writerow(keys)
        for row in layout.records(lines, self._table.separator, self._options, block.first_line):
            if row.last_line > row.line:
                start = row.line - block.first_line
                self._check_quotes(row, lines[start : start + row.last_line - row.line + 1])
            for whole in self._whole(row):
                writer.writerow(whole.cells)
                places.append(whole.line)
        frame = pl.read_csv(regular.getvalue().encode(), infer_schema=False)
        return frame.hstack([pl.Series(PLACE, places, pl.Int64)])

    def _check_quotes(self, row: Record, lines: list[str]) -> None:
        """Two stray quotes would otherwise join all the rows between them into one cell."""
        if not self._well_quoted.fullmatch("".join(lines)):
            raise ReadError(
                f"a quote opened on line {row.line} runs on to line {row.last_line}. Close it, or "
                f"use {self._options.spell('no_quotes', True)} if quotes in this file are text."
            )

    def _whole(self, row: Record) -> list[Record]:
        """The rows of full width to write, now that `row` has been seen."""
        n_cells = len(row.cells)
        if n_cells == self._width and not self._notes:
            return [row]
        if n_cells <= 1 and not "".join(row.cells).strip(_BLANK):
            return [self._resized(row)] if self._width == 1 else []
        if n_cells == 1 and self._may_be_note(row.cells[0]):
            self._notes.append(row)
            return []
        is_empty = not "".join(row.cells).strip(_BLANK)
        if is_empty and n_cells != self._width:
            return []
        rows, self._notes = [*self._notes, row], []
        return [self._resized(row) for row in rows if self._fits(row) or self._keep_ragged(row)]

    def _may_be_note(self, cell: str) -> bool:
        # With two columns, or with a number, a lone cell is more likely a row that was cut short.
        is_marked = cell.startswith(("```", "#"))
        is_prose = self._n_named > 2 and " " in cell.strip() and self._options.ragged is None
        return len(self._notes) < _MOST_NOTES and (is_marked or is_prose)

    def _fits(self, row: Record) -> bool:
        """Whether a row differs from the header only in empty cells at the end."""
        return len(row.cells) >= self._n_named and not "".join(row.cells[self._width :]).strip()

    def _resized(self, row: Record) -> Record:
        cells = [*row.cells[: self._width], *[""] * (self._width - len(row.cells))]
        return Record(cells, row.line, row.last_line)

    def _keep_ragged(self, row: Record) -> bool:
        options = self._options
        if options.ragged is None:
            raise ReadError(
                f"line {row.line} has {counted(len(row.cells), 'cell')} where the header has "
                f"{self._width}: {quoted(self._table.separator.join(row.cells))}. Mend it, or use "
                f"{options.spell('ragged', 'fill')} to pad short rows and cut long ones, or "
                f"{options.spell('ragged', 'skip')} to leave such rows out."
            )
        self._n_ragged += 1
        self._first_ragged = self._first_ragged or row.line
        return options.ragged == "fill"

    def finish(self) -> None:
        log = self._table.log
        if self._notes:
            first = self._notes[0]
            log.warn(
                f"Left out {counted(len(self._notes), 'line')} of text below the table, from line "
                f"{first.line}: {quoted(first.cells[0])}."
            )
        if self._n_ragged:
            action = "Padded or cut" if self._options.ragged == "fill" else "Left out"
            log.warn(
                f"{action} {counted(self._n_ragged, 'row')} of the wrong length, the first on "
                f"line {self._first_ragged}."
            )
