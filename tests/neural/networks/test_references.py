"""Given the same weights, our modules give the outputs and gradients of the authors' packages."""

import re

import numpy as np
import pytest
import rtdl_num_embeddings as embeddings
import rtdl_revisiting_models as rtdl
import tabm
import torch

from tabwise import networks

CARDINALITIES = [3, 5]


@pytest.fixture
def x():
    return torch.randn(40, 4), torch.stack([torch.randint(n, (40,)) for n in CARDINALITIES], 1)


def disturbed_state(reference):
    """Weights that start at 0 or 1 would hide a mistake in their use."""
    with torch.no_grad():
        for parameter in reference.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return reference.state_dict()


def renamed(state, rules):
    for pattern, replacement in rules.items():
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return state


def assert_same(ours, state, reference, x_num, *x_cat):
    missing, unexpected = ours.load_state_dict(state, strict=False)
    assert not unexpected
    assert all(ours.state_dict()[key].numel() == 0 or ".numbers." in key for key in missing)
    results = []
    for module in (ours.double(), reference.double()):  # Float32 gradients vary with the CPU.
        given = x_num.double().requires_grad_()
        outputs = module(given, *x_cat)
        results.append((outputs, *torch.autograd.grad(outputs.square().sum(), given)))
    torch.testing.assert_close(results[0], results[1], rtol=1e-4, atol=1e-5)


def test_mlp(x):
    reference = rtdl.MLP(d_in=4, d_out=3, n_blocks=2, d_block=16, dropout=0.1).eval()
    state = renamed(disturbed_state(reference), {"linear": "0", "output": "head"})
    assert_same(
        networks.MLP(n_blocks=2, d_block=16).build(4, d_out=3).eval(), state, reference, x[0]
    )


@pytest.mark.parametrize("training", [False, True])
def test_resnet(x, training):
    reference = rtdl.ResNet(
        d_in=4, d_out=3, n_blocks=2, d_block=16, d_hidden_multiplier=1.5, dropout1=0, dropout2=0
    )
    reference(x[0] + 1)
    rules = {
        "input_": "",
        "output": "head",
        "normalization": "0",
        "linear1": "1",
        "linear2": "4",
        "linear": "2",
    }
    state = renamed(disturbed_state(reference), rules)
    config = networks.ResNet(n_blocks=2, d_block=16, hidden_factor=1.5, hidden_dropout=0)
    assert_same(config.build(4, d_out=3).train(training), state, reference.train(training), x[0])


def transformer_state(reference, n_blocks):
    rules = {
        r"backbone\.": "",
        "cls_embedding.weight": "cls",
        "cont_embeddings": "inputs.numbers",
        "cat_embeddings.bias": "inputs.category_bias",
        "output.normalization": "head.0",
        "output.linear": "head.2",
        "normalization": "norm",
        "linear1": "0",
        "linear2": "3",
        "W_out": "output",
        "key_compression": "compression.0",
        "value_compression": "compression.1",
    }
    state = renamed(disturbed_state(reference), rules)
    tables = [state.pop(f"cat_embeddings.embeddings.{j}.weight") for j in range(2)]
    state["inputs.categories.weight"] = torch.cat(tables)
    for block in range(n_blocks):
        at = f"blocks.{block}.attention"
        for kind in ("weight", "bias"):
            state[f"{at}.qkv.{kind}"] = torch.cat([state.pop(f"{at}.W_{m}.{kind}") for m in "qkv"])
        if f"{at}.compression.0.weight" in state:
            state.setdefault(f"{at}.compression.1.weight", state[f"{at}.compression.0.weight"])
    return state


@pytest.mark.parametrize(
    ("n_blocks", "n_heads", "sharing"),
    [(3, 8, None), (1, 8, None), (2, 1, None), (2, 8, "headwise"), (2, 8, "key_value")],
)
def test_ft_transformer(x, n_blocks, n_heads, sharing):
    options = rtdl.FTTransformer.get_default_kwargs(n_blocks) | {"attention_n_heads": n_heads}
    config = networks.FTTransformer(n_blocks=n_blocks, n_heads=n_heads)
    if sharing:
        options["linformer_kv_compression_ratio"] = 0.5
        options["linformer_kv_compression_sharing"] = sharing.replace("_", "-")
        config.set_params(linformer_ratio=0.5, linformer_sharing=sharing)
    reference = rtdl.FTTransformer(
        n_cont_features=4, cat_cardinalities=CARDINALITIES, d_out=3, **options
    )
    ours = config.build(4, CARDINALITIES, 3)
    state = transformer_state(reference, n_blocks)
    assert_same(ours.double().eval(), state, reference.double().eval(), x[0].double(), x[1])


def test_ft_transformer_has_the_published_size_and_exempts_the_same_weights_from_decay():
    ours = networks.FTTransformer().build(8)
    assert sum(p.numel() for p in ours.parameters()) == 894_913
    ours = networks.FTTransformer().build(4, CARDINALITIES)
    reference = rtdl.FTTransformer(
        n_cont_features=4,
        cat_cardinalities=CARDINALITIES,
        d_out=1,
        **rtdl.FTTransformer.get_default_kwargs(),
    )
    groups = [g for g in reference.make_parameter_groups() if g.get("weight_decay") == 0]
    exempt = sum(p.numel() for p in groups[0]["params"])
    # The reference decays the 192 gains of the head's normalisation, against its paper.
    assert sum(p.numel() for p in set(ours.undecayed_parameters())) == exempt + 192


@pytest.mark.parametrize("is_embedded", [False, True])
def test_tabm(x, is_embedded):
    # Bins of unequal number, and inputs beyond their ends.
    bins = [torch.linspace(-1, 1 + j, n + 1) for j, n in enumerate([48, 7, 2, 3])]
    embedding = embeddings.PiecewiseLinearEmbeddings(bins, 16, activation=False, version="B")
    reference = tabm.TabM.make(
        n_num_features=4,
        cat_cardinalities=CARDINALITIES,
        d_out=3,
        num_embeddings=embedding if is_embedded else None,
    )
    rules = {
        r"backbone\.(blocks\.\d)\.0": r"\1",
        r"blocks\.0\.r": "input_scale",
        r"output\.": "head_",
        "num_module.linear0": "inputs.numbers.linear",
    }
    state = renamed(disturbed_state(reference), rules)
    for key in state:
        if re.fullmatch(r"input_scale|head_bias|blocks\.\d\.(r|s|bias)", key):
            state[key] = state[key][:, None]
    config = networks.TabM() if is_embedded else networks.TabM(embedding="none")
    ours = config.build(4, CARDINALITIES, 3)
    if is_embedded:
        # The reference keeps each feature's last bin in the last place; we pad after it.
        weight = state["num_module.linear.weight"].clone()
        for j, edges in enumerate(bins):
            ours.inputs.numbers.set_edges(j, edges.numpy().astype(np.float64))
            weight[j, len(edges) - 2] = weight[j, -1]
        state = {key: value for key, value in state.items() if not key.startswith("num_module")}
        state["inputs.numbers.weight"] = weight
    assert_same(ours.eval(), state, reference.eval(), *x)


@pytest.mark.parametrize("lite", [False, True])
def test_periodic_embeddings(x, lite):
    reference = embeddings.PeriodicEmbeddings(4, frequency_init_scale=1.0, lite=lite)
    state = renamed(reference.state_dict(), {"periodic.weight": "frequencies", r"linear\.": ""})
    if lite:
        state |= {"weight": state["weight"].T[None], "bias": state["bias"][None]}
    assert_same(networks.Periodic(lite=lite).build(4, 24), state, reference, x[0])
