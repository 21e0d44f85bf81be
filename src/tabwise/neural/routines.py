"""What one iteration of training does: an epoch, or for GrowNet a stage of several epochs."""

import torch
from torch import Tensor

from tabwise.neural.epochs import Loop, Rows
from tabwise.neural.networks import GrowNet, GrowNetModule
from tabwise.neural.tasks import Task, with_members

# GrowNet's schedule, as published.
_STAGES_PER_HALVING = 15
_CORRECTIVE_RATE = 1 / 3


class Routine:
    unit: str

    def __init__(self, loop: Loop, task: Task) -> None:
        self.loop, self.task = loop, task

    def loss(self, rows: Rows) -> Tensor:
        outputs, penalty = self.loop.module.forward_with_penalty(rows.x_num, rows.x_cat)
        return self.task.losses(with_members(outputs).float(), rows.targets) + penalty

    def run(self, iteration: int, deadline: float) -> float:
        """Do iteration 1, 2, ... and give its mean training loss."""
        raise NotImplementedError

    def state(self) -> dict[str, Tensor]:
        """What the next iteration needs, apart from the module."""
        return {}

    def restore(self, state: dict[str, Tensor]) -> None:
        """The inverse of `state`."""


class Epochs(Routine):
    unit = "epoch"

    def __init__(self, loop: Loop, task: Task) -> None:
        super().__init__(loop, task)
        self.optimizer = loop.optimizer(loop.module.parameters())

    def run(self, iteration: int, deadline: float) -> float:
        done = (iteration - 1) * self.loop.n_batches
        factor = self.loop.network.learning_rate_factor
        self.loop.module.train()
        return self.loop.run_epoch(self.loss, self.optimizer, lambda i: factor(done + i), deadline)

    def state(self) -> dict[str, Tensor]:
        moments = self.optimizer.state_dict()["state"]
        return {f"{i}.{name}": value for i in moments for name, value in moments[i].items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            index, name = key.split(".")
            moments.setdefault(int(index), {})[name] = value
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})


class Stages(Routine):
    """Fit one more stage to the Newton step of those before it, then correct them all together.

    Departure from the paper: more than two classes work too, through the Hessian's diagonal.
    """

    unit = "stage"

    def __init__(self, loop: Loop, task: Task) -> None:
        super().__init__(loop, task)
        assert isinstance(loop.network, GrowNet)
        assert isinstance(loop.module, GrowNetModule)
        self.config, self.module = loop.network, loop.module
        self.module.baseline.copy_(task.best_constant(loop.rows.targets, loop.rows.weights))

    def run(self, iteration: int, deadline: float) -> float:
        loop, module = self.loop, self.module
        factor = 0.5 ** (iteration // _STAGES_PER_HALVING)
        module.n_active.fill_(iteration)
        module.eval()
        newest = module.stages[iteration - 1].train()
        shared = module.inputs.parameters() if iteration == 1 else ()
        optimizer = loop.optimizer([*newest.parameters(), *shared], factor)
        for _ in range(self.config.stage_epochs):
            loss = loop.run_epoch(self._newton_loss, optimizer, lambda _: factor, deadline)
        module.train()
        optimizer = loop.optimizer(module.parameters(), factor)
        for _ in range(self.config.corrective_epochs if iteration > 1 else 0):
            loss = loop.run_epoch(
                self.loss, optimizer, lambda _: factor * _CORRECTIVE_RATE, deadline
            )
        return loss

    def _newton_loss(self, rows: Rows) -> Tensor:
        module, n_earlier = self.module, int(self.module.n_active) - 1
        # Earlier stages rely on the embeddings, so only the first stage may move them alone.
        with torch.set_grad_enabled(n_earlier == 0):
            x = module.inputs(rows.x_num, rows.x_cat)
        with torch.no_grad():
            earlier, hidden = module.run_stages(x, n_earlier)
            gradient, hessian = self.task.derivatives(earlier.float(), rows.targets)
        step = module.boost_rate * module.stages[n_earlier](x, hidden)[0].float()
        # hessian * (step + gradient / hessian) ** 2, less a constant: nothing divides by zero.
        return (step * (hessian * step + 2 * gradient)).mean(1)


def routine_for(loop: Loop, task: Task) -> Routine:
    return (Stages if isinstance(loop.network, GrowNet) else Epochs)(loop, task)
