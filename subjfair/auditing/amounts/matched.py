"""Two groups' mean amounts, where the same clusters hold both."""

from typing import NamedTuple

import numpy as np

from subjfair.auditing.amounts.tails import beyond_extremes, carriers
from subjfair.base.types import FloatArray, IntArray
from subjfair.evidence.contrast import ClusteredMean, PairedMeans, Units
from subjfair.measures.sorted_sample import SortedSample
from subjfair.tables.cases import Cases

_FEWEST_CARRIERS = 10  # clusters, to show how far apart the groups get within one


class PairedAmounts(PairedMeans):
    """Amounts have no ends, so the pseudo-cluster lies just beyond the clusters seen."""

    def pseudo_cluster(self, influence: FloatArray, times: float) -> float:
        """Return how far that cluster could lower the contrast, or any if few show a spread."""
        own = self.own
        other = self.other
        worst = super().pseudo_cluster(influence, times)
        seen = np.sort(influence[(own.share > 0) | (other.share > 0)])
        sample = SortedSample(seen, np.ones(len(seen)))
        if carriers(sample) < _FEWEST_CARRIERS:
            return worst
        # A cluster's own level cancels only as far as it weighs the same in both groups.
        surplus = own.share - times * other.share
        down = surplus.max() * (own.mean - own.least)
        up = -surplus.min() * (other.most - other.mean)
        return float(min(worst, max(-beyond_extremes(sample)[0], down, up)))


class MatchedAmounts(NamedTuple):
    """The groups' `means`, from `lows` to `highs`, with each row's `share` of its group's."""

    cases: Cases
    units: Units
    share: FloatArray
    errors: FloatArray  # [row]: from its group's mean
    means: FloatArray
    lows: FloatArray
    highs: FloatArray

    def paired(
        self, own: int, other: int, kind: type[PairedMeans] = PairedAmounts
    ) -> PairedMeans | None:
        """Set one group against another, unless neither has a mixed cluster."""
        clusters = self.cases.clusters
        both = [own, other]
        if clusters is None or not clusters.mixed[both].any() or np.isnan(self.means[both]).any():
            return None
        units = self.units
        rows = [np.flatnonzero(self.cases.group == group) for group in both]
        either = np.concatenate(rows)
        weight = self.cases.weight[either]
        levels = units.mean_of_others(
            units.total(either, weight * self.errors[either]), units.total(either, weight)
        )

        def clustered(group: int, rows: IntArray) -> ClusteredMean:
            share = units.total(rows, self.share[rows])
            influence = units.total(rows, self.share[rows] * self.errors[rows]) - share * levels
            parts = units.by_cluster(influence), units.by_cluster(share)
            return ClusteredMean(self.means[group], *parts, self.lows[group], self.highs[group])

        return kind(*map(clustered, both, rows))
