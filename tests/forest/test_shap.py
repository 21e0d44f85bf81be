from dataclasses import replace
from itertools import combinations
from math import factorial

import numpy as np
import pytest
from scipy import sparse

from tabwise.forest import shap
from tabwise.forest.predict import predict_raw
from tabwise.forest.shap import tree_shap
from tabwise.table import SparseTable, Table
from tests.forest.random_forests import is_left, random_columns, random_forest


def worth(forest, row, known):
    """The mean score when only the columns in ``known`` are known."""

    def visit(tree, node):
        if node < 0:
            leaf = forest.leaf_start[tree] + ~node
            return forest.leaf_value[leaf], forest.leaf_count[leaf]
        split = forest.tree_start[tree] + node
        (left, n_left), (right, n_right) = (visit(tree, c) for c in forest.children[split])
        weight = n_left / (n_left + n_right)
        if forest.feature[split] in known:
            weight = is_left(forest, split, row[forest.feature[split]])
        return weight * left + (1 - weight) * right, n_left + n_right

    total = forest.base_score.copy()
    for tree, output in enumerate(forest.tree_output):
        value, _ = visit(tree, 0 if forest.tree_start[tree + 1] > forest.tree_start[tree] else -1)
        total[output : output + len(value)] += value
    return total


def by_definition(forest, row):
    n = forest.n_features
    subsets = [frozenset(s) for size in range(n + 1) for s in combinations(range(n), size)]
    v = {s: worth(forest, row, s) for s in subsets}
    values, pairs = np.zeros((n, forest.n_outputs)), np.zeros((n, n, forest.n_outputs))
    for s in subsets:
        for i in set(range(n)) - s:
            gain = v[s | {i}] - v[s]
            values[i] += factorial(len(s)) * factorial(n - len(s) - 1) / factorial(n) * gain
            for j in set(range(n)) - s - {i}:
                weight = factorial(len(s)) * factorial(n - len(s) - 2) / factorial(n - 1) / 2
                pairs[i, j] += weight * (v[s | {i, j}] - v[s | {j}] - gain)
    pairs[range(n), range(n)] = values - pairs.sum(axis=1)
    return values, pairs, v[frozenset()]


@pytest.mark.parametrize(("seed", "outputs", "width"), [(0, 1, 1), (1, 1, 1), (2, 2, 1), (3, 3, 3)])
def test_values_and_interactions_match_their_definition(seed, outputs, width):
    forest = random_forest(seed, n_trees=4, max_leaves=25, outputs=outputs, width=width)
    columns = random_columns(seed, 3)
    credit = tree_shap(forest, Table(columns), interactions=True)
    assert len(credit.columns) == forest.n_features
    for k, row in enumerate(zip(*columns, strict=True)):
        values, pairs, expected = by_definition(forest, row)
        np.testing.assert_allclose(credit.values[k], values, atol=1e-12)
        np.testing.assert_allclose(credit.interactions[k], pairs, atol=1e-12)
        np.testing.assert_allclose(credit.expected, expected, atol=1e-12)


def test_values_add_up_in_a_chain_of_150_columns_with_empty_leaves():
    numbers, chain = (0,) * 150, np.arange(150, dtype=np.int32)
    forest = random_forest(0, numbers, n_trees=1, max_leaves=151)
    children = np.column_stack((np.append(chain[1:], np.int32(~150)), ~chain))
    counts = forest.leaf_count * (np.arange(151) % 3 == 2)
    forest = replace(
        forest, feature=chain, children=children, threshold=np.full(150, 2.5), leaf_count=counts
    )
    table = Table(np.random.default_rng(0).normal(size=(20, 150)))
    credit = tree_shap(forest, table)
    total = credit.values.sum(axis=1) + credit.expected
    np.testing.assert_allclose(total, predict_raw(forest, table), atol=1e-10)


def test_threads_batches_and_sparseness_change_no_bit(monkeypatch):
    monkeypatch.setattr(shap, "_EDGES_PER_GRAIN", 0)
    forest = random_forest(4, (0,) * 6)
    matrix = sparse.random_array((150, 6), density=0.5, format="csr", rng=0)
    whole = tree_shap(forest, Table(matrix.toarray())).values
    np.testing.assert_array_equal(tree_shap(forest, SparseTable(matrix), 2).values, whole)
    np.testing.assert_array_equal(tree_shap(forest, SparseTable(matrix[7:8])).values, whole[7:8])


@pytest.mark.parametrize("n_trees", [0, 2])
def test_a_forest_without_splits_credits_nothing(n_trees):
    forest = random_forest(0, n_trees=n_trees, max_leaves=1)
    credit = tree_shap(forest, Table(random_columns(0, 4)), interactions=True)
    assert credit.values.shape == (4, 0, 1)
    np.testing.assert_allclose(credit.expected, forest.base_score + forest.leaf_value.sum())
