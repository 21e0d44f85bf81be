"""From rows and settings to a model, and the training that is ready to run on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from tabwise.neural.devices import seed_iteration
from tabwise.neural.model import Model
from tabwise.neural.networks.constant import ConstantModule
from tabwise.neural.preprocessing import Preprocessor, dense
from tabwise.neural.settings import Settings
from tabwise.neural.tasks import Regression, Task
from tabwise.neural.training.checkpoint import digest
from tabwise.neural.training.datasets import Dataset
from tabwise.neural.training.forecasting import prepare_forecast
from tabwise.neural.training.iterations import Iteration, iteration_for
from tabwise.neural.training.loop import Scorer
from tabwise.neural.training.optimizer import Optimizer, Rows
from tabwise.neural.training.text_scores import learn_text_maps
from tabwise.table import Schema

# What may change between a killed fit and its resumption.
_FREE_ON_RESUME = (
    "checkpoint",
    "device",
    "n_jobs",
    "time_limit",
    "verbose",
    "threshold",
    "calibration",
)
# Their effect shows in the rows that are hashed. Older checkpoints do not have them.
_SEEN_IN_ROWS = ("text_features", "time_column")
# The checkpoint names it apart from the digest, which older ones thus share.
_NAMED_APART = ("preset",)


@dataclass(frozen=True)
class Start:
    """An untrained model, and the iteration that trains it."""

    model: Model
    iteration: Iteration


def start(
    train: Dataset, schema: Schema, task: Task, settings: Settings, deadline: float
) -> Start | None:
    """None if there is nothing to learn, because the target or every column is constant."""
    table, trend = dense(train.table), None
    preprocessor = Preprocessor.learn(table, schema, settings.preprocessing)
    if (train.y == train.y[0]).all():
        return None
    if settings.time_column is not None:
        column = schema.position(settings.time_column, "time_column")
        preprocessor, trend = prepare_forecast(train, schema, task, preprocessor, column)
    if trend is not None:
        train = replace(train, y=train.y - trend(table).reshape(train.y.shape))
        task = Regression.learn(train.y)
    numbers, codes = preprocessor.transform(table)
    if schema.vocabularies:
        texts, scores = learn_text_maps(
            train, (numbers, codes), schema, task, settings.seed, deadline
        )
        preprocessor, numbers = replace(preprocessor, texts=texts), np.hstack([numbers, *scores])
    if not preprocessor.sources:
        return None
    x_num, x_cat = torch.from_numpy(numbers), torch.from_numpy(codes)
    weights = torch.tensor(train.relative_weights(), dtype=torch.float32)
    rows = Rows(x_num, x_cat, task.targets(train.y), weights)
    seed_iteration(settings.seed, 0, settings.device)
    model = replace(Model.new(settings.network, preprocessor, task), trend=trend)
    model.module.initialize(rows.x_num, rows.x_cat, rows.targets)
    optimizer = Optimizer(
        network=settings.network,
        module=model.module.to(settings.device),
        rows=rows,
        device=settings.device,
        batch_size=settings.batch_size_for(len(train.y)),
        learning_rate=settings.learning_rate,
        weight_decay=settings.weight_decay,
        bfloat16=settings.bfloat16,
    )
    n_epochs = settings.max_iterations(stops_early=False)
    return Start(model, iteration_for(optimizer, task, n_epochs, settings.averages_weights))


def constant_model(data: Dataset, task: Task) -> Model:
    module = ConstantModule(task.d_out).float()
    best = task.best_constant(task.targets(data.y), torch.from_numpy(data.relative_weights()))
    module.value.data.copy_(best)
    return Model(None, Preprocessor([], [], []), task, module)


def fit_digest(parameters: dict[str, Any], iteration: Iteration, scorer: Scorer) -> str:
    def arrays() -> Iterator[np.ndarray]:
        yield from (part.numpy() for part in iteration.optimizer.rows)
        for name, data in scorer.sets.items():
            yield from (*scorer.inputs[name], data.y, data.relative_weights())

    left_out = _FREE_ON_RESUME + _SEEN_IN_ROWS + _NAMED_APART
    fixed = {name: value for name, value in parameters.items() if name not in left_out}
    return digest(fixed, arrays())
