"""Single values: what a Python object means in a table.

The `parse_` functions read only the plainest spellings, without Polars, for the sake of single
rows. They agree with `tabwise.table.cells`, which reads all the others.
"""

import datetime as dt
import math
import numbers
import re
import sys
import warnings
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from tabwise.table.cells.words import FIRST_SHORT_YEAR, MONTHS, TRUTHS, ZONED

# Stricter than float(), which takes "1_000" and the digits of every script.
_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.A | re.I)
_INTEGER = re.compile(r"[+-]?\d{1,300}", re.A)
_PADDED = re.compile(r"\s*0\d", re.A)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d)", re.A)
_DAY, _YEAR = r"(?P<day>\d\d?)", r"(?P<year>(?:19|20)\d\d)"
_MONTH, _MONTH_NAME = r"(?P<month>\d\d?)", r"(?P<month>[a-z]{3,10})"
_ANY_YEAR = r"(?P<year>(?:19|20)?\d\d)"
# Each with the order of dates that the training data must have had, if it needs one.
_WRITTEN_DATES = [
    (re.compile(pattern, re.A), order)
    for pattern, order in [
        (rf"{_MONTH_NAME}[-/ ]{_YEAR}", None),
        (rf"{_MONTH_NAME}-(?P<year>\d\d)", None),
        (rf"{_YEAR}[-/](?P<month>\d\d)", None),
        (rf"{_YEAR}/{_MONTH}/{_DAY}", None),
        (rf"{_DAY}[-/ ]{_MONTH_NAME}[-/ ]{_ANY_YEAR}", None),
        (rf"{_MONTH_NAME} {_DAY},? {_YEAR}", None),
        (rf"{_DAY}\.{_MONTH}\.{_YEAR}", "dmy"),
        (rf"{_DAY}[-/]{_MONTH}[-/]{_ANY_YEAR}", "dmy"),
        (rf"{_MONTH}[-/]{_DAY}[-/]{_ANY_YEAR}", "mdy"),
    ]
]
_CLOCK = re.compile(r"(\d{1,9}):([0-5]\d)(?::([0-5]\d)(\.\d+)?)?", re.A)
_ZONED = re.compile(ZONED)
_EPOCH = dt.datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=dt.UTC)
_SECONDS_PER_DAY = 86_400
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FARTHEST_DATE_SECONDS = 2**62 / 10**6  # Its microseconds fit in 64 bits.
_LONGEST_QUOTE = 60


class Time(NamedTuple):
    """A "datetime" in seconds since 1970 UTC, or a "duration" in seconds."""

    kind: str
    seconds: float


Value = bool | int | float | str | Time | None


def quote(value: Any) -> str:
    """A value for a message: short, and with its control characters escaped."""
    text = repr(as_text(value) if isinstance(value, Time) else value)
    return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "..."


def warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)


def is_missing(value: Any) -> bool:
    """Whether this is None, or any library's NaN, NaT, NA or masked value."""
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    if isinstance(value, Decimal):
        return value.is_nan()
    return isinstance(value, float | np.floating | np.datetime64 | np.timedelta64) and bool(
        value != value
    )


def plain(value: Any) -> Value:
    """The one form of a value, whichever library made it. Raises TypeError for a container."""
    if isinstance(value, str):
        return str.__str__(value) if value.strip() else None
    if type(value) is int and value.bit_length() > sys.float_info.max_exp:
        return to_float(value)
    if type(value) in (float, int, bool):
        return value if value == value else None
    if is_missing(value):
        return None
    if isinstance(value, Time):
        return value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, dt.date | dt.time | dt.timedelta | np.datetime64 | np.timedelta64):
        return _plain_time(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite() and value.adjusted() < 20:
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, numbers.Real | Decimal):
        return to_float(value)
    if isinstance(value, bytes):
        return plain(value.decode(errors="backslashreplace"))
    if isinstance(value, numbers.Complex | list | dict | set | frozenset | np.ndarray):
        raise TypeError(type(value).__name__)
    if type(value).__name__ == "Period":
        return plain(value.start_time)
    if type(value).__str__ is object.__str__ and type(value).__repr__ is object.__repr__:
        # Its text would be its address in memory, which means nothing in another process.
        raise TypeError(type(value).__name__)
    return str(value)


def _plain_time(value: Any) -> Time:
    if hasattr(value, "asm8"):  # A pandas scalar, which can hold nanoseconds.
        value = value.asm8
    if isinstance(value, np.generic):
        kind = "datetime" if isinstance(value, np.datetime64) else "duration"
        return Time(kind, float(to_seconds(np.array([value]))[0]))
    if isinstance(value, dt.timedelta):
        return Time("duration", _span_seconds(value))
    if isinstance(value, dt.time):
        since_midnight = dt.datetime.combine(_EPOCH, value, tzinfo=None) - _EPOCH
        return Time("duration", _span_seconds(since_midnight))
    if not isinstance(value, dt.datetime):
        value = dt.datetime(value.year, value.month, value.day)
    epoch = _EPOCH if value.utcoffset() is None else _EPOCH_UTC
    return Time("datetime", _span_seconds(value - epoch))


def _span_seconds(span: dt.timedelta) -> float:
    return (span.days * _SECONDS_PER_DAY + span.seconds) + span.microseconds / 10**6


def to_seconds(times: np.ndarray) -> np.ndarray:
    """A datetime64 or timedelta64 array as float64 seconds, with NaN for NaT.

    Whole seconds and the fraction are converted apart, so that one instant rounds to the same
    float in every unit.
    """
    unit, step = np.datetime_data(times.dtype)
    if unit not in _TICKS_PER_SECOND:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    times = times.astype(f"{times.dtype.kind}8[{unit}]", copy=step != 1)
    ticks, per_second = times.view(np.int64), _TICKS_PER_SECOND[unit]
    whole = ticks // per_second
    seconds = whole + (ticks - whole * per_second) / per_second
    seconds[np.isnat(times)] = np.nan
    return seconds


def to_float(number: Any) -> float:
    """Like float(), but a number past its range becomes an infinity."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def as_text(value: Value) -> str:
    """The text that a value has as a category: 7.0 is "7", and a date is in ISO 8601."""
    if isinstance(value, Time):
        if value.kind == "duration" or abs(value.seconds) > _FARTHEST_DATE_SECONDS:
            return f"{as_text(value.seconds)}s"
        moment = np.datetime64(round(value.seconds * 10**6), "us")
        return str(np.datetime_as_string(moment, unit="auto"))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def names_zone(value: Any) -> bool:
    if isinstance(value, str):
        return _ZONED.search(value) is not None
    return getattr(value, "tzinfo", None) is not None


def is_padded(text: str) -> bool:
    """Whether the text has a leading zero, as codes do and quantities do not."""
    return _PADDED.match(text) is not None


def parse_number(text: str) -> int | float | None:
    text = text.strip()
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) else None


def parse_truth(text: str) -> bool | None:
    return TRUTHS.get(text.strip().lower())


def parse_datetime(text: str) -> Time | None:
    """Only ISO 8601 is read: 03/04/2025 can mean two days."""
    text = text.strip()
    if not _ISO_DATE.match(text):
        return None
    try:
        return _plain_time(dt.datetime.fromisoformat(text))
    except ValueError:
        return None


def parse_lone_date(text: str, date_order: str | None) -> Time | None:
    """Read a date such as Feb-2018 or 25/12/2024 that has no other cells to be judged with."""
    text = text.strip().lower()
    for pattern, order in _WRITTEN_DATES:
        if order in (None, date_order) and (match := pattern.fullmatch(text)):
            year, month = int(match["year"]), match["month"]
            if year < 100:
                year += 1900 if year >= FIRST_SHORT_YEAR else 2000
            day = int(match.groupdict().get("day", 1))
            try:
                return _plain_time(dt.date(year, MONTHS.get(month) or int(month), day))
            except ValueError:
                return None
    return None


def parse_duration(text: str) -> Time | None:
    """Read hours:minutes, with or without seconds."""
    match = _CLOCK.fullmatch(text.strip())
    if match is None:
        return None
    hours, minutes, seconds, fraction = match.groups("0")
    return Time("duration", (int(hours) * 60 + int(minutes)) * 60 + int(seconds) + float(fraction))
