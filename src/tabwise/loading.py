"""Open a saved model."""

import os
from typing import Any

import tabwise
from tabwise.base import TabularEstimator
from tabwise.portable import public_class
from tabwise.storage import ModelFileError, StrPath, read_archive

# What reading JSON of the wrong shape can raise, wherever an estimator does it.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError)
_LONGEST_REASON = 300


def load(path: StrPath) -> Any:
    """Open a model that `save` wrote. No code from the file is run.

    Raises `ModelFileError`, a `ValueError`, if the file is damaged, altered or of a newer format.
    """
    manifest, arrays = read_archive(path)
    try:
        return _estimator_class(manifest["estimator"])._from_manifest(manifest, arrays)
    except _MALFORMED as error:
        reason = str(error) if isinstance(error, ValueError) else repr(error)
        reason = "".join(c if c.isprintable() else " " for c in reason[:_LONGEST_REASON])
        raise ModelFileError(
            f"Cannot open {os.fspath(path)!r}. It is not a valid model: {reason.rstrip('.')}."
        ) from error


def _estimator_class(name: Any) -> type[TabularEstimator]:
    cls = public_class(name) if name in dir(tabwise) else None
    if cls is None or not issubclass(cls, TabularEstimator):
        raise ValueError(f"it holds a {name!r}, which tabwise {tabwise.__version__} does not have")
    return cls
