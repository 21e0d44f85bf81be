"""The networks' parts, against naive versions of their definitions."""

import itertools

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from torch import nn

from tabwise import networks
from tabwise.neural.networks.attention import Attention
from tabwise.neural.networks.embeddings import quantile_edges, tree_edges
from tabwise.neural.networks.layers import Dropout
from tabwise.neural.networks.node import TreeLayer
from tabwise.neural.networks.simplex import entmax, entmax_gate, sparsemax
from tabwise.neural.networks.tabnet import GhostBatchNorm
from tests.neural.samples import SMALL


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("p", [0.1, 0.446])
def test_dropout_drops_its_share_keeps_the_mean_and_follows_the_seed(dtype, p):
    layer, x = Dropout(p), torch.ones(1001, 999, dtype=dtype)
    torch.manual_seed(1)
    first, second = layer(x), layer(x)
    assert (first == 0).double().mean() == pytest.approx(p, abs=0.004)
    assert first.double().mean() == pytest.approx(1, abs=0.003)
    assert ((first == 0) & (second == 0)).double().mean() == pytest.approx(p * p, abs=0.004)
    torch.manual_seed(1)
    assert torch.equal(layer(x), first)
    assert torch.equal(layer.eval()(x), x)


@pytest.mark.parametrize(("function", "power"), [(sparsemax, 1), (entmax, 2)])
def test_sparse_softmaxes_match_a_root_search_and_have_exact_gradients(function, power):
    def shares(threshold, row):
        return np.maximum(row - threshold, 0) ** power

    z = torch.randn(30, 6, dtype=torch.float64) * torch.logspace(-2, 2, 30)[:, None]
    for row, result in zip(z.numpy() / power, function(z).numpy(), strict=True):
        root = brentq(lambda t, r: shares(t, r).sum() - 1, row.max() - 2, row.max(), args=(row,))
        np.testing.assert_allclose(result, shares(root, row), atol=1e-9)
    torch.testing.assert_close(function(torch.zeros(4)), torch.full((4,), 0.25))
    assert torch.autograd.gradcheck(function, z[10:18].requires_grad_())


def test_the_gate_is_entmax_of_two_entries():
    t = torch.linspace(-3, 3, 25)
    torch.testing.assert_close(entmax_gate(t), entmax(torch.stack([t, 0 * t], 1))[:, 0])


@pytest.mark.parametrize("depth", [2, 5])
def test_soft_trees_sum_their_leaves_by_path_weight(depth):
    layer, x = TreeLayer(4, n_trees=3, tree_depth=depth, d_tree=2), torch.randn(50, 4)
    with torch.no_grad():
        layer.initialize(x)
    t = (entmax(layer.selectors) @ x.T - layer.thresholds) / layer.log_temperatures.exp()
    assert t.abs().amax(-1).detach() == pytest.approx(1, abs=1e-5)
    gates = (t + (8 - t**2).sqrt()) ** 2 / 16
    levels = [*reversed(range(depth // 2)), *reversed(range(depth // 2, depth))]
    expected = torch.zeros(50, 3, 2)
    for leaf, turns in enumerate(itertools.product([0, 1], repeat=depth)):
        pairs = zip(levels, turns, strict=True)
        weight = torch.stack([(turn - gates[:, level]).abs() for level, turn in pairs]).prod(0)
        expected += weight.T[..., None] * layer.leaves[..., leaf]
    torch.testing.assert_close(layer(x), expected)


@pytest.mark.parametrize("n_tokens", [5, 20])
def test_attention_matches_pytorchs(n_tokens):
    ours, theirs = Attention(12, 3, 0.0, True), nn.MultiheadAttention(12, 3, batch_first=True)
    nn.init.normal_(ours.qkv.bias)
    theirs.in_proj_weight, theirs.in_proj_bias = ours.qkv.weight, ours.qkv.bias
    theirs.out_proj.load_state_dict(ours.output.state_dict())
    x = torch.randn(7, n_tokens, 12)
    expected, probabilities = theirs(x, x, x, average_attn_weights=False)
    torch.testing.assert_close(ours(x), expected)
    torch.testing.assert_close(ours(x, first_only=True), expected[:, :1])
    torch.testing.assert_close(ours.first_token_probabilities(x), probabilities[:, :, 0])


def test_the_shortcut_for_one_query_is_exact_under_dropout():
    class DropSecondKey(nn.Module):
        def forward(self, probabilities):
            return probabilities * torch.tensor([2.0, 0, 2, 2])

    attention, x = Attention(12, 3, 0.5, True), torch.randn(7, 4, 12)
    attention.dropout = DropSecondKey()
    nn.init.normal_(attention.qkv.bias)
    torch.testing.assert_close(attention(x, first_only=True), attention(x)[:, :1])


def test_postnorm_normalises_after_each_sublayer_and_not_in_the_head():
    config = networks.FTTransformer(n_blocks=2, d_token=16, prenorm=False, feature_biases=False)
    module, x_num = config.build(3).eval(), torch.randn(5, 3)
    x = torch.cat([module.cls.expand(5, 1, 16), x_num[..., None] * module.inputs.numbers.weight], 1)
    for block in module.blocks:
        x = nn.functional.layer_norm(x + block.attention(x), [16])
        x = nn.functional.layer_norm(x + block.ffn(x), [16])
    torch.testing.assert_close(module(x_num), module.head[2](x[:, 0].relu()))


@pytest.mark.parametrize(
    ("sharing", "n_maps"), [("headwise", 6), ("key_value", 3), ("layerwise", 1)]
)
def test_linformer_shares_its_maps(sharing, n_maps):
    config = networks.FTTransformer(d_token=8, linformer_ratio=0.25, linformer_sharing=sharing)
    assert sum(p.shape == (5, 20) for p in config.build(19).parameters()) == n_maps


def test_ghost_batch_norm_treats_each_part_alone():
    x = torch.randn(8, 3)
    expected = torch.cat([nn.BatchNorm1d(3)(part) for part in x.split(4)])
    torch.testing.assert_close(GhostBatchNorm(3, 4)(x), expected)


def test_bins_are_even_and_a_common_value_takes_only_one():
    assert np.diff(quantile_edges(np.arange(1001.0), 10)) == pytest.approx(100, abs=1)
    edges = quantile_edges(np.r_[np.zeros(9000), np.arange(1.0, 901)], 10)
    assert len(edges) >= 10
    assert np.diff(edges) == pytest.approx(100, abs=1)


def test_tree_bins_have_an_edge_where_the_target_jumps():
    x = np.arange(100.0)
    for y in (x > 36, 1.0 * (x > 36)):
        assert tree_edges(x, y, 4).tolist() == [0, 36.5, 99]


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("embedding", ["linear", "periodic", "piecewise_linear"])
@pytest.mark.parametrize(("n_numbers", "cardinalities"), [(3, []), (0, [2, 70]), (3, [70, 2])])
def test_every_module_takes_every_embedding_and_kind_of_column(
    name, embedding, n_numbers, cardinalities
):
    config = type(SMALL[name])(**SMALL[name].get_params() | {"embedding": embedding})
    module = config.build(n_numbers, cardinalities, d_out=2)
    x_num = torch.randn(9, 3) if n_numbers else None
    x_cat = torch.randint(-1, 2, (9, 2)) if cardinalities else None
    module.initialize(x_num, x_cat)
    outputs = module(x_num, x_cat)
    assert outputs.shape == ((9, 4, 2) if name == "tabm" else (9, 2))
    outputs.square().sum().backward()
    assert all(p.grad.isfinite().all() for p in module.parameters() if p.numel())


@pytest.mark.parametrize("name", ["ft_transformer", "autoint"])
def test_the_attention_route_of_accelerators_agrees_with_the_cpus(name, monkeypatch):
    attention, tokens = SMALL[name].build(3).eval().blocks[0].attention, 3 * torch.randn(9, 4, 16)
    expected = attention(tokens)
    monkeypatch.setattr("tabwise.neural.networks.attention._UNFUSED_DEVICES", ())
    monkeypatch.delattr(Attention, "_probabilities")
    torch.testing.assert_close(attention(tokens), expected)


def test_a_module_names_an_input_of_the_wrong_shape():
    module = networks.MLP().build(3, [2])
    with pytest.raises(ValueError, match=r"x_num must have the shape \(batch, 3\), not \(5, 1\)"):
        module(torch.zeros(5, 1), torch.zeros(5, 1, dtype=torch.int64))
    with pytest.raises(ValueError, match=r"x_cat must have the shape \(batch, 1\), not None"):
        module(torch.zeros(5, 3))


@pytest.mark.parametrize("cardinalities", [[], [3, 4]])
@pytest.mark.parametrize("options", [{}, {"feature_biases": False}, {"prenorm": False}])
def test_the_first_blocks_shortcut_in_training_changes_no_output_or_gradient(
    cardinalities, options
):
    config = networks.FTTransformer(d_token=16, attention_dropout=0, ffn_dropout=0, **options)
    module, results = config.build(3, cardinalities).double(), []
    x = torch.randn(7, 3).double(), torch.randint(3, (7, len(cardinalities)))
    for is_training in (True, False):
        outputs = module.train(is_training)(*x)
        used = [each for each in module.parameters() if each.numel()]
        results.append((outputs, *torch.autograd.grad(outputs.square().sum(), used)))
    torch.testing.assert_close(*results)
