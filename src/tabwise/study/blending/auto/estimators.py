"""The automatic blend: the best mix of boosters and networks that a time limit allows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tabwise.estimator.docstrings import with_shared_entries
from tabwise.study.blending.auto.fit import AutoModel
from tabwise.study.blending.base import BaseBlendClassifier, BaseBlendRegressor
from tabwise.validation.decisions.settings import Threshold


@with_shared_entries
@dataclass(kw_only=True, repr=False, eq=False)
class AutoClassifier(BaseBlendClassifier, AutoModel):
    """The default booster, blended with the boosters and networks that improve it out of fold.

    Parameters
    ----------
    time_limit : float, default=300
        Seconds for the whole fit. It ends sooner once more time would not pay.
    use_networks : bool, optional
        Unset, networks take part if PyTorch is installed and they can honour the other parameters.
        True makes either an error.
    validation : int, float or splitter, optional
        The number of folds, the share of one holdout, or the splits to use. Unset, the default
        booster chooses them. Copies of a row stay in one fold.
    eval_metric : str, callable or a list of them, optional
        The first stops each model's training and orders the leaderboard. Unset, it is the loss.
    class_weight : "balanced", or a dict from label to weight, optional
        It multiplies sample_weight.
    {threshold}
    {calibration}
    monotone_constraints : dict or list, optional
        1 for a column with which the prediction may only rise, and -1 where it may only fall. Only
        boosters can keep them.
    {categorical_features}
    {text_features}
    {time_column}
    n_jobs : int, optional
        Threads. Unset, all.
    random_state : int, default=0
        The seed of the folds and the members. Where time runs short, the model also depends on the
        machine's speed.
    verbose : int, optional
        1 shows progress and 0 none. Unset, long work shows it in a terminal or notebook.

    Attributes
    ----------
    estimators_ : list
        The fitted members.
    weights_ : ndarray
        The weight of each.
    validation_score_ : dict
        The blend's score on the held-out rows, by metric. Empty if there were none.
    evals_result_ : dict
        Those scores as the blend grew, by set of rows and by metric.
    best_iteration_ : int
        The number of those steps.
    leaderboard_ : polars.DataFrame
        The blend and every candidate: scores, weight, folds, seconds, and why one is out.
    {classes_}
    {threshold_}
    {n_features_in_}
    {feature_names_in_}
    {schema_}

    Examples
    --------
    >>> import tabwise as tw
    >>> X, y = tw.make_synthetic(60, 0, n_columns=2)
    >>> model = tw.AutoClassifier(time_limit=60, use_networks=False).fit(X, y > 0)
    >>> model.predict_proba(X).shape
    (60, 2)
    """

    class_weight: str | Mapping[object, float] | None = None
    threshold: Threshold | None = None
    calibration: str | None = None


@with_shared_entries
@dataclass(kw_only=True, repr=False, eq=False)
class AutoRegressor(BaseBlendRegressor, AutoModel):
    """Boosters and networks for one number or several, blended by their out-of-fold predictions.

    Parameters
    ----------
    time_limit : float, default=300
        Seconds for the whole fit. It ends sooner once more time would not pay.
    use_networks : bool, optional
        Unset, networks take part if PyTorch is installed and they can honour the other parameters.
        True makes either an error.
    validation : int, float or splitter, optional
        The number of folds, the share of one holdout, or the splits to use. Unset, the default
        booster chooses them. Copies of a row stay in one fold.
    eval_metric : str, callable or a list of them, optional
        The first stops each model's training and orders the leaderboard. Unset, it is the loss.
    objective : str or callable, optional
        The loss, as for `BoostRegressor`. The weights minimise it too. Only boosters have others
        than the squared error.
    quantiles, tweedie_power, huber_delta : float, optional
        The objective's parameters, as for `BoostRegressor`. `quantiles` may list several.
    monotone_constraints : dict or list, optional
        1 for a column with which the prediction may only rise, and -1 where it may only fall. Only
        boosters can keep them.
    {categorical_features}
    {text_features}
    {time_column}
    n_jobs : int, optional
        Threads. Unset, all.
    random_state : int, default=0
        The seed of the folds and the members. Where time runs short, the model also depends on the
        machine's speed.
    verbose : int, optional
        1 shows progress and 0 none. Unset, long work shows it in a terminal or notebook.

    Attributes
    ----------
    estimators_ : list
        The fitted members.
    weights_ : ndarray
        The weight of each.
    validation_score_ : dict
        The blend's score on the held-out rows, by metric. Empty if there were none.
    evals_result_ : dict
        Those scores as the blend grew, by set of rows and by metric.
    best_iteration_ : int
        The number of those steps.
    leaderboard_ : polars.DataFrame
        The blend and every candidate: scores, weight, folds, seconds, and why one is out.
    {n_features_in_}
    {feature_names_in_}
    {schema_}

    Examples
    --------
    >>> import tabwise as tw
    >>> X, y = tw.make_synthetic(60, 0, n_columns=2)
    >>> model = tw.AutoRegressor(time_limit=60, use_networks=False).fit(X, y)
    >>> model.predict(X).shape
    (60,)
    """

    objective: str | Callable[..., tuple[np.ndarray, np.ndarray]] | None = None
    quantiles: float | Sequence[float] | None = None
    tweedie_power: float | None = None
    huber_delta: float | None = None
