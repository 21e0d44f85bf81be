"""The scikit-learn estimators over the networks, and how each reads its target."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from tabwise.estimator.decisions import DecisionMixin
from tabwise.estimator.docstrings import with_shared_entries
from tabwise.estimator.intervals import IntervalMixin
from tabwise.neural.base import NeuralEstimator
from tabwise.neural.networks import Network
from tabwise.neural.tasks import Classification, Regression, Task
from tabwise.neural.training.datasets import Dataset
from tabwise.support.types import Columns, Splitter, StrPath, TableLike, TargetLike, VectorLike
from tabwise.table import SparseTable, Table
from tabwise.table.alignment import warn_if_misaligned
from tabwise.table.targets import Labels, check_weights, class_weights, numeric_target
from tabwise.validation.decisions.settings import Threshold
from tabwise.validation.metrics import MetricLike
from tabwise.validation.times import read_times


@with_shared_entries
class NeuralClassifier(ClassifierMixin, DecisionMixin, NeuralEstimator):
    """A neural network that predicts classes from a raw table.

    Parameters
    ----------
    network : str or Network, default="tabm"
        "tabm", "realmlp", "mlp", "resnet", "ft_transformer", "node", "autoint", "dcn2", "snn",
        "tabnet" or "grownet", or a configuration from `tabwise.networks`.
        ``set_params(network__k=8)`` works with either.
    preset : {"auto", "paper"}, default="auto"
        "auto" averages the weights over the recent updates and stops once that gains little. Under
        it, the names "tabm" and "ft_transformer" stand for sizes that suit a CPU. "paper" is the
        published protocol, with the published sizes. A configuration always keeps its own size.
    preprocessing : {"quantile", "standard", "none"}, default="quantile"
        How numbers are scaled: by rank to a normal distribution, by mean and standard deviation,
        or not at all. A gap becomes the mean, and an indicator says so.
    {categorical_features}
    {text_features}
    {time_column}
    class_weight : "balanced" or dict, optional
        A weight for each label, which also weights the holdout and `eval_set`.
    {threshold}
    {calibration}
    learning_rate : float, optional
        AdamW's. Unset, the network's own for the preset.
    weight_decay : float, optional
        AdamW's. Unset, the network's own.
    batch_size : int, optional
        Unset, a 16th of the rows, from 32 to 256; 512 above 40,000 rows and 1,024 above 200,000.
    max_epochs : int, optional
        Unset, 1,000 with early stopping and 100 without. RealMLP spreads its schedule over this
        many, 256 if unset.
    patience : int, optional
        Stop after more than this many epochs without a better score, and go back to the best.
        Unset, `preset` decides: the papers' is 16. RealMLP finishes its schedule. 0 keeps the last
        epoch.
    time_limit : float, optional
        Seconds for `fit`. It is checked after each batch, and one scoring pass follows.
    validation : float or splitter, optional
        The share of rows to hold out, 0, or a scikit-learn splitter. Unset, 0.1, but none with an
        `eval_set`, with ``patience=0``, or with fewer than 100 rows and no `groups`. Copies of a
        row stay on one side. Under 2,000 rows, "auto" holds out 0.25 and then trains again on all
        rows, unless you have said how to split or when to stop.
    eval_metric : str, callable or list, optional
        Metrics to record besides the log loss. The first decides when to stop; where it ties or is
        undefined, the next one does.
    checkpoint : path, optional
        A file from which the same call resumes if it is killed. It is removed at the end.
    device : str, default="auto"
        CUDA if present, else MPS, else the CPU; or a name such as "cuda:1".
    mixed_precision : bool, optional
        Whether to train in bfloat16. Unset, it is on for CUDA devices that have it, and under
        "auto" for TabM and FT-Transformer on CPUs that have it (AVX-512 BF16).
    n_jobs : int, optional
        Threads; -1 for every CPU. Unset, PyTorch's choice.
    random_state : int, RandomState or None, default=0
        Equal calls give equal models on one CPU with the same number of threads.
    verbose : int, optional
        Unset, a progress bar for long work in a terminal or notebook; 0 never, 1 always.

    Attributes
    ----------
    {classes_}
    {threshold_}
    best_iteration_ : int
        The epoch that is kept, counted from 1. GrowNet counts stages.
    n_iter_ : int
        The epochs that were run.
    evals_result_ : dict
        ``{set: {metric: [a score for each epoch]}}``, for "validation", "eval_0" and so on.
    validation_score_ : dict
        ``{metric: score}`` of the kept epoch on the first set. Empty if no rows were held out.
    module_ : NetworkModule
        The trained PyTorch module.
    {schema_}
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import tabwise as tw
    >>> X = {"size": [1.0, 2.0, 8.0, 9.0], "colour": ["red", "red", "blue", None]}
    >>> model = tw.NeuralClassifier("mlp", max_epochs=20).fit(X, ["no", "no", "yes", "yes"])
    >>> model.predict({"size": 8.5, "colour": "blue"}).tolist()
    ['yes']
    """

    def __init__(
        self,
        network: str | Network = "tabm",
        *,
        preset: str = "auto",
        preprocessing: str = "quantile",
        categorical_features: Columns | None = None,
        text_features: Columns | Literal[False] | None = None,
        time_column: str | int | None = None,
        class_weight: Literal["balanced"] | Mapping[Hashable, float] | None = None,
        threshold: Threshold | None = None,
        calibration: str | None = None,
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
        # scikit-learn reads parameters from the signature, which is why it is spelt out again.
        given = locals()
        super().__init__(**{name: given[name] for name in NeuralEstimator._get_param_names()})
        self.class_weight = class_weight
        self.threshold = threshold
        self.calibration = calibration

    def predict_proba(self, X: TableLike) -> np.ndarray:
        """The probability of each class.

        Parameters
        ----------
        X : table
            Rows with the columns of `fit`, or one row as a dict.

        Returns
        -------
        ndarray of shape (rows, classes)
            Its columns are in the order of `classes_`.
        """
        return self._calibrated(self._predict(X))

    def predict(self, X: TableLike) -> np.ndarray:
        """The class of each row: the likeliest, unless `threshold` says otherwise.

        Parameters
        ----------
        X : table
            Rows with the columns of `fit`, or one row as a dict.

        Returns
        -------
        ndarray of shape (rows,)
            Labels from `classes_`.
        """
        return self._decide(self.predict_proba(X))

    def score(self, X: TableLike, y: TargetLike, sample_weight: VectorLike | None = None) -> float:
        """The share of rows whose label `predict` gets right.

        Parameters
        ----------
        X : table
            Rows with the columns that `fit` saw.
        y : vector or table
            Their targets.
        sample_weight : vector, optional
            How much each row counts.

        Returns
        -------
        float
        """
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def _learn_target(self, table: Table | SparseTable, y: Any, weights: Any) -> Dataset:
        self._labels, codes = Labels.learn(y, table.n_rows)
        self.classes_ = self._labels.classes
        weighted = class_weights(self.class_weight, self._labels, codes, weights)
        return Dataset(table, codes, weighted, weights)

    def _read_target(
        self, table: Table | SparseTable, y: Any, weights: Any, name: str, training: Dataset
    ) -> Dataset:
        codes = self._labels.encode(y, table.n_rows, name)
        if self.class_weight is None:
            return Dataset(table, codes, weights, weights)
        # "balanced" means the training rows' balance, so the classes' weights are read off those.
        factors = training.class_factors(len(self.classes_))[codes]
        weighted = factors if weights is None else factors * weights
        name = "The weight of eval_set from class_weight"
        return Dataset(table, codes, check_weights(weighted, table.n_rows, name), weights)

    def _learn_task(self, y: np.ndarray) -> Task:
        return Classification(len(self.classes_))

    def _task_state(self) -> Any:
        return self._labels.to_json()

    def _restore_task(self, state: Any) -> Task:
        self._labels = Labels.from_json(state)
        self.classes_ = self._labels.classes
        return Classification(len(self.classes_))

    def _check_holdout(self, has_rows: bool) -> None:
        self._check_decisions(self._labels, has_rows)

    def _use_holdout(self, holdout: Dataset | None, train: Dataset) -> None:
        if holdout is None:
            self._learn_decisions()
        else:
            probabilities = self._model.predict(holdout.table)
            self._learn_decisions(probabilities, holdout.y, holdout.sample_weights)


@with_shared_entries
class NeuralRegressor(RegressorMixin, IntervalMixin, NeuralEstimator):
    """A neural network that predicts one number or several from a raw table.

    Parameters
    ----------
    network : str or Network, default="tabm"
        "tabm", "realmlp", "mlp", "resnet", "ft_transformer", "node", "autoint", "dcn2", "snn",
        "tabnet" or "grownet", or a configuration from `tabwise.networks`.
        ``set_params(network__k=8)`` works with either.
    preset : {"auto", "paper"}, default="auto"
        "auto" averages the weights over the recent updates and stops once that gains little. Under
        it, the names "tabm" and "ft_transformer" stand for sizes that suit a CPU. "paper" is the
        published protocol, with the published sizes. A configuration always keeps its own size.
    preprocessing : {"quantile", "standard", "none"}, default="quantile"
        How numbers are scaled: by rank to a normal distribution, by mean and standard deviation,
        or not at all. A gap becomes the mean, and an indicator says so.
    {categorical_features}
    {text_features}
    {time_column}
    learning_rate : float, optional
        AdamW's. Unset, the network's own for the preset.
    weight_decay : float, optional
        AdamW's. Unset, the network's own.
    batch_size : int, optional
        Unset, a 16th of the rows, from 32 to 256; 512 above 40,000 rows and 1,024 above 200,000.
    max_epochs : int, optional
        Unset, 1,000 with early stopping and 100 without. RealMLP spreads its schedule over this
        many, 256 if unset.
    patience : int, optional
        Stop after more than this many epochs without a better score, and go back to the best.
        Unset, `preset` decides: the papers' is 16. RealMLP finishes its schedule. 0 keeps the last
        epoch.
    time_limit : float, optional
        Seconds for `fit`. It is checked after each batch, and one scoring pass follows.
    validation : float or splitter, optional
        The share of rows to hold out, 0, or a scikit-learn splitter. Unset, 0.1, but none with an
        `eval_set`, with ``patience=0``, or with fewer than 100 rows and no `groups`. Copies of a
        row stay on one side. Under 2,000 rows, "auto" holds out 0.25 and then trains again on all
        rows, unless you have said how to split or when to stop.
    eval_metric : str, callable or list, optional
        Metrics to record besides the RMSE. The first decides when to stop; where it ties or is
        undefined, the next one does. Unset, several targets are judged by "standardized_rmse",
        which measures each in its own standard deviations.
    checkpoint : path, optional
        A file from which the same call resumes if it is killed. It is removed at the end.
    device : str, default="auto"
        CUDA if present, else MPS, else the CPU; or a name such as "cuda:1".
    mixed_precision : bool, optional
        Whether to train in bfloat16. Unset, it is on for CUDA devices that have it, and under
        "auto" for TabM and FT-Transformer on CPUs that have it (AVX-512 BF16).
    n_jobs : int, optional
        Threads; -1 for every CPU. Unset, PyTorch's choice.
    random_state : int, RandomState or None, default=0
        Equal calls give equal models on one CPU with the same number of threads.
    verbose : int, optional
        Unset, a progress bar for long work in a terminal or notebook; 0 never, 1 always.

    Attributes
    ----------
    best_iteration_ : int
        The epoch that is kept, counted from 1. GrowNet counts stages.
    n_iter_ : int
        The epochs that were run.
    evals_result_ : dict
        ``{set: {metric: [a score for each epoch]}}``, for "validation", "eval_0" and so on.
    validation_score_ : dict
        ``{metric: score}`` of the kept epoch on the first set. Empty if no rows were held out.
    module_ : NetworkModule
        The trained PyTorch module.
    {schema_}
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import tabwise as tw
    >>> X = {"rooms": [1, 2, 3, 4], "notes": [["damp"], ["damp", "view"], ["view"], []]}
    >>> model = tw.NeuralRegressor("mlp", max_epochs=5).fit(X, [90.0, 150.0, 240.0, 260.0])
    >>> model.predict(X).shape
    (4,)
    """

    def predict(self, X: TableLike) -> np.ndarray:
        """The target of each row, in its own units.

        Parameters
        ----------
        X : table
            Rows with the columns of `fit`, or one row as a dict.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            As the `y` of `fit` was.
        """
        return self._predict(X)

    def score(self, X: TableLike, y: TargetLike, sample_weight: VectorLike | None = None) -> float:
        """R², the share of the target's variance that `predict` explains.

        Parameters
        ----------
        X : table
            Rows with the columns that `fit` saw.
        y : vector or table
            Their targets.
        sample_weight : vector, optional
            How much each row counts.

        Returns
        -------
        float
        """
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _learn_target(self, table: Table | SparseTable, y: Any, weights: Any) -> Dataset:
        return Dataset(table, numeric_target(y, table.n_rows), weights, weights)

    def _read_target(
        self, table: Table | SparseTable, y: Any, weights: Any, name: str, training: Dataset
    ) -> Dataset:
        values = numeric_target(y, table.n_rows, name)
        if values[0].size != training.y[0].size:
            raise ValueError(f"{name} has {values[0].size} columns, and y {training.y[0].size}.")
        return Dataset(table, values, weights, weights)

    def _learn_task(self, y: np.ndarray) -> Task:
        return Regression.learn(y)

    def _task_state(self) -> Any:
        assert isinstance(self._model.task, Regression)
        return self._model.task.to_json()

    def _restore_task(self, state: Any) -> Task:
        return Regression.from_json(state)

    def _use_holdout(self, holdout: Dataset | None, train: Dataset) -> None:
        if holdout is None:
            return
        times = read_times(self.schema_, train.table, self.time_column)
        self._calibrate_on_holdout(
            holdout.table,
            self._model.predict(holdout.table),
            holdout.y,
            trained_until=None if times is None else float(times.max()),
        )
