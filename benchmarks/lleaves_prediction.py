"""lleaves beside LightGBM, on the models of `benchmarks.prediction --prepare`.

lleaves needs an older llvmlite than Numba does, so run this in an environment of its own:

    pip install lleaves llvmlite==0.43.0 lightgbm
    python -m benchmarks.lleaves_prediction 400x63 500x255 [--threads 2]
"""

import argparse
import time

import lightgbm
import lleaves
import numpy as np

from benchmarks.prediction_race import RUNS, race, single_rows


def compile_model(name: str) -> lleaves.Model:
    """The result is kept for the next run."""
    model, start = lleaves.Model(str(RUNS / f"{name}.txt")), time.process_time()
    model.compile(cache=str(RUNS / f"{name}.o"))
    print(f"lleaves was ready for {name} in {time.process_time() - start:.0f} s")
    return model


def compare(name: str, n_threads: int) -> None:
    compiled, peer = compile_model(name), lightgbm.Booster(model_file=RUNS / f"{name}.txt")
    engines = {
        "LightGBM": lambda X: peer.predict(X, num_threads=n_threads),
        "lleaves": lambda X: compiled.predict(X, n_jobs=min(n_threads, len(X))),
    }
    X = np.load(RUNS / f"{name}.npy")
    race(f"{name} batch", engines, [X])
    race(f"{name} one row", engines, single_rows(X))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    for name in arguments.models:
        compare(name, arguments.threads)
