"""Small layers that several networks share."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_DRAW_RANGE = 2**16


def uniform(*shape: int, fan: int) -> nn.Parameter:
    """A parameter drawn from U(-1/sqrt(fan), 1/sqrt(fan))."""
    bound = max(fan, 1) ** -0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def drawn(shape: Sequence[int], draw: Callable[[], Tensor]) -> nn.Parameter:
    """A parameter with the values of `draw()`, which is not called on the meta device.

    Loading a model outlines it there first, where most operations import PyTorch's compiler. That
    takes seconds.
    """
    outline = torch.empty(shape)
    return nn.Parameter(outline if outline.is_meta else draw().reshape(shape))


def scaled_width(d: int, factor: float) -> int:
    # The margin keeps 192 * (4 / 3) at 256 however the fraction was rounded.
    return max(1, math.floor(d * factor + 1e-6))


class Dropout(nn.Dropout):
    """Dropout whose masks are several times cheaper on the CPU.

    PyTorch draws a float per element from a serial generator. This cuts each 64-bit draw of a
    faster one into four. Its seed comes from PyTorch, so `torch.manual_seed` still governs it.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        if x.device.type != "cpu" or torch.compiler.is_compiling():
            return functional.dropout(x, self.p)
        scale, n_kept = _scale_and_threshold(self.p, x.dtype)
        generator = np.random.SFC64(int(torch.randint(2**62, ())))
        draws = generator.random_raw((x.numel() + 3) // 4).view(np.uint16)[: x.numel()]
        kept = torch.from_numpy((draws < n_kept).view(np.uint8))
        return x * kept.view(x.shape).to(x.dtype).mul_(scale)


@cache
def _scale_and_threshold(p: float, dtype: torch.dtype) -> tuple[float, int]:
    """The share kept follows the scale as `dtype` rounds it, so the mean stays unbiased."""
    scale = float(torch.tensor(1 / (1 - p), dtype=dtype))
    return scale, round(_DRAW_RANGE / scale)


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation that uses its running statistics for a training batch of one row."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and len(x) == 1:
            assert self.running_mean is not None
            assert self.running_var is not None
            # Copies, because a later batch may update the originals before the backward pass.
            mean, variance = self.running_mean.clone(), self.running_var.clone()
            return functional.batch_norm(x, mean, variance, self.weight, self.bias, eps=self.eps)
        return super().forward(x)


def relu_blocks(widths: Sequence[int], dropout: float) -> nn.Sequential:
    """Linear, ReLU and dropout from each width to the next."""
    return nn.Sequential(
        *(
            nn.Sequential(nn.Linear(d_in, d_out), nn.ReLU(inplace=True), Dropout(dropout))
            for d_in, d_out in pairwise(widths)
        )
    )
