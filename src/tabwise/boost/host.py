"""What a fit needs of the process that runs it, and of the one that asked for it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from tabwise.boost.checkpoint import Keeper
from tabwise.boost.clock import Stopwatch
from tabwise.boost.monitor import Scores
from tabwise.peers import ALONE, Peers
from tabwise.progress import progress_bar


@dataclass(frozen=True)
class Host:
    stopwatch: Stopwatch
    n_threads: int
    on_round: Callable[[int, Scores], bool] | None  # Returns True to stop.
    keeper: Keeper | None
    progress_bar: Callable[..., AbstractContextManager[Any]] = progress_bar
    peers: Peers = ALONE
