"""Put chosen rows on chosen workers."""

from itertools import pairwise

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import wait


def spread(client, values, cuts, homes=None):
    """A Dask collection of the rows between ``cuts``. Dask can compute its partitions again."""
    workers, bounds = sorted(client.nthreads()), list(pairwise([0, *cuts, values.shape[0]]))
    is_pandas = isinstance(values, pd.DataFrame | pd.Series)
    pieces = [values.iloc[a:b] if is_pandas else values[a:b] for a, b in bounds]
    futures = [
        client.submit(
            lambda piece=piece: piece,
            workers=[workers[home % len(workers)]],
            allow_other_workers=True,
            pure=False,
        )
        for piece, home in zip(pieces, homes or range(len(pieces)), strict=True)
    ]
    wait(futures)
    if is_pandas:
        return dd.from_delayed(futures, meta=values.iloc[:0])
    meta = values[:0] if isinstance(values, np.ndarray) else values[:0, :0]
    return da.concatenate(
        [da.from_delayed(f, p.shape, meta=meta) for f, p in zip(futures, pieces, strict=True)]
    )
