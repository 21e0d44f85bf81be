"""How well FT-Transformer's attention ranks California's features, against permutation importance.

    python -m benchmarks.neural.attention

It reads the models that `python -m benchmarks.neural.accuracy 'california-ft*'` leaves behind, and
measures on their training rows, as the paper does.
"""

import numpy as np
from scipy.stats import spearmanr
from sklearn.inspection import permutation_importance

import tabwise as tw
from benchmarks.neural.paper import RUNS, load_splits

PAPER = 0.81


def main() -> None:
    paths = sorted(RUNS.glob("california-ft_transformer-*.tw"))
    if not paths:
        raise SystemExit("First run: python -m benchmarks.neural.accuracy 'california-ft*'")
    frame, y = load_splits("california")[0]
    X, correlations = frame.to_pandas(), []
    for path in paths:
        model = tw.load(path)
        attention = model.attention_importances(X)
        permuted = permutation_importance(
            model,
            X,
            y.to_numpy(),
            scoring="neg_root_mean_squared_error",
            n_repeats=1,
            random_state=0,
        ).importances_mean
        correlations.append(spearmanr(attention, permuted).statistic)
        print(f"{path.stem}: rank correlation {correlations[-1]:.2f}")
        for name, share, loss in zip(X.columns, attention, permuted, strict=True):
            print(f"  {name:<12} attention {share:.3f}  RMSE added by permuting {loss:.3f}")
    print(f"Mean {np.mean(correlations):.2f}; the paper has {PAPER}")


if __name__ == "__main__":
    main()
