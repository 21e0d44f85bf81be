"""What every fitted booster does: raw scores, explanations, exports and its saved state."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tabwise.cluster import lazy_on_dask
from tabwise.estimator.base import TabularEstimator
from tabwise.explanation.values import Explanation, check_size
from tabwise.explanation.words import text_position, top_words
from tabwise.forest.additive import WORDS, Additive
from tabwise.forest.derived import Derived
from tabwise.forest.forest import Forest
from tabwise.forest.formats.lightgbm_writer import refusal, write_lightgbm
from tabwise.forest.formats.readers.inputs import encode_for_import
from tabwise.forest.links import LINKS, apply_link
from tabwise.forest.model import TreeModel, sum_scores
from tabwise.forest.predict import predict_leaves, staged_raw
from tabwise.forest.slots import used_features
from tabwise.jit import count_threads
from tabwise.persistence.archive import atomic_write
from tabwise.portable import from_portable, to_portable
from tabwise.support.types import StrPath, TableLike, VectorLike
from tabwise.table import ColumnSpec, SparseTable, Table
from tabwise.table.alignment import warn_if_misaligned
from tabwise.table.targets import numeric_target

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

    from tabwise.persistence.onnx_graph import Graph

# What training leaves behind, and the type that each must have in a file.
_RECORDS = {
    "best_iteration_": int,
    "evals_result_": dict,
    "validation_score_": dict,
    "params_": dict,
}


class ForestModel(TabularEstimator):
    """A `Forest` over a schema's columns, and the link that turns its sum into a prediction."""

    forest_: Forest
    link_: str
    params_: dict[str, Any]
    n_jobs: int | None
    _uses_offset = False
    _derived = Derived()
    _additive = Additive()

    @property
    def _model(self) -> TreeModel:
        return TreeModel(self.forest_, self._derived, self._additive)

    @property
    def derived_columns_(self) -> list[str]:
        """The columns that the model computes from those of X, and that its trees use."""
        self._check_fitted()
        used = self.forest_.prepared(used_features)
        names = (self._describe_feature(j).name for j in used[used >= self.schema_.n_columns])
        return list(dict.fromkeys(names))

    @property
    def measured_rounds_(self) -> list[int]:
        """The rounds, from 1, whose scores in `evals_result_` are measured and not interpolated."""
        self._check_fitted()
        curves = [curve for own in self.evals_result_.values() for curve in own.values()]
        n_rounds, stride = (
            max(map(len, curves), default=0),
            self.params_.get("validation_stride", 1),
        )
        return [*range(stride, n_rounds, stride), n_rounds] if n_rounds else []

    @lazy_on_dask
    def predict_raw(self, X: TableLike, offset: VectorLike | None = None) -> np.ndarray:
        """The sum of the additive part, the trees and ``offset``, before the link.

        Parameters
        ----------
        X : table
            Rows with the columns that `fit` saw, or one row as a dict.
        offset : vector or table, optional
            Added to the raw score. A model that was fitted with one needs it.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs)
        """
        return squeeze(self._raw(X, offset))

    @lazy_on_dask
    def apply(self, X: TableLike) -> np.ndarray:
        """The leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table
            Rows with the columns that `fit` saw, or one row as a dict.

        Returns
        -------
        ndarray of shape (rows, trees)
        """
        table = self._forest_table(X)
        return predict_leaves(self.forest_, table, self._count_threads(table))

    def importances(self, kind: str = "gain") -> np.ndarray:
        """How much the model relies on each column.

        Parameters
        ----------
        kind : {'gain', 'split'}, default='gain'
            How much the column has lowered the loss, in the trees and in the additive part; or the
            number of splits on it.

        Returns
        -------
        ndarray of shape (columns,)
        """
        self._check_fitted()
        used = self.forest_.prepared(used_features)
        columns, credit = self._credit_columns(used, self.forest_.importances(kind)[used], (0,))
        totals = np.bincount(columns, credit, self.schema_.n_columns).astype(np.float64)
        return totals + self._additive.gains(len(totals)) if kind == "gain" else totals

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the total gain."""
        gains = self.importances("gain")
        return gains / (gains.sum() or 1.0)

    @lazy_on_dask
    def explain(
        self, X: TableLike, offset: VectorLike | None = None, *, interactions: bool = False
    ) -> Explanation:
        """Exact SHAP values, which add up to `predict_raw`. An offset is in the base values.

        Parameters
        ----------
        X : table
            Rows with the columns that `fit` saw, or one row as a dict.
        offset : vector or table, optional
            Added to the raw score. A model that was fitted with one needs it.
        interactions : bool, default=False
            Whether to divide each value among the pairs of columns too.

        Returns
        -------
        Explanation
        """
        from tabwise.forest.shap import tree_shap

        encoded = self._encode(X)
        table, forest = self._forest_columns(encoded), self.forest_
        shift = self._check_offset(offset, X, table.n_rows)
        n_used = len(np.union1d(forest.prepared(used_features), self._additive.columns))
        shape = (table.n_rows, *[n_used] * (1 + bool(interactions)), forest.n_outputs)
        check_size(shape, "Explain fewer rows at a time.")
        credit = tree_shap(forest, table, self._count_threads(table), bool(interactions))
        columns, values = self._credit_columns(credit.columns, credit.values, axes=(1,))
        pairs = credit.interactions
        if pairs is not None:
            _, pairs = self._credit_columns(credit.columns, pairs, axes=(1, 2))
        columns, values, pairs = self._additive.credit(encoded, columns, values, pairs)
        base = credit.expected if shift is None else credit.expected + shift
        return Explanation(
            self.schema_, encoded, columns, values, base, self._output_names(), pairs
        )

    def export(self, path: StrPath) -> None:
        """Write the model as ONNX (``.onnx``), or in LightGBM's text format (``.txt``).

        Parameters
        ----------
        path : str or path
            Its ending chooses the format. Nothing is written if the format cannot hold the model.
        """
        self._check_fitted()
        write = {".onnx": self._as_onnx, ".txt": self._as_lightgbm}.get(Path(path).suffix.lower())
        if write is None:
            raise ValueError(
                f"Cannot export to {os.fspath(path)!r}. End the name in .onnx for ONNX, or in .txt "
                "for LightGBM. For tabwise's own format, use save."
            )
        content = write()
        with atomic_write(path) as file:
            file.write(content)

    def top_words(self, column: str | int, k: int = 20) -> "pl.DataFrame":
        """The words or tags of a text column that move the raw score most.

        Parameters
        ----------
        column : str or int
            A column that the model reads as text.
        k : int, default=20
            How many to list, for each output.

        Returns
        -------
        polars.DataFrame
            Each ``term``, its ``effect`` on a text that has no other, and the training ``rows``
            that have it. With several outputs, ``output`` names the one.
        """
        self._check_fitted()
        position = text_position(self.schema_, column)
        effects = np.zeros((len(self.schema_.vocabularies[position].terms), self.forest_.n_outputs))
        terms = [term for term in self._additive.of_column(position).terms if term.kind == WORDS]
        if not terms:
            raise ValueError(
                "This model has no effect for each word, since it does without the additive start. "
                "Fit it with additive_start=True and ensemble=False."
            )
        effects += sum(term.values[:-1] for term in terms)
        return top_words(self.schema_, position, effects, self._output_names(), k)

    def plot_importances(
        self, kind: str = "gain", *, max_columns: int | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw `importances` as bars, the largest first.

        Parameters
        ----------
        kind : {'gain', 'split'}, default='gain'
            As in `importances`.
        max_columns : int, optional
            The most bars to draw.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib Axes
        """
        from tabwise.report.models import plot_importances

        totals = self.importances(kind)
        return plot_importances(totals, self.schema_.names, kind, max_columns, ax)

    def plot_tree(self, index: int = 0, *, max_depth: int = 3, ax: "Axes | None" = None) -> "Axes":
        """Draw the top ``max_depth`` levels of one tree.

        Parameters
        ----------
        index : int, default=0
            The tree's number.
        max_depth : int, default=3
            The levels to draw.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib Axes
        """
        from tabwise.report.tree import plot_tree

        self._check_fitted()
        return plot_tree(self.forest_, index, self._describe_feature, max_depth, ax)

    def _forest_columns(self, table: Table | SparseTable) -> Table | SparseTable:
        """From the user's encoded columns to those that the forest reads."""
        return self._derived.extend(table)

    def _credit_columns(
        self, features: np.ndarray, credit: np.ndarray, axes: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """From credit for some of the forest's ``features``, along ``axes``, to the user's columns.

        Returns the positions of those that may have credit, ascending, and what each has.
        """
        return self._derived.credit(features, credit, axes, self.schema_.n_columns)

    def _describe_feature(self, feature: int) -> ColumnSpec:
        """The name and kind of one of the forest's features."""
        index = feature - self.schema_.n_columns
        return (
            self.schema_.column(feature)
            if index < 0
            else self._derived.describe(index, self.schema_)
        )

    def _output_names(self) -> list[Any] | None:
        return None

    def _encode(self, X: TableLike) -> Table | SparseTable:
        if "imported_from" in getattr(self, "params_", ()):
            return encode_for_import(X, super()._encode, self.schema_, self.forest_, self.params_)
        return super()._encode(X)

    def _forest_table(self, X: TableLike) -> Table | SparseTable:
        return self._forest_columns(self._encode(X))

    def _count_threads(self, table: Table | SparseTable) -> int:
        # Asking the system takes longer than predicting a row.
        return 1 if table.n_rows == 1 else count_threads(self.n_jobs)

    def _raw(self, X: TableLike, offset: VectorLike | None = None) -> np.ndarray:
        table = self._forest_table(X)
        shift = self._check_offset(offset, X, table.n_rows)
        raw = sum_scores(self.forest_, self._additive, table, self._count_threads(table))
        return raw if shift is None else raw + shift

    def _response(self, X: TableLike, offset: VectorLike | None = None) -> np.ndarray:
        """Predictions after the link, of shape (rows, outputs)."""
        raw = self._raw(X, offset)
        return apply_link(self.link_, raw)

    def _staged_raw(self, X: TableLike, offset: Any) -> Iterator[np.ndarray]:
        table = self._forest_table(X)
        shift = self._check_offset(offset, X, table.n_rows)
        n_threads = self._count_threads(table)
        stages = staged_raw(self.forest_, table, n_threads)
        if self._additive.terms:
            start = np.zeros((table.n_rows, self.forest_.n_outputs))
            self._additive.add_to(start, table, n_threads)
            shift = start if shift is None else start + shift
        return stages if shift is None else (raw + shift for raw in stages)

    def _staged_response(self, X: TableLike, offset: Any) -> Iterator[np.ndarray]:
        return (apply_link(self.link_, raw) for raw in self._staged_raw(X, offset))

    def _check_offset(self, offset: Any, X: TableLike, n_rows: int) -> np.ndarray | None:
        if offset is None:
            if self._uses_offset:
                raise ValueError(
                    "this model was fitted with an offset, so it needs one to predict: "
                    "pass offset=, with zeros to leave it out"
                )
            return None
        warn_if_misaligned(X, offset=offset)
        shift = numeric_target(offset, n_rows, "offset")
        shift = shift[:, None] if shift.ndim == 1 else shift
        if shift.shape[1] not in (1, self.forest_.n_outputs):
            raise ValueError(
                f"offset has {shift.shape[1]} columns, but the model has "
                f"{self.forest_.n_outputs} outputs"
            )
        return shift

    def _as_lightgbm(self, is_ranker: bool = False) -> bytes:
        if self._uses_offset:
            raise refusal("a model that needs an offset")
        return write_lightgbm(self._model, self.schema_, self.link_, is_ranker).encode()

    def _as_onnx(self) -> bytes:
        from tabwise.forest.formats.onnx_writer import add_link, add_raw_scores
        from tabwise.persistence.onnx_graph import Graph

        graph, n_outputs = Graph(self.schema_), self.forest_.n_outputs
        raw = add_raw_scores(graph, self._model)
        if self._uses_offset:
            raw = graph.add("Add", raw, graph.input("offset", n_outputs))
        self._output(graph, add_link(graph, self.link_, raw, n_outputs))
        return graph.to_bytes()

    def _output(self, graph: "Graph", response: str) -> None:
        graph.output_numbers(response, self.forest_.n_outputs)

    def _get_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.forest_.to_arrays()
        state = {"forest": settings, "link": self.link_, "uses_offset": bool(self._uses_offset)}
        state |= {name: getattr(self, name) for name in _RECORDS}
        state["params_"] = {name: to_portable(value) for name, value in self.params_.items()}
        return state, arrays | self._derived.to_arrays() | self._additive.to_arrays()

    def _set_state(self, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        for name, kind in {"forest": dict, "link": str, "uses_offset": bool, **_RECORDS}.items():
            if not isinstance(state.get(name), kind):
                raise ValueError(f"the model's {name} is absent or of the wrong type")
        if state["link"] not in LINKS:
            raise ValueError(f"the model's link {state['link']!r} is unknown")
        self.forest_ = Forest.from_arrays(state["forest"], arrays)
        self._derived = Derived.from_arrays(arrays, self.schema_)
        self._additive = Additive.from_arrays(arrays, self.schema_, self.forest_.n_outputs)
        self.link_, self._uses_offset = state["link"], state["uses_offset"]
        for name in _RECORDS:
            setattr(self, name, state[name])
        self.params_ = {name: from_portable(value) for name, value in self.params_.items()}
        self._check_columns()

    def _check_columns(self) -> None:
        """Refuse a loaded forest that does not fit the loaded schema."""
        forest = self.forest_
        n_levels = np.pad(self.schema_.n_levels, (0, len(self._derived)))
        if forest.n_features != len(n_levels):
            raise ValueError("the model's trees and schema differ in their number of columns")
        if (np.isnan(forest.threshold) != (n_levels[forest.feature] > 0)).any():
            raise ValueError("the model's trees and schema differ on which columns are categories")
        if (
            forest.levels >= np.repeat(n_levels[forest.feature], np.diff(forest.level_start))
        ).any():
            raise ValueError("the model's trees ask for categories that its schema lacks")


def squeeze(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1] == 1 else values
