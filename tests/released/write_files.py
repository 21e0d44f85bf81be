"""How saved/ was written. The files stand for what users hold, so they are never written again.

With a checkout of release 0.1.0 in RELEASE, the command was:

    PYTHONPATH=RELEASE/src python -m tests.released.write_files
"""

import contextlib
import json
import lzma
import pickle
import tempfile
import time
from pathlib import Path

import polars as pl

import tabwise as tw
from tabwise.cli import main
from tests.released import cases, surface
from tests.released.cases import SAVED


def write_json(name, data):
    """One line for each entry, so that a search finds it."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in data.items()]
    (SAVED / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_pickle(name, value):
    (SAVED / f"{name}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(value)))


def other_networks():
    """A pickle names the classes of its network's layers, so each architecture has one."""
    networks = tw.networks
    small = {"n_blocks": 1, "d_block": 4, "d_category": 2}
    configurations = [
        networks.MLP(**small, embedding=networks.Periodic(d_embedding=2, n_frequencies=2)),
        networks.ResNet(**small, embedding=networks.Linear(d_embedding=2)),
        networks.SNN(**small),
        networks.FTTransformer(n_blocks=1, d_token=4, n_heads=2),
        networks.AutoInt(n_blocks=1, d_token=4),
        networks.DCN2(n_cross_layers=1, n_deep_layers=1, d_block=4, d_category=2),
        networks.NODE(n_layers=1, n_trees=2, tree_depth=2, d_category=2),
        networks.TabNet(n_steps=2, d_block=2, d_category=2),
        networks.GrowNet(n_stages=2, d_block=4, d_category=2),
    ]
    return {c.name: tw.NeuralRegressor(c, max_epochs=2, n_jobs=1) for c in configurations}


def write_models():
    models = {name: cases.fit(model) for name, model in cases.estimators().items()}
    write_json("attributes", {name: surface.fitted_attributes(m) for name, m in models.items()})
    models |= {name: cases.fit(model) for name, model in other_networks().items()}
    for name, model in models.items():
        write_pickle(name, model)
    write_json("answers", {name: cases.answers(model) for name, model in models.items()})
    write_pickle("unfitted", cases.estimators())
    write_pickle("explanation", models["BoostClassifier"].explain(cases.first_rows(4)))


def write_checkpoints():
    def interrupt(step):
        if step.iteration > cases.N_DONE:
            raise KeyboardInterrupt
        time.sleep(2)  # A checkpoint is written only once enough time has passed.

    curves = {}
    for kind in ("booster", "network", "named"):
        with contextlib.suppress(KeyboardInterrupt):
            cases.fit(cases.interruptible(kind, SAVED / f"{kind}.checkpoint"), callbacks=interrupt)
        curves[kind] = cases.fit(cases.interruptible(kind, None)).evals_result_["validation"]
    write_json("curves", curves)


def write_command_line_model():
    model = str(SAVED / "loans.tw")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("loans.csv").write_text(cases.LOANS)
        Path("new.csv").write_text(cases.NEW_LOANS)
        settings = ["--set", "preset=plain", "--set", "n_estimators=8", "--set", "n_jobs=1"]
        settings += ["--set", "learning_rate=0.5", "--set", "min_child_samples=5"]
        assert main(["fit", "loans.csv", "--target", "repaid", *settings, "-o", model]) == 0
        assert main(["predict", model, "new.csv", "-o", "out.csv"]) == 0
        write_json("loans", pl.read_csv("out.csv").to_dict(as_series=False))


def write_surface():
    paths = surface.public_paths()
    write_json("names", {path: surface.describe(surface.find(path)) for path in paths})
    write_json("results", {name: surface.members(r) for name, r in surface.results().items()})
    write_json("commands", surface.commands())


if __name__ == "__main__":
    SAVED.mkdir()  # It fails if the files exist.
    write_surface()
    write_models()
    write_checkpoints()
    cases.tune_named_network(SAVED / "named.db", n_trials=2)
    write_command_line_model()
