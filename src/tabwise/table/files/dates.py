"""Dates, times and durations in their usual spellings. A time with a zone becomes UTC."""

import re
from dataclasses import dataclass

import polars as pl

from tabwise.table.files.words import on_all_cores

_MONTH_NAMES = (
    "january jan januar janvier enero ene",
    "february feb februar février febrero",
    "march mar märz mär mars marzo",
    "april apr avril abril abr",
    "may mai mayo",
    "june jun juni juin junio",
    "july jul juli juillet julio",
    "august aug août agosto ago",
    "september sep sept septembre septiembre",
    "october oct oktober okt octobre octubre",
    "november nov novembre noviembre",
    "december dec dezember dez décembre diciembre dic",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_PART = r"[0-9]{1,4}|\p{Ll}{3,10}"
_WRITTEN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<a>{_PART})(?:st|nd|rd|th)?(?<between>[-/.年] ?| )"
    rf"(?<b>{_PART})(?:st|nd|rd|th)?(?:[-/.,月] ?| )(?<c>[0-9]{{1,4}})日?"
    r"(?:(?:t|,? )(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))? ?(?<half>[ap])?(?:\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?<side>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
_DURATION = (
    r"^(?<minus>-)?(?:(?<days>[0-9]{1,6}) days?,? ?\+?)?"
    r"(?:(?<hour>[0-9]{1,6}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))?)?$"
)
_ISO_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
# As in POSIX: 69 is 1969, and 68 is 2068.
_FIRST_SHORT_YEAR = 69
# Spreadsheets count days from 1899-12-30. This range is 1927 to 2119.
_SERIAL_DAYS = (10_000, 80_000)
_SERIAL_OF_1970 = 25_569
_MICROSECONDS = 1_000_000
_DAY = 86_400


def cast_iso(cells: pl.Series) -> pl.Series | None:
    """The quick way, for a column in which every cell has the same ISO 8601 form."""
    first = cells.drop_nulls().first() or "2000-01-01"
    if not re.match("[0-9]{4}-", str(first)):
        return None
    if len(str(first)) <= len("2000-01-01"):
        parsed = pl.first().str.to_date("%Y-%m-%d", strict=False)
    else:
        form = _ISO_FORMATS["T" in str(first)]
        parsed = pl.first().str.to_datetime(form, time_unit="us", strict=False)
    dates = on_all_cores(cells, parsed)
    if dates.null_count() > cells.null_count():
        return None
    # Polars takes 24-01-02 for the year 24, and allows years that Python's dates cannot hold.
    ticks = dates.to_physical()
    years = pl.Series([ticks.min(), ticks.max()], dtype=ticks.dtype).cast(dates.dtype).dt.year()
    return dates if years.is_between(1000, 9999).all() else None


@dataclass(frozen=True)
class WrittenDates:
    """Tidy cells, read with the day first, with the month first and with the year first."""

    readings: dict[str, pl.Series]
    has_dots: bool

    @classmethod
    def split(cls, cells: pl.Series) -> "WrittenDates":
        parts = cells.str.to_lowercase().str.extract_groups(_WRITTEN).struct.unnest()
        days = parts.select(dmy=_day("c", "b", "a"), mdy=_day("c", "a", "b"), ymd=_day(*"abc"))
        dmy, mdy, ymd = (pl.col(order) for order in days.columns)
        has_long_year = parts["a"].str.contains("^[0-9]{4}$")
        has_month_name = (parts["a"] + parts["b"]).str.contains(r"\p{Ll}")
        # A month's name or a long year leaves one reading, whatever the order of the other cells.
        evident = pl.when(has_long_year).then(ymd).when(has_month_name).then(pl.coalesce(dmy, mdy))
        days = days.select(pl.coalesce(evident, order).alias(order) for order in days.columns)
        if parts["hour"].count():
            time = parts.select(_time_of_day()).to_series()
            days = days.select(pl.all().cast(pl.Datetime("us")) + time)
        return cls(days.to_dict(), bool((parts["between"].str.strip_chars() == ".").any()))

    @property
    def is_date(self) -> pl.Series:
        dmy, mdy, ymd = self.readings.values()
        return dmy.is_not_null() | mdy.is_not_null() | ymd.is_not_null()

    @property
    def is_ambiguous(self) -> pl.Series:
        return (self.readings["dmy"] != self.readings["mdy"]).fill_null(False)

    def proven_order(self) -> str | None:
        """The order that reads more cells than the others. A short year is seldom put first."""
        dmy, mdy, ymd = (reading.count() for reading in self.readings.values())
        if ymd > max(dmy, mdy):
            return "ymd"
        if dmy != mdy:
            return "dmy" if dmy > mdy else "mdy"
        # No country writes the month first with dots.
        return "dmy" if self.has_dots and self.is_ambiguous.any() else None


def _number(part: str) -> pl.Expr:
    return pl.col(part).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)


def _day(year: str, month: str, day: str) -> pl.Expr:
    digits = pl.col(year).str.len_bytes()
    short = pl.col(year).cast(pl.Int32, strict=False)
    century = pl.when(short >= _FIRST_SHORT_YEAR).then(1900).otherwise(2000)
    # 1.2.10 is a version, and 10 11 12 a list: with these marks a short year needs 01.02.10.
    is_padded = (pl.col(month) + pl.col(day)).str.len_bytes() >= 4
    is_date_like = pl.col("between").is_in(["/", "-"]) | (is_padded & (pl.col("between") == "."))
    is_named = pl.col(month).is_in(list(_MONTHS))
    full_year = (
        pl.when(digits == 4)
        .then(short)
        .when((digits == 2) & (is_date_like | is_named))
        .then(short + century)
    )
    month_number = pl.col(month).replace({name: str(number) for name, number in _MONTHS.items()})
    text = pl.concat_str(full_year, month_number, pl.col(day), separator="-")
    return text.str.to_date("%Y-%m-%d", strict=False)


def _time_of_day() -> pl.Expr:
    hour, half = _number("hour"), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    zone = 60 * _number("zone_hour") + _number("zone_minute")
    minutes = 60 * hour + _number("minute") - pl.when(side="-").then(-zone).otherwise(zone)
    return pl.when(hour <= 24).then(_duration(60 * minutes + _number("second")))


def _duration(seconds: pl.Expr) -> pl.Expr:
    return (seconds * _MICROSECONDS).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))


def durations(cells: pl.Series) -> pl.Series:
    """Read 08:30, 08:30:15 and 2 days 08:30:15. A time of day is the time since midnight."""
    parts = cells.str.extract_groups(_DURATION).struct.unnest()
    sign = pl.when(pl.col("minus").is_null()).then(1).otherwise(-1)
    clock = 3600 * _number("hour") + 60 * _number("minute") + _number("second")
    # Python and pandas write minus one hour as "-1 day, 23:00:00".
    seconds = (
        pl.when(pl.col("days").is_not_null())
        .then(sign * _DAY * _number("days") + clock)
        .when(pl.col("hour").is_not_null())
        .then(sign * clock)
    )
    return parts.select(_duration(seconds)).to_series()


def from_seconds(numbers: pl.Series) -> pl.Series:
    return pl.select(_duration(pl.lit(numbers))).to_series()


def from_numbers(numbers: pl.Series) -> pl.Series:
    """Dates that lost their format: 20240131, or a spreadsheet's serial day such as 45322."""
    number = pl.lit(numbers.cast(pl.Float64))
    digits = pl.when(number.is_between(1e7, 1e8)).then(number).cast(pl.Int64).cast(pl.String)
    serial = pl.when(number.is_between(*_SERIAL_DAYS)).then(number - _SERIAL_OF_1970)
    return pl.select(
        pl.coalesce(
            digits.str.to_date("%Y%m%d", strict=False).cast(pl.Datetime("us")),
            _duration((serial * _DAY).round(3)).cast(pl.Int64).cast(pl.Datetime("us")),
        )
    ).to_series()
