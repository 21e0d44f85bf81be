"""What a model remembers of one column, and how any later column is encoded to agree with it."""

import datetime as dt
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tabwise.support.errors import RowError
from tabwise.table import recent_reads
from tabwise.table.cells.words import looks_missing
from tabwise.table.levels import AMBIGUOUS, Level, LevelIndex
from tabwise.table.options import ReadError
from tabwise.table.raw import (
    EXACT_INTEGERS,
    Coded,
    Numbers,
    Raw,
    Times,
    UnusableType,
    coded,
    is_zoned,
)
from tabwise.table.spelling import Spelling, measure, zone_change
from tabwise.table.tables import MISSING, UNSEEN
from tabwise.table.text.vocabulary import Vocabulary
from tabwise.table.values import (
    Time,
    Value,
    names_zone,
    parse_datetime,
    parse_duration,
    parse_lone_date,
    parse_number,
    parse_truth,
    plain,
    quote,
    to_float,
    warn,
)

KINDS = ("number", "boolean", "category", "datetime", "duration", "text")
# The widest range of integers that is numbered through a table: it must stay in the cache.
_NARROW_RANGE = 2**20
_SCALARS = (str, int, float, np.integer, np.floating, np.bool_, dt.date)
_EXPECTED = {
    "number": "a number",
    "boolean": "true or false",
    "datetime": "a date, such as 2025-03-04 or 2025-03-04 17:30",
    "duration": "a duration or a time of day, such as 17:30:00",
}


@dataclass(frozen=True)
class ColumnSpec:
    """One column of a schema."""

    name: str
    kind: str = "number"
    """One of "number", "boolean", "category", "datetime", "duration" and "text"."""
    levels: tuple[Level, ...] = ()
    """A category's values, sorted. A level's position is its code."""
    origin: int = 0
    """Subtracted from integers so large that float64 would merge neighbours."""
    empty: bool = False
    """Whether it had no value at all. It then counts as a number that is always missing."""
    vocabulary: Vocabulary | None = None
    """The terms of a text column."""

    @property
    def is_plain(self) -> bool:
        """Whether a number in this column is encoded as itself."""
        return self.kind in ("number", "boolean") and not self.origin and not self.empty

    @cached_property
    def index(self) -> LevelIndex:
        """Finds the code of a value among the levels."""
        return LevelIndex(self.levels)


def encode_column(spec: ColumnSpec, column: Raw, known: Spelling) -> np.ndarray:
    """The column as the numbers or codes that `spec` calls for.

    `known` is how the training data wrote it. A difference that cannot be checked gets a warning.
    """
    if spec.kind == "category":
        return _encode_categories(spec, as_coded(column))
    has_text = isinstance(column, Coded) and any(map(_is_text, column.values))
    if isinstance(column, Coded):
        encoded = _encode_objects(spec, column, known, has_text)
    else:
        encoded = _encode_typed(spec, column)
    may_be_points = known.unit == "%" and not has_text
    has_other_zone = known.is_zoned is not None and known.is_zoned != is_zoned(column)
    if not (may_be_points or has_other_zone) or np.isnan(encoded).all():
        return encoded
    if recent_reads.recall(spec.name, encoded):
        return encoded  # The reader of its file has reconciled it already.
    if has_other_zone:
        warn(zone_change(spec.name, not known.is_zoned))
        return encoded
    return _as_fractions(spec.name, encoded, known)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and not looks_missing(value)


def _as_fractions(name: str, numbers: np.ndarray, known: Spelling) -> np.ndarray:
    """Bare numbers for a column of percentages are fractions, unless they are far too large."""
    size = measure(numbers) or 0
    if size <= max(1, known.largest or 0):
        return numbers
    are_points = known.fits(size / 100)
    warn(
        f"Column {quote(name)} has no percent signs, unlike the training data, and its numbers "
        f"are larger. They were taken to write 25% as {25 if are_points else 0.25}. Pass text such "
        "as '25%' to leave no doubt."
    )
    return numbers / 100 if are_points else numbers


def _encode_typed(spec: ColumnSpec, column: Numbers | Times) -> np.ndarray:
    if isinstance(column, Times):
        if column.kind != spec.kind:
            _refuse_any(spec, ~np.isnan(column.seconds), f"a {column.kind}")
        return column.seconds
    numbers = _encode_numbers(column, spec.origin)
    if spec.kind in ("datetime", "duration"):
        _refuse_any(spec, ~np.isnan(numbers), "a bare number")
        return numbers.astype(np.float64)
    return numbers


def encode_scalar(spec: ColumnSpec, value: Any, known: Spelling | None = None) -> float | None:
    """What `encode_column` makes of a lone value, or None if it is unusual or faulty."""
    if spec.kind == "text" or (value is not None and not isinstance(value, _SCALARS)):
        return None
    if spec.empty:
        return np.nan
    if spec.kind != "category":
        number = _encode_value(spec, _lone_value(spec, plain(value), known))
        if known is None or number is None or number != number:
            return number
        is_unusual = (
            (isinstance(value, str) and not known.is_plain)
            or (known.unit == "%" and abs(number) > 1)
            or known.is_zoned == (not names_zone(value))
        )
        return None if is_unusual else number
    is_plain = type(value) is int or (type(value) is float and value == value)
    level: Any = value if is_plain or (type(value) is str and value in spec.index) else plain(value)
    code = spec.index.code(level)
    may_be_code = isinstance(spec.levels[0], str) and not isinstance(value, str)
    is_doubtful = code == AMBIGUOUS or (code == UNSEEN and may_be_code)
    return None if is_doubtful else code


def _lone_value(spec: ColumnSpec, value: Value, known: Spelling | None) -> Value:
    """Polars takes milliseconds to read one written date, so the usual forms are read here."""
    if spec.kind == "datetime" and isinstance(value, str):
        return parse_lone_date(value, known.date_order if known else None) or value
    return value


def plain_values(column: Coded) -> list[Value]:
    """The distinct values of a column in their plain form."""
    values: list[Value] = []
    try:
        values.extend(map(plain, column.values))
    except TypeError as error:
        # extend() keeps the values that came before the faulty one.
        raise UnusableType(str(error), column.first_row(len(values))) from None
    return values


def as_coded(column: Raw) -> Coded:
    """Any column as distinct values and a code per row."""
    if isinstance(column, Coded):
        return column
    if isinstance(column, Times):
        seconds = distinct_numbers(column.seconds)
        times = [Time(column.kind, s) if s == s else None for s in seconds.values]
        return seconds._replace(values=times)
    if column.missing is None:
        return distinct_numbers(column.values)
    return _distinct_where(column.values, ~column.missing)


def _distinct_where(values: np.ndarray, present: np.ndarray) -> Coded:
    column = distinct_numbers(values[present])
    codes = np.full(len(values), -1)
    codes[present] = column.codes
    return column._replace(codes=codes)


def distinct_numbers(values: np.ndarray) -> Coded:
    """Number the distinct values, in rising order."""
    kind = values.dtype.kind
    if kind == "f" and (gaps := np.isnan(values)).any():
        return _distinct_where(values, ~gaps)
    if len(values) and kind in "fiub" and (column := _distinct_small_integers(values)):
        return column
    distinct = np.unique(values)
    return coded(np.searchsorted(distinct, values), distinct.tolist())


def _distinct_small_integers(values: np.ndarray) -> Coded | None:
    """The usual labels and category codes, which a table numbers far quicker than a sort."""
    low, high = values.min().item(), values.max().item()
    if not (-(2**31) <= low <= high < 2**31 and high - low < min(_NARROW_RANGE, 16 * len(values))):
        return None
    whole = values if values.dtype.kind == "i" else values.astype(np.int32)
    if values.dtype.kind == "f" and (whole != values).any():
        return None
    codes = np.subtract(whole, int(low), dtype=np.int32) if low else whole
    present = np.zeros(int(high - low) + 1, bool)
    present[codes] = True
    slots = np.flatnonzero(present)
    return Coded(codes, (slots + int(low)).astype(values.dtype).tolist(), slots)


def exceeds_float64(values: np.ndarray) -> bool:
    """Whether these are integers of which some would be rounded as float64."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or values.size == 0:
        return False
    return int(values.max()) > EXACT_INTEGERS or int(values.min()) < -EXACT_INTEGERS


def _encode_numbers(column: Numbers, origin: int) -> np.ndarray:
    values, missing = column
    if values.dtype.kind == "b":
        values = values.view(np.uint8)
    if origin:
        values = _subtract(values, origin)
    elif exceeds_float64(values):
        values = values.astype(np.float64)
    elif values.dtype == np.uint64:
        values = values.view(np.int64)
    if missing is not None:
        values = values.astype(np.promote_types(values.dtype, np.float32))
        values[missing] = np.nan
    return values


def _subtract(values: np.ndarray, origin: int) -> np.ndarray:
    """values - origin as float64, rounded only after the subtraction."""
    if values.dtype.kind == "f":
        nearest = float(origin)
        return (values.astype(np.float64) - nearest) + float(int(nearest) - origin)
    # In two halves, each exact as a float64, since the difference may not fit in 64 bits.
    values = values.astype(np.uint64 if values.dtype.kind == "u" else np.int64, copy=False)
    high = (values >> 32).astype(np.float64) - float(origin >> 32)
    low = (values & 0xFFFFFFFF).astype(np.float64) - float(origin & 0xFFFFFFFF)
    return high * 2.0**32 + low


def _encode_categories(spec: ColumnSpec, column: Coded) -> np.ndarray:
    # Blank text is missing, unless it is a level, as it can be in a model from another library.
    values = [
        given if value is None and isinstance(given, str) and given in spec.index else value
        for given, value in zip(column.values, plain_values(column), strict=True)
    ]
    codes = list(map(spec.index.code, values))
    if AMBIGUOUS in codes:
        codes = _disambiguated(spec, column, values, codes)
    if UNSEEN in codes and max(codes) < 0 and _looks_encoded(spec, values):
        warn(
            f"Column {quote(spec.name)} holds numbers, but its categories are text such as "
            f"{quote(spec.levels[0])}, so every value counts as new. Pass the text, not codes."
        )
    return column.spread(codes, MISSING, np.int32)


def _disambiguated(
    spec: ColumnSpec, column: Coded, values: list[Value], codes: list[int]
) -> list[int]:
    """Text that resembles several levels is the one without stray spaces, or else a new level.

    A number that does shows that the whole column has lost its type, which is an error.
    """
    is_retyped = [c == AMBIGUOUS and type(v) is not str for c, v in zip(codes, values, strict=True)]
    row, k = _earliest(column, is_retyped if any(is_retyped) else [c == AMBIGUOUS for c in codes])
    start = f"Column {quote(spec.name)} has {quote(values[k])} in "
    doubt = ", which could stand for several of its categories. "
    if any(is_retyped):
        raise RowError(start, row, f"{doubt}Pass the column as text, spelled as it was in fit.")
    trimmed = [str(value).strip() for value in values]
    choice = quote(trimmed[k]) if trimmed[k] in spec.index else "a new one"
    warn(f"{start}row {row}{doubt}It was scored as {choice}.")
    return [
        code if code != AMBIGUOUS else spec.index.code(text) if text in spec.index else UNSEEN
        for code, text in zip(codes, trimmed, strict=True)
    ]


def _looks_encoded(spec: ColumnSpec, values: list[Value]) -> bool:
    """Whether numbers were given for a column that has never held one, even as text."""
    return not any(isinstance(value, str | Time) for value in values) and all(
        isinstance(level, str) and parse_number(level) is None for level in spec.levels
    )


def _encode_objects(spec: ColumnSpec, column: Coded, known: Spelling, has_text: bool) -> np.ndarray:
    values = plain_values(column)
    if len(values) == 1:
        values = [_lone_value(spec, values[0], known)]
    if not has_text:
        return encode_values(spec, column, values)
    if known.is_plain:
        numbers = [_encode_value(spec, value) for value in values]
        if None not in numbers:
            return column.spread(numbers, np.nan, np.float64)
    from tabwise.table.frame_text import FrameText

    text = FrameText(spec.name, spec.kind, column, values, known)
    # Where training had typed values, any stray is an error below. Where it had text, it is
    # missing, even in a small batch whose rows all have that one word.
    text.reader.most_stray_words = 1 if known.is_text else np.inf
    try:
        read = text.read()
    except ReadError as error:
        raise ValueError(f"X cannot be read: {error}") from None
    read = [
        new if isinstance(old, str) and (new is not None or known.is_text) else old
        for old, new in zip(values, read, strict=True)
    ]
    encoded = encode_values(spec, column, read)
    for message in text.warnings:
        warn(message)
    return encoded


def encode_values(spec: ColumnSpec, column: Coded, values: list[Value]) -> np.ndarray:
    """A column that is not categorical, given its distinct values in their plain form."""
    numbers = [_encode_value(spec, value) for value in values]
    if None in numbers:
        row, k = _earliest(column, [number is None for number in numbers])
        raise _mismatch(spec, quote(values[k]), row)
    return column.spread(numbers, np.nan, np.float64)


def _encode_value(spec: ColumnSpec, value: Any) -> float | None:
    """A plain value as a number of a column that is not categorical, or None if it is none."""
    if value is None or (isinstance(value, str) and looks_missing(value)):
        return np.nan
    if isinstance(value, str):
        value = _parse(spec.kind, value)
    if isinstance(value, Time):
        return value.seconds if value.kind == spec.kind else None
    if value is None or spec.kind in ("datetime", "duration"):
        return None
    if spec.origin and isinstance(value, float) and value.is_integer():
        value = int(value)
    return to_float(value - spec.origin)


def _parse(kind: str, text: str) -> Value:
    if kind == "datetime":
        return parse_datetime(text)
    if kind == "duration":
        return parse_duration(text)
    number = parse_number(text)
    return parse_truth(text) if number is None and kind == "boolean" else number


def _earliest(column: Coded, is_faulty: list[bool]) -> tuple[int, int]:
    """The first row that holds a faulty value, and which value that is."""
    row = int(np.argmax(column.spread(is_faulty, False, bool)))
    return row, column.value_index(row)


def _refuse_any(spec: ColumnSpec, present: np.ndarray, found: str) -> None:
    """Refuse a column of the wrong type, unless it has no values: then its type means nothing."""
    if present.any():
        raise _mismatch(spec, found, int(np.argmax(present)))


def _mismatch(spec: ColumnSpec, found: str, row: int) -> ValueError:
    expected = f", but the model expects {_EXPECTED[spec.kind]}."
    return RowError(f"Column {quote(spec.name)} has {found} in ", row, expected)
