import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tabwise as tw


def test_alpha_mixes_two_fixed_functions_of_the_same_rows():
    (X, smooth), (X_again, mixed), (_, stepped) = (
        tw.make_synthetic(500, alpha, n_columns=6) for alpha in (0, 0.25, 1)
    )
    assert_array_equal(X, X_again)
    expected = 0.75 * smooth + 0.25 * stepped
    assert_allclose(mixed, expected / expected.std(), atol=1e-12)
    assert (mixed.mean(), mixed.std()) == pytest.approx((0, 1))
    assert not np.allclose(tw.make_synthetic(500, 0, n_columns=6, random_state=1)[1], smooth)


def test_only_informative_columns_matter_and_each_end_has_its_shape():
    X, smooth = tw.make_synthetic(5_000, 0, n_columns=3, n_informative=1)
    x, positive = X[:, 0], X[:, 0] > 0
    # With no biases, a ReLU network of one input is a line on each side of zero.
    assert abs(np.corrcoef(x[positive], smooth[positive])[0, 1]) == pytest.approx(1)
    stepped = tw.make_synthetic(5_000, 1, n_columns=3, n_informative=1)[1]
    assert 30 < np.count_nonzero(np.diff(stepped[np.argsort(x)])) <= 30 * 49


@pytest.mark.parametrize(
    "change", [{"alpha": 1.5}, {"n_rows": 1}, {"n_columns": 0.5}, {"n_informative": 101}]
)
def test_bad_arguments(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        tw.make_synthetic(**{"n_rows": 10, "alpha": 0} | change)
