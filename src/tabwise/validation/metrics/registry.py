"""Metrics by name, for `eval_metric`, `threshold`, tuning, comparison and evaluation alike."""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tabwise.portable import Unsaved
from tabwise.validation.metrics import decisions, probabilities, ranking, regression
from tabwise.validation.metrics.functions import from_function, from_scorer_name
from tabwise.validation.metrics.metric import Domain, Metric
from tabwise.validation.metrics.objective import Objective
from tabwise.validation.metrics.sums import Weights

MetricLike: TypeAlias = str | Callable[..., float] | Metric
"""A metric's name, a function ``f(y_true, y_pred)``, or a scikit-learn scorer."""

# scikit-learn's names for metrics of ours. Under "neg_" they keep its sign, so higher is better.
_SCORER_NAMES = {
    "roc_auc": "auc",
    "roc_auc_ovr": "auc",
    "matthews_corrcoef": "mcc",
    "neg_log_loss": "log_loss",
    "neg_brier_score": "brier",
    "neg_mean_squared_error": "mse",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
    "neg_mean_absolute_percentage_error": "mape",
    "neg_mean_squared_log_error": "msle",
    "neg_root_mean_squared_log_error": "rmsle",
    "neg_mean_poisson_deviance": "poisson_deviance",
    "neg_mean_gamma_deviance": "gamma_deviance",
}
_BY_CLASS: dict[str, decisions.CountScore] = {
    "precision": decisions.precision,
    "recall": decisions.recall,
    "f1": partial(decisions.f_score, 1.0),
    "f2": partial(decisions.f_score, 2.0),
    "f0.5": partial(decisions.f_score, 0.5),
}
_AVERAGED_NAME = re.compile(r"(.+)_(macro|micro|weighted)")
_RANKING_NAME = re.compile(r"(ndcg|map)(?:@([1-9]\d{0,8}))?", re.A)
_NAME_WITH_NUMBER = re.compile(r"(pinball|tweedie_deviance|huber)@(\d*\.?\d+)", re.A)
_SQUARED_ERROR = Objective()


def get_metric(
    metric: MetricLike | None,
    task: str,
    objective: Objective = _SQUARED_ERROR,
    parameter: str = "eval_metric",
) -> Metric:
    """The metric with this name, or a user's function as a metric.

    Parameters
    ----------
    metric : str, callable or None
        One of `metric_names`, or a scikit-learn scorer or its name. None is the objective's own
        loss. A function is called as ``f(y_true, y_pred)``, with ``sample_weight=`` and ``qid=`` if
        it has such parameters. With two classes, ``y_pred`` is the probability of the second. Lower
        is better, unless the function has the attribute ``higher_is_better = True``.
    task : {"regression", "binary", "multiclass", "ranking"}
        What is predicted.
    objective : Objective
        The model's, which gives "pinball" its levels, "tweedie_deviance" its power and "huber" its
        delta. A name can state its own, as in "pinball@0.9".
    parameter : str
        What an error calls the metric: an argument's name, or a flag such as "--metric".

    Returns
    -------
    Metric
        It keeps the name that it was asked for by.

    Examples
    --------
    >>> get_metric("wape", "regression")(np.array([1.0, 3.0]), np.array([2.0, 3.0]))
    0.25
    """
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, Unsaved):
        raise metric.error(parameter)
    if callable(metric):
        return from_function(metric, task)
    name = objective.default_metric(task) if metric is None else metric
    found = _find(name, task, objective) if isinstance(name, str) else None
    if found is None:
        raise ValueError(_refusal(name, task, parameter))
    return found


def get_metrics(
    metrics: MetricLike | Sequence[MetricLike | None] | None,
    task: str,
    objective: Objective = _SQUARED_ERROR,
    parameter: str = "eval_metric",
) -> list[Metric]:
    """`get_metric` for one metric or a list. None, or an empty list, is the objective's loss."""
    listed: list[Any] = list(metrics) if isinstance(metrics, list | tuple) else [metrics]
    found = [get_metric(each, task, objective, parameter) for each in listed or [None]]
    names = [metric.name for metric in found]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{parameter} lists two metrics of one name: {repeated[0]!r}.")
    return found


def metric_names(task: str) -> list[str]:
    """The names of our own metrics for a task."""
    if task == "ranking":
        return ["ndcg", "ndcg@K", "map", "map@K"]
    return list(_known(task, _SQUARED_ERROR))


def _known(task: str, objective: Objective) -> dict[str, Metric]:
    if task == "regression":
        metrics = [
            Metric("rmse", regression.rmse),
            Metric("mse", regression.mse),
            Metric("mae", regression.mae),
            Metric("r2", regression.r2, True),
            Metric("mape", regression.mape, domain="other than zero"),
            Metric("wape", regression.wape),
            Metric("rmsle", regression.rmsle, domain="of zero or more"),
            Metric("msle", regression.msle, domain="of zero or more"),
            Metric("gini", regression.gini, True),
            _deviance("poisson_deviance", 1),
            _deviance("gamma_deviance", 2),
            _deviance("tweedie_deviance", objective.tweedie_power),
            Metric("pinball", partial(regression.pinball, objective.quantiles)),
            Metric("huber", partial(regression.huber, objective.huber_delta)),
        ]
    else:
        way = "binary" if task == "binary" else "macro"
        metrics = [
            Metric("log_loss", probabilities.log_loss),
            _of_counts("accuracy", decisions.accuracy),
            _of_counts("error", decisions.error_rate, higher_is_better=False),
            _of_counts("balanced_accuracy", decisions.balanced_accuracy),
            Metric("auc", probabilities.auc, True),
            Metric("average_precision", probabilities.average_precision, True),
            Metric("brier", probabilities.brier),
            Metric("gini", probabilities.gini, True),
            *(_of_counts(n, partial(decisions.average, s, way)) for n, s in _BY_CLASS.items()),
            _of_counts("mcc", decisions.mcc),
        ]
    return {metric.name: metric for metric in metrics}


def _deviance(name: str, power: float) -> Metric:
    domain: Domain = "of zero or more" if power < 2 else "above zero"
    return Metric(name, partial(regression.deviance, power), domain=domain)


def _of_counts(name: str, score: decisions.CountScore, higher_is_better: bool = True) -> Metric:
    function = partial(decisions.score_decisions, score)
    return Metric(name, function, higher_is_better, takes_chosen=True, of_counts=score)


def _find(name: str, task: str, objective: Objective) -> Metric | None:
    if task == "ranking":
        if (match := _RANKING_NAME.fullmatch(name)) is None:
            return None
        score = ranking.ndcg if match[1] == "ndcg" else ranking.mean_average_precision
        function = partial(_call_ranking, score, int(match[2] or 0) or None)
        return Metric(name, function, higher_is_better=True, is_mean_over_queries=True)
    own_name = _SCORER_NAMES.get(name, name)
    if metric := _known(task, objective).get(own_name):
        if name.startswith("neg_"):
            metric = replace(
                metric, function=partial(_negated, metric.function), higher_is_better=True
            )
        return replace(metric, name=name)
    if own_name in _known("binary" if task == "regression" else "regression", objective):
        return None
    if task == "regression" and (match := _NAME_WITH_NUMBER.fullmatch(name)):
        return _with_number(name, match[1], float(match[2]), objective)
    if task != "regression" and (match := _AVERAGED_NAME.fullmatch(name)) and match[1] in _BY_CLASS:
        return _of_counts(name, partial(decisions.average, _BY_CLASS[match[1]], match[2]))
    return from_scorer_name(name, task)


def _with_number(name: str, kind: str, number: float, objective: Objective) -> Metric:
    if kind == "huber" and number > 0:
        return Metric(name, partial(regression.huber, number))
    if kind == "tweedie_deviance" and 1 <= number <= 2:
        return _deviance(name, number)
    levels = objective.quantiles
    if kind == "pinball" and len(levels) == 1 and 0 < number < 1:
        return Metric(name, partial(regression.pinball, (number,)))
    if kind == "pinball" and number in levels:
        return Metric(name, partial(_pinball_of_column, number, levels.index(number)))
    wanted = {
        "huber": "a delta above zero",
        "tweedie_deviance": "a power from 1 to 2",
        "pinball": "a level between 0 and 1"
        if len(levels) == 1
        else f"one of the quantiles {levels}",
    }
    raise ValueError(f"The metric {name!r} needs {wanted[kind]} after the @.")


def _pinball_of_column(
    level: float, column: int, y: np.ndarray, prediction: np.ndarray, weights: Weights
) -> float:
    return regression.pinball((level,), y[:, column], prediction[:, column], weights)


def _negated(function: Callable[..., float], *arguments: Any) -> float:
    return -function(*arguments)


def _call_ranking(
    score: Callable[..., float], k: int | None, y: Any, scores: Any, weights: Weights, qid: Any
) -> float:
    return score(y, scores, qid, k, weights)


def _refusal(name: object, task: str, parameter: str) -> str:
    is_flag, names = parameter.startswith("-"), metric_names(task)
    text = str(name).lower()
    alike = [n for n in names if n.startswith(text)] or difflib.get_close_matches(
        text, names, 1, 0.75
    )
    others = ["the name of a scikit-learn scorer"] * (task != "ranking")
    *first, last = [*names, *others, *["a function"] * (not is_flag)]
    return (
        f"{parameter}{' ' if is_flag else '='}{name!r} is not a {task} metric. "
        f"Use {', '.join(first)} or {last}." + (f" Did you mean {alike[0]!r}?" if alike else "")
    )
