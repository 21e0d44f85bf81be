"""Cut delimited text into blocks of whole rows, and tell which blocks are regular.

In a regular block every quote stands where RFC 4180 allows one and every line ends in LF or CRLF.
Polars reads exactly those correctly. The checks work on masks with one bit for each byte, 64 bytes
at a time, which makes them cheap beside the parsing.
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
# Bytes are compared a piece at a time, so that the results stay in the L2 cache.
_PIECE = 1 << 18

Mask = NDArray[np.uint64]


def _mask(data: bytes, byte: int) -> Mask:
    """Bit i is set where data[i] is this byte."""
    view, packed = np.frombuffer(data, np.uint8), np.zeros(-(-len(data) // 64) * 8, np.uint8)
    for start in range(0, len(view), _PIECE) if byte in data else ():
        bits = np.packbits(view[start : start + _PIECE] == byte, bitorder="little")
        packed[start // 8 : start // 8 + len(bits)] = bits
    return packed.view("<u8")


def _count(mask: Mask) -> int:
    return int(np.bitwise_count(mask).sum())


def _positions(mask: Mask) -> NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(mask.astype("<u8").view(np.uint8), bitorder="little"))


def _following(mask: Mask) -> Mask:
    """The bytes that come right after the marked ones."""
    shifted = mask << np.uint64(1)
    shifted[1:] |= mask[:-1] >> 63
    return shifted


def _within(quotes: Mask) -> Mask:
    """The bytes at which an odd number of quotes has been seen: a running exclusive or."""
    odd = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        odd ^= odd << shift
    odd[1:] ^= -np.bitwise_xor.accumulate(odd >> 63)[:-1]
    return odd


@dataclass(frozen=True)
class Block:
    # A line of column keys, then the rows. With that line first, Polars takes no row for its
    # header, and no row's first bytes for the mark of a compressed file.
    data: bytes
    first_line: int
    n_lines: int
    is_regular: bool
    is_in_open_quote: bool
    line_ends: Mask
    # The bytes within quotes, if there are any.
    quoted: Mask | None

    @classmethod
    def scan(cls, data: bytes, first_line: int, separator: str, no_quotes: bool) -> "Block":
        line_ends, quoted = _mask(data, _LF), None
        returns = _mask(data, _CR) if _CR in data else None
        n_lone = 0 if returns is None else _count(returns) - _count(_following(returns) & line_ends)
        is_regular, is_open = not n_lone, False
        if _QUOTE in data and not no_quotes:
            quotes = _mask(data, _QUOTE)
            quoted = _within(quotes)
            # A doubled quote inside a cell counts as closing the cell and opening it again.
            borders = quotes | line_ends | _mask(data, ord(separator))
            borders |= 0 if returns is None else returns
            opens_midway = quotes & quoted & ~_following(borders)
            closes_midway = _following(quotes & ~quoted) & ~borders
            is_regular = is_regular and not (opens_midway.any() or closes_midway.any())
            is_open = _count(quotes) % 2 == 1
        n_lines = _count(line_ends) + n_lone - 1
        return cls(data, first_line, n_lines, is_regular, is_open, line_ends, quoted)

    @property
    def rows(self) -> bytes:
        return self.data[self.data.index(b"\n") + 1 :]

    def _outside_quotes(self, mask: Mask) -> Mask:
        return mask if self.quoted is None else mask & ~self.quoted

    def count_separators(self, separator: str) -> int:
        return _count(self._outside_quotes(_mask(self.data, ord(separator))))

    def row_lines(self) -> NDArray[np.intp]:
        """The line on which each row of a regular block starts."""
        row_ends = _positions(self._outside_quotes(self.line_ends))
        return self.first_line + np.searchsorted(_positions(self.line_ends), row_ends[:-1])

    def n_whole_bytes(self, separator: str) -> int:
        """Where the last whole row ends. The block may stop inside a cell of several lines."""
        if self.quoted is None or (self.is_regular and not self.is_in_open_quote):
            return len(self.data)
        if self.is_regular:
            return int(_positions(self._outside_quotes(self.line_ends))[-1]) + 1
        # As the csv module has it: only a cell's first quote opens a quoted cell. The repeated
        # groups are atomic because early releases of Python 3.11 keep part of a failed repeat.
        escaped = re.escape(separator)
        cell = rf'(?: *+"(?>[^"]++|"")*+"|(?! *+"))[^{escaped}\r\n]*+'
        rows = re.match(rf"(?>{cell}(?>{escaped}{cell})*+(?:\r\n|\r|\n))*+".encode(), self.data)
        return rows.end() if rows else 0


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
            block = Block.scan(data, first_line, separator, options.no_quotes)
            if (whole := block.n_whole_bytes(separator)) < len(data):
                block = Block.scan(data[:whole], first_line, separator, options.no_quotes)
            rest, first_line = data[whole:] + chunk[end:], first_line + block.n_lines
            if block.n_lines:
                yield block
        else:
            rest += chunk
        limits.check_line(len(rest), first_line)
    if rest:
        raise ReadError(
            f"the row on line {first_line} opens a quote that is never closed. Close it, or use "
            f"{options.spell('no_quotes', True)} if quotes in this file are ordinary text."
        )
