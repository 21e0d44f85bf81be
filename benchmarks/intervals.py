"""The coverage and width of 90% intervals on the test rows of real tables.

    python -m benchmarks.intervals [--models boost mlp] [--tables california diamonds]

Models are fitted on the training rows. "holdout" is what the fit's own holdout gives, and
"calibrated" follows `calibrate` on the validation rows. The last three columns are for the fifth
of rows with the narrowest intervals, and the fifth with the widest.
"""

import argparse
import json
from typing import Any

import numpy as np
import polars as pl

import tabwise as tw
from benchmarks.tables import DATA


def read_parts(name: str) -> list[tuple[pl.DataFrame, np.ndarray]]:
    target = json.loads((DATA / "datasets.json").read_text())[name]["target"]
    table = pl.read_parquet(DATA / f"{name}.parquet")
    parts = [table.filter(split=split) for split in ("train", "val", "test")]
    return [(part.drop("split", target), part[target].to_numpy()) for part in parts]


def report(title: str, model: Any, X: pl.DataFrame, y: np.ndarray) -> None:
    low, high = model.predict_interval(X, 0.9).T
    is_covered, widths = (low <= y) & (y <= high), high - low
    narrow, *_, wide = np.array_split(np.argsort(widths), 5)
    print(
        f"{title:30} covered {is_covered.mean():.1%}, mean width {widths.mean():.4g}; "
        f"narrowest {is_covered[narrow].mean():.1%}, widest {is_covered[wide].mean():.1%}, "
        f"{widths[wide].mean() / widths[narrow].mean():.1f} times as wide"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", default=["boost"])
    parser.add_argument("--tables", nargs="+", default=["california", "diamonds"])
    arguments = parser.parse_args()
    for kind in arguments.models:
        for name in arguments.tables:
            train, validation, test = read_parts(name)
            model = tw.BoostRegressor() if kind == "boost" else tw.NeuralRegressor(kind)
            report(f"{name} {kind} holdout", model.fit(*train), *test)
            report(f"{name} {kind} calibrated", model.calibrate(*validation), *test)


if __name__ == "__main__":
    main()
