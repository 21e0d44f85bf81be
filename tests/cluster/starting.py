"""A quiet cluster of three one-thread workers on this machine."""

import logging

from distributed import LocalCluster


def start_cluster(folder, processes=True, host="127.0.0.1", **options):
    return LocalCluster(
        n_workers=3,
        threads_per_worker=1,
        processes=processes,
        host=host,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        memory_limit=0,
        local_directory=str(folder),
        silence_logs=logging.CRITICAL,
        **options,
    )
