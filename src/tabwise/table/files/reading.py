"""`read_table`, and the requests that a user's or a model's types turn into."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from tabwise.table import ColumnSpec, Schema
from tabwise.table.files.columns import NOUNS, Request
from tabwise.table.files.dense import DenseFile
from tabwise.table.files.libsvm import SparseFile
from tabwise.table.files.opening import open_table
from tabwise.table.files.options import ReadError, ReadOptions, ReadWarning, listed, quoted
from tabwise.table.files.source import Readable

TYPES = (*NOUNS, "category", "text")


def read_table(
    source: Readable,
    *,
    model: Any = None,
    types: Mapping[str, str] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_line: int | None = None,
    no_quotes: bool = False,
    ragged: str | None = None,
    number_repeats: bool = False,
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: Iterable[str] = (),
    first_index: int | None = None,
) -> Any:
    """Read a table, working out its format, its layout and the type of each column.

    Parameters
    ----------
    source : path, open file, or "-" for standard input
        CSV, TSV, Parquet, Arrow, JSON Lines, Excel or LibSVM; plain, or packed with gzip, bzip2,
        xz or zip.
    model : fitted estimator, optional
        Read the model's columns under its names and as its types, instead of judging them anew.
    types : dict, optional
        From a column's name to "number", "boolean", "datetime", "duration", "category", or "text"
        for the cells untouched.
    format : {"csv", "parquet", "arrow", "jsonl", "excel", "libsvm"}, optional
    encoding : str, optional
    separator : str, optional
    header_line : int, optional
        The line of the column names, counted from 1; or 0 if there are none.
    no_quotes : bool
        Take quotation marks as ordinary text.
    ragged : {"fill", "skip"}, optional
        What to do with a row of the wrong length, instead of refusing it.
    number_repeats : bool
        Read a second column "price" as "price_2", instead of refusing it.
    sheet : str, optional
    decimal : {"point", "comma"}, optional
    date_order : {"dmy", "mdy", "ymd"}, optional
    missing : strings
        More spellings of a missing value.
    first_index : {0, 1}, optional
        The LibSVM index that becomes column 0. The default is 0.

    Returns
    -------
    A Polars DataFrame; or for LibSVM the named tuple (X, y, qid), in which X is sparse.

    Raises
    ------
    ReadError
        A ValueError, for a file that is faulty or can be read in two ways. Whatever is left out or
        guessed gets a ReadWarning.
    """
    options = ReadOptions(
        format=format,
        encoding=encoding,
        separator=separator,
        header_line=header_line,
        no_quotes=no_quotes,
        ragged=ragged,
        number_repeats=number_repeats,
        sheet=sheet,
        decimal=decimal,
        date_order=date_order,
        missing=missing,
        first_index=first_index,
    )
    if model is not None and not hasattr(model, "schema_"):
        raise TypeError("model must be a fitted tabwise estimator.")
    schema = None if model is None else model.schema_
    table: Any
    with open_table(source, options) as file:
        if isinstance(file, SparseFile):
            if types:
                raise ReadError("types has no meaning for a file in libsvm format.")
            table = file.read(None if schema is None else schema.n_columns)[0]
        else:
            table = _read_frame(file, types or {}, schema)
    for text in file.log.warnings.values():
        warnings.warn(text, ReadWarning, stacklevel=2)
    return table


def _read_frame(file: DenseFile, types: Mapping[str, str], schema: Schema | None) -> pl.DataFrame:
    names = list(file.names)
    requests = {position: Request(position) for position in range(len(names))}
    if schema is not None:
        for name, request in zip(schema.names, model_requests(file, schema), strict=True):
            requests[request.position] = request
            names[request.position] = name
    requests |= typed_requests(file, types)
    batch = file.read(list(requests.values()))
    return pl.DataFrame(
        column.alias(names[position])
        for position, column in enumerate(batch.columns)
        if not batch.is_padding(position)
    )


def typed_requests(file: DenseFile, types: Mapping[str, str]) -> dict[int, Request]:
    for name, kind in types.items():
        if kind not in TYPES:
            raise ReadError(f"column {quoted(name)} cannot be {quoted(kind)}: use {listed(TYPES)}.")
    positions = file.index.find_all(list(types), "given a type")
    return {p: Request(p, kind) for p, kind in zip(positions, types.values(), strict=True)}


def model_requests(file: DenseFile, schema: Schema, others: Iterable[int] = ()) -> list[Request]:
    """A request for each of a model's columns. `others` are positions that have another use."""
    if schema.has_names or set(schema.names) <= set(file.names):
        positions = file.index.find_all(list(schema.names), "which the model needs")
    else:
        positions = sorted(set(range(len(file.names))) - set(others))
        if len(positions) != schema.n_columns:
            raise ReadError(
                f"it has {len(positions):,} columns to predict from. The model was fitted without "
                f"column names, and needs exactly {schema.n_columns:,}, in their original order."
            )
    return [_request(position, schema.column(j)) for j, position in enumerate(positions)]


def _request(position: int, column: ColumnSpec) -> Request:
    if column.empty:
        return Request(position, "text")  # The model ignores it, whatever it now holds.
    return Request(position, column.kind, levels=column.levels or None)
