"""What the presets make of the parameters that the user left unset."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tabwise.boost.dataset import Dataset
from tabwise.boost.losses import Loss

# On a log scale, a Newton step beyond this comes from a vanishing Hessian and overshoots.
_PLAIN_LOG_STEP = 20.0
_HOLDOUT_SHARE = 0.15
_FEWEST_ROWS_TO_HOLD_OUT = 100  # Below this, a holdout's score is mostly noise.


def fill(
    given: Mapping[str, Any],
    plain: Mapping[str, Any],
    data: Dataset,
    loss: Loss,
    has_eval_set: bool,
) -> dict[str, Any]:
    """All parameters' values. ``given`` always wins."""
    is_log_scale = loss.link in ("logistic", "softmax", "exp") and loss.name != "custom"
    values = {**plain, "max_delta_step": _PLAIN_LOG_STEP * is_log_scale, "sampling": "none"}
    if given.get("preset", "auto") == "auto":
        values |= _automatic(given, data, loss, has_eval_set)
    values |= given
    if values["early_stopping_rounds"] and not has_eval_set and values["validation"] is None:
        values["validation"] = _HOLDOUT_SHARE
    return values


def _automatic(
    given: Mapping[str, Any], data: Dataset, loss: Loss, has_eval_set: bool
) -> dict[str, Any]:
    values: dict[str, Any] = {
        "min_child_samples": int(np.clip(data.n_rows // 50, 1, 20)),
        "refit": True,
    }
    # A number of rounds that the user gives is exact, unless they also ask for validation.
    may_hold_out = data.n_rows >= _FEWEST_ROWS_TO_HOLD_OUT and "n_estimators" not in given
    wants_validation = has_eval_set or "validation" in given
    if given.get("early_stopping_rounds", wants_validation or may_hold_out):
        values |= {"n_estimators": 5000, "early_stopping_rounds": 50}
        if "n_estimators" not in given:
            values["learning_rate"] = 0.05
    return values
