"""The paper's ablation on California Housing: does FT-Transformer need its feature biases?

    python -m benchmarks.blends.ablation [--seeds 4]

AutoInt, which has neither biases nor a CLS token, gets the same width, depth and training.
"""

import argparse
import statistics

from scipy.stats import mannwhitneyu

import tabwise as tw
from benchmarks import tables
from benchmarks.blends import figures
from benchmarks.blends.sweep import small_transformer
from benchmarks.harness import Results, loss_on, print_table

# Each network, and the test RMSE that the paper has for its tuned counterpart.
NETWORKS = {
    "AutoInt": (tw.networks.AutoInt(n_blocks=2, d_token=32, attention_dropout=0.0), 0.474),
    "FT-Transformer, no biases": (small_transformer(feature_biases=False), 0.470),
    "FT-Transformer": (small_transformer(), 0.459),
}


def measure(name: str, seed: int) -> float:
    train, validation, test = (tables.real_part("california", s) for s in ("train", "val", "test"))
    model = tw.NeuralRegressor(NETWORKS[name][0], learning_rate=3e-3, max_epochs=25, n_jobs=1)
    model.set_params(random_state=seed).fit(train.X, train.y, eval_set=(validation.X, validation.y))
    return loss_on(model, test, "regression")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--fresh", action="store_true", help="forget earlier results")
    arguments = parser.parse_args()
    results, scores = Results("ablation", arguments.fresh), {name: [] for name in NETWORKS}
    for seed in range(max(2, arguments.seeds)):
        for name in NETWORKS:
            scores[name].append(results.get(f"{name} {seed}", measure, name, seed))

    def row(name: str) -> list[str]:
        own, whole = scores[name], scores["FT-Transformer"]
        p = "" if own is whole else f"{mannwhitneyu(whole, own, alternative='less').pvalue:.3f}"
        spread = f"{statistics.mean(own):.4f} ± {statistics.stdev(own):.4f}"
        return [name, spread, p, f"{NETWORKS[name][1]:.3f}"]

    print_table(["Network", "Test RMSE", "p, worse than FT-Transformer", "Paper"], map(row, scores))
    figure, (ax,) = figures.panels(1, height=2.2)
    figure.set_figwidth(7)
    figures.dots(ax, scores, [figures.LOW] * len(scores), "Test RMSE on California, by seed")
    figures.save(figure, "ablation")


if __name__ == "__main__":
    main()
