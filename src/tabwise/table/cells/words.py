"""The usual spellings of missing, true, false, months, currencies and time zones."""

import re

# In lower case. In a file, these mean missing in every column.
MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "-nan", "null", "(null)", "<na>", "nat", "\\n", "(blank)"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"}
)
# Among words, the others can be real values: a garage of type "None", a test result of "-".
MISSING_AMONG_NUMBERS = MISSING.union(
    {"none", "nil", "missing", "undefined", "-", "--", "---", "\u2013", "\u2014", ".", ".."}
)
TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero"], True),
    **dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso"], False),
}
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
MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
# As in POSIX: 69 is 1969, and 68 is 2068.
FIRST_SHORT_YEAR = 69
WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
CURRENCY_CODE = (
    r"[A-Z]{0,2}\$|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|Rs\.?|zł|円|元"
)
# Hours east of Greenwich. CST and IST are left out, since each names several zones.
ZONES = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2},
    **{"eest": 3, "msk": 3, "hkt": 8, "sgt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11},
    **{"nzst": 12, "nzdt": 13, "edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7},
    **{"pst": -8, "akdt": -8, "akst": -9, "hst": -10},
}
# A column of text with fewer values than this loses little if each is learned as a category.
MANY_VALUES = 10
# The patterns below mean the same to Python and to Polars.
ZONED = rf"(?i):\d\d(?:[.,]\d+)? ?(?:[ap]m )?(?:[-+]\d\d|(?:{'|'.join(ZONES)})\b)"
# How every number, date and duration begins. It spares most columns of words a closer look.
_OPENING_WORD = "|".join([CURRENCY_CODE, WEEKDAY, *MONTHS, "q", "pt?"])
MAY_BE_VALUE = rf"(?i)^\W*(?:\d|inf(?:inity)?\s*$|(?:{_OPENING_WORD})(?:\W+[a-z]+)?\W*\d)"

_NUMBER = re.compile(r"\s*[-+(]?[$€£]?\s?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s?[%$€£)]?\s*")
_DATE = re.compile(r"\s*\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?")


def looks_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_AMONG_NUMBERS


def looks_like_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def looks_like_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell))


def looks_like_value(cell: str) -> bool:
    """A rough test of one cell, enough to tell a row of data from a row of names or notes."""
    return looks_like_number(cell) or looks_like_date(cell)
