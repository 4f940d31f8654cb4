"""Rows in the order of their scores, and how much of each group counts as one draw."""

from collections.abc import Iterator
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.auditing.numeric.figures import GroupFigure
from subjfair.auditing.scores.band import CutoffBand
from subjfair.auditing.scores.quality import ScoreBins, auc_figure
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.measures.sorted_sample import SortedSample
from subjfair.promises.labels import Labels
from subjfair.tables.cases import Cases
from subjfair.tables.clusters import Clusters

_PROBED = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])  # for design effects


class RankedScores(NamedTuple):
    """The cases' value "turned", a score of which higher ones are selected, as sorted samples."""

    cases: Cases
    labels: Labels
    order: IntArray  # of the rows, by rising score
    everyone: SortedSample
    by_group: list[SortedSample]
    cells: list[list[SortedSample]]  # [outcome][group]
    effects: FloatArray  # each group's design effect
    heaviest: FloatArray  # cluster of each group

    @classmethod
    def of(cls, cases: Cases, labels: Labels) -> "RankedScores":
        """Sort the rows once, and part them by group and by outcome."""
        n_groups = len(cases.groups)
        turned = cases["turned"]
        outcome = cases.outcome
        order = np.argsort(turned)
        everyone = SortedSample(turned[order], cases.weight[order])
        group = cases.group[order]
        by_group = everyone.split(group, n_groups)
        cells = [by_group]
        if labels.outcomes:
            both = everyone.split(outcome[order] * n_groups + group, 2 * n_groups)
            cells = [both[:n_groups], both[n_groups:]]
        effects = cases.design_effect(_rates(turned, outcome, everyone.from_bottom(_PROBED)))
        heaviest = cases.heaviest()
        return cls(cases, labels, order, everyone, by_group, cells, effects, heaviest)

    def band(self, unplaced: BoolArray, credibility: float) -> CutoffBand:
        """Return the band. The groups that are marked as `unplaced` may belong to any other."""
        cases = self.cases
        effects = self.effects
        overall = 1.0
        if cases.clusters is not None:
            tails = _tail_effects(cases.clusters, cases.weight, cases["turned"], cases.outcome)
            effects = np.maximum(effects, tails)
            overall = _overall_effect(cases, cases["turned"], self.everyone.from_bottom(_PROBED))
        compared = slice(cases.groups.n_compared)
        unknown = [[*compress(each, unplaced)] for each in self.cells]
        return CutoffBand(
            everyone=self.everyone,
            cells=[each[compared] for each in self.cells],
            labels=self.labels,
            effects=effects[compared].clip(effects[unplaced].max(initial=0)),
            overall_effect=overall,
            credibility=credibility,
            heaviest=self.heaviest[compared],
            unplaced=unknown if unplaced.any() else None,
        )

    def auc(self, unplaced: Any = False) -> GroupFigure:
        """Return each group's AUC."""
        negatives, positives = self._by_outcome
        return auc_figure(negatives, positives, self.effects, self.heaviest, unplaced)

    def bins(self, sign: int, unplaced: BoolArray) -> tuple[ScoreBins, FloatArray]:
        """Return the outcomes by bin and group, and the number of people in each."""
        cases = self.cases
        distinct = self.everyone.values[self.everyone.steps[:-1]]
        bins = ScoreBins.of(
            self._by_outcome, self.everyone, distinct, self.effects, sign, self.heaviest
        )
        n_bins, n_groups = bins.hits.shape
        place = bins.places(cases["turned"], sign)
        # A survey may have sampled one band of scores far more thinly than the rest.
        effects = np.maximum(self.effects, cases.design_effect_by(place, n_bins))
        sizes = np.bincount(place * n_groups + cases.group, cases.sampled, n_bins * n_groups)
        by_bin = sizes.reshape(n_bins, n_groups).astype(float)
        return bins._replace(effects=effects, unplaced=unplaced), by_bin

    @property
    def _by_outcome(self) -> tuple[list[SortedSample], list[SortedSample]]:
        """Each group's negative cases, and its positive ones."""
        positive = self.labels.positive
        assert positive is not None
        return self.cells[1 - positive], self.cells[positive]


def _rates(scores: FloatArray, outcome: IntArray, cutoffs: FloatArray) -> Iterator[tuple[Any, Any]]:
    """Yield the rates at some cut-offs, each as the rows that it is about and those that count."""
    for cutoff in cutoffs:
        selected = scores >= cutoff
        yield from ((among, selected) for among in (1, outcome == 0, outcome == 1))
        yield from ((among, outcome) for among in (selected, ~selected))


def _tail_effects(
    clusters: Clusters, weights: FloatArray, scores: FloatArray, outcome: IntArray
) -> FloatArray:
    """Return each group's largest Kish's effect among those on one side of any cut-off.

    A few large clusters may hold the very highest scores, and barely show in a wider share.
    """
    most = np.zeros(clusters.n_groups)
    rising = np.argsort(scores)
    for sign, part in product((1, -1), (0 * outcome, outcome)):
        order = rising[::sign]
        unit = clusters.unit[order]
        weight = weights[order]
        turned = sign * scores[order]
        so_far = pd.Series(weight).groupby(2 * unit + part[order]).cumsum().to_numpy()
        squares = clusters.weight[unit] * weight * (2 * so_far - weight)
        cell = 2 * clusters.group[unit] + part[order]
        n_cells = 2 * clusters.n_groups
        split = (SortedSample(turned, each).split(cell, n_cells) for each in (squares, weight))
        for at, (top, bottom) in enumerate(zip(*split, strict=True)):
            kish = top.below(top.values, "right") / bottom.below(top.values, "right")
            most[at // 2] = kish.max(initial=most[at // 2])
    return most


def _overall_effect(cases: Cases, scores: FloatArray, cutoffs: FloatArray) -> float:
    """Return how many cases count as one draw in the share of everyone who is selected."""
    everyone = cases.together()
    assert everyone.clusters is not None
    probed = everyone.design_effect((1, scores >= cutoff) for cutoff in cutoffs)
    tails = _tail_effects(everyone.clusters, cases.weight, scores, everyone.group)
    return float(np.max([probed, tails]))
