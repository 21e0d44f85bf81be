"""Dates in their usual spellings, perhaps with a time. A time with a zone becomes UTC."""

import re
from dataclasses import dataclass

import polars as pl

from tabwise.table.cells import durations
from tabwise.table.cells.durations import DAY, from_seconds, number
from tabwise.table.cells.strings import on_all_cores
from tabwise.table.cells.words import FIRST_SHORT_YEAR, MONTHS, WEEKDAY, ZONES

_PART = r"[0-9]{1,4}|\p{Ll}{3,10}"
_WRITTEN = (
    rf"^(?:{WEEKDAY},? )?"
    rf"(?<a>{_PART})(?:st|nd|rd|th)?(?<between>[-/.年] ?| )"
    rf"(?<b>{_PART})(?:st|nd|rd|th)?(?:[-/.,月] ?| )(?<c>[0-9]{{1,4}})日?"
    rf"(?:(?:t|,? | at ){durations.CLOCK} ?(?<zone>{'|'.join(ZONES)})?"
    r"(?:(?<side>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
_YEAR, _MONTH = "(?<year>(?:1[6-9]|2[01])[0-9]{2})", "(?<month>0[1-9]|1[0-2])"
# Other spellings, and how to bring each into the form above. A period stands for its first day.
_REWRITES = {
    rf"^{_YEAR}[-/m年]{_MONTH}月?$": "$year-$month-01",
    rf"^(?<month>0?[1-9]|1[0-2])[-/]{_YEAR}$": "$year-$month-01",
    rf"^(?<month>\p{{Ll}}{{3,10}})[-/.,]? ?{_YEAR}$": "1 $month $year",
    rf"^{_YEAR}[-/ ](?<month>\p{{Ll}}{{3,10}})$": "1 $month $year",
    **{rf"^{_YEAR}[- ]?q{q + 1}$": f"$year-{3 * q + 1}-01" for q in range(4)},
    **{rf"^q{q + 1}[-/ ]{_YEAR}$": f"$year-{3 * q + 1}-01" for q in range(4)},
    r"([0-9])t([0-9]{2})$": "${1}t$2:00",
    rf"^({WEEKDAY} [a-z]{{3}} [0-9]+) ([0-9:]+(?: [-+a-z0-9]+)?) ([0-9]{{4}})$": "$1 $3 $2",
}
_MONTH_AND_SHORT_YEAR = r"^(?<month>\p{Ll}{3,10})(?:-| ?')(?<year>[0-9]{2})$"
_ISO_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
# Spreadsheets count days from 1899-12-30. This range is 1927 to 2119.
_SERIAL_DAYS = (10_000, 80_000)
_SERIAL_OF_1970 = 25_569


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
        cells = cells.str.to_lowercase()
        parts = cells.str.extract_groups(_WRITTEN).struct.unnest()
        if parts["c"].null_count() > cells.null_count():
            parts = _rewritten(cells).str.extract_groups(_WRITTEN).struct.unnest()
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


def _rewritten(cells: pl.Series) -> pl.Series:
    weeks = (cells + "-1").str.to_date("%G-w%V-%u", strict=False).cast(pl.String)
    cells = durations.with_minutes(weeks.fill_null(cells))
    for pattern, replacement in _REWRITES.items():
        cells = cells.str.replace(pattern, replacement)
    # Jan-24 is January 2024, unless the numbers run through the months as their days would.
    months, years = cells.str.extract_groups(_MONTH_AND_SHORT_YEAR).struct.unnest().drop_nulls()
    n_days = min(28, 6 * months.n_unique())
    if years.n_unique() >= n_days and years.cast(pl.Int8).is_between(1, 31).all():
        return cells
    return cells.str.replace(_MONTH_AND_SHORT_YEAR, "1 $month $year")


def _day(year: str, month: str, day: str) -> pl.Expr:
    digits = pl.col(year).str.len_bytes()
    short = pl.col(year).cast(pl.Int32, strict=False)
    century = pl.when(short >= FIRST_SHORT_YEAR).then(1900).otherwise(2000)
    # 1.2.10 is a version, and 10 11 12 a list: with these marks a short year needs 01.02.10.
    is_padded = (pl.col(month) + pl.col(day)).str.len_bytes() >= 4
    is_date_like = pl.col("between").is_in(["/", "-"]) | (is_padded & (pl.col("between") == "."))
    is_named = pl.col(month).is_in(list(MONTHS))
    full_year = (
        pl.when(digits == 4)
        .then(short)
        .when((digits == 2) & (is_date_like | is_named))
        .then(short + century)
    )
    month_number = pl.col(month).replace({name: str(number) for name, number in MONTHS.items()})
    text = pl.concat_str(full_year, month_number, pl.col(day), separator="-")
    return text.str.to_date("%Y-%m-%d", strict=False)


def _time_of_day() -> pl.Expr:
    named = pl.col("zone").replace_strict(ZONES, default=0, return_dtype=pl.Int64)
    offset = 3600 * number("zone_hour") + 60 * number("zone_minute")
    east = 3600 * named + pl.when(side="-").then(-offset).otherwise(offset)
    return pl.when(number("hour") <= 24).then(from_seconds(durations.clock_seconds() - east))


def from_numbers(numbers: pl.Series) -> pl.Series:
    """Dates that lost their format: 20240131, or a spreadsheet's serial day such as 45322."""
    value = pl.lit(numbers.cast(pl.Float64))
    digits = pl.when(value.is_between(1e7, 1e8)).then(value).cast(pl.Int64).cast(pl.String)
    serial = pl.when(value.is_between(*_SERIAL_DAYS)).then(value - _SERIAL_OF_1970)
    return pl.select(
        pl.coalesce(
            digits.str.to_date("%Y%m%d", strict=False).cast(pl.Datetime("us")),
            from_seconds((serial * DAY).round(3)).cast(pl.Int64).cast(pl.Datetime("us")),
        )
    ).to_series()
