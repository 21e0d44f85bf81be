"""The part of `fit` that all tasks share, in one process or on a cluster.

It reads and checks the arguments, settles the parameters, hands both to
`tabwise.boost.auto.pipeline`, and takes on the result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from tabwise.boost import warm_start
from tabwise.boost.arguments import Rows, eval_rows
from tabwise.boost.auto import presets
from tabwise.boost.auto.holdout_predictions import last_time
from tabwise.boost.auto.pipeline import Pipeline, Trained
from tabwise.boost.auto.reuse import find_prepared
from tabwise.boost.auto.side_by_side import may_go_side_by_side
from tabwise.boost.data.dataset import Dataset
from tabwise.boost.loop.checkpoint import Checkpoint, CheckpointFile
from tabwise.boost.loop.evaluation import Scores
from tabwise.boost.loop.fingerprint import fingerprint
from tabwise.boost.loop.rounds import Context
from tabwise.boost.loop.runtime import Runtime
from tabwise.boost.objectives import losses
from tabwise.boost.objectives.losses import Loss
from tabwise.boost.parameters import BoostParameters
from tabwise.boost.resolution import learning_values, recorded_values, resolve, warn_of_unused
from tabwise.boost.serving import ForestModel
from tabwise.boost.settings import Settings
from tabwise.callbacks import Callback, Step
from tabwise.cluster import is_distributed
from tabwise.jit import count_threads
from tabwise.support.clock import Deadline, Stopwatch
from tabwise.support.extras import require
from tabwise.support.types import EvalSet, TableLike, TargetLike, VectorLike
from tabwise.table import Schema
from tabwise.table.limits import MAX_ROWS
from tabwise.table.schema import Encoded
from tabwise.table.targets import Labels, as_array, check_weights, numeric_target
from tabwise.validation.drift import TrainingSummary
from tabwise.validation.folds import is_splitter
from tabwise.validation.groups import encode_groups
from tabwise.validation.leaks import warn_of_leaks
from tabwise.validation.metrics import get_metrics
from tabwise.validation.times import read_times, warn_if_leaning_on_dates


@dataclass(frozen=True)
class Target:
    """How a fit reads y, as it has learned from the training rows."""

    loss: Loss
    labels: Labels | None = None
    class_factors: np.ndarray | None = None  # What class_weight makes of each class.


@dataclass(frozen=True)
class Fitted:
    """What `_learn` returns. On a cluster, it travels from the leading worker."""

    schema: Schema
    trained: Trained
    labels: Labels | None
    link: str
    uses_offset: bool
    summary: TrainingSummary
    last_time: float | None  # Of all the rows, with time_column.
    seconds: dict[str, float]


class BoostModel(BoostParameters, ForestModel):
    """A fit that fails leaves the model as it was."""

    _constraints = ""  # Those of the last fit.

    def fit(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: VectorLike | None = None,
        *,
        groups: VectorLike | None = None,
        eval_set: EvalSet | None = None,
        eval_sample_weight: VectorLike | None = None,
        callbacks: Callback | Sequence[Callback] | None = None,
        offset: VectorLike | None = None,
        eval_offset: VectorLike | None = None,
    ) -> Self:
        """Train on a table as it is.

        Parameters
        ----------
        X : table
            A frame, an array or a sparse matrix. It may also be a file, a folder, a glob or a
            Polars LazyFrame, which is read in batches, or a Dask collection, which stays on its
            workers. ``y``, ``sample_weight``, ``groups`` and ``offset`` can then be the names of
            its columns.
        y : vector or table
            The target, with a column for each if there are several.
        sample_weight : vector, optional
            How much each row counts. A row of weight zero counts nowhere.
        groups : vector, optional
            Ids, such as customers, whose rows are never both trained on and held out.
        eval_set : (X, y) or list of (X, y), optional
            Rows that are scored after every round and never trained on. The last set decides
            early stopping, in place of the rows that ``validation`` would hold out.
        eval_sample_weight, eval_offset : vector or list of vectors, optional
            The weights and the offset of each eval set.
        callbacks : callable or list of callables, optional
            Each gets a `tabwise.callbacks.Step` after every round, and returns True to stop.
        offset : vector or table, optional
            Added to the raw score, here and when predicting. A log of exposure is the usual one.

        Returns
        -------
        self
        """
        others = eval_rows(eval_set, eval_sample_weight, eval_offset)
        self._fit(Rows(X, y, sample_weight, offset, groups=groups), others, callbacks)
        return self

    def _fit(
        self, rows: Rows, others: list[Rows], callbacks: Any, lists_splits: bool = False
    ) -> Fitted:
        """With ``lists_splits``, the result has the folds and their scores, for a blend's use."""
        settings, store = resolve(self), None
        if settings.checkpoint is not None:
            store = CheckpointFile(settings.checkpoint)
            settings = replace(settings, is_first_format=store.is_first_format)
        runtime = Runtime(Stopwatch(), count_threads(self.n_jobs), self._notifier(callbacks), store)
        for each in (rows, *others):
            each.warn_if_misaligned()
        is_on_cluster = any(is_distributed(each.X) for each in (rows, *others))
        if settings.device == "cuda":
            if is_on_cluster:
                raise ValueError('device="cuda" cannot train on a Dask collection.')
            require("numba_cuda", "cuda")
            from tabwise.boost.cuda.opening import cuda_builder

            # The device's first use compiles and checks, which must not count against time_limit.
            runtime = replace(runtime, make_builder=cuda_builder(), stopwatch=Stopwatch())
        if is_on_cluster:
            require("distributed", "dask")
            from tabwise.boost.distributed.dask_fit import fit_on_cluster

            learn = partial(self._learn, settings)
            fitted, self._traffic = fit_on_cluster(learn, [rows, *others], settings, runtime)
        else:
            fitted = self._learn(settings, rows, others, runtime, lists_splits)

        self._set_schema(fitted.schema)
        self._adopt(fitted)
        if store is not None:
            store.remove()
        is_split_at_random = settings.time_column is None and not is_splitter(settings.validation)
        if (
            is_split_at_random
            and "validation" in self.evals_result_
            and type(rows.X) is not Encoded
        ):
            warn_if_leaning_on_dates(self.schema_, self.importances())
        return fitted

    def _learn(
        self,
        settings: Settings,
        rows: Rows,
        others: list[Rows],
        runtime: Runtime,
        lists_splits: bool = False,
    ) -> Fitted:
        """On a cluster, every worker runs this on its own rows. It changes nothing in the model."""
        is_warm = settings.warm_start and self.__sklearn_is_fitted__()
        schema, as_given, target = self._read_training(rows, settings, is_warm)
        del rows  # A target that was read from files would be held twice.
        data, loss, collective = as_given.canonical(), target.loss, runtime.collective
        eval_sets = [self._read_eval(each, schema, data, target) for each in others]
        metrics = get_metrics(self.eval_metric, loss.task, loss.objective)
        for metric in metrics:
            for name, each in (("y", data), *(("eval_set's y", each) for each in eval_sets)):
                metric.check(each.y, name)

        needs_holdout = self._check_before_training(target.labels)
        settings = presets.fill(settings, schema, data, loss, bool(eval_sets), needs_holdout)
        warn_of_unused(settings, bool(eval_sets), data.groups is not None, collective)
        if is_warm:
            settings = warm_start.continuing(self, settings, data, loss)
            self._warn_of_changed_constraints(settings, data)
        digest = partial(fingerprint, learning_values(settings, self), [data, *eval_sets])
        deadline = Deadline(runtime.stopwatch.started + (settings.time_limit or np.inf), collective)
        checkpoint = Checkpoint(runtime.store, digest)
        is_free = may_go_side_by_side(settings, data, self.eval_metric)
        context = Context(loss, metrics, settings.verbose, checkpoint, deadline, runtime, is_free)
        earlier = self._model if is_warm else None
        prepared = find_prepared(data, eval_sets, loss)
        pipeline = Pipeline(schema, context, earlier, prepared, needs_holdout, lists_splits)
        last = (
            None if settings.time_column is None else last_time(data, schema, settings.time_column)
        )
        trained = pipeline.run(as_given, data, eval_sets, settings)
        if trained.holdout is None:
            self._check_before_training(target.labels, has_held_out_rows=False)

        gains = trained.model.forest.importances("gain")[: schema.n_columns]
        summary = TrainingSummary.learn(
            schema, as_given.table, gains, collective, as_given.share.ids
        )
        runtime.stopwatch.lap("finishing")
        uses_offset, seconds = data.offset is not None, dict(runtime.stopwatch.seconds)
        return Fitted(
            schema, trained, target.labels, loss.link, uses_offset, summary, last, seconds
        )

    def _adopt(self, fitted: Fitted) -> None:
        trained, model = fitted.trained, fitted.trained.model
        self.forest_, self._derived, self._additive = model.forest, model.derived, model.additive
        self.link_, self._uses_offset, self._summary = (
            fitted.link,
            fitted.uses_offset,
            fitted.summary,
        )
        self.best_iteration_ = self.forest_.n_rounds
        self.evals_result_, self.validation_score_ = trained.history, trained.scores
        self.params_ = recorded_values(trained.settings, self, "validation" in trained.history)
        self._seconds, self._constraints = fitted.seconds, self._describe_constraints()

    def _read_training(
        self, rows: Rows, settings: Settings, is_warm: bool
    ) -> tuple[Schema, Dataset, Target]:
        is_users_table = not (is_warm or isinstance(rows.X, Encoded))
        with rows.naming_rows():
            raw_rows, known = rows, self.schema_ if is_warm else None
            schema, rows = rows.encoded(known, settings, type(self).__name__)
            if is_warm and raw_rows.is_in_memory:
                warm_start.warn_of_filled_columns(schema, raw_rows.X)
            if (n_rows := rows.X.n_rows) > MAX_ROWS:
                raise ValueError(f"X has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
            y, labels = self._learn_target(rows, n_rows, is_warm)
            loss = self._make_loss(settings, y, labels)
            if callable(settings.objective):
                loss = losses.Custom(settings.objective, loss)
            data = self._dataset(rows, y, loss)
            if rows.groups is not None:
                encode_groups(rows.groups, n_rows)  # Checks them.
                data = replace(data, groups=as_array(rows.groups, "groups"))  # As a splitter wants.
            read_times(schema, data.table, settings.time_column)  # Checks them.
            data, target = self._weigh_classes(data, Target(loss, labels))
        if is_users_table:
            warn_of_leaks(schema, data.table, y, settings.time_column, rows.share.collective)
        return schema, data, target

    def _read_eval(self, rows: Rows, schema: Schema, training: Dataset, target: Target) -> Dataset:
        with rows.naming_rows():
            _, rows = rows.encoded(schema, None, type(self).__name__)
            if rows.share.count(rows.X.n_rows) == 0:
                raise ValueError("eval_set has no rows.")
            y = self._read_target(rows, rows.X.n_rows, target.labels)
            if y.shape[1:] != training.y.shape[1:]:
                raise ValueError(f"{rows.y_name} has other columns than y.")
            if training.offset is not None and rows.offset is None:
                raise ValueError("With offset=, each eval set needs its own in eval_offset=.")
            data = self._dataset(rows, y, target.loss)
        if target.class_factors is not None:
            data = data.reweighted(target.class_factors[y] * data.weights_or_ones)
        return data.canonical()

    def _dataset(self, rows: Rows, y: np.ndarray, loss: Loss) -> Dataset:
        loss.check(y, rows.y_name)
        weights = check_weights(
            rows.sample_weight, rows.X.n_rows, f"{rows.prefix}sample_weight", rows.share.collective
        )
        offset = None
        if rows.offset is not None:
            name = f"{rows.prefix}offset"
            offset = _as_columns(numeric_target(rows.offset, rows.X.n_rows, name))
            if offset.shape[1] not in (
                (loss.n_outputs,) if loss.link == "softmax" else (1, loss.n_outputs)
            ):
                raise ValueError(
                    f"{name} has {offset.shape[1]} columns, but the model has "
                    f"{loss.n_outputs} outputs."
                )
        return Dataset(rows.X, y, weights, offset, share=rows.share)

    def _learn_target(
        self, rows: Rows, n_rows: int, is_warm: bool
    ) -> tuple[np.ndarray, Labels | None]:
        return self._read_target(rows, n_rows, None), None

    def _read_target(self, rows: Rows, n_rows: int, labels: Labels | None) -> np.ndarray:
        return _as_columns(numeric_target(rows.y, n_rows, rows.y_name))

    def _make_loss(self, settings: Settings, y: np.ndarray, labels: Labels | None) -> Loss:
        raise NotImplementedError

    def _weigh_classes(self, data: Dataset, target: Target) -> tuple[Dataset, Target]:
        return data, target

    def _check_before_training(self, labels: Labels | None, has_held_out_rows: bool = True) -> bool:
        """Refuse bad values of the task's own parameters. Say whether they need held-out rows."""
        return False

    def _warn_of_changed_constraints(self, settings: Settings, data: Dataset) -> None:
        if settings.has_constraints and self._describe_constraints() != self._constraints:
            data.share.collective.warn(
                "The constraints have changed since the last fit. With warm_start they bind only "
                "the new trees, so the model may break them: fit it afresh if they must hold.",
                5,
            )

    def _describe_constraints(self) -> str:
        return repr((self.monotone_constraints, self.interaction_constraints))

    def _set_state(self, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        super()._set_state(state, arrays)
        self._constraints = self._describe_constraints()

    def _notifier(self, callbacks: Any) -> Callable[[int, Scores], bool] | None:
        listed = [callbacks] if callable(callbacks) else list(callbacks or ())
        if not all(map(callable, listed)):
            raise TypeError("callbacks must be a function or a list of functions.")

        def notify(iteration: int, scores: Scores) -> bool:
            answers = [callback(Step(self, iteration, scores)) for callback in listed]
            return any(answers)

        return notify if listed else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def _as_columns(values: np.ndarray) -> np.ndarray:
    return values[:, None] if values.ndim == 1 else values
