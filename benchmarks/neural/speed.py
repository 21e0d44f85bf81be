"""The networks' time to accuracy, in processor time on one thread.

    python -m benchmarks.neural.speed [california] [epoch] [suite] [--repeats 3] [--fresh]

`california` times our default fits, and then the authors' packages until they reach the same target
or have taken three times as long. `epoch` takes turns with the authors' FT-Transformer at the
paper's size. `suite` fits the default network and CatBoost in turn on the suite's random tables.
Finished fits are kept in benchmarks/runs.
"""

import time
from statistics import median
from typing import Any

import numpy as np
import torch

import tabwise as tw
from benchmarks import suite
from benchmarks.accuracy import summary
from benchmarks.harness import Results, loss_on, print_table, run_reports
from benchmarks.neural.authors import BATCH_SIZE, Reference, has_stopped, train_reference
from benchmarks.neural.paper import load_splits
from benchmarks.tables import Part, Problem
from tabwise.callbacks import Step
from tabwise.validation.metrics import rmse

TARGETS = {"tabm": 0.440, "ft_transformer": 0.475}
SPEED_UP = 3


def timed_fit(model: Any, X: Any, y: Any, **arguments: Any) -> float:
    started = time.process_time()
    model.fit(X, y, **arguments)
    return time.process_time() - started


def default_fit(network: str) -> dict[str, float]:
    train, validation, (X_test, y_test) = load_splits("california")
    model = tw.NeuralRegressor(network, device="cpu")
    seconds = timed_fit(model, *train, eval_set=validation)
    test = rmse(y_test.to_numpy(), model.predict(X_test))
    return {"seconds": seconds, "epochs": model.n_iter_, "test": test}


def report_california(results: Results, repeats: int) -> None:
    rows = []
    for network, target in TARGETS.items():
        ours = results.get(network, default_fit, network)
        curve = train_reference(network, target, SPEED_UP * ours["seconds"])
        theirs = curve[-1] | {"epochs": len(curve)}
        is_done = theirs["test"] <= target or has_stopped(curve)
        ratio = f"{'' if is_done else 'over '}{theirs['seconds'] / ours['seconds']:.1f}"
        cells = [
            f"{each['test']:.4f} after {each['epochs']} epochs, {each['seconds']:.0f} s"
            for each in (ours, theirs)
        ]
        rows.append([network, f"{target:.3f}", *cells, ratio])
    print_table(["Network", "Target", "Ours", "The authors'", "Their time over ours"], rows)


def epochs_in_turn(preset: str, repeats: int) -> list[tuple[float, float]]:
    """Ours is timed inside `fit`, from one callback to the next. Its first epoch is a warm-up."""
    reference, turns, resumed = Reference("ft_transformer"), [], 0.0
    reference.train(4 * BATCH_SIZE)

    def take_turn(step: Step) -> None:
        nonlocal resumed
        if step.iteration > 1:
            started = time.process_time()
            reference.train()
            turns.append((started - resumed, time.process_time() - started))
        resumed = time.process_time()

    network = tw.networks.FTTransformer()
    model = tw.NeuralRegressor(network, preset=preset, batch_size=BATCH_SIZE, patience=0)
    model.set_params(max_epochs=1 + repeats, device="cpu")
    model.fit(*load_splits("california")[0], callbacks=[take_turn])
    return turns


def report_epoch(results: Results, repeats: int) -> None:
    rows = []
    for preset in ("auto", "paper"):
        turns = results.get(f"epochs {preset} {repeats}", epochs_in_turn, preset, repeats)
        cells = [*map(median, zip(*turns, strict=True)), median(b / a for a, b in turns)]
        rows.append([preset, *(f"{each:.2f}" for each in cells)])
    print_table(["Preset", "Our epoch, s", "The authors', s", "Ratio"], rows)


def network_on(problem: Problem) -> dict[str, float]:
    kind = tw.NeuralRegressor if problem.task == "regression" else tw.NeuralClassifier
    model = kind(device="cpu")
    seconds = timed_fit(model, problem.train.X, problem.train.y)
    return {"seconds": seconds, "loss": loss_on(model, problem.test, problem.task)}


def catboost_on(problem: Problem) -> dict[str, float]:
    import catboost

    (X, levels), (X_test, _) = map(suite.for_catboost, (problem.train.X, problem.test.X))
    kind = "Regressor" if problem.task == "regression" else "Classifier"
    peer = getattr(catboost, f"CatBoost{kind}")(
        cat_features=levels, thread_count=1, verbose=0, allow_writing_files=False
    )
    seconds = timed_fit(peer, X, problem.train.y)
    return {"seconds": seconds, "loss": loss_on(peer, Part(X_test, problem.test.y), problem.task)}


def report_suite(results: Results, repeats: int) -> None:
    losses, times, rows = {}, {}, []
    for name, (problem, _) in suite.tables("random").items():
        ours = results.get(f"{name} network", network_on, problem)
        theirs = results.get(f"{name} catboost", catboost_on, problem)
        losses[name], times[name] = (ours[key] / theirs[key] for key in ("loss", "seconds"))
        seconds = (f"{each['seconds']:.1f}" for each in (ours, theirs))
        rows.append([name, f"{losses[name]:.3f}", *seconds])
    print_table(["Table", "Our loss over CatBoost's", "tabwise, s", "CatBoost, s"], rows)
    rows = [["Loss", *summary(losses)], ["Time", *summary(times)]]
    print_table(["Over CatBoost's", "Geometric mean", "Median", "Below 1", "Highest"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    # PyTorch loads much of itself only at its first step.
    tw.NeuralRegressor("mlp", max_epochs=1).fit(np.eye(2), np.arange(2))
    run_reports("neural-speed", __doc__, [report_california, report_epoch, report_suite])
