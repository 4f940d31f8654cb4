"""How each person's probability of selection would change with their score, all else equal.

A soft threshold's logit is a ratio of two sums that are linear in the outcomes' probabilities. So
as the score moves, it is a ratio of two straight lines, and four numbers a person describe it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from subjfair.base.types import BoolArray, FloatArray, IntArray

_MOST_STEPS = 20
_LAST_STEP = 1e-9  # After one so small, Newton's method is as near as rounding allows.
_NEAREST = 4e-16  # of a probability. Where the curve is level, no step can get nearer.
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

    def selection_at(self, way: FloatArray) -> FloatArray:
        """Return ``[threshold, row]``: the probability of selection some `way` between the ends."""
        logits = _between(self.numerators, way) / _between(self.divisors, way)
        return np.asarray(1 / (1 + np.exp(np.minimum(-logits, _SUREST))))

    def way_to(self, wanted: FloatArray) -> FloatArray:
        """Estimate the way at which rising thresholds add what is `wanted`. It may be infinite."""
        always = self.weights @ self.selection_at(np.zeros(1)) >= wanted
        never = self.weights @ self.selection_at(np.ones(1)) < wanted
        way = np.where(always, -np.inf, np.inf)
        if len(rows := np.flatnonzero(~always & ~never)):
            with np.errstate(all="ignore"):  # Where a step is no number, the bounds are halved.
                way[rows] = self.take(rows)._solve(wanted[rows] / self.weights.sum())
        return way

    def _solve(self, target: FloatArray) -> FloatArray:
        """Return the way at which the thresholds' mean is the `target`, by Newton's method."""
        # Each threshold reaches it in closed form, and their mean does so between those points.
        short, over = self.numerators - logit(target) * self.divisors
        crossings = np.where(short >= 0, 0, np.where(over <= 0, 1, short / (short - over)))
        low = crossings.min(axis=0)
        high = crossings.max(axis=0)
        ways = self.weights @ crossings / self.weights.sum()
        rows = np.arange(len(ways))
        left = self
        for _ in range(_MOST_STEPS):
            way = ways[rows]
            mean, slope = left._mean_and_slope(way)
            miss = mean - target
            low = np.where(miss < 0, way, low)
            high = np.where(miss < 0, high, way)
            # On the logit's scale the curve is nearly straight.
            step = (logit(mean) - logit(target)) * mean * (1 - mean) / slope
            step[np.abs(miss) < _NEAREST * target] = 0
            newton = way - step
            is_found = np.abs(step) < _LAST_STEP
            is_inside = (low < newton) & (newton < high)
            ways[rows] = np.where(is_found | is_inside, newton, (low + high) / 2)
            if not len(going := np.flatnonzero(~is_found)):
                break
            rows = rows[going]
            target = target[going]
            low = low[going]
            high = high[going]
            left = left.take(going)
        return np.asarray(ways)

    def _mean_and_slope(self, way: FloatArray) -> tuple[FloatArray, FloatArray]:
        shares = self.weights / self.weights.sum()
        selection = self.selection_at(way)
        low, high = self.numerators * self.divisors[::-1]
        logit_slopes = (high - low) / _between(self.divisors, way) ** 2
        return shares @ selection, shares @ (selection * (1 - selection) * logit_slopes)


def _between(ends: FloatArray, way: FloatArray) -> FloatArray:
    return np.asarray((1 - way) * ends[0] + way * ends[1])


class Mixing(NamedTuple):
    """How a rule adds its thresholds up. By default it is one soft threshold."""

    parts: Sequence[tuple[float, bool]] = ((1.0, True),)  # each weight, and whether it is soft
    n_folds: int = 1
    constant: float = 0.0
    hard_cutoff: float = 0.0


class SelectionCurve(NamedTuple):
    """Each row's probability of selection, by its score between two `ends`."""

    soft: SoftLogits  # by fold, and then by part
    ends: FloatArray  # [end, row], the lower score and the higher
    mixing: Mixing

    def take(self, rows: IntArray) -> "SelectionCurve":
        """Return some rows' curves."""
        return self._replace(soft=self.soft.take(rows), ends=self.ends.take(rows, axis=1))

    def distinct(self) -> tuple["SelectionCurve", IntArray]:
        """Return one of each set of curves that look alike, and each row's place among those."""
        place, sums = pd.factorize(self.soft.numerators.sum(axis=(0, 1)), use_na_sentinel=False)
        rows = np.empty(len(sums), dtype=int)
        rows[place] = np.arange(len(place))
        return self.take(rows), place

    def at(self, score: FloatArray) -> FloatArray:
        """Return each row's probability of selection at a score of its own."""
        low, high = self.ends
        way = np.divide(score - low, high - low, out=np.zeros_like(score), where=high > low)
        soft = iter(self.soft.selection_at(way.clip(0, 1)))
        hard = (1 + np.sign(score - self.mixing.hard_cutoff)) / 2
        # Added in the order of `mixed_policy`, since a curve may be level at exactly a half.
        total = np.zeros_like(score)
        for _ in range(self.mixing.n_folds):
            for weight, is_soft in self.mixing.parts:
                total += weight * (next(soft) if is_soft else hard)
        return total / self.mixing.n_folds + self.mixing.constant

    def never_falls(self) -> BoolArray:
        """Whether each row's curve is sure not to fall, since none of its thresholds does."""
        low, high = self.soft.numerators / self.soft.divisors
        return np.asarray((low <= high).all(axis=0))

    def guess(self, probability: FloatArray) -> FloatArray:
        """Estimate the score at which each curve reaches a `probability`, if it never falls.

        It is infinite if the curve is always above that, or always below.
        """
        wanted = probability - self.mixing.constant
        alone = self._soft_reaches(wanted)
        hard_weight = sum(weight for weight, is_soft in self.mixing.parts if not is_soft)
        if not hard_weight:
            return alone
        helped = self._soft_reaches(wanted - hard_weight)
        return np.minimum(alone, np.maximum(helped, self.mixing.hard_cutoff))

    def _soft_reaches(self, wanted: FloatArray) -> FloatArray:
        low, high = self.ends
        way = self.soft.way_to(wanted)
        return np.where(np.isinf(way), way, low + way.clip(0, 1) * (high - low))
