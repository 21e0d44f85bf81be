"""Time `read_table` beside Polars and scikit-learn, and check that costs grow in proportion.

    python -m benchmarks.reading csv        # a clean 1 GB CSV, against Polars
    python -m benchmarks.reading libsvm     # against scikit-learn's reader
    python -m benchmarks.reading growth     # ten times the rows, the columns or the mess
    python -m benchmarks.reading predict    # the memory of `tabwise predict`

Every measurement is a fresh process, and the contenders take turns. The files are generated in a
temporary folder and removed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

_CHILD = """
import json, re, sys, time
import polars as pl
from tabwise.table.files import read_table
{setup}
def megabytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
path, before, started = sys.argv[1], megabytes("VmRSS"), time.perf_counter()
{statement}
print(json.dumps([time.perf_counter() - started, megabytes("VmHWM") - before]))
"""
_OURS = "read_table(path)"
_BASE_ROWS = 100_000


def mixed_table(n_rows: int) -> pl.DataFrame:
    """Twelve floats, one of them with gaps; four integers; three categories; and a date."""
    rng = np.random.default_rng(0)
    cities = pl.Series([f"City {letter}{k}" for letter in "ABCDE" for k in range(10)])
    return pl.DataFrame(
        {
            **{f"real_{k}": rng.normal(size=n_rows).round(5) for k in range(11)},
            "gappy": pl.Series(np.where(rng.random(n_rows) < 0.1, np.nan, 1.5)).fill_nan(None),
            **{f"count_{k}": rng.integers(0, 10 ** (k + 1), n_rows) for k in range(4)},
            **{f"city_{k}": cities.gather(rng.integers(0, 50, n_rows)) for k in range(3)},
            "day": pl.Series(rng.integers(18_000, 20_000, n_rows)).cast(pl.Date),
        }
    )


def numeric_table(n_rows: int, n_columns: int = 28) -> pl.DataFrame:
    return pl.DataFrame(np.random.default_rng(0).normal(size=(n_rows, n_columns)).round(6))


def write_repeated(path: Path, header: str, body: str, megabytes: float) -> Path:
    data = body.encode()
    with path.open("wb") as file:
        file.write(header.encode())
        for _ in range(max(1, round(megabytes * 1e6 / len(data)))):
            file.write(data)
    return path


def write_csv(path: Path, table: pl.DataFrame, megabytes: float, **style: object) -> Path:
    header, body = table.write_csv(**style).split("\n", 1)
    return write_repeated(path, header + "\n", body, megabytes)


def write_libsvm(path: Path, megabytes: float) -> Path:
    rng = np.random.default_rng(0)
    lines = []
    for row in range(10_000):
        indices = np.unique(rng.integers(1, 1_000_000, 30))
        entries = " ".join(f"{index}:{rng.random():.4f}" for index in indices)
        lines.append(f"{row % 2} {entries}\n")
    return write_repeated(path, "", "".join(lines), megabytes)


def measure(statement: str, path: Path, setup: str = "") -> tuple[float, float]:
    """Seconds, and the peak megabytes above the imports."""
    code = _CHILD.format(setup=setup, statement=statement)
    done = subprocess.run([sys.executable, "-c", code, path], stdout=subprocess.PIPE, check=True)
    return tuple(json.loads(done.stdout.splitlines()[-1]))


def race(name: str, path: Path, peer: str, setup: str, repeats: int) -> None:
    runs = [(measure(_OURS, path), measure(peer, path, setup)) for _ in range(repeats)]
    ours, theirs = np.median(runs, axis=0)
    ratio = median(run[0][0] / run[1][0] for run in runs)
    print(
        f"{name}, {path.stat().st_size / 1e6:.0f} MB: ours {ours[0]:.2f} s and {ours[1]:.0f} MB, "
        f"the peer {theirs[0]:.2f} s and {theirs[1]:.0f} MB; time ratio {ratio:.2f}",
        flush=True,
    )


def csv(path: Path, megabytes: float, repeats: int) -> None:
    tables = {
        "numbers": (numeric_table(_BASE_ROWS), {}),
        "mixed": (mixed_table(_BASE_ROWS), {}),
        "mixed, text in quotes": (mixed_table(_BASE_ROWS), {"quote_style": "non_numeric"}),
    }
    for name, (table, style) in tables.items():
        race(name, write_csv(path, table, megabytes, **style), "pl.read_csv(path)", "", repeats)


def libsvm(path: Path, megabytes: float, repeats: int) -> None:
    setup = "from sklearn.datasets import load_svmlight_file"
    race("LibSVM", write_libsvm(path, megabytes / 10), "load_svmlight_file(path)", setup, repeats)


def growth(path: Path, megabytes: float, repeats: int) -> None:
    table, unit = mixed_table(_BASE_ROWS // 10), megabytes / 100
    european = {"separator": ";", "decimal_comma": True, "date_format": "%d.%m.%Y"}
    writers: dict[str, Callable[[int], Path]] = {
        "rows, clean": lambda k: write_csv(path, table, 10 * unit * k),
        "rows, European": lambda k: write_csv(path, table, unit * k, **european),
        "columns, from 2,000": lambda k: write_csv(path, numeric_table(300, 2000 * k), 0),
        "rows, LibSVM": lambda k: write_libsvm(path, 2 * unit * k),
    }
    for name, write in writers.items():
        figures = []
        for factor in (1, 10):
            size = write(factor).stat().st_size / 1e6
            seconds, memory = np.median([measure(_OURS, path) for _ in range(repeats)], axis=0)
            figures.append(f"{size:.0f} MB in {seconds:.2f} s and {memory:.0f} MB")
        print(f"{name}: {'; '.join(figures)}", flush=True)


def predict(path: Path, megabytes: float, repeats: int) -> None:
    from tabwise.cli import main

    table, model = mixed_table(_BASE_ROWS // 10), str(path.with_suffix(".tw"))
    write_csv(path, table, 0)
    main(["fit", str(path), "--target=real_0", "--set=preset=plain", "-o", model])
    setup = "from tabwise.cli import main; import tabwise.boost.estimators"
    statement = f"assert main(['predict', {model!r}, path, '-o', path + '.csv']) == 0"
    measure(statement, path, setup)  # Compiles.
    for size in (megabytes / 10, megabytes):
        write_csv(path, table, size)
        seconds, memory = np.median([measure(statement, path, setup) for _ in range(repeats)], 0)
        print(f"predict, {size:.0f} MB: {seconds:.2f} s and {memory:.0f} MB", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (csv, libsvm, growth, predict)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--megabytes", type=float, default=1000, help="the largest file")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](Path(folder, "table"), arguments.megabytes, arguments.repeats)
