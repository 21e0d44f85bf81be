"""From a fit's `Settings` to what the loop and the tree builders are told about each member."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tabwise.boost.binning.cuts import CutRule
from tabwise.boost.binning.store import Bundling
from tabwise.boost.data.randomness import stream_key
from tabwise.boost.loop.booster import Member
from tabwise.boost.objectives.losses import Loss
from tabwise.boost.settings import Settings
from tabwise.boost.tree.grower import Shape
from tabwise.boost.tree.row_sampling import SamplingRule
from tabwise.boost.tree.settings import TreeSettings
from tabwise.boost.tree.sketch import count_planes
from tabwise.boost.tree.splits import MAX_LEAVES
from tabwise.forest.derived import Derived
from tabwise.table import Schema

# Every later row falls in the last bin of time. Where the additive start has the trend, that bin is
# wide, so that trees carry forward the recent past, and not the accidents of the last days.
_TIME_BINS = 8
# Noise that left out the same share of every column's thresholds would all but hide flags and small
# counts, and hand their splits to columns of many values.
_FEWEST_THRESHOLDS = 2.0


def make_members(settings: Settings, schema: Schema, loss: Loss, derived: Derived) -> list[Member]:
    members = []
    for k, (weight, own) in enumerate(settings.members()):
        seed = stream_key(own.random_state, "member", k) if k else own.random_state
        shape = make_shape(own, schema, loss, derived)
        trees = _tree_settings(own, shape, _cut_rule(own, schema), seed)
        members.append(Member(weight, trees, own.additive_start, own.category_statistics))
    return members


def make_shape(settings: Settings, schema: Schema, loss: Loss, derived: Derived) -> Shape:
    max_depth = settings.max_depth if settings.max_depth > 0 else MAX_LEAVES
    monotone = read_monotone(settings, schema)
    if monotone is not None and loss.link == "softmax" and loss.n_outputs > 1:
        raise ValueError(
            "monotone_constraints need at most two classes: the probabilities of more cannot all "
            "rise together."
        )
    if settings.vector_leaves and (loss.n_outputs == 1 or loss.name != "log_loss"):
        raise ValueError("vector_leaves needs the log loss, and three classes or several labels.")
    sets = _interaction_sets(settings.interaction_constraints, schema)
    if sets is not None:  # A derived column is in the sets that hold both of its sources.
        sets = np.c_[sets, sets[:, derived.recipes["a"]] & sets[:, derived.recipes["b"]]]
    n_planes = count_planes(loss.n_outputs, settings.has_coarse_sketch)
    return Shape(
        max_leaves=min(settings.num_leaves, 2 ** min(max_depth, 30)),
        max_depth=min(max_depth, MAX_LEAVES),
        by_depth=settings.grow_policy == "depthwise",
        monotone=None if monotone is None else np.pad(monotone, (0, len(derived))),
        n_gradients=n_planes if settings.vector_leaves else 1,
        feature_noise=settings.feature_noise,
        threshold_noise=settings.threshold_noise,
        fewest_thresholds=_FEWEST_THRESHOLDS * settings.is_automatic,
        interaction_sets=sets,
    )


def _cut_rule(settings: Settings, schema: Schema) -> CutRule:
    max_bin = None if isinstance(settings.max_bin, str) else min(settings.max_bin, 2**31)
    coarse = None
    if settings.time_column is not None and settings.additive_start:
        coarse = schema.position(settings.time_column, "time_column"), _TIME_BINS
    return CutRule(max_bin, min(max(1, settings.min_child_samples), 2**31), coarse)


def _tree_settings(settings: Settings, shape: Shape, cut_rule: CutRule, seed: int) -> TreeSettings:
    return TreeSettings(
        learning_rate=float(settings.learning_rate),
        shape=shape,
        cut_rule=cut_rule,
        bundling=Bundling(
            settings.bundle_features, settings.max_conflict_rate, joins=settings.device == "cpu"
        ),
        sampling=_sampling_rule(settings),
        colsample_bytree=float(settings.colsample_bytree),
        min_child_weight=float(settings.min_child_weight),
        min_split_gain=float(settings.min_split_gain),
        reg_lambda=float(settings.reg_lambda),
        reg_alpha=float(settings.reg_alpha),
        max_delta_step=float(settings.max_delta_step),
        vector_leaves=settings.vector_leaves,
        seed=seed,
        bins_folder=settings.bins_folder,
    )


def _sampling_rule(settings: Settings) -> SamplingRule | None:
    if settings.sampling == "goss":
        return SamplingRule("goss", settings.top_rate or 0.0, settings.other_rate or 0.0)
    if settings.sampling == "none" or settings.subsample in (None, 1):
        return None
    return SamplingRule(settings.sampling, 0.0, settings.subsample or 0.0)


def read_monotone(settings: Settings, schema: Schema) -> np.ndarray | None:
    """Each of the user's columns' direction, or None if all are free."""
    constraints: Any = settings.monotone_constraints
    if constraints is None:
        return None
    if not isinstance(constraints, Mapping):
        if len(constraints) != schema.n_columns:
            raise ValueError(
                f"monotone_constraints has {len(constraints)} entries for {schema.n_columns} "
                "columns. Give one for each, or a dict."
            )
        constraints = dict(enumerate(constraints))
    directions = np.zeros(schema.n_columns, np.int8)
    for column, direction in constraints.items():
        j = schema.position(column, "monotone_constraints")
        if direction not in (-1, 0, 1):
            raise ValueError(
                f"monotone_constraints gives {schema.names[j]!r} {direction!r}, not -1, 0 or 1."
            )
        if direction and schema.is_categorical[j]:
            raise ValueError(
                f"monotone_constraints names {schema.names[j]!r}, whose categories have no order."
            )
        if direction and j in schema.vocabularies:
            raise ValueError(f"monotone_constraints names {schema.names[j]!r}, which is text.")
        directions[j] = direction
    return directions if directions.any() else None


def _interaction_sets(constraints: Any, schema: Schema) -> np.ndarray | None:
    if constraints is None or len(constraints) == 0:
        return None
    sets = np.zeros((len(constraints) + 1, schema.n_columns), bool)
    for members, columns in zip(sets, constraints, strict=False):
        members[[schema.position(column, "interaction_constraints") for column in columns]] = True
    sets[-1] = ~sets.any(axis=0)
    return sets
