"""Weighted numbers in rising order, and their quantiles."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import bdtrik

from subjfair.base.types import FloatArray, IntArray

_ROUNDING = 1e-12  # of a sum of weights


class SortedSample:
    """Rising `values` with their `weights`."""

    def __init__(self, values: FloatArray, weights: FloatArray) -> None:
        self.values = values
        self.weights = weights

    @classmethod
    def of(cls, values: FloatArray, weights: FloatArray) -> "SortedSample":
        """Sort some values."""
        order = np.argsort(values)
        return cls(values[order], weights[order])

    @cached_property
    def running(self) -> FloatArray:
        """The weight before each value, and then the total."""
        return np.concatenate([[0.0], self.weights.cumsum()])

    @cached_property
    def steps(self) -> IntArray:
        """Where each distinct value starts, and then the number of values."""
        return np.flatnonzero(np.diff(self.values, prepend=-np.inf, append=np.inf))

    @property
    def n(self) -> float:
        """The total weight."""
        return float(self.running[-1])

    def split(self, parts: IntArray, n_parts: int) -> list["SortedSample"]:
        """Return the sample of each part, given each value's."""
        order = np.argsort(parts.astype(np.int16), kind="stable")  # a radix sort
        ends = np.bincount(parts, minlength=n_parts).cumsum()[:-1]
        values = np.split(self.values[order], ends)
        weights = np.split(self.weights[order], ends)
        return [*map(SortedSample, values, weights)]

    def below(self, points: Any, side: Literal["left", "right"] = "left") -> FloatArray:
        """Return the weight under each point, and with "right" that on it too."""
        return np.asarray(self.running[self.values.searchsorted(points, side)])

    def from_bottom(self, share: Any) -> Any:
        """Return the least value that has this `share` of the weight at or below it."""
        return self.values[self.running[1:].searchsorted(share * self.n * (1 - _ROUNDING))]

    def from_top(self, share: Any) -> Any:
        """Return the greatest value that has this `share` of the weight at or above it."""
        under = self.n - share * self.n * (1 - _ROUNDING)
        return self.values[self.running[:-1].searchsorted(under, "right") - 1]

    def quantile(self, share: float) -> float:
        """Return a quantile: the midpoint, where a whole range of values has `share` below it.

        This is Hyndman and Fan's second definition. It depends only on the shares of the weight,
        so counts, copies and weights on any scale agree.
        """
        return float(self.from_bottom(share) / 2 + self.from_top(1 - share) / 2)

    def least_quantile(self, share: float, draws: float, alpha: float) -> float:
        """Return the order statistic that is under a quantile, if there are enough `draws`."""
        under = _least_share(share, draws, alpha)
        return -np.inf if under is None else float(self.from_bottom(under))

    def most_quantile(self, share: float, draws: float, alpha: float) -> float:
        """Return the order statistic that is over a quantile, if there are enough `draws`."""
        over = _least_share(1 - share, draws, alpha)
        return np.inf if over is None else float(self.from_top(over))


def _least_share(probability: float, draws: float, alpha: float) -> float | None:
    """Return the share of draws that surely have an event, or None if all of them may lack it."""
    if (1 - probability) ** draws >= alpha:
        return None
    return 1.0 if probability >= 1 else float(bdtrik(alpha, draws, probability) / draws)
