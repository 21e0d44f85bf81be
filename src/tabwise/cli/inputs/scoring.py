"""Read a file in batches for a fitted model, whose schema decides the type of every column."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
from scipy import sparse
from sklearn.base import is_classifier

from tabwise.cli.inputs.rows import Column, Rows, find_columns, opened, refuse_for_libsvm
from tabwise.support.progress import progress_bar
from tabwise.table import Roles
from tabwise.table.files.column_reader import Request
from tabwise.table.files.dense import DenseFile
from tabwise.table.files.reading import model_requests
from tabwise.table.formats.libsvm import SparseFile
from tabwise.table.options import ReadError, ReadOptions, counted
from tabwise.validation.metrics import Objective
from tabwise.validation.tasks import LOG_OBJECTIVES, takes_offset, task_of_model

_BAR_STEPS = 100
# Probabilities of many classes take far more room than the cells that they came from.
_MOST_ANSWERS = 2_000_000


@dataclass(frozen=True)
class Wanted:
    """The columns to read besides the model's own. `targets` is None when none are needed."""

    targets: list[str] | None = None
    keep: list[str] = field(default_factory=list)
    by: str | None = None
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    query: str | None = None
    skip_unlabelled: bool = False
    needs_offset: bool = True


def read_for_model(data: str, reading: ReadOptions, model: Any, wanted: Wanted) -> Iterator[Rows]:
    if wanted.offset and not takes_offset(model):
        raise ValueError("--offset needs a boosted model.")
    if wanted.exposure and Objective.of(model).name not in LOG_OBJECTIVES:
        raise ValueError("--exposure needs a model with the objective poisson, gamma or tweedie.")
    if wanted.query and task_of_model(model) != "ranking":
        raise ValueError("--query needs a model that was trained for ranking.")
    roles = model.schema_.roles
    roles = roles if wanted.needs_offset else replace(roles, offset=None, exposure=None)
    with opened(data, reading) as file, progress_bar("Reading", _BAR_STEPS, None) as bar:
        if isinstance(file, SparseFile):
            batches = _sparse_batches(file, model, roles, wanted)
        else:
            batches = _dense_batches(file, model, roles, wanted)
        n_steps = n_skipped = 0
        for batch in batches:
            rows = batch.checked(wanted.skip_unlabelled)
            n_skipped += len(batch) - len(rows)
            yield from rows.pieces(_MOST_ANSWERS // len(getattr(model, "classes_", [0])))
            while n_steps < int(_BAR_STEPS * file.share_read()):
                bar.advance()
                n_steps += 1
        if n_skipped:
            file.log.note(f"Left out {counted(n_skipped, 'row')} without a target.")


def read_features(data: str, reading: ReadOptions, model: Any) -> Any:
    """The model's own columns, all at once."""
    batches = read_for_model(data, reading, model, Wanted(needs_offset=False))
    parts = [rows.X for rows in batches if len(rows)]
    if not parts:
        raise ValueError(f"{data} has no rows.")
    if isinstance(parts[0], pl.DataFrame):
        return pl.concat(parts, how="vertical_relaxed")
    return sparse.vstack(parts, format="csr")


def _dense_batches(file: DenseFile, model: Any, roles: Roles, wanted: Wanted) -> Iterator[Rows]:
    targets = _target_requests(file, model, wanted)
    extras = _extra_requests(file, model, roles, wanted)
    kept = [Request(at, "text") for at in find_columns(file, wanted.keep, "--keep")]
    if wanted.by is not None:
        # Its type is judged from the whole file first, since no batch can settle that alone.
        at = file.index.find(wanted.by, "named by --by")
        kept.append(Request(at, file.judge([Request(at)]).kinds[0]))
    others = [*targets, *extras.values(), *kept]
    features = model_requests(file, model.schema_, [request.position for request in others])
    requests = [*features, *others]
    for index, name in enumerate(roles.targets[: len(targets)], len(features)):
        requests[index] = replace(requests[index], known=model.schema_.spellings.get(name))
    for batch in file.stream(requests, keep_empty_rows=wanted.targets is None):
        columns = (Column(r.name, v) for r, v in zip(batch.readers, batch.columns, strict=True))
        yield Rows(
            pl.DataFrame([next(columns).values.alias(name) for name in model.schema_.names]),
            batch.places.to_numpy(),
            file.unit,
            targets=[next(columns) for _ in targets],
            extras={role: next(columns) for role in extras},
            kept=list(columns),
        )


def _target_requests(file: DenseFile, model: Any, wanted: Wanted) -> list[Request]:
    if wanted.targets is None:
        return []
    if not wanted.targets:
        raise ReadError("name the column of true values with --target.")
    if wanted.targets == list(model.schema_.roles.targets):
        role = "the target; --target names another"
        positions = [file.index.find(name, role) for name in wanted.targets]
    else:
        positions = find_columns(file, wanted.targets, "--target")
    if is_classifier(model) and len(positions) == 1:
        return [Request(positions[0], "category", levels=model.classes_.tolist())]
    return [Request(position, "number", is_strict=True) for position in positions]


def _extra_requests(
    file: DenseFile, model: Any, roles: Roles, wanted: Wanted
) -> dict[str, Request]:
    names = {"weight": wanted.weight, "offset": wanted.offset or roles.offset}
    names["exposure"] = wanted.exposure or roles.exposure
    # Either flag may stand in for the other role, but must not be counted on top of it.
    if bool(roles.offset) != bool(roles.exposure) and (wanted.offset or wanted.exposure):
        names |= {"offset": wanted.offset, "exposure": wanted.exposure}
    if wanted.targets is not None and task_of_model(model) == "ranking":
        names["query"] = wanted.query or roles.query
        if names["query"] is None:
            raise ReadError("name the column of query ids with --query.")
    return {
        role: Request(
            file.index.find(name, f"the {role}; --{role} names another"),
            "category" if role == "query" else "number",
            is_strict=True,
        )
        for role, name in names.items()
        if name is not None
    }


def _sparse_batches(file: SparseFile, model: Any, roles: Roles, wanted: Wanted) -> Iterator[Rows]:
    is_named = wanted.targets not in (None, list(roles.targets))
    refuse_for_libsvm(
        target=is_named,
        keep=wanted.keep,
        by=wanted.by,
        weight=wanted.weight,
        offset=wanted.offset,
        exposure=wanted.exposure,
        query=wanted.query,
    )
    if file.options.first_index is None:
        file.options.first_index = _first_index(file, model.schema_.n_columns, roles)
    for (X, y, qid), lines in file.stream(model.schema_.n_columns):
        if wanted.targets is None:
            yield Rows(X, lines, file.unit)
        elif qid is None and task_of_model(model) == "ranking":
            raise ReadError("it has no qid, which is needed to score a ranking.")
        else:
            extras = {} if qid is None else {"query": Column("qid", pl.Series(qid))}
            yield Rows(X, lines, file.unit, [Column("label", pl.Series(y))], extras)


def _first_index(file: SparseFile, n_columns: int, roles: Roles) -> int:
    """A model from Python may have had its columns shifted, as scikit-learn's reader does."""
    if roles.first_index is not None:
        return roles.first_index
    lowest, highest = file.index_range()
    if lowest == 0 or highest == n_columns:
        return min(lowest, 1)
    raise ReadError(
        "it does not show whether index 0 or index 1 is the model's first column. Use "
        "--first-index 0 if the training data came from tabwise.read_table, or --first-index 1 "
        "if its reader counted from 1."
    )
