"""One sheet of a workbook. Its cells become text, and then share the rules for CSV."""

import re
import zipfile
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from tabwise.table import limits
from tabwise.table.formats.base import PLACE, Hints, RawTable, key
from tabwise.table.formats.common import header
from tabwise.table.formats.common.rows import WRONG_LENGTH, data_rows
from tabwise.table.formats.common.source import Source, unpacking
from tabwise.table.options import Log, ReadError, ReadOptions, listed, quoted

# A cell that is not merely formatted, such as <c r="B12" t="s">.
_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
_DIMENSION = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d+)"')
# A formula with no value after it. One whose value is empty text has the type "str".
_UNSAVED = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f\b[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
_DATE, _EARLY_DATE = r"^\d{4}-\d\d-\d\d( [\d:.]+)?$", r"^19[0-4]\d-\d\d-\d\d( [\d:.]+)?$"
# A time of day is stored as a moment of day zero, and a date as its midnight.
_DAY_ZERO = r"^1899-12-3[01] "
_MIDNIGHT = r"^(\d{4}-\d\d-\d\d) 00:00:00$"
_SCAN_BYTES, _LONGEST_FORMULA = 1 << 22, 1 << 14


class ExcelTable(RawTable):
    unit = "row"

    def __init__(self, source: Source, options: ReadOptions, log: Log) -> None:
        import fastexcel

        super().__init__(options, log)
        path = source.unpacked_path()
        if is_zipped := zipfile.is_zipfile(path):
            _check_size(path)
        try:
            self._book = fastexcel.read_excel(path.read_bytes())
            self._sheet = self._sheet_name(self._book)
            cells = self._load()
        except fastexcel.FastExcelError as error:
            reason = str(error).splitlines()[0]
            raise ReadError(f"it is not a readable workbook, or is locked ({reason}).") from None
        n_rows = header.SAMPLE_ROWS + (options.header_line or 0)
        rows = [
            header.Record([(cell or "").strip() for cell in row], number, number)
            for number, row in enumerate(cells.head(n_rows).rows(), 1)
            if any(cell and cell.strip() for cell in row)
        ]
        found = header.find_header(rows, options, log, self.unit)
        self._header, self._n_above = found.names, found.n_lines
        self.set_names(found.names)
        columns = [self._with_durations(*column) for column in enumerate(cells[found.n_lines :])]
        places = pl.Series(PLACE, np.arange(found.n_lines, cells.height) + 1)
        sound = pl.repeat(None, len(places), dtype=pl.Int64, eager=True).alias(WRONG_LENGTH)
        self._frame = pl.DataFrame([*columns, places, sound])
        if is_zipped and any(column.has_nulls() for column in columns):
            self._warn_of_formulas(path)

    def _with_durations(self, position: int, cells: pl.Series) -> pl.Series:
        """A sheet stores 30 hours as day 1.25, which the library writes as a date in 1900."""
        is_date = cells.str.contains(_DATE).fill_null(False)
        if not cells.str.contains(_EARLY_DATE).any():
            return cells
        # The library tells durations by their format, but only in a column that holds no text.
        stored = self._stored_types[position]
        is_near_zero = cells.filter(is_date).str.contains("^190[0-4]").all()
        if stored != pl.Duration and not (stored == pl.String and is_near_zero):
            return cells
        sheet = self._book.load_sheet(
            self._sheet, header_row=None, skip_rows=self._n_above, dtypes="duration"
        )
        seconds = sheet.to_polars().to_series(position).dt.total_milliseconds() / 1000
        return (seconds.cast(pl.String) + " s").zip_with(is_date, cells).alias(cells.name)

    def _warn_of_formulas(self, path: Path) -> None:
        """A program that writes a workbook can leave its formulas for Excel to work out."""
        with zipfile.ZipFile(path) as archive:
            # The sheets' files are numbered in the order of the workbook.
            number = self._book.sheet_names.index(self._sheet) + 1
            for name in {f"xl/worksheets/sheet{number}.xml"} & set(archive.namelist()):
                with archive.open(name) as sheet:
                    found = next(filter(None, map(_UNSAVED.search, _pieces(sheet))), None)
                if found:
                    self.log.warn(
                        f"Cell {found[1].decode()} of the sheet {quoted(self._sheet)} is a formula "
                        "with no saved value, and all such cells were read as missing. Open the "
                        "workbook in a spreadsheet program, and save it again."
                    )

    def _load(self) -> pl.DataFrame:
        text, numbers = (
            self._book.load_sheet(
                self._sheet, header_row=None, skip_rows=0, dtypes=dtype
            ).to_polars()
            for dtype in ("string", "float")
        )
        return pl.DataFrame(
            _exact_text(cells.alias(key(position)), values.alias("values"))
            for position, (cells, values) in enumerate(zip(text, numbers, strict=True))
        )

    def _sheet_name(self, book: Any) -> str:
        names: list[str] = book.sheet_names
        if self.options.sheet is not None:
            wanted = self.options.sheet.strip().casefold()
            for name in names:
                if name.strip().casefold() == wanted:
                    return name
            raise ReadError(f"it has no sheet {quoted(self.options.sheet)}, only {listed(names)}.")
        if len(names) == 1:
            return names[0]
        sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in names)
        # A cover sheet or a page of notes has a single column.
        sizes = {s.name: s.width for s in sheets if s.visible == "visible" and s.height > 1}
        tables = [name for name, width in sizes.items() if width > 1] or list(sizes)
        if not tables:
            raise ReadError("it is empty.")
        if len(tables) > 1:
            self.log.warn(
                f"Read the sheet {quoted(tables[0])}, and not {listed(tables[1:])}. "
                f"{self.options.spell('sheet')} names another."
            )
        return tables[0]

    def share_read(self) -> float:
        return 1.0

    def holds_text(self, position: int) -> bool:
        return self._stored_types[position] == pl.String

    @cached_property
    def _stored_types(self) -> list[pl.DataType]:
        sheet = self._book.load_sheet(
            self._sheet, header_row=None, skip_rows=self._n_above, schema_sample_rows=None
        )
        return sheet.to_polars().dtypes

    def batches(self, hints: Hints, keep_empty_rows: bool) -> Iterator[pl.DataFrame]:
        return data_rows(iter([self._frame]), self._header, self, keep_empty_rows)


def _exact_text(cells: pl.Series, values: pl.Series) -> pl.Series:
    """The library writes numbers to nine decimals. Put back the digits that this loses."""
    is_rounded = (cells.cast(pl.Float64, strict=False) != values).fill_null(False)
    exact = values.cast(pl.String).zip_with(is_rounded, cells).alias(cells.name)
    return exact.str.replace(_DAY_ZERO, "").str.replace(_MIDNIGHT, "$1")


def _check_size(path: Path) -> None:
    with unpacking(), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        limits.check_unpacked(sum(member.file_size for member in members), path.stat().st_size)
        for member in members:
            if "worksheets/" in member.filename and member.filename.endswith(".xml"):
                with archive.open(member) as sheet:
                    _check_extent(sheet)


def _check_extent(sheet: IO[bytes]) -> None:
    """One value in a far corner would make the library allocate the whole rectangle."""
    pieces = _pieces(sheet)
    start = next(pieces, b"")
    declared = _DIMENSION.search(start)
    # Formatting alone can stretch the declared extent, so only the cells themselves can convict.
    if declared and _column_number(declared[1]) * int(declared[2]) <= limits.MAX_SHEET_CELLS:
        return
    n_columns = n_rows = 0
    for data in chain([start], pieces):
        if found := _CELL.findall(data):
            n_columns = max(n_columns, *map(_column_number, {letters for letters, _ in found}))
            n_rows = max(n_rows, int(found[-1][1]))
        if n_columns * n_rows > limits.MAX_SHEET_CELLS:
            raise ReadError(
                f"a sheet has values as far as row {n_rows:,} and column {n_columns:,}, and the "
                f"limit is {limits.MAX_SHEET_CELLS:,} cells. Delete any stray cell out there."
            )


def _pieces(sheet: IO[bytes]) -> Iterator[bytes]:
    """A sheet's XML in pieces that overlap, so that each cell is whole in one of them."""
    data = b""
    while more := sheet.read(_SCAN_BYTES):
        data = data[-_LONGEST_FORMULA:] + more
        yield data


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
