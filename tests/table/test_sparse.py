import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tabwise.table import UNSEEN, Schema, SparseTable

DENSE = np.array([[0, 1, 0], [2, 0, 3], [0, 0, 0], [4, 5, 0]])


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32, np.float64, np.longdouble])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_format(form, dtype):
    dense = DENSE.astype(dtype)
    schema, table = Schema.learn(sparse.csr_matrix(dense).asformat(form))
    assert isinstance(table, SparseTable)
    assert table.matrix.format == ("csc" if form == "csc" else "csr")
    assert table.matrix.dtype in (np.float32, np.float64)
    assert_array_equal(table.to_dense().matrix, dense)
    assert_array_equal(schema.encode(dense).columns, dense.T)
    part = table.take(np.array([3, 0, 1]))
    assert_array_equal(part.matrix.toarray(), dense[[3, 0, 1]])
    assert_array_equal(part.matrix.indices, type(part.matrix)(dense[[3, 0, 1]]).indices)


def test_a_clean_matrix_is_not_copied():
    X = sparse.csr_array(DENSE * 1.0)
    matrix = Schema.learn(X)[1].matrix
    assert np.shares_memory(matrix.data, X.data)
    assert np.shares_memory(matrix.indices, X.indices)


def test_large_integers_stay_exact():
    matrix = Schema.learn(sparse.csr_array([[20180129, 1]]))[1].matrix
    assert matrix.data.tolist() == [20180129, 1]


def test_disorder_is_mended_in_a_copy_whatever_the_flags_say():
    X = sparse.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    X.has_canonical_format = True
    matrix = Schema.learn(X)[1].matrix
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([0, 2], [2, 5])
    assert (X.indices.tolist(), X.data.tolist()) == ([2, 0, 2], [1, 2, 4])


@pytest.mark.parametrize(
    ("form", "part", "values"),
    [
        ("csr", "indices", [1, 0, 3, 0, 1]),
        ("csr", "indices", [1, 0, -1, 0, 1]),
        ("csr", "indices", [1.0, 0, 2, 0, 1]),
        ("csr", "indptr", [0, 1, 3, 3, 6]),
        ("csr", "indptr", [0, 4, 3, 3, 5]),
        ("csr", "indptr", [1, 1, 3, 3, 5]),
        ("csr", "indptr", [0, 1, 3]),
        ("csr", "data", [1, 2]),
        ("csc", "indices", [1, 4, 0, 3, 1]),
        ("bsr", "indices", [1, 0, 9, 0, 1]),
        ("coo", "row", [0, 1, 1, 3, 10**6]),
        ("coo", "col", [1, 0]),
        ("dia", "offsets", [0]),
    ],
)
def test_a_malformed_matrix_is_refused(form, part, values):
    X = sparse.csr_array(DENSE).asformat(form)
    setattr(X, part, np.array(values))
    with pytest.raises(ValueError, match="malformed sparse matrix"):
        Schema.learn(X)
    with pytest.raises(ValueError, match="malformed sparse matrix"):
        Schema.learn(DENSE)[0].encode(X)


def test_a_model_of_dense_data_takes_sparse_data():
    X = sparse.coo_array(DENSE)
    assert isinstance(Schema.learn(DENSE)[0].encode(X), SparseTable)
    table = Schema.learn(DENSE[:3], [0])[0].encode(X)
    assert_array_equal(table.columns, [[0, 1, 0, UNSEEN], *DENSE.T[1:]])
    with pytest.raises(ValueError, match="X has 3 features"):
        Schema.learn(DENSE[:, :2])[0].encode(X)


def test_sparse_data_has_no_categories():
    with pytest.raises(ValueError, match="categorical_features cannot be used with a sparse"):
        Schema.learn(sparse.csr_array(DENSE), [0])
