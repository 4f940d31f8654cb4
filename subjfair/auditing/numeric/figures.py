"""A figure of each group with its limits, and the bound that those put on the largest gap."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from subjfair.base.types import BoolArray, FloatArray
from subjfair.evidence.contrast import PairBounds, PairedMeans
from subjfair.promises.bounds import Bound
from subjfair.promises.intervals import Interval, least_difference

_DEVIATIONS = np.linspace(0, 8, 65)  # at which intervals are tried, to find a p-value


class GroupFigure(NamedTuple):
    """One figure for each listed group, or several of them as ``[figure, group]``."""

    n: FloatArray
    observed: FloatArray
    limits: Callable[[float], tuple[FloatArray, FloatArray]]  # each wrong with that alpha
    signed: bool = False  # Ratios of it mean nothing.
    jumps: bool = False  # as a quantile does, from one tied value to the next
    slack: tuple[Any, Any] = (0, 0)  # how far down and up unplaced cases could move `observed`
    #: Sets one group against another, where clusters hold several groups.
    paired: Callable[[int, int], PairedMeans | None] | None = None

    def widened(self, down: FloatArray, up: FloatArray) -> "GroupFigure":
        """Return the figure with limits that hold if it is moved by up to so much."""

        def limits(alpha: float) -> tuple[FloatArray, FloatArray]:
            least, most = self.limits(alpha)
            return least - down, most + up

        return self._replace(limits=limits, slack=(down, up), paired=None)

    def interval(self, alpha: float) -> Interval:
        """Return intervals with which each bound on a pair is wrong with probability `alpha`."""
        if self.jumps:  # Two groups' figures can both jump at once, so their limits add whole.
            least, most = self.limits(alpha / 2)
            return Interval(least, most, np.zeros_like(least), np.zeros_like(most))
        least, most = self.limits(alpha)
        down, up = self.slack
        return Interval.out_to(least, self.observed - down, self.observed + up, most)

    def least_difference(self, own: int, other: int, alpha: float) -> float:
        """Return the lower limit of one group's figure less another's."""
        interval = self.interval(alpha)
        least = float(least_difference(interval.at(own), interval.at(other)))
        pair = self.paired(own, other) if self.paired else None
        return max(least, pair.least_difference(alpha)) if pair else least

    def gap(self, n_compared: int, credibility: float, pairs: BoolArray | None = None) -> Bound:
        """Bound the largest difference between two of the first groups, or in their `pairs`."""
        if pairs is None:
            pairs = ~np.eye(n_compared, dtype=bool)
        observed, least, most = (each[..., pairs] for each in self.pair_bounds(credibility, pairs))
        widest = np.fmax.reduce(observed, None)
        return Bound(float(widest), float(least.max(initial=0)), float(most.max()))

    def pair_bounds(self, credibility: float, pairs: BoolArray) -> PairBounds:
        """Return limits on each difference, whose largest among the `pairs` bound the gap."""
        compared = (..., slice(len(pairs)))
        own = self.observed[compared]
        observed = own[..., None] - own[..., None, :]
        alpha = 1 - credibility
        # Any pair could seem far apart by chance, but the upper bound fails only if the pair that
        # is truly farthest apart seems close.
        strict = self.interval(alpha / observed[..., pairs].size).at(*compared)
        higher, lower = self.interval(alpha).at(*compared).pairs()
        least = least_difference(*strict.pairs())
        bounds = PairBounds(observed, least, 0 - least_difference(lower, higher))
        return bounds.narrowed(pairs, self.paired, alpha) if self.paired else bounds

    def p_values(self, reference: int) -> FloatArray:
        """Return the two-sided alpha at which each group's interval just leaves the reference."""
        if self.jumps:  # Its limits are too coarse to say.
            return np.full_like(self.observed, np.nan)
        apart = []
        for z in _DEVIATIONS:
            each = self.interval(ndtr(-z))
            other = each.at([reference])
            apart.append(np.maximum(least_difference(each, other), least_difference(other, each)))
        falling = np.minimum.accumulate(np.nan_to_num(apart, neginf=-1), axis=0)
        reached = [np.interp(0, -own, _DEVIATIONS) if own[0] > 0 else 0 for own in falling.T]
        return np.asarray(2 * ndtr(-np.array(reached)))
