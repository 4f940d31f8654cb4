"""Soft thresholds, each tuned without the fold of cases on which it is then checked."""

from collections.abc import Iterator, Sequence

import numpy as np

from subjfair.measures.thresholds import hard_policy, soft_policy
from subjfair.rules.certified.families import Candidate
from subjfair.rules.certified.families.tuning import targets_for, tuned
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.terms import Terms

N_FOLDS = 5


class SoftThresholds:
    """Each fold has its own rule, and the family's points are the folds', end to end.

    The rule that is used is their average. Rates are linear in the rule, so its true rates are the
    average of theirs, which the held-out cases estimate together.
    """

    def __init__(self, folds: Sequence[Points], terms: Terms) -> None:
        self.folds, self.terms, self.held_out = folds, terms, Points.join(folds)
        self.population = self.held_out.counts
        self.unconstrained = Candidate(hard_policy(terms.utility, self.held_out.scores))

    def propose(self) -> Iterator[tuple[float, list[Candidate]]]:
        """Yield, target by target, each fold's rule on that fold's points."""
        terms, searches = self.terms, []
        cases, draws = terms.by_condition(self.population.sum(axis=0)), self.held_out.mass(terms)
        targets, worth = targets_for(draws.sum(axis=-1)), draws.sum(axis=-1) / cases.clip(1e-300)
        for held in range(len(self.folds)):
            rest = Points.join([fold for k, fold in enumerate(self.folds) if k != held])
            rest = rest._replace(people=None).summary()
            # The bound that matters will rest on all of the cases, so plan for that many.
            mass = worth[..., None] * rest.mass(terms) * len(self.folds) / (len(self.folds) - 1)
            searches.append(tuned(rest, mass, terms.utility, terms.credibility, targets))
        for target, *parameters in zip(targets, *searches, strict=True):
            pairs = zip(parameters, self.folds, strict=True)
            policy = np.hstack([soft_policy(own, fold.scores) for own, fold in pairs])
            yield target, [Candidate(policy, parameters)]
