"""Test scores of the networks on California Housing and Adult, beside the published ones.

    python -m benchmarks.neural.accuracy [PATTERN ...] [--report]

Patterns choose runs by name, as in 'california-mlp-*' or '*-0'. Finished runs are kept in
benchmarks/runs/neural, and an interrupted one resumes from its checkpoint.
"""

import argparse
import json
import statistics
from fnmatch import fnmatch
from typing import Any

import numpy as np

import tabwise as tw
from benchmarks.neural.paper import ENTRIES, RUNS, Entry, load_splits
from tabwise.persistence.archive import atomic_write


def estimator(entry: Entry, seed: int) -> Any:
    """As in the paper: batches of 256, and early stopping on the metric that is reported."""
    common = {"preset": "paper", "batch_size": 256, "n_jobs": 1, "random_state": seed}
    common |= entry.parameters
    if entry.data == "adult":
        return tw.NeuralClassifier(entry.network, eval_metric="accuracy", **common)
    return tw.NeuralRegressor(entry.network, **common)


def describe(entry: Entry, seed: int) -> str:
    parameters = estimator(entry, seed).get_params()
    return repr(sorted(item for item in parameters.items() if item[0] != "network"))


def recorded(entry: Entry, seed: int) -> dict[str, Any] | None:
    """A finished run's result, unless its parameters have changed since."""
    path = RUNS / f"{entry.name}-{seed}.json"
    result = json.loads(path.read_text()) if path.exists() else None
    return result if result and result["parameters"] == describe(entry, seed) else None


def run(entry: Entry, seed: int) -> None:
    stem = RUNS / f"{entry.name}-{seed}"
    train, validation, (X_test, y_test) = load_splits(entry.data)
    model = estimator(entry, seed).set_params(checkpoint=stem.with_suffix(".checkpoint"))
    model.fit(*train, eval_set=validation)
    model.save(stem.with_suffix(".tw"))
    predicted, truth = model.predict(X_test), y_test.to_numpy()
    is_accuracy = entry.data == "adult"
    score = np.mean(predicted == truth) if is_accuracy else np.mean((predicted - truth) ** 2) ** 0.5
    result = {
        "test": float(score),
        "best_iteration": model.best_iteration_,
        "validation": model.validation_score_,
        "parameters": describe(entry, seed),
    }
    with atomic_write(stem.with_suffix(".json")) as file:
        file.write(json.dumps(result).encode())
    print(f"{stem.name}: {score:.4f} at iteration {model.best_iteration_}", flush=True)


def table_row(entry: Entry) -> str:
    scores = [each["test"] for seed in range(entry.n_seeds) if (each := recorded(entry, seed))]
    ours, verdict = "not measured", ""
    if scores:
        mean = statistics.mean(scores)
        is_met = mean >= entry.target if entry.data == "adult" else mean <= entry.target
        ours, verdict = f"{mean:.4f}", "met" if is_met else "MISSED"
        if len(scores) < entry.n_seeds:
            verdict += f" with {len(scores)} of {entry.n_seeds} seeds"
    seeds = ", ".join(f"{score:.4f}" for score in scores)
    cells = [entry.data, entry.network.name, ours, seeds, entry.paper, entry.target, verdict]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--report", action="store_true", help="train nothing; print what there is")
    arguments = parser.parse_args()
    RUNS.mkdir(parents=True, exist_ok=True)
    for pattern in [] if arguments.report else arguments.patterns:
        for entry in ENTRIES:
            for seed in range(entry.n_seeds):
                if fnmatch(f"{entry.name}-{seed}", pattern) and not recorded(entry, seed):
                    run(entry, seed)
    print("| Data | Network | Ours | Each seed | Paper | Target | |\n" + "| --- " * 7 + "|")
    print("\n".join(map(table_row, ENTRIES)))


if __name__ == "__main__":
    main()
