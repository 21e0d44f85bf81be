"""Column names: default ones, and finding a frame's or a file's columns by name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from tabwise.table.options import ReadError, listed, quoted
from tabwise.table.sources import Source
from tabwise.table.values import quote

_DEFAULT_NAME = re.compile(r"x(0|[1-9]\d{0,9})", re.A)
_MOST_LISTED = 10


class DefaultNames(Sequence[str]):
    """x0, x1, x2..., made only when asked for."""

    def __init__(self, count: int) -> None:
        self._positions = range(count)

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [f"x{j}" for j in self._positions[index]]
        return f"x{self._positions[index]}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def list_names(names: Sequence[str]) -> str:
    """Names for a message."""
    listed = ", ".join(quote(name) for name in names[:_MOST_LISTED])
    more = len(names) - _MOST_LISTED
    return f"{listed} and {more:,} more" if more > 0 else listed


def position_of(names: Sequence[str], name: str) -> int | None:
    if isinstance(names, DefaultNames):
        match = _DEFAULT_NAME.fullmatch(name)
        return int(match[1]) if match and int(match[1]) < len(names) else None
    return names.index(name) if name in names else None


def are_numbered(names: Sequence[str]) -> bool:
    """Whether the names are just 0, 1, 2..., which pandas gives to the columns of a bare array."""
    return all(name == str(j) for j, name in enumerate(names))


def match_columns(wanted: Sequence[str], source: Source, owner: str) -> Sequence[int]:
    """Where in the source each wanted column is: by name if both have names, else by position."""
    given = source.names
    if given is not None and isinstance(wanted, DefaultNames):
        # Names that state a position are believed, in whatever order they come.
        for pattern in ("{}", "x{}") if len(wanted) <= len(given) else ():
            stated = [pattern.format(j) for j in range(len(wanted))]
            if set(stated) <= set(given):
                return match_columns(stated, source, owner)
    elif given is not None:
        if given == wanted:
            return range(len(wanted))
        found = _find(wanted, given)
        absent = [name for name in wanted if name not in found]
        if not absent:
            return [found[name] for name in wanted]
        if found or not (are_numbered(given) or are_numbered(wanted)):
            raise ValueError(
                f"X lacks the column{'s' * (len(absent) > 1)} {list_names(absent)}, which "
                f"{owner} was fitted with. It has {list_names(given)}."
            )
    if source.n_columns != len(wanted):
        raise ValueError(
            f"X has {source.n_columns} features, but {owner} is expecting {len(wanted)} features "
            "as input."
        )
    return range(len(wanted))


def _find(wanted: Sequence[str], given: list[str]) -> dict[str, int]:
    """Match equal names, then the rest despite case, spaces and underscores if just one fits."""
    exact = set(wanted)
    found: dict[str, int] = {}
    spare = defaultdict(list)
    for position, name in enumerate(given):
        if name in found:
            raise ValueError(f"X has more than one column named {quote(name)}.")
        if name in exact:
            found[name] = position
        else:
            spare[_fold(name)].append(position)
    unmatched = defaultdict(list)
    for name in exact - found.keys():
        unmatched[_fold(name)].append(name)
    for key, names in unmatched.items():
        if len(names) == 1 and len(spare[key]) == 1:
            found[names[0]] = spare[key][0]
    return found


def _fold(name: str) -> str:
    # LightGBM's files have an underscore for each space in a name.
    return "".join(name.split()).replace("_", "").casefold()


def tidy_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def _without_case(name: str) -> str:
    return tidy_name(name).casefold()


def _without_spaces(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).casefold().replace("_", "")
    return "".join(name.split())


class NameIndex:
    """Finds a file's columns despite letter case and spaces, where only one can be meant."""

    _FORMS: tuple[Callable[[str], str], ...] = (str, tidy_name, _without_case, _without_spaces)

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._by_form: list[dict[str, list[int]]] = [{} for _ in self._FORMS]
        for form, positions in zip(self._FORMS, self._by_form, strict=True):
            for position, name in enumerate(names):
                positions.setdefault(form(name), []).append(position)

    def find_all(self, wanted: Sequence[str], role: str) -> list[int]:
        """The position of each name. Closer matches go first, and no column serves two names."""
        found: dict[str, int] = {}
        for form, positions in zip(self._FORMS, self._by_form, strict=True):
            taken = set(found.values())
            left = [name for name in dict.fromkeys(wanted) if name not in found]
            claims = Counter(map(form, left))
            for name in left:
                matches = [p for p in positions.get(form(name), ()) if p not in taken]
                if len(matches) > 1:
                    rivals = listed(self._names[p] for p in matches)
                    raise ReadError(f"{quoted(name)} ({role}) could mean any of {rivals}.")
                if matches and claims[form(name)] == 1:
                    found[name] = matches[0]
        if absent := [name for name in wanted if name not in found]:
            raise ReadError(self._absent(absent, role))
        return [found[name] for name in wanted]

    def find(self, name: str, role: str) -> int:
        return self.find_all([name], role)[0]

    def _absent(self, absent: list[str], role: str) -> str:
        from difflib import get_close_matches

        close = get_close_matches(absent[0], self._names, n=1, cutoff=0.75)
        hint = f"The nearest is {quoted(close[0])}. " if close and len(absent) == 1 else ""
        return (
            f"it has no column {listed(absent)} ({role}). {hint}"
            f"Its columns are {listed(self._names, 30)}."
        )
