"""Relatives of softmax that give exact zeros: sparsemax and 1.5-entmax, along the last axis.

Both subtract a threshold and cut at zero. Sorting finds which entries stay positive. Given those,
the threshold has a closed form, through which autograd finds the exact gradient.
"""

import torch
from torch import Tensor


def _descending(z: Tensor) -> tuple[Tensor, Tensor]:
    ordered = z.detach().sort(-1, descending=True).values
    return ordered, torch.arange(1, z.shape[-1] + 1, device=z.device, dtype=z.dtype)


def _support(z: Tensor, ordered: Tensor, stays: Tensor) -> Tensor:
    """Ones where z is at least the smallest sorted entry that stays."""
    smallest = torch.where(stays, ordered, torch.inf).amin(-1, keepdim=True)
    return (z >= smallest).to(z.dtype)


def _shifted(z: Tensor) -> Tensor:
    z = z.to(torch.promote_types(z.dtype, torch.float32))
    return z - z.detach().amax(-1, keepdim=True)


def sparsemax(z: Tensor) -> Tensor:
    """The nearest probability vector (Martins and Astudillo, 2016)."""
    z = _shifted(z)
    ordered, sizes = _descending(z)
    support = _support(z, ordered, ordered.cumsum(-1) - sizes * ordered < 1)
    threshold = ((z * support).sum(-1, keepdim=True) - 1) / support.sum(-1, keepdim=True)
    return (z - threshold).relu()


def entmax(z: Tensor) -> Tensor:
    """max(z / 2 - threshold, 0) ** 2, adding up to one (Peters, Niculae and Martins, 2019)."""
    z = _shifted(z) / 2
    ordered, sizes = _descending(z)
    # The total if the threshold were at each entry: the entry stays if that is short of one.
    total = ordered.square().cumsum(-1) - 2 * ordered * ordered.cumsum(-1) + sizes * ordered**2
    support = _support(z, ordered, total < 1)
    size = support.sum(-1, keepdim=True)
    mean = (z * support).sum(-1, keepdim=True) / size
    spread = ((z - mean) * support).square().sum(-1, keepdim=True)
    return (z - mean + ((1 - spread) / size).sqrt()).relu().square()


def entmax_gate(t: Tensor) -> Tensor:
    """The first entry of entmax([t, 0]): a sigmoid that reaches 0 and 1 at t = -2 and 2."""
    t = torch.nn.functional.hardtanh(t, -2.0, 2.0)
    return 0.5 + t * (0.125 - t.square() / 64).sqrt()
