"""From each group's limits to bounds on differences and ratios, by squaring and adding."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from subjfair.base.types import FloatArray


class Margins(NamedTuple):
    """Estimates from `low` to `high`, and how far `below` and `above` them chance reaches.

    The last axis of each is the group.
    """

    low: FloatArray
    high: FloatArray
    below: FloatArray
    above: FloatArray

    @classmethod
    def of(
        cls, least: FloatArray, low: FloatArray, high: FloatArray, most: FloatArray
    ) -> "Margins":
        """Return margins out to the limits. A figure that lacks either could be anything."""
        below, above = (np.where(np.isnan(m), np.inf, m) for m in (low - least, most - high))
        return cls(np.fmax(low, -np.inf), np.fmin(high, np.inf), below, above)

    def differences(self) -> FloatArray:
        """Return the most that a − b can be, as ``[..., a, b]`` (Newcombe)."""
        chance = np.sqrt(self.above[..., None] ** 2 + self.below[..., None, :] ** 2)
        return np.asarray(self.high[..., None] - self.low[..., None, :] + chance)

    def ratios(self) -> FloatArray:
        """Return the most that a / b can be, for figures that are not negative (Donner and Zou)."""
        a, above = self.high[..., None], self.above[..., None]
        b, below = self.low[..., None, :], self.below[..., None, :]
        # The larger root r of (a − r · b)² = above² + (r · below)².
        with np.errstate(divide="ignore", invalid="ignore"):
            square = b**2 - below**2
            root = (a * b + np.sqrt((a * below) ** 2 + square * above**2)) / square
        return np.where((b > below) & ~np.isnan(root), root, np.inf)

    def widest(self, *, ratio: bool = False) -> tuple[FloatArray, FloatArray]:
        """Bound the largest difference between two groups, or 1 − the least ratio."""
        others = ~np.eye(self.low.shape[-1], dtype=bool)
        pairs = (self.ratios() if ratio else self.differences())[..., others]
        least, most = pairs.min(axis=-1), pairs.max(axis=-1)
        if ratio:
            return (1 - least).clip(0), 1 - 1 / most.clip(1)
        return (0 - least).clip(0), most


class GroupFigure(NamedTuple):
    """One figure for each listed group, or several of them as ``[figure, group]``."""

    n: FloatArray
    observed: FloatArray
    limits: Callable[[float], tuple[FloatArray, FloatArray]]  # each wrong with that risk
    signed: bool = False  # Ratios of it mean nothing.
    jumps: bool = False  # as a quantile does, from one tied value to the next
    slack: tuple[Any, Any] = (0, 0)  # how far down and up unplaced cases could move `observed`

    def widened(self, down: FloatArray, up: FloatArray) -> "GroupFigure":
        """Return the figure with limits that hold if it is moved by up to so much."""

        def limits(risk: float) -> tuple[FloatArray, FloatArray]:
            least, most = self.limits(risk)
            return least - down, most + up

        return self._replace(limits=limits, slack=(down, up))

    def margins(self, risk: float) -> Margins:
        """Return margins with which each bound on a pair is wrong with that `risk`."""
        # Two groups' figures can both jump at once, so their limits are added whole.
        least, most = self.limits(risk / 2 if self.jumps else risk)
        if self.jumps:
            return Margins(least, most, np.zeros_like(least), np.zeros_like(most))
        down, up = self.slack
        return Margins.of(least, self.observed - down, self.observed + up, most)

    def gap(self, n_compared: int, credibility: float) -> tuple[float, float, float]:
        """Return the largest observed difference between the first groups, and its bounds."""

        def bounds(risk: float) -> tuple[FloatArray, FloatArray]:
            return Margins(*(each[..., :n_compared] for each in self.margins(risk))).widest()

        observed, risk = self.observed[..., :n_compared], 1 - credibility
        # Any pair could seem far apart by chance, but the upper bound fails only if the pair that
        # is truly farthest apart seems close.
        lower, upper = bounds(risk / (observed.size * (n_compared - 1)))[0], bounds(risk)[1]
        return float(np.fmax.reduce(spread(observed), None)), float(lower.max()), float(upper.max())


def spread(values: FloatArray) -> FloatArray:
    """Return the range along the last axis, or NaN where under two groups have a value."""
    apart = np.fmax.reduce(values, axis=-1) - np.fmin.reduce(values, axis=-1)
    return np.where((~np.isnan(values)).sum(axis=-1) > 1, apart, np.nan)
