"""The module of a fit with nothing to learn, because no column varies or the target does not."""

import torch
from torch import Tensor, nn

from tabwise.neural.networks.base import NetworkModule


class ConstantModule(NetworkModule):
    def __init__(self, d_out: int) -> None:
        super().__init__()
        self.value = nn.Parameter(torch.zeros(d_out))

    def forward(self, x_num: Tensor, x_cat: Tensor) -> Tensor:
        return self.value.expand(x_num.shape[0], -1)
