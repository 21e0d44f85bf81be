"""Scores of probabilities, of shape (rows, classes), against class codes."""

from collections.abc import Callable

import numpy as np

from tabwise.validation.metrics.sums import (
    Weights,
    share_ranked_above,
    sums_by_score,
    weighted_mean,
)

# Keeps the loss of a certain but wrong prediction finite, as scikit-learn does.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


def log_loss(y: np.ndarray, probabilities: np.ndarray, weights: Weights = None) -> float:
    of_truth = probabilities[np.arange(len(y)), y.astype(np.intp, copy=False)]
    return -weighted_mean(
        np.log(np.maximum(of_truth, LEAST_PROBABILITY, dtype=np.float64)), weights
    )


def brier(y: np.ndarray, probabilities: np.ndarray, weights: Weights = None) -> float:
    """The squared error of the probabilities; of the second class alone if there are two."""
    n_classes = probabilities.shape[1]
    squares = np.square(probabilities - (y[:, None] == np.arange(n_classes))).sum(axis=1)
    return weighted_mean(squares, weights) / (2 if n_classes == 2 else 1)


def _one_against_rest(
    area: Callable[[np.ndarray, np.ndarray], float],
    y: np.ndarray,
    probabilities: np.ndarray,
    weights: Weights,
) -> float:
    present = np.unique(y).astype(np.intp)
    if len(present) < 2 or np.isnan(probabilities).any():
        return np.nan
    classes = [1] if probabilities.shape[1] == 2 else present.tolist()
    shares = (sums_by_score(probabilities[:, k], weights, y == k, y != k) for k in classes)
    return float(np.mean([area(*pair) for pair in shares]))


def auc(y: np.ndarray, probabilities: np.ndarray, weights: Weights = None) -> float:
    """The area under the ROC curve; with several classes, the mean of each against the rest."""
    return _one_against_rest(share_ranked_above, y, probabilities, weights)


def gini(y: np.ndarray, probabilities: np.ndarray, weights: Weights = None) -> float:
    return 2 * auc(y, probabilities, weights) - 1


def average_precision(y: np.ndarray, probabilities: np.ndarray, weights: Weights = None) -> float:
    def area(positive: np.ndarray, negative: np.ndarray) -> float:
        precision = np.cumsum(positive) / np.cumsum(positive + negative)
        return (positive * precision).sum() / positive.sum()

    return _one_against_rest(area, y, probabilities, weights)
