"""The parameters that the classifier and the regressor share, and the steps of their fit."""

import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from tabwise.callbacks import Callback, Step
from tabwise.estimator.published import at_published_sizes
from tabwise.neural.devices import private_random_state, threads
from tabwise.neural.networks import Network
from tabwise.neural.serving import NetworkModel
from tabwise.neural.settings import Settings, named_network
from tabwise.neural.tasks import Task
from tabwise.neural.training import initialization, refit
from tabwise.neural.training.checkpoint import Checkpoint, predates_presets
from tabwise.neural.training.datasets import Dataset, check_size, split
from tabwise.neural.training.history import History, Scores
from tabwise.neural.training.loop import Scorer, TrainingLoop
from tabwise.neural.training.reliance import check_reliance_on_dates
from tabwise.support.types import (
    Columns,
    EvalSet,
    Splitter,
    StrPath,
    TableLike,
    TargetLike,
    VectorLike,
)
from tabwise.table import Encoded, Schema, SparseTable, Table
from tabwise.table.alignment import warn_if_misaligned
from tabwise.table.targets import check_weights
from tabwise.validation.drift import TrainingSummary
from tabwise.validation.folds import is_splitter
from tabwise.validation.leaks import warn_of_leaks
from tabwise.validation.metrics import Metric, MetricLike
from tabwise.validation.splits import eval_pairs, per_eval_set
from tabwise.validation.times import read_times


class NeuralEstimator(NetworkModel):
    """What the classifier and the regressor share. They describe the parameters."""

    # For pickles that are older than these parameters.
    preset: str = "auto"
    text_features: Columns | Literal[False] | None = None
    time_column: str | int | None = None

    def __init__(
        self,
        network: str | Network = "tabm",
        *,
        preset: str = "auto",
        preprocessing: str = "quantile",
        categorical_features: Columns | None = None,
        text_features: Columns | Literal[False] | None = None,
        time_column: str | int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        max_epochs: int | None = None,
        patience: int | None = None,
        time_limit: float | None = None,
        validation: float | Splitter | None = None,
        eval_metric: MetricLike | Sequence[MetricLike] | None = None,
        checkpoint: StrPath | None = None,
        device: str = "auto",
        mixed_precision: bool | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: int | None = None,
    ) -> None:
        self.network = network
        self.preset = preset
        self.preprocessing = preprocessing
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.time_column = time_column
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.time_limit = time_limit
        self.validation = validation
        self.eval_metric = eval_metric
        self.checkpoint = checkpoint
        self.device = device
        self.mixed_precision = mixed_precision
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: VectorLike | None = None,
        *,
        groups: VectorLike | None = None,
        eval_set: EvalSet | None = None,
        eval_sample_weight: VectorLike | Sequence[VectorLike | None] | None = None,
        callbacks: Sequence[Callback] | None = None,
    ) -> Self:
        """Train on a raw table. A fit that fails or is interrupted leaves the estimator as it was.

        Parameters
        ----------
        X : table
            Numbers, categories, dates and text, with or without gaps.
        y : vector or table
            Labels or numbers. A regressor takes several columns too.
        sample_weight : vector, optional
            Scales each row's loss. A row of weight zero is the same as no row.
        groups : vector, optional
            Ids. The rows of a group are either all trained on or all held out.
        eval_set : (X, y) or list of (X, y), optional
            Rows to score after each epoch, which are never trained on. The first pair decides when
            to stop, unless `validation` is set.
        eval_sample_weight : vector or list of vectors, optional
            Weights for each pair of `eval_set`.
        callbacks : list of callable, optional
            Each is given a `tabwise.callbacks.Step` after each epoch, and returns True to stop.

        Returns
        -------
        self

        Examples
        --------
        >>> import tabwise as tw
        >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]
        >>> model = tw.NeuralRegressor("mlp", max_epochs=2).fit(X, y, eval_set=([[1.5]], [4.0]))
        >>> len(model.evals_result_["eval_0"]["rmse"])
        2
        """
        started = time.monotonic()
        settings = Settings.of(self, resumes_paper=predates_presets(self.checkpoint))
        callbacks = _check_callbacks(callbacks)
        warn_if_misaligned(X, y=y, sample_weight=sample_weight, groups=groups)
        before = dict(vars(self))
        try:
            schema, table = Schema.learn(X, self.categorical_features, self.text_features)
            check_size(table)
            self._set_schema(schema)
            self._summary = TrainingSummary.learn(schema, table)
            data = self._learn_target(table, y, check_weights(sample_weight, table.n_rows))
            sets = self._read_eval_sets(eval_set, eval_sample_weight, data)
            # A study that fits many models on one encoded table warns once for them all.
            if is_users_table := not isinstance(X, Encoded):
                warn_of_leaks(self.schema_, table, data.y, self.time_column)
            with threads(self.n_jobs), private_random_state(settings.device):
                deadline = started + settings.time_limit
                holdout = self._fit(data, sets, groups, settings, deadline, callbacks)
                is_at_random = self.time_column is None and not is_splitter(settings.validation)
                if holdout is not None and is_at_random and is_users_table:
                    check_reliance_on_dates(self._model, schema, holdout)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit(
        self,
        data: Dataset,
        sets: dict[str, Dataset],
        groups: VectorLike | None,
        settings: Settings,
        deadline: float,
        callbacks: list[Callback],
    ) -> Dataset | None:
        """Train, and give the rows that were held out of `data`, if any."""
        times = read_times(self.schema_, data.table, self.time_column)
        will_refit = not sets and groups is None and refit.is_worth_it(data, settings)
        train, holdout = split(
            data,
            replace(settings, validation=refit.HOLDOUT_BEFORE_REFIT) if will_refit else settings,
            has_eval_set=bool(sets),
            needs_holdout=self._needs_held_out_rows,
            groups=groups,
            times=times,
        )
        self._check_holdout(has_rows=bool(sets) or holdout is not None)
        task = self._learn_task(train.y)
        metrics = settings.metrics_for(task)
        _check_targets(metrics, sets | ({} if holdout is None else {"y": data}))
        start = initialization.start(train, self.schema_, task, settings, deadline)
        if holdout is not None and (start is not None or self._needs_held_out_rows):
            sets = {"validation": holdout, **sets}
        if start is None:
            self._fit_constant(train if "validation" in sets else data, sets, settings)
            return None
        self._model = start.model
        scorer = Scorer(start.model, sets, metrics)
        checkpoint = None
        if settings.checkpoint is not None:
            meant = at_published_sizes(self) if settings.resumes_paper else self
            preset = None if settings.resumes_paper else settings.preset
            parameters = meant.get_params(deep=False)
            digest = initialization.fit_digest(parameters, start.iteration, scorer)
            checkpoint = Checkpoint(settings.checkpoint, digest, preset)

        wishes: list[object] = []  # The callbacks' last answers.

        def on_iteration(history: History, scores: Scores) -> bool:
            self._publish(history)
            step = Step(self, history.n_iterations, scores)
            wishes[:] = [callback(step) for callback in callbacks]
            return any(wishes)

        n_held = next((len(each.y) for each in sets.values()), 0)
        stopping = settings.stopping_for(n_held, start.iteration.optimizer.n_batches, task)
        history = TrainingLoop(
            iteration=start.iteration,
            scorer=scorer,
            max_iterations=settings.max_iterations(stops_early=stopping.patience > 0),
            stopping=stopping,
            deadline=deadline,
            seed=settings.seed,
            checkpoint=checkpoint,
            on_iteration=on_iteration,
            verbose=settings.verbose,
        ).run()
        self._publish(history)
        self._explain_unused_metric(metrics[0].name, has_scores=bool(sets))
        self._use_holdout(_first_weighted(sets), train)
        if will_refit and not any(wishes) and time.monotonic() < deadline:
            whole = refit.on_all_rows(data, self.schema_, task, settings, history.best, deadline)
            self._model = whole or start.model
        return holdout

    def _fit_constant(self, data: Dataset, sets: dict[str, Dataset], settings: Settings) -> None:
        data = data.take(data.weighted_rows())
        self._model = initialization.constant_model(data, self._learn_task(data.y))
        scorer = Scorer(self._model, sets, settings.metrics_for(self._model.task))
        history = History(best=1)
        history.record(0.0, scorer() or {})
        self._publish(history)
        self._use_holdout(_first_weighted(sets), data)

    def _explain_unused_metric(self, name: str, has_scores: bool) -> None:
        if self.eval_metric is not None and not has_scores:
            warnings.warn("eval_metric has no effect: this fit holds no rows out.", stacklevel=4)
        elif has_scores and math.isnan(self.validation_score_.get(name, 0)):
            message = f"{name} is undefined on the validation rows, so another metric decided."
            warnings.warn(message, stacklevel=4)

    def _read_eval_sets(self, eval_set: Any, weights: Any, data: Dataset) -> dict[str, Dataset]:
        pairs, sets = eval_pairs(eval_set), {}
        all_weights = per_eval_set(weights, len(pairs), "eval_sample_weight")
        for i, ((X, y), given) in enumerate(zip(pairs, all_weights, strict=True)):
            warn_if_misaligned(X, y=y, eval_sample_weight=given)
            table, name = self.schema_.encode(X, type(self).__name__), f"eval_set {i}'s y"
            check_size(table)
            if table.n_rows == 0:
                raise ValueError(f"eval_set {i} has no rows.")
            checked = check_weights(given, table.n_rows, "eval_sample_weight")
            sets[f"eval_{i}"] = self._read_target(table, y, checked, name, data)
        return sets

    def _learn_target(self, table: Table | SparseTable, y: Any, weights: Any) -> Dataset:
        raise NotImplementedError

    def _read_target(
        self, table: Table | SparseTable, y: Any, weights: Any, name: str, training: Dataset
    ) -> Dataset:
        raise NotImplementedError

    def _learn_task(self, y: np.ndarray) -> Task:
        raise NotImplementedError

    @property
    def _needs_held_out_rows(self) -> bool:
        return False

    def _check_holdout(self, has_rows: bool) -> None:
        """Refuse, before any training, what `_use_holdout` will not be able to do."""

    def _use_holdout(self, holdout: Dataset | None, train: Dataset) -> None:
        """Learn what needs rows that were not trained on, from those that decided when to stop."""
        raise NotImplementedError

    def set_params(self, **params: object) -> Self:
        """Set parameters. One such as ``network__k`` turns a name into its configuration.

        Parameters
        ----------
        **params
            New values, by the parameters' names.

        Returns
        -------
        self
        """
        if any(key.startswith("network__") for key in params):
            network, preset = (params.get(key, getattr(self, key)) for key in ("network", "preset"))
            if "network__n_heads" in params:  # They may divide only the published width.
                preset = "paper"
            params["network"] = (
                named_network(network, preset) if isinstance(network, str) else network
            )
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _first_weighted(sets: dict[str, Dataset]) -> Dataset | None:
    return next((data.take(data.weighted_rows()) for data in sets.values()), None)


def _check_targets(metrics: Sequence[Metric], sets: dict[str, Dataset]) -> None:
    for name, data in sets.items():
        for metric in metrics:
            metric.check(data.y, name if name == "y" else f"The y of {name}", data.weights)


def _check_callbacks(callbacks: Any) -> list[Callback]:
    listed = [] if callbacks is None else [callbacks] if callable(callbacks) else callbacks
    if not isinstance(listed, list | tuple) or not all(map(callable, listed)):
        raise ValueError(f"callbacks must be a list of functions, not {callbacks!r}.")
    return list(listed)
