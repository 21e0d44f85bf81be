"""TabM: an ensemble of k MLPs that share their weight matrices and differ in cheap scalings.

Gorishniy, Kotelnikov and Babenko, "TabM: Advancing Tabular Deep Learning with Parameter-Efficient
Ensembling" (2024), arXiv:2410.24210.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabwise.neural.networks.base import FlatNetwork, NetworkModule, Recipe, embedding_option
from tabwise.neural.networks.config import depth, flag, rate, width
from tabwise.neural.networks.embeddings import Embedding, EmbeddingModule
from tabwise.neural.networks.inputs import FlatInputs
from tabwise.neural.networks.layers import Dropout, drawn, relu_blocks, uniform


@dataclass(kw_only=True, repr=False, eq=False)
class TabM(FlatNetwork):
    """TabM: an ensemble of perceptrons that share most weights. It is the default network.

    Departure from the paper: categories above `max_one_hot` levels are embedded, since every member
    pays for every input column.

    Parameters
    ----------
    embedding : str or Embedding, default="piecewise_linear"
        How each number is embedded: "none", "linear", "periodic", "piecewise_linear" or "cosine".
    d_category : int, default=32
        The width of a category's embedding.
    max_one_hot : int, default=64
        Categories of up to this many levels are one-hot instead.
    k : int, default=32
        The number of members.
    n_blocks : int, optional
        Unset, 2 with embedded numbers and 3 without.
    d_block : int, default=512
        The width of each block.
    dropout : float, default=0.1
        The share of units dropped after each block.
    mini : bool, default=False
        Whether members differ only in their input scaling and their heads.

    Examples
    --------
    >>> import tabwise as tw
    >>> model = tw.NeuralClassifier(tw.networks.TabM(k=8))
    """

    name = "tabm"
    recipe = Recipe(
        learning_rate=2e-3,
        averaged_learning_rate=1e-2,
        weight_decay=3e-4,
        max_gradient_norm=1.0,
        is_bound_by_products=True,
    )
    auto_options: ClassVar = {
        "k": 8,
        "d_block": 128,
        "mini": True,
        "embedding__d_embedding": 8,
        "embedding__bins": "auto",
    }
    embedding: str | Embedding = embedding_option("piecewise_linear")
    max_one_hot: int = width(64, low=0)
    k: int = width(32)
    n_blocks: int | None = depth(None)
    d_block: int = width(512)
    dropout: float = rate(0.1)
    mini: bool = flag(False)

    def _build(self, n_numbers: int, cardinalities: list[int], d_out: int) -> NetworkModule:
        return TabMModule(self, self.flat_inputs(n_numbers, cardinalities), d_out)


class EnsembleBlock(nn.Module):
    """Member i computes ((x * r_i) W) * s_i + b_i, ReLU and dropout, on (k, batch, d_in).

    The first block has no r of its own: that is the module's `input_scale`.
    """

    def __init__(self, config: TabM, d_in: int, is_first: bool) -> None:
        super().__init__()
        k, d = config.k, config.d_block
        self.weight = uniform(d, d_in, fan=d_in)
        self.r = None if is_first else nn.Parameter(torch.ones(k, 1, d_in))
        self.s = nn.Parameter(torch.ones(k, 1, d))
        self.bias = drawn((k, 1, d), lambda: uniform(d, fan=d_in).detach().repeat(k, 1))
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor) -> Tensor:
        # Under mixed precision, float32 factors would promote the large activations to float32.
        x = functional.linear(x if self.r is None else x * self.r.to(x.dtype), self.weight)
        return self.dropout((x * self.s.to(x.dtype)).add_(self.bias.to(x.dtype)).relu_())


def _input_scales(k: int, widths: list[int], is_embedded: bool) -> Tensor:
    """One draw per member and feature, however many columns the feature takes."""
    shape = (k, len(widths))
    draws = torch.randn(shape) if is_embedded else 2.0 * torch.randint(2, shape) - 1
    return draws.repeat_interleave(torch.tensor(widths), 1)


class TabMModule(NetworkModule):
    """Gives (batch, k, d_out). Train on the mean of the members' losses; average to predict."""

    def __init__(self, config: TabM, inputs: FlatInputs, d_out: int) -> None:
        super().__init__()
        k, d = config.k, config.d_block
        is_embedded = isinstance(inputs.numbers, EmbeddingModule)
        n_blocks = config.n_blocks or (2 if is_embedded else 3)
        self.floats_per_row = k * max(d, inputs.d_out, d_out)
        self.inputs = inputs
        self.input_scale = drawn(
            (k, 1, inputs.d_out), lambda: _input_scales(k, inputs.widths, is_embedded)
        )
        widths = [inputs.d_out] + [d] * n_blocks
        if config.mini:
            self.blocks = relu_blocks(widths, config.dropout)
        else:
            self.blocks = nn.Sequential(
                *(EnsembleBlock(config, widths[i], is_first=i == 0) for i in range(n_blocks))
            )
        self.head_weight = uniform(k, d, d_out, fan=d)
        self.head_bias = uniform(k, 1, d_out, fan=d)

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        hidden = self.blocks(self.inputs(x_num, x_cat) * self.input_scale)
        return (hidden @ self.head_weight + self.head_bias).transpose(0, 1)
