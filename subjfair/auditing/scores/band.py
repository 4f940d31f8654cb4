"""Bounds on a promise's figure that hold at every cut-off at once.

As the cut-off moves, a pair of groups' standardised error is a Gaussian process, which on the
logit scale of the rates wanders for no longer than 2 log n for each group. The alpha of a single
look is set so that the whole path rarely crosses its limit (Miller and Siegmund, 1982). Each look
then uses binomial limits, so that the tails and tiny groups need no normal approximation.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from subjfair.auditing.numeric.samples import unseen_share
from subjfair.base.types import FloatArray
from subjfair.evidence.gaps import Proof, proven_gap
from subjfair.measures.sorted_sample import SortedSample
from subjfair.promises.intervals import Interval
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Parity, Ratio
from subjfair.promises.rates import observed_rates, with_names

_FOR_SHARES = 0.1  # the part of alpha that says which cut-off selects a top share
_MANY = 50  # hits and misses, from which a closed form stands in for the exact limit
# for all groups together, and however many they are
_RUNS = 8000
_FEWEST_RUNS = 500
_HIGHEST_Z = 40
_Z_STEP = 2**-48


@dataclass(frozen=True, eq=False)
class CutoffBand:
    """Scores, turned so that higher ones are selected, and what they show at any cut-off."""

    everyone: SortedSample
    cells: list[list[SortedSample]]  # [outcome][compared group]
    labels: Labels
    effects: FloatArray  # the cases that count as one draw, in each compared group
    overall_effect: float
    credibility: float
    heaviest: FloatArray | float = 1  # cluster of each compared group
    unplaced: list[list[SortedSample]] | None = None  # cells that may belong to any of the groups

    @cached_property
    def distinct(self) -> FloatArray:
        """The scores that occur."""
        return self.everyone.values[self.everyone.steps[:-1]]

    def at(self, promise: Parity, cutoffs: FloatArray) -> FloatArray:
        """Return the observed distance and its bounds, as ``[3, cut-off]``."""
        table = self._table(cutoffs, "left")
        return self._distances(promise, table, table)

    def between(self, promise: Parity, first: float, last: float) -> FloatArray:
        """Return the same for runs of cut-offs that leave none out, from `first` to `last`."""
        inner = self._grid[(self._grid > first) & (self._grid < last)]
        edges = np.unique([np.nextafter(first, -np.inf), first, *inner, last])
        tables = self._table(edges[:-1], "right"), self._table(edges[1:], "left")
        return self._distances(promise, *tables)

    def surest_pair(self, promise: Parity, cutoff: float) -> Proof:
        """Return the rate and the two groups that are surest to be apart at a cut-off."""
        table = self._table(np.array([cutoff]), "left")[0, :, :, 0]
        rates, _ = with_names(promise.rates(self.labels), self.labels)
        return proven_gap(*rates.split(table), promise, self.credibility)

    def top(self, share: float) -> tuple[float, float]:
        """Bracket the cut-off that selects this `share` of the population, for all shares."""
        draws = self.everyone.n / self.overall_effect
        alpha = self._alpha_of_a_look(_FOR_SHARES * (1 - self.credibility) / 2, [draws])
        return (
            self.everyone.least_quantile(1 - share, draws, alpha),
            self.everyone.most_quantile(1 - share, draws, alpha),
        )

    @cached_property
    def _grid(self) -> FloatArray:
        """Scores between which no group has more than a sliver of its cases of one outcome."""
        most = max(_RUNS // len(self.effects), _FEWEST_RUNS)
        if len(self.distinct) <= most:
            return self.distinct
        cells = [cell for outcome in self.cells for cell in outcome if cell.n]
        shares = np.linspace(0, 1, most // len(cells))
        return np.unique([cell.from_bottom(shares) for cell in cells])

    def _table(self, cutoffs: FloatArray, side: Literal["left", "right"]) -> FloatArray:
        """Return ``draws[placed or not, decision, outcome, cut-off, group]``."""
        own = decided(self.cells, cutoffs, side)
        unplaced = np.zeros_like(own)
        if self.unplaced:
            unplaced += decided(self.unplaced, cutoffs, side).sum(axis=-1, keepdims=True)
        return np.asarray(np.array([own, unplaced]) / self.effects)

    def _distances(self, promise: Parity, start: FloatArray, end: FloatArray) -> FloatArray:
        """Bound the distance everywhere from one table to another. Each cell moves one way."""
        rates = promise.rates(self.labels)
        n_groups = len(self.effects)
        few_hits, few_misses = rates.split(np.minimum(start[0], end[0]))
        many_hits, many_misses = rates.split(np.maximum(start[0], end[0]))
        if self.unplaced:  # At worst a group holds all of their hits, or all of their misses.
            more_hits, more_misses = rates.split(np.maximum(start[1], end[1]))
            many_hits = many_hits + more_hits
            many_misses = many_misses + more_misses
        pairs = promise.pairs(n_groups)
        n_pairs = len(rates.conditions) * (pairs | pairs.T).sum()  # Each band has two edges.
        largest = np.sort(np.sum([[c.n for c in row] for row in self.cells], 0) / self.effects)[-2:]
        alpha = self._alpha_of_a_look(
            (1 - _FOR_SHARES) * (1 - self.credibility) / n_pairs, [*largest]
        )

        def least(hits: FloatArray, misses: FloatArray) -> FloatArray:
            unseen = unseen_share((hits + misses) * self.effects, self.heaviest, alpha)
            exact = least_rate(hits, misses, alpha)
            rate = observed_rates(hits, misses)
            return np.asarray(np.fmin(exact, rate * (1 - unseen)))

        intervals = Interval.out_to(
            least(few_hits, many_misses),
            observed_rates(few_hits, many_misses),
            observed_rates(many_hits, few_misses),
            1 - least(few_misses, many_hits),
        )
        widest = intervals.widest(pairs, ratio=isinstance(promise, Ratio))
        bounds = np.max(widest, axis=(1, 2)).clip(0, 1)
        observed = promise.widest(observed_rates(*rates.split(end[0])).swapaxes(2, 3))
        return np.vstack([observed, bounds])

    def _alpha_of_a_look(self, alpha: float, sizes: list[float]) -> float:
        length = 2 * np.log1p(sizes).sum()

        def is_enough(steps: int) -> bool:
            z = 1 + steps * _Z_STEP
            return bool(
                ndtr(-z) + length / 2 * z * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) <= alpha
            )

        # Importing SciPy's root finders would take longer than most audits do.
        steps = bisect_left(range(int(_HIGHEST_Z / _Z_STEP)), True, key=is_enough)
        path = ndtr(-(1 + steps * _Z_STEP))
        # A short scale, such as deciles, has so few cut-offs that they can share alpha evenly.
        return float(max(path, alpha / (len(self.distinct) + 1)))


def decided(
    cells: list[list[SortedSample]], cutoffs: FloatArray, side: Literal["left", "right"] = "left"
) -> FloatArray:
    """Return ``weight[decision, outcome, cut-off, group]``. "right" refuses a tie."""
    refused = np.array([[cell.below(cutoffs, side) for cell in row] for row in cells])
    sizes = np.array([[cell.n for cell in row] for row in cells])
    return np.swapaxes([refused, sizes[..., None] - refused], 2, 3)


def least_rate(hits: FloatArray, misses: FloatArray, alpha: float) -> FloatArray:
    """Return Clopper and Pearson's lower limit, or for large counts a quick one just under it."""
    z = -ndtri(alpha)
    n = (hits + misses).clip(_MANY)
    k = (hits - 0.5 - z**2 / 6).clip(0)  # Wilson's limit, less what steps and skew can add
    least = (k + z**2 / 2 - z * np.sqrt(k * (1 - k / n) + z**2 / 4)) / (n + z**2)
    few = np.minimum(hits, misses) < _MANY
    # From one cut-off to the next, most groups' counts stay as they were.
    counts, at = np.unique(hits[few] + 1j * misses[few], return_inverse=True)
    least[few] = np.where(counts.real > 0, betaincinv(counts.real, counts.imag + 1, alpha), 0)[at]
    return np.asarray(least)
