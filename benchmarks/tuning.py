"""What pruning saves and costs in a search, and how much of a trial goes to preparing the rows.

    python -m benchmarks.tuning [--tables higgs_subset adult] [--trials 20] [--fresh]

Both searches tune the booster on the table's own split. The shares are those of one booster trial
with 50 leaves at a learning rate of 0.05, and of the MLP's shortest trial, which is 18 epochs.
"""

import argparse
import time
from typing import Any

import tabwise as tw
from benchmarks.harness import Results, print_table
from benchmarks.tables import catalogue, real_part
from tabwise.neural.preprocessing import Preprocessor
from tabwise.neural.settings import DEFAULT_PATIENCE

_SHARE_TABLES = ("california", "adult")
_TRIAL = {
    "num_leaves": 50,
    "learning_rate": 0.05,
    "n_estimators": 2000,
    "early_stopping_rounds": 50,
}


def search(table: str, n_trials: int, pruning: bool) -> dict[str, Any]:
    train, held = real_part(table, "train"), real_part(table, "val")
    task = "regression" if catalogue()[table]["task"] == "regression" else "classification"
    options = {"eval_set": (held.X, held.y), "task": task, "n_jobs": 1, "pruning": pruning}
    study = tw.tune("boost", train.X, train.y, n_trials=n_trials, **options)
    trials = study.to_frame()
    return {
        "default": trials["score"][0],
        "best": study.best_score,
        "rounds": trials["rounds"].sum(),
    }


def shares(table: str) -> tuple[float, float]:
    train, held = real_part(table, "train"), real_part(table, "val")
    kind = "Regressor" if catalogue()[table]["task"] == "regression" else "Classifier"
    booster = getattr(tw, f"Boost{kind}")(**_TRIAL, n_jobs=1)
    network = getattr(tw, f"Neural{kind}")("mlp", max_epochs=1, n_jobs=1)
    for model in (booster, booster, network, network):  # The first of each loads code.
        started = time.process_time()
        model.fit(train.X, train.y, eval_set=(held.X, held.y))
        epoch = time.process_time() - started
    tables = [network.schema_.encode(part.X) for part in (train, held)]
    started = time.process_time()
    preprocessor = Preprocessor.learn(tables[0], network.schema_, network.preprocessing)
    for each in tables:
        preprocessor.transform(each)
    preparing = time.process_time() - started
    trial = preparing + (DEFAULT_PATIENCE + 2) * (epoch - preparing)
    return booster._seconds["binning"] / sum(booster._seconds.values()), preparing / trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=["higgs_subset"])
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--fresh", action="store_true")
    flags = parser.parse_args()
    results, rows = Results("tuning", flags.fresh), []
    for table in flags.tables:
        whole, pruned = (
            results.get(f"{table} {flags.trials} {pruning}", search, table, flags.trials, pruning)
            for pruning in (False, True)
        )
        scores = (f"{score:.4f}" for score in (whole["default"], whole["best"], pruned["best"]))
        rows.append([table, *scores, f"{pruned['rounds'] / whole['rounds']:.0%}"])
    print_table(["Table", "Default", "Tuned", "Tuned with pruning", "Rounds with pruning"], rows)
    measured = {table: results.get(f"{table} shares", shares, table) for table in _SHARE_TABLES}
    rows = [[table, *(f"{share:.1%}" for share in pair)] for table, pair in measured.items()]
    print_table(["Table", "Binning", "Preprocessing"], rows)


if __name__ == "__main__":
    main()
