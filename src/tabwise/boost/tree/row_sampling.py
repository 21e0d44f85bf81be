"""Row sampling: uniform, GOSS (Ke et al., 2017) and MVS (Ibragimov and Gusev, 2019).

Each method gives a row a probability of being kept, and a kept row is weighted by its inverse, so
sums are unbiased. Thresholds come from a fixed probe of the rows: no full sort, and no dependence
on threads. One sample serves all outputs, by the length of the row's gradient over them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tabwise.boost.data.randomness import row_id, spread_sample, two_uniforms
from tabwise.boost.data.segments import BLOCK, block_start
from tabwise.boost.data.share import WHOLE, Probe, Share
from tabwise.jit import Program, Struct, Team, Worker, kernel, ops
from tabwise.jit.struct import Bytes, Doubles, Doubles2, Floats2, Ints, Longs

# GOSS's probe places a threshold at 10% of the rows to within 0.3% of them. MVS needs only a mean.
_PROBE_ROWS = {"uniform": 1, "goss": 8192, "mvs": 1024}
_TINY = 1e-12  # Stands for a sum of zero, when fewer rows have a gradient than are wanted.
# Under MVS a row has at least this fraction of the average chance. That bounds its weight, and
# keeps enough well-fitted rows in the sample for a split to set them apart.
_LEAST_CHANCE = 0.1
# The paper weighs Hessians by a leaf's squared value. This takes a tenth of a row's step.
_HESSIAN_SHARE = 0.1**2


@dataclass(frozen=True)
class SamplingRule:
    """Keep the ``top`` share of rows by gradient, and a further ``drawn`` share at random."""

    method: str
    top: float
    drawn: float


class _Sampling(Struct):
    """A row of squared size s is kept for sure above ``threshold``, else with probability
    ``max(floor, slope * sqrt(s))``. Of the rows right at the threshold, ``tie_share`` are above."""

    gradients: Floats2
    hessians: Floats2
    hessian_weight: float
    threshold: float
    tie_share: float
    floor: float
    slope: float
    key: int
    ids: Ints
    kept: Bytes
    workspace: Doubles2


class _Aim(Struct):
    """The probe's rows, of which MVS is to keep ``wanted``."""

    gradients: Floats2
    hessians: Floats2
    wanted: float
    sizes: Doubles
    hessian_weight: float
    slope: float


class _Aiming(Struct):
    sampling: _Sampling
    aim: _Aim
    probe: Longs
    drawn: float
    slope_step: int


class Sampler:
    """Draws each round's sample. It zeroes the dropped rows' gradients and scales the others'."""

    def __init__(
        self,
        rule: SamplingRule,
        gradients: np.ndarray,
        hessians: np.ndarray,
        team: Team,
        share: Share = WHOLE,
        make_probe: Callable[[Share, np.ndarray], Probe] = Probe,
    ) -> None:
        self._rule, self._team = rule, team
        self.kept = np.zeros(gradients.shape[1], np.uint8)
        self._probe = make_probe(
            share, spread_sample(share.count(len(self.kept)), _PROBE_ROWS[rule.method])
        )
        self._aim = _Aim(wanted=rule.drawn * self._probe.size, sizes=np.empty(self._probe.size))
        self.state = _Sampling(
            gradients=gradients,
            hessians=hessians,
            threshold=np.inf,
            floor=min(1.0, rule.drawn / (1 - rule.top)),
            ids=share.ids,
            kept=self.kept,
            workspace=np.empty((team.size, BLOCK)),
        )

    def draw(self, key: int) -> None:
        state, probe = self.state, self._probe
        if self._rule.method == "goss":
            state.threshold, state.tie_share = probe([state.gradients], self._aim_goss)
        elif self._rule.method == "mvs":
            aim = probe([state.gradients, state.hessians], self._aim_mvs)
            state.hessian_weight, state.slope, state.floor = aim
        state.key = key
        self._team.run(sample, state)

    def record(self, program: Program) -> None:
        """Do as `draw` does under the key in the state. It needs all rows, and not GOSS."""
        if self._rule.method == "mvs":
            aim, rows = self._aim, self._probe.rows
            aim.gradients, aim.hessians = np.empty((2, len(self.state.gradients), len(rows)), "f4")
            aiming = _Aiming(sampling=self.state, aim=aim, probe=rows, drawn=self._rule.drawn)
            aiming.slope_step = _find_slope.address
            program.lead(_aim_at_probe, aiming)
        program.run(sample, self.state)

    def _aim_goss(self, gradients: np.ndarray) -> tuple[float, float]:
        sizes = _squares(gradients)
        n_top = self._rule.top * len(sizes)
        place = len(sizes) - 1 - int(n_top)
        threshold = np.partition(sizes, place)[place]
        n_above, n_tied = np.count_nonzero(sizes > threshold), np.count_nonzero(sizes == threshold)
        return float(threshold), float((n_top - n_above) / (n_tied or 1))

    def _aim_mvs(self, gradients: np.ndarray, hessians: np.ndarray) -> tuple[float, float, float]:
        aim = self._aim
        aim.gradients, aim.hessians = gradients, hessians
        _find_slope(aim)
        return aim.hessian_weight, aim.slope, self._rule.drawn * (_LEAST_CHANCE if aim.slope else 1)


def _squares(values: np.ndarray) -> np.ndarray:
    """As the kernel sums them, output by output, so that ties are ties for both."""
    return np.square(values, dtype=np.float64).sum(axis=0)


@kernel
def _aim_at_probe(state: _Aiming, worker: Worker) -> None:
    sampling, aim = state.sampling, state.aim
    for output in range(len(aim.gradients)):
        for i in range(len(state.probe)):
            aim.gradients[output, i] = sampling.gradients[output, state.probe[i]]
            aim.hessians[output, i] = sampling.hessians[output, state.probe[i]]
    ops.call(state.slope_step, aim, worker)
    sampling.hessian_weight, sampling.slope = aim.hessian_weight, aim.slope
    sampling.floor = state.drawn * (_LEAST_CHANCE if aim.slope else 1)


@kernel
def _find_slope(aim: _Aim, worker: Worker) -> None:
    """The slope at which the probabilities add up to the wanted number."""
    sizes, gradient_squares, hessian_squares = aim.sizes, 0.0, 0.0
    for output in range(len(aim.gradients)):
        for i in range(len(sizes)):
            gradient_squares += np.float64(aim.gradients[output, i]) ** 2
            hessian_squares += np.float64(aim.hessians[output, i]) ** 2
    weight = _HESSIAN_SHARE * gradient_squares / hessian_squares if hessian_squares else 0.0
    total = 0.0
    for i in range(len(sizes)):
        square = 0.0
        for output in range(len(aim.gradients)):
            square += np.float64(aim.gradients[output, i]) ** 2
            square += weight * np.float64(aim.hessians[output, i]) ** 2
        sizes[i] = np.sqrt(square)
        total += sizes[i]
    # Rows that are sure leave more to the others, which may make some of those sure too.
    slope, rest, n_sure, n_before = 0.0, total, 0, -1
    while total > 0 and n_sure > n_before:
        slope = max(slope, (aim.wanted - n_sure) / max(rest, _TINY * total))
        rest, n_sure, n_before = 0.0, 0, n_sure
        for i in range(len(sizes)):
            is_sure = slope * sizes[i] >= 1
            n_sure += is_sure
            rest += sizes[i] * (1 - is_sure)
    aim.hessian_weight, aim.slope = weight, slope


@kernel
def sample(state: _Sampling, worker: Worker) -> None:
    n_outputs, n_rows = state.gradients.shape
    threshold, tie_share, floor, slope = state.threshold, state.tie_share, state.floor, state.slope
    key, hessian_weight, factors = state.key, state.hessian_weight, state.workspace[worker.index]
    ids = state.ids
    for turn in range(worker.index * BLOCK, n_rows, worker.count * BLOCK):
        start = block_start(turn, n_rows, worker)
        size, kept = min(BLOCK, n_rows - start), state.kept[start:]
        for i in range(size):
            factors[i] = 0.0
        for output in range(n_outputs):
            gradients, hessians = state.gradients[output][start:], state.hessians[output][start:]
            for i in range(size):
                gradient, hessian = np.float64(gradients[i]), np.float64(hessians[i])
                factors[i] += gradient * gradient + hessian_weight * hessian * hessian
        for i in range(size):
            draw, tie_break = two_uniforms(key, row_id(ids, start + i))
            is_top = (factors[i] > threshold) | (factors[i] == threshold) & (tie_break < tie_share)
            probability = 1.0 if is_top else min(max(floor, slope * math.sqrt(factors[i])), 1.0)
            kept[i] = draw < probability
            factors[i] = (draw < probability) / probability
        for output in range(n_outputs):
            gradients, hessians = state.gradients[output][start:], state.hessians[output][start:]
            for i in range(size):
                gradients[i] *= factors[i]
                hessians[i] *= factors[i]
