"""The boosters' parameters, each declared once: its meaning, its check and its plain default.

The classes here give the estimators their ``__init__``. Docstrings and the page of parameters in
the manual are drawn from them.
"""

import inspect
import numbers
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from tabwise.boost.tree.splits import MAX_LEAVES
from tabwise.estimator.docstrings import SHARED
from tabwise.portable import Unsaved
from tabwise.support.types import Columns, Splitter
from tabwise.validation.decisions.settings import Threshold
from tabwise.validation.metrics import MetricLike


@dataclass(frozen=True)
class Rule:
    """What a parameter may be, in words and as a test."""

    words: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.words}, or {other.words}", lambda v: self.accepts(v) or other.accepts(v)
        )


def _is_number(value: Any, kind: type = numbers.Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _integer(low: int, high: float = np.inf) -> Rule:
    words = f"an integer from {low:,}" + (f" to {high:,}" if high < np.inf else " up")
    return Rule(words, lambda v: _is_number(v, numbers.Integral) and low <= v <= high)


def _number(words: str, accepts: Callable[[float], bool]) -> Rule:
    return Rule(f"a number {words}", lambda v: _is_number(v) and accepts(v))


def _one_of(*names: str) -> Rule:
    return Rule(" or ".join(map(repr, names)), lambda v: isinstance(v, str) and v in names)


def _is_list(value: Any) -> bool:
    return not isinstance(value, str | bytes | Mapping) and hasattr(value, "__len__")


def _are_levels(value: Any) -> bool:
    levels = list(value) if _is_list(value) else [value]
    are_valid = all(_is_number(level) and 0 < level < 1 for level in levels)
    return are_valid and len(levels) > 0 and sorted(set(levels)) == levels


def _are_members(value: Any) -> bool:
    rules = {item.name: item.metadata["rule"] for item in fields(BoostParameters)}
    rules = {name: rules[name] for name in _MEMBER_PARAMETERS} | {"weight": _POSITIVE}
    return (
        _is_list(value)
        and len(value) > 0
        and all(isinstance(member, Mapping) for member in value)
        and all(k in rules and rules[k].accepts(v) for member in value for k, v in member.items())
    )


_MEMBER_PARAMETERS = (
    "additive_start",
    "category_statistics",
    "learning_rate",
    "num_leaves",
    "max_depth",
    "threshold_noise",
)
_MEMBER_WORDS = f"a list of dicts with valid values of weight, {', '.join(_MEMBER_PARAMETERS)}"
_COLUMN = Rule(
    "a name or a position", lambda v: isinstance(v, str) or _is_number(v, numbers.Integral)
)
_POSITIVE = _number("above 0", lambda v: 0 < v < np.inf)
_NOT_NEGATIVE = _number("from 0 up", lambda v: 0 <= v < np.inf)
_SHARE = _number("above 0 and at most 1", lambda v: 0 < v <= 1)
_BELOW_ONE = _number("from 0 to below 1", lambda v: 0 <= v < 1)
_FLAG = Rule("True or False", lambda v: isinstance(v, bool | np.bool_))
_PATH = Rule("a path", lambda v: isinstance(v, str | os.PathLike))
_FUNCTION = Rule("a function", callable)
_CHECKED_LATER = Rule("", lambda v: True)
_SPLITTER = Rule(
    "a splitter",
    lambda v: hasattr(v, "get_n_splits") or (hasattr(v, "split") and not isinstance(v, str)),
)
_RANDOM_STATE = Rule(
    "a RandomState", lambda v: isinstance(v, np.random.RandomState | np.random.Generator)
)


def _declare(rule: Rule, meaning: str, plain: Any = None, default: Any = None) -> Any:
    return field(default=default, metadata={"rule": rule, "meaning": meaning, "plain": plain})


@dataclass(kw_only=True, repr=False, eq=False)
class BoostParameters:
    preset: str | None = _declare(
        _one_of("auto", "plain"),
        "Fills in the parameters that are None: 'auto' for accuracy without tuning, 'plain' for "
        "the textbook algorithm with LightGBM's defaults.",
        "auto",
        "auto",
    )
    n_estimators: int | None = _declare(
        _integer(1), "The number of rounds, or the most of them with early stopping.", 100
    )
    learning_rate: float | None = _declare(_POSITIVE, "Shrinks each tree's values.", 0.1)
    num_leaves: int | None = _declare(_integer(2, MAX_LEAVES), "The most leaves in a tree.", 31)
    max_depth: int | None = _declare(_integer(-1), "The deepest leaf; -1 or 0 for no limit.", -1)
    grow_policy: str | None = _declare(
        _one_of("leafwise", "depthwise"),
        "Split the leaf that gains most, or the shallowest.",
        "leafwise",
    )
    min_child_samples: int | None = _declare(_integer(0), "The fewest rows in a leaf.", 20)
    min_child_weight: float | None = _declare(
        _NOT_NEGATIVE, "The least sum of Hessians in a leaf.", 1e-3
    )
    min_split_gain: float | None = _declare(_NOT_NEGATIVE, "What a split must gain.", 0.0)
    reg_lambda: float | None = _declare(_NOT_NEGATIVE, "The L2 penalty on leaf values.", 0.0)
    reg_alpha: float | None = _declare(_NOT_NEGATIVE, "The L1 penalty on leaf values.", 0.0)
    max_delta_step: float | None = _declare(
        _NOT_NEGATIVE,
        "The largest leaf value before shrinking; 0 for no limit. Unset, losses on a log scale "
        "get one, since a Newton step can be wild where the Hessian is tiny.",
    )
    sampling: str | None = _declare(
        _one_of("none", "uniform", "goss", "mvs"),
        "How each round's rows are drawn. Unset, it follows from subsample, top_rate and "
        "other_rate.",
    )
    subsample: float | None = _declare(
        _SHARE, "The share of rows that 'uniform' or 'mvs' keeps; 0.5 if unset."
    )
    top_rate: float | None = _declare(
        _BELOW_ONE, "The share of rows that 'goss' keeps for their large gradients; 0.2 if unset."
    )
    other_rate: float | None = _declare(
        _SHARE, "The share of all rows that 'goss' draws from the rest; 0.1 if unset."
    )
    colsample_bytree: float | None = _declare(_SHARE, "The share of columns for each tree.", 1.0)
    feature_noise: float | None = _declare(
        _BELOW_ONE, "In each node, a column's gains lose a random share, up to this one.", 0.0
    )
    threshold_noise: float | None = _declare(
        _BELOW_ONE,
        "The share of the numeric thresholds that each node leaves untried. Under preset='auto', "
        "it still tries about two of every column's.",
        0.0,
    )
    vector_leaves: bool | None = _declare(
        _FLAG, "Grow one tree a round for all classes or labels, and not one for each.", False
    )
    max_bin: int | str | None = _declare(
        _integer(2) | _one_of("exact"),
        "The most bins of a numeric column; 'exact' gives each distinct value one.",
        255,
    )
    bundle_features: bool | None = _declare(
        _FLAG, "Store columns that are seldom non-zero together as one (EFB).", True
    )
    max_conflict_rate: float | None = _declare(
        _BELOW_ONE, "The share of rows in which a bundle may lose a value.", 0.0
    )
    categorical_features: Columns | None = _declare(
        _CHECKED_LATER,
        "Columns to read as categories besides those of strings: names or positions.",
    )
    text_features: Columns | bool | None = _declare(
        _CHECKED_LATER,
        "Columns of free text or tags, whose words become features: names or positions. Unset, "
        "'auto' recognises them and 'plain' has none. With False, every column of strings is "
        "categorical.",
    )
    time_column: str | int | None = _declare(_COLUMN, SHARED["time_column"].meaning)
    additive_start: bool | None = _declare(
        _FLAG,
        "Start from a penalised sum of one term for each column (a curve, the effects of levels or "
        "of words, a trend, seasons), which the trees then correct.",
        False,
    )
    ensemble: bool | Sequence[Mapping[str, float]] | None = _declare(
        _FLAG | Rule(_MEMBER_WORDS, _are_members),
        "Average two sets of trees, with and without the additive start, by weights learned on the "
        "held-out rows. A list gives the sets and their weights outright, as params_ does.",
        False,
    )
    category_statistics: bool | None = _declare(
        _FLAG,
        "Replace a column of many categories by each level's effect and count, and treat an unseen "
        "level of any other as its most ordinary one.",
        False,
    )
    column_pairs: int | None = _declare(
        _integer(0),
        "The most columns to derive: ratios, products, sums and differences of two numbers; "
        "the times of day, week and year of a date; and under 'auto', the joint effects of two "
        "categories.",
        0,
    )
    monotone_constraints: Mapping[str | int, int] | Sequence[int] | None = _declare(
        Rule("a dict or a list", lambda v: isinstance(v, Mapping) or _is_list(v)),
        "1 where the prediction may only rise with a column and -1 where it may only fall: a dict "
        "by name or position, or a list with an entry for each column.",
    )
    interaction_constraints: Sequence[Sequence[str | int]] | None = _declare(
        Rule("a list of lists of columns", lambda v: _is_list(v) and all(map(_is_list, v))),
        "Sets of columns that may meet on a path of a tree. Columns in no set form one more.",
    )
    early_stopping_rounds: int | None = _declare(
        _integer(0), "Stop after this many rounds without a better score; 0 is off.", 0
    )
    eval_metric: MetricLike | Sequence[MetricLike] | None = _declare(
        _CHECKED_LATER,
        "A metric's name, a function (y_true, y_pred), or a list of them, whose first decides. "
        "Unset, it is the loss.",
    )
    validation: float | Splitter | None = _declare(
        _number("between 0 and 1", lambda v: 0 < v < 1) | _integer(2) | _SPLITTER,
        "The rows to hold out when there is no eval_set: a share, a number of folds, or a "
        "scikit-learn splitter.",
    )
    validation_repeats: int | None = _declare(
        _integer(1), "How many random holdouts choose the rounds, by their mean score.", 1
    )
    validation_stride: int | None = _declare(
        _integer(1, 10),
        "Before a refit, the holdout's run takes one long step for this many rounds. The scores "
        "in between are interpolated, and measured_rounds_ lists the others. refit_steps does the "
        "same with measured scores alone.",
        1,
    )
    pilot_runs: bool | None = _declare(
        _FLAG,
        "Let short runs on the validation rows choose among the unset of column_pairs, num_leaves, "
        "max_depth, colsample_bytree, threshold_noise, vector_leaves and learning_rate, and with "
        "the last, refit_steps.",
        False,
    )
    time_limit: float | None = _declare(
        _POSITIVE, "Seconds for the whole fit. The model then depends on the machine's speed."
    )
    refit: bool | None = _declare(
        _FLAG,
        "After held-out rows have chosen the rounds, train again on all rows. Without that, the "
        "folds' models are averaged.",
        False,
    )
    refit_steps: int | None = _declare(
        _integer(1, 10),
        "The refit takes this many shorter steps for each round, which is more accurate than one.",
        1,
    )
    warm_start: bool | None = _declare(
        _FLAG, "Let fit add rounds to the fitted model, up to n_estimators in all.", False, False
    )
    checkpoint: str | os.PathLike[str] | None = _declare(
        _PATH,
        "A file that keeps the fit's progress. The same call resumes from it, and removes it.",
    )
    bins_folder: str | os.PathLike[str] | None = _declare(
        _PATH, "A folder in which to keep the binned columns during the fit, instead of in memory."
    )
    n_jobs: int | None = _declare(
        Rule("an integer other than 0", lambda v: _is_number(v, numbers.Integral) and v != 0),
        "Threads; None or -1 for all. The model does not depend on it.",
    )
    device: str | None = _declare(
        _one_of("cpu", "cuda"),
        "Where trees are grown: 'cuda' is the first NVIDIA GPU. The model does not depend on it, "
        "and predicts on the CPU.",
        "cpu",
        "cpu",
    )
    random_state: int | np.random.RandomState | np.random.Generator | None = _declare(
        _integer(0) | _RANDOM_STATE, "The seed of every draw.", 0, 0
    )
    verbose: int | None = _declare(
        _integer(-1) | _FLAG,
        "1 shows a progress bar and 0 none. Unset, long work shows one in a terminal or notebook.",
    )


@dataclass(kw_only=True, repr=False, eq=False)
class ClassifierParameters(BoostParameters):
    objective: str | Callable[..., tuple[np.ndarray, np.ndarray]] | None = _declare(
        _one_of("log_loss", "binary", "multiclass") | _FUNCTION,
        "The log loss, under any of these names, or a function (y_true, raw) -> (gradients, "
        "Hessians).",
        "log_loss",
    )
    class_weight: str | Mapping[object, float] | None = _declare(
        _CHECKED_LATER,
        "'balanced', or a dict from label to weight. It multiplies sample_weight, in eval sets "
        "too.",
    )
    threshold: Threshold | None = _declare(_CHECKED_LATER, SHARED["threshold"].meaning)
    calibration: str | None = _declare(_CHECKED_LATER, SHARED["calibration"].meaning)


@dataclass(kw_only=True, repr=False, eq=False)
class RegressorParameters(BoostParameters):
    objective: str | Callable[..., tuple[np.ndarray, np.ndarray]] | None = _declare(
        _one_of("squared_error", "mae", "huber", "quantile", "poisson", "gamma", "tweedie")
        | _FUNCTION,
        "The loss, or a function (y_true, raw) -> (gradients, Hessians). Unset, it is "
        "'squared_error' unless one of the next three parameters is given.",
    )
    quantiles: float | Sequence[float] | None = _declare(
        Rule("one level or several rising ones, each between 0 and 1", _are_levels),
        "The levels that 'quantile' predicts; 0.5 if unset.",
    )
    huber_delta: float | None = _declare(
        _POSITIVE, "The error, in the target's units, beyond which 'huber' is linear; 0.9 if unset."
    )
    tweedie_power: float | None = _declare(
        _number("from 1 to 2", lambda v: 1 <= v <= 2),
        "The power of the mean that the variance follows under 'tweedie'; 1.5 if unset.",
    )


@dataclass(kw_only=True, repr=False, eq=False)
class RankerParameters(BoostParameters):
    objective: str | Callable[..., tuple[np.ndarray, np.ndarray]] | None = _declare(
        _one_of("lambdarank") | _FUNCTION,
        "LambdaRank, or a function (y_true, raw, query codes) -> (gradients, Hessians).",
        "lambdarank",
    )


T = TypeVar("T", bound=BoostParameters)


def given_values(model: BoostParameters) -> dict[str, Any]:
    """The parameters that are set, each checked on its own."""
    given = {}
    for item in fields(model):
        value, rule = getattr(model, item.name), item.metadata["rule"]
        if isinstance(value, Unsaved):
            raise value.error(item.name)
        if value is not None:
            if not rule.accepts(value):
                raise ValueError(f"{item.name} must be {rule.words}, not {value!r}.")
            given[item.name] = value.item() if isinstance(value, np.generic) else value
    return given


def document(cls: type[T]) -> type[T]:
    """Write the parameters into a class's docstring, in place of its line ``{parameters}``."""
    lines = []
    for item in fields(cls):
        rule, meaning, plain = (item.metadata[key] for key in ("rule", "meaning", "plain"))
        if plain is not None and item.default is None:
            meaning += f" The plain preset has {plain!r}."
        default = "optional" if item.default is None else f"default={item.default!r}"
        lines.append(f"{item.name} : {', '.join(filter(None, [rule.words, default]))}")
        lines += textwrap.wrap(meaning, 92, initial_indent="    ", subsequent_indent="    ")
    text = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = text.replace("{parameters}", "\n".join(lines))
    return cls
