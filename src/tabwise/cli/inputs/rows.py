"""Rows of a file as a model takes them, and the checks that name a faulty row by its line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from tabwise.cli import terminal
from tabwise.support.errors import RowError
from tabwise.table.files.column_reader import ColumnReader
from tabwise.table.files.dense import DenseFile
from tabwise.table.files.folders import JoinedTable, names_many
from tabwise.table.files.opening import open_table
from tabwise.table.formats.libsvm import SparseFile
from tabwise.table.options import Log, ReadError, ReadOptions, quoted


@dataclass(frozen=True)
class Column:
    """Values with their name. They stay apart because Polars reads some names as patterns."""

    name: str
    values: pl.Series

    def take(self, rows: np.ndarray | slice) -> "Column":
        return Column(self.name, self.values[rows])


@dataclass(frozen=True)
class Rows:
    # A Polars frame, a sparse matrix, or features that are still in their files.
    X: Any
    # The line or row of the file that each came from.
    places: np.ndarray
    unit: str
    targets: list[Column] = field(default_factory=list)
    # By role: "weight", "offset", "exposure", "query", "group_by", "time" or "split".
    extras: dict[str, Column] = field(default_factory=dict)
    kept: list[Column] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.places)

    def numbers(self, role: str) -> np.ndarray | None:
        column = self.extras.get(role)
        return None if column is None else column.values.cast(pl.Float64).to_numpy()

    def offset(self) -> np.ndarray | None:
        """An exposure multiplies the prediction, so its log is added to the raw score."""
        offset, exposure = self.numbers("offset"), self.numbers("exposure")
        if exposure is None:
            return offset
        return np.log(exposure) if offset is None else offset + np.log(exposure)

    def require(self, column: Column, is_sound: pl.Series, fault: str, advice: str = "") -> None:
        """Refuse the first row that is not sound. `fault` may show its value as {}."""
        faulty = is_sound.fill_null(False).not_().arg_true()
        if len(faulty):
            others = f" and {len(faulty) - 1:,} more" if len(faulty) > 1 else ""
            raise ReadError(
                f"column {quoted(column.name)} {fault.format(quoted(column.values[faulty[0]]))} "
                f"on {self.unit} {self.places[faulty[0]]}{others}. {advice}".strip()
            )

    def checked(self, skip_unlabelled: bool) -> Self:
        """These rows, once their targets and other special columns are known to be usable."""
        rows = self
        if skip_unlabelled and self.targets:
            is_labelled = np.all([_is_present(target) for target in self.targets], axis=0)
            rows = self if is_labelled.all() else self.take(np.flatnonzero(is_labelled))
        for target in rows.targets:
            advice = "It is the target; --skip-unlabelled leaves such rows out."
            rows.require(target, _is_present(target), "has no value", advice)
        for role, column in rows.extras.items():
            advice = f"Every row needs one for --{role.replace('_', '-')}."
            rows.require(column, _is_present(column), "has no value", advice)
        for column in [*rows.targets, *rows.extras.values()]:
            if column.values.dtype.is_float():
                rows.require(column, column.values.is_finite(), "has the infinite value {}")
        if weight := rows.extras.get("weight"):
            rows.require(weight, weight.values.cast(pl.Float64) >= 0, "has the negative weight {}")
        if exposure := rows.extras.get("exposure"):
            is_positive = exposure.values.cast(pl.Float64) > 0
            rows.require(exposure, is_positive, "has {}", "An exposure must be above zero.")
        return rows

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(
            self,
            X=self.X[rows],
            places=self.places[rows],
            targets=[target.take(rows) for target in self.targets],
            extras={role: column.take(rows) for role, column in self.extras.items()},
            kept=[column.take(rows) for column in self.kept],
        )

    def pieces(self, most_rows: int) -> Iterator[Self]:
        if len(self) <= most_rows:
            yield self
            return
        for start in range(0, len(self), most_rows):
            yield self.take(slice(start, start + most_rows))


@contextmanager
def naming_lines(rows: Rows, spell: Callable[[str], str] = str) -> Iterator[None]:
    """The library counts rows from 0. A user wants the line of the file."""
    try:
        yield
    except RowError as error:
        place = spell(f"{rows.unit} {rows.places[error.row]}")
        raise ValueError(error.naming(place)) from error


def _is_present(column: Column) -> pl.Series:
    values = column.values
    return (values.fill_nan(None) if values.dtype.is_float() else values).is_not_null()


@contextmanager
def opened(data: str, reading: ReadOptions) -> Iterator[DenseFile | SparseFile]:
    """Open a table or a folder of them, and once it has been read pass on the reader's remarks."""
    if not names_many(data):
        with open_table(data, reading) as file:
            yield file
        pass_on_remarks(file.log)
        return
    table = JoinedTable(data, reading)
    with table.spelling_places():
        yield DenseFile(table)
    pass_on_remarks(table.log, table.spelled)


def pass_on_remarks(log: Log, spell: Callable[[str], str] = str) -> None:
    """Those that have not been shown yet."""
    for show, remarks in ((terminal.remark, log.notes), (terminal.warn, log.warnings)):
        for text in remarks.values():
            if text not in log.shown:
                log.shown.add(text)
                show(spell(text))


def feature_values(reader: ColumnReader, values: pl.Series) -> pl.Series:
    if values.dtype in (pl.Struct, pl.Binary):
        raise ReadError(f"column {quoted(reader.name)} holds {values.dtype}. Use --drop on it.")
    # The model must take the reader's word for codes and the like, and not judge them a second
    # time. Words stay as they are, since it may recognise them as free text.
    is_settled = reader.kind == "category" and not reader.has_words
    return (values.cast(pl.Categorical) if is_settled else values).alias(reader.name)


def find_columns(file: DenseFile, names: Sequence[str], flag: str) -> list[int]:
    """The positions that a repeatable flag names. "a,b" is two columns unless it is one."""
    positions = []
    for name in names:
        try:
            positions.append(file.index.find(name, f"named by {flag}"))
        except ReadError:
            if "," not in name:
                raise
            positions += file.index.find_all(name.split(","), f"named by {flag}")
    return list(dict.fromkeys(positions))


def refuse_for_libsvm(**flags: object) -> None:
    for name, value in flags.items():
        if value:
            raise ReadError(
                f"--{name.replace('_', '-')} names a column, and a LibSVM file has no names. Its "
                "target is the first number of each line, and its queries are given by qid."
            )
