"""Networks against boosters, on California Housing and Adult.

    python -m benchmarks.blends.families [--networks FOLDER]

The networks are those that `benchmarks.neural.accuracy` has saved. The boosters get the same rows
to train on and to stop by. A blend of the two families learns its weights on the validation rows.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

import tabwise as tw
from benchmarks.blends import figures
from benchmarks.harness import RUNS, Results, print_table
from benchmarks.neural.paper import Split, load_splits

TITLES = {"california": "California: test RMSE", "adult": "Adult: test accuracy"}
_N_SEEDS = 2
_MOST_ROUNDS, _PATIENCE = 2_000, 50  # The paper's.


def score(table: str, predicted: np.ndarray, test: Split) -> float:
    truth = test[1].to_numpy()
    return float(
        np.mean(predicted == truth)
        if table == "adult"
        else np.mean((predicted - truth) ** 2) ** 0.5
    )


def kind(table: str) -> str:
    return "Classifier" if table == "adult" else "Regressor"


def booster(table: str, seed: int) -> Any:
    path = RUNS / f"families-{table}-{seed}.tw"
    if not path.exists():
        train, validation, _ = load_splits(table)
        model = getattr(tw, f"Boost{kind(table)}")(n_jobs=1, random_state=seed)
        RUNS.mkdir(exist_ok=True)
        model.fit(*train, eval_set=validation).save(path)
    return tw.load(path)


def lightgbm_score(table: str) -> float:
    import lightgbm

    from benchmarks.tables import real_part

    train, validation, test = (real_part(table, split) for split in ("train", "val", "test"))
    model = getattr(lightgbm, f"LGBM{kind(table)}")(n_estimators=_MOST_ROUNDS, n_jobs=1, verbose=-1)
    stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
    model.fit(train.X, train.y, eval_X=validation.X, eval_y=validation.y, callbacks=[stopping])
    return score(table, model.predict(test.X), load_splits(table)[2])


def model_score(table: str, model: Any) -> float:
    test = load_splits(table)[2]
    return score(table, model.predict(test[0]), test)


def blend_score(table: str, models: list[Any]) -> float:
    train, validation, _ = load_splits(table)
    blend = getattr(tw, f"Blend{kind(table)}")(
        list(map(FrozenEstimator, models)), weights="learned"
    )
    return model_score(table, blend.fit(*train, eval_set=validation))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=Path, default=RUNS / "neural")
    parser.add_argument("--fresh", action="store_true", help="forget earlier scores")
    arguments = parser.parse_args()
    results, (figure, axes) = Results("families", arguments.fresh), figures.panels(2)
    ours = defaultdict(list)
    for (table, title), ax in zip(TITLES.items(), axes, strict=True):
        scores, firsts = defaultdict(list), {}
        for path in sorted(arguments.networks.glob(f"{table}-*.tw")):
            name, model = path.stem.split("-")[1], tw.load(path)
            scores[name].append(results.get(path.stem, model_score, table, model))
            firsts.setdefault(name, model)
        colours = [figures.LOW] * len(scores) + [figures.HIGH] * 2 + [figures.NEUTRAL]
        boosters = [booster(table, seed) for seed in range(_N_SEEDS)]
        scores["LightGBM"] = [results.get(f"{table} lightgbm", lightgbm_score, table)]
        scores["Our booster"] = [model_score(table, model) for model in boosters]
        members = [boosters[0], *firsts.values()]
        scores["Blend"] = [results.get(f"{table} {list(firsts)}", blend_score, table, members)]
        for name in list(scores)[-3:]:
            ours[name].append(f"{np.mean(scores[name]):.4f}")
        figures.dots(ax, scores, colours, title)
        print(
            f"{table}: the blend chose among our booster and {', '.join(firsts) or 'no network'}."
        )
    print_table(["Model", *TITLES.values()], ([name, *row] for name, row in ours.items()))
    figures.save(figure, "families")


if __name__ == "__main__":
    main()
