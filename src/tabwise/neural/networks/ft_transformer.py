"""FT-Transformer: every feature becomes a token, and a Transformer reads them into a CLS token.

Gorishniy et al., "Revisiting Deep Learning Models for Tabular Data" (2021), arXiv:2106.11959.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabwise.neural.networks.attention import Attention, biases_and_norms, check_width
from tabwise.neural.networks.base import Network, NetworkModule, Recipe, embedding_option
from tabwise.neural.networks.config import choice, depth, flag, number, rate, width
from tabwise.neural.networks.embeddings import Embedding, Linear, LinearModule
from tabwise.neural.networks.inputs import TokenInputs
from tabwise.neural.networks.layers import Dropout, scaled_width, uniform

# The paper's d_token, attention dropout and feed-forward dropout for 1 to 6 blocks.
_DEFAULTS_BY_DEPTH = (
    (96, 0.10, 0.00),
    (128, 0.15, 0.05),
    (192, 0.20, 0.10),
    (256, 0.25, 0.15),
    (320, 0.30, 0.20),
    (384, 0.35, 0.25),
)

Compression = tuple[nn.Linear, nn.Linear] | None


@dataclass(kw_only=True, repr=False, eq=False)
class FTTransformer(Network):
    """FT-Transformer: attention between the columns of a row.

    Parameters
    ----------
    embedding : str or Embedding, default="linear"
        How each number is embedded: "none", "linear", "periodic", "piecewise_linear" or "cosine".
    n_blocks : int, default=3
        The number of blocks.
    d_token : int, optional
        The width of each token. Unset, it follows `n_blocks` as in the paper: 192 for 3.
    n_heads : int, default=8
        Attention heads. They must divide `d_token`.
    ffn_factor : float, default=4/3
        How many times wider than a token the feed-forward layer is.
    attention_dropout : float, optional
        Dropout on the attention probabilities. Unset, it follows `n_blocks`: 0.2 for 3.
    ffn_dropout : float, optional
        Dropout in the feed-forward layer. Unset, it follows `n_blocks`: 0.1 for 3.
    residual_dropout : float, default=0.0
        Dropout on each branch, before it is added back.
    prenorm : bool, default=True
        Whether to normalise before each branch, or after adding it.
    feature_biases : bool, default=True
        Whether each column's token has a bias.
    linformer_ratio : float, optional
        Compress keys and values to this share of the tokens, for wide tables.
    linformer_sharing : str, optional
        "headwise" (two maps for each block, if unset), "key_value" (one) or "layerwise" (one in
        all).

    Examples
    --------
    >>> import tabwise as tw
    >>> model = tw.NeuralClassifier(tw.networks.FTTransformer(n_blocks=2))
    """

    name = "ft_transformer"
    recipe = Recipe(
        learning_rate=1e-4,
        averaged_learning_rate=2e-3,
        weight_decay=1e-5,
        is_bound_by_products=True,
    )
    auto_options: ClassVar = {
        "d_token": 64,
        "n_heads": 4,
        "attention_dropout": 0.0,
        "ffn_dropout": 0.0,
    }
    embedding: str | Embedding = embedding_option("linear")
    n_blocks: int = depth(3)
    d_token: int | None = width(None)
    n_heads: int = width(8)
    ffn_factor: float = number(4 / 3, high=64)
    attention_dropout: float | None = rate(None)
    ffn_dropout: float | None = rate(None)
    residual_dropout: float = rate(0.0)
    prenorm: bool = flag(True)
    feature_biases: bool = flag(True)
    linformer_ratio: float | None = number(None, high=1, ends="(]")
    linformer_sharing: str | None = choice(None, "headwise", "key_value", "layerwise")

    def check(self) -> None:
        super().check()
        if self.linformer_sharing is not None and self.linformer_ratio is None:
            raise ValueError("linformer_sharing has no effect unless linformer_ratio is set.")
        if not self.feature_biases and not isinstance(self.resolved_embedding(), Linear | None):
            raise ValueError('feature_biases=False needs embedding="linear".')

    def sizes(self) -> tuple[int, float, float]:
        """The token width and the attention and feed-forward dropouts, defaults filled in."""
        d, attention, ffn = _DEFAULTS_BY_DEPTH[min(self.n_blocks, len(_DEFAULTS_BY_DEPTH)) - 1]
        return (
            self.d_token or d,
            attention if self.attention_dropout is None else self.attention_dropout,
            ffn if self.ffn_dropout is None else self.ffn_dropout,
        )

    def _build(self, n_numbers: int, cardinalities: list[int], d_out: int) -> NetworkModule:
        embedding, d_token = self.resolved_embedding(), self.sizes()[0]
        inputs = TokenInputs(n_numbers, cardinalities, embedding, d_token, self.feature_biases)
        return FTTransformerModule(self, inputs, d_out)


class ReGLU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        values, gates = x.chunk(2, -1)
        return values * gates.relu()


class Block(nn.Module):
    def __init__(self, config: FTTransformer, is_first: bool, compression: Compression) -> None:
        super().__init__()
        d, attention_dropout, ffn_dropout = config.sizes()
        d_hidden = scaled_width(d, config.ffn_factor)
        self.prenorm = config.prenorm
        # Normalising the raw tokens would erase the size of each number.
        self.attention_norm = nn.Identity() if is_first and config.prenorm else nn.LayerNorm(d)
        self.attention = Attention(
            d, config.n_heads, attention_dropout, config.n_heads > 1, compression
        )
        self.ffn_norm = nn.LayerNorm(d)
        self.ffn = nn.Sequential(
            nn.Linear(d, 2 * d_hidden), ReGLU(), Dropout(ffn_dropout), nn.Linear(d_hidden, d)
        )
        self.dropout = Dropout(config.residual_dropout)

    def attention_input(self, x: Tensor) -> Tensor:
        return self.attention_norm(x) if self.prenorm else x

    def forward(self, x: Tensor, cls_only: bool, projected: Tensor | None = None) -> Tensor:
        attended = self.dropout(self.attention(self.attention_input(x), cls_only, projected))
        x = (x[:, :1] if cls_only else x) + attended
        if self.prenorm:
            return x + self.dropout(self.ffn(self.ffn_norm(x)))
        x = self.attention_norm(x)
        return self.ffn_norm(x + self.dropout(self.ffn(x)))


def _compressions(config: FTTransformer, n_tokens: int, n_keys: int) -> list[Compression]:
    def new() -> nn.Linear:
        return nn.Linear(n_tokens, n_keys, bias=False)

    blocks = range(config.n_blocks)
    if config.linformer_ratio is None:
        return [None for _ in blocks]
    if config.linformer_sharing == "layerwise":
        shared = new()
        return [(shared, shared) for _ in blocks]
    if config.linformer_sharing == "key_value":
        return [(shared, shared) for shared in (new() for _ in blocks)]
    return [(new(), new()) for _ in blocks]


class FTTransformerModule(NetworkModule):
    """The module that `FTTransformer` builds. It gives (batch, d_out)."""

    def __init__(self, config: FTTransformer, inputs: TokenInputs, d_out: int) -> None:
        super().__init__()
        d, n_tokens = config.sizes()[0], 1 + inputs.n_tokens
        n_keys = scaled_width(n_tokens, config.linformer_ratio or 1)
        check_width("FT-Transformer", n_tokens, n_keys)
        self.floats_per_row = n_tokens * max(3 * d, config.n_heads * n_keys)
        self.is_compressed = config.linformer_ratio is not None
        self.inputs = inputs
        self.cls = uniform(d, fan=d)
        self.blocks = nn.ModuleList(
            Block(config, index == 0, compression)
            for index, compression in enumerate(_compressions(config, n_tokens, n_keys))
        )
        norm = nn.LayerNorm(d) if config.prenorm else nn.Identity()
        self.head = nn.Sequential(norm, nn.ReLU(), nn.Linear(d, d_out))

    def _tokens(self, x_num: Tensor | None, x_cat: Tensor | None) -> Tensor:
        tokens = self.inputs(x_num, x_cat)
        return torch.cat([self.cls.expand(tokens.shape[0], 1, -1), tokens], 1)

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        x = self._tokens(x_num, x_cat)
        projected = self._project_tokens(x, x_num) if self.training else None
        for block in self.blocks:
            # The head reads CLS alone, so the last block computes nothing else.
            x, projected = block(x, block is self.blocks[-1], projected), None
        return self.head(x[:, 0])

    def _project_tokens(self, tokens: Tensor, x_num: Tensor | None) -> Tensor | None:
        """The first block's queries, keys and values, if its tokens allow a shortcut.

        A number's token is x w + b, and nothing normalises it, so its projection is x (W w) + W b.
        That is two products for each column, in place of one for each cell.
        """
        numbers, first = self.inputs.numbers, self.blocks[0]
        if x_num is None or not isinstance(numbers, LinearModule) or len(self.blocks) == 1:
            return None
        assert isinstance(first, Block)
        qkv = first.attention.qkv
        biases = torch.zeros_like(numbers.weight) if numbers.bias is None else numbers.bias
        slopes = functional.linear(functional.pad(numbers.weight, (0, 0, 1, 0)), qkv.weight)
        intercepts = qkv(torch.cat([self.cls[None], biases]))
        projected = torch.addcmul(intercepts, functional.pad(x_num, (1, 0))[..., None], slopes)
        if not self.inputs.n_categories:
            return projected
        return torch.cat([projected, qkv(tokens[:, len(intercepts) :])], 1)

    def cls_attention(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        """(batch, n_features): CLS's attention to each feature, averaged over heads and blocks."""
        if self.is_compressed:
            raise ValueError(
                "Attention importances are undefined with linformer_ratio, which mixes the "
                "features' keys. Use sklearn.inspection.permutation_importance."
            )
        x, maps = self._tokens(x_num, x_cat), []
        for block in self.blocks:
            assert isinstance(block, Block)
            maps.append(block.attention.first_token_probabilities(block.attention_input(x)))
            x = block(x, cls_only=block is self.blocks[-1])
        return torch.cat(maps, 1).mean(1)[:, 1:]

    def undecayed_parameters(self) -> Iterator[nn.Parameter]:
        # As in the paper's text; its code does decay the gain of the head's normalisation.
        yield self.cls
        yield from self.inputs.parameters()
        yield from biases_and_norms(self)
