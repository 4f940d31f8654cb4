"""Soft thresholds, each tuned without the fold of cases on which it is then checked."""

from collections.abc import Iterator, Sequence

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.measures.thresholds import hard_policy, rising_thresholds, soft_policy
from subjfair.rules.certified.families import Candidate, Target
from subjfair.rules.certified.families.tuning import stacked, targets_for, tuned
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.terms import Terms
from subjfair.rules.effects import Ranking

N_FOLDS = 5


class SoftThresholds:
    """Each fold has its own rule, and the family's points are the folds', end to end.

    The rule that is used is their average. Rates are linear in the rule, so its true rates are the
    average of theirs, which the held-out cases estimate together.
    """

    def __init__(self, folds: Sequence[Points], terms: Terms, rising: bool = False) -> None:
        """With `rising`, no fold's odds fall as its score rises."""
        self.folds, self.terms, self.rising = folds, terms, rising
        self.population = Points.join(folds)
        self.unconstrained = Candidate(hard_policy(terms.utility, self.population.scores))
        score, block = self.population.ranking(terms)
        fold = np.repeat(np.arange(len(folds)), [len(each.counts) for each in folds])
        self.ranking = Ranking(score, block * len(folds) + fold)

    def propose(self) -> Iterator[tuple[Target, list[Candidate]]]:
        """Yield, target by target, each fold's rule on that fold's points."""
        terms, searches = self.terms, []
        # The bound that matters will rest on all of the cases, so plan for that many.
        sizes = stacked(self.population, terms).cases.sum(axis=-1)
        targets = targets_for(terms, sizes)
        for held in range(len(self.folds)):
            rest = Points.join([fold for k, fold in enumerate(self.folds) if k != held])
            found = tuned(rest._replace(people=None).summary(), sizes, terms, targets)
            searches.append(map(self._kept_rising, found))
        for target, *parameters in zip(targets, *searches, strict=True):
            pairs = zip(parameters, self.folds, strict=True)
            policy = np.hstack([soft_policy(own, fold.scores) for own, fold in pairs])
            yield target, [Candidate(policy, parameters)]

    def _kept_rising(self, parameters: FloatArray) -> FloatArray:
        if not self.rising:
            return parameters
        return rising_thresholds(parameters, self.terms.utility, len(self.population.support))
