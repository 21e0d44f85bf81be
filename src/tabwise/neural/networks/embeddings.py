"""Embeddings of numbers: each maps (batch, n_numbers) to (batch, n_numbers, d_embedding).

Gorishniy, Rubachev and Babenko, "On Embeddings for Numerical Features in Tabular Deep Learning"
(2022), arXiv:2203.05556.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn

from tabwise.neural.networks.config import Config, choice, flag, number, width
from tabwise.neural.networks.layers import drawn, uniform

# A bin narrower than this is merged with the next: its slope would overflow float32.
_NARROWEST_BIN = 1e-30
# With fewer rows, a bin's own vector mostly learns their noise.
_ROWS_PER_BIN = 64


class EmbeddingModule(nn.Module):
    def initialize(self, x: Tensor, y: Tensor | None = None) -> None:
        """Set whatever depends on the training rows."""


@dataclass(kw_only=True, repr=False, eq=False)
class Embedding(Config):
    """`d_embedding` is unset by default, so that attention networks can give their own width."""

    d_embedding: int | None = width(None)
    default_width: ClassVar[int] = 16

    def build(self, n_numbers: int, d_embedding: int) -> EmbeddingModule:
        """A new module that maps (batch, n_numbers) to (batch, n_numbers, d_embedding)."""
        raise NotImplementedError


@dataclass(kw_only=True, repr=False, eq=False)
class Linear(Embedding):
    """An embedding of numbers: each times a learned vector, plus another.

    Parameters
    ----------
    d_embedding : int, optional
        The width for each number. Unset, 16, or in an attention network its `d_token`.

    Examples
    --------
    >>> import tabwise as tw
    >>> model = tw.NeuralRegressor(tw.networks.MLP(embedding=tw.networks.Linear(d_embedding=8)))
    """

    name = "linear"

    def build(self, n_numbers: int, d_embedding: int) -> EmbeddingModule:
        return LinearModule(n_numbers, d_embedding)


@dataclass(kw_only=True, repr=False, eq=False)
class Periodic(Embedding):
    """An embedding of numbers: sines and cosines at learned frequencies, a linear map, and ReLU.

    Parameters
    ----------
    d_embedding : int, optional
        The width for each number. Unset, 24, or in an attention network its `d_token`.
    n_frequencies : int, default=48
        Frequencies for each number.
    sigma : float, default=0.01
        The standard deviation of the first frequencies. Tune this first, from 0.01 to 10.
    lite : bool, default=False
        Whether all numbers share one linear map.

    Examples
    --------
    >>> import tabwise as tw
    >>> model = tw.NeuralRegressor(tw.networks.MLP(embedding=tw.networks.Periodic(sigma=0.1)))
    """

    name = "periodic"
    default_width = 24
    n_frequencies: int = width(48)
    sigma: float = number(0.01)
    lite: bool = flag(False)

    def build(self, n_numbers: int, d_embedding: int) -> EmbeddingModule:
        return PeriodicModule(self, n_numbers, d_embedding)


@dataclass(kw_only=True, repr=False, eq=False)
class PiecewiseLinear(Embedding):
    """TabM's embedding of numbers: a linear one, plus a piecewise-linear curve that starts flat.

    Parameters
    ----------
    d_embedding : int, optional
        The width for each number. Unset, 16, or in an attention network its `d_token`.
    n_bins : int, default=48
        The most pieces in a number's curve.
    bins : str, default="quantile"
        "quantile"; "auto" for fewer such bins on a small table, each of 64 rows at least; or "tree"
        for the thresholds of a tree that is fitted to the target.
    activation : bool, default=False
        Whether ReLU follows.

    Examples
    --------
    >>> import tabwise as tw
    >>> embedding = tw.networks.PiecewiseLinear(n_bins=16)
    >>> model = tw.NeuralRegressor(tw.networks.MLP(embedding=embedding))
    """

    name = "piecewise_linear"
    n_bins: int = width(48, low=2)
    bins: str = choice("quantile", "quantile", "auto", "tree")
    activation: bool = flag(False)

    def build(self, n_numbers: int, d_embedding: int) -> EmbeddingModule:
        return PiecewiseLinearModule(self, n_numbers, d_embedding)


@dataclass(kw_only=True, repr=False, eq=False)
class Cosine(Embedding):
    """RealMLP's embedding of numbers: each itself, and a linear map of learned cosines of it.

    Parameters
    ----------
    d_embedding : int, optional
        The width for each number. Unset, 4, or in an attention network its `d_token`.
    n_frequencies : int, default=16
        Cosines for each number.
    sigma : float, default=0.1
        The standard deviation of the first frequencies.

    Examples
    --------
    >>> import tabwise as tw
    >>> model = tw.NeuralRegressor(tw.networks.MLP(embedding=tw.networks.Cosine(sigma=0.3)))
    """

    name = "cosine"
    default_width = 4
    n_frequencies: int = width(16)
    sigma: float = number(0.1)

    def build(self, n_numbers: int, d_embedding: int) -> EmbeddingModule:
        return CosineModule(self, n_numbers, d_embedding)


EMBEDDINGS: dict[str, type[Embedding]] = {
    kind.name: kind for kind in (Linear, Periodic, PiecewiseLinear, Cosine)
}


class LinearModule(EmbeddingModule):
    def __init__(self, n_numbers: int, d_embedding: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = uniform(n_numbers, d_embedding, fan=d_embedding)
        self.bias = uniform(n_numbers, d_embedding, fan=d_embedding) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return x[..., None] * self.weight
        return torch.addcmul(self.bias, x[..., None], self.weight)


def _map_each_feature(x: Tensor, weight: Tensor) -> Tensor:
    """(batch, n, d_in) times (n, d_in, d_out), or times (1, d_in, d_out) shared by all."""
    return (x.transpose(0, 1) @ weight).transpose(0, 1)


class PeriodicModule(EmbeddingModule):
    def __init__(self, config: Periodic, n_numbers: int, d_embedding: int) -> None:
        super().__init__()
        sigma, n_waves = config.sigma, 2 * config.n_frequencies
        shape = (n_numbers, config.n_frequencies)
        self.frequencies = drawn(
            shape, lambda: sigma * nn.init.trunc_normal_(torch.empty(shape), a=-3, b=3)
        )
        n_maps = 1 if config.lite else n_numbers
        self.weight = uniform(n_maps, n_waves, d_embedding, fan=n_waves)
        self.bias = uniform(n_maps, d_embedding, fan=n_waves)

    def forward(self, x: Tensor) -> Tensor:
        angles = 2 * math.pi * self.frequencies * x[..., None]
        waves = torch.cat([angles.cos(), angles.sin()], -1)
        return (_map_each_feature(waves, self.weight) + self.bias).relu()


class CosineModule(EmbeddingModule):
    def __init__(self, config: Cosine, n_numbers: int, d_embedding: int) -> None:
        super().__init__()
        shape = (n_numbers, config.n_frequencies)
        self.frequencies = drawn(shape, lambda: config.sigma * torch.randn(shape))
        self.phases = drawn(shape, lambda: torch.empty(shape).uniform_(-math.pi, math.pi))
        self.weight = uniform(*shape, d_embedding - 1, fan=config.n_frequencies)
        self.bias = uniform(n_numbers, d_embedding - 1, fan=config.n_frequencies)

    def forward(self, x: Tensor) -> Tensor:
        waves = (2 * math.pi * self.frequencies * x[..., None] + self.phases).cos()
        return torch.cat([x[..., None], _map_each_feature(waves, self.weight) + self.bias], -1)


class PiecewiseLinearModule(EmbeddingModule):
    """Until `initialize` sees data, the bins are quantiles of the standard normal distribution."""

    starts: Tensor
    slopes: Tensor
    is_last: Tensor

    def __init__(self, config: PiecewiseLinear, n_numbers: int, d_embedding: int) -> None:
        super().__init__()
        self.n_bins, self.bins, self.activation = config.n_bins, config.bins, config.activation
        self.linear = LinearModule(n_numbers, d_embedding)
        self.weight = nn.Parameter(torch.zeros(n_numbers, self.n_bins, d_embedding))
        # A feature with fewer bins is padded with bins of slope zero.
        self.register_buffer("starts", torch.zeros(n_numbers, self.n_bins))
        self.register_buffer("slopes", torch.zeros(n_numbers, self.n_bins))
        self.register_buffer("is_last", torch.zeros(n_numbers, self.n_bins, dtype=torch.bool))
        self.set_edges(slice(None), ndtri((np.arange(self.n_bins + 1) + 0.5) / (self.n_bins + 1)))

    def set_edges(self, features: int | slice, edges: np.ndarray) -> None:
        edges = edges[np.diff(edges, prepend=-np.inf) > _NARROWEST_BIN]
        padding = (0, self.n_bins - (len(edges) - 1))
        self.starts[features] = torch.tensor(np.pad(edges[:-1], padding))
        self.slopes[features] = torch.tensor(np.pad(1 / np.diff(edges), padding))
        self.is_last[features] = torch.tensor(np.arange(self.n_bins) == len(edges) - 2)

    def initialize(self, x: Tensor, y: Tensor | None = None) -> None:
        n_bins = self.n_bins
        if self.bins == "auto":
            n_bins = int(np.clip(len(x) // _ROWS_PER_BIN, 2, n_bins))
        for feature, column in enumerate(x.detach().cpu().numpy().T):
            if self.bins != "tree":
                edges = quantile_edges(column, n_bins)
            elif y is None:
                raise ValueError('PiecewiseLinear(bins="tree") needs the target: pass y.')
            else:
                edges = tree_edges(column, y.cpu().numpy(), n_bins)
            self.set_edges(feature, edges.astype(np.float64))

    def encode(self, x: Tensor) -> Tensor:
        """How far each number has come through each bin; the two outer bins extrapolate."""
        progress = (x[..., None] - self.starts) * self.slopes
        lowest = torch.cat(
            [progress.new_full((1,), -math.inf), progress.new_zeros(self.n_bins - 1)]
        )
        return progress.clamp(lowest, torch.where(self.is_last, math.inf, 1.0).to(progress.dtype))

    def forward(self, x: Tensor) -> Tensor:
        embedded = self.linear(x) + _map_each_feature(self.encode(x), self.weight)
        return embedded.relu() if self.activation else embedded


def quantile_edges(column: np.ndarray, n_bins: int) -> np.ndarray:
    """Edges of bins that hold about equally many rows.

    Departure from the paper: no value counts for more than one bin. Plain quantiles would leave a
    column that is 90% zeros with a tenth of its bins.
    """
    values, counts = np.unique(column, return_counts=True)
    if len(values) <= n_bins + 1:
        return values
    # With the i commonest values in a bin each, the other bins hold shares[i] rows. The first
    # share that the next commonest value fits into is the cap.
    commonest = np.sort(counts)[::-1][:n_bins]
    shares = (len(column) - np.cumsum(commonest) + commonest) / np.arange(n_bins, 0, -1)
    mass = np.cumsum(np.minimum(counts, shares[np.argmax(commonest <= shares)]))
    return np.unique(values[np.searchsorted(mass, np.linspace(0, mass[-1], n_bins + 1))])


def tree_edges(column: np.ndarray, y: np.ndarray, n_bins: int) -> np.ndarray:
    """The column's ends, and the thresholds of a tree that predicts y from it alone."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    kind = DecisionTreeRegressor if y.dtype.kind == "f" else DecisionTreeClassifier
    # Without a floor on its leaves, the tree spends its bins on single outliers.
    smallest_leaf = max(1, len(column) // (8 * n_bins))
    model = kind(max_leaf_nodes=n_bins, min_samples_leaf=smallest_leaf, random_state=0)
    tree = model.fit(column[:, None], y).tree_
    return np.unique([column.min(), column.max(), *tree.threshold[tree.children_left >= 0]])
