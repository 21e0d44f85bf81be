from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from tabwise.boost.data.segments import BLOCK, block_start


@given(st.integers(1, 2_000_000), st.integers(1, 9))
def test_threads_share_all_blocks_in_rising_order_and_keep_their_numbers_of_rows(n_rows, count):
    taken = []
    for index in range(count):
        turns = range(index * BLOCK, n_rows, count * BLOCK)
        own = [block_start(t, n_rows, SimpleNamespace(index=index, count=count)) for t in turns]
        assert own == sorted(own)
        assert [min(BLOCK, n_rows - s) for s in own] == [min(BLOCK, n_rows - t) for t in turns]
        taken += own
    assert sorted(taken) == list(range(0, n_rows, BLOCK))
