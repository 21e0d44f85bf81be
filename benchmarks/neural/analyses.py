"""The FT-Transformer paper's three analyses.

    python -m benchmarks.neural.analyses [biases] [attention] [rows] [sweep] [--repeats 3] [--fresh]

`--repeats` is the number of seeds; the paper has 15, 5 and 5. `biases` and `attention` share their
models, which have the paper's tuned architecture and train under our default preset. `rows` follows
the trees' target as a narrow table grows, at the paper's sizes and at our smaller defaults.
`sweep` is the paper's own, with 500,000 rows, and needs a GPU unless TABWISE_SWEEP_ROWS gives
fewer. Finished fits are kept in benchmarks/runs, and an interrupted one resumes.

The paper's tuned model for California normalises after each branch, and its model without biases
before. So the biases are switched off under both, which tells the two changes apart.
"""

import os
import statistics
from itertools import product

from scipy.stats import mannwhitneyu, spearmanr

import tabwise as tw
from benchmarks.blends import sweep
from benchmarks.harness import Results, print_table, run_reports
from benchmarks.neural.paper import RUNS, load_splits
from tabwise.validation.metrics import rmse

TUNED = {"d_token": 272, "ffn_factor": 637 / 272, "attention_dropout": 0.452, "ffn_dropout": 0.146}
# Four times the paper's tuned rate, which averaged weights bear.
TRAINING = {"learning_rate": 4 * 9.23e-5, "weight_decay": 2.24e-6, "batch_size": 256}
ROWS, N_COLUMNS = (8_000, 32_000, 128_000), 12
# By (prenorm, feature_biases). The paper tuned its model without biases afresh.
PAPER_RMSE = {(False, True): "0.459", (True, False): "0.470"}
PAPER_CORRELATION = "0.81"


def measure(prenorm: bool, has_biases: bool, seed: int) -> dict[str, float]:
    """The test RMSE, and on the training rows attention's rank correlation with permuting."""
    (X, y), validation, (X_test, y_test) = load_splits("california")
    network = tw.networks.FTTransformer(prenorm=prenorm, feature_biases=has_biases, **TUNED)
    RUNS.mkdir(parents=True, exist_ok=True)
    checkpoint = RUNS / f"analyses-{prenorm}-{has_biases}-{seed}.checkpoint"
    model = tw.NeuralRegressor(network, random_state=seed, checkpoint=checkpoint, **TRAINING)
    model.fit(X, y, eval_set=validation)
    permuted = [
        rmse(y.to_numpy(), model.predict(X.with_columns(column.shuffle(seed)))) for column in X
    ]
    return {
        "rmse": rmse(y_test.to_numpy(), model.predict(X_test)),
        "correlation": float(spearmanr(model.attention_importances(X), permuted).statistic),
    }


def over_seeds(results: Results, key: str, variant: tuple[bool, bool], n_seeds: int) -> list[float]:
    return [results.get(f"{variant} {s}", measure, *variant, s)[key] for s in range(n_seeds)]


def spread(values: list[float]) -> str:
    deviation = f" ± {statistics.stdev(values):.4f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.4f}{deviation}"


def report_biases(results: Results, repeats: int) -> None:
    rows = []
    for variant in product((False, True), (True, False)):
        own, whole = (
            over_seeds(results, "rmse", v, repeats) for v in (variant, (variant[0], True))
        )
        p = "" if variant[1] else f"{mannwhitneyu(whole, own, alternative='less').pvalue:.3f}"
        rows.append([*variant, spread(own), p, PAPER_RMSE.get(variant, "")])
    print_table(["prenorm", "feature_biases", "Test RMSE", "p, worse without", "Paper"], rows)


def report_attention(results: Results, repeats: int) -> None:
    rows = [
        [prenorm, spread(over_seeds(results, "correlation", (prenorm, True), repeats))]
        for prenorm in (False, True)
    ]
    print_table(["prenorm", "Rank correlation"], [*rows, ["The paper", PAPER_CORRELATION]])


def report_rows(results: Results, repeats: int) -> None:
    """There is one seed, and so one target."""
    networks = {
        "ResNet": sweep.paper_resnet(),
        "FT-Transformer": tw.networks.FTTransformer(),
        "Small ResNet": "resnet",
        "Small FT-Transformer": "ft_transformer",
    }
    models = {name: tw.NeuralRegressor(own, preprocessing="none") for name, own in networks.items()}
    models["Booster"] = tw.BoostRegressor(n_estimators=20_000, learning_rate=0.1)
    rows = []
    for n_rows in ROWS:
        scale = sweep.Scale(f"{n_rows} rows", (n_rows, n_rows // 10, 20_000), N_COLUMNS, models)
        scores = (results.get(f"{n_rows} {m}", sweep.measure, scale, m, 1.0, 0) for m in models)
        rows.append([f"{n_rows:,}", *(f"{score:.3f}" for score in scores)])
    print_table(["Test RMSE on the trees' target", *models], rows)


def report_sweep(results: Results, repeats: int) -> None:
    scale = sweep.paper_scale(int(os.environ.get("TABWISE_SWEEP_ROWS", sweep.PAPER_ROWS)))
    sweep.report(results, scale, repeats)


if __name__ == "__main__":
    run_reports("analyses", __doc__, [report_biases, report_attention, report_rows, report_sweep])
