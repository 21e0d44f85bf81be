"""Passes of AdamW over shuffled batches, for any network and any loss."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tabwise.neural.devices import floats_per_piece
from tabwise.neural.networks import Network, NetworkModule

# No batch weighs more than this many median batches. Adam scales its steps to the largest
# gradients it has seen lately, so one enormous weight would otherwise freeze all other learning.
_HEAVIEST_BATCH = 1024
# Reading a loss makes an accelerator wait, so divergence is looked for only this often.
_STEPS_BETWEEN_CHECKS = 32


class Rows(NamedTuple):
    x_num: Tensor
    x_cat: Tensor
    targets: Tensor
    weights: Tensor

    def take(self, rows: Tensor, device: torch.device) -> "Rows":
        return Rows(*(part[rows].to(device) for part in self))


# The loss of each row of a batch.
Loss = Callable[[Rows], Tensor]


@dataclass(frozen=True)
class Optimizer:
    """The rows stay on the CPU, and batches travel to the device."""

    network: Network
    module: NetworkModule
    rows: Rows
    device: torch.device
    batch_size: int
    learning_rate: float
    weight_decay: float
    bfloat16: bool

    @property
    def n_batches(self) -> int:
        return math.ceil(len(self.rows.targets) / self.batch_size)

    @cached_property
    def _parameters(self) -> list[nn.Parameter]:
        """Listed once: for a small network, walking its modules is a tenth of a step."""
        return list(self.module.parameters())

    def new_adamw(self, parameters: Iterable[nn.Parameter], factor: float = 1) -> torch.optim.AdamW:
        exempt = set(self.module.undecayed_parameters())
        rates = self.module.learning_rate_shares()
        alike: dict[tuple[bool, float], list[nn.Parameter]] = defaultdict(list)
        for parameter in parameters:
            if parameter.numel():
                alike[parameter in exempt, rates.get(parameter, 1.0)].append(parameter)
        groups: list[dict[str, Any]] = []
        # Checkpoints number the parameters in this order.
        for is_exempt, rate in sorted(alike):
            decay = 0.0 if is_exempt else self.weight_decay * factor
            members = alike[is_exempt, rate]
            groups.append(
                {"params": members, "rate": rate, "weight_decay": decay, "full_decay": decay}
            )
        # The fused kernel reads each parameter once instead of ten times.
        return torch.optim.AdamW(groups, self.learning_rate, self.network.recipe.betas, fused=True)

    def run_epoch(
        self,
        loss: Loss,
        adamw: torch.optim.Optimizer,
        rate_factor: Callable[[int], float],
        deadline: float,
        after_step: Callable[[int], None] = lambda step: None,
    ) -> float:
        """The mean loss. Ends early at the deadline, or with a loss that is not finite.

        `rate_factor` gives the share of the learning rate for each step of this epoch.
        """
        # Batches of equal size, so that no small remainder gets a full step.
        batches = torch.randperm(len(self.rows.targets)).tensor_split(self.n_batches)
        means = torch.stack([self.rows.weights[batch].mean() for batch in batches])
        units = (means / _HEAVIEST_BATCH).clamp(min=means.median())
        summed, step = torch.zeros((), device=self.device), 0
        for step, batch in enumerate(batches):
            rate = self.learning_rate * rate_factor(step)
            for group in adamw.param_groups:
                group["lr"] = rate * group["rate"]
            summed += self._step(loss, adamw, batch, len(batch) * float(units[step]))
            after_step(step)
            is_broken = step % _STEPS_BETWEEN_CHECKS == 0 and not summed.isfinite()
            if is_broken or time.monotonic() >= deadline:
                break
        return float(summed) / float((means / units)[: step + 1].sum())

    def _step(
        self, loss: Loss, adamw: torch.optim.Optimizer, batch: Tensor, divisor: float
    ) -> Tensor:
        floats = len(batch) * (self.module.floats_per_row or 0)
        n_pieces = min(max(1, round(floats / floats_per_piece(self.device))), len(batch))
        total = torch.zeros((), device=self.device)
        for parameter in self._parameters:
            parameter.grad = None
        for piece in batch.tensor_split(n_pieces):
            rows = self.rows.take(piece, self.device)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                losses = loss(rows)
            share = losses @ rows.weights / divisor
            share.backward()
            total += share.detach()
        if self.network.recipe.max_gradient_norm is not None:
            nn.utils.clip_grad_norm_(self._parameters, self.network.recipe.max_gradient_norm)
        adamw.step()
        return total
