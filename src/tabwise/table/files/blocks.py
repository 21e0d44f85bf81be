"""Cut delimited text into blocks of whole rows, and tell which blocks are regular.

In a regular block every quote stands where RFC 4180 allows one and every line ends in LF or CRLF.
Polars reads exactly those correctly. The checks are a few passes of NumPy over the bytes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tabwise.table.files import limits
from tabwise.table.files.options import ReadError, ReadOptions

_LF, _CR, _QUOTE = b'\n\r"'
# Comparisons are made a piece at a time, so that their results stay in the L2 cache.
_PIECE = 1 << 18


@dataclass(frozen=True)
class Block:
    # A line of column keys, then the rows. With that line first, Polars takes no row for its
    # header, and no row's first bytes for the mark of a compressed file.
    data: bytes
    first_line: int
    n_lines: int
    is_regular: bool

    @property
    def rows(self) -> bytes:
        return self.data[self.data.index(b"\n") + 1 :]

    def row_lines(self) -> NDArray[np.int64]:
        """The line on which each row of a regular block starts."""
        ends = find_byte(self.data, _LF)
        is_outside_quotes = np.searchsorted(find_byte(self.data, _QUOTE), ends) % 2 == 0
        return self.first_line + np.flatnonzero(is_outside_quotes)[:-1]


def _pieces(data: bytes) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    view = np.frombuffer(data, np.uint8)
    return ((start, view[start : start + _PIECE]) for start in range(0, len(view), _PIECE))


def count_byte(data: bytes, byte: int) -> int:
    """As `bytes.count`, and several times as fast."""
    return sum(int(np.count_nonzero(piece == byte)) for _, piece in _pieces(data))


def find_byte(data: bytes, byte: int) -> NDArray[np.intp]:
    return np.concatenate([np.flatnonzero(piece == byte) + at for at, piece in _pieces(data)])


def cut_blocks(
    chunks: Iterator[bytes], keys: bytes, separator: str, first_line: int, options: ReadOptions
) -> Iterator[Block]:
    """Yield the rows in `chunks` as blocks, each led by the line `keys`."""
    rest = b""
    for chunk in chain(chunks, [None]):
        if chunk is None:
            if not rest:
                return
            chunk = b"\n"
        # A CR at the very end may be half of a CRLF.
        end = (chunk.rfind(b"\n") + 1) or (chunk.rfind(b"\r", 0, -1) + 1)
        if end:
            data = b"".join((keys, rest, memoryview(chunk)[:end]))
            whole, is_regular = _whole_rows(data, separator, options.no_quotes)
            rest = data[whole:] + chunk[end:]
            if whole > len(keys):
                block = _block(data[:whole], first_line, is_regular)
                first_line += block.n_lines
                yield block
        else:
            rest += chunk
        limits.check_line(len(rest), first_line)
    if rest:
        raise ReadError(
            f"the row on line {first_line} opens a quote that is never closed. Close it, or use "
            f"{options.spell('no_quotes', True)} if quotes in this file are ordinary text."
        )


def _block(data: bytes, first_line: int, is_regular: bool) -> Block:
    n_lines = count_byte(data, _LF) - 1
    if _CR in data:
        following = np.frombuffer(data, np.uint8).take(find_byte(data, _CR) + 1, mode="clip")
        n_lone_returns = int(np.count_nonzero(following != _LF))
        n_lines += n_lone_returns
        is_regular = is_regular and not n_lone_returns
    return Block(data, first_line, n_lines, is_regular)


def _whole_rows(data: bytes, separator: str, no_quotes: bool) -> tuple[int, bool]:
    """How many bytes form whole rows, and whether their quotes are regular."""
    if no_quotes or _QUOTE not in data:
        return len(data), True
    quotes = find_byte(data, _QUOTE)
    view = np.frombuffer(data, np.uint8)
    # A doubled quote inside a cell counts as closing the cell and opening it again.
    is_border = np.zeros(256, bool)
    is_border[[ord(separator), _LF, _CR, _QUOTE]] = True
    is_regular = bool(
        is_border.take(view.take(quotes[0::2] - 1)).all()
        and is_border.take(view.take(quotes[1::2] + 1)).all()
    )
    if is_regular and len(quotes) % 2 == 0:
        return len(data), True
    rows = _rows_pattern(separator).match(data)
    return rows.end() if rows else 0, is_regular


def _rows_pattern(separator: str) -> re.Pattern[bytes]:
    """Matches whole rows as the csv module splits them: only a cell's first quote opens one."""
    escaped = re.escape(separator)
    plain = rf"[^{escaped}\r\n]*+"
    cell = rf'(?: *+"(?:[^"]++|"")*+"|(?! *+")){plain}'
    return re.compile(rf"(?:{cell}(?:{escaped}{cell})*+(?:\r\n|\r|\n))*+".encode())
