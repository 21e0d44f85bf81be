"""The boosters as scikit-learn estimators. What their `fit` shares is in
`tabwise.boost.fit`, and what a fitted model does is in `tabwise.boost.serving`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from tabwise.boost.arguments import Rows, eval_rows, read_queries
from tabwise.boost.data import totals
from tabwise.boost.data.dataset import Dataset
from tabwise.boost.fit import BoostModel, Fitted, Target
from tabwise.boost.objectives import losses
from tabwise.boost.objectives.losses import Loss
from tabwise.boost.parameters import (
    ClassifierParameters,
    RankerParameters,
    RegressorParameters,
    document,
)
from tabwise.boost.serving_tasks import ForestClassifier, ForestRanker, ForestRegressor
from tabwise.boost.settings import Settings
from tabwise.callbacks import Callback
from tabwise.estimator.docstrings import with_shared_entries
from tabwise.forest.links import apply_link
from tabwise.support.errors import RowError
from tabwise.support.types import EvalSet, TableLike, TargetLike, VectorLike
from tabwise.table.alignment import warn_if_misaligned
from tabwise.table.targets import Labels, as_array, class_weights, numeric_target
from tabwise.validation.splits import per_eval_set


@with_shared_entries
@document
class BoostClassifier(ClassifierParameters, ForestClassifier, BoostModel):
    """Gradient boosted trees for classes, or for several labels given as columns of 0 and 1.

    It takes a table as it is, with its gaps, categories, dates and text, and needs no tuning.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    params_ : dict
        The value of each parameter as the fit used it. Given to a new estimator, they repeat it.
    best_iteration_ : int
        The number of rounds in the model.
    validation_score_ : dict
        Each metric on the held-out rows at that round, or nothing if none were held out.
    evals_result_ : dict
        By set and by metric, the score after every round.
    measured_rounds_ : list of int
        The rounds whose scores were measured. These are all, unless validation_stride is given.
    feature_importances_ : ndarray
        Each column's share of the gain.
    derived_columns_ : list of str
        The columns that the model computes from those of X, and that its trees use.
    forest_ : Forest
        The trees.
    link_ : str
        The function from raw scores to predictions.
    {classes_}
    {threshold_}
    {n_features_in_}
    {feature_names_in_}
    {schema_}

    Examples
    --------
    >>> import tabwise as tw
    >>> X = {"age": [22, 25, 47, 52] * 5, "plan": ["free", "paid", "free", "paid"] * 5}
    >>> model = tw.BoostClassifier().fit(X, ["left", "left", "stayed", "stayed"] * 5)
    >>> model.predict({"age": 50, "plan": "paid"}).tolist()
    ['stayed']
    """

    def _learn_target(
        self, rows: Rows, n_rows: int, is_warm: bool
    ) -> tuple[np.ndarray, Labels | None]:
        if is_warm:
            return self._read_target(rows, n_rows, self._labels), self._labels
        shape = getattr(rows.y, "shape", None) or as_array(rows.y).shape
        if len(shape) == 2 and shape[1] > 1:
            return self._read_target(rows, n_rows, None), None
        labels, codes = Labels.learn(rows.y, n_rows, rows.share.collective)
        return codes, labels

    def _read_target(self, rows: Rows, n_rows: int, labels: Labels | None) -> np.ndarray:
        if labels is not None:
            return labels.encode(rows.y, n_rows, rows.y_name)
        y = super()._read_target(rows, n_rows, labels)
        if len(others := np.argwhere((y != 0) & (y != 1))):
            row, column = others[0]
            raise RowError(
                f"{rows.y_name} is {y[row, column]:g} in ",
                row,
                f", column {column}. With several columns, each is a label and must hold 0 or 1.",
            )
        return y

    def _make_loss(self, settings: Settings, y: np.ndarray, labels: Labels | None) -> Loss:
        if labels is None:
            return losses.Logistic(y.shape[1])
        n_classes = len(labels.classes)
        if settings.objective == "binary" and n_classes > 2:
            raise ValueError(f"objective is 'binary', but y has {n_classes} classes.")
        return losses.Logistic(1) if n_classes == 2 else losses.Softmax(n_classes)

    def _weigh_classes(self, data: Dataset, target: Target) -> tuple[Dataset, Target]:
        if self.class_weight is None:
            return data, target
        if (labels := target.labels) is None:
            raise ValueError("class_weight needs one label a row. Use sample_weight instead.")
        count, collective = partial(totals.counts, share=data.share), data.share.collective
        weights = class_weights(self.class_weight, labels, data.y, data.weights, count, collective)
        before, after = (
            count(data.y, each, len(labels.classes)) for each in (data.weights, weights)
        )
        factors = np.divide(after, before, out=np.ones_like(after), where=before > 0)
        return data.reweighted(weights), replace(target, class_factors=factors)

    def _check_before_training(self, labels: Labels | None, has_held_out_rows: bool = True) -> bool:
        self._check_decisions(labels, has_held_out_rows)
        return self._needs_held_out_rows

    def _adopt(self, fitted: Fitted) -> None:
        super()._adopt(fitted)
        self._labels = fitted.labels
        if (held := fitted.trained.holdout) is None:
            self._learn_decisions()
        else:
            self._learn_decisions(self._own_probabilities(held.raw), held.y, held.weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@with_shared_entries
@document
class BoostRegressor(RegressorParameters, ForestRegressor, BoostModel):
    """Gradient boosted trees for one number, or for several given as columns.

    It takes a table as it is, with its gaps, categories, dates and text, and needs no tuning.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    params_ : dict
        The value of each parameter as the fit used it. Given to a new estimator, they repeat it.
    best_iteration_ : int
        The number of rounds in the model.
    validation_score_ : dict
        Each metric on the held-out rows at that round, or nothing if none were held out.
    evals_result_ : dict
        By set and by metric, the score after every round.
    measured_rounds_ : list of int
        The rounds whose scores were measured. These are all, unless validation_stride is given.
    feature_importances_ : ndarray
        Each column's share of the gain.
    derived_columns_ : list of str
        The columns that the model computes from those of X, and that its trees use.
    forest_ : Forest
        The trees.
    link_ : str
        The function from raw scores to predictions.
    {n_features_in_}
    {feature_names_in_}
    {schema_}

    Examples
    --------
    >>> import tabwise as tw
    >>> X = {"rooms": [1, 2, 3, 4] * 5, "city": ["Bern", "Oslo", "Oslo", "Bern"] * 5}
    >>> model = tw.BoostRegressor().fit(X, [100, 200, 300, 400] * 5)
    >>> model.predict({"rooms": 3, "city": "Oslo"}).round().tolist()
    [300.0]
    """

    def _make_loss(self, settings: Settings, y: np.ndarray, labels: Labels | None) -> Loss:
        objective, n_targets = settings.objective, y.shape[1]
        if objective == "quantile":
            levels = np.array(settings.quantiles, np.float64, ndmin=1)
            if n_targets > 1:
                raise ValueError(
                    "objective='quantile' takes one target, but y has several columns."
                )
            return losses.Quantiles(levels)
        if objective in ("poisson", "gamma", "tweedie"):
            power = settings.tweedie_power or (1 if objective == "poisson" else 2)
            return losses.Tweedie(n_targets, power)
        if settings.huber_delta is not None:
            return losses.Huber(n_targets, settings.huber_delta)
        return (losses.AbsoluteError if objective == "mae" else losses.SquaredError)(n_targets)

    def _adopt(self, fitted: Fitted) -> None:
        super()._adopt(fitted)
        if (held := fitted.trained.holdout) is None or held.table is None:
            return
        with np.errstate(over="ignore"):
            predictions = apply_link(self.link_, held.raw)
        self._calibrate_on_holdout(
            held.table,
            predictions,
            held.y,
            trained_until=held.trained_until,
            final_until=fitted.last_time if fitted.trained.has_all_rows else None,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@with_shared_entries
@document
class BoostRanker(RankerParameters, ForestRanker, BoostModel):
    """Gradient boosted trees that order the rows of each query by their grades, with LambdaRank.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    params_ : dict
        The value of each parameter as the fit used it. Given to a new estimator, they repeat it.
    best_iteration_ : int
        The number of rounds in the model.
    validation_score_ : dict
        Each metric on the held-out rows at that round, or nothing if none were held out.
    evals_result_ : dict
        By set and by metric, the score after every round.
    measured_rounds_ : list of int
        The rounds whose scores were measured. These are all, unless validation_stride is given.
    feature_importances_ : ndarray
        Each column's share of the gain.
    derived_columns_ : list of str
        The columns that the model computes from those of X, and that its trees use.
    forest_ : Forest
        The trees.
    link_ : str
        The function from raw scores to predictions.
    {n_features_in_}
    {feature_names_in_}
    {schema_}

    Examples
    --------
    >>> import tabwise as tw
    >>> X, grades = [[0.1], [0.5], [0.9]] * 8, [0, 1, 2] * 8
    >>> model = tw.BoostRanker().fit(X, grades, group=[3] * 8)
    >>> model.predict([[0.9], [0.1], [0.5]]).argsort().tolist()
    [1, 2, 0]
    """

    def fit(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: VectorLike | None = None,
        *,
        qid: VectorLike | None = None,
        group: VectorLike | None = None,
        groups: VectorLike | None = None,
        eval_set: EvalSet | None = None,
        eval_sample_weight: VectorLike | None = None,
        eval_qid: VectorLike | None = None,
        eval_group: VectorLike | None = None,
        callbacks: Callback | Sequence[Callback] | None = None,
        offset: VectorLike | None = None,
        eval_offset: VectorLike | None = None,
    ) -> Self:
        """Train on graded rows, where a higher grade should come first.

        Parameters
        ----------
        X : table
            A row for each candidate of each query, in any form that `BoostRegressor.fit` takes.
        y : vector
            Grades from 0 up.
        qid : vector, optional
            Each row's query, in any order. Give this or ``group``.
        group : vector, optional
            The sizes of consecutive queries.
        eval_qid, eval_group : vector or list of vectors, optional
            The same for each eval set.
        sample_weight, groups, eval_set, eval_sample_weight, callbacks, offset, eval_offset
            As in `BoostRegressor.fit`.

        Returns
        -------
        self
        """
        others = eval_rows(eval_set, eval_sample_weight, eval_offset)
        ids = per_eval_set(eval_qid, len(others), "eval_qid")
        sizes = per_eval_set(eval_group, len(others), "eval_group")
        others = [replace(r, qid=i, group=s) for r, i, s in zip(others, ids, sizes, strict=True)]
        rows = Rows(X, y, sample_weight, offset, qid=qid, group=group, groups=groups)
        self._fit(rows, others, callbacks)
        return self

    def score(
        self,
        X: TableLike,
        y: TargetLike,
        *,
        qid: VectorLike | None = None,
        group: VectorLike | None = None,
        offset: VectorLike | None = None,
    ) -> float:
        """The mean NDCG@10 of the queries.

        Parameters
        ----------
        X : table
            The candidates.
        y : vector
            Their grades.
        qid, group, offset : vector, optional
            As in `fit`.

        Returns
        -------
        float
        """
        warn_if_misaligned(X, y=y, qid=qid)
        scores = np.asarray(self.predict(X, offset))
        queries = read_queries(Rows(X, y, qid=qid, group=group), len(scores))
        grades = numeric_target(y, len(scores)).ravel()
        return losses.LambdaRank(1).metric()(grades, scores, qid=queries)

    def _make_loss(self, settings: Settings, y: np.ndarray, labels: Labels | None) -> Loss:
        if y.shape[1] > 1:
            raise ValueError("y must have one grade for each row, but has several columns.")
        return losses.LambdaRank(1)

    def _dataset(self, rows: Rows, y: np.ndarray, loss: Loss) -> Dataset:
        return replace(super()._dataset(rows, y, loss), queries=read_queries(rows, rows.X.n_rows))
