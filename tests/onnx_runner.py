"""Run an exported file in ONNX Runtime, as a user would feed it."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd


def run_onnx(path, X, **extra):
    """The outputs by name. A frame's columns are converted as the docs say."""
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    kinds = {entry.name: entry.type for entry in session.get_inputs() if entry.name not in extra}
    if list(kinds) == ["X"]:
        feed = {"X": np.asarray(X, np.float64)}
    else:
        feed = {name: _convert(X[name], kind)[:, None] for name, kind in kinds.items()}
    names = [entry.name for entry in session.get_outputs()]
    return dict(zip(names, session.run(None, feed | extra), strict=True))


def _convert(column, kind):
    if kind == "tensor(string)":
        return column.astype(object).fillna("").to_numpy(object)
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0)).dt.total_seconds()
    return column.to_numpy(np.int64 if kind == "tensor(int64)" else np.float64)
