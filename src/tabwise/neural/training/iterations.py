"""What one iteration of training does: an epoch, or for GrowNet a stage of several epochs."""

import torch
from torch import Tensor

from tabwise.neural.networks import GrowNet, GrowNetModule
from tabwise.neural.tasks import Task, with_members
from tabwise.neural.training.averaging import WeightAverage
from tabwise.neural.training.optimizer import Optimizer, Rows

# GrowNet's schedule, as published.
_STAGES_PER_HALVING = 15
_CORRECTIVE_RATE = 1 / 3


class Iteration:
    unit: str

    def __init__(self, optimizer: Optimizer, task: Task) -> None:
        self.optimizer, self.task = optimizer, task

    def loss(self, rows: Rows) -> Tensor:
        outputs, penalty = self.optimizer.module.forward_with_penalty(rows.x_num, rows.x_cat)
        return self.task.losses(with_members(outputs).float(), rows.targets) + penalty

    def run(self, number: int, deadline: float) -> float:
        """Do iteration 1, 2, ... and give its mean training loss."""
        raise NotImplementedError

    def state(self) -> dict[str, Tensor]:
        """What the next iteration needs, apart from the module."""
        return {}

    def restore(self, state: dict[str, Tensor]) -> None:
        """The inverse of `state`."""


class Epoch(Iteration):
    """One pass over the rows. A network with a schedule spreads it over `n_epochs`."""

    unit = "epoch"

    def __init__(self, optimizer: Optimizer, task: Task, n_epochs: int) -> None:
        super().__init__(optimizer, task)
        self.n_steps = n_epochs * optimizer.n_batches
        self.adamw = optimizer.new_adamw(optimizer.module.parameters())

    def run(self, number: int, deadline: float) -> float:
        done = (number - 1) * self.optimizer.n_batches
        self.optimizer.module.train()
        return self.optimizer.run_epoch(
            self.loss, self.adamw, lambda step: self._follow_schedule(done + step), deadline
        )

    def _follow_schedule(self, step: int) -> float:
        """Set the regularisation for this update, and give its share of the learning rate."""
        network, module = self.optimizer.network, self.optimizer.module
        rate, regularization = network.schedule(step, self.n_steps)
        module.scale_dropout(regularization)
        for group in self.adamw.param_groups:
            group["weight_decay"] = group["full_decay"] * regularization
        return rate

    def state(self) -> dict[str, Tensor]:
        moments = self.adamw.state_dict()["state"]
        return {f"{i}.{name}": value for i in moments for name, value in moments[i].items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            index, name = key.split(".")
            moments.setdefault(int(index), {})[name] = value
        self.adamw.load_state_dict({**self.adamw.state_dict(), "state": moments})


class AveragedEpoch(Epoch):
    """One pass with no schedule that has an end. It leaves the mean of the recent weights."""

    _PREFIX = "unaveraged/"

    def __init__(self, optimizer: Optimizer, task: Task) -> None:
        super().__init__(optimizer, task, n_epochs=0)
        self.average = WeightAverage(optimizer.module)

    def run(self, number: int, deadline: float) -> float:
        optimizer, done = self.optimizer, (number - 1) * self.optimizer.n_batches
        optimizer.module.train()
        with self.average.training():
            return optimizer.run_epoch(
                self.loss,
                self.adamw,
                lambda step: optimizer.network.learning_rate_factor(done + step),
                deadline,
                after_step=lambda step: self.average.add(done + step),
            )

    def state(self) -> dict[str, Tensor]:
        own = {self._PREFIX + name: value for name, value in self.average.other.items()}
        return super().state() | own

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, value in self.average.other.items():
            value.copy_(state.pop(self._PREFIX + name))
        super().restore(state)


class Stage(Iteration):
    """Fit one more stage to the Newton step of those before it, then correct them all together.

    Departure from the paper: more than two classes work too, through the Hessian's diagonal.
    """

    unit = "stage"

    def __init__(self, optimizer: Optimizer, task: Task) -> None:
        super().__init__(optimizer, task)
        assert isinstance(optimizer.network, GrowNet)
        assert isinstance(optimizer.module, GrowNetModule)
        self.config, self.module = optimizer.network, optimizer.module
        self.module.baseline.copy_(
            task.best_constant(optimizer.rows.targets, optimizer.rows.weights)
        )

    def run(self, number: int, deadline: float) -> float:
        optimizer, module = self.optimizer, self.module
        factor = 0.5 ** (number // _STAGES_PER_HALVING)
        module.n_active.fill_(number)
        module.eval()
        newest = module.stages[number - 1].train()
        shared = module.inputs.parameters() if number == 1 else ()
        adamw = optimizer.new_adamw([*newest.parameters(), *shared], factor)
        for _ in range(self.config.stage_epochs):
            loss = optimizer.run_epoch(self._newton_loss, adamw, lambda _: factor, deadline)
        module.train()
        adamw = optimizer.new_adamw(module.parameters(), factor)
        for _ in range(self.config.corrective_epochs if number > 1 else 0):
            loss = optimizer.run_epoch(
                self.loss, adamw, lambda _: factor * _CORRECTIVE_RATE, deadline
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


def iteration_for(optimizer: Optimizer, task: Task, n_epochs: int, averages: bool) -> Iteration:
    if isinstance(optimizer.network, GrowNet):
        return Stage(optimizer, task)
    return AveragedEpoch(optimizer, task) if averages else Epoch(optimizer, task, n_epochs)
