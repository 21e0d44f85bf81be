"""Holding out the latest rows."""

import re

import numpy as np

SORTABLE_TIME = re.compile(r"^\d{4}(-\d\d|-?Q\d$|-?W\d\d$)")
"""Years and months, such as 2024-01 or 2024-Q1, are text that sorts by time."""


def latest_rows(moments: np.ndarray, share: float) -> np.ndarray:
    """A mask of about this share of the rows, all later than the others. No moment is cut in two,
    so the mask is empty if there is only one."""
    distinct, counts = np.unique(moments, return_counts=True)
    if len(distinct) < 2:
        return np.zeros(len(moments), bool)
    n_later = len(moments) - np.cumsum(counts)[:-1]
    return moments > distinct[np.argmin(np.abs(n_later - share * len(moments)))]
