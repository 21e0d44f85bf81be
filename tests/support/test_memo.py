from functools import lru_cache

import numpy as np
import pytest

from tabwise.support.memo import Memo


@pytest.mark.parametrize("size", [0, 1, 3])
def test_it_computes_when_a_cache_of_the_standard_library_would(size):
    ours, theirs, memo = [], [], Memo(size)
    cached = lru_cache(size)(lambda key: theirs.append(key) or -key)
    for key in np.random.default_rng(size).integers(0, 5, 200).tolist():
        assert memo.get(key, lambda key=key: ours.append(key) or -key) == cached(key)
    assert ours == theirs


def test_a_result_that_may_not_be_kept_is_computed_again():
    memo = Memo(1)
    assert memo.get("key", lambda: 1, may_keep=lambda: False) == 1
    assert memo.get("key", lambda: 2) == 2
