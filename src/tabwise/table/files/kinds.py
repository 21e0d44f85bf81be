"""Judge from its cells whether a column holds numbers, truths, dates, durations or categories."""

import polars as pl

from tabwise.table.files import dates, words
from tabwise.table.files.columns import NOUNS, ColumnReader
from tabwise.table.files.levels import loosely
from tabwise.table.files.numbers import CODE, WrittenNumbers
from tabwise.table.files.options import counted, quoted

_SAMPLE_CELLS = 2000
# Up to this share of the cells, or a single one, can be strays. More make a set of categories,
# such as 1, 2, 3 and "4 or more".
_MOST_STRAYS = 0.05
# Beyond this many categories, near twins are to be expected.
_MOST_COMPARED = 1000


def judge(reader: ColumnReader, cells: pl.Series, places: pl.Series) -> str:
    """The kind of a column of text. Cells that don't fit it are reported when it is read."""
    sample = _filled_sample(reader, cells)
    if sample.is_empty():
        return "number"
    if _is_boolean(sample) and reader.request.kind == "auto":
        return "boolean" if _is_boolean(_filled(reader, cells.unique())) else "category"
    if 2 * sample.str.contains(r"\d|(?i)inf").sum() < len(sample):
        return "category"
    for kind in (
        ("number",) if reader.request.kind == "label" else ("number", "datetime", "duration")
    ):
        fits = _fits(kind, sample)
        n_strays = len(sample) - int(fits.sum())
        if 2 * n_strays >= len(sample):
            continue
        if kind == "number" and are_codes(cells):
            reader.styles["codes"] = None
            return "category"
        return _settle(reader, kind, sample.filter(~fits), len(sample), cells, places)
    return "category"


def _settle(
    reader: ColumnReader,
    kind: str,
    strays: pl.Series,
    n_sampled: int,
    cells: pl.Series,
    places: pl.Series,
) -> str:
    """Decide on a column in which most cells are of one kind."""
    if reader.request.kind == "label":
        is_plain = cells.str.strip_chars().cast(pl.Float64, strict=False).count() == cells.count()
        is_whole = is_plain or _fits(kind, _filled(reader, cells.unique())).all()
        return kind if is_whole or reader.request.is_strict else "category"
    if len(strays) <= max(1, _MOST_STRAYS * n_sampled):
        return kind
    at = words.tidy(cells).is_in(strays.implode()).arg_true()[0]
    table = reader.table
    table.log.warn(
        f"Column {quoted(reader.name)} was read as categories, because "
        f"{len(strays) / n_sampled:.0%} of its cells are not {NOUNS[kind]}, such as "
        f"{quoted(cells[at])} on {table.unit} {places[at]}. "
        f"{table.options.spell_type(reader.name, kind)} reads those as missing."
    )
    return "category"


def _filled(reader: ColumnReader, cells: pl.Series) -> pl.Series:
    cells = words.tidy(cells.drop_nulls())
    return cells.filter(~reader.is_missing(cells))


def _filled_sample(reader: ColumnReader, cells: pl.Series) -> pl.Series:
    if len(cells) > _SAMPLE_CELLS:
        sample = _filled(reader, cells.sample(_SAMPLE_CELLS, with_replacement=True, seed=0))
        if 2 * len(sample) > _SAMPLE_CELLS:
            return sample
    filled = _filled(reader, cells)
    return filled.sample(_SAMPLE_CELLS, seed=0) if len(filled) > _SAMPLE_CELLS else filled


def _is_boolean(filled: pl.Series) -> bool:
    spellings = set(filled.unique().head(100).str.to_lowercase())
    # A bare 1 or 0 may stand among the words, but on their own they are numbers.
    has_digits, spellings = bool(spellings & {"0", "1"}), spellings - {"0", "1"}
    if has_digits and len({spelling in words.TRUE for spelling in spellings}) < 2:
        return False
    if not spellings or not spellings <= words.TRUE | words.FALSE:
        return False
    # Alone, F may be female, and N and T north and Tuesday.
    letters = {spelling for spelling in spellings if len(spelling) == 1}
    return bool(spellings - letters) or letters in ({"y", "n"}, {"t", "f"}, {"y", "n", "t", "f"})


def _fits(kind: str, filled: pl.Series) -> pl.Series:
    if kind == "datetime":
        is_iso = dates.cast_iso(filled) is not None
        return filled.is_not_null() if is_iso else dates.WrittenDates.split(filled).is_date
    if kind == "duration":
        return dates.durations(filled).is_not_null()
    is_plain = filled.cast(pl.Float64, strict=False).is_not_null()
    return is_plain if is_plain.all() else is_plain | WrittenNumbers.split(filled).is_number


def are_codes(cells: pl.Series) -> bool:
    stripped = cells.str.strip_chars()
    return bool(stripped.str.contains(CODE).any() and not stripped.str.contains(r"\d[.,]\d").any())


def unify_truths(labels: pl.Series) -> pl.Series:
    """Spell a target's Yes, yes and YES in one way: the commonest."""
    counts = labels.drop_nulls().value_counts(name="n").sort("n", labels.name, descending=True)
    spellings = counts.to_series()
    if len(spellings) <= 2 or words.truth(spellings).has_nulls() or not _is_boolean(spellings):
        return labels
    truths = words.truth(spellings)
    commonest = {
        truth: spelling for spelling, truth in zip(spellings[::-1], truths[::-1], strict=True)
    }
    return labels.replace(spellings, [commonest[truth] for truth in truths])


def warn_of_twins(reader: ColumnReader, categories: pl.Series) -> None:
    """Paris and paris may be one place, but A and a may be two codes, so both are kept."""
    if len(categories) > _MOST_COMPARED:
        return
    first_with: dict[str, str] = {}
    twins = []
    for category in categories.unique().drop_nulls().sort():
        first = first_with.setdefault(loosely(category), category)
        if first != category:
            twins.append((first, category))
    if twins:
        more = f", and {counted(len(twins) - 1, 'more such pair')}" if len(twins) > 1 else ""
        reader.table.log.warn(
            f"Column {quoted(reader.name)} has both {quoted(twins[0][0])} and "
            f"{quoted(twins[0][1])}{more}; they count as different."
        )
