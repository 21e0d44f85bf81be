"""The links between workers carry anything, over each of Dask's transports, and then close."""

import time

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Security

from tabwise.cluster.coordinator import run_on_workers
from tabwise.cluster.placement import Placement
from tests.boost.samples import assert_same_forest, numbers, regressor
from tests.cluster.spreading import spread
from tests.cluster.starting import start_cluster


@pytest.fixture(params=["tcp", "tls", "inproc"])
def transport(request, tmp_path):
    with (
        start_cluster(
            tmp_path,
            processes=False,
            protocol=request.param,
            host=None if request.param == "inproc" else "127.0.0.1",
            security=Security.temporary() if request.param == "tls" else None,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield request.param, client


def count_links(dask_worker):
    return list(dask_worker._comms.values()).count("tabwise_link")


def test_any_value_arrives_whole_and_the_links_then_close(transport):
    name, client = transport

    def make_part(rank):
        rng = np.random.default_rng(rank)
        return {
            "more than a socket buffers": rng.random(3_000_000),
            "by column": np.asfortranarray(rng.random((300, 200))),
            "strided": rng.integers(0, 9, 1001, np.int8)[::2],
            "empty": np.zeros((0, 3)),
            "many": [rng.random(size) for size in rng.integers(0, 3000, 200)],
            "frame": pd.DataFrame({"text": ["é", None], "number": [rank, 0.5]}),
        }

    def work(shards, collective):
        parts = collective.gather(make_part(collective.rank))
        for rank, part in enumerate(parts):
            expected = make_part(rank)
            pd.testing.assert_frame_equal(part.pop("frame"), expected.pop("frame"))
            np.testing.assert_equal(part, expected)
            assert part["by column"].flags.writeable
            assert part["by column"].flags.aligned
        links = collective._children or [collective._parent]
        kinds = [type(getattr(link, "_socket", None)).__name__ for link in links]
        return len(parts), collective.union(kinds)

    X, y = numbers(900)
    table = spread(client, X, [300, 600])
    found = run_on_workers(client, [Placement(client, {"X": table})], lambda: work, {}, int)
    assert found == (3, [{"tcp": "socket", "tls": "SSLSocket", "inproc": "NoneType"}[name]])
    assert_same_forest(regressor().fit(table, y), regressor().fit(X, y))

    deadline = time.monotonic() + 60
    while any(client.run(count_links).values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_an_error_on_any_worker_is_reported_and_not_taken_for_its_loss(transport):
    _, client = transport
    attempts = []

    def work(shards, collective):
        if collective.rank == 2:
            raise ValueError("mine")
        collective.sum(1)

    placement = Placement(client, {"X": spread(client, numbers(900)[0], [300, 600])})
    with pytest.raises(ValueError, match="mine"):
        run_on_workers(client, [placement], lambda: attempts.append(1) or work, {}, int)
    assert attempts == [1]


@pytest.mark.parametrize("transport", ["tcp"], indirect=True)
def test_a_worker_that_is_busy_for_longer_than_dasks_timeout_is_not_lost(transport):
    _, client = transport
    attempts = []

    def work(shards, collective):
        if collective.rank == 0:
            time.sleep(14)
        return len(collective.gather(np.zeros(3_000_000)))

    placement = Placement(client, {"X": spread(client, numbers(900)[0], [300, 600])})
    with dask.config.set({"distributed.comm.timeouts.tcp": "11s"}):  # Dask allows no less.
        found = run_on_workers(client, [placement], lambda: attempts.append(1) or work, {}, int)
    assert (found, attempts) == (3, [1])
