"""Each kernel against its twin on the CPU, from the same state."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from tabwise.boost.binning.cuts import CutRule
from tabwise.boost.binning.store import Bundling
from tabwise.boost.cuda import self_check
from tabwise.boost.cuda.builder import CudaBuilder
from tabwise.boost.cuda.row_kernels import TWINS
from tabwise.boost.cuda.team import DeviceTeam
from tabwise.boost.data.dataset import Dataset
from tabwise.boost.data.segments import BLOCK
from tabwise.boost.objectives.gradients import Gradients, huber_gradients
from tabwise.boost.objectives.losses import Softmax, SquaredError
from tabwise.boost.tree.binned import bin_rows
from tabwise.boost.tree.builder import BuilderInputs
from tabwise.boost.tree.grower import Shape
from tabwise.boost.tree.local_builder import LocalBuilder
from tabwise.jit import Team
from tabwise.support.clock import Stopwatch
from tabwise.table import Table

N_LEAVES = 5


def random_state(kind, n_rows, n_threads):
    """It has a value for every field that any of the kernels over rows reads."""
    rng = np.random.default_rng(0)

    def by_row(width, dtype=np.float32):
        return (rng.normal(size=(width, n_rows)) * 10.0 ** rng.integers(-3, 3, n_rows)).astype(
            dtype
        )

    values = {
        "scores": by_row(3, np.float64),
        "targets": rng.random((3, n_rows)),
        "classes": rng.integers(2, size=n_rows, dtype=np.int32),
        "weights": rng.random(n_rows, np.float32),
        "per_target": rng.random(3),
        "parameters": 1 + rng.random(3),
        "gradients": by_row(3),
        "hessians": abs(by_row(3)),
        "workspace": np.zeros((1, 2 * BLOCK)),
        "kept": np.zeros(n_rows, np.uint8),
        "mixture": rng.normal(size=(4, 3)).astype(np.float32),
        "planes": by_row(4),
        "leaf_of_row": rng.integers(N_LEAVES, size=n_rows, dtype=np.uint16),
        "values": rng.normal(size=(N_LEAVES, 2)),
        "largest": np.zeros((n_threads, 2), np.int32),
        "sums": np.zeros((n_threads, 3, N_LEAVES, 2), np.int64),
        "banks": np.zeros((n_threads, 4 * N_LEAVES, 2), np.int64),
    }
    values |= {"first_output": 1, "n_leaves": N_LEAVES, "key": 2**55 + 1}
    values |= {"per_gradient": 2.0**30, "per_hessian": 2.0**33}
    values |= {"threshold": 50.0, "floor": 0.1, "slope": 0.7, "hessian_weight": 0.3}
    return kind(**{name: value for name, value in values.items() if name in kind.fields})


def arrays_of(state):
    compared = set(state.fields) - {"workspace", "banks"}  # Those two are scratch.
    return {name: value for name, value in vars(state).items() if name in compared}


@pytest.mark.parametrize("kernel", TWINS, ids=lambda kernel: kernel.function.__name__)
def test_a_kernel_over_rows_equals_its_twin(kernel, device, n_rows):
    team = DeviceTeam(device)
    ours, theirs = (random_state(kernel.state_type, n_rows, n) for n in (team.size, 1))
    before, totals = copy.deepcopy(arrays_of(theirs)), TWINS[kernel][1]
    resident = [team.keep(array) for name, array in arrays_of(ours).items() if name != totals]
    team.run(kernel, ours)
    kernel(theirs)
    for array in resident:
        team.pull(array)
    found, expected = arrays_of(ours), arrays_of(theirs)
    if totals:
        combine = np.max if totals == "largest" else np.sum
        found[totals] = combine(found[totals], axis=0, keepdims=True)
    assert any((expected[name] != before[name]).any() for name in expected)
    for name in expected:
        assert found[name].tobytes() == expected[name].tobytes(), name


def test_a_score_that_is_nan_gives_a_gradient_that_is_nan(device):
    """A GPU's own `min` and `max` would drop it, and so hide that the fit has diverged."""
    team, state = DeviceTeam(device), random_state(Gradients, 3, 1)
    state.scores[0, 1] = np.nan
    team.reserve(state.gradients)
    team.run(huber_gradients, state)
    assert np.isnan(team.pull(state.gradients)[0]).tolist() == [False, True, False]


def grow_on_both(device, n_rows, n_planes):
    """Two splits, on more byte columns than one tile, a bundle, a listed feature and levels."""
    rng = np.random.default_rng(1)
    dense = rng.integers(-1, 3, (17, n_rows)).astype(float)
    dense[0, ::5] = np.nan
    which = rng.integers(3, size=n_rows)
    sparse = [(which == k) * rng.integers(-2, 3, n_rows).astype(float) for k in range(3)]
    levels = rng.integers(6, size=n_rows, dtype=np.int32)
    table = Table([*dense, *sparse, levels, rng.normal(size=n_rows)])
    y = np.nan_to_num(dense[0], nan=3) + 2 * (levels % 2) + sparse[1]
    if n_planes > 1:
        data, loss = Dataset(table, np.digitize(y, [1, 3])), Softmax(3)
    else:
        data, loss = Dataset(table, np.r_[1e4, -1e4, y[2:]][:, None]), SquaredError(1)
    settings = replace(
        self_check.PLAIN,
        shape=Shape(3, n_gradients=n_planes),
        cut_rule=CutRule(300, 1),
        bundling=Bundling(True),
        vector_leaves=n_planes > 1,
    )
    n_levels, team = np.r_[np.zeros(20, np.int64), 6, 0], Team(1)
    with pytest.MonkeyPatch.context() as patch:  # So that a few rows can have too many codes.
        patch.setattr("tabwise.boost.binning.store.BYTE_CODES", 16)
        binned = bin_rows(data, [], n_levels, np.zeros(0, np.int64), settings, team)
    store = binned.layout.store
    assert len(store.slot_rows)
    assert 16 < len(store.columns) < 21

    def inputs():
        return BuilderInputs(data, binned, loss, settings, np.zeros((loss.n_outputs, n_rows)), [])

    cpu = LocalBuilder(inputs(), team, Stopwatch())
    gpu = CudaBuilder(device, inputs(), team, Stopwatch())
    cpu.begin_step(0)
    gpu.begin_step(0)
    return cpu, gpu


@pytest.mark.parametrize("n_planes", [1, 3])
def test_the_kernels_of_a_batch_leave_what_the_cpu_does(device, n_rows, n_planes):
    cpu, gpu = grow_on_both(device, n_rows, n_planes)
    theirs, ours, team, batch = cpu._growth, gpu._growth, gpu._device, gpu._batches._state
    assert ours.n_passes == theirs.n_passes > 1
    assert ours.tree.n_splits == theirs.tree.n_splits == 2

    # The search.
    assert ours.tree.splits[:2].tobytes() == theirs.tree.splits[:2].tobytes()
    assert gpu.take_trees()[0].levels.tolist() == cpu.take_trees()[0].levels.tolist()
    # The root's larger child has a derived histogram, and its smaller child a built one.
    slots, histograms = theirs.layout.slot_of_rank, team.pull(batch.growth.histograms)
    pool = theirs.narrow if theirs.is_narrow else theirs.histograms
    for back in (1, 2):
        place, expected = ours.pool_size - back, pool[theirs.pool_size - back][:, slots]
        assert expected.any()
        np.testing.assert_array_equal(histograms[place][:, slots], expected)
    # The routing, and the first split's partition. The second's children needed none.
    leaves = theirs.partition.leaf_of_row.copy()
    np.testing.assert_array_equal(team.pull(ours.partition.leaf_of_row), leaves)
    leaves[leaves == 2] = theirs.tree.splits["leaf"][1]
    rows = team.pull(batch.rows)[n_rows:]
    assert sorted(rows) == list(range(n_rows))
    assert leaves[rows].tolist() == sorted(leaves)
