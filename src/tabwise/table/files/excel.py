"""One sheet of a workbook. Its cells become text, and then share the rules for CSV."""

import re
import zipfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from tabwise.table.files import layout, limits
from tabwise.table.files.options import Log, ReadError, ReadOptions, listed, quoted
from tabwise.table.files.raw import PLACE, Hints, RawTable, key
from tabwise.table.files.rows import data_rows
from tabwise.table.files.source import Source, unpacking

# A cell that is not merely formatted, such as <c r="B12" t="s">.
_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
_DIMENSION = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d+)"')
# A time of day is stored as a moment of day zero, and a date as its midnight.
_DAY_ZERO = r"^1899-12-3[01] "
_MIDNIGHT = r"^(\d{4}-\d\d-\d\d) 00:00:00$"
_SCAN_BYTES = 1 << 22


class ExcelTable(RawTable):
    unit = "row"

    def __init__(self, source: Source, options: ReadOptions, log: Log) -> None:
        import fastexcel

        super().__init__(options, log)
        path = source.unpacked_path()
        if zipfile.is_zipfile(path):
            _check_size(path)
        try:
            self._book = fastexcel.read_excel(path.read_bytes())
            self._sheet = self._sheet_name(self._book)
            cells = self._load()
        except fastexcel.FastExcelError as error:
            reason = str(error).splitlines()[0]
            raise ReadError(f"it is not a readable workbook, or is locked ({reason}).") from None
        n_rows = layout.SAMPLE_ROWS + (options.header_line or 0)
        rows = [
            layout.Record([(cell or "").strip() for cell in row], number, number)
            for number, row in enumerate(cells.head(n_rows).rows(), 1)
            if any(cell and cell.strip() for cell in row)
        ]
        header = layout.find_header(rows, options, log, self.unit)
        self._header, self._n_above = header.names, header.n_lines
        self.set_names(header.names)
        places = pl.Series(PLACE, np.arange(1, cells.height + 1))
        self._frame = cells.hstack([places]).slice(header.n_lines)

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
    data = sheet.read(_SCAN_BYTES)
    declared = _DIMENSION.search(data)
    # Formatting alone can stretch the declared extent, so only the cells themselves can convict.
    if declared and _column_number(declared[1]) * int(declared[2]) <= limits.MAX_SHEET_CELLS:
        return
    n_columns = n_rows = 0
    while data:
        if found := _CELL.findall(data):
            n_columns = max(n_columns, *map(_column_number, {letters for letters, _ in found}))
            n_rows = max(n_rows, int(found[-1][1]))
        if n_columns * n_rows > limits.MAX_SHEET_CELLS:
            raise ReadError(
                f"a sheet has values as far as row {n_rows:,} and column {n_columns:,}, and the "
                f"limit is {limits.MAX_SHEET_CELLS:,} cells. Delete any stray cell out there."
            )
        more = sheet.read(_SCAN_BYTES)
        data = more and data[data.rfind(b"<") :][-_SCAN_BYTES:] + more


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
