import numpy as np
import pytest

from tabwise.boost.additive.basis import Block, Family
from tabwise.boost.additive.newton import Design, NewtonSystem


@pytest.mark.parametrize("n_rows", [1, 10, 30, 40, 300])
@pytest.mark.parametrize("independence", [1, 1e-3])
def test_a_step_and_its_freedoms_are_those_of_the_inverted_matrix(n_rows, independence):
    """With 60 inputs, the first three are solved for among the rows."""
    rng = np.random.default_rng(n_rows)
    inputs = rng.normal(size=(n_rows, 1)) + independence * rng.normal(size=(n_rows, 60))
    design = Design([Block(None, inputs, None, np.full(60, Family.LINE))])
    hessians, penalties = rng.random(n_rows), 10 ** rng.uniform(-1, 4, 61)
    descent = design.dense.T @ rng.normal(size=n_rows) - penalties * rng.normal(size=61)
    step, freedom = NewtonSystem(design).solve(hessians, penalties, descent)

    gram = design.dense.T * hessians @ design.dense
    inverse = np.linalg.inv(gram + np.diag(penalties))
    assert step == pytest.approx(inverse @ descent, abs=1e-4)
    assert freedom == pytest.approx(np.diag(inverse @ gram), abs=1e-5)
