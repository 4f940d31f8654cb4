"""Evidence from cases held out from the tuning of the rule that they check."""

from collections.abc import Iterator, Sequence

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.rules.certified.cases import (
    Cases,
    compared_actions,
    draw_rates,
    extremes,
    rate_moments,
)
from subjfair.rules.certified.family import aims_for, hard_policy, members, soft_policy
from subjfair.rules.certified.promise import Promise
from subjfair.rules.certified.search import Evidence, Posterior

N_FOLDS = 5


class CrossFitted(Evidence):
    """Each fold has its own rule, tuned on the other folds and checked on this one.

    The rule that is used is their average. Rates are linear in the rule, so its true rates are the
    average of theirs, which the held-out cases estimate together.
    """

    basis = "cross-fitting"

    def __init__(
        self,
        folds: Sequence[Cases],
        promise: Promise,
        utility: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(promise, utility, rng)
        self.folds, self.held_out = folds, Cases.join(folds)
        self.population = self.held_out.counts
        self.cases = self.population.sum(axis=0)
        self.aims = aims_for(promise.strata(self.cases))
        self.unconstrained = hard_policy(utility, self.held_out.scores)
        #: ``[aim][fold]``: the parameters of each rule that `path` has yielded.
        self.parameters: list[tuple[FloatArray, ...]] = []

    def path(self) -> Iterator[FloatArray]:
        """Yield, aim by aim, the policy of each fold's rule on that fold's points."""
        searches = []
        for held in range(len(self.folds)):
            rest = Cases.join([fold for k, fold in enumerate(self.folds) if k != held]).summary()
            # The bound that matters will rest on all of the cases, so plan for that many.
            mass = rest.mass(self.promise) * len(self.folds) / (len(self.folds) - 1)
            searches.append(members(rest, mass, self.utility, self.promise.credibility, self.aims))
        for parameters in zip(*searches, strict=True):
            self.parameters.append(parameters)
            pairs = zip(parameters, self.folds, strict=True)
            yield np.hstack([soft_policy(own, fold.scores) for own, fold in pairs])

    def posteriors(self, policy: FloatArray, criterion: str) -> Iterator[Posterior]:
        """Yield the posterior of the rates among the held-out cases."""
        yield self.posterior_among(self.held_out, policy, criterion, prior=1.0)

    def posterior_among(
        self, cases: Cases, policy: FloatArray, criterion: str, prior: float
    ) -> Posterior:
        """Return the posterior of a policy's rates, given `cases` and `prior` imagined ones."""
        policy = policy[compared_actions(len(policy))]
        mass, ends = cases.mass(self.promise, criterion), extremes(policy, cases.reach)
        rates = draw_rates(rate_moments(policy, mass, ends, prior), self.n_draws, self.same_rng())
        return Posterior(rates, np.full(self.n_draws, 1 / self.n_draws), exact=False)
