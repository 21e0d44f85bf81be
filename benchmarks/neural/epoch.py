"""A default FT-Transformer epoch on California, against `rtdl_revisiting_models` in a plain loop.

    python -m benchmarks.neural.epoch [--rounds 3] [--threads N] [--bfloat16]

Both sides train in float32 on the same preprocessed rows, in batches of 256, taking turns epoch by
epoch. Ours is timed inside `fit`, from one callback to the next. `--bfloat16` times ours with
`mixed_precision=True` instead; the reference stays as it is.
"""

import argparse
import statistics
import time

import rtdl_revisiting_models as rtdl
import torch
from torch.nn import functional

import tabwise as tw
from benchmarks.neural.paper import load_splits
from tabwise.callbacks import Step

BATCH_SIZE = 256


class Reference:
    def __init__(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.x, self.y = x, (y - y.mean()) / y.std()
        options = rtdl.FTTransformer.get_default_kwargs()
        self.model = rtdl.FTTransformer(
            n_cont_features=x.shape[1], cat_cardinalities=[], d_out=1, **options
        )
        self.optimizer = self.model.make_default_optimizer()

    def train(self, n_rows: int) -> float:
        started = time.perf_counter()
        for batch in torch.randperm(n_rows).split(BATCH_SIZE):
            self.optimizer.zero_grad()
            functional.mse_loss(self.model(self.x[batch], None)[:, 0], self.y[batch]).backward()
            self.optimizer.step()
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--bfloat16", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    X, y = load_splits("california")[0]
    references: list[Reference] = []
    ratios, resumed = [], 0.0

    def take_turns(step: Step) -> None:
        nonlocal resumed
        ours = time.perf_counter() - resumed
        if step.iteration == 1:  # Warm-up, for both.
            x = torch.from_numpy(step.model.preprocess(X)[0])
            references.append(Reference(x, y.to_torch().float()))
            references[0].train(4 * BATCH_SIZE)
        else:
            theirs = references[0].train(len(X))
            ratios.append(theirs / ours)
            print(f"ours {ours:.2f} s, reference {theirs:.2f} s, ratio {ratios[-1]:.2f}")
        resumed = time.perf_counter()

    tw.NeuralRegressor(
        "ft_transformer",
        batch_size=BATCH_SIZE,
        max_epochs=1 + arguments.rounds,
        patience=0,
        device="cpu",
        mixed_precision=arguments.bfloat16,
        verbose=0,
    ).fit(X, y, callbacks=[take_turns])
    print(
        f"Median ratio {statistics.median(ratios):.2f} on {arguments.threads} threads; target 1.3"
    )


if __name__ == "__main__":
    main()
