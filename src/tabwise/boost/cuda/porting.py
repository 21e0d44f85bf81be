"""Make the CPU's kernels and helpers run on a device, from the same source.

A function is copied with other values for some of its global names, and so in turn is every helper
that it calls. The CPU's threads take turns at blocks of `BLOCK` rows. With a `BLOCK` of 1, that
very loop is the grid-stride loop that a GPU wants, in which neighbouring threads read neighbouring
rows.
"""

from collections.abc import Callable, Mapping
from types import CellType, FunctionType
from typing import Any

import numpy as np

from tabwise.jit.kernel import HELPERS, helper


def as_numba_array(array: np.ndarray) -> np.ndarray:
    """A struct's array of one dimension, in the form that Numba's atomic operations take."""
    return array


# On a GPU, Numba's `min` and `max` pass over a NaN. These treat it as the CPU's do.
@helper
def _least(first: Any, second: Any) -> Any:
    return second if second < first else first


@helper
def _greatest(first: Any, second: Any) -> Any:
    return second if second > first else first


class Porter:
    """``finish`` makes a copied function into one that a kernel can call."""

    def __init__(self, finish: Callable[[FunctionType], Any], values: Mapping[str, Any]) -> None:
        own = {"BLOCK": 1, "LONGEST_RUN": 1, "min": _least, "max": _greatest}
        self._finish, self._values = finish, {**own, **values}
        self._ported: dict[object, Any] = {}

    def __call__(self, function: Any) -> Any:
        if function not in self._ported:
            code, known = function.__code__, {**function.__globals__, **self._values}
            scope = {name: self._port(known[name]) for name in code.co_names if name in known}
            scope["__name__"] = function.__module__
            cells = tuple(CellType(self._port(c.cell_contents)) for c in function.__closure__ or ())
            copy = FunctionType(code, scope, function.__name__, None, cells)
            self._ported[function] = self._finish(copy)
        return self._ported[function]

    def _port(self, value: Any) -> Any:
        return self(value) if isinstance(value, FunctionType) and value in HELPERS else value
