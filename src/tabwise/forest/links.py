"""Links: from raw scores of shape (rows, outputs) to what a user is told."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit


def _softmax(raw: np.ndarray) -> np.ndarray:
    odds = np.exp(raw - raw.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda raw: raw,
    "logistic": expit,
    "softmax": _softmax,
    "exp": np.exp,
    "sorted": lambda raw: np.sort(raw, axis=1),  # So that quantiles never cross.
}


def apply_link(name: str, raw: np.ndarray) -> np.ndarray:
    """Apply the link called ``name``. ``raw`` is left as it is, and may be the result."""
    return LINKS[name](raw)
