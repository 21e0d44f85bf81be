"""After training, learn what a network should read for a level that it has never seen.

No training row has such a level, so nothing ties the zero vector to a sensible prediction: it can
land beyond every known level. Here some known levels are hidden and only their stand-ins are
trained, which brings the prediction to about the mean over the levels, given the other columns.
The rest of the network is frozen, so rows with known levels are predicted exactly as before.
"""

import time
from dataclasses import replace

import torch
from torch import nn

from tabwise.neural.devices import seed_iteration
from tabwise.neural.networks.inputs import Inputs
from tabwise.neural.preprocessing import UNKNOWN
from tabwise.neural.training.iterations import Iteration
from tabwise.neural.training.optimizer import Rows

# Together, about the work of one epoch on a table of 3,000 rows.
_N_STEPS, _BATCH_SIZE = 32, 96
_LEARNING_RATE = 0.04
# Between two levels a network can be a step. With its usual long memory, Adam would be carried past
# the step by momentum, and then barely move on the flat beyond it.
_BETAS = (0.3, 0.3)
# One level in each row is hidden on average, but enough that every column has some in each batch.
_LEAST_HIDDEN_SHARE = 1 / 8


def learn_unknown_levels(iteration: Iteration, seed: int, deadline: float) -> None:
    """Past the deadline, the stand-ins are left where they start."""
    trained = iteration.optimizer
    module, n_categories = trained.module.eval(), trained.rows.x_cat.shape[1]
    seed_iteration(seed, 0, trained.device)
    drawn = torch.randint(len(trained.rows.targets), (_N_STEPS * _BATCH_SIZE,))
    rows = trained.rows.take(drawn, torch.device("cpu"))
    stand_ins = _start_at_mean(module.inputs, rows.take(torch.arange(_BATCH_SIZE), trained.device))
    if time.monotonic() >= deadline:
        return
    share = max(1 / n_categories, _LEAST_HIDDEN_SHARE)
    rows.x_cat[torch.rand(rows.x_cat.shape) < share] = UNKNOWN
    optimizer = replace(
        trained, rows=rows, batch_size=_BATCH_SIZE, learning_rate=_LEARNING_RATE, weight_decay=0.0
    )
    module.requires_grad_(False)
    stand_ins.requires_grad_()
    adamw = optimizer.new_adamw([stand_ins])
    adamw.param_groups[0]["betas"] = _BETAS
    with torch.enable_grad():
        optimizer.run_epoch(iteration.loss, adamw, lambda step: 1 - step / _N_STEPS, deadline)
    stand_ins.data.nan_to_num_(0, 0, 0)  # A network that has diverged gives no gradients.
    module.requires_grad_(True)


@torch.no_grad()
def _start_at_mean(inputs: Inputs, rows: Rows) -> nn.Parameter:
    """Add the stand-ins, each at the mean of what the first layer gives for its column."""
    stand_ins = inputs.add_unknown_levels()
    all_unknown = torch.full_like(rows.x_cat, UNKNOWN)
    shifts = inputs(rows.x_num, rows.x_cat) - inputs(rows.x_num, all_unknown)
    stand_ins.copy_(shifts.mean(0)[-len(stand_ins) :])
    return stand_ins
