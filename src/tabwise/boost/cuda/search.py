"""Find the best splits of several leaves, with the CPU's own functions.

A split's key holds its gain and then its priority, so a leaf's best is an atomic maximum of
integers, and has no ties that the order of the threads could decide.
"""

from numba import cuda

from tabwise.boost.cuda.porting import as_numba_array
from tabwise.boost.cuda.state import Batch
from tabwise.boost.tree.candidates import record_found
from tabwise.boost.tree.categorical_splits import search_feature
from tabwise.boost.tree.constraints import scan_constrained
from tabwise.boost.tree.layout import TOP_PRIORITY
from tabwise.boost.tree.numeric_splits import scan_vector
from tabwise.boost.tree.state import COUNT, PRIORITY_MASK
from tabwise.jit import Worker


def search_thresholds(batch: Batch, worker: Worker) -> None:
    growth, n_stretches = batch.growth, len(batch.stretches)
    for task in range(worker.index, len(batch.searched) * n_stretches, worker.count):
        i, stretch = task // n_stretches, batch.stretches[task % n_stretches]
        leaf, index, missing = batch.searched[i], stretch.owner >> 1, -1
        if not growth.features_on[index]:
            continue
        if stretch.owner & 1:
            feature = growth.layout.store.features[index]
            missing = feature.base_slot + feature.missing_code
            if growth.histograms[growth.leaves[leaf].histogram, COUNT, missing] == 0:
                continue
        work = batch.squares[worker.index]
        if batch.is_constrained:
            key = scan_constrained(growth, work, leaf, stretch.start, stretch.stop, missing)
        else:
            key = scan_vector(growth, work, leaf, stretch.start, stretch.stop, missing)
        if key > 0:
            cuda.atomic.max(as_numba_array(batch.keys), i, key)


def search_levels(batch: Batch, worker: Worker) -> None:
    """Ordering levels takes much scratch, so only the threads that have some take part."""
    growth, own, n_features = batch.growth, worker.index, len(batch.categorical)
    n_threads, allowed = min(worker.count, len(growth.best)), growth.constraints.allowed
    for task in range(own, len(batch.searched) * n_features * (own < n_threads), n_threads):
        i, index = task // n_features, batch.categorical[task % n_features]
        leaf = batch.searched[i]
        if growth.features_on[index] and (len(allowed) == 0 or allowed[leaf, index]):
            growth.best[own, 0] = 0
            search_feature(growth, own, own, 0, leaf, index)
            cuda.atomic.max(as_numba_array(batch.keys), i, growth.best[own, 0])


def record_candidates(batch: Batch, worker: Worker) -> None:
    """Turn each leaf's best key into its candidate split and its urgency."""
    growth, layout, own = batch.growth, batch.growth.layout, worker.index
    n_threads = min(worker.count, len(growth.best))
    for i in range(own, len(batch.searched) * (own < n_threads), n_threads):
        leaf, key = batch.searched[i], batch.keys[i]
        growth.best[own, 0] = key
        if key:
            rank = TOP_PRIORITY - (key & PRIORITY_MASK)
            index = layout.feature_of_slot[layout.slot_of_rank[rank >> 1]]
            if layout.store.features[index].is_categorical:  # A key does not name its levels.
                growth.best[own, 0] = 0
                search_feature(growth, own, own, 0, leaf, index)
        record_found(growth, leaf, 0, own)
