"""The automatic blend's candidates, in the order that they are tried after the default booster.

They are chosen to differ, since a blend gains only where its members err in different ways.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tabwise.study.blending.folds import FEWEST_ROWS
from tabwise.study.blending.inputs import Sample
from tabwise.table import SparseTable


@dataclass(frozen=True)
class Candidate:
    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    least_seconds: float = 0.5  # It is not worth starting with less time left.
    most_columns: int = 0  # Of a network.
    exclusion: str = ""  # Why it cannot take part.

    @property
    def is_network(self) -> bool:
        return "network" in self.parameters


DEFAULT_BOOSTER = Candidate("boost")

# Without trials, each of these is one set of trees with no derived pairs, which the default is not.
_DEEP_TREES = {
    "pilot_runs": False,
    "additive_start": False,
    "num_leaves": 96,
    "max_depth": -1,
    "min_child_samples": 4,
    "colsample_bytree": 0.4,
    "threshold_noise": 0.9,
}
_SHALLOW_TREES = {"pilot_runs": False, "additive_start": True, "max_depth": 2, "learning_rate": 0.1}
# Ranks and bins hide what is linear in a column's own units.
_SMOOTH_TABM = {"network": "tabm", "network__embedding": "cosine", "preprocessing": "standard"}
_WIDE_TABM = {
    "network": "tabm",
    "network__k": 16,
    "network__d_block": 256,
    "network__mini": False,
    "learning_rate": 4e-3,
}
# Loading PyTorch takes seconds, and cannot be interrupted.
_LOADING = 5.0

PORTFOLIO = (
    Candidate("tabm", {"network": "tabm"}, least_seconds=_LOADING, most_columns=500),
    Candidate("boost_deep", _DEEP_TREES),
    Candidate("tabm_smooth", _SMOOTH_TABM, least_seconds=_LOADING, most_columns=2_000),
    Candidate("boost_shallow", _SHALLOW_TREES),
    Candidate(
        "ft_transformer", {"network": "ft_transformer"}, least_seconds=_LOADING, most_columns=64
    ),
    Candidate("tabm_wide", _WIDE_TABM, least_seconds=_LOADING, most_columns=500),
)


def choose_candidates(whole: Sample, why_no_networks: str, has_own_split: bool) -> list[Candidate]:
    """``has_own_split`` says that the user chose the rows to score, however few they are."""
    table = whole.rows.table
    is_too_small = not has_own_split and len(whole.targets.weighted_rows()) < FEWEST_ROWS

    def exclusion(candidate: Candidate) -> str:
        if is_too_small:
            return "too few rows to compare models"
        if not candidate.is_network:
            return ""
        if why_no_networks:
            return why_no_networks
        if isinstance(table, SparseTable):
            return "the table is sparse"
        return "too many columns" if table.n_columns > candidate.most_columns else ""

    return [replace(candidate, exclusion=exclusion(candidate)) for candidate in PORTFOLIO]
