"""Train from Parquet files: peak memory and time, beside training on the same rows in memory.

python -m benchmarks.disk [memory] [time] [--table 20Mx28] [--fresh]

Each fit has a fresh process, whose peak counts everything: imports, the table, and mapped files.
Linux only.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks import harness, tables
from benchmarks.memory import megabytes

_FILE_ROWS = 1_000_000
_ROUNDS = {"memory": 10, "time": 100}  # The peak is reached in the first round.
_ENTRANTS = {
    "memory": ["lightgbm", "in memory", "from disk", "from disk, bins_folder"],
    "time": ["in memory", "from disk", "from disk, bins_folder"],
}


def _write(table: str) -> Path:
    folder = harness.RUNS / f"parquet-{table}"
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        part = tables.load(table).train
        for start in range(0, len(part.y), _FILE_ROWS):
            rows = slice(start, start + _FILE_ROWS)
            frame = pl.DataFrame(part.X[rows]).with_columns(y=part.y[rows])
            frame.write_parquet(folder / f"{start:012}.parquet")
        (folder / "_SUCCESS").touch()
    return folder


def _read(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """One file at a time, so that reading adds little to the peak."""
    whole = pl.scan_parquet(folder / "*.parquet")
    n_rows, start = whole.select(pl.len()).collect().item(), 0
    X = np.empty((n_rows, whole.collect_schema().len() - 1), np.float32)
    y = np.empty(n_rows, np.int64)
    for path in sorted(folder.glob("*.parquet")):
        frame = pl.read_parquet(path)
        rows = slice(start, start := start + frame.height)
        X[rows], y[rows] = frame.drop("y").to_numpy(), frame["y"]
    return X, y


def _fit(entrant: str, folder: Path, n_rounds: int) -> dict[str, Any]:
    library = "lightgbm" if entrant == "lightgbm" else "tabwise"
    model = harness.entrant(library, "binary", n_estimators=n_rounds)
    if "bins_folder" in entrant:
        model.set_params(bins_folder=folder.parent)
    X, y = (folder, "y") if "disk" in entrant else _read(folder)
    started = time.perf_counter()
    model.fit(X, y)
    seconds, peak = time.perf_counter() - started, megabytes("VmHWM")
    sample = pl.read_parquet(min(folder.glob("*.parquet")), n_rows=1000).drop("y")
    return {
        "seconds": seconds,
        "peak": peak,
        "phases": getattr(model, "_seconds", {}),
        "checksum": model.predict_proba(sample.to_numpy())[:, 1].sum().hex(),
    }


def _in_fresh_process(entrant: str, folder: Path, n_rounds: int) -> dict[str, Any]:
    command = [
        sys.executable,
        "-m",
        "benchmarks.disk",
        "--fit",
        entrant,
        str(folder),
        str(n_rounds),
    ]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=list(_ROUNDS))
    parser.add_argument("--table", default="20Mx28")
    parser.add_argument("--fresh", action="store_true")
    parser.add_argument("--fit", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.fit:
        entrant, folder, n_rounds = arguments.fit
        print(json.dumps(_fit(entrant, Path(folder), int(n_rounds))))
        return
    from tabwise.boost.warmup import warm_up

    warm_up()
    folder = _write(arguments.table)
    for measure in arguments.measures:
        results = harness.Results(f"disk-{measure}-{arguments.table}", arguments.fresh)
        found = {
            name: results.get(name, _in_fresh_process, name, folder, _ROUNDS[measure])
            for name in _ENTRANTS[measure]
        }
        assert len({each["checksum"] for name, each in found.items() if name != "lightgbm"}) == 1
        field, unit = ("peak", "Peak, MB") if measure == "memory" else ("seconds", "Seconds")
        first = next(iter(found.values()))[field]
        rows = [
            (n, f"{each[field]:,.1f}", f"{each[field] / first:.2f}") for n, each in found.items()
        ]
        harness.print_table([arguments.table, unit, "Ratio"], rows)


if __name__ == "__main__":
    main()
