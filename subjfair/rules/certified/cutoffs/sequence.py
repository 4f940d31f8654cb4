"""The theorem for any cut-offs: exact tests, in an order fixed beforehand, until one fails.

If any rule that passes breaks a promise, so does the first in the order that breaks one, and it
passed. That rule does not depend on the cases that test it, so it passes with the tests' own alpha.
It breaks some limit, so each limit may be tested at the whole of alpha.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc

from subjfair.base.types import FloatArray, IntArray
from subjfair.promises.intervals import exact_limits
from subjfair.rules.certified.limits import Limits

# The part of alpha that each of three far tails gets: two of one rate, and one of the other.
_FAR = 0.002
_STEPS = 8, 32, 160  # The coarser ones settle the plain cases quickly.
_FURTHEST = 1e-9  # Counts that are less likely than this are lumped together.


def passes_exactly(hits: FloatArray, sizes: FloatArray, limits: Limits, alpha: float) -> bool:
    """Test that binomial rates keep all of the limits, from ``hits[rate]`` in ``sizes[rate]``."""

    def is_unsettled(tail: float) -> Any:
        least, most = exact_limits(hits, sizes - hits, tail)
        return limits.up * most[limits.high] - limits.down * least[limits.low] > limits.most

    is_alone = limits.high == limits.low
    if is_unsettled(alpha)[is_alone].any():
        return False
    tests = []
    for at in np.flatnonzero(is_unsettled(_FAR * alpha) & ~is_alone):
        high, low, up, down, most, _ = (each[at] for each in limits)
        higher = Successes(int(hits[high]), int(sizes[high]))
        lower = Successes(int(hits[low]), int(sizes[low]))
        tests.append(PairTest(higher, lower, slope=up / down, slack=most / down))
    return all(test.rejects(alpha) for test in sorted(tests, key=lambda test: test.z))


class Successes(NamedTuple):
    """Some `hits` among `size` people."""

    hits: Any
    size: int

    def limits(self, tail: float) -> FloatArray:
        """Return Clopper and Pearson's lower and upper limit of the rate."""
        return np.array(exact_limits(self.hits, self.size - self.hits, tail))

    def adjusted(self) -> tuple[Any, Any]:
        """Return the rate with one more hit and one more miss, and its variance."""
        rate = (self.hits + 1) / (self.size + 2)
        return rate, rate * (1 - rate) / (self.size + 2)


@dataclass(frozen=True)
class PairTest:
    """An exact unconditional test that ``low rate ≥ slope · high rate − slack``.

    Pairs of counts are ordered by Agresti and Caffo's z. The p-value is the most that the chance of
    so large a z can be, over the rates that break the limit and lie within wide exact intervals
    (Berger and Boos, 1994).
    """

    high: Successes
    low: Successes
    slope: float
    slack: float

    @cached_property
    def z(self) -> float:
        """By how many standard errors the counts keep the limit."""
        needed, variance = self._needed(self.high.hits)
        rate, own_variance = self.low.adjusted()
        return float((rate - needed) / np.sqrt(variance + own_variance))

    def rejects(self, alpha: float) -> bool:
        """Say whether the counts rule out every pair of rates that breaks the limit."""
        left = alpha * (1 - 3 * _FAR)
        return self.z > 0 and any(self._p_value(_FAR * alpha, steps) <= left for steps in _STEPS)

    def _needed(self, high_hits: Any) -> tuple[Any, Any]:
        """Return the low rate that so many hits call for, and its variance."""
        rate, variance = Successes(high_hits, self.high.size).adjusted()
        return np.maximum(self.slope * rate - self.slack, 0), self.slope**2 * variance

    @cached_property
    def _fewest(self) -> IntArray:
        """For each count of high hits, the fewest low hits with which it or more can reach `z`."""
        needed, variance = self._needed(np.arange(self.high.size + 1))
        n = self.low.size + 2
        # The larger root of (rate − needed)² = z² (variance + rate (1 − rate) / n).
        square = 1 + self.z**2 / n
        half = needed + self.z**2 / (2 * n)
        rate = (half + np.sqrt(half**2 - square * (needed**2 - self.z**2 * variance))) / square
        fewest = np.ceil(rate * n - 1 - 1e-6).clip(0, self.low.size + 1).astype(int)
        return np.asarray(np.minimum.accumulate(fewest[::-1])[::-1])

    def _p_value(self, tail: float, n_steps: int) -> float:
        """Return at least the p-value: rates and counts are cut into steps, each at its worst."""
        n = self.high.size
        first, last = np.arcsin(np.sqrt(self.high.limits(tail)))
        high = np.sin(np.linspace(first, last, n_steps + 1))[:, None] ** 2
        low = (self.slope * high[1:] - self.slack).clip(0, 1)

        reach = np.sqrt(-np.log(_FURTHEST) * (n * high * (1 - high) + 1))
        starts = np.linspace((n * high - reach).min(), (n * high + reach).max(), 2 * n_steps)
        starts = np.unique(np.append(0, starts.clip(0, n)).astype(int))
        masses = -np.diff(bdtrc(starts - 1, n, high[:-1]), append=0)
        chances = (masses * bdtrc(self._fewest[starts] - 1, self.low.size, low)).sum(axis=1)
        is_possible = low[:, 0] > self.low.limits(tail)[0]
        return float(chances[is_possible].max(initial=0))
