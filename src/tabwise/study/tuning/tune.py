"""`tune`: the search for one model's best parameters."""

import warnings

from tabwise.study.dataset import Dataset, Source
from tabwise.study.jobs import UNFINISHED
from tabwise.study.options import Options, check_seconds
from tabwise.study.specs import ModelLike, complete_source, read_spec, with_metric
from tabwise.study.store import is_first_format, open_store
from tabwise.study.tuning.result import Study
from tabwise.study.tuning.search import Search
from tabwise.study.tuning.spaces import SpaceLike
from tabwise.study.workers import DaskClient, workers_for
from tabwise.support.types import (
    Columns,
    EvalSet,
    Splitter,
    StrPath,
    TableLike,
    TargetLike,
    VectorLike,
)
from tabwise.validation.metrics import MetricLike

_DEFAULT_TRIALS = 100


def tune(
    model: ModelLike,
    X: TableLike,
    y: TargetLike,
    *,
    n_trials: int | None = None,
    time_limit: float | None = None,
    space: SpaceLike | None = None,
    metric: MetricLike | None = None,
    task: str | None = None,
    sample_weight: VectorLike | None = None,
    offset: VectorLike | None = None,
    qid: VectorLike | None = None,
    text_features: Columns | bool | None = None,
    validation: int | float | Splitter | None = None,
    split: str | VectorLike | None = None,
    groups: VectorLike | None = None,
    time: VectorLike | None = None,
    time_column: str | int | None = None,
    validation_size: float | None = None,
    eval_set: EvalSet | None = None,
    eval_sample_weight: VectorLike | None = None,
    eval_offset: VectorLike | None = None,
    eval_qid: VectorLike | None = None,
    pruning: bool = True,
    storage: StrPath | None = None,
    client: DaskClient | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int | None = None,
) -> Study:
    """Search for a model's best parameters with Optuna's TPE.

    Parameters
    ----------
    model : str, estimator, or a pair of either and a dict
        A name such as "boost", "ft_transformer" or "catboost", or a scikit-learn estimator. The
        dict holds parameters to keep fixed. For LightGBM, XGBoost and CatBoost it may also give
        ``objective`` and ``monotone_constraints`` as our boosters take them.
    X : table
        The rows, with any types of column.
    y : vector
        Labels, numbers, or for a ranker grades.
    n_trials : int, optional
        The number of trials. It is 100 if neither this nor `time_limit` is given.
    time_limit : float, optional
        Seconds for the whole search.
    space : dict or callable, optional
        In place of the paper's: a dict such as ``{"num_leaves": (8, 256, "log")}``, or a function
        from an Optuna trial to parameters.
    metric : str or callable, optional
        What to optimise. Unset, it is the model's `eval_metric`, or else its objective's loss.
    task : {"classification", "regression", "ranking"}, optional
        Unset, it follows from the model, its objective, `qid` or the values of `y`.
    sample_weight : vector, optional
        Weights, for training and for scores.
    offset : vector, optional
        Added to each row's raw score, such as the log of an exposure. Networks take none.
    qid : vector, optional
        Each row's query, to tune a ranker. No split cuts a query in two.
    text_features : columns or False, optional
        The columns of free text or tags. Unset, they are recognised.
    validation : int, float or splitter, optional
        A number of folds or a scikit-learn splitter: each trial is scored by its mean over all of
        them. A share, or no value, gives one split. Copies of a row stay on one side.
    split : {"random", "stratified"}, vector or three lists of rows, optional
        How to draw the rows, or each row's part: "train", "validation" or "test". Test rows are
        left alone.
    groups : vector, optional
        Ids whose rows stay on one side of every split.
    time : vector, optional
        When each row happened. Trials are then scored on later rows than they learn from.
    time_column : str or int, optional
        As `time`, for a column of `X`. Our models get it too. Unset, it is the model's own.
    validation_size : float, optional
        The share of validation rows in a single split; 0.2 if unset.
    eval_set : pair (X, y), optional
        The validation rows, in place of a split.
    eval_sample_weight, eval_offset, eval_qid : vector, optional
        Those of `eval_set`.
    pruning : bool
        Whether to stop a trial once its learning curve shows that it cannot win.
    storage : path, optional
        An SQLite file that keeps every trial. The same call resumes where it was stopped.
    client : dask.distributed.Client, optional
        Runs trials side by side on its workers.
    n_jobs : int, optional
        Threads for each fit. Unset, all.
    random_state : int
        The seed of the split, the search and the models.
    verbose : int, optional
        1 shows progress and 0 none. Unset, long work shows it in a terminal or notebook.

    Returns
    -------
    Study
        With `best_params`, `best_score`, `best_model` and every trial.

    Examples
    --------
    >>> import tabwise as tw
    >>> from sklearn.linear_model import Ridge
    >>> X, y = [[k] for k in range(60)], [0.5 * k for k in range(60)]
    >>> tw.tune(Ridge(), X, y, space={"alpha": [1.0, 1e6]}, n_trials=4, validation=3).best_params
    {'alpha': 1.0}
    """
    check_seconds("time_limit", time_limit)
    if n_trials is None and time_limit is None:
        n_trials = _DEFAULT_TRIALS
    options = Options(n_trials, time_limit, pruning, random_state, n_jobs, verbose)
    spec, is_old = read_spec(model), is_first_format(storage)
    if is_old:
        spec = spec.for_first_format()
    source = Source(
        X,
        y,
        sample_weight=sample_weight,
        offset=offset,
        qid=qid,
        groups=groups,
        time=time,
        time_column=time_column,
        text_features=text_features,
        split=split,
        validation=validation,
        validation_size=validation_size,
        task=task,
        eval_set=eval_set,
        eval_sample_weight=eval_sample_weight,
        eval_offset=eval_offset,
        eval_qid=eval_qid,
    )
    dataset = Dataset(complete_source(source, [spec]), random_state, is_old)
    problem = dataset.for_tuning()
    learner = spec.bind(problem, dataset.source.time_column)
    if metric is None and learner.family:
        own = learner.fixed.get("eval_metric")
        metric = own[0] if isinstance(own, list | tuple) and own else own or None
    problem = with_metric(problem, [learner], metric, is_old)
    dataset.check(problem, [fold.validation for fold in problem.folds])

    workers = workers_for(problem, client)
    with open_store(storage) as store:
        store.require(problem.conditions())
        own = store.of("", spec.name)
        own.require({"parameters": spec.identity})
        search = Search(learner, space, problem, options, own)
        best = search.run(workers, keeps_model=True)
    if best.outcome.state == UNFINISHED:
        warnings.warn(
            f"No trial finished within time_limit={time_limit}, so the best is one that was cut "
            "short.",
            stacklevel=2,
        )
    problem.warn_if_leaning_on_dates(search.best_model)
    return Study(spec.name, dataset, problem, search, best)
