"""Choosing the most useful of a family's rules that the evidence supports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from subjfair.base.errors import SolverError
from subjfair.base.types import FloatArray
from subjfair.measures.intervals import draws_for
from subjfair.promises.posterior import Posterior
from subjfair.promises.promise import Gap
from subjfair.rules.certified.evidence import Evidence
from subjfair.rules.certified.families import Candidate, Family
from subjfair.rules.certified.terms import Terms

# Neighbouring proposals are blended in these shares, and they end this near the tolerance.
_BLENDS = np.arange(1, 10) / 10
_NEAR_ENOUGH = 0.9


class Choice(NamedTuple):
    """A mixture of candidates, and of a constant rule."""

    parts: list[tuple[float, Candidate]]
    constant: FloatArray  # [action], each one's weight
    policy: FloatArray


@dataclass(frozen=True, eq=False)
class Search:
    """A family proposes rules, and the promise must hold under each piece of evidence."""

    family: Family
    evidence: Sequence[Evidence]
    terms: Terms
    seed: int

    def strictest(self, policy: FloatArray, gap: Gap | None = None) -> tuple[float, Posterior]:
        """Return the widest bound on a `gap`, by default the promised one, and its posterior."""
        if not np.isfinite(policy).all():  # Its rates would read as nobody's, and so as no gap.
            raise SolverError("The search for a certified rule gave undefined probabilities.")
        terms = replace(self.terms, promise=gap or self.terms.promise)
        n = draws_for(terms.credibility, least=10_000)
        # The same draws every time, so that no rule wins by their luck.
        found = [
            e.posterior(policy, terms, n, np.random.default_rng(self.seed)) for e in self.evidence
        ]
        bounds = [(each.bound(terms.promise, terms.credibility), each) for each in found]
        return max(bounds, key=lambda pair: pair[0])

    @cached_property
    def gains(self) -> FloatArray:
        """Each point's share of the utility of each action."""
        people = self.family.population
        return np.asarray(self.terms.utility.T @ people.sum(axis=2).T / people.sum())

    @cached_property
    def unconstrained(self) -> tuple[float, Posterior]:
        """The bound and the posterior of the best rule with no promise to keep."""
        return self.strictest(self.family.unconstrained.policy)

    def value(self, policy: FloatArray) -> float:
        """Return a rule's expected utility."""
        return float(np.vdot(self.gains, policy))

    @property
    def floor(self) -> float:
        """The utility of the best single action."""
        return float(self.gains.sum(axis=1).max())

    def choose(self) -> Choice:
        """Return the most useful mixture that keeps the promise.

        Mixing a rule with a constant one scales every gap in every world, so any rule keeps the
        promise once it is diluted enough. A looser tolerance goes further through the same
        proposals and dilutes less, so its utility is never lower.
        """
        passes = self.unconstrained[0] <= self.terms.promise.at_most + 1e-9
        parts = [(1.0, self.family.unconstrained)] if passes else self._best_blend()
        best_action = np.eye(len(self.gains))[self.gains.sum(axis=1).argmax()]
        constant = max(1 - sum(weight for weight, _ in parts), 0) * best_action
        policy = constant[:, None] + sum(weight * rule.policy for weight, rule in parts)
        return Choice([part for part in parts if part[0]], constant, policy)

    def _best_rival(self, target: float, rivals: list[Candidate]) -> Candidate:
        """Return the rule that gains most, once diluted to a bound of `target`."""

        def gain(rule: Candidate) -> float:
            bound, _ = self.strictest(rule.policy)
            return (self.value(rule.policy) - self.floor) * target / max(bound, target)

        return rivals[0] if len(rivals) == 1 else max(rivals, key=gain)

    def _best_blend(self) -> list[tuple[float, Candidate]]:
        """Weigh the proposals, as far as they matter. The rest of the weight is the constant's."""
        tolerance, rules, bounds = self.terms.promise.at_most, [], []
        proposed = (self._best_rival(*proposal) for proposal in self.family.propose())
        for rule in chain(proposed, [self.family.unconstrained]):
            rules.append(rule)
            bounds.append(self.strictest(rule.policy)[0])
            if bounds[-1] >= _NEAR_ENOUGH * tolerance:
                break

        def diluted(weights: FloatArray, bound: float) -> FloatArray:
            # The margin keeps a bound that is met exactly on the right side of rounding.
            return weights * min(1.0, tolerance * (1 - 1e-9) / max(bound, 1e-300))

        policies, alone = [rule.policy for rule in rules], np.eye(len(rules))
        gains = np.array([*map(self.value, policies)]) - self.floor
        best = max([np.zeros(len(rules)), *map(diluted, alone, bounds)], key=gains.dot)
        blends = [share * a + (1 - share) * b for a, b in pairwise(alone) for share in _BLENDS]
        for blend in sorted(blends, key=gains.dot, reverse=True):
            if gains @ blend <= gains @ best:
                break
            bound, _ = self.strictest(np.tensordot(blend, policies, axes=1))
            best = max(best, diluted(blend, bound), key=gains.dot)
        return list(zip(best.tolist(), rules, strict=True))
