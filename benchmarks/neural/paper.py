"""The data, configurations and recorded scores that the networks are measured against.

Scores are the means of 15 seeds recorded for Gorishniy et al., "Revisiting Deep Learning Models for
Tabular Data" (2021), and for TabM by its own paper (2024).
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.tables import DATA
from tabwise import networks as n

RUNS = Path(__file__).parents[1] / "runs" / "neural"

Split = tuple[pl.DataFrame, pl.Series]


def load_splits(name: str) -> tuple[Split, Split, Split]:
    """The training, validation and test rows."""
    about = json.loads((DATA / "datasets.json").read_text())[name]
    parts = pl.read_parquet(DATA / about["file"]).partition_by("split", as_dict=True)
    train, validation, test = (
        (parts[split,].drop("split", about["target"]), parts[split,][about["target"]])
        for split in ("train", "val", "test")
    )
    return train, validation, test


@dataclass(frozen=True)
class Entry:
    data: str
    network: n.Network
    paper: float
    target: float
    n_seeds: int = 1
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.data}-{self.network.name}"


def rival(network: n.Network, paper: float, **parameters: Any) -> Entry:
    return Entry("california", network, paper, round(paper + 0.03, 4), 1, parameters)


TUNED_MLP = n.MLP(n_blocks=3, d_first=510, d_block=263, d_last=363, dropout=0.197)
TUNED_RESNET = n.ResNet(n_blocks=3, d_block=168, hidden_factor=501 / 168, hidden_dropout=0.446)

ENTRIES = [
    Entry(
        "california",
        TUNED_MLP,
        0.4985,
        0.505,
        3,
        {"learning_rate": 0.0013, "weight_decay": 0.000152},
    ),
    Entry(
        "california",
        TUNED_RESNET,
        0.4856,
        0.492,
        3,
        {"learning_rate": 0.00176, "weight_decay": 0.000951},
    ),
    Entry("california", n.FTTransformer(), 0.4688, 0.477, 3),
    Entry("california", n.TabM(), 0.4293, 0.445, 3),
    Entry("adult", n.MLP(), 0.8522, 0.848),
    Entry("adult", n.ResNet(), 0.8544, 0.848),
    Entry("adult", n.FTTransformer(), 0.8574, 0.854),
    Entry("adult", n.TabM(), 0.8694, 0.865),
    rival(n.SNN(), 0.4933),
    rival(n.DCN2(), 0.4837),
    rival(n.AutoInt(), 0.4739),
    rival(n.TabNet(), 0.5100),
    rival(n.GrowNet(), 0.4869),
    rival(n.NODE(n_trees=256), 0.4636, learning_rate=0.01),
]
