import pytest
from hypothesis import HealthCheck, settings

# Seeded, and with no deadline, since a busy machine or a first compile is no fault.
settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
# For a longer search: pytest --hypothesis-profile thorough
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=1000, derandomize=False
)
settings.load_profile("quick")


def pandas_frame(columns):
    import pandas as pd

    return pd.DataFrame(columns)


def nullable_pandas_frame(columns):
    import pandas as pd

    return pd.DataFrame({name: pd.array(values) for name, values in columns.items()})


def polars_frame(columns):
    import polars as pl

    return pl.DataFrame(columns)


def arrow_table(columns):
    import pyarrow as pa

    return pa.table(columns)


@pytest.fixture(params=[pandas_frame, nullable_pandas_frame, polars_frame, arrow_table])
def make_frame(request):
    """A function from a dict of lists or arrays to a frame, once for each frame library."""
    return request.param
