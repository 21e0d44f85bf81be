"""Read a file to train on, and split its columns by the roles that the flags give them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tabwise import table as tables
from tabwise.cli.inputs.folders import FolderFeatures
from tabwise.cli.inputs.rows import (
    Column,
    Rows,
    feature_values,
    find_columns,
    opened,
    refuse_for_libsvm,
)
from tabwise.table.files.column_reader import ColumnReader, Request
from tabwise.table.files.dense import Batch, DenseFile
from tabwise.table.files.folders import JoinedTable
from tabwise.table.files.reading import typed_requests
from tabwise.table.formats.libsvm import SparseFile
from tabwise.table.options import ReadError, ReadOptions, counted, listed, quoted

# How each special column is read. Ids are matched as they are written.
_EXTRA_KINDS = {
    "weight": "number",
    "offset": "number",
    "exposure": "number",
    "query": "label",
    "group_by": "label",
    "time": "auto",
    "split": "label",
}
# A smaller folder is read once, which is quicker, and gives a fuller summary.
_MOST_BYTES_HELD = 2**25


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The flags that name columns."""

    target: list[str]
    drop: list[str]
    text: list[str]
    weight: str | None
    offset: str | None
    exposure: str | None
    group_by: str | None
    time: str | None
    query: str | None = None
    split: str | None = None


@dataclass(frozen=True)
class TrainingData:
    rows: Rows
    roles: tables.Roles
    spellings: dict[str, tables.Spelling] = field(default_factory=dict)
    # By a feature's name: how its cells were written.
    styles: dict[str, list[str]] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    # For a folder that is read in batches: its first rows.
    preview: pl.DataFrame | None = None
    # Says which file each place in a message is in.
    spell: Callable[[str], str] = str
    # The features that --text names.
    text: list[str] = field(default_factory=list)

    def column_parameters(self) -> dict[str, Any]:
        """What the flags say of the features, as the library's parameters."""
        time = self.rows.extras.get("time")
        found: dict[str, Any] = {"text_features": self.text} if self.text else {}
        if time is not None and time.name not in self.dropped:
            found["time_column"] = time.name
        return found

    def save(self, model: Any, path: str) -> None:
        """Save a model that was fitted on these rows, with how their file was written."""
        model.schema_.remember(self.spellings, self.roles)
        model.save(path)


def read_training_data(
    data: str,
    reading: ReadOptions,
    roles: Roles,
    types: dict[str, str],
    task: str | None,
    skip_unlabelled: bool,
    may_stay_on_disk: bool = False,
) -> TrainingData:
    with opened(data, reading) as file:
        if isinstance(file, SparseFile):
            refuse_for_libsvm(**vars(roles), type=types)
            examples = _read_sparse(file)
        else:
            examples = _read_dense(file, roles, types, task, may_stay_on_disk)
        rows = examples.rows.checked(skip_unlabelled)
        if not len(rows):
            raise ReadError("it has no rows to learn from.")
        if n_skipped := len(examples.rows) - len(rows):
            file.log.note(f"Left out {counted(n_skipped, 'row')} without a target.")
    return replace(examples, rows=rows)


def _read_sparse(file: SparseFile) -> TrainingData:
    (X, y, qid), lines = file.read()
    extras = {} if qid is None else {"query": Column("qid", pl.Series(qid))}
    rows = Rows(X, lines, file.unit, [Column("label", pl.Series(y))], extras)
    return TrainingData(rows, tables.Roles(first_index=file.options.first_index or 0))


def _read_dense(
    file: DenseFile, roles: Roles, types: dict[str, str], task: str | None, may_stay_on_disk: bool
) -> TrainingData:
    if not roles.target:
        raise ReadError(f"name the column to predict with --target: {listed(file.names, 30)}.")
    targets = find_columns(file, roles.target, "--target")
    dropped = find_columns(file, roles.drop, "--drop")
    extras = {
        role: file.index.find(name, f"named by --{role.replace('_', '-')}")
        for role in _EXTRA_KINDS
        if (name := getattr(roles, role)) is not None
    }
    if clash := set(targets) & {*dropped, *extras.values()}:
        raise ReadError(f"the target {quoted(file.names[clash.pop()])} can have no other role.")
    # A time also carries the season and the trend, so it stays among the features.
    taken = {*targets, *dropped, *(at for role, at in extras.items() if role != "time")}
    features = [position for position in range(len(file.names)) if position not in taken]
    given = typed_requests(file, types)
    text = find_columns(file, roles.text, "--text")
    if clash := set(text) & {*taken, *extras.values(), *given}:
        raise ReadError(
            f"the text {quoted(file.names[clash.pop()])} can have no other role or type."
        )
    given |= {at: Request(at, "text") for at in text}
    requests = [
        *(given.get(at, Request(at)) for at in features),
        *(given.get(at, _target_request(at, task, len(targets))) for at in targets),
        *(given.get(at, _extra_request(at, role)) for role, at in extras.items()),
    ]
    table = file.table
    is_large = isinstance(table, JoinedTable) and table.count_bytes() > _MOST_BYTES_HELD
    read = _read_all_but_features if is_large and may_stay_on_disk and features else _read_all
    found = read(file, requests[: len(features)], requests[len(features) :])
    if not found.X.shape[1]:
        raise ReadError(f"it has no column to learn from, only {listed(file.names)}.")
    special = found.columns[len(features) - len(requests) :]
    rows = Rows(
        found.X,
        found.places,
        file.unit,
        targets=special[: len(targets)],
        extras=dict(zip(extras, special[len(targets) :], strict=True)),
    )
    return TrainingData(
        rows,
        _named_roles(rows),
        found.spellings,
        styles={reader.name: reader.styles for reader in found.readers},
        dropped=[file.names[position] for position in dropped],
        preview=found.head,
        text=[file.names[position] for position in text],
        spell=table.spelled if isinstance(table, JoinedTable) else str,
    )


class _Found(NamedTuple):
    X: Any
    places: np.ndarray
    columns: list[Column]  # The features, or their first rows; then the special columns.
    readers: list[ColumnReader]
    spellings: dict[str, tables.Spelling]
    head: pl.DataFrame | None = None  # The first rows of features that stay on disk.


def _read_all(file: DenseFile, features: list[Request], special: list[Request]) -> _Found:
    batch = file.read([*features, *special])
    used = [index for index in range(len(features)) if not batch.is_padding(index)]
    X = pl.DataFrame([feature_values(batch.readers[i], batch.columns[i]) for i in used])
    return _Found(X, batch.places.to_numpy(), _columns(batch), batch.readers, batch.spellings())


def _read_all_but_features(
    file: DenseFile, features: list[Request], special: list[Request]
) -> _Found:
    assert isinstance(file.table, JoinedTable)
    batch, verdict = file.read(special), file.judge(features)
    X = FolderFeatures.at(file.table, features, verdict, batch.places.to_numpy())
    for first, head in X.batches():  # noqa: B007  (The first with rows is used below.)
        if head.height:
            break
    columns, readers = _columns(first) + _columns(batch), first.readers + batch.readers
    spellings = verdict.spellings | batch.spellings()
    return _Found(X, batch.places.to_numpy(), columns, readers, spellings, head)


def _columns(batch: Batch) -> list[Column]:
    return [Column(r.name, values) for r, values in zip(batch.readers, batch.columns, strict=True)]


def _target_request(position: int, task: str | None, n_targets: int) -> Request:
    """Among numbers, a stray word must not quietly turn a regression into a classification."""
    kind = "number" if task in ("regression", "ranking") or n_targets > 1 else "label"
    return Request(position, kind, is_strict=task is None or kind == "number")


def _extra_request(position: int, role: str) -> Request:
    return Request(position, _EXTRA_KINDS[role], is_strict=_EXTRA_KINDS[role] == "number")


def _named_roles(rows: Rows) -> tables.Roles:
    names = {role: column.name for role, column in rows.extras.items()}
    targets = tuple(target.name for target in rows.targets)
    return tables.Roles(
        targets, names.get("offset"), names.get("query"), exposure=names.get("exposure")
    )
