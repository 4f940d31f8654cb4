"""Two groups' means whose errors move together, because the same clusters hold both.

The error of a contrast is the sum of its clusters' influences, in which whatever a cluster does
to both groups cancels. Its limit is the Bayesian bootstrap's over the clusters, with one
pseudo-cluster that is as adverse as any could be. So it holds where few clusters differ, or none.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.promises.intervals import Interval, gamma_quantile, least_distance, most_distance
from subjfair.promises.promise import Parity

_MOST_TRIED = 200  # pairs for each bound. The others keep the limits that they had.
_TINY = 1e-300
_LARGEST_RATIO = 1e30  # Past it, the other mean is surely not above 0.


class ClusteredMean(NamedTuple):
    """A group's `mean` of values from `least` to `most`, and each cluster's part in it."""

    mean: float
    influence: FloatArray  # [cluster]: how far it moves the mean
    share: FloatArray  # [cluster]: of the group's weight
    least: float = 0.0
    most: float = 1.0


@dataclass(frozen=True)
class PairedMeans:
    """One group's mean against an `other`'s, from the same clusters."""

    own: ClusteredMean
    other: ClusteredMean

    def swapped(self) -> Self:
        """Return the other's mean against this one."""
        return replace(self, own=self.other, other=self.own)

    def least_difference(self, alpha: float, times: float = 1.0) -> float:
        """Return the lower limit of this mean less so many `times` the other."""
        centre, sd, skew = self._moments(times)
        return float(centre - sd * gamma_quantile(skew, alpha))

    def least_ratio(self, alpha: float) -> float:
        """Return the lower limit of this mean over the other, as Fieller finds it."""
        return fieller_limit(partial(self.least_difference, alpha))

    def least_distance(self, alpha: float, ratio: bool) -> float:
        """Return the lower limit of the distance from this mean down to the other."""
        return 1 - 1 / max(self.least_ratio(alpha), 1) if ratio else self.least_difference(alpha)

    def most_distance(self, alpha: float, ratio: bool) -> float:
        """Return the upper limit of that distance."""
        swapped = self.swapped()
        return 1 - swapped.least_ratio(alpha) if ratio else -swapped.least_difference(alpha)

    def narrowed(self, contrasts: FloatArray, alpha: float) -> FloatArray:
        """Return one row of `CONTRASTS` with the tighter of its limits and these."""
        ratio, ratio_lower, ratio_upper, difference, lower, upper = contrasts
        swapped = self.swapped()
        if not np.isnan(ratio):
            ratio_lower = max(ratio_lower, self.least_ratio(alpha))
            if inverse := swapped.least_ratio(alpha):
                ratio_upper = min(ratio_upper, 1 / inverse)
        lower = max(lower, self.least_difference(alpha))
        upper = min(upper, -swapped.least_difference(alpha))
        return np.array([ratio, ratio_lower, ratio_upper, difference, lower, upper])

    def p_value(self) -> float:
        """Return the two-sided alpha at which the difference's interval just leaves 0 out."""
        higher = self if self.own.mean > self.other.mean else self.swapped()
        centre, sd, skew = higher._moments(1.0)
        if centre <= 0:
            return 1.0
        # `gamma_quantile`, solved for its alpha.
        errors = centre / max(sd, _TINY)
        root = np.cbrt(1 + skew * errors / 2)
        z = 3 * errors / (root**2 + root + 1) + skew / 6
        return float(2 * ndtr(-z))

    def pseudo_cluster(self, influence: FloatArray, times: float) -> float:
        """Return how far a cluster like any that was seen could lower the contrast."""
        down = self.own.share * (self.own.mean - self.own.least)
        up = self.other.share * (self.other.most - self.other.mean)
        return float((down + times * up).max())

    def _moments(self, times: float) -> tuple[float, float, float]:
        """Return the contrast's mean, deviation and downward skew, with the pseudo-cluster."""
        influence = self.own.influence - times * self.other.influence
        step = self.pseudo_cluster(influence, times)
        squares = influence**2
        sd = np.sqrt(squares.sum() + step**2)
        skew = 2 * (step**3 - squares @ influence) / max(sd**3, _TINY)
        # The pseudo-cluster's tail is long, however short the others make that side look.
        return self.own.mean - times * self.other.mean - step, sd, max(skew, 0.0)


def fieller_limit(least: Callable[[float], float]) -> float:
    """Return a ratio's lower limit, given the `least` of one mean less a multiple of the other."""
    from scipy.optimize import brentq

    if least(0) <= 0:
        return 0.0
    past = 1.0
    while least(past) > 0:
        if past > _LARGEST_RATIO:
            return np.inf
        past *= 4
    return float(brentq(least, 0, past, rtol=1e-8))


class Units(NamedTuple):
    """Rows gathered into units, each of them one cluster's rows in one stratum."""

    unit: IntArray  # [row]
    cluster: IntArray  # [unit]
    stratum: IntArray  # [unit]

    @classmethod
    def of(cls, cluster: IntArray, stratum: IntArray) -> "Units":
        """Gather rows, given each one's cluster and stratum."""
        n_strata = int(stratum.max()) + 1
        if n_strata == 1:
            each = np.arange(cluster.max() + 1)
            return cls(cluster, each, np.zeros_like(each))
        unit, pairs = pd.factorize(cluster.astype(np.int64) * n_strata + stratum)
        return cls(unit, *np.divmod(pairs, n_strata))

    def total(self, rows: IntArray, values: FloatArray) -> FloatArray:
        """Sum the `values` of some `rows` by unit."""
        return np.asarray(np.bincount(self.unit[rows], values, len(self.cluster)), dtype=float)

    def by_cluster(self, values: FloatArray) -> FloatArray:
        """Sum a value of each unit by cluster."""
        return np.asarray(np.bincount(self.cluster, values), dtype=float)

    def in_stratum(self, values: FloatArray) -> FloatArray:
        """Give each unit the sum of a value over its whole stratum."""
        return np.asarray(np.bincount(self.stratum, values)[self.stratum])

    def mean_of_others(self, totals: FloatArray, weights: FloatArray) -> FloatArray:
        """Give each unit the mean in the rest of its stratum, or 0 if it is alone there.

        A cluster that is measured from a mean that includes itself shows too little chance.
        """
        rest = self.in_stratum(weights) - weights
        return np.asarray((self.in_stratum(totals) - totals) / np.where(rest > 0, rest, np.inf))


class PairBounds(NamedTuple):
    """The distance from one group down to another, and its limits, as ``[..., higher, lower]``."""

    observed: FloatArray
    least: FloatArray
    most: FloatArray

    @classmethod
    def of(cls, promise: Parity, strict: Interval, loose: Interval) -> "PairBounds":
        """Combine each group's own limits, given as ``[..., group, other]``, as if independent."""
        return cls(
            promise.distance(loose.estimate, loose.swapped().estimate),
            least_distance(promise, strict, strict.swapped()),
            most_distance(promise, loose, loose.swapped()),
        )

    def narrowed(
        self,
        limited: BoolArray,
        paired: Callable[..., PairedMeans | None],
        alpha: float,
        *,
        ratio: bool = False,
    ) -> "PairBounds":
        """Tighten the limits of the `limited` pairs that could set a bound on the widest.

        `paired` takes an index, and gives None if no cluster of those groups is mixed. Any pair
        could prove a gap by chance, so the lower limits share `alpha`.
        """
        least = self.least.copy()
        most = self.most.copy()
        limited = np.broadcast_to(limited, most.shape)
        strict = alpha / limited.sum()
        known = limited & ~np.isnan(self.observed)

        proven = np.fmax.reduce(least[known], initial=0)
        # The upper limit, mirrored, shows which pairs come closest to proving a gap.
        for at in _best_first(2 * self.observed - most, known & (self.observed > proven)):
            if self.observed[at] > proven and (pair := paired(*at)):
                least[at] = max(least[at], pair.least_distance(strict, ratio))
                proven = max(proven, least[at])

        widest = -np.inf
        for at in _best_first(most, known):
            if most[at] <= widest:
                break
            if pair := paired(*at):
                most[at] = min(most[at], pair.most_distance(alpha, ratio))
            widest = max(widest, most[at])
        return PairBounds(self.observed, least, most)


def _best_first(values: FloatArray, among: BoolArray) -> list[tuple[int, ...]]:
    order = np.argsort(-values[among], kind="stable")[:_MOST_TRIED]
    return [*map(tuple, np.argwhere(among)[order].tolist())]
