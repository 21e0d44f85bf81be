"""A folder or a glob of files, read as one table: one file's rows after another's."""

import glob
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from tabwise.table.files.column_reader import Request
from tabwise.table.files.dense import DenseFile
from tabwise.table.files.opening import open_table
from tabwise.table.formats.base import PLACE, Hints, RawTable, key
from tabwise.table.options import Log, ReadError, ReadOptions, ReadWarning, listed

# A row's place is its file's number, from 1, times this, plus its place in that file.
_PLACES_PER_FILE = 10**12
_JOINED_PLACE = re.compile(r"\b(line|row) (\d{13,})\b")
_WILDCARD = re.compile(r"[*?\[]")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def names_many(source: str | os.PathLike[str]) -> bool:
    """Whether this is a folder or a pattern. A file's own name may hold brackets."""
    path = os.path.expanduser(source)
    return os.path.isdir(path) or (not os.path.exists(path) and bool(_WILDCARD.search(path)))


def list_files(source: str | os.PathLike[str]) -> list[Path]:
    """The files that are meant, with part-2 before part-10.

    Below a folder, names that start with a dot or an underscore are bookkeeping, such as _SUCCESS.
    """
    text = os.path.expanduser(source)
    if not names_many(text):
        return [Path(text)]
    found = Path(text).rglob("*") if os.path.isdir(text) else glob.glob(text, recursive=True)
    files = [
        path
        for path in map(Path, found)
        if path.is_file() and not any(name[0] in "._" for name in _below(source, path))
    ]
    if not files:
        raise ReadError(f"{os.fspath(source)}: no file is there.")
    return sorted(files, key=_natural)


def _below(source: str | os.PathLike[str], path: Path) -> tuple[str, ...]:
    """The parts of a file's path that the source does not spell out."""
    text = os.path.expanduser(source)
    fixed = text if os.path.exists(text) else os.path.dirname(_WILDCARD.split(text)[0])
    return path.parts[len(Path(fixed).parts) :]


def _natural(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)], str(path)


class JoinedTable(RawTable):
    """Files with the same columns, in any order. A subfolder such as year=2025 is a column too."""

    def __init__(self, source: str | os.PathLike[str], options: ReadOptions) -> None:
        super().__init__(options, Log())
        self.paths = list_files(source)
        self.numbers: Sequence[int] = range(len(self.paths))  # Of the files to read.
        self._n_read = 0
        self._source = os.fspath(source)
        with open_table(self.paths[0], options) as file:
            first = _dense(file)
        self._own_names, self.unnamed = first.names, first.unnamed
        self.unit, self.is_typed, self.separator = first.unit, first.is_typed, first.separator
        self._constants = _folder_columns(self.paths, source, first)
        self.names = [*first.names, *self._constants]

    def count_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.paths)

    def share_read(self) -> float:
        return self._n_read / len(self.numbers)

    def whole(self, keys: list[str]) -> pl.DataFrame:
        frames = []
        for number in self.numbers:
            with self._opened(number) as (table, own_keys):
                frame = table.whole([own_keys[k] for k in keys if k in own_keys] or [key(0)])
            frames.append(self._aligned(frame, number, own_keys).select(*keys, PLACE))
        return pl.concat(frames, how="vertical_relaxed")

    def batches(self, hints: Hints, keep_empty_rows: bool) -> Iterator[pl.DataFrame]:
        for number in self.numbers:
            with self._opened(number) as (table, own_keys):
                is_in_order = table.names == self._own_names
                for frame in table.batches(hints if is_in_order else {}, keep_empty_rows):
                    yield self._aligned(frame, number, own_keys)

    def spelled(self, message: str) -> str:
        """A message with each place given as a line or row of a file."""

        def place(match: re.Match[str]) -> str:
            number, inside = divmod(int(match[2]), _PLACES_PER_FILE)
            if number > len(self.paths):
                return match[0]
            return f"{match[1]} {inside} of {self.paths[number - 1]}"

        return _JOINED_PLACE.sub(place, message)

    @contextmanager
    def spelling_places(self) -> Iterator[None]:
        """Inside it, a fault in the table names its file, or else the folder."""
        try:
            yield
        except ReadError as error:
            is_placed = str(error).startswith(tuple(f"{path}: " for path in self.paths))
            raise ReadError(
                f"{self._source}: " * (not is_placed) + self.spelled(str(error))
            ) from None

    @contextmanager
    def _opened(self, number: int) -> Iterator[tuple[RawTable, dict[str, str]]]:
        """A file's table, and its own key for each of ours."""
        path = self.paths[number]
        with open_table(path, self.options) as file:
            table = _dense(file)
            if odd := sorted(set(table.names) ^ set(self._own_names)):
                raise ReadError(
                    f"only one of it and {self.paths[0]} has the columns {listed(odd)}."
                )
            if table.is_typed != self.is_typed:
                raise ReadError(f"it is not in the format of {self.paths[0]}.")
            found = {name: key(position) for position, name in enumerate(table.names)}
            yield table, {key(at): found[name] for at, name in enumerate(self._own_names)}
        self._n_read = number + 1
        for text in table.log.warnings.values():
            self.log.warn(f"{path}: {text}")

    def _aligned(self, frame: pl.DataFrame, number: int, own_keys: dict[str, str]) -> pl.DataFrame:
        cells = frame.to_dict()
        columns = [cells[own].alias(ours) for ours, own in own_keys.items() if own in cells]
        for position, values in enumerate(self._constants.values(), len(own_keys)):
            columns.append(values.new_from_index(number, frame.height).alias(key(position)))
        places = cells[PLACE].cast(pl.Int64) + (number + 1) * _PLACES_PER_FILE
        return pl.DataFrame([*columns, places])


def _dense(file: object) -> RawTable:
    if not isinstance(file, DenseFile):
        raise ReadError("a LibSVM file cannot be read in batches. Read it whole, on its own.")
    return file.table


def _folder_columns(
    paths: list[Path], source: str | os.PathLike[str], first: RawTable
) -> dict[str, pl.Series]:
    """Each file's value in the columns that only the names of subfolders hold."""
    found = [
        dict(unquote(part).split("=", 1) for part in _below(source, path)[:-1] if "=" in part)
        for path in paths
    ]
    columns = {}
    for name in dict.fromkeys(name for each in found for name in each if name not in first.names):
        cells = pl.Series([each.get(name) for each in found], dtype=pl.String)
        cells = cells.replace(_HIVE_NULL, None)
        integers = cells.cast(pl.Int64, strict=False)
        is_whole = first.is_typed and integers.null_count() == cells.null_count()
        columns[name] = integers if is_whole else cells
    return columns


class FolderFrames:
    """Calling it reads the files once more, in frames with the types that `read_table` gives."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self._table = JoinedTable(source, ReadOptions())
        self._file = DenseFile(self._table)
        self._requests = [Request(position) for position in range(len(self._table.names))]
        with self._table.spelling_places():
            self._verdict = self._file.judge(self._requests)
        self.spellings = self._verdict.spellings

    def __call__(self) -> Iterator[pl.DataFrame]:
        log = self._table.log
        with self._table.spelling_places():
            for batch in self._file.stream_judged(self._requests, self._verdict):
                pairs = zip(batch.columns, batch.readers, strict=True)
                yield pl.DataFrame(column.alias(reader.name) for column, reader in pairs)
        for text in log.warnings.values():
            if text not in log.shown:
                log.shown.add(text)
                warnings.warn(self._table.spelled(text), ReadWarning, stacklevel=2)
