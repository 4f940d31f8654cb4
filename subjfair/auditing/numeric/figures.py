"""A figure of each group with its limits, and the bound that those put on the largest gap."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.promises.bounds import Bound
from subjfair.promises.intervals import Interval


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

        def limits(alpha: float) -> tuple[FloatArray, FloatArray]:
            least, most = self.limits(alpha)
            return least - down, most + up

        return self._replace(limits=limits, slack=(down, up))

    def interval(self, alpha: float) -> Interval:
        """Return intervals with which each bound on a pair is wrong with probability `alpha`."""
        if (
            self.jumps
        ):  # Two groups' figures can both jump at once, so their limits are added whole.
            least, most = self.limits(alpha / 2)
            return Interval(least, most, np.zeros_like(least), np.zeros_like(most))
        least, most = self.limits(alpha)
        down, up = self.slack
        return Interval.out_to(least, self.observed - down, self.observed + up, most)

    def gap(self, n_compared: int, credibility: float) -> Bound:
        """Bound the largest difference between two of the first groups."""
        observed = self.observed[..., :n_compared]
        alpha = 1 - credibility
        # Any pair could seem far apart by chance, but the upper bound fails only if the pair that
        # is truly farthest apart seems close.
        n_pairs = observed.size * (n_compared - 1)
        lower, _ = self.interval(alpha / n_pairs).at(..., slice(n_compared)).widest()
        _, upper = self.interval(alpha).at(..., slice(n_compared)).widest()
        widest = np.fmax.reduce(spread(observed), None)
        return Bound(float(widest), float(lower.max()), float(upper.max()))


def spread(values: FloatArray) -> FloatArray:
    """Return the range along the last axis, or NaN where under two groups have a value."""
    apart = np.fmax.reduce(values, axis=-1) - np.fmin.reduce(values, axis=-1)
    return np.where((~np.isnan(values)).sum(axis=-1) > 1, apart, np.nan)
