"""The range of each group's rates, in each draw, when outcomes or groups are missing.

The cases of each cell get a Gamma(count) mass, as in a complete audit. What is missing is then
placed, as far as its assumption allows, so as to make a rate lowest and so as to make it highest:
first the outcomes, and then the groups.
"""

from typing import NamedTuple

import numpy as np

from subjfair.base.types import FloatArray, IntArray
from subjfair.evidence.outcomes import Filling, around, at_random, extrapolate
from subjfair.promises.rates import Rates

_TINY = 1e-200


class Range(NamedTuple):
    """The least and the most that something can be."""

    low: FloatArray
    high: FloatArray


class IncompleteCounts(NamedTuple):
    """Counts, and what is assumed of those that lack an outcome or a group."""

    table: FloatArray  # [action, outcome, group, layer], with the missing outcome last
    # Outcomes are filled in among decisions and groups as given, and only then are those merged.
    actions: IntArray  # where each is among the merged
    merging: FloatArray  # [listed group, group]
    at_random: bool = False
    scores: FloatArray | None = None  # of each layer, to extrapolate from
    positive: int = 0
    # Each group's mean probability in each layer, and its error. The last group is the unknown.
    proxy: tuple[FloatArray, FloatArray] | None = None

    def without_outcomes(self) -> "IncompleteCounts":
        """Merge the outcomes, so that rates which need none have fuller cells."""
        table = np.pad(self.table.sum(axis=1, keepdims=True), [(0, 0), (0, 1), (0, 0), (0, 0)])
        return IncompleteCounts(table, self.actions, self.merging, proxy=self.proxy)


class Drawn:
    """Draws of the cells' masses, or without an `rng` the counts themselves, as one draw."""

    def __init__(
        self, counts: IncompleteCounts, draws: int, rng: np.random.Generator | None
    ) -> None:
        self.counts = counts
        self.draws = draws
        self.rng = rng
        table = counts.table if counts.proxy else counts.table.sum(axis=-1, keepdims=True)
        cells = self._masses(table)
        # A unit is a group where those are known, and otherwise a bin of the proxy.
        self.masses = cells.sum(axis=2 if counts.proxy else 3)  # [action, outcome, unit, draw]
        sizes = table.sum(axis=2 if counts.proxy else 3)
        self.pseudo_counts = self._pseudo_counts(
            sizes[:, -1] if counts.proxy else None, sizes[:, -1].shape
        )
        self.prior = self._pseudo_counts(None, (2, len(counts.merging)))
        self.reference = self.shares = self.probabilities = None
        if counts.scores is not None:
            self.reference = extrapolate(counts.table, counts.scores, counts.positive, draws, rng)
        if counts.proxy and table[:, :, :-1].any():
            self.shares = self._shares(cells, sizes)
        elif counts.proxy:
            mean, error = (each[:, :-1].T[..., None] for each in counts.proxy)
            noise = rng.standard_normal((*mean.shape[:2], draws)) if rng else 0
            self.probabilities = np.tensordot(counts.merging, mean + error * noise, 1).clip(0, 1)

    def rates(self, rates: Rates, gamma: float = 1.0) -> Range:
        """Return the range of ``rates[condition, event, group, draw]``."""
        filling = self._filling(gamma)
        found = []
        for given in rates.conditions:
            for event in rates.events:
                hit = self._mass_of(rates, event, given, filling)
                miss = self._mass_of(rates, 1 - event, given, filling)
                more_hits = hit.high + self.prior[0]
                more_misses = miss.high + self.prior[1]
                found.append(
                    [hit.low / (hit.low + more_misses), more_hits / (more_hits + miss.low)]
                )
        shape = (2, len(rates.conditions), len(rates.events), -1, self.draws)
        return Range(*np.swapaxes(found, 0, 1).reshape(shape))

    def _filling(self, gamma: float) -> Filling:
        if self.reference is not None and gamma < np.inf:
            return around(self.masses, self.reference, gamma)
        if self.counts.at_random:
            return at_random(self.masses, self.pseudo_counts)
        return Filling(1, self.masses[:, -1])

    def _mass_of(
        self, rates: Rates, event: FloatArray, given: FloatArray, filling: Filling
    ) -> Range:
        """Return the mass of an event among those who meet a condition."""
        if rates.of == "outcome":
            return self._mass(given, event, filling)
        if rates.right is None:
            return self._mass(event, given, filling)
        parts = []
        for at, action in enumerate(np.eye(len(rates.right))):
            outcomes = given * event[np.equal(rates.right, at).astype(int)]
            parts.append(self._mass(action, outcomes, filling))
        return Range(*np.sum(parts, axis=0))

    def _mass(self, actions: FloatArray, outcomes: FloatArray, filling: Filling) -> Range:
        """Return the mass of each ``[group, draw]`` that has one of the actions and outcomes."""
        actions = actions[self.counts.actions]
        merging = self.counts.merging
        least: FloatArray | float = 0.0
        most: FloatArray | float = 1.0
        if outcomes.all():
            least = 1.0
            filling = Filling(1, self.masses[:, -1])
        elif filling.least is not None and filling.most is not None:
            ends = filling.least, filling.most
            least, most = ends if outcomes[self.counts.positive] else (1 - ends[1], 1 - ends[0])
        wanted = outcomes[: self.masses.shape[1] - 1, None, None]
        known = self.masses[:, :-1] * wanted * np.expand_dims(filling.scale + 0 * filling.rest, 1)
        low, high = (
            np.concatenate([known, (filling.rest * share)[:, None]], axis=1)[actions > 0]
            for share in (least, most)
        )
        if self.shares:
            each = "ayud,aygud->gd"
            fewest, most_of = (share[actions > 0] for share in self.shares)
            return Range(np.einsum(each, low, fewest), np.einsum(each, high, most_of))
        low = low.sum(axis=(0, 1))
        high = high.sum(axis=(0, 1))
        if self.probabilities is None:
            return Range(merging @ low, merging @ high)
        # Fréchet's bounds on the overlap of a group and a set of cases, in each bin.
        everyone = self.masses.sum(axis=(0, 1))
        fewest, most_of = (np.nan_to_num(self.probabilities, nan=end) * everyone for end in (0, 1))
        overlap = fewest + low - everyone
        spare = most_of - high
        return Range(_if_clear(overlap).sum(axis=1), (most_of - _if_clear(spare)).sum(axis=1))

    def _shares(self, cells: FloatArray, sizes: FloatArray) -> Range:
        """Return each group's share of ``[action, outcome, group, bin, draw]``, by the known."""
        known = np.einsum("lg,aygud->aylud", self.counts.merging, cells[:, :, :-1])
        unknown = cells[:, :, -1:]
        pseudo_counts = self._pseudo_counts(sizes, sizes.shape)[:, :, None]
        seen = known.sum(axis=2, keepdims=True)
        each = unknown / (seen + pseudo_counts)
        everyone = (seen + unknown).clip(_TINY)
        low = known * (1 + each) / everyone
        return Range(low, low + each * pseudo_counts / everyone)

    def _masses(self, counts: FloatArray) -> FloatArray:
        repeated = counts[..., None].repeat(self.draws, axis=-1)
        return self.rng.standard_gamma(repeated) if self.rng else repeated

    def _pseudo_counts(self, sizes: FloatArray | None, shape: tuple[int, ...]) -> FloatArray:
        """Draw a pseudo-count for each entry, or one that the last axis shares by its `sizes`."""
        cases = (
            np.ones(shape) if sizes is None else sizes / sizes.sum(-1, keepdims=True).clip(_TINY)
        )
        return self._masses(cases * bool(self.rng)).clip(_TINY)


def _if_clear(draws: FloatArray) -> FloatArray:
    """Return the positive part, or none where noise alone could make it so, and narrow a bound."""
    clear = draws.mean(axis=-1, keepdims=True) > 2 * draws.std(axis=-1, keepdims=True)
    return np.asarray(draws.clip(0) * clear)
