"""Train on two one-thread Dask workers, beside one process with two threads and `lightgbm.dask`.

python -m benchmarks.cluster [--table 2Mx28] [--repeats 3] [--goss] [--no-lightgbm] [--fresh]

The partitions are on the workers before the clock starts, as the table is in memory for one
process. Binning counts.
"""

import argparse
import logging
import statistics
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from benchmarks import harness, tables
from tabwise.boost.warmup import warm_up

_SETTINGS = {"n_estimators": 100, "num_leaves": 63}
_GOSS = {"tabwise": {"sampling": "goss"}, "lightgbm": {"data_sample_strategy": "goss"}}
_PARTITIONS_PER_WORKER = 4


def _scattered(client: Client, values: np.ndarray) -> da.Array:
    workers = sorted(client.nthreads())
    pieces = np.array_split(values, _PARTITIONS_PER_WORKER * len(workers))
    futures = [
        client.scatter(p, workers[k % len(workers)], hash=False) for k, p in enumerate(pieces)
    ]
    return da.concatenate(
        [da.from_delayed(f, p.shape, p.dtype) for f, p in zip(futures, pieces, strict=True)]
    )


def _race(table: str, repeats: int, has_lightgbm: bool, has_goss: bool) -> dict[str, Any]:
    problem = tables.load(table)
    warm_up()
    with (
        LocalCluster(
            n_workers=harness.THREADS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        spread = tables.Part(*(_scattered(client, v) for v in (problem.train.X, problem.train.y)))
        entrants = {
            "one process": (harness.entrant("tabwise", "binary", **_SETTINGS), problem.train),
            "two workers": (harness.entrant("tabwise", "binary", **_SETTINGS, n_jobs=None), spread),
        }
        if has_lightgbm:
            from lightgbm.dask import DaskLGBMClassifier

            entrants["lightgbm.dask"] = DaskLGBMClassifier(**_SETTINGS, verbose=-1), spread
        for name, (model, _) in entrants.items() if has_goss else ():
            model.set_params(**_GOSS["lightgbm" if "lightgbm" in name else "tabwise"])
        seconds: dict[str, list[float]] = {name: [] for name in entrants}
        for model, part in entrants.values():  # The workers import their libraries.
            harness.fit(model.set_params(n_estimators=1), part)
        for _ in range(repeats):
            for name, (model, part) in entrants.items():
                seconds[name].append(harness.fit(model.set_params(**_SETTINGS), part))
    alone, shared = entrants["one process"][0], entrants["two workers"][0]
    assert alone.forest_.leaf_value.tobytes() == shared.forest_.leaf_value.tobytes()
    models = {n: m.to_local() if hasattr(m, "to_local") else m for n, (m, _) in entrants.items()}
    return {
        "seconds": seconds,
        "loss": {
            name: harness.loss_on(m, problem.test, problem.task) for name, m in models.items()
        },
        "traffic": shared._traffic,
        "phases": {"one process": alone._seconds, "two workers": shared._seconds},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", default="2Mx28")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-lightgbm", action="store_true")
    parser.add_argument("--goss", action="store_true")
    parser.add_argument("--fresh", action="store_true")
    arguments = parser.parse_args()
    choices = arguments.table, arguments.repeats, not arguments.no_lightgbm, arguments.goss
    found = harness.Results("cluster", arguments.fresh).get(str(choices), _race, *choices)
    medians = {name: statistics.median(times) for name, times in found["seconds"].items()}
    harness.print_table(
        [arguments.table, "Seconds", "Ratio", "Test log loss"],
        [
            (
                name,
                f"{time:.2f}",
                f"{time / medians['one process']:.2f}",
                f"{found['loss'][name]:.4f}",
            )
            for name, time in medians.items()
        ],
    )
    n_trees, traffic = _SETTINGS["n_estimators"], found["traffic"]
    print(f"For each tree, between the two: {traffic['round_trips'] / n_trees:.1f} round trips,")
    print(f"{traffic['bytes'] / n_trees / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
