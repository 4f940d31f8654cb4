"""The sequential tests of a proxy's bracket: bets on its inner end, and bounds on both.

Periods share alpha as they do for known groups. A period is cleared only if every corner of
every pair is, so alpha is not divided among them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from subjfair.auditing.monitor.bets import EXCESSES, Winnings, place_bets
from subjfair.auditing.monitor.periods import (
    ENOUGH,
    SUSPICION,
    Period,
    list_periods,
    overlap_effect,
)
from subjfair.auditing.monitor.proxy.ends import Contrasts, Sums
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.evidence.bracket import OVERSHOOT
from subjfair.promises.promise import Parity


class Breach(NamedTuple):
    """The latest `length` batches, in which a rate is surely too far apart for two groups."""

    length: int
    rate: int
    higher: int
    lower: int
    bound: float  # the most that the distance between any groups is in them


def bet_on_inner_end(sums: Sums, promise: Parity, n_compared: int) -> Winnings:
    """Bet that the weighted rates are past the limit by more than they can overshoot.

    A bet λ on a contrast Σ u x pays exp(λ (Σ u x − most) − λ² Σ u² / 8). By Hoeffding's lemma its
    mean, given the batch's probabilities, is at most 1 while the contrast's is at most `most`.
    """
    high, _, most = promise.inequalities[0]
    most += (1 + high) * OVERSHOOT / 2
    weighted = sums.coefficients()[:, 0]

    def log_payoffs(batches: slice, higher: IntArray, lower: IntArray) -> FloatArray:
        contrast = high * weighted[batches, higher] - weighted[batches, lower]
        excess = sums.hits[batches] @ contrast.swapaxes(1, 2) - most
        variance = (contrast @ sums.squares[batches] * contrast).sum(axis=-1)[:, None, :, None] / 4
        variance = np.where(variance > 1e-12, variance, np.nan)
        # The best bet on an excess is that over the variance. A batch that lacks a rate pays 1.
        return np.nan_to_num((EXCESSES * excess[..., None] - EXCESSES**2 / 2) / variance)

    sizes = sums.products.sum(axis=-1)[:, None, :n_compared]
    seen = (sizes.cumsum(axis=0) > 0).repeat(sums.hits.shape[1], axis=1)
    return place_bets(seen, promise, log_payoffs)


class Periods:
    """The periods that end with the latest batch, given each batch's `sums` and `returns`.

    A group's rate may be past both ends by its ``margins[rate, compared group]``.
    """

    def __init__(
        self, sums: Sums, promise: Parity, alpha: float, margins: FloatArray, returns: FloatArray
    ) -> None:
        self.sums = sums
        self.promise = promise
        self.pairs = np.argwhere(promise.pairs(margins.shape[1]))
        self._margins = margins[:, None, self.pairs].max(axis=-1)
        self.lengths, alphas = list_periods(len(returns), alpha)
        self._alphas = alphas[:, None, None, None]
        variances = sums.squares.sum(axis=(1, 2))[:, None, None]
        self._effects = overlap_effect(variances, returns[:, None, None], self.lengths)[..., None]
        self._pooled = Contrasts.of(sums.pooled(self.lengths), promise, self.pairs)
        self._n_contrasts = sums.hits.shape[1] * len(self.pairs)
        apart = self._pooled.closer_by(-self._margins)
        most = apart.distances(promise, -ndtri(self._alphas), self._effects)
        self._bounds = most.max(axis=(1, 2, 3))

    def past_both_ends(self) -> Breach | None:
        """Find a pair that is surely past the limit at every corner, by more than the overshoot."""
        z = ndtri(self._alphas / self._n_contrasts)
        closer = self._pooled.closer_by(self._margins.clip(OVERSHOOT))
        least = closer.distances(self.promise, z, self._effects)
        return self._plainest(least.min(axis=2))

    def past_outer_end(self) -> Breach | None:
        """Find a pair that is surely past the limit at some corner."""
        return self._plainest(self._least(self._alphas).max(axis=2))

    def bound(self, varied: BoolArray) -> Period:
        """Return the shortest period that keeps the promise, or the nearest, as `bound_period`."""
        lengths = self.lengths
        limit = self.promise.limit
        bounds = np.where(varied[lengths - 1], self._bounds, 1)
        blocked = []
        for at in np.flatnonzero(bounds < limit):
            if (broken := self._look_broken()[:at]).any():
                at = np.flatnonzero(broken)[-1]
                return Period(int(lengths[at]), float(bounds[at]), False, worsened=True)
            bound, pair = self._batch_by_batch(int(at))
            if bound < limit:
                return Period(int(lengths[at]), max(bound, float(bounds[at])), True)
            blocked.append(Period(int(lengths[at]), bound, False, pair=pair))
        if blocked:
            return min(blocked, key=lambda period: period.bound)
        at = np.flatnonzero(bounds == bounds.min())[-1]
        return Period(int(lengths[at]), float(bounds[at]), False)

    def _least(self, alpha: FloatArray | float) -> FloatArray:
        """Return lower limits that hold for all of a period's corners at once."""
        z = ndtri(alpha / (self._n_contrasts * self._pooled.high.shape[2]))
        return self._pooled.distances(self.promise, z, self._effects)

    def _plainest(self, least: FloatArray) -> Breach | None:
        if least.max() <= self.promise.limit:
            return None
        period, rate, pair = np.unravel_index(least.argmax(), least.shape)
        higher, lower = self.pairs[pair].tolist()
        return Breach(int(self.lengths[period]), int(rate), higher, lower, self._bounds[period])

    def _look_broken(self) -> BoolArray:
        """Say whether each period seems past the limit, which a longer one could hide."""
        pooled = self._pooled
        limit = self.promise.limit
        # With cases enough to clear equal rates, it need only be observed past the limit.
        equal = pooled._replace(low=pooled.high)
        enough = equal.distances(self.promise, -ndtri(ENOUGH), self._effects) <= limit
        observed = self.promise.distance(pooled.high, pooled.low) > limit
        broken = (self._least(SUSPICION) > limit) | (enough & observed)
        return np.asarray(broken.any(axis=(1, 2, 3)))

    def _batch_by_batch(self, at: int) -> tuple[float, tuple[int, ...]]:
        """Bound a period's average of each batch's own distance. Also say whose it is."""
        batches = self.sums.take(slice(-self.lengths[at], None))
        average = Contrasts.of(batches, self.promise, self.pairs).averaged()
        average = average.closer_by(-self._margins)
        bounds = average.distances(self.promise, -ndtri(self._alphas[at]), self._effects[at])
        _, rate, _, pair = np.unravel_index(bounds.argmax(), bounds.shape)
        return float(bounds.max()), (int(rate), *self.pairs[pair].tolist())
