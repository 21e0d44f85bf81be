"""The authors' own packages in a plain loop with the papers' protocol, on California Housing."""

import time
from typing import Any

import rtdl_num_embeddings
import rtdl_revisiting_models as rtdl
import tabm
import torch
from torch import Tensor, nn

import tabwise as tw
from benchmarks.neural.paper import RUNS, load_splits

BATCH_SIZE, PATIENCE = 256, 16

Curve = list[dict[str, float]]


class Reference:
    """`network` is "tabm" or "ft_transformer". The rows are preprocessed as ours are."""

    def __init__(self, network: str) -> None:
        splits = load_splits("california")
        scaler = tw.NeuralRegressor("mlp", max_epochs=1, patience=0).fit(*splits[0])
        self.x = [torch.from_numpy(scaler.preprocess(X)[0]) for X, _ in splits]
        targets = [y.to_torch().float() for _, y in splits]
        self.scale = float(targets[0].std())
        self.y = [(y - targets[0].mean()) / self.scale for y in targets]
        self.network, n_numbers = network, self.x[0].shape[1]
        torch.manual_seed(0)
        if network == "tabm":
            bins = rtdl_num_embeddings.compute_bins(self.x[0], n_bins=48)
            embeddings = rtdl_num_embeddings.PiecewiseLinearEmbeddings(
                bins, d_embedding=16, activation=False, version="B"
            )
            self.model = tabm.TabM.make(
                n_num_features=n_numbers, num_embeddings=embeddings, d_out=1
            )
            self.optimizer = torch.optim.AdamW(self.model.parameters(), 2e-3, weight_decay=3e-4)
        else:
            options = rtdl.FTTransformer.get_default_kwargs()
            self.model = rtdl.FTTransformer(
                n_cont_features=n_numbers, cat_cardinalities=[], d_out=1, **options
            )
            self.optimizer = self.model.make_default_optimizer()

    def outputs(self, x: Tensor) -> Tensor:
        """(rows, members)."""
        return self.model(x, None).flatten(1)

    def train(self, n_rows: int | None = None) -> None:
        """One epoch, or one pass over the first rows."""
        self.model.train()
        for batch in torch.randperm(n_rows or len(self.y[0])).split(BATCH_SIZE):
            self.optimizer.zero_grad()
            (self.outputs(self.x[0][batch]) - self.y[0][batch, None]).square().mean().backward()
            if self.network == "tabm":
                nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.optimizer.step()

    @torch.no_grad()
    def rmse(self, split: int) -> float:
        self.model.eval()
        predicted = torch.cat([self.outputs(x).mean(1) for x in self.x[split].split(BATCH_SIZE)])
        return self.scale * float((predicted - self.y[split]).square().mean().sqrt())


def has_stopped(curve: Curve) -> bool:
    scores = [epoch["validation"] for epoch in curve]
    return bool(scores) and len(scores) - 1 - scores.index(min(scores)) > PATIENCE


def train_reference(network: str, target: float, most_seconds: float) -> Curve:
    """The processor time so far, and the RMSE of the best epoch so far, after each epoch.

    It ends with the protocol, at the target, or past `most_seconds`; a later call goes on from
    there. Scoring the test rows is not timed.
    """
    path, reference = RUNS / f"authors-{network}.pt", Reference(network)
    parts: dict[str, Any] = {"model": reference.model, "optimizer": reference.optimizer}
    curve: Curve = []
    if path.exists():
        saved = torch.load(path)
        curve = saved["curve"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    RUNS.mkdir(parents=True, exist_ok=True)
    last = curve[-1] if curve else {"seconds": 0.0, "test": float("inf")}
    while last["seconds"] < most_seconds and last["test"] > target and not has_stopped(curve):
        torch.manual_seed(len(curve))
        started = time.process_time()
        reference.train()
        score = reference.rmse(1)
        seconds = last["seconds"] + time.process_time() - started
        is_best = all(score < epoch["validation"] for epoch in curve)
        test = reference.rmse(2) if is_best else last["test"]
        curve.append(last := {"seconds": seconds, "validation": score, "test": test})
        state = {name: part.state_dict() for name, part in parts.items()}
        torch.save(state | {"curve": curve}, path.with_suffix(".draft"))
        path.with_suffix(".draft").replace(path)
    return curve
