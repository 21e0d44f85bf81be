"""The sizes past which a table is refused at once, before it can exhaust the machine."""

from tabwise.table.options import ReadError

# Above the 54 million columns of the widest table in the LightGBM paper.
MAX_COLUMNS = 2**26
# Rows are numbered with 32 bits.
MAX_ROWS = 2**31 - 1
# Levels of one categorical column. Each is a Python object, and a line of the model file.
MAX_LEVELS = 10_000_000
# A model holds a score per row and class, so a target with more is almost surely a number or an id.
MAX_CLASSES = 10_000
# Whole numbers are taken for classes if there are this few, and each comes up again and again.
MOST_NUMBERED_CLASSES, ROWS_PER_CLASS = 20, 4
# Characters in one value of a text column: a long book.
MAX_TEXT_LENGTH = 1_000_000
# A text column keeps this many of its commonest terms, none of more than this many characters.
MAX_TERMS, MAX_TERM_LENGTH = 50_000, 200
# Known terms in all the rows of a text column, each counted once a row. They take 8 bytes each.
MAX_BAG_ENTRIES = 250_000_000

# The limits below are those of files. Each lies well above what real tables bring.
# Gene expression tables, the widest dense ones in common use, have about 60,000 columns.
MAX_DENSE_COLUMNS = 200_000
# A row of MAX_DENSE_COLUMNS numbers at full precision takes 5 MB.
MAX_LINE_BYTES = 64 << 20
# Any compressed file may unpack to this size, and a larger one to a multiple of its own size.
# Tables pack 3 to 30 times; a file built to fill the memory packs 1,000 times or more.
UNPACKED_BYTES = 1 << 30
UNPACKED_RATIO = 250
# A sheet is held as a full rectangle from its first cell to its last, at 32 bytes a cell.
MAX_SHEET_CELLS = 100_000_000
# Short rows are padded to the header's width, at 16 bytes a cell. A block of whole rows has fewer
# cells than bytes, so one that needs this many more is not a table.
MAX_PADDING_CELLS = 50_000_000


def check_padding(n_cells: int, n_bytes: int, line: int) -> None:
    if n_cells > MAX_PADDING_CELLS + 4 * n_bytes:
        raise ReadError(
            f"from line {line} on, its lines are so much shorter than the header that they lack "
            f"more than {MAX_PADDING_CELLS:,} cells, which is the limit."
        )


def check_columns(count: int) -> None:
    if count > MAX_DENSE_COLUMNS:
        raise ReadError(
            f"the table has {count:,} columns, and the limit is {MAX_DENSE_COLUMNS:,}. "
            "Wider tables can be read in the sparse LibSVM format."
        )


def check_unpacked(unpacked_bytes: int, packed_bytes: int) -> None:
    limit = max(UNPACKED_BYTES, UNPACKED_RATIO * packed_bytes)
    if unpacked_bytes > limit:
        raise ReadError(
            f"it unpacks to more than {limit:,} bytes, the limit for a file of {packed_bytes:,} "
            "bytes. If you trust it, unpack it first."
        )


def check_line(n_bytes: int, line: int) -> None:
    if n_bytes > MAX_LINE_BYTES:
        raise ReadError(
            f"line {line} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
            "A quote that is never closed has this effect too."
        )
