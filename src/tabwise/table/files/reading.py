"""`read_table`, and the requests that a user's or a model's types turn into."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Protocol

import polars as pl

from tabwise.table import Schema
from tabwise.table.cells.reader import NOUNS
from tabwise.table.files.column_reader import Request
from tabwise.table.files.dense import DenseFile
from tabwise.table.files.opening import open_table
from tabwise.table.formats.common.source import Readable
from tabwise.table.formats.libsvm import SparseFile, SparseRows
from tabwise.table.options import ReadError, ReadOptions, ReadWarning, listed, quoted
from tabwise.table.spelling import Spelling

TYPES = (*NOUNS, "category", "text")


class FittedModel(Protocol):
    schema_: Schema


def read_table(
    source: Readable,
    *,
    model: FittedModel | None = None,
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
    percent: str | None = None,
) -> pl.DataFrame | SparseRows:
    """Read a table, working out its format, its layout and the type of each column.

    Parameters
    ----------
    source : path, open file, or "-" for standard input
        CSV, TSV, Parquet, Arrow, JSON Lines, Excel or LibSVM; plain, or packed with gzip, bzip2,
        xz or zip.
    model : fitted estimator, optional
        Read the model's columns under its names and as its types, instead of judging them anew.
        Where the file leaves a doubt, the way that the training data was written settles it.
    types : dict, optional
        From a column's name to "number", "boolean", "datetime", "duration", "category", or "text"
        for the cells untouched.
    format : {"csv", "parquet", "arrow", "jsonl", "excel", "libsvm"}, optional
        By default the contents decide.
    encoding : str, optional
        Such as "cp1250". Unicode, Windows-1252 and other scripts are recognised without it.
    separator : str, optional
        One character, or "comma", "semicolon", "tab", "pipe" or "space".
    header_line : int, optional
        The line of the column names, counted from 1; or 0 if there are none.
    no_quotes : bool
        Take quotation marks as ordinary text.
    ragged : {"fill", "skip"}, optional
        What to do with a row of the wrong length, instead of refusing it.
    number_repeats : bool
        Read a second column "price" as "price_2", instead of refusing it.
    sheet : str, optional
        The name of a workbook's sheet. The default is the first that holds a table.
    decimal : {"point", "comma"}, optional
        Whether the file writes 1,234.5 or 1.234,5.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read 03/04/25.
    missing : strings
        More spellings of a missing value.
    first_index : {0, 1}, optional
        The LibSVM index that becomes column 0. The default is the model's, or else 0.
    percent : {"fraction", "points"}, optional
        With `model`, where only this file or only the training data has percent signs: whether
        the numbers without them write 25% as 0.25 or as 25. By default their size decides.

    Returns
    -------
    polars.DataFrame or SparseRows
        For LibSVM, the named tuple (X, y, qid), in which X is sparse.

    Raises
    ------
    ReadError
        A ValueError, for a file that is faulty or can be read in two ways. Whatever is left out or
        guessed gets a ReadWarning.

    Examples
    --------
    >>> import io
    >>> import tabwise as tw
    >>> tw.read_table(io.StringIO("day;price;discount\\n25/12/2024;1.299,50;10%\\n")).row(0)
    (datetime.date(2024, 12, 25), 1299.5, 0.1)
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
        percent=percent,
    )
    if model is not None and not hasattr(model, "schema_"):
        raise TypeError("model must be a fitted tabwise estimator.")
    if model is None and percent is not None:
        raise ReadError("percent= has no meaning without model=.")
    schema = None if model is None else model.schema_
    table: pl.DataFrame | SparseRows
    with open_table(source, options) as file:
        if isinstance(file, SparseFile):
            if types:
                raise ReadError("types has no meaning for a file in libsvm format.")
            if schema is not None and first_index is None:
                options.first_index = schema.roles.first_index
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
        for name in set(schema.roles.targets) & set(names) & schema.spellings.keys():
            if (known := schema.spellings[name]).unit:
                requests[names.index(name)] = Request(names.index(name), "number", known=known)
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
    # A column whose training cells showed no convention follows the others, if they agree.
    agreed: dict[str, Any] = {}
    for setting in ("decimal", "date_order"):
        found = {getattr(spelling, setting) for spelling in schema.spellings.values()} - {None}
        agreed |= {setting: found.pop()} if len(found) == 1 else {}
    requests = []
    for j, position in enumerate(positions):
        column = schema.column(j)
        known = replace(schema.spellings.get(column.name, Spelling()), **agreed)
        kind = "text" if column.empty else column.kind  # The model ignores an empty one.
        levels = column.levels or None
        requests.append(Request(position, kind, name=column.name, levels=levels, known=known))
    return requests
