"""A table as its format holds it, before any cell is interpreted.

Inside the reader a column is known by its position. Polars takes a name such as `*` or `^a$` for
a pattern, so users' names are attached only at the very end.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from tabwise.table import limits
from tabwise.table.names import tidy_name
from tabwise.table.options import Log, ReadError, ReadOptions, quoted

# Every batch has this column: where each row stands in the file, counted from 1.
PLACE = "place"
Hints = Mapping[str, pl.DataType]


def key(position: int) -> str:
    return str(position)


class RawTable:
    # What PLACE counts.
    unit = "line"
    # Whether the format stores types of its own, which are then believed.
    is_typed = False
    # Set for delimited text.
    separator: str | None = None

    def __init__(self, options: ReadOptions, log: Log) -> None:
        self.options, self.log = options, log
        self.names: list[str] = []
        self.unnamed: set[int] = set()

    def batches(self, hints: Hints, keep_empty_rows: bool) -> Iterator[pl.DataFrame]:
        """Yield at least one frame. `hints`, read anew for each, names types to try first."""
        raise NotImplementedError

    def whole(self, keys: list[str]) -> pl.DataFrame:
        """Some whole columns of a typed table."""
        raise NotImplementedError

    def share_read(self) -> float:
        raise NotImplementedError

    def holds_text(self, position: int) -> bool:
        """Whether a column's numbers were stored as text, and so follow their author's locale."""
        return True

    def set_names(self, header: Sequence[str]) -> None:
        limits.check_columns(len(header))
        names = [tidy_name(name) for name in header]
        self.unnamed = {position for position, name in enumerate(names) if not name}
        taken, seen = set(names), Counter[str]()
        for position, name in enumerate(names):
            seen[name] += 1
            if name and seen[name] == 1:
                continue
            if name and not self.options.number_repeats:
                raise ReadError(
                    f"columns {names.index(name) + 1} and {position + 1} of the header are both "
                    f"named {quoted(name)}. Rename one, or use "
                    f"{self.options.spell('number_repeats', True)} to read the second as "
                    f"{quoted(name + '_2')}."
                )
            new = f"{name}_{seen[name]}" if name else f"column_{position + 1}"
            while new in taken:
                new += "_"
            taken.add(new)
            names[position] = new
        self.names = names
