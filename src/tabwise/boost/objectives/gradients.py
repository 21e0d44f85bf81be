"""The gradients and Hessians of the built-in losses, in a kernel each, so only one compiles."""

import math
from collections.abc import Callable

import numpy as np

from tabwise.boost.data.segments import BLOCK, block_start
from tabwise.jit import Kernel, Struct, Worker, helper, kernel, ops
from tabwise.jit.struct import Doubles, Doubles2, Floats, Floats2, Ints

_EXP_RANGE = 80.0  # Keeps exp() within float32's normal numbers; smaller ones are very slow.
_LOG2_E = np.float32(1 / math.log(2))
# The logarithm of 2 in two parts. The first has so few bits that its multiples are exact.
_LN_2_HIGH, _LN_2_LOW = np.float32(355 / 512), np.float32(math.log(2) - 355 / 512)
_ROUNDER = np.float32(1.5 * 2**23)  # Adding it leaves the nearest integer in the low bits.
_EXPONENT_BIAS, _MANTISSA_BITS = 127, 23
# Gradients are stored as float32, which a vector holds twice as many of.
_ONE, _C2, _C3, _C4, _C5, _C6, _C7 = (np.float32(1 / math.factorial(k)) for k in range(1, 8))

_Derivatives = tuple[float | np.floating, float | np.floating]


class Gradients(Struct):
    """Arrays are by (output, row). Gradients are in units of ``1 / per_target``."""

    scores: Doubles2
    targets: Doubles2
    classes: Ints
    weights: Floats  # At most 1. Empty when all rows weigh the same.
    per_target: Doubles  # By output.
    parameters: Doubles  # By output, as the loss defines them.
    gradients: Floats2
    hessians: Floats2
    workspace: Doubles2  # By thread: two blocks.


@helper
def exp(x: float) -> np.float32:
    """As a float32. Unlike the C library's it vectorises, and is the same on every machine."""
    return _exp_of_single(_as_single(x))


@helper
def _as_single(x: float) -> np.float32:
    return np.float32(min(max(x, -_EXP_RANGE), _EXP_RANGE))


@helper
def _exp_of_single(single: np.float32) -> np.float32:
    shifted = single * _LOG2_E + _ROUNDER
    n_doublings = shifted - _ROUNDER
    r = (single - n_doublings * _LN_2_HIGH) - n_doublings * _LN_2_LOW
    # The terms of the series go in pairs (Estrin's scheme), so few steps wait for each other.
    square = r * r
    tail = (_C4 + r * _C5) + square * (_C6 + r * _C7)
    series = _ONE + (r + square * ((_C2 + r * _C3) + square * tail))
    return series * ops.bits_single(ops.float_bits(shifted) + _EXPONENT_BIAS << _MANTISSA_BITS)


@helper
def _weigh(state: Gradients, output: int, start: int, stop: int) -> None:
    gradients, hessians = state.gradients[output], state.hessians[output]
    for row in range(start, stop if len(state.weights) else start):
        gradients[row] *= state.weights[row]
        hessians[row] *= state.weights[row]


def _row_by_row(
    derivatives: Callable[..., _Derivatives], name: str, reads_classes: bool = False
) -> Kernel:
    """The kernel of a loss that looks at one score at a time."""

    def apply(state: Gradients, worker: Worker) -> None:
        n_outputs, n_rows = state.scores.shape
        for output in range(n_outputs):
            scores, classes = state.scores[output], state.classes
            targets = state.targets[output if len(state.targets) > 1 else 0]
            gradients, hessians = state.gradients[output], state.hessians[output]
            per_target, parameter = state.per_target[output], state.parameters[output]
            for turn in range(worker.index * BLOCK, n_rows, worker.count * BLOCK):
                start = block_start(turn, n_rows, worker)
                stop = min(start + BLOCK, n_rows)
                for row in range(start, stop):
                    target = np.float64(classes[row]) if reads_classes else targets[row]
                    gradients[row], hessians[row] = derivatives(
                        scores[row], target, per_target, parameter
                    )
                _weigh(state, output, start, stop)

    apply.__name__ = name
    return kernel(apply)


@helper
def _huber(score: float, target: float, per_target: float, delta: float) -> tuple[float, float]:
    """Squared error is the case of an infinite ``delta``."""
    return min(max(score - target, -delta), delta) * per_target, 1.0


@helper
def _pinball(score: float, target: float, per_target: float, level: float) -> tuple[float, float]:
    return (score > target) * (1 - level) - (score < target) * level, 1.0


@helper
def _logistic(score: float, target: float, per_target: float, unused: float) -> _Derivatives:
    odds_against = exp(-score)
    positive, label = _ONE / (_ONE + odds_against), np.float32(target)
    negative = odds_against * positive  # 1 - positive would lose its digits.
    return (_ONE - label) * positive - label * negative, positive * negative


@helper
def _tweedie(score: float, target: float, per_target: float, power: float) -> _Derivatives:
    """Poisson's loss has power 1 and the gamma loss 2. ``per_target`` is minus a typical score."""
    centred = score + per_target
    pull, push = target * exp((1 - power) * centred), exp((2 - power) * centred)
    return push - pull, (power - 1) * pull + (2 - power) * push


huber_gradients = _row_by_row(_huber, "huber_gradients")
pinball_gradients = _row_by_row(_pinball, "pinball_gradients")
logistic_gradients = _row_by_row(_logistic, "logistic_gradients")
binary_gradients = _row_by_row(_logistic, "binary_gradients", reads_classes=True)
tweedie_gradients = _row_by_row(_tweedie, "tweedie_gradients")


@kernel
def softmax_gradients(state: Gradients, worker: Worker) -> None:
    n_classes, n_rows = state.scores.shape
    # Each class has a tree of its own, but one of the scores is redundant (Friedman, 2001).
    redundancy = n_classes / max(n_classes - 1, 1)
    highest, total = state.workspace[worker.index], state.workspace[worker.index][BLOCK:]
    for turn in range(worker.index * BLOCK, n_rows, worker.count * BLOCK):
        start = block_start(turn, n_rows, worker)
        size, classes = min(BLOCK, n_rows - start), state.classes[start:]
        for i in range(size):
            highest[i], total[i] = -np.inf, 0.0
        for k in range(n_classes):
            scores = state.scores[k][start:]
            for i in range(size):
                # Without the zero, LLVM would store under a mask, which AMD does slowly.
                highest[i] = max(highest[i], scores[i]) + 0.0
        for k in range(n_classes):
            scores, odds = state.scores[k][start:], state.hessians[k][start:]
            for i in range(size):
                odds[i] = _as_single(scores[i] - highest[i])
            for i in range(size):  # A loop without any float64 takes twice as many at a time.
                odds[i] = _exp_of_single(odds[i])
            for i in range(size):
                total[i] += odds[i]
        for i in range(size):
            total[i] = 1 / total[i]
        for k in range(n_classes):
            gradients, hessians = state.gradients[k][start:], state.hessians[k][start:]
            for i in range(size):
                probability = hessians[i] * total[i]
                gradients[i] = probability - (classes[i] == k)
                hessians[i] = redundancy * probability * (1 - probability)
            _weigh(state, k, start, start + size)
