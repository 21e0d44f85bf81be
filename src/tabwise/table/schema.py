"""The schema: what a model remembers of its table, so that later tables are read the same way."""

import numbers
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tabwise.support.types import Columns, TableLike
from tabwise.table import recent_reads, schema_json
from tabwise.table.columns import (
    KINDS,
    ColumnSpec,
    as_coded,
    encode_column,
    encode_scalar,
    exceeds_float64,
)
from tabwise.table.inference import gaps, learn_column
from tabwise.table.names import DefaultNames, are_numbered, list_names, match_columns, position_of
from tabwise.table.raw import Raw, UnusableType
from tabwise.table.sources import Source, open_source
from tabwise.table.spelling import Json, Roles, Spelling
from tabwise.table.tables import SparseTable, Table
from tabwise.table.text.bags import Documents, encode_documents
from tabwise.table.text.recognition import holds_lists, learn_vocabulary, looks_like_text
from tabwise.table.values import quote, warn

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_PLAIN_NUMBER, _UNKNOWN = ColumnSpec(""), Spelling()


class Schema:
    """The names and kinds of a table's columns, and the levels of its categories.

    Only columns that are more than a plain number have an entry, so that a million numeric columns
    cost nothing.

    Attributes
    ----------
    n_columns : int
    names : sequence of str
        x0, x1, ... unless `has_names`.
    vocabularies : dict
        The terms of each text column, by its position.
    spellings : dict
        How the training data wrote each column, by its name: see `Spelling`.
    roles : Roles
        For a model that was fitted on a file, the columns that were not features. Like
        `spellings`, it has no part in whether two schemas are equal.
    """

    def __init__(
        self, n_columns: int, names: list[str] | None, specs: dict[int, ColumnSpec]
    ) -> None:
        self.n_columns = n_columns
        self.has_names = names is not None
        self.names: Sequence[str] = DefaultNames(n_columns) if names is None else names
        self._specs = specs
        self.vocabularies = {j: s.vocabulary for j, s in sorted(specs.items()) if s.vocabulary}
        self.spellings: dict[str, Spelling] = {}
        self.roles = Roles()
        self.remember({})

    def remember(self, spellings: Mapping[str, Spelling], roles: Roles | None = None) -> "Schema":
        """Record how the training data was written, in place, and return this schema."""
        self.spellings |= {name: s for name, s in spellings.items() if s != _UNKNOWN}
        self.roles = roles or self.roles
        # The spellings against which even a plain value must be checked, by position.
        checked = {
            n: s for n, s in self.spellings.items() if not s.is_plain or s.is_zoned is not None
        }
        positions = enumerate(self.names) if checked else ()
        self._checked = {j: checked[name] for j, name in positions if name in checked}
        has_percent = any(spelling.unit == "%" for spelling in self._checked.values())
        self._is_plain = all(spec.is_plain for spec in self._specs.values()) and not has_percent
        return self

    @classmethod
    def learn(
        cls,
        X: TableLike,
        categorical_features: Columns | None = None,
        text_features: Columns | bool | None = None,
    ) -> tuple["Schema", Table | SparseTable]:
        """The schema of X, and X encoded by it.

        `categorical_features` lists, by name or position or as a mask, the columns to read as
        categories besides those whose type says so. `text_features` lists the columns of free text
        or tags in the same way, besides those of lists. Unset, they are recognised; False or an
        empty list reads no column as text.
        """
        if type(X) is Encoded:
            return X.schema, X.read_by(X.schema, categorical_features, text_features)
        source = open_source(X)
        check_trainable(source)
        names = source.names
        bare = cls(source.n_columns, names, {})
        categorical = bare.categorical_positions(categorical_features, source)
        text = bare._text_positions(text_features, categorical, source)
        if source.sparse is not None:
            return bare, SparseTable(source.sparse)
        if not (categorical or text) and source.block is not None and _is_plain_block(source.block):
            spellings = {
                name: (recent_reads.recall(name, column) or _UNKNOWN).measuring(column)
                for name, column in zip(names or (), source.block.T, strict=False)
            }
            return bare.remember(spellings), Table(source.block)
        specs, spellings, columns, bags = {}, {}, [], {}
        for j, name in enumerate(bare.names):
            with naming_column(name):
                raw = source.read(j)
                is_text = j not in categorical and _is_text(j, raw, text)
                if not is_text and holds_lists(raw):
                    raise TypeError(
                        f"Column {quote(name)} holds lists, which only a text column can. Use "
                        f"text_features=[{quote(name)}] to read them as tags, or drop the column."
                    )
                if is_text and (documents := Documents.read(name, as_coded(raw))).distinct:
                    vocabulary = learn_vocabulary(documents)
                    spec = ColumnSpec(name, "text", vocabulary=vocabulary)
                    column, bags[j] = encode_documents(documents, vocabulary)
                else:
                    spec, column, spellings[name] = learn_column(name, raw, j in categorical)
            if spec != ColumnSpec(name):
                specs[j] = spec
            columns.append(column)
        if names is None:  # An array's numbers come from no file, so their sizes are of no use.
            spellings = {n: s for n, s in spellings.items() if s != Spelling(size=s.size)}
        return cls(source.n_columns, names, specs).remember(spellings), Table(columns, bags)

    def encode(self, X: TableLike, owner: str = "Model") -> Table | SparseTable:
        """Encode X, matching columns by name and categories by value.

        `owner` is what messages call the model.
        """
        if type(X) is np.ndarray and X.shape[1:] == (self.n_columns,):
            self._warn_of_lost_names(owner)
        if (
            self._is_plain
            and type(X) is np.ndarray
            and X.shape[1:] == (self.n_columns,)
            and X.dtype in _FLOATS
            and X.flags.aligned
        ):
            return Table(X)
        if isinstance(X, Encoded):
            return X.read_by(self)
        if type(X) is dict and (row := self._encode_record(X)) is not None:
            return row
        is_one_row = type(X) is np.ndarray and X.shape == (1, self.n_columns)
        if is_one_row and X.dtype.kind in "fiO" and (row := self._encode_row(X[0].tolist())):
            return row
        source = open_source(X)
        positions = match_columns(self.names, source, owner)
        if type(X) is not np.ndarray and (source.names is None or are_numbered(source.names)):
            self._warn_of_lost_names(owner)
        if self._is_plain and source.sparse is not None:
            return SparseTable(source.sparse)
        block = source.block if self._is_plain else None
        if block is not None and positions == range(block.shape[1]) and not exceeds_float64(block):
            return Table(block)
        columns, bags = [], {}
        for j, position in enumerate(positions):
            if j in self.vocabularies:
                column, bags[j] = self._encode_text(j, source, position)
            else:
                column = self._encode_column(j, source, position)
            columns.append(column)
        return Table(columns, bags)

    def _warn_of_lost_names(self, owner: str) -> None:
        if self.has_names and self.n_columns > 1 and not are_numbered(self.names):
            warn(
                f"X has no column names, but {owner} was fitted with them, so their order cannot "
                f"be checked. It was taken to be {self._listed_names}."
            )

    @cached_property
    def _listed_names(self) -> str:
        return list_names(self.names)

    def _encode_record(self, record: dict[Any, Any]) -> Table | None:
        """One row, value by value. None leaves anything unusual, and errors, to the full route."""
        if not self.has_names or len(record) < self.n_columns:
            return None
        try:
            values = [record[name] for name in self.names]
        except KeyError:
            return None
        return self._encode_row(values)

    def _encode_row(self, values: list[Any]) -> Table | None:
        for j, value in enumerate(values):
            if type(value) is not float or j in self._specs or j in self._checked:
                spec = self._specs.get(j, _PLAIN_NUMBER)
                values[j] = encode_scalar(spec, value, self._checked.get(j))
        if None in values:
            return None
        row = np.array([values], np.float64)
        if self._is_plain:
            return Table(row)
        columns = list(row.T)
        for j, spec in self._specs.items():
            if spec.levels:
                columns[j] = columns[j].astype(np.int32)
        return Table(columns)

    def _encode_column(self, j: int, source: Source, position: int) -> np.ndarray:
        spec = self.column(j)
        if spec.empty:
            return gaps(source.n_rows)
        with naming_column(spec.name):
            return encode_column(
                spec, source.read(position), self.spellings.get(spec.name, _UNKNOWN)
            )

    def _encode_text(self, j: int, source: Source, position: int) -> tuple[np.ndarray, Any]:
        with naming_column(self.names[j]):
            documents = Documents.read(self.names[j], as_coded(source.read(position)))
        return encode_documents(documents, self.vocabularies[j])

    def column(self, j: int) -> ColumnSpec:
        """The spec of the column at this position."""
        j = range(self.n_columns)[j]
        return self._specs.get(j) or ColumnSpec(self.names[j])

    @cached_property
    def n_levels(self) -> np.ndarray:
        """The number of levels of each column, which is 0 unless it is categorical."""
        counts = np.zeros(self.n_columns, np.int64)
        for j, spec in self._specs.items():
            counts[j] = len(spec.levels)
        return counts

    @cached_property
    def is_categorical(self) -> np.ndarray:
        """A mask of the categorical columns."""
        return self.n_levels > 0

    def position(self, name_or_index: object, parameter: str) -> int:
        """The position of a column that `parameter` refers to. An integer is always a position."""
        if isinstance(name_or_index, str):
            position = position_of(self.names, name_or_index)
            if position is None:
                raise ValueError(
                    f"{parameter} names the column {quote(str(name_or_index))}, which X does not "
                    f"have. Its columns are {list_names(self.names)}."
                )
            return position
        if isinstance(name_or_index, bool) or not isinstance(name_or_index, numbers.Integral):
            raise ValueError(
                f"{parameter} must refer to columns by name or position, not as "
                f"{quote(name_or_index)}."
            )
        if not 0 <= int(name_or_index) < self.n_columns:
            raise ValueError(
                f"{parameter} refers to column {name_or_index}, but positions run from 0 to "
                f"{self.n_columns - 1}."
            )
        return int(name_or_index)

    def categorical_positions(
        self, categorical_features: Columns | None, source: Source
    ) -> set[int]:
        """The positions that the parameter names, checked against the table."""
        positions = self._positions(categorical_features)
        if positions and source.sparse is not None:
            raise ValueError(
                "categorical_features cannot be used with a sparse matrix. "
                "Pass a dense table, or one-hot encode those columns."
            )
        return positions

    def _text_positions(
        self, text_features: Any, categorical: set[int], source: Source
    ) -> set[int] | None:
        """None leaves the text columns to be recognised."""
        if text_features is None:
            return None
        positions = self._positions(text_features, "text_features")
        if positions and source.sparse is not None:
            raise ValueError("text_features cannot be used with a sparse matrix: it has no text.")
        if both := [self.names[j] for j in sorted(positions & categorical)]:
            raise ValueError(
                f"categorical_features and text_features both name {list_names(both)}. "
                "A column is read in one way."
            )
        return positions

    def _positions(self, chosen: Any, parameter: str = "categorical_features") -> set[int]:
        if chosen is None or (chosen is False and parameter == "text_features"):
            return set()
        is_one = isinstance(chosen, str) or not isinstance(chosen, Iterable)
        chosen = [chosen] if is_one else list(chosen)
        if chosen and all(isinstance(entry, bool | np.bool_) for entry in chosen):
            if len(chosen) != self.n_columns:
                raise ValueError(
                    f"{parameter} is a mask of {len(chosen)} entries, but X has "
                    f"{self.n_columns} columns."
                )
            return set(np.flatnonzero(chosen).tolist())
        return {self.position(entry, parameter) for entry in chosen}

    def to_json(self) -> dict[str, Any]:
        """The schema as JSON data, for a model file."""
        spellings = {name: spelling.to_json() for name, spelling in self.spellings.items()}
        return self._columns_to_json() | {"spellings": spellings, "roles": self.roles.to_json()}

    def _columns_to_json(self) -> dict[str, Any]:
        names = list(self.names) if self.has_names else None
        columns = [schema_json.write_column(j, spec) for j, spec in self._specs.items()]
        return {"n_columns": self.n_columns, "names": names, "columns": columns}

    @classmethod
    def from_json(cls, data: Json) -> "Schema":
        """The inverse of `to_json`. Raises ValueError for anything that it could not have made."""
        n_columns, names, specs, spellings, roles = schema_json.read(data)
        return cls(n_columns, names, specs).remember(spellings, roles)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self._columns_to_json() == other._columns_to_json()

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves out the caches, so that a pickle is the same before and after a prediction.
        return Schema.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        kinds = Counter(spec.kind for spec in self._specs.values())
        kinds["number"] += self.n_columns - len(self._specs)
        return f"Schema({', '.join(f'{kinds[k]} {k}' for k in KINDS if kinds[k])})"


@dataclass(frozen=True)
class Encoded:
    """Rows that are encoded already, which any estimator takes as X.

    Models that are fitted on parts of one such table all have its schema.
    """

    schema: Schema
    table: Table | SparseTable

    def take(self, rows: np.ndarray | slice) -> "Encoded":
        """The rows with these indices, or in this mask or slice."""
        return Encoded(self.schema, self.table.take(rows))

    def read_by(
        self,
        schema: Schema,
        categorical_features: Columns | None = None,
        text_features: Columns | bool | None = None,
    ) -> Table | SparseTable:
        """The table, for a model that would have encoded it in the same way."""
        is_alike = schema is self.schema or schema == self.schema
        wanted = schema._positions(categorical_features)
        has_text = schema._positions(text_features, "text_features") <= schema.vocabularies.keys()
        if not (is_alike and has_text and all(schema.is_categorical[j] for j in wanted)):
            raise ValueError(
                "These models must read the columns in one way. Fit them on the same table, with "
                "the same categorical_features and text_features."
            )
        return self.table


def check_trainable(source: Source) -> None:
    shape = (source.n_rows, source.n_columns)
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    if source.names is not None and len(set(source.names)) < source.n_columns:
        repeated = [name for name, count in Counter(source.names).items() if count > 1]
        raise ValueError(
            f"X has more than one column named {list_names(repeated)}. Columns are matched by "
            "name, so give each its own."
        )


def _is_text(j: int, column: Raw, named: set[int] | None) -> bool:
    if named is None:
        return holds_lists(column) or looks_like_text(column)
    return j in named or (bool(named) and holds_lists(column))


def _is_plain_block(block: np.ndarray) -> bool:
    """Whether no column has huge integers or is empty."""
    if block.dtype.kind != "f":
        return not exceeds_float64(block)
    # Each row rules out most of the columns that are left, so this rarely reads more than a few.
    unsettled, start = np.flatnonzero(np.isnan(block[0])), 1
    while len(unsettled) and start < len(block):
        unsettled = unsettled[np.isnan(block[start : 2 * start, unsettled]).all(axis=0)]
        start *= 2
    return len(unsettled) == 0


@contextmanager
def naming_column(name: str) -> Iterator[None]:
    """Say which column an unusable value is in."""
    try:
        yield
    except UnusableType as error:
        place = f"Column {quote(name)}" + ("" if error.row is None else f", row {error.row},")
        if error.type_name.startswith("complex"):
            raise ValueError(f"{place} is complex. Complex data not supported.") from None
        raise TypeError(
            f"{place} has the type {error.type_name}. Each value of the X argument must be a "
            "string, a number, a boolean, a date or a duration, or in a text column a list of tags."
        ) from None
