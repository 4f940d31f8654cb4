"""Evidence from a belief's worlds alone: a few hypotheses, or draws from a posterior."""

from collections.abc import Iterator

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.beliefs.belief import Belief
from subjfair.measures.choice import bayes_policy
from subjfair.measures.tables import normalised
from subjfair.rules.certified.cases import Cases, compared_actions
from subjfair.rules.certified.family import AIMS, members, soft_policy
from subjfair.rules.certified.linear import best_for_worlds, sharp_policy
from subjfair.rules.certified.promise import Promise
from subjfair.rules.certified.search import Evidence, Posterior

# Up to this many worlds are hypotheses, for which the best rule is found exactly. More are taken
# for draws, which so free a choice would overfit.
FEW_WORLDS = 32
_MOST_CASES = 1e12


class WorldEvidence(Evidence):
    """The belief is the whole of what is known, so its own posterior is the check.

    A policy runs over the cells and then the fallback.
    """

    basis = "belief"

    def __init__(
        self, belief: Belief, promise: Promise, utility: FloatArray, rng: np.random.Generator
    ) -> None:
        super().__init__(promise, utility, rng)
        self.belief, self.mean = belief, promise.merge(belief.mean_joint())
        self.population = np.pad(self.mean, [(0, 1), (0, 0), (0, 0)])
        self.cases = promise.merge(belief.observed.table.sum(axis=0))
        self.unconstrained = with_fallback(bayes_policy(self.mean, utility), self.mean)

    def path(self) -> Iterator[FloatArray]:
        """Yield the exact optimum for a few worlds, and otherwise a rule for each aim."""
        if (self.belief.n_worlds() or np.inf) <= FEW_WORLDS:
            shares, weights = map(np.concatenate, zip(*self._shares(), strict=True))
            best = best_for_worlds(shares, weights, self.gains[:, :-1].T, self.promise)
            yield with_fallback(best, self.mean)
            return
        # A cell that the belief rules out is scored like the population as a whole.
        scores = normalised(self.population + 1e-12 * self.mean.sum(axis=0), axis=(1, 2))
        cases = cell_cases(scores, self.mean)
        few, sizes = cases.summary(), self._worth()
        mass = normalised(few.mass(self.promise), axis=-1) * sizes[..., None]
        found = members(few, mass, self.utility, self.promise.credibility, AIMS)
        for aim, parameters in zip(AIMS, found, strict=True):
            rules = [soft_policy(parameters, cases.scores)]
            sharp = sharp_policy(self.mean, sizes, aim, self.utility, self.promise)
            if sharp is not None:
                rules.append(with_fallback(sharp, self.mean))
            yield self.best_for(aim, rules)

    def posteriors(self, policy: FloatArray, criterion: str) -> Iterator[Posterior]:
        """Yield the belief's posterior of the rates."""
        yield posterior_in_worlds(self, self.belief, policy, criterion)

    def _shares(self) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield batches of ``P(cell | condition, group)`` with their worlds' weights."""
        for joint, weights in self.belief.worlds(self.n_draws, self.same_rng()):
            strata = self.promise.strata(self.promise.merge(joint))
            yield normalised(strata, axis=1), weights

    def _worth(self) -> FloatArray:
        """Return how many cases would leave each P(x | condition, group) this uncertain."""
        mean = square = np.zeros(())
        for shares, weights in self._shares():
            mean = mean + np.tensordot(weights, shares, axes=1)
            square = square + np.tensordot(weights, shares**2, axes=1)
        variance = np.maximum((square - mean**2).sum(axis=0), 1 / _MOST_CASES)
        return np.asarray(np.maximum((mean * (1 - mean)).sum(axis=0) / variance - 1, 1))


def cell_cases(scores: FloatArray, counts: FloatArray) -> Cases:
    """Return cells as points. ``scores[cell, outcome, place]`` has a last row for the fallback."""
    flat = np.ascontiguousarray(scores.reshape(len(scores), -1).T)
    return Cases(flat, np.pad(counts, [(0, 1), (0, 0), (0, 0)]), np.ones((1, len(scores)), bool))


def with_fallback(policy: FloatArray, table: FloatArray) -> FloatArray:
    """Turn ``policy[cell, action]`` about, and append its average over the people in `table`."""
    return np.column_stack([policy.T, table.sum(axis=(1, 2)) @ policy / table.sum()])


def posterior_in_worlds(
    evidence: Evidence, belief: Belief, policy: FloatArray, criterion: str
) -> Posterior:
    """Return a policy's rates in the belief's worlds, allowing for cells that it has not seen."""
    promise, rng = evidence.promise, evidence.same_rng()
    decisions, weights = belief.decided_worlds(policy[:, :-1].T, evidence.n_draws, rng)
    rates = normalised(promise.strata(promise.merge(decisions), criterion), axis=1, empty=np.nan)
    if not belief.space.cells.is_complete:
        # Good and Turing: strangers will be as common as the cases that are alone in their cell.
        counts = promise.merge(belief.observed.table)
        alone = promise.strata(counts[counts.sum(axis=(1, 2)) <= 1].sum(axis=0), criterion)
        others = promise.strata(counts.sum(axis=0), criterion) - alone
        strangers = rng.beta(alone + 1e-9, others + 1, (len(rates), 1, *alone.shape))
        rates += strangers * (policy[:, -1, None, None] - rates)
    compared = rates[:, compared_actions(len(policy))]
    return Posterior(compared, weights, exact=belief.n_worlds() is not None)
