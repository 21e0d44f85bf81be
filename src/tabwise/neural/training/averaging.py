"""The mean of a network's weights over its recent updates.

At a constant learning rate the weights wander around a minimum, and their mean lies closer to it.
So it gives after every epoch what a decaying rate gives only at its end, and a fit can stop at any
time. The mean is the polynomial-decay average of Shamir and Zhang (2013), whose span grows with the
number of updates and so needs no setting for the size of the table.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn

# Update t counts in proportion to t ** 8, so the last fifth of the updates has 87% of the weight.
_POWER = 8


class WeightAverage:
    """Between epochs the module holds the mean, and `other` the weights that training goes on from.

    Within an epoch the two have changed places. Batch normalisation's statistics are averaged too.
    """

    def __init__(self, module: nn.Module) -> None:
        state = module.state_dict()
        self._own = {name: value for name, value in state.items() if value.is_floating_point()}
        self.other: dict[str, Tensor] = {name: value.clone() for name, value in self._own.items()}

    @contextmanager
    def training(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def add(self, n_earlier_updates: int) -> None:
        share = (_POWER + 1) / (n_earlier_updates + _POWER + 1)
        for name, value in self._own.items():
            self.other[name].lerp_(value, share)

    def _swap(self) -> None:
        for name, value in self._own.items():
            held, self.other[name] = self.other[name], value.clone()
            value.copy_(held)
