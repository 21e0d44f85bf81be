import os
import shlex
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from tabwise.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in an empty folder. It must end with `status`."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        outcome = Outcome(main(shlex.split(line)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        assert "unexpected" not in outcome.err
        return outcome

    return run


@pytest.fixture
def refuse(run):
    """Run a command line that must fail, and return its one line of error."""

    def refuse(line):
        errors = [text for text in run(line, 1).err.splitlines() if text.startswith("Error: ")]
        assert len(errors) == 1
        return errors[0]

    return refuse


@pytest.fixture
def start(tmp_path):
    """Start a command line in a process of its own."""

    def start(line, prelude="", **options):
        code = f"import sys\n{prelude}\nfrom tabwise.cli import main\nsys.exit(main())"
        arguments = [sys.executable, "-c", code, *shlex.split(line)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(arguments, cwd=tmp_path, env=os.environ, **streams, **options)

    return start


@pytest.fixture
def customers(tmp_path):
    """A table of mixed columns, also written as train.csv."""
    rng, n_rows = np.random.default_rng(0), 300
    age, rate = rng.integers(18, 80, n_rows), rng.integers(1, 400, n_rows) / 1000
    zips = rng.choice(["007", "0123", "75001"], n_rows)
    risk = (age - 50) / 10 + 10 * (rate - 0.2) + 2 * (zips == "007") + rng.normal(size=n_rows)
    table = pl.DataFrame(
        {
            "id": np.arange(n_rows),
            "age": age,
            "rate": rate,
            "zip": zips,
            "joined": pl.Series(rng.integers(19_000, 19_400, n_rows)).cast(pl.Date),
            "churn": np.where(risk > 0.5, "yes", "no"),
        }
    )
    table.write_csv(tmp_path / "train.csv")
    return table


@pytest.fixture
def churn_model(run, customers):
    run("fit train.csv --target churn --drop id --set n_estimators=10 -o m.tw")
    return "m.tw"
