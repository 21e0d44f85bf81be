"""Multi-head self-attention over a row's tokens, for FT-Transformer and AutoInt."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabwise.neural.networks.layers import Dropout

# Pairs of query and key per head and row. Here attention alone costs each block of a default
# FT-Transformer over two billion operations per row and epoch.
MAX_PAIRS = 1024**2
# PyTorch's CPU softmax vectorises along its axis, 16 floats at a time, and crawls below that.
_VECTOR_LENGTH = 16
# Here attention is spelt out, so that it can use the cheaper dropout and softmax.
_UNFUSED_DEVICES = ("cpu",)


def check_width(network: str, n_tokens: int, n_keys: int) -> None:
    if n_tokens * n_keys > MAX_PAIRS:
        # 128 keys is what the paper kept of its widest table.
        ratio = min(128, MAX_PAIRS // n_tokens // 2) / n_tokens
        linformer = f"use FTTransformer(linformer_ratio={ratio:.2g}), " if ratio else ""
        raise ValueError(
            f"The table is too wide for {network}: attention would compare {n_tokens:,} tokens "
            f"with {n_keys:,} in every row, and the limit is {MAX_PAIRS:,} pairs. Drop columns, "
            f'{linformer}or choose network="resnet" or "mlp".'
        )


def biases_and_norms(module: nn.Module) -> Iterator[nn.Parameter]:
    for layer in module.modules():
        for name, parameter in layer.named_parameters(recurse=False):
            if name == "bias" or isinstance(layer, nn.LayerNorm):
                yield parameter


def _softmax(scores: Tensor) -> Tensor:
    if scores.shape[-1] < _VECTOR_LENGTH and scores.device.type == "cpu":
        return scores.movedim(-1, 0).softmax(0).movedim(0, -1).contiguous()
    return scores.softmax(-1)


class Attention(nn.Module):
    """`compression` is Linformer's pair of maps along the token axis, for keys and for values."""

    def __init__(
        self,
        d: int,
        n_heads: int,
        dropout: float,
        output_map: bool,
        compression: tuple[nn.Linear, nn.Linear] | None = None,
    ) -> None:
        super().__init__()
        if d % n_heads:
            raise ValueError(f"d_token ({d}) must be a multiple of n_heads ({n_heads}).")
        self.n_heads, self.d_head = n_heads, d // n_heads
        # The maps for queries, keys and values, stacked so that one product gives all three.
        self.qkv = nn.Linear(d, 3 * d)
        self.output = nn.Linear(d, d) if output_map else nn.Identity()
        for layer in (self.qkv, self.output):
            if isinstance(layer, nn.Linear):
                nn.init.zeros_(layer.bias)
        self.compression = nn.ModuleList(compression or ())
        self.dropout = Dropout(dropout)

    def forward(
        self, x: Tensor, first_only: bool = False, projected: Tensor | None = None
    ) -> Tensor:
        """(batch, n, d) to the same, or to (batch, 1, d) if only the first token is a query.

        `projected` is ``self.qkv(x)``, where the caller has a quicker way to it.
        """
        if first_only and not self.compression:
            return self.output(self._attend_from_first(x))
        queries, keys, values = self._split(self.qkv(x) if projected is None else projected)
        if first_only:
            queries = queries[:, :, :1]
        if x.device.type in _UNFUSED_DEVICES:
            mixed = self.dropout(self._probabilities(queries, keys)) @ values
        else:
            dropout = self.dropout.p if self.training else 0.0
            mixed = functional.scaled_dot_product_attention(queries, keys, values, None, dropout)
        return self.output(mixed.transpose(1, 2).flatten(2))

    def first_token_probabilities(self, x: Tensor) -> Tensor:
        """(batch, n_heads, n_keys): where the first token looks."""
        queries, keys, _ = self._split(self.qkv(x))
        return self._probabilities(queries[:, :, :1], keys)[:, :, 0]

    def _split(self, projected: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each (batch, n_heads, n, d_head)."""
        projected = projected.unflatten(-1, (3, self.n_heads, self.d_head))
        queries, keys, values = (part.transpose(1, 2) for part in projected.unbind(2))
        if self.compression:
            keys, values = self.compression[0](keys.mT).mT, self.compression[1](values.mT).mT
        return queries, keys.contiguous(), values

    def _probabilities(self, queries: Tensor, keys: Tensor) -> Tensor:
        return _softmax(queries @ keys.mT * self.d_head**-0.5)

    def _attend_from_first(self, x: Tensor) -> Tensor:
        """The same result as the general route, without forming any key or value.

        q . (W x) is (q W) . x, and a mixture of values is the value of the mixture, so both maps
        run once per row instead of once per token. The keys' bias cancels in the softmax.
        """
        heads = (3, self.n_heads, self.d_head)
        w_query, w_key, w_value = self.qkv.weight.unflatten(0, heads)
        b_query, _, b_value = self.qkv.bias.unflatten(0, heads)
        query = functional.linear(x[:, 0], w_query.flatten(0, 1), b_query.flatten())
        probe = torch.einsum("bhe,hed->bhd", query.unflatten(1, heads[1:]), w_key)
        probabilities = self.dropout(self._probabilities(probe, x))
        mixed = torch.einsum("bhd,hed->bhe", probabilities @ x, w_value)
        # After dropout the probabilities no longer add up to one.
        return (mixed + probabilities.sum(-1, keepdim=True) * b_value).flatten(1)[:, None]
