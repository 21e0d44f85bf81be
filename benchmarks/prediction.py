"""Prediction and SHAP beside other engines, on the same trees and with equal outputs.

    python -m benchmarks.prediction --prepare    # trains and converts the models, once
    python -m benchmarks.prediction [--models 400x63 500x255] [--threads 2]

LightGBM trains the models and tabwise reads them. ONNX Runtime runs tabwise's export, and XGBoost
the same trees restated in its JSON. lleaves has its own script, `lleaves_prediction.py`.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxruntime
import xgboost
from sklearn.datasets import make_classification

import tabwise as tw
from benchmarks.prediction_race import RUNS, Predictor, race, single_rows

FLIGHTS = Path(__file__).parents[2] / "shared" / "data" / "flights.parquet"
MODELS = {"400x63": (400, 63), "500x255": (500, 255), "flights": (400, 63)}
N_TRAINING_ROWS, N_BATCH_ROWS, N_SHAP_ROWS = 60_000, 20_000, 128


def make_table(name: str) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Rows, labels and the categorical columns. Values fit float32, so XGBoost sees the same."""
    n_rows = N_TRAINING_ROWS + N_BATCH_ROWS
    if name != "flights":
        X, y = make_classification(n_rows, 28, n_informative=20, flip_y=0.2, random_state=0)
        return X.astype(np.float32).astype(np.float64), y, []
    import polars as pl

    frame = pl.read_parquet(FLIGHTS).sample(n_rows, shuffle=True, seed=0)
    features = frame.drop("delayed", "split")
    categorical = [j for j, dtype in enumerate(features.dtypes) if dtype == pl.String]
    X = features.with_columns(pl.col(pl.String).rank("dense")).cast(pl.Float64).to_numpy(order="c")
    return X, frame["delayed"].to_numpy(), categorical


def prepare(name: str) -> None:
    RUNS.mkdir(parents=True, exist_ok=True)
    X, y, categorical = make_table(name)
    np.save(RUNS / f"{name}.npy", X[N_TRAINING_ROWS:])
    if not (RUNS / f"{name}.txt").exists():
        n_trees, n_leaves = MODELS[name]
        rows = slice(N_TRAINING_ROWS)
        data = lightgbm.Dataset(X[rows], y[rows], categorical_feature=categorical)
        settings = {"objective": "binary", "num_leaves": n_leaves, "num_threads": 1, "verbose": -1}
        lightgbm.train(settings, data, n_trees).save_model(RUNS / f"{name}.txt")


def prepare_peers(name: str) -> None:
    model = tw.load(RUNS / f"{name}.txt")
    model.export(RUNS / f"{name}.onnx")
    if not model.schema_.is_categorical.any():
        (RUNS / f"{name}.json").write_text(json.dumps(as_xgboost(model.forest_)))


def as_xgboost(forest: Any) -> dict[str, Any]:
    """A trained XGBoost model's JSON, with these numeric trees in place of its own."""
    data = xgboost.DMatrix(np.zeros((2, forest.n_features)), [0, 1])
    booster = xgboost.train({"objective": "binary:logistic", "base_score": 0.5}, data, 1)
    document = json.loads(booster.save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    model["trees"] = [as_xgboost_tree(forest, t, model["trees"][0]) for t in range(forest.n_trees)]
    model["gbtree_model_param"]["num_trees"] = str(forest.n_trees)
    model["tree_info"] = [0] * forest.n_trees
    model["iteration_indptr"] = list(range(forest.n_trees + 1))
    return document


def as_xgboost_tree(forest: Any, tree: int, template: dict[str, Any]) -> dict[str, Any]:
    """XGBoost wants siblings side by side: split s's children become nodes 2s + 1 and 2s + 2."""
    splits = slice(*forest.tree_start[tree : tree + 2])
    nodes = np.concatenate(([0], forest.children[splits].ravel()))
    is_split, split = nodes >= 0, splits.start + np.maximum(nodes, 0)
    leaf = forest.leaf_start[tree] + np.maximum(~nodes, 0)
    nearest = forest.threshold[split].astype(np.float32)
    above = np.where(nearest > forest.threshold[split], nearest, np.nextafter(nearest, np.inf))
    cover = forest.leaf_count[leaf].astype(float)
    for node in np.flatnonzero(is_split)[::-1]:
        cover[node] = cover[2 * nodes[node] + 1 :][:2].sum()
    position = np.flatnonzero(is_split)[np.argsort(nodes[is_split])]
    lists = {
        "left_children": np.where(is_split, 2 * nodes + 1, -1),
        "right_children": np.where(is_split, 2 * nodes + 2, -1),
        "parents": np.concatenate(([2**31 - 1], np.repeat(position, 2))),
        "split_indices": forest.feature[split] * is_split,
        "split_conditions": np.where(is_split, above, forest.leaf_value[leaf, 0]),
        "default_left": forest.missing_left[split].astype(int),
        "split_type": 0 * nodes,
        "sum_hessian": cover,
        "base_weights": 0 * cover,
        "loss_changes": 0 * cover,
    }
    sizes = template["tree_param"] | {"num_nodes": str(len(nodes))}
    return template | {k: v.tolist() for k, v in lists.items()} | {"id": tree, "tree_param": sizes}


def open_engines(name: str, n_threads: int) -> tuple[dict[str, Predictor], dict[str, Predictor]]:
    """Each engine's probability of the second class, and its SHAP values."""
    peer = lightgbm.Booster(model_file=RUNS / f"{name}.txt")
    ours = tw.load(RUNS / f"{name}.txt").set_params(n_jobs=n_threads)
    predictors: dict[str, Predictor] = {
        "LightGBM": lambda X: peer.predict(X, num_threads=n_threads),
        "tabwise": lambda X: ours.predict_proba(X)[:, 1],
    }
    explainers: dict[str, Predictor] = {
        "LightGBM": lambda X: peer.predict(X, pred_contrib=True, num_threads=n_threads)[:, :-1],
        "tabwise": lambda X: ours.explain(X).values,
    }
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = n_threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(RUNS / f"{name}.onnx", options)
    inputs = [entry.name for entry in session.get_inputs()]

    def run_onnx(X: np.ndarray) -> np.ndarray:
        feed = dict(zip(inputs, np.hsplit(X, len(inputs)) if inputs[1:] else [X], strict=True))
        return session.run(["probabilities"], feed)[0][:, 1]

    predictors["ONNX Runtime"] = run_onnx
    if (RUNS / f"{name}.json").exists():
        booster = xgboost.Booster({"nthread": n_threads}, model_file=RUNS / f"{name}.json")
        predictors["XGBoost"] = booster.inplace_predict
        explainers["XGBoost"] = lambda X: booster.predict(xgboost.DMatrix(X), pred_contribs=True)[
            :, :-1
        ]
    return predictors, explainers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prepare", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.models:
        if arguments.prepare:
            prepare(name)
            prepare_peers(name)
            continue
        X = np.load(RUNS / f"{name}.npy")
        predictors, explainers = open_engines(name, arguments.threads)
        predictors["tabwise"](np.tile(X, (8, 1)))  # Enough rows to compile the batch kernel.
        race(f"{name} batch", predictors, [X])
        race(f"{name} one row", predictors, single_rows(X))
        race(f"{name} SHAP", explainers, [X[:N_SHAP_ROWS]])


if __name__ == "__main__":
    main()
