"""Decide what kind of column this is. It happens once, in `fit`; afterwards the schema decides."""

import warnings
from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np

from tabwise.table.columns import (
    ColumnSpec,
    as_coded,
    encode_column,
    exceeds_float64,
    plain_values,
)
from tabwise.table.levels import number_levels
from tabwise.table.limits import MAX_LEVELS
from tabwise.table.raw import EXACT_INTEGERS, Coded, Numbers, Raw, Times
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
# A single word is reported as soon as this many rows are numbers.
_FEWEST_NUMBERS = 4
_SAMPLE_SIZE = 1000


def learn_column(
    name: str, column: Raw, categorical: bool, warns: bool = True
) -> tuple[ColumnSpec, np.ndarray]:
    """The spec of a column, and the column encoded by it."""
    if categorical or (isinstance(column, Coded) and column.declared):
        column = as_coded(column)
        return _learn_categories(name, column, plain_values(column))
    if isinstance(column, Coded):
        values = plain_values(column)
        spec = _spec_of_objects(name, values, column.untyped)
        if spec is None:
            if warns:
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
    levels, codes = number_levels(values)
    if not levels:
        return _empty(name, len(column.codes))
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {quote(name)} has {len(levels):,} categories; the limit is {MAX_LEVELS:,}. "
            "If it is an identifier, drop it."
        )
    return ColumnSpec(name, "category", levels), column.spread(codes, MISSING, np.int32)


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
    kinds, numerals, numbers = set(), [], []
    for value in values:
        if _is_gap(value):
            continue
        read = _read_text(value) if isinstance(value, str) else value
        if read is None:
            return None
        if isinstance(read, Time):
            kinds.add(read.kind)
            continue
        kinds.add("boolean" if isinstance(read, bool) else "number")
        numbers.append(read)
        if isinstance(value, str):
            numerals.append(value.strip())
    if kinds == {"boolean", "number"}:
        kinds = {"number"}
    if len(kinds) != 1:
        return None
    # A NumPy array of strings, or a "?" for a gap, explains why numbers should have come as text.
    is_explained = untyped or any(isinstance(value, str) and _is_gap(value) for value in values)
    if numbers and len(numerals) == len(numbers) and not is_explained:
        return ColumnSpec(name) if _are_measurements(numerals, numbers) else None
    return ColumnSpec(name, kinds.pop(), origin=_origin(numbers))


def _is_gap(value: Value) -> bool:
    return value is None or (isinstance(value, str) and means_missing(value))


def _read_text(text: str) -> Value:
    """The quantity or date that the text spells, if any."""
    number = None if is_padded(text) else parse_number(text)
    return parse_datetime(text) if number is None else number


def _are_measurements(numerals: list[str], numbers: list[Any]) -> bool:
    """As opposed to text that was kept so on purpose: postcodes, or versions "1.1" and "1.10"."""
    has_fractions = any(isinstance(number, float) and number % 1 > 0 for number in numbers)
    return has_fractions and len(set(numbers)) == len(set(numerals))


def find_stray_word(column: Coded, values: list[Value]) -> int | None:
    """The first row with a word, if the column is numbers but for a few."""
    # Stray words are few, so a sample of the values settles most columns, however many they have.
    sample = values[:: len(values) // _SAMPLE_SIZE + 1]
    if sum(map(_is_quantity, sample)) < 2:
        return None
    is_number = [_is_quantity(value) for value in values]
    is_word = [not (number or _is_gap(v)) for number, v in zip(is_number, values, strict=True)]
    word_rows = np.flatnonzero(column.spread(is_word, False, bool))
    n_numbers = np.count_nonzero(column.spread(is_number, False, bool))
    is_rare = len(word_rows) == 1 and n_numbers >= _FEWEST_NUMBERS
    is_mostly = n_numbers >= _MOSTLY * (n_numbers + len(word_rows))
    if not len(word_rows) or not (is_rare or (is_mostly and sum(is_number) >= _MANY_NUMBERS)):
        return None
    if any(is_padded(word) for word in compress(values, is_word) if isinstance(word, str)):
        return None  # Leading zeros show that these are codes.
    return int(word_rows[0])


def _warn_of_stray_words(name: str, column: Coded, values: list[Value]) -> None:
    if (row := find_stray_word(column, values)) is None:
        return
    warnings.warn(
        f"Column {quote(name)} is mostly numbers, but row {row} has "
        f"{quote(values[column.value_index(row)])}, so it is read as categories. Correct the "
        "value, or name the column in categorical_features.",
        UserWarning,
        stacklevel=2,
    )


def _is_quantity(value: Value) -> bool:
    return isinstance(_read_text(value) if isinstance(value, str) else value, int | float)
