"""What more cores gain.

python -m benchmarks.scaling [cores] [pair] [estimate] [--repeats N] [--fresh]

`cores` uses all of the machine's, and is meant for 16 or more. `pair` and `estimate` need two.
"""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest.mock import patch

from joblib import cpu_count

from benchmarks import tables
from benchmarks.harness import Results, directed_by_python, entrant, fit, print_table, run_reports
from benchmarks.speed import LARGE, PEERS
from tabwise.boost.tree import binned, grower
from tabwise.boost.warmup import warm_up
from tabwise.jit import Team, team

_ROUNDS = 50  # So that `cores` takes a few minutes.
_BARRIER_SECONDS_PER_THREAD = 0.3e-6  # Assumed: the leader reads a cache line from each thread.


def _seconds(library: str, n_threads: int, part: tables.Part) -> float:
    settings = {"n_estimators": _ROUNDS, "num_leaves": 127, "n_jobs": n_threads}
    return fit(entrant(library, "binary", **settings), part)


def report_cores(results: Results, repeats: int) -> None:
    """Each fit runs once."""
    part, n_cores = tables.load("10Mx28").train, cpu_count()
    warm_up()
    counts = [n for n in (1, 4, 16, 64) if n < n_cores] + [n_cores]
    fits = [("tabwise", n) for n in counts] + [(peer, n_cores) for peer in PEERS]
    times = [results.get(f"cores {name} {n}", _seconds, name, n, part) for name, n in fits]
    rows = [[*own, f"{t:.1f}", f"{times[0] / t:.1f}"] for own, t in zip(fits, times, strict=True)]
    print_table(["10M x 28", "Threads", "Seconds", "Speed over our one thread"], rows)


def _pair_gains(table: str, leaves: int, repeats: int) -> list[float]:
    """What a second core gains in one fit, and in two fits at once, which share nothing.

    Shared cores slow one another down, so the second is about the most that the machine allows.
    """
    train, rounds = tables.load(table).train, []
    one, other, two = (entrant("tabwise", "binary", num_leaves=leaves, n_jobs=n) for n in (1, 1, 2))
    warm_up()
    for _ in range(repeats):
        alone, together = fit(one, train), fit(two, train)
        with ThreadPoolExecutor(2) as pool:
            apart = statistics.mean(pool.map(fit, (one, other), (train, train)))
        rounds.append((alone / together, 2 * alone / apart))
    return [statistics.median(gains) for gains in zip(*rounds, strict=True)]


def report_pair(results: Results, repeats: int) -> None:
    gains = [results.get(f"pair {t} {n}", _pair_gains, t, n, repeats) for t, n in LARGE]
    rows = [[*case, *(f"{g:.2f}" for g in own)] for case, own in zip(LARGE, gains, strict=True)]
    print_table(["Table", "Leaves", "Gain of two threads", "Of two separate fits"], rows)


def _serial_and_shared(part: tables.Part, leaves: int) -> tuple[float, float]:
    """The seconds of a one-thread fit outside and inside the steps that threads share."""
    shared = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started, result = time.perf_counter(), function(*arguments)
            shared.append(time.perf_counter() - started)
            return result

        return call

    with (
        patch.object(Team, "run", timed(Team.run)),
        patch.object(Team, "lead", timed(Team.lead)),
        patch.object(binned, "learn_bins", timed(binned.learn_bins)),
    ):
        seconds = fit(entrant("tabwise", "binary", num_leaves=leaves, n_jobs=1), part)
    return seconds - sum(shared), sum(shared)


def _barriers_and_trials(part: tables.Part, leaves: int, n_threads: int) -> tuple[float, float]:
    """For each tree. Neither depends on whether the threads have cores of their own."""
    jobs, trials, grow = [], [], grower.Grower.grow

    def counted(self: Any) -> None:
        grow(self)
        jobs.append(int(self._team._signals[team._JOB]))
        trials.append(self.state.partition.tree.n_splits)

    settings = {"num_leaves": leaves, "n_estimators": 6, "n_jobs": n_threads}
    with directed_by_python(), patch.object(grower.Grower, "grow", counted):
        fit(entrant("tabwise", "binary", **settings), part)
    return (jobs[-1] - jobs[0]) / (len(jobs) - 1), statistics.mean(trials)


def _estimate(table: str, leaves: int) -> list[list[Any]]:
    part, rows = tables.load(table).train, []
    warm_up()
    serial, shared = _serial_and_shared(part, leaves)
    for n_threads in (2, 16, 64):
        barriers, trials = _barriers_and_trials(part, leaves, n_threads)
        waiting = 100 * barriers * n_threads * _BARRIER_SECONDS_PER_THREAD
        gain = (serial + shared) / (serial + waiting + shared * trials / (leaves - 1) / n_threads)
        share = f"{serial / (serial + shared):.1%}"
        rows.append([table, n_threads, share, f"{barriers:.0f}", f"{trials:.0f}", f"{gain:.1f}"])
    return rows


def report_estimate(results: Results, repeats: int) -> None:
    """Amdahl's law, with barriers and wasted trials. It knows nothing of memory's bandwidth, and
    counts the choice of splits as shared."""
    cases = [*LARGE, ("3Mx28", 127)]
    rows = [row for t, n in cases for row in results.get(f"estimate {t} {n}", _estimate, t, n)]
    header = [
        "Table",
        "Threads",
        "Serial share",
        "Barriers a tree",
        "Splits tried",
        "Gain, at most",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    run_reports("scaling", __doc__, [report_cores, report_pair, report_estimate])
