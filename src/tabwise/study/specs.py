"""The models that a user names, before they meet a table."""

import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, TypeAlias

from sklearn.base import clone

import tabwise
from tabwise.estimator.base import TabularEstimator
from tabwise.estimator.published import at_published_sizes
from tabwise.portable import to_portable
from tabwise.study.dataset import Source
from tabwise.study.learners import BlendLearner, Learner, OwnLearner
from tabwise.study.peers import PEERS
from tabwise.study.problem import Problem
from tabwise.support.types import Model
from tabwise.table.values import quote
from tabwise.validation.metrics import Metric, MetricLike, Objective
from tabwise.validation.tasks import task_of_parameters
from tabwise.validation.times import time_column_of

ModelLike: TypeAlias = str | Model | tuple[str | Model, Mapping[str, Any]]
"""A name such as "boost", an estimator, or a pair of either and parameters to hold fixed."""

NETWORKS = (
    "tabm",
    "realmlp",
    "mlp",
    "resnet",
    "ft_transformer",
    "node",
    "autoint",
    "dcn2",
    "snn",
    "tabnet",
    "grownet",
)
_NAMES = ("boost", *NETWORKS, *PEERS, "auto")
# These say how a fit is run, and not what it learns.
_OPERATIONAL = frozenset(["n_jobs", "thread_count", "verbose", "device"])
_ESTIMATOR_SUFFIXES = {"regression": "Regressor", "ranking": "Ranker"}


@dataclass(frozen=True)
class ModelSpec:
    name: str
    model: Any  # The name of a family, or an estimator.
    params: dict[str, Any]
    is_first_format: bool = False

    @property
    def task(self) -> str | None:
        """The one task that it serves, if its class or its parameters say so."""
        if isinstance(self.model, str):
            is_peer = self.model in PEERS and PEERS[self.model].is_regression(self.params)
            return "regression" if is_peer else task_of_parameters(self.params)
        if "qid" in inspect.signature(self.model.fit).parameters:
            return "ranking"
        has_tags = hasattr(self.model, "__sklearn_tags__")
        kind = self.model.__sklearn_tags__().estimator_type if has_tags else None
        kind = kind or getattr(self.model, "_estimator_type", None)
        return {"classifier": "classification", "regressor": "regression"}.get(str(kind))

    @property
    def identity(self) -> Any:
        """As JSON. It leaves defaults out, since a later release may have more parameters."""
        return [_describe(self.model), _describe_parameters(self.params)]

    @property
    def time_column(self) -> str | int | None:
        return self.params.get("time_column", time_column_of(self.model))

    def for_first_format(self) -> "ModelSpec":
        """As a study of that format has it: networks have the papers' protocol and sizes."""
        return replace(self, model=at_published_sizes(self.model), is_first_format=True)

    def bind(self, problem: Problem, time_column: str | int | None = None) -> Learner:
        """The model for this table. One of ours gets the study's `time_column`."""
        if isinstance(self.model, str) and self.model in PEERS:
            learner: Learner = PEERS[self.model].build(self.name, self.model, self.params, problem)
        else:
            estimator, fixed = self._estimator(problem.task), dict(self.params)
            if not isinstance(self.model, str):
                fixed = _changed_parameters(self.model, nested=True) | fixed
            if self.is_first_format and _family_of(estimator) in NETWORKS:
                estimator.set_params(preset="paper")
            estimator.set_params(**self.params)
            family, is_ours = _family_of(estimator), isinstance(estimator, TabularEstimator)
            if is_ours and hasattr(estimator, "time_column") and time_column is not None:
                estimator.set_params(time_column=time_column)
            kind = OwnLearner if family else BlendLearner if is_ours else Learner
            learner = kind(self.name, estimator, fixed, family)
        learner.check(problem)
        return learner

    def _estimator(self, task: str) -> Any:
        if not isinstance(self.model, str):
            return clone(self.model)
        if task == "ranking" and self.model != "boost":
            raise ValueError(f"{self.name!r} cannot rank. Tune 'boost', or a BoostRanker.")
        suffix = _ESTIMATOR_SUFFIXES.get(task, "Classifier")
        if self.model in ("boost", "auto"):
            return getattr(tabwise, self.model.title() + suffix)()
        return getattr(tabwise, f"Neural{suffix}")(network=self.model)


def read_specs(models: Any) -> list[ModelSpec]:
    """From one model, a list of them, or a dict from a name of the user's to a model."""
    if isinstance(models, Mapping):
        specs = [replace(read_spec(model), name=str(name)) for name, model in models.items()]
    else:
        is_list = isinstance(models, list | tuple) and not _has_parameters(models)
        specs = [read_spec(model) for model in (models if is_list else [models])]
    if not specs:
        raise ValueError("models is empty.")
    name, count = Counter(spec.name for spec in specs).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"{count} of the models are called {quote(name)}. Give each a name of its own, as in "
            "{'small': ..., 'large': ...}."
        )
    return specs


def _has_parameters(model: Any) -> bool:
    return isinstance(model, list | tuple) and len(model) == 2 and isinstance(model[1], Mapping)


def read_spec(model: Any) -> ModelSpec:
    model, params = (model[0], dict(model[1])) if _has_parameters(model) else (model, {})
    if isinstance(model, str):
        if model not in _NAMES:
            close = get_close_matches(model.lower(), _NAMES, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Use one of {', '.join(_NAMES)}."
            raise ValueError(f"There is no model named {quote(model)}. {hint}")
        return ModelSpec(model, model, params)
    if isinstance(model, type) or not all(hasattr(model, m) for m in ("get_params", "predict")):
        raise TypeError(
            "A model must be a name, a scikit-learn estimator, or a pair of either and a dict of "
            f"parameters, not {quote(model)}."
        )
    final = model.steps[-1][1] if hasattr(model, "steps") else model
    return ModelSpec(_family_of(model) or type(final).__name__, model, params)


def complete_source(source: Source, specs: Sequence[ModelSpec]) -> Source:
    """The models settle the task and the time column, where the user has not."""
    task, time_column = source.task, source.time_column
    for spec in specs:
        task = task or spec.task
        if spec.task not in (None, task) and task in ("classification", "regression", "ranking"):
            raise ValueError(f"{spec.name!r} is for {spec.task}, but the task is {task}.")
        time_column = spec.time_column if time_column is None else time_column
        if spec.time_column not in (None, time_column):
            raise ValueError(
                f"{spec.name!r} has time_column={quote(spec.time_column)}, but the study goes by "
                f"{quote(time_column)}."
            )
    return replace(source, task=task, time_column=time_column)


def with_metric(
    problem: Problem, learners: Sequence[Learner], metric: MetricLike | None, is_first_format: bool
) -> Problem:
    """Choose a metric on which all can be scored, or refuse the user's.

    Unset, it is the loss of the objective that the models share. Where they differ, any of their
    losses would favour one, so it is the task's usual loss, as in all studies of the first format.
    """
    objectives = {each.objective for each in learners} - {None}
    objective = (objectives.pop() if len(objectives) == 1 else None) or Objective()
    lacking = [each.name for each in learners if problem.labels and not each.has_probabilities]
    if metric is None and lacking:
        metric = "accuracy"
    elif metric is None and is_first_format:
        objective = Objective()
    problem = problem.with_metric(metric, objective)
    if lacking and not callable(metric) and needs_probabilities(problem.metric):
        raise ValueError(
            f"{lacking[0]!r} gives no probabilities, which {problem.metric.name} needs. Use "
            "metric='accuracy', or wrap it in scikit-learn's CalibratedClassifierCV."
        )
    return problem


def needs_probabilities(metric: Metric) -> bool:
    return not metric.takes_chosen


def _family_of(estimator: Any) -> str | None:
    ancestors = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(estimator).mro()}
    if ("tabwise", "NeuralEstimator") in ancestors:
        return getattr(estimator.network, "name", estimator.network)
    return "boost" if ("tabwise", "BoostParameters") in ancestors else None


def _changed_parameters(estimator: Any, nested: bool = False) -> dict[str, Any]:
    declared = inspect.signature(type(estimator).__init__).parameters
    changed = {}
    for name, value in estimator.get_params(deep=False).items():
        default = declared[name].default if name in declared else None
        if repr(value) != repr(default):
            changed[name] = value
        if nested and _is_configurable(value):
            changed |= {f"{name}__{k}": v for k, v in _changed_parameters(value, True).items()}
    return changed


def _is_configurable(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _describe_parameters(params: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _describe(params[name]) for name in sorted(params.keys() - _OPERATIONAL)}


def _describe(value: Any) -> Any:
    if _is_configurable(value):
        return {type(value).__name__: _describe_parameters(_changed_parameters(value))}
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    return to_portable(value)


def describe_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters as JSON data, to show them and to tell them from others."""
    return {name: _describe(value) for name, value in params.items()}
