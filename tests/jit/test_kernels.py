import copy
import os
import subprocess
import sys
import threading
from typing import Annotated

import numpy as np
import pytest

from tabwise.jit import Struct, Team, Worker, cache, count_threads, kernel, ops, share, sync
from tabwise.jit.columns import Columns, describe_columns, read_value
from tabwise.jit.kernel import KernelError
from tabwise.jit.struct import Bytes, Doubles2, Layout, Longs, Longs2


class Point(Struct):
    x: float
    n: int


class Sample(Struct):
    points: Annotated[np.ndarray, Layout(Point)]
    grid: Longs2
    small: Bytes
    total: float


@kernel
def use_fields(state: Sample, worker: Worker) -> None:
    state.points[0] = state.points[1]
    state.points[1].n += len(state.grid[1:]) + state.grid.shape[1]
    state.small[0] = state.small[1] + 200  # Read as int64, cut to a byte when stored.
    state.total = state.grid[1, 2] + state.grid[2][1:][0] + state.points[0].x


def test_structs_share_their_memory_with_kernels():
    points = np.array([(0.0, 0), (0.5, 7)], Point.dtype())
    state = Sample(points=points, grid=np.arange(12).reshape(3, 4), small=np.uint8([0, 100]))
    twin = copy.deepcopy(state)
    use_fields(state)
    assert points.tolist() == [(0.5, 7), (0.5, 13)]
    assert (state.small[0], state.total, twin.total, twin.small[0]) == (44, 15.5, 0, 0)
    use_fields(twin)
    assert twin.total == 15.5


@pytest.mark.parametrize(
    "grid", [np.zeros((2, 2)), np.zeros(2, np.int64), np.zeros((3, 3), np.int64)[:, ::2]]
)
def test_a_wrong_array_is_refused(grid):
    with pytest.raises(TypeError, match="grid must be"):
        Sample(grid=grid)


def test_a_wrong_state_is_refused():
    with pytest.raises(TypeError, match="takes a Sample"):
        use_fields(Point())


class Relay(Struct):
    values: Longs
    mistakes: Longs
    failing: int


@kernel
def relay(state: Relay, worker: Worker) -> None:
    start, stop = share(len(state.values), worker)
    for step in range(1, 50):
        for i in range(start, stop):
            state.values[i] = step
        if worker.index == state.failing:
            raise KernelError()
        sync(worker)
        for i in range(len(state.values)):
            ops.atomic_add(state.mistakes, 0, int(state.values[i] != step))
        sync(worker)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_a_barrier_shows_every_thread_the_others_work(size):
    state = Relay(values=np.zeros(23, np.int64), mistakes=np.zeros(1, np.int64), failing=-1)
    before = threading.active_count()
    with Team(size) as team:
        team.run(relay, state)
        team.run(relay, state)
    assert (state.values == 49).all()
    assert state.mistakes[0] == 0
    assert threading.active_count() == before


@pytest.mark.parametrize("failing", [0, 2])
def test_one_thread_failing_ends_them_all(failing):
    state = Relay(values=np.zeros(9, np.int64), mistakes=np.zeros(1, np.int64), failing=failing)
    with pytest.raises(KernelError, match="relay"), Team(3) as team:
        team.run(relay, state)


class Reading(Struct):
    columns: Columns
    values: Doubles2


@kernel
def read_all(state: Reading, worker: Worker) -> None:
    for j in range(len(state.columns)):
        for row in range(state.values.shape[1]):
            state.values[j, row] = read_value(state.columns[j], row)


def test_columns_of_every_type_and_stride_are_read_exactly():
    numbers = np.random.default_rng(0).integers(-(2**40), 2**40, 12)
    types = ["f4", "f8", "i8", "i4", "i2", "i1", "u4", "u2", "u1"]
    columns = [numbers.astype(name)[::-2] for name in types]
    state = Reading(columns=describe_columns(columns), values=np.empty((len(types), 6)))
    read_all(state)
    np.testing.assert_array_equal(state.values, [column.astype(float) for column in columns])


def test_thread_counts(monkeypatch):
    monkeypatch.setattr("tabwise.jit.team.cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [count_threads(n) for n in (None, -1, -2, -20, 3)] == [8, 8, 7, 1, 3]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [count_threads(n) for n in (None, 3)] == [2, 3]


def test_the_cache_survives_damage_and_an_unwritable_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    cache.write(relay.function, "name", b"code\n")
    assert cache.read(relay.function) == ("name", b"code\n")
    (path,) = (tmp_path / "tabwise").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert cache.read(relay.function) is None
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(path))  # A file, so no folder can be made in it.
    cache.write(relay.function, "name", b"code")
    assert cache.read(relay.function) is None


def test_the_cache_key_follows_imported_modules(tmp_path, monkeypatch):
    (tmp_path / "jit").mkdir()
    (tmp_path / "jit" / "compiler.py").write_text("")
    (tmp_path / "top.py").write_text("from tabwise.jit import (\n    middle,\n)\n")
    (tmp_path / "jit" / "middle.py").write_text("from tabwise.low import SIZE\n")
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    monkeypatch.setattr(cache, "_inspect", cache._inspect.__wrapped__)
    keys = []
    for size in (1, 2, 1):
        (tmp_path / "low.py").write_text(f"SIZE = {size}")
        keys.append(cache._fingerprint.__wrapped__(tmp_path / "top.py"))
    assert keys[0] == keys[2] != keys[1]


SCRIPT = """
import sys
import numpy as np
from tabwise.jit import Struct, Worker, kernel, on_compile
from tabwise.jit.struct import Longs

class State(Struct):
    values: Longs
    index: int

@kernel
def poke(state: State, worker: Worker) -> None:
    state.values[state.index] = 1

state = State(values=np.zeros(3, np.int64), index=2)
with on_compile(lambda: print("compiling")):
    poke(state)
print(state.values.tolist(), "numba" in sys.modules)
state.index = 3
poke(state)
"""


def test_a_later_process_loads_the_kernel_with_its_bounds_checks(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": "1"}
    command = [sys.executable, tmp_path / "script.py"]
    first, later = (subprocess.run(command, env=env, capture_output=True, text=True) for _ in "12")
    assert first.stdout == "compiling\n[0, 0, 1] True\n"
    assert later.stdout == f"[0, 0, 1] {sys.platform != 'linux'}\n"
    assert "kernel poke failed" in first.stderr
    assert "kernel poke failed" in later.stderr
