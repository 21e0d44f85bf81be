"""The paper's synthetic sweep, from a target that suits networks to one that suits trees.

    python -m benchmarks.blends.sweep [--seeds 1]

This scale takes minutes on one core. `benchmarks.neural.analyses` has the paper's.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np

import tabwise as tw
from benchmarks.blends import figures
from benchmarks.harness import RUNS, Results, print_table
from tabwise import networks
from tabwise.validation.metrics import rmse

PAPER_ROWS = 500_000
ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0)
# Test RMSE in the authors' recorded runs.
PAPER = {
    "ResNet": (0.357, 0.416, 0.563, 0.635, 0.646),
    "FT-Transformer": (0.374, 0.403, 0.394, 0.287, 0.227),
    "CatBoost": (0.468, 0.457, 0.391, 0.270, 0.184),
}


@dataclass(frozen=True)
class Scale:
    name: str
    rows: tuple[int, int, int]  # To train, validate and test on.
    n_columns: int
    models: dict[str, Any]


def small_scale() -> Scale:
    common = {"learning_rate": 3e-3, "max_epochs": 16, "preprocessing": "none", "n_jobs": 1}
    common |= {"preset": "paper"}
    resnet = networks.ResNet(n_blocks=2, d_block=128, hidden_factor=1.5, hidden_dropout=0.1)
    models = {
        "ResNet": tw.NeuralRegressor(resnet, **common | {"max_epochs": 32}),
        "FT-Transformer": tw.NeuralRegressor(small_transformer(), **common),
        "Booster": tw.BoostRegressor(n_estimators=1000, learning_rate=0.1, n_jobs=1),
    }
    return Scale("small", (16_000, 2_000, 5_000), 12, models)


def small_transformer(**options: Any) -> Any:
    return networks.FTTransformer(
        n_blocks=2, d_token=32, n_heads=2, attention_dropout=0.0, ffn_dropout=0.0, **options
    )


def paper_resnet() -> Any:
    return networks.ResNet(n_blocks=4, d_block=256, hidden_factor=1.5, hidden_dropout=0.5)


def paper_scale(n_rows: int) -> Scale:
    common = {"learning_rate": 1e-4, "weight_decay": 1e-5, "batch_size": 256, "patience": 10}
    common |= {"preset": "paper", "preprocessing": "none"}
    models = {
        "ResNet": tw.NeuralRegressor(paper_resnet(), **common),
        "FT-Transformer": tw.NeuralRegressor("ft_transformer", **common),
        "Booster": tw.BoostRegressor(n_estimators=20_000, learning_rate=0.1),
    }
    return Scale(f"paper {n_rows}", (n_rows, n_rows // 10, n_rows // 5), 100, models)


def measure(scale: Scale, name: str, alpha: float, seed: int) -> float:
    X, y = tw.make_synthetic(sum(scale.rows), alpha, n_columns=scale.n_columns, random_state=seed)
    cuts = np.cumsum(scale.rows[:2])
    train, validation, (X_test, y_test) = zip(np.split(X, cuts), np.split(y, cuts), strict=True)
    RUNS.mkdir(exist_ok=True)
    checkpoint = RUNS / f"sweep {scale.name} {name} {alpha} {seed}.checkpoint"
    model = scale.models[name].set_params(random_state=seed, checkpoint=checkpoint)
    model.fit(*train, eval_set=validation)
    return rmse(y_test, model.predict(X_test))


def report(results: Results, scale: Scale, n_seeds: int) -> None:
    def mean(name: str, alpha: float) -> float:
        keys = {seed: f"{scale.name} {name} {alpha} {seed}" for seed in range(n_seeds)}
        return np.mean(
            [results.get(key, measure, scale, name, alpha, s) for s, key in keys.items()]
        )

    ours = {name: [mean(name, alpha) for alpha in ALPHAS] for name in scale.models}
    rows = ([name, *(f"{score:.3f}" for score in scores)] for name, scores in ours.items())
    print_table(["Test RMSE at alpha", *(f"{alpha:g}" for alpha in ALPHAS)], rows)

    figure, axes = figures.panels(2)
    titles = f"Here: {scale.rows[0]:,} x {scale.n_columns}", "The paper: 500,000 x 100"
    for ax, curves, title in zip(axes, (ours, PAPER), titles, strict=True):
        for (name, scores), colour in zip(curves.items(), figures.COLOURS, strict=True):
            ax.plot(ALPHAS, scores, "o-", color=colour, label=name)
        ax.set(title=title, xlabel="alpha (0: a network, 1: trees)", ylabel="Test RMSE")
        ax.set(xticks=ALPHAS, ylim=(0, None))
        ax.legend(frameon=False)
    figures.save(figure, "sweep")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--fresh", action="store_true", help="forget earlier results")
    arguments = parser.parse_args()
    report(Results("sweep", arguments.fresh), small_scale(), arguments.seeds)


if __name__ == "__main__":
    main()
