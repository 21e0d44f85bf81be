"""A schema's parts as JSON data. Anyone could have written it, so reading checks every field."""

from typing import Any

from tabwise.table.columns import KINDS, ColumnSpec
from tabwise.table.inference import MAX_ORIGIN
from tabwise.table.levels import number_levels
from tabwise.table.limits import MAX_COLUMNS, MAX_LEVELS
from tabwise.table.names import DefaultNames
from tabwise.table.spelling import Json, Roles, Spelling
from tabwise.table.text.vocabulary import Vocabulary
from tabwise.table.values import quote


def write_column(position: int, spec: ColumnSpec) -> dict[str, Any]:
    return {
        "position": position,
        "kind": spec.kind,
        "levels": list(spec.levels),
        "origin": spec.origin,
        "empty": spec.empty,
    } | ({"vocabulary": spec.vocabulary.to_json()} if spec.vocabulary else {})


def read(
    data: Json,
) -> tuple[int, list[str] | None, dict[int, ColumnSpec], dict[str, Spelling], Roles]:
    """The number of columns, their names, their specs by position, the spellings and the roles."""
    # Format version 1 has neither of these two.
    data = {"spellings": {}, "roles": {}} | data if isinstance(data, dict) else None
    _require(_has_keys(data, "n_columns", "names", "columns", "spellings", "roles"), "its fields")
    _require(isinstance(data["spellings"], dict), "how the columns were written")
    n_columns, names = data["n_columns"], data["names"]
    _require(type(n_columns) is int and 0 < n_columns <= MAX_COLUMNS, "the number of columns")
    if names is not None:
        _require(_is_list_of(names, str) and len(names) == n_columns, "the column names")
        _require(len(set(names)) == n_columns, "the column names")
    _require(_is_list_of(data["columns"], dict), "the columns")
    known, specs = names or DefaultNames(n_columns), dict[int, ColumnSpec]()
    for entry in data["columns"]:
        j = entry.get("position")
        _require(type(j) is int and 0 <= j < n_columns and j not in specs, "a position")
        specs[j] = _read_column(known[j], entry)
    spellings = {name: Spelling.from_json(entry) for name, entry in data["spellings"].items()}
    return n_columns, names, specs, spellings, Roles.from_json(data["roles"])


def _read_column(name: str, entry: dict[str, Any]) -> ColumnSpec:
    what = f"column {quote(name)}"
    vocabulary, keys = None, ["position", "kind", "levels", "origin", "empty"]
    if entry.get("kind") == "text":
        vocabulary = Vocabulary.from_json(entry.get("vocabulary"))
        _require(vocabulary is not None, f"the vocabulary of {what}")
        keys.append("vocabulary")
    _require(_has_keys(entry, *keys), what)
    kind, levels, origin, empty = entry["kind"], entry["levels"], entry["origin"], entry["empty"]
    _require(kind in KINDS and type(empty) is bool, what)
    _require(type(origin) is int and abs(origin) <= MAX_ORIGIN, what)
    _require(kind == "number" or not (origin or empty), what)
    _require(_is_list_of(levels, bool, int, float, str) and len(levels) <= MAX_LEVELS, what)
    _require(bool(levels) == (kind == "category"), what)
    _require(all(level == level for level in levels), what)
    _require(list(number_levels(levels)[0]) == levels, f"the order of the levels of {what}")
    return ColumnSpec(name, kind, tuple(levels), origin, empty, vocabulary)


def _has_keys(data: Any, *keys: str) -> bool:
    return isinstance(data, dict) and data.keys() == set(keys)


def _is_list_of(data: Any, *types: type) -> bool:
    return isinstance(data, list) and set(map(type, data)) <= set(types)


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"The schema is invalid in {what}.")
