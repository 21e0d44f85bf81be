"""Let the fits of a search share what they learn from their rows before any tree is grown.

A search fits the same rows again and again, and most parameters change neither the bins, nor the
derived columns, nor the additive start. A fit's model is the same with and without this.
"""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from tabwise.boost.additive.start import Start
from tabwise.boost.data.dataset import BY_ROW, Dataset
from tabwise.boost.loop.fold import Fold
from tabwise.boost.objectives.losses import Custom, Loss
from tabwise.support.memo import Memo

# A search goes back and forth between a few forms, such as with pairs of columns and without.
_N_KEPT = 2


class Prepared:
    """What has been learned from one table with one target and one loss."""

    def __init__(self, size: int = 0) -> None:
        self.bare, self.extended = Memo[Fold](size), Memo[Fold](size)
        self.starts = Memo[list[Start]](size)


class Reuse:
    """Keeps the `Prepared` of the rows that were fitted last."""

    def __init__(self) -> None:
        self._sets: Sequence[Dataset] = ()
        self._loss, self._prepared = b"", Prepared()

    @contextmanager
    def active(self) -> Iterator[None]:
        """For fits on this thread, however deep within another estimator."""
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)

    def of(self, sets: Sequence[Dataset], loss: Loss) -> Prepared:
        described = pickle.dumps(loss)
        is_same = described == self._loss and len(sets) == len(self._sets)
        if not (is_same and all(map(_are_same, sets, self._sets))):
            self._sets, self._loss, self._prepared = sets, described, Prepared(_N_KEPT)
        return self._prepared

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Reuse, ()  # It is quicker to learn again than to send.


_ACTIVE = ContextVar[Reuse | None]("reuse", default=None)


def find_prepared(data: Dataset, eval_sets: Sequence[Dataset], loss: Loss) -> Prepared:
    """One that keeps nothing, unless a search is fitting. Without eval sets a fit has its own
    folds, and a user's objective may change from call to call."""
    reuse = _ACTIVE.get()
    if reuse is None or not eval_sets or isinstance(loss, Custom):
        return Prepared()
    return reuse.of([data, *eval_sets], loss)


def _are_same(first: Dataset, second: Dataset) -> bool:
    return first.table is second.table and all(
        np.array_equal(getattr(first, name), getattr(second, name)) for name in BY_ROW
    )
