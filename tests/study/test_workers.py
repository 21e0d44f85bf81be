import json
import os

import pytest
from distributed import Client, LocalCluster

import tabwise as tw
from tabwise.cli import main
from tests.study.tiny import QUICK_BOOST, Shifted, fits_in, line, mixed_table, without_times

SHIFTS = {"shift": (-10.0, 10.0)}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Even without a dashboard, the scheduler serves a few pages, by default on a fixed port.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def document(result):
    return without_times(json.loads(result.to_json()))


def test_trials_run_on_all_workers_and_are_stored_by_the_caller(client, tmp_path):
    log, options = tmp_path / "log", {"space": SHIFTS, "n_trials": 14}
    model = Shifted(fails_above=5, log=log)
    study = tw.tune(model, *line(), client=client, storage=tmp_path / "s.db", **options)
    assert set(map(int, fits_in(log))) == set(client.run(os.getpid).values())
    assert study.best_model.estimator.shift == study.best_params["shift"]
    assert (
        tw.tune(model, *line(), storage=tmp_path / "s.db", **options).to_json() == study.to_json()
    )
    assert len(fits_in(log)) == 14
    # The first ten are random, so they do not depend on the order in which trials end.
    alone = tw.tune(model, *line(), **options)
    assert document(study)["trials"][:10] == document(alone)["trials"][:10]


def test_a_comparison_is_the_same_as_in_one_process(client):
    X, targets = mixed_table()
    options = {"n_trials": 3, "n_seeds": 5, "n_jobs": 1}
    spread, alone = (
        document(tw.compare([QUICK_BOOST], X, targets["binary"], client=each, **options))
        for each in (client, None)
    )
    assert spread == alone


def test_the_commands_take_a_scheduler(client, tmp_path, capsys, monkeypatch):
    X, targets = mixed_table()
    X.with_columns(y=targets["binary"]).write_csv(tmp_path / "t.csv")
    monkeypatch.delattr("tabwise.study.jobs._run")  # So no fit can run in this process.
    shared = [str(tmp_path / "t.csv"), "--target", "y", "--scheduler", client.scheduler.address]
    plain = ["--set", "preset=plain", "--set", "n_estimators=5"]
    assert main(["tune", *shared, "--trials", "2", *plain, "-o", str(tmp_path / "m.tw")]) == 0
    assert tw.load(tmp_path / "m.tw").classes_.tolist() == ["no", "yes"]
    assert main(["compare", *shared, "--model", "boost", "--set", "boost.preset=plain"]) == 0
    assert "boost has log_loss" in capsys.readouterr().out


def test_a_killed_worker_costs_no_trial(client, tmp_path):
    log, options = tmp_path / "log", {"space": SHIFTS, "n_trials": 6}
    study = tw.tune(Shifted(log=log, fatal=(4,)), *line(), client=client, **options)
    assert len(fits_in(log)) > 6
    assert document(study) == document(tw.tune(Shifted(), *line(), **options))
