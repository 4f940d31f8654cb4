"""Tables tuned on a belief's worlds alone: a few hypotheses, or draws from a posterior."""

from collections.abc import Iterator

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.beliefs.belief import Belief
from subjfair.measures.choice import bayes_policy
from subjfair.measures.tables import action_gains, normalised
from subjfair.measures.thresholds import soft_policy
from subjfair.rules.certified.families import Candidate
from subjfair.rules.certified.families.linear import best_for_worlds, sharp_policy
from subjfair.rules.certified.families.tuning import TARGETS, tuned
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.terms import Terms

# Up to this many worlds are hypotheses, for which the best rule is found exactly. More are taken
# for draws, which so free a choice would overfit.
FEW_WORLDS = 32
_MOST_CASES = 1e12
_DRAWS = 2000  # of a belief that has endless worlds, to measure its spread


class BeliefTables:
    """The points are the belief's cells, and then the fallback."""

    def __init__(self, belief: Belief, terms: Terms) -> None:
        self.belief, self.terms, self.mean = (
            belief,
            terms,
            terms.grouping.merge(belief.mean_joint()),
        )
        self.population = np.pad(self.mean, [(0, 1), (0, 0), (0, 0)])
        self.unconstrained = self._candidate(bayes_policy(self.mean, terms.utility))

    def propose(self) -> Iterator[tuple[float, list[Candidate]]]:
        """Yield the exact optimum for a few worlds, and otherwise rules for each target."""
        terms, tolerance = self.terms, self.terms.promise.at_most
        if (self.belief.n_worlds() or np.inf) <= FEW_WORLDS:
            shares, weights = map(np.concatenate, zip(*self._shares(), strict=True))
            gains = action_gains(self.mean, terms.utility)
            best = best_for_worlds(shares, weights, gains, tolerance, terms.credibility)
            yield tolerance, [self._candidate(best)]
            return
        # A cell that the belief rules out is scored like the population as a whole.
        scores = normalised(self.population + 1e-12 * self.mean.sum(axis=0), axis=(1, 2))
        points = cell_points(scores, self.mean)
        few, sizes = points.summary(), self._worth()
        mass = normalised(few.mass(terms), axis=-1) * sizes[..., None]
        found = tuned(few, mass, terms.utility, terms.credibility, TARGETS)
        for target, parameters in zip(TARGETS, found, strict=True):
            soft = Candidate(soft_policy(parameters, points.scores))
            sharp = sharp_policy(self.mean, sizes, target, terms)
            yield target, [soft] if sharp is None else [soft, self._candidate(sharp)]

    def _candidate(self, policy: FloatArray) -> Candidate:
        return Candidate(with_fallback(policy, self.mean))

    def _shares(self) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield batches of ``P(cell | condition, group)`` with their worlds' weights."""
        for joint, weights in self.belief.worlds(_DRAWS, np.random.default_rng(0)):
            table = self.terms.by_condition(self.terms.grouping.merge(joint))
            yield normalised(table, axis=1), weights

    def _worth(self) -> FloatArray:
        """Return how many cases would leave each P(x | condition, group) this uncertain."""
        mean = square = np.zeros(())
        for shares, weights in self._shares():
            mean = mean + np.tensordot(weights, shares, axes=1)
            square = square + np.tensordot(weights, shares**2, axes=1)
        variance = np.maximum((square - mean**2).sum(axis=0), 1 / _MOST_CASES)
        return np.asarray(np.maximum((mean * (1 - mean)).sum(axis=0) / variance - 1, 1))


def cell_points(scores: FloatArray, counts: FloatArray) -> Points:
    """Return cells as points. ``scores[cell, outcome, group]`` has a last row for the fallback."""
    flat = np.ascontiguousarray(scores.reshape(len(scores), -1).T)
    return Points(flat, np.pad(counts, [(0, 1), (0, 0), (0, 0)]), np.ones((1, len(scores)), bool))


def with_fallback(policy: FloatArray, table: FloatArray) -> FloatArray:
    """Turn ``policy[cell, action]`` about, and append its average over the people in `table`."""
    return np.column_stack([policy.T, table.sum(axis=(1, 2)) @ policy / table.sum()])
