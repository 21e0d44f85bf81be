"""Time engines against LightGBM in turns, and check that they agree with it."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

RUNS = Path(__file__).parent / "runs" / "prediction"
N_REPEATS, N_SINGLE_ROWS = 3, 300

Predictor = Callable[[np.ndarray], np.ndarray]


def single_rows(X: np.ndarray) -> list[np.ndarray]:
    """Different rows, so that the trees' branches are not all in the cache."""
    return np.vsplit(X[:N_SINGLE_ROWS], N_SINGLE_ROWS)


def race(title: str, engines: dict[str, Predictor], batches: list[np.ndarray]) -> None:
    """Print each engine's best time for a row. The engines take turns."""
    best, results = dict.fromkeys(engines, np.inf), {}
    for _ in range(N_REPEATS):
        for name, engine in engines.items():
            start = time.perf_counter()
            results[name] = [engine(batch) for batch in batches]
            best[name] = min(best[name], time.perf_counter() - start)
    for name, seconds in best.items():
        # XGBoost and ONNX Runtime sum in float32.
        tolerance = 1e-4 if name in ("XGBoost", "ONNX Runtime") else 1e-9
        np.testing.assert_allclose(results[name], results["LightGBM"], atol=tolerance, err_msg=name)
        per_row = seconds / sum(map(len, batches)) * 1e6
        print(f"{title:20} {name:13} {per_row:10.2f} µs a row {best['LightGBM'] / seconds:7.1f}x")
