"""The usual spellings of missing, true and false, and the tidying of text."""

import polars as pl

# In lower case. These mean missing in every column.
MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "-nan", "null", "(null)", "<na>", "nat", "\\n", "(blank)"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"}
)
# These mean missing among numbers and dates. Among words they can be real values: a garage of
# type "None", a test result of "-".
MISSING_AMONG_NUMBERS = frozenset(
    {"none", "nil", "missing", "undefined", "-", "--", "---", "\u2013", "\u2014", ".", ".."}
)
TRUE = frozenset({"true", "t", "yes", "y", "wahr", "vrai", "verdadero"})
FALSE = frozenset({"false", "f", "no", "n", "falsch", "faux", "falso"})

# Spaces at either end or doubled, and anything but printable ASCII.
_MAY_BE_UNTIDY = r"^ | $|  |[^ -~]"
# NUL, the zero-width space and the byte-order mark.
_INVISIBLE = "[\\x00\u200b\ufeff]"


def on_all_cores(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    """The methods of a Series use one core, whereas the streaming engine shares out the rows."""
    return cells.to_frame().lazy().select(expression).collect(engine="streaming").to_series()


def looks_missing(cell: str) -> bool:
    word = cell.strip().lower()
    return word in MISSING or word in MISSING_AMONG_NUMBERS


def tidy(cells: pl.Series) -> pl.Series:
    """Make equal what looks equal: single plain spaces, none at the ends, composed accents."""
    if not cells.str.contains(_MAY_BE_UNTIDY).any():
        return cells
    stripped = cells.str.strip_chars()
    if not stripped.str.contains(_MAY_BE_UNTIDY).any():
        return stripped
    spaced = stripped.str.replace_all(_INVISIBLE, "").str.replace_all(r"\s+", " ")
    return spaced.str.strip_chars().str.normalize("NFC")


def is_one_of(cells: pl.Series, words: frozenset[str] | set[str]) -> pl.Series:
    """Which tidy cells are among these lower-case words. Null cells are not."""
    return cells.str.to_lowercase().is_in(list(words)).fill_null(False)


def blank(cells: pl.Series, where: pl.Series) -> pl.Series:
    return cells.set(where, None) if where.any() else cells


def truth(cells: pl.Series) -> pl.Series:
    """True or false for each tidy cell that spells one, else null."""
    meanings = dict.fromkeys(TRUE, True) | dict.fromkeys(FALSE, False)
    return cells.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Boolean)
