"""The boosters as scikit-learn estimators. This module reads `fit`'s arguments; what a fitted
model does is in `tabwise.boost.serving`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tabwise.boost import losses, presets
from tabwise.boost.checkpoint import Checkpoint
from tabwise.boost.clock import Deadline, Stopwatch
from tabwise.boost.dataset import Dataset
from tabwise.boost.losses import Loss
from tabwise.boost.monitor import Scores
from tabwise.boost.parameters import (
    BoostParameters,
    ClassifierParameters,
    RankerParameters,
    RegressorParameters,
    document,
    given_values,
    plain_values,
)
from tabwise.boost.resolution import with_implied
from tabwise.boost.runs import Context
from tabwise.boost.serving import ForestClassifier, ForestModel, ForestRanker, ForestRegressor
from tabwise.boost.training import Model, Trained, Training
from tabwise.callbacks import Callback, Step
from tabwise.jit import count_threads
from tabwise.metrics import Metric, get_metric
from tabwise.table import Schema, SparseTable, Table
from tabwise.table.holdout import encode_groups, eval_pairs, per_eval_set
from tabwise.table.targets import Labels, as_array, check_weights, class_weights, numeric_target

_MOST_ROWS = 2**31 - 1  # Lists of rows are int32.
# These say how a fit is run, and not what it learns.
_OPERATIONAL = ("checkpoint", "n_jobs", "verbose")


@dataclass(frozen=True)
class _Rows:
    """One set of `fit`'s arguments as the user gave them. ``prefix`` names them in errors."""

    X: Any
    y: Any
    weights: Any
    offset: Any
    prefix: str = ""
    qid: Any = None
    group: Any = None

    @property
    def y_name(self) -> str:
        return "eval_set's y" if self.prefix else "y"


class _Booster(BoostParameters, ForestModel):
    """The part of `fit` that all tasks share. A fit that fails leaves the model as it was."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        eval_set: Any = None,
        eval_sample_weight: Any = None,
        callbacks: Callback | Sequence[Callback] | None = None,
        offset: Any = None,
        eval_offset: Any = None,
    ) -> Self:
        """Train on a table as it is.

        ``eval_set`` is a pair (X, y) or a list of pairs, and is never trained on; the last one
        decides early stopping. Without it, ``validation`` holds rows out and keeps each of
        ``groups`` on one side. ``offset`` is added to the raw score, here and when predicting. A
        callback gets a `tabwise.callbacks.Step` after each round, and returns True to stop.
        """
        others = _eval_rows(eval_set, eval_sample_weight, eval_offset)
        return self._fit(_Rows(X, y, sample_weight, offset), others, groups, callbacks)

    def _fit(self, rows: _Rows, others: list[_Rows], groups: Any, callbacks: Any) -> Self:
        stopwatch = Stopwatch()
        given = with_implied(given_values(self))
        is_warm = bool(self.warm_start) and self.__sklearn_is_fitted__()
        if is_warm:
            schema, table = self.schema_, self._encode(rows.X)
        else:
            schema, table = Schema.learn(rows.X, self.categorical_features)
        data, loss, labels = self._read_training(rows, table, given, is_warm)
        if groups is not None:
            encode_groups(groups, data.n_rows)  # Checks them. A splitter gets them as they are.
            data = replace(data, groups=as_array(groups, "groups"))
        as_given, data = data, data.canonical()
        eval_sets = [self._read_eval(each, schema, data, loss, labels) for each in others]

        values = presets.fill(given, plain_values(self), data, loss, bool(eval_sets))
        _warn_of_unused(given, values, bool(eval_sets), groups is not None)
        start = self._warm_model(data, loss, values) if is_warm else None
        if start is not None and start.forest.n_outputs > 1:
            values["vector_leaves"] = start.forest.trees_per_round == 1
            if given.get("vector_leaves") not in (None, values["vector_leaves"]):
                raise ValueError("warm_start cannot change vector_leaves.")
        context = Context(
            loss,
            _metrics(self.eval_metric, loss),
            count_threads(self.n_jobs),
            self.verbose,
            Checkpoint(self.checkpoint, _learned(values), [data, *eval_sets]),
            stopwatch,
            Deadline(stopwatch.started + (values["time_limit"] or np.inf)),
        )
        training = Training(schema, given, context, start, self._notifier(callbacks))
        trained = training.run(as_given, data, eval_sets, values)

        self._set_schema(schema)
        self.link_, self._uses_offset = loss.link, data.offset is not None
        self._adopt(trained, labels)
        self.params_ = _recordable(_learned(trained.values))
        self._seconds = dict(stopwatch.seconds)
        context.checkpoint.remove()
        return self

    def _adopt(self, trained: Trained, labels: Labels | None) -> None:
        self.forest_, self._derived = trained.model.forest, trained.model.derived
        self.best_iteration_ = self.forest_.n_rounds
        self.evals_result_, self.validation_score_ = trained.history, trained.scores

    def _read_training(
        self, rows: _Rows, table: Table | SparseTable, given: Mapping[str, Any], is_warm: bool
    ) -> tuple[Dataset, Loss, Labels | None]:
        if table.n_rows > _MOST_ROWS:
            raise ValueError(f"X has {table.n_rows:,} rows; the limit is {_MOST_ROWS:,}.")
        y, labels = self._learn_target(rows, table.n_rows, is_warm)
        loss = self._make_loss(given, y, labels)
        if callable(function := given.get("objective")):
            loss = losses.Custom(function, loss)
        return self._dataset(rows, table, y, loss), loss, labels

    def _read_eval(
        self, rows: _Rows, schema: Schema, training: Dataset, loss: Loss, labels: Labels | None
    ) -> Dataset:
        table = schema.encode(rows.X, type(self).__name__)
        if table.n_rows == 0:
            raise ValueError("eval_set has no rows.")
        y = self._read_target(rows, table.n_rows, labels)
        if y.shape[1:] != training.y.shape[1:]:
            raise ValueError(f"{rows.y_name} has other columns than y.")
        if training.offset is not None and rows.offset is None:
            raise ValueError("With offset=, each eval set needs its own in eval_offset=.")
        return self._dataset(rows, table, y, loss).canonical()

    def _dataset(
        self, rows: _Rows, table: Table | SparseTable, y: np.ndarray, loss: Loss
    ) -> Dataset:
        loss.check(y, rows.y_name)
        weights = check_weights(rows.weights, table.n_rows, f"{rows.prefix}sample_weight")
        offset = None
        if rows.offset is not None:
            name = f"{rows.prefix}offset"
            offset = numeric_target(rows.offset, table.n_rows, name).reshape(table.n_rows, -1)
            if offset.shape[1] not in (
                (loss.n_outputs,) if loss.link == "softmax" else (1, loss.n_outputs)
            ):
                raise ValueError(
                    f"{name} has {offset.shape[1]} columns, but the model has "
                    f"{loss.n_outputs} outputs."
                )
        return Dataset(table, y, weights, offset)

    def _learn_target(
        self, rows: _Rows, n_rows: int, is_warm: bool
    ) -> tuple[np.ndarray, Labels | None]:
        return self._read_target(rows, n_rows, None), None

    def _read_target(self, rows: _Rows, n_rows: int, labels: Labels | None) -> np.ndarray:
        return numeric_target(rows.y, n_rows, rows.y_name).reshape(n_rows, -1)

    def _make_loss(self, given: Mapping[str, Any], y: np.ndarray, labels: Labels | None) -> Loss:
        raise NotImplementedError

    def _warm_model(self, data: Dataset, loss: Loss, values: Mapping[str, Any]) -> Model:
        forest = self.forest_
        if (self.link_, forest.n_outputs) != (loss.link, loss.n_outputs):
            raise ValueError("warm_start cannot change the outputs or the objective's scale.")
        if len(forest.zero_is_missing) or forest.absent_is_missing:
            raise ValueError("warm_start cannot continue a model that takes zeros as missing.")
        if self._uses_offset != (data.offset is not None):
            raise ValueError("warm_start needs offset= in every fit, or in none.")
        if values["n_estimators"] < forest.n_rounds:
            raise ValueError(
                f"With warm_start, n_estimators counts the {forest.n_rounds} rounds that the model "
                f"has already, so it cannot be {values['n_estimators']}."
            )
        if values["n_estimators"] == forest.n_rounds:
            warnings.warn("warm_start adds no round unless n_estimators is raised.", stacklevel=4)
        return Model(forest, self._derived)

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


@document
class BoostClassifier(ClassifierParameters, ForestClassifier, _Booster):
    """Gradient boosted trees for classes, or for several labels given as columns of 0 and 1."""

    def _learn_target(
        self, rows: _Rows, n_rows: int, is_warm: bool
    ) -> tuple[np.ndarray, Labels | None]:
        if is_warm:
            return self._read_target(rows, n_rows, self._labels), self._labels
        shape = getattr(rows.y, "shape", None) or as_array(rows.y).shape
        if len(shape) == 2 and shape[1] > 1:
            return self._read_target(rows, n_rows, None), None
        labels, codes = Labels.learn(rows.y, n_rows)
        return codes, labels

    def _read_target(self, rows: _Rows, n_rows: int, labels: Labels | None) -> np.ndarray:
        if labels is not None:
            return labels.encode(rows.y, n_rows, rows.y_name)
        y = super()._read_target(rows, n_rows, labels)
        if len(others := np.argwhere((y != 0) & (y != 1))):
            row, column = others[0]
            raise ValueError(
                f"{rows.y_name} is {y[row, column]:g} in row {row}, column {column}. With several "
                "columns, each is a label and must hold 0 or 1."
            )
        return y

    def _make_loss(self, given: Mapping[str, Any], y: np.ndarray, labels: Labels | None) -> Loss:
        if labels is None:
            return losses.Logistic(y.shape[1])
        n_classes = len(labels.classes)
        if given.get("objective") == "binary" and n_classes > 2:
            raise ValueError(f"objective is 'binary', but y has {n_classes} classes.")
        return losses.Logistic(1) if n_classes == 2 else losses.Softmax(n_classes)

    def _read_training(
        self, rows: _Rows, table: Table | SparseTable, given: Mapping[str, Any], is_warm: bool
    ) -> tuple[Dataset, Loss, Labels | None]:
        data, loss, labels = super()._read_training(rows, table, given, is_warm)
        if self.class_weight is not None:
            if labels is None:
                raise ValueError("class_weight needs one label a row. Use sample_weight instead.")
            data = replace(
                data, weights=class_weights(self.class_weight, labels, data.y, data.weights)
            )
        return data, loss, labels

    def _adopt(self, trained: Trained, labels: Labels | None) -> None:
        super()._adopt(trained, labels)
        self._labels = labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@document
class BoostRegressor(RegressorParameters, ForestRegressor, _Booster):
    """Gradient boosted trees for one number, or for several given as columns."""

    def _make_loss(self, given: Mapping[str, Any], y: np.ndarray, labels: Labels | None) -> Loss:
        objective, n_targets = given.get("objective"), y.shape[1]
        if objective == "quantile":
            levels = np.array(given["quantiles"], np.float64, ndmin=1)
            if n_targets > 1:
                raise ValueError(
                    "objective='quantile' takes one target, but y has several columns."
                )
            return losses.Quantiles(levels)
        if objective in ("poisson", "gamma", "tweedie"):
            power = given.get("tweedie_power", 1 if objective == "poisson" else 2)
            return losses.Tweedie(n_targets, power)
        if objective == "huber":
            return losses.Huber(n_targets, given["huber_delta"])
        return (losses.AbsoluteError if objective == "mae" else losses.SquaredError)(n_targets)

    def _adopt(self, trained: Trained, labels: Labels | None) -> None:
        super()._adopt(trained, labels)
        if trained.holdout is not None:
            self._calibrate_on_holdout(*trained.holdout)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@document
class BoostRanker(RankerParameters, ForestRanker, _Booster):
    """Gradient boosted trees that order the rows of each query by their grades, with LambdaRank."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        group: Any = None,
        groups: Any = None,
        eval_set: Any = None,
        eval_sample_weight: Any = None,
        eval_qid: Any = None,
        eval_group: Any = None,
        callbacks: Callback | Sequence[Callback] | None = None,
        offset: Any = None,
        eval_offset: Any = None,
    ) -> Self:
        """Train on graded rows, where a higher grade should come first.

        Give either ``qid``, a query's id for each row in any order, or ``group``, the sizes of
        consecutive queries. The other arguments are those of the other boosters.
        """
        others = _eval_rows(eval_set, eval_sample_weight, eval_offset)
        ids = per_eval_set(eval_qid, len(others), "eval_qid")
        sizes = per_eval_set(eval_group, len(others), "eval_group")
        others = [replace(r, qid=i, group=s) for r, i, s in zip(others, ids, sizes, strict=True)]
        rows = _Rows(X, y, sample_weight, offset, qid=qid, group=group)
        return self._fit(rows, others, groups, callbacks)

    def score(
        self, X: Any, y: Any, *, qid: Any = None, group: Any = None, offset: Any = None
    ) -> float:
        """The mean NDCG@10 of the queries."""
        scores = self.predict(X, offset)
        queries = _queries(_Rows(X, y, None, None, qid=qid, group=group), len(scores))
        grades = numeric_target(y, len(scores)).ravel()
        return losses.LambdaRank(1).metric()(grades, scores, qid=queries)

    def _make_loss(self, given: Mapping[str, Any], y: np.ndarray, labels: Labels | None) -> Loss:
        if y.shape[1] > 1:
            raise ValueError("y must have one grade for each row, but has several columns.")
        return losses.LambdaRank(1)

    def _dataset(
        self, rows: _Rows, table: Table | SparseTable, y: np.ndarray, loss: Loss
    ) -> Dataset:
        return replace(super()._dataset(rows, table, y, loss), queries=_queries(rows, table.n_rows))


def _queries(rows: _Rows, n_rows: int) -> np.ndarray:
    qid, group = f"{rows.prefix}qid", f"{rows.prefix}group"
    if (rows.qid is None) == (rows.group is None):
        raise ValueError(
            f"Give either {qid}= (an id for each row) or {group}= (the queries' sizes)."
        )
    if rows.qid is not None:
        return encode_groups(rows.qid, n_rows, qid)
    sizes = as_array(rows.group, group)
    are_counts = sizes.ndim == 1 and sizes.dtype.kind in "iuf" and (sizes >= 0).all()
    if not are_counts or (sizes % 1).any() or sizes.sum() != n_rows:
        raise ValueError(f"{group} must list the queries' sizes, which add up to {n_rows} rows.")
    return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes.astype(np.int64))


def _eval_rows(eval_set: Any, eval_sample_weight: Any, eval_offset: Any) -> list[_Rows]:
    pairs = eval_pairs(eval_set)
    weights = per_eval_set(eval_sample_weight, len(pairs), "eval_sample_weight")
    offsets = per_eval_set(eval_offset, len(pairs), "eval_offset")
    return [_Rows(*pair, w, o, "eval_") for pair, w, o in zip(pairs, weights, offsets, strict=True)]


def _metrics(eval_metric: Any, loss: Loss) -> list[Metric]:
    own = loss.metric()
    listed = list(eval_metric) if isinstance(eval_metric, list | tuple) else [eval_metric]
    metrics = [own if m in (None, own.name) else get_metric(m, loss.task) for m in listed or [None]]
    if len({metric.name for metric in metrics}) < len(metrics):
        raise ValueError("eval_metric lists two metrics of one name.")
    return metrics


def _warn_of_unused(
    given: Mapping[str, Any], values: Mapping[str, Any], has_eval_set: bool, has_groups: bool
) -> None:
    if has_eval_set and given.get("validation_repeats", 1) > 1:
        raise ValueError("validation_repeats cannot be used with eval_set.")
    if has_eval_set or values["validation"] is None:
        unused = [name for name in ("validation", "refit") if given.get(name)]
        unused += ["pilot_runs"] * (bool(given.get("pilot_runs")) and not has_eval_set)
        unused += ["groups"] * has_groups
        unused += ["eval_metric"] * ("eval_metric" in given and not has_eval_set)
        reason = "eval_set is given" if has_eval_set else "validation is unset"
        for name in unused:
            warnings.warn(f"{name} has no effect: {reason}, so no rows are held out.", stacklevel=4)


def _learned(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in _OPERATIONAL}


def _recordable(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that JSON holds as they are. The others are as the user gave them."""
    return {k: v for k, v in values.items() if isinstance(v, str | int | float)}
