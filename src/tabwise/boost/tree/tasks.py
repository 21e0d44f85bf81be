"""Share out the work of a batch: summing its histograms, and searching them.

A job's pairs are laid end to end by their cost, and each thread takes an equal stretch. With as
many pairs as threads, most pairs are so one thread's own. A pair that is shared is divided by its
groups of columns, and then a thread searches what it has just summed, while that is in its cache.

Each of those threads must go through all the pair's rows, which is too wasteful for a large leaf.
A batch that has one is summed in a job of its own, divided by rows. A thread that begins in the
middle of a leaf sums into a spare histogram, and the search adds those parts up.

The last thread to finish with a pair writes its candidate splits, so the leader reads no histogram.
"""

from tabwise.boost.tree.candidates import record_found
from tabwise.boost.tree.state import Growth, Pair, Task
from tabwise.jit import Worker, fan_out, helper, kernel, ops, share

_PARTS_PER_SEARCH = 4  # Adding up this many parts takes about as long as searching a pair.
_N_SEARCHING = 4  # The word of a pair's first finder that counts the threads still at work on it.


@helper
def divide_rows(growth: Growth, worker: Worker) -> None:
    """In the leader's kernel, apply the new trials, and list the rows that the pairs will sum."""
    partition = growth.partition
    partition.n_wanted = growth.n_pairs
    for k in range(growth.n_pairs):
        partition.wanted[k] = growth.pairs[k].small
    fan_out(growth.partition_step, partition, worker)


@helper
def run_batch(growth: Growth, worker: Worker, builds: int, searches: int) -> None:
    """In the leader's kernel, build the pairs' histograms, or search them, or both."""
    by_rows = 0
    for k in range(growth.n_pairs * builds):
        by_rows |= growth.pairs[k].n_rows >= growth.by_rows_from
    for job in range(1 + by_rows * searches):
        growth.by_rows, growth.builds = by_rows - job, builds - job
        growth.searches = searches and not growth.by_rows
        _divide(growth, worker.count)
        fan_out(growth.tasks_step, growth, worker)


@helper
def _divide(growth: Growth, n_threads: int) -> None:
    total = 0
    for k in range(growth.n_pairs):
        pair = growth.pairs[k]
        if growth.builds:
            cost = growth.slot_rows + pair.n_rows
        else:
            cost = _PARTS_PER_SEARCH + pair.last_part - pair.first_part
        # The factor leaves no thread an empty stretch, and so a part that it does not write.
        pair.start, pair.stop = total, total + cost * n_threads
        total = pair.stop
    each = total // n_threads
    for k in range(growth.n_pairs):
        pair = growth.pairs[k]
        pair.first_thread, pair.last_thread = pair.start // each, (pair.stop - 1) // each + 1
        growth.best[k + pair.first_thread, _N_SEARCHING] = pair.last_thread - pair.first_thread
        if growth.by_rows:
            pair.first_part = growth.pool_size + pair.first_thread
            pair.last_part = growth.pool_size + pair.last_thread - 1


@kernel
def do_tasks(growth: Growth, worker: Worker) -> None:
    task = growth.tasks[worker.index]
    low, high = share(growth.pairs[growth.n_pairs - 1].stop, worker)
    for k in range(growth.n_pairs):
        pair = growth.pairs[k]
        if not pair.first_thread <= worker.index < pair.last_thread:
            continue
        task.pair, task.finder, task.place = k, k + worker.index, pair.place
        growth.best[task.finder, 0] = growth.best[task.finder, 1] = 0
        task.first_row, task.last_row = 0, pair.n_rows
        if growth.by_rows:
            task.first_row, task.last_row = _portion(pair.n_rows, pair, low, high)
            if worker.index > pair.first_thread:
                task.place = growth.pool_size + worker.index - 1
        for is_listed in range(2):
            first, last = 0, len(growth.listed_groups if is_listed else growth.columns)
            if not growth.by_rows:
                first, last = _portion(last, pair, low, high)
            task.is_listed, task.last_group = is_listed, first
            while task.last_group < last:
                _do_next_groups(growth, task, last, worker)
        first_finder = growth.best[k + pair.first_thread]
        if growth.searches and ops.atomic_add(first_finder, _N_SEARCHING, -1) == 1:
            _record_pair(growth, k)


@helper
def _record_pair(growth: Growth, k: int) -> None:
    pair = growth.pairs[k]
    for side in range(1 + (pair.large >= 0)):
        finder = k + pair.first_thread
        for other in range(finder + 1, k + pair.last_thread):
            if growth.best[other, side] > growth.best[finder, side]:
                finder = other
        record_found(growth, pair.large if side else pair.small, side, finder)


@helper
def _portion(n_items: int, pair: Pair, low: int, high: int) -> tuple[int, int]:
    """Which of a pair's items fall to the stretch from ``low`` to ``high``."""
    size = pair.stop - pair.start
    first, last = max(low - pair.start, 0) / size, min(high - pair.start, size) / size
    return int(first * n_items + 0.5), int(last * n_items + 0.5)


@helper
def _do_next_groups(growth: Growth, task: Task, last: int, worker: Worker) -> None:
    """Finish one panel before the next, so that its rows and its slots stay in the L2 cache."""
    groups, columns = growth.layout.groups, growth.columns
    first = stop = task.last_group
    while stop < last and (
        task.is_listed or groups[columns[stop]].panel == groups[columns[first]].panel
    ):
        stop += 1
    task.first_group, task.last_group = first, stop
    if growth.builds:
        ops.call(growth.listed_step if task.is_listed else growth.columns_step, growth, worker)
    if growth.searches:
        ops.call(growth.search_step, growth, worker)
        if growth.levels_step:
            ops.call(growth.levels_step, growth, worker)
