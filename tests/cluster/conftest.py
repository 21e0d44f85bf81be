import logging
from importlib import import_module

import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def _cluster(tmp_path_factory):
    with LocalCluster(
        n_workers=3,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        memory_limit=0,
        local_directory=str(tmp_path_factory.mktemp("dask")),
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(_cluster):
    """Of three worker processes, which their nannies start again if a test kills them."""
    with Client(_cluster) as client:
        client.wait_for_workers(3)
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
