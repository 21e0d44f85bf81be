"""Read a file to train on, and split its columns by the roles that the flags give them."""

from dataclasses import dataclass, field, replace

import polars as pl

from tabwise.cli.examples import Column, Rows, find_columns, opened, refuse_for_libsvm
from tabwise.cli.recipe import Recipe
from tabwise.table.files.columns import ColumnReader, Request, mean_magnitude
from tabwise.table.files.dense import DenseFile
from tabwise.table.files.libsvm import SparseFile
from tabwise.table.files.options import ReadError, ReadOptions, counted, listed, quoted
from tabwise.table.files.reading import typed_requests

# How each special column is read. Ids are matched as they are written.
_EXTRA_KINDS = {
    "weight": "number",
    "offset": "number",
    "query": "label",
    "group_by": "label",
    "time": "auto",
    "split": "label",
}
# A column's mean magnitude is needed only roughly.
_SIZE_SAMPLE = 10_000


@dataclass(frozen=True)
class Roles:
    target: list[str]
    weight: str | None
    offset: str | None
    query: str | None
    group_by: str | None
    time: str | None
    drop: list[str]
    split: str | None = None


@dataclass(frozen=True)
class TrainingData:
    rows: Rows
    recipe: Recipe
    # By a feature's name: how its cells were written.
    styles: dict[str, list[str]] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)


def read_training_data(
    data: str,
    reading: ReadOptions,
    roles: Roles,
    types: dict[str, str],
    task: str | None,
    skip_unlabelled: bool,
) -> TrainingData:
    with opened(data, reading) as file:
        if isinstance(file, SparseFile):
            refuse_for_libsvm(**vars(roles), type=types)
            examples = _read_sparse(file)
        else:
            examples = _read_dense(file, roles, types, task)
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
    return TrainingData(rows, Recipe(first_index=file.options.first_index or 0))


def _read_dense(
    file: DenseFile, roles: Roles, types: dict[str, str], task: str | None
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
    requests = [
        *(given.get(at, Request(at)) for at in features),
        *(given.get(at, _target_request(at, task, len(targets))) for at in targets),
        *(given.get(at, _extra_request(at, role)) for role, at in extras.items()),
    ]
    batch = file.read(requests)
    columns = [Column(r.name, v) for r, v in zip(batch.readers, batch.columns, strict=True)]
    used = [index for index in range(len(features)) if not batch.is_padding(index)]
    if not used:
        raise ReadError(f"it has no column to learn from, only {listed(file.names)}.")
    special = columns[len(features) :]
    rows = Rows(
        pl.DataFrame([_feature(batch.readers[i], batch.columns[i]) for i in used]),
        batch.places.to_numpy(),
        file.unit,
        targets=special[: len(targets)],
        extras=dict(zip(extras, special[len(targets) :], strict=True)),
    )
    return TrainingData(
        rows,
        _recipe(rows, columns, batch.readers),
        styles={reader.name: list(reader.styles) for reader in batch.readers},
        dropped=[file.names[position] for position in dropped],
    )


def _target_request(position: int, task: str | None, n_targets: int) -> Request:
    """Among numbers, a stray word must not quietly turn a regression into a classification."""
    kind = "number" if task in ("regression", "ranking") or n_targets > 1 else "label"
    return Request(position, kind, is_strict=task is None or kind == "number")


def _extra_request(position: int, role: str) -> Request:
    return Request(position, _EXTRA_KINDS[role], is_strict=_EXTRA_KINDS[role] == "number")


def _feature(reader: ColumnReader, values: pl.Series) -> pl.Series:
    if values.dtype.is_nested() or values.dtype == pl.Binary:
        raise ReadError(f"column {quoted(reader.name)} holds {values.dtype}. Use --drop on it.")
    # The model must take the reader's word for it, and not judge the text a second time.
    return (values.cast(pl.Categorical) if reader.kind == "category" else values).alias(reader.name)


def _recipe(rows: Rows, columns: list[Column], readers: list[ColumnReader]) -> Recipe:
    names = {role: column.name for role, column in rows.extras.items()}
    step = max(1, len(rows) // _SIZE_SAMPLE)
    return Recipe(
        targets=[target.name for target in rows.targets],
        offset=names.get("offset"),
        query=names.get("query"),
        percent=[reader.name for reader in readers if reader.has_percent],
        precedents=readers[0].conventions.precedents(),
        sizes={
            column.name: float(f"{mean_magnitude(column.values.gather_every(step)):.3g}")
            for column in columns
            if column.values.dtype.is_numeric() and column.values.count()
        },
    )
