"""LibSVM text, `label qid:7 3:0.5 12:1 # comment`, read into a sparse matrix.

Every space becomes a line end, which turns a block into a two-column CSV that Polars parses on
all cores. NumPy then works out which entries belong to which row.

Index i is column i. Guessing whether a file counts from 0 or from 1 would shift the columns of
any test file that happens not to use the first one.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tabwise.table import limits
from tabwise.table.formats.common.decoding import Text
from tabwise.table.options import Log, ReadError, ReadOptions, quoted
from tabwise.table.tables import SparseArray

BLOCK_BYTES = 4 << 20
_COMMENT = re.compile(rb"#[^\n]*")
_SPACES_TO_LINE_ENDS = bytes.maketrans(b" \t", b"\n\n")
_LF, _COLON, _Q = b"\n:q"
# Query ids pass through a float64, which holds whole numbers exactly up to here.
_LARGEST_QID = 2**53 - 1
_START = re.compile(
    rb"(?>[ \t]*(?:#[^\r\n]*)?[\r\n]+|[-+.\d]+[ \t]*[\r\n]+)*+"
    rb"[ \t]*(?:[-+.,\deE]+[ \t]+)?(?:qid|\d+):[-+.\deE]+(?:[ \t\r\n#]|$)"
)


class SparseRows(NamedTuple):
    """The contents of a LibSVM file.

    Attributes
    ----------
    X : scipy.sparse.csr_array of float64
    y : ndarray of float64
        NaN for a line without a label.
    qid : ndarray of int64, or None
        Each row's query, if the file has them.
    """

    X: SparseArray
    y: NDArray[np.float64]
    qid: NDArray[np.int64] | None


class _Entries(NamedTuple):
    """One block, with an element for each row or for each entry."""

    labels: NDArray[np.float64]
    qid: NDArray[np.float64]
    lines: NDArray[np.int64]
    sizes: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.float64]


def looks_like_libsvm(start: bytes) -> bool:
    return bool(_START.match(start))


class SparseFile:
    unit = "line"

    def __init__(self, text: Text, options: ReadOptions, log: Log) -> None:
        self._text, self.options, self.log = text, options, log

    def share_read(self) -> float:
        return self._text.source.share_read()

    def index_range(self) -> tuple[int, int]:
        """The lowest and the highest index in the file."""
        lowest, highest = limits.MAX_COLUMNS, 0
        for part in self._parts(0):
            lowest, highest = part.indices.min(initial=lowest), part.indices.max(initial=highest)
        return int(lowest), int(highest)

    def read(self, n_columns: int | None = None) -> tuple[SparseRows, NDArray[np.int64]]:
        """The whole file, and the line of each row."""
        parts = list(self._parts(self.options.first_index or 0))
        if not parts:
            raise ReadError("it is empty.")
        whole = _Entries(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
        del parts
        return self._assemble(whole, n_columns), whole.lines

    def stream(self, n_columns: int) -> Iterator[tuple[SparseRows, NDArray[np.int64]]]:
        for part in self._parts(self.options.first_index or 0):
            yield self._assemble(part, n_columns), part.lines

    def _parts(self, first_index: int) -> Iterator[_Entries]:
        for block, first_line in self._text.blocks(BLOCK_BYTES):
            if b"#" in block:
                block = _COMMENT.sub(b"", block)
            if not block.isspace():
                yield _parse(block, first_line, first_index)

    def _assemble(self, entries: _Entries, n_columns: int | None) -> SparseRows:
        from scipy.sparse import csr_array

        n_used = int(entries.indices.max(initial=0)) + 1
        index_type = np.int32 if len(entries.values) < 2**31 else np.int64
        starts = np.concatenate([[0], np.cumsum(entries.sizes)]).astype(index_type)
        shape = (len(entries.lines), max(n_used, n_columns or 0))
        matrix = csr_array((entries.values, entries.indices, starts), shape=shape)
        matrix.sort_indices()
        if not matrix.has_canonical_format:
            _refuse_repeat(matrix, entries.lines, self.options.first_index or 0)
        if n_columns is not None and n_used > n_columns:
            self.log.warn(
                f"Left out the entries beyond the {n_columns:,} columns that are expected."
            )
            matrix.resize((shape[0], n_columns))
        return SparseRows(matrix, entries.labels, _query_ids(entries))


def _parse(block: bytes, first_line: int, first_index: int) -> _Entries:
    tokens = block.translate(_SPACES_TO_LINE_ENDS)
    view = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(np.frombuffer(tokens, np.uint8) == _LF)
    starts = np.concatenate([[0], ends[:-1] + 1])
    left, right, has_right = _numbers(tokens, len(ends))
    ends_line = view[ends] == _LF
    lines = first_line + np.cumsum(ends_line) - ends_line
    if not (is_token := ends > starts).all():
        starts, ends, lines = starts[is_token], ends[is_token], lines[is_token]
        left, right, has_right = left[is_token], right[is_token], has_right[is_token]
    is_first = np.concatenate([[True], lines[1:] != lines[:-1]])
    is_label = is_first & ~has_right & ~np.isnan(left)
    is_qid = (view[starts] == _Q) & has_right
    is_entry = has_right & (left == np.floor(left))
    is_entry &= (left >= first_index) & (left < limits.MAX_COLUMNS)
    is_sound = is_label | is_entry | is_qid
    # The parser above forgives "1:" and "1:2:3" in a label or an entry; the colons tell.
    colons = np.flatnonzero(view == _COLON)
    if len(colons) != np.count_nonzero(has_right):
        is_sound &= np.bincount(np.searchsorted(ends, colons), minlength=len(ends)) == has_right
    firsts, at_qid = np.flatnonzero(is_first), np.flatnonzero(is_qid)
    is_sound[at_qid] &= _is_query_id(block, starts[at_qid], right[at_qid], lines[at_qid])
    if not is_sound.all():
        at = int(np.argmin(is_sound))
        _refuse(block[starts[at] : ends[at]], int(lines[at]), bool(is_first[at]), first_index)
    qid = np.full(len(firsts), np.nan)
    qid[np.searchsorted(firsts, at_qid, side="right") - 1] = right[at_qid]
    return _Entries(
        labels=np.where(is_label[firsts], left[firsts], np.nan),
        qid=qid,
        lines=lines[firsts],
        sizes=np.add.reduceat(is_entry, firsts, dtype=np.int64),
        indices=left[is_entry].astype(np.int32) - first_index,
        values=right[is_entry],
    )


def _numbers(tokens: bytes, n_tokens: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_]]:
    """What stands left and right of each token's colon, NaN if no number, and which have both."""
    if not tokens.isascii():
        tokens = re.sub(rb"[\x80-\xff]", b"?", tokens)
    frame = pl.read_csv(
        b"left:right\n" + tokens,
        separator=":",
        quote_char=None,
        schema={"left": pl.Float64, "right": pl.Float64},
        ignore_errors=True,
        truncate_ragged_lines=True,
    )
    if frame.height != n_tokens:
        raise ReadError("it is not in LibSVM format.")
    left, right = frame
    return left.to_numpy(), right.to_numpy(), right.is_not_null().to_numpy()


def _is_query_id(
    block: bytes, starts: NDArray[Any], ids: NDArray[Any], lines: NDArray[Any]
) -> NDArray[np.bool_]:
    view = np.frombuffer(block, np.uint8)
    spelling = view.take(starts[:, None] + np.arange(4), mode="clip")
    is_sound = (spelling == list(b"qid:")).all(axis=1) & (np.diff(lines, prepend=0) > 0)
    return is_sound & (ids == np.floor(ids)) & (np.abs(ids) <= _LARGEST_QID)


def _refuse(token: bytes, line: int, is_first: bool, first_index: int) -> NoReturn:
    text = token.decode(errors="replace")
    if text.startswith("qid:"):
        fault = "a line has one query id, a whole number below 2**53"
    elif is_first and re.fullmatch(r"\d+(,\d+)+", text):
        fault = "a line can have only one label"
    elif re.fullmatch(r"-?\d+:[-+.\deE]+", text):
        fault = (
            f"an entry is an index from {first_index} to {limits.MAX_COLUMNS - 1:,}, a "
            "colon and a number"
        )
    else:
        fault = "expected a number as the label" if is_first else "expected index:value"
    raise ReadError(f"line {line} has {quoted(text)}: {fault}.")


def _refuse_repeat(matrix: Any, lines: NDArray[np.int64], first_index: int) -> NoReturn:
    rows = np.repeat(np.arange(len(lines)), np.diff(matrix.indptr))
    at = np.argmax((np.diff(matrix.indices) == 0) & (np.diff(rows) == 0))
    raise ReadError(f"line {lines[rows[at]]} has index {matrix.indices[at] + first_index} twice.")


def _query_ids(entries: _Entries) -> NDArray[np.int64] | None:
    lacks = np.isnan(entries.qid)
    if lacks.all():
        return None
    if lacks.any():
        raise ReadError(f"line {entries.lines[np.argmax(lacks)]} has no qid, and other lines do.")
    return entries.qid.astype(np.int64)
