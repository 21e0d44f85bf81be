from contextlib import suppress
from importlib import import_module

import pytest
from distributed import Client

from tests.cluster.starting import start_cluster


@pytest.fixture(scope="session")
def _clusters(tmp_path_factory):
    started = [start_cluster(tmp_path_factory.mktemp("dask"))]
    yield started
    started.pop().close()


@pytest.fixture
def client(_clusters, tmp_path_factory):
    """Of three worker processes. Their nannies nearly always replace one that a test kills."""
    try:
        _clusters[0].wait_for_workers(3, timeout=20)
    except TimeoutError:
        with suppress(TimeoutError):
            _clusters[0].close(timeout=20)
        _clusters[0] = start_cluster(tmp_path_factory.mktemp("dask"))
    with Client(_clusters[0]) as client:
        yield client


@pytest.fixture
def patched(client):
    """Set a module's constant in this process and in the workers, for one test."""
    undo = []

    def assign(module, name, value):
        module = import_module(module)
        before = getattr(module, name)
        setattr(module, name, value)
        return before

    def patch(module, name, value):
        client.run(assign, module, name, value)
        undo.append((module, name, assign(module, name, value)))

    yield patch
    for arguments in undo:
        client.run(assign, *arguments, on_error="ignore")  # A test may have killed one.
        assign(*arguments)
