"""Rows in the order of their scores, and how much of each group counts as one draw."""

from collections.abc import Iterator
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.auditing.numeric.margins import GroupFigure
from subjfair.auditing.numeric.rows import GroupedRows
from subjfair.auditing.rankings.band import CutoffBand
from subjfair.auditing.rankings.quality import ScoreBins, auc_figure
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.measures.sorted_sample import SortedSample
from subjfair.promises.clusters import Clusters
from subjfair.promises.labels import Labels

_PROBED = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])  # for design effects


class RankedRows(NamedTuple):
    """Rows whose scores are `turned` so that higher ones are selected."""

    rows: GroupedRows
    turned: FloatArray  # [row]
    outcome: IntArray  # [row]
    labels: Labels
    order: IntArray  # of the rows, by rising score
    everyone: SortedSample
    by_group: list[SortedSample]
    cells: list[list[SortedSample]]  # [outcome][group]
    effects: FloatArray  # each group's design effect
    heaviest: FloatArray  # cluster of each group

    @classmethod
    def of(
        cls, rows: GroupedRows, turned: FloatArray, outcome: IntArray, labels: Labels
    ) -> "RankedRows":
        """Sort the rows once, and part them by group and by outcome."""
        n_groups = len(rows.groups)
        order = np.argsort(turned)
        everyone = SortedSample(turned[order], rows.weights[order])
        group = rows.group[order]
        by_group = everyone.split(group, n_groups)
        cells = [by_group]
        if labels.outcomes:
            both = everyone.split(outcome[order] * n_groups + group, 2 * n_groups)
            cells = [both[:n_groups], both[n_groups:]]
        effects = rows.effects(_rates(turned, outcome, everyone.from_bottom(_PROBED)))
        heaviest = rows.heaviest()
        return cls(
            rows, turned, outcome, labels, order, everyone, by_group, cells, effects, heaviest
        )

    def band(self, unplaced: BoolArray, credibility: float) -> CutoffBand:
        """Return the band. The groups that are marked as `unplaced` may belong to any other."""
        rows = self.rows
        effects = self.effects
        overall = 1.0
        if rows.people is not None:
            tails = _tail_effects(rows.people, rows.weights, self.turned, self.outcome)
            effects = np.maximum(effects, tails)
            overall = _overall_effect(rows, self.turned, self.everyone.from_bottom(_PROBED))
        compared = slice(rows.groups.n_compared)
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
        rows = self.rows
        distinct = self.everyone.values[self.everyone.steps[:-1]]
        bins = ScoreBins.of(
            self._by_outcome, self.everyone, distinct, self.effects, sign, self.heaviest
        )
        n_bins, n_groups = bins.hits.shape
        place = bins.places(self.turned, sign)
        # A survey may have sampled one band of scores far more thinly than the rest.
        effects = np.maximum(self.effects, rows.effects_by(place, n_bins))
        sizes = np.bincount(place * n_groups + rows.group, rows.sampled, n_bins * n_groups)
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
    people: Clusters, weights: FloatArray, scores: FloatArray, outcome: IntArray
) -> FloatArray:
    """Return each group's largest Kish's effect among those on one side of any cut-off.

    A few large clusters may hold the very highest scores, and barely show in a wider share.
    """
    most, rising = np.zeros(people.n_groups), np.argsort(scores)
    for sign, part in product((1, -1), (0 * outcome, outcome)):
        order = rising[::sign]
        unit, weight, turned = people.unit[order], weights[order], sign * scores[order]
        so_far = pd.Series(weight).groupby(2 * unit + part[order]).cumsum().to_numpy()
        squares = people.weight[unit] * weight * (2 * so_far - weight)
        cell, n_cells = 2 * people.group[unit] + part[order], 2 * people.n_groups
        split = (SortedSample(turned, each).split(cell, n_cells) for each in (squares, weight))
        for at, (top, bottom) in enumerate(zip(*split, strict=True)):
            kish = top.below(top.values, "right") / bottom.below(top.values, "right")
            most[at // 2] = kish.max(initial=most[at // 2])
    return most


def _overall_effect(rows: GroupedRows, scores: FloatArray, cutoffs: FloatArray) -> float:
    """Return how many cases count as one draw in the share of everyone who is selected."""
    assert rows.cases.people is not None
    weights = rows.weights
    same = np.zeros_like(rows.group)
    people = Clusters.of(rows.cases.people, same, 1)
    probed = [people.design_effect(weights, 1.0 * (scores >= cutoff)) for cutoff in cutoffs]
    return float(np.max([*probed, _tail_effects(people, weights, scores, same)]))
