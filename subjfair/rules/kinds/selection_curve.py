"""How each person's probability of selection would change with their score, all else equal.

A soft threshold's logit is a ratio of two sums that are linear in the outcomes' probabilities. So
as the score moves, it is a ratio of two straight lines, and four numbers a person describe it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from subjfair.base.types import BoolArray, FloatArray, IntArray

_MOST_STEPS = 20
_LAST_STEP = 1e-9  # After one so small, Newton's method is as near as rounding allows.
_SUREST = 700.0  # a logit, whose exponential is still finite


class SoftLogits(NamedTuple):
    """Soft thresholds' logits of selection, as ratios of two arrays ``[end, threshold, row]``.

    At first the ends are the outcomes, each as if it were certain. `between` picks two ends.
    """

    numerators: FloatArray
    divisors: FloatArray
    weights: FloatArray  # [threshold], in the mixture

    def take(self, rows: IntArray) -> "SoftLogits":
        """Return some rows' logits."""
        numerators = self.numerators.take(rows, axis=2)
        return SoftLogits(numerators, self.divisors.take(rows, axis=2), self.weights)

    def levelled(self, worst: int, best: int) -> "SoftLogits":
        """Level the logits that would fall from one outcome to the other, as `soft_policy` does."""
        logits = self.numerators / self.divisors
        falls = logits[worst] > logits[best]
        numerators = np.where(falls, logits.mean(axis=0), self.numerators)
        return SoftLogits(numerators, np.where(falls, 1, self.divisors), self.weights)

    def between(self, first: FloatArray, second: FloatArray) -> "SoftLogits":
        """Return the logits at two ends, which are each ``probabilities[outcome, row]``."""
        ends = np.array([first, second])
        numerators = np.einsum("eor,otr->etr", ends, self.numerators)
        return SoftLogits(numerators, np.einsum("eor,otr->etr", ends, self.divisors), self.weights)

    def added_at(self, way: FloatArray) -> FloatArray:
        """Return what the thresholds add to each probability, some `way` between the ends."""
        added = np.zeros_like(way)
        for at, weight in enumerate(self.weights):
            added += weight * self._selection_and_divisor(at, way)[0]
        return added

    def way_to(self, wanted: FloatArray) -> FloatArray:
        """Estimate the way at which rising thresholds add what is `wanted`. It may be infinite."""
        always = self.added_at(np.zeros_like(wanted)) >= wanted
        never = self.added_at(np.ones_like(wanted)) < wanted
        way = np.where(always, -np.inf, np.inf)
        if len(rows := np.flatnonzero(~always & ~never)):
            with np.errstate(all="ignore"):  # Where a step is no number, the bounds are halved.
                way[rows] = self.take(rows)._solve(logit(wanted[rows] / self.weights.sum()))
        return way

    def _selection_and_divisor(self, at: int, way: FloatArray) -> tuple[FloatArray, FloatArray]:
        back = 1 - way
        numerator = back * self.numerators[0, at] + way * self.numerators[1, at]
        divisor = back * self.divisors[0, at] + way * self.divisors[1, at]
        return 1 / (1 + np.exp(np.minimum(-numerator / divisor, _SUREST))), divisor

    def _solve(self, target: FloatArray) -> FloatArray:
        """Return the way at which the logit of the thresholds' mean is the `target`."""
        # Each threshold reaches it in closed form, and their mean does so between those points.
        short, over = self.numerators - target * self.divisors
        crossings = np.where(short >= 0, 0, np.where(over <= 0, 1, short / (short - over)))
        low = crossings.min(axis=0)
        high = crossings.max(axis=0)
        ways = self.weights @ crossings / self.weights.sum()
        rows = np.arange(len(ways))
        left = self
        for _ in range(_MOST_STEPS):
            way = ways[rows]
            reached, slope = left._logit_and_slope(way)
            miss = reached - target[rows]
            low = np.where(miss < 0, way, low)
            high = np.where(miss < 0, high, way)
            newton = way - miss / slope
            is_found = np.abs(newton - way) < _LAST_STEP
            is_inside = (low < newton) & (newton < high)
            ways[rows] = np.where(is_found | is_inside, newton, (low + high) / 2)
            if not len(going := np.flatnonzero(~is_found)):
                break
            rows = rows[going]
            low = low[going]
            high = high[going]
            left = left.take(going)
        return np.asarray(ways)

    def _logit_and_slope(self, way: FloatArray) -> tuple[FloatArray, FloatArray]:
        mean = np.zeros_like(way)
        slope = np.zeros_like(way)
        for at, share in enumerate(self.weights / self.weights.sum()):
            selection, divisor = self._selection_and_divisor(at, way)
            low, high = self.numerators[:, at] * self.divisors[::-1, at]
            mean += share * selection
            slope += share * selection * (1 - selection) * (high - low) / divisor**2
        return np.log(mean / (1 - mean)), slope / (mean * (1 - mean))


class SelectionCurve(NamedTuple):
    """A mixture of soft thresholds, a hard one and a constant, between each row's two `ends`."""

    soft: SoftLogits
    ends: FloatArray  # [end, row], the lower score and the higher
    hard_cutoff: float
    hard_weight: float
    constant: float

    def take(self, rows: IntArray) -> "SelectionCurve":
        """Return some rows' curves."""
        return self._replace(soft=self.soft.take(rows), ends=self.ends.take(rows, axis=1))

    def at(self, score: FloatArray) -> FloatArray:
        """Return each row's probability of selection at a score of its own."""
        low, high = self.ends
        way = np.divide(score - low, high - low, out=np.zeros_like(score), where=high > low)
        probability = self.soft.added_at(way.clip(0, 1)) + self.constant
        if self.hard_weight:
            probability += self.hard_weight * (1 + np.sign(score - self.hard_cutoff)) / 2
        return probability

    def never_falls(self) -> BoolArray:
        """Whether each row's curve is sure not to fall, since none of its thresholds does."""
        low, high = self.soft.numerators / self.soft.divisors
        return np.asarray((low <= high).all(axis=0))

    def guess(self, probability: FloatArray) -> FloatArray:
        """Estimate the score at which each curve reaches a `probability`, if it never falls.

        It is infinite if the curve is always above that, or always below.
        """
        alone = self._soft_reaches(probability - self.constant)
        if not self.hard_weight:
            return alone
        helped = self._soft_reaches(probability - self.constant - self.hard_weight)
        return np.minimum(alone, np.maximum(helped, self.hard_cutoff))

    def _soft_reaches(self, wanted: FloatArray) -> FloatArray:
        low, high = self.ends
        way = self.soft.way_to(wanted)
        return np.where(np.isinf(way), way, low + way.clip(0, 1) * (high - low))
