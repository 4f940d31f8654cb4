"""Each group's interval, and the limits that two of them put on a difference or a ratio."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri

from subjfair.base.types import BoolArray, FloatArray
from subjfair.promises.promise import Parity, Ratio
from subjfair.promises.rates import observed_rates


class Interval(NamedTuple):
    """Estimates from `low` to `high`, and how far `below` and `above` them chance reaches.

    The two estimates are one, unless some cases could be placed either way.
    """

    low: FloatArray
    high: FloatArray
    below: FloatArray
    above: FloatArray

    @classmethod
    def exact(cls, hits: FloatArray, misses: FloatArray, alpha: Any) -> "Interval":
        """Return a rate's exact limits, each at that `alpha`. With no cases, all is NaN."""
        rate = observed_rates(hits, misses)
        least, most = exact_limits(hits, misses, alpha)
        return cls(rate, rate, rate - least, most - rate)

    @classmethod
    def out_to(
        cls, least: FloatArray, low: FloatArray, high: FloatArray, most: FloatArray
    ) -> "Interval":
        """Return an interval with these limits. A figure that lacks either could be anything."""
        below = np.where(np.isnan(low - least), np.inf, low - least)
        above = np.where(np.isnan(most - high), np.inf, most - high)
        return cls(np.fmax(low, -np.inf), np.fmin(high, np.inf), below, above)

    @property
    def estimate(self) -> FloatArray:
        """The estimate, where there is only one."""
        return self.low

    def at(self, *index: Any) -> "Interval":
        """Index every array alike."""
        return Interval(*(part[index] for part in self))

    def swapped(self) -> "Interval":
        """Exchange the last two axes."""
        return Interval(*(part.swapaxes(-1, -2) for part in self))

    def pairs(self) -> tuple["Interval", "Interval"]:
        """Lay the groups of the last axis out as the first and the second of ``[..., a, b]``."""
        return self.at(..., None), self.at(..., None, slice(None))

    def widest(
        self, pairs: BoolArray | None = None, *, ratio: bool = False
    ) -> tuple[FloatArray, FloatArray]:
        """Bound the largest difference between two groups, or 1 − the least ratio.

        Only the distances that `pairs` marks as ``[higher, lower]`` count. By default all do.
        """
        first, second = self.pairs()
        if pairs is None:
            pairs = ~np.eye(self.low.shape[-1], dtype=bool)
        if ratio:
            ratios = most_ratio(first, second)
            least = 1 - ratios[..., pairs.T].min(axis=-1)
            return least.clip(0), 1 - 1 / ratios[..., pairs].max(axis=-1).clip(1)
        differences = least_difference(first, second)
        least = differences[..., pairs].max(axis=-1)
        return least.clip(0), 0 - differences[..., pairs.T].min(axis=-1)


def flat_summary(hits: FloatArray, misses: FloatArray, credibility: float) -> FloatArray:
    """Return the mean and equal-tailed interval of Beta(hits + 1, misses + 1) on a last axis."""
    a = hits + 1
    b = misses + 1
    tail = (1 - credibility) / 2
    return np.stack([a / (a + b), betaincinv(a, b, tail), betaincinv(a, b, 1 - tail)], axis=-1)


def exact_limits(
    hits: FloatArray, misses: FloatArray, alpha: float
) -> tuple[FloatArray, FloatArray]:
    """Return the least and the most that each rate can be, each wrong with that `alpha`."""
    least = np.where(hits > 0, betaincinv(hits, misses + 1, alpha), 0)
    return least, 1 - np.where(misses > 0, betaincinv(misses, hits + 1, alpha), 0)


def gamma_quantile(skew: Any, alpha: Any) -> FloatArray:
    """Return the deviations above its mean that a gamma passes at that alpha (Wilson, Hilferty)."""
    u = -ndtri(alpha) / 6 - skew / 36
    return np.asarray(2 * u * (3 + 3 * skew * u + (skew * u) ** 2))


def least_difference(own: Interval, other: Interval) -> FloatArray:
    """Return the lower limit of one independent figure minus another (Newcombe)."""
    return np.asarray(own.low - other.high - np.sqrt(own.below**2 + other.above**2))


def least_ratio(own: Interval, other: Interval) -> FloatArray:
    """Return the lower limit of one independent figure over another (Donner and Zou).

    It is the smaller root r of (own − r · other)² = below² + (r · above)².
    """
    square = (own.low**2 - own.below**2).clip(0)
    root = np.sqrt((other.high * own.below) ** 2 + square * other.above**2)
    return np.asarray(square / (own.low * other.high + root).clip(1e-300))


def most_ratio(own: Interval, other: Interval) -> FloatArray:
    """Return the upper limit of one figure over another, which is infinite if that may be zero."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        most = 1 / least_ratio(other, own)
    return np.where((other.low > other.below) & ~np.isnan(most), most, np.inf)


def least_distance(promise: Parity, high: Interval, low: Interval) -> FloatArray:
    """Return the lower limit of the distance from one rate down to another."""
    if isinstance(promise, Ratio):
        return 1 - 1 / least_ratio(high, low).clip(1)
    return least_difference(high, low)


def most_distance(promise: Parity, high: Interval, low: Interval) -> FloatArray:
    """Return the upper limit of the distance from one rate down to another."""
    return (
        1 - least_ratio(low, high) if isinstance(promise, Ratio) else -least_difference(low, high)
    )
