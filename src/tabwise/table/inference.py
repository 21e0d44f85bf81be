"""Decide what kind of column this is. It happens once, in `fit`; afterwards the schema decides."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from tabwise.table.columns import (
    EXACT_INTEGERS,
    ColumnSpec,
    as_coded,
    encode_column,
    exceeds_float64,
    plain_values,
)
from tabwise.table.levels import canonical_levels
from tabwise.table.limits import MAX_LEVELS
from tabwise.table.raw import Coded, Numbers, Raw, Times
from tabwise.table.tables import MISSING
from tabwise.table.values import (
    Time,
    Value,
    is_padded,
    means_missing,
    parse_datetime,
    parse_number,
    quote,
)

MAX_ORIGIN = 2**64
# A column is reported as numbers with stray words if this share of its rows are numbers...
_MOSTLY = 0.9
# ...and it has too many distinct numbers to be a scale such as 1, 2, 3, "4+".
_MANY_NUMBERS = 10


def learn_column(name: str, column: Raw, categorical: bool) -> tuple[ColumnSpec, np.ndarray]:
    """The spec of a column, and the column encoded by it."""
    if categorical or (isinstance(column, Coded) and column.declared):
        column = as_coded(column)
        return _learn_categories(name, column, plain_values(column))
    if isinstance(column, Coded):
        values = plain_values(column)
        spec = _spec_of_objects(name, values, column.untyped)
        if spec is None:
            _warn_of_stray_words(name, column, values)
            return _learn_categories(name, column, values)
    elif isinstance(column, Times):
        spec = ColumnSpec(name, column.kind)
    else:
        spec = _spec_of_numbers(name, column)
    encoded = encode_column(spec, column)
    if np.isnan(encoded[0]) and np.isnan(encoded).all():
        return _empty(name, len(encoded))
    return spec, encoded


def gaps(n_rows: int) -> np.ndarray:
    """The encoded form of an empty column."""
    return np.full(n_rows, np.nan, np.float32)


def _empty(name: str, n_rows: int) -> tuple[ColumnSpec, np.ndarray]:
    return ColumnSpec(name, empty=True), gaps(n_rows)


def _learn_categories(
    name: str, column: Coded, values: list[Value]
) -> tuple[ColumnSpec, np.ndarray]:
    levels = canonical_levels(values)
    if not levels:
        return _empty(name, len(column.codes))
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {quote(name)} has {len(levels):,} categories; the limit is {MAX_LEVELS:,}. "
            "If it is an identifier, drop it."
        )
    spec = ColumnSpec(name, "category", levels)
    return spec, column.spread(list(map(spec.index.code, values)), MISSING, np.int32)


def _spec_of_numbers(name: str, column: Numbers) -> ColumnSpec:
    values, missing = column
    if values.dtype.kind == "b":
        return ColumnSpec(name, "boolean")
    if not exceeds_float64(values):
        return ColumnSpec(name)
    present = values if missing is None else values[~missing]
    return ColumnSpec(name, origin=_origin(np.unique(present).tolist()))


def _origin(numbers: Iterable[Any]) -> int:
    """The middle one of the distinct integers, if it is huge. The least would not do: a lone 0
    or -1 among large ids is common."""
    distinct = sorted(set(numbers))
    middle = distinct[len(distinct) // 2] if distinct else 0
    is_huge = isinstance(middle, int) and EXACT_INTEGERS // 2 < abs(middle) <= MAX_ORIGIN
    return middle if is_huge and max(-distinct[0], distinct[-1]) > EXACT_INTEGERS else 0


def _spec_of_objects(name: str, values: list[Value], untyped: bool) -> ColumnSpec | None:
    """The spec of a column of Python objects, or None if they are categories."""
    kinds, texts, numbers = set(), [], []
    for value in values:
        if value is None or (isinstance(value, str) and means_missing(value)):
            continue
        if isinstance(value, str):
            texts.append(value)
            value = None if is_padded(value) else parse_number(value)
            value = parse_datetime(texts[-1]) if value is None else value
            if value is None:
                return None
        if isinstance(value, Time):
            kinds.add(value.kind)
        else:
            kinds.add("boolean" if isinstance(value, bool) else "number")
            numbers.append(value)
    if kinds == {"boolean", "number"}:
        kinds = {"number"}
    if len(kinds) != 1:
        return None
    if numbers and len(texts) == len(numbers) and not untyped and _are_codes(texts, numbers):
        return None
    return ColumnSpec(name, kinds.pop(), origin=_origin(numbers))


def _are_codes(texts: list[str], numbers: list[Any]) -> bool:
    """Whether numerals were kept as text on purpose: postcodes, or versions "1.1" and "1.10"."""
    has_fractions = any(
        "." in text and not float(number).is_integer()
        for text, number in zip(texts, numbers, strict=True)
    )
    return not has_fractions or len(set(numbers)) < len({text.strip() for text in texts})


def _warn_of_stray_words(name: str, column: Coded, values: list[Value]) -> None:
    is_number = np.array([_is_quantity(value) for value in values], bool)
    if is_number.sum() < 2:
        return
    is_gap = [
        value is None or (isinstance(value, str) and means_missing(value)) for value in values
    ]
    is_word = ~is_number & ~np.array(is_gap)
    if any(isinstance(values[k], str) and is_padded(str(values[k])) for k in is_word.nonzero()[0]):
        return
    word_rows = np.flatnonzero(column.spread(is_word, False, bool))
    n_numbers = np.count_nonzero(column.spread(is_number, False, bool))
    if not len(word_rows) or n_numbers < _MOSTLY * (n_numbers + len(word_rows)):
        return
    if len(word_rows) == 1 or is_number.sum() >= _MANY_NUMBERS:
        row = int(word_rows[0])
        word = values[int(np.argmax(column.slots == column.codes[row]))]
        warnings.warn(
            f"Column {quote(name)} is mostly numbers, but row {row} has {quote(word)}, so it is "
            "read as categories. Correct the value, or name the column in categorical_features.",
            UserWarning,
            stacklevel=2,
        )


def _is_quantity(value: Value) -> bool:
    if isinstance(value, str):
        return parse_number(value) is not None and not is_padded(value)
    return isinstance(value, int | float)
