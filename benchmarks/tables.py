"""The tables that the boosting benchmarks run on: real ones from a folder, and generated ones.

The real tables are not part of the repository. Set TABWISE_DATA to their folder, or keep it at
``../shared/data``.
"""

import json
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file

DATA = Path(os.environ.get("TABWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))
_TEST_ROWS = 100_000


@dataclass(frozen=True)
class Part:
    X: Any
    y: np.ndarray
    qid: np.ndarray | None = None
    exposure: np.ndarray | None = None


@dataclass(frozen=True)
class Problem:
    task: str
    train: Part  # The training and validation rows of a real table.
    test: Part


def catalogue() -> dict[str, Any]:
    return json.loads((DATA / "datasets.json").read_text())


def real_part(name: str, *splits: str) -> Part:
    about = catalogue()[name]
    if about["format"] == "libsvm":
        return _libsvm(about, splits)
    frame = pd.read_parquet(DATA / about["file"])
    frame = frame.astype(dict.fromkeys(about["categorical"], "category"))
    frame = frame[frame.pop("split").isin(splits)].reset_index(drop=True)
    y = frame.pop(about["target"]).to_numpy()
    if about["task"] != "regression":
        y = np.unique(y, return_inverse=True)[1]
    exposure = frame.pop(about["exposure"]).to_numpy() if about["exposure"] else None
    return Part(frame, y, exposure=exposure)


def _libsvm(about: dict[str, Any], splits: tuple[str, ...]) -> Part:
    read = partial(load_svmlight_file, n_features=about["features"], query_id=True)
    X, y, qid = zip(*(read(str(DATA / about["file"][split])) for split in splits), strict=True)
    queries = np.concatenate(qid) if about["task"] == "ranking" else None
    return Part(_small_indices(sparse.vstack(X)), np.concatenate(y).astype(int), queries)


def real(name: str) -> Problem:
    return Problem(
        catalogue()[name]["task"], real_part(name, "train", "val"), real_part(name, "test")
    )


def flights_one_hot() -> Problem:
    """Its categories as indicator columns of a sparse matrix."""
    problem = real("flights")

    def encode(part: Part) -> Part:
        blocks = [sparse.csr_array(part.X.select_dtypes(exclude="category").to_numpy(np.float32))]
        for _, column in part.X.select_dtypes("category").items():
            blocks.append(
                _indicators(column.cat.codes.to_numpy()[:, None], len(column.cat.categories))
            )
        return replace(part, X=_small_indices(sparse.hstack(blocks)))

    return Problem(problem.task, encode(problem.train), encode(problem.test))


def dense(n_rows: int, n_columns: int) -> Problem:
    """Normal float32 columns, with a noisy class that depends on many of them, and not linearly."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows + _TEST_ROWS, n_columns), dtype=np.float32)
    signal = X @ (rng.standard_normal(n_columns) / np.sqrt(np.arange(1, n_columns + 1))).astype(
        "f4"
    )
    signal += X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.abs(X[:, 3]) * X[:, 4] - X[:, 5] ** 2 / 2
    return _labelled(X, signal, n_rows, rng)


def like_allstate(n_rows: int = 1_000_000) -> Problem:
    """4,200 indicator columns, from 30 categories whose levels follow Zipf's law."""
    rng = np.random.default_rng(0)
    sizes = [2000, 1200, 500, 150, 75, *[20] * 5, *[12] * 10, *[6] * 5, *[5] * 5]
    firsts = np.cumsum([0, *sizes])
    columns = [
        first + _zipf(size, n_rows + _TEST_ROWS, rng)
        for first, size in zip(firsts, sizes, strict=False)
    ]
    X = _indicators(np.stack(columns, axis=1), firsts[-1])
    return _labelled(X, X @ rng.normal(0, 0.4, X.shape[1]), n_rows, rng)


def like_kdd(n_rows: int = 1_000_000, n_columns: int = 1_000_000) -> Problem:
    """30 draws a row from columns whose frequencies follow Zipf's law, in no order."""
    rng = np.random.default_rng(0)
    draws = rng.permutation(n_columns).astype(np.int32)[
        _zipf(n_columns, (n_rows + _TEST_ROWS, 30), rng)
    ]
    X = _indicators(draws, n_columns)
    return _labelled(X, X @ rng.normal(0, 0.6, n_columns), n_rows, rng)


def like_kdd_tenth() -> Problem:
    """As many columns, but few enough rows for LightGBM to get through its set-up."""
    return like_kdd(n_rows=100_000)


def _zipf(n_values: int, size: Any, rng: np.random.Generator) -> np.ndarray:
    return ((n_values + 1.0) ** rng.random(size)).astype(np.int32) - 1


def _indicators(columns: np.ndarray, width: int) -> Any:
    present = columns >= 0
    bounds = np.r_[0, np.cumsum(present.sum(axis=1))]
    ones = np.ones(bounds[-1], np.float32)
    matrix = sparse.csr_array((ones, columns[present], bounds), (len(columns), width))
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return _small_indices(matrix)


def _small_indices(matrix: Any) -> Any:
    matrix = matrix.tocsr()
    parts = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return sparse.csr_matrix(parts, matrix.shape)


def _labelled(X: Any, signal: np.ndarray, n_rows: int, rng: np.random.Generator) -> Problem:
    y = (signal - signal.mean() + rng.logistic(size=len(signal)) > 0).astype(np.int64)
    return Problem("binary", Part(X[:n_rows], y[:n_rows]), Part(X[n_rows:], y[n_rows:]))


def load(name: str) -> Problem:
    """A real table's name, ``ROWSxCOLUMNS``, or the name of a function here that makes one."""
    made = {f.__name__: f for f in (flights_one_hot, like_allstate, like_kdd, like_kdd_tenth)}
    if name in made:
        return made[name]()
    if name[0].isdigit():
        return dense(*map(int, name.replace("M", "000k").replace("k", "000").split("x")))
    return real(name)
