"""LambdaRank's NDCG@10 beside LightGBM's and its noise between seeds."""

from benchmarks.harness import Results, print_table
from benchmarks.paper.seeds import mean_and_spread, seeded_scores

_N_SEEDS = 8
# With its defaults LightGBM draws nothing at random, so it has no noise between seeds to measure.
_RANDOM = {"colsample_bytree": 0.8}


def report_ranking(results: Results, repeats: int) -> None:
    rows = []
    for library in ("tabwise", "lightgbm"):
        (plain,) = seeded_scores(results, "reviews_rank", library, {}, 1)
        scores = seeded_scores(results, "reviews_rank", library, _RANDOM, _N_SEEDS)
        rows.append([library, f"{plain:.4f}", mean_and_spread(scores)])
    print_table(["NDCG@10", "All columns", f"80% of columns, {_N_SEEDS} seeds"], rows)
