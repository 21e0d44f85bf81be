"""The parameters of one fit, checked and with every unset one filled in.

`tabwise.boost.parameters` says what each means. Below the estimators, code sees only this.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tabwise.support.types import Columns, Splitter, StrPath


def has_constraints(values: Mapping[str, Any]) -> bool:
    """Whether these parameters hold any monotone or interaction constraint."""
    given = (values.get("monotone_constraints"), values.get("interaction_constraints"))
    return any(each is not None and len(each) > 0 for each in given)


@dataclass(frozen=True, kw_only=True)
class Settings:
    given: frozenset[str]
    """The names of those that the user set, or that follow from what the user set."""
    is_first_format: bool = False
    """Whether the fit resumes a checkpoint of format version 1, and so must repeat its steps."""

    preset: str
    objective: str | Callable[..., Any] | None
    quantiles: float | Sequence[float] | None = None
    huber_delta: float | None = None
    tweedie_power: float | None = None
    class_weight: str | Mapping[Any, float] | None = None
    threshold: object = None
    calibration: str | None = None

    n_estimators: int
    learning_rate: float
    num_leaves: int
    max_depth: int
    grow_policy: str
    min_child_samples: int
    min_child_weight: float
    min_split_gain: float
    reg_lambda: float
    reg_alpha: float
    max_delta_step: float
    sampling: str
    subsample: float | None
    top_rate: float | None
    other_rate: float | None
    colsample_bytree: float
    feature_noise: float
    threshold_noise: float
    vector_leaves: bool
    monotone_constraints: Mapping[str | int, int] | Sequence[int] | None
    interaction_constraints: Sequence[Sequence[str | int]] | None

    max_bin: int | str
    bundle_features: bool
    max_conflict_rate: float
    categorical_features: Columns | None
    text_features: Columns | bool | None
    time_column: str | int | None
    category_statistics: bool
    column_pairs: int
    additive_start: bool
    ensemble: bool | Sequence[Mapping[str, Any]]

    early_stopping_rounds: int
    eval_metric: object
    validation: float | int | Splitter | None
    validation_repeats: int
    validation_stride: int
    pilot_runs: bool
    refit: bool
    refit_steps: int

    time_limit: float | None
    warm_start: bool
    checkpoint: StrPath | None
    bins_folder: StrPath | None
    n_jobs: int | None
    device: str
    random_state: int
    verbose: int | None

    has_coarse_sketch: bool = False  # No parameter: `tabwise.boost.auto.presets` decides.

    @property
    def has_constraints(self) -> bool:
        return has_constraints(vars(self))

    @property
    def is_automatic(self) -> bool:
        """Whether all rules of the automatic preset apply. A first-format checkpoint has fewer."""
        return self.preset == "auto" and not self.is_first_format

    def is_given(self, *names: str) -> bool:
        """Whether the user set any of these."""
        return not self.given.isdisjoint(names)

    def unless_given(self, **values: Any) -> Self:
        """A copy with those of the values that the user has left open."""
        return replace(self, **{k: v for k, v in values.items() if k not in self.given})

    def members(self) -> list[tuple[float, Self]]:
        """The weight and the settings of each set of trees, once `ensemble` has been settled."""
        if isinstance(self.ensemble, bool):
            return [(1.0, self)]
        changes = [dict(member) for member in self.ensemble]
        weights = [float(member.pop("weight", 1)) for member in changes]
        pairs = zip(weights, changes, strict=True)
        return [(weight / sum(weights), replace(self, **own)) for weight, own in pairs]
