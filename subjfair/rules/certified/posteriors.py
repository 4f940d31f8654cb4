"""The posterior of a rule's rates, among a search's points or in a belief's draws."""

from typing import NamedTuple, Protocol

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.beliefs.belief import Belief
from subjfair.evidence.posterior import (
    Posterior,
    coupled,
    draw_rates,
    extremes,
    rate_moments,
)
from subjfair.measures.tables import normalised
from subjfair.promises.promise import Promise
from subjfair.promises.rates import FEW_EVENTS, level_by_level, wrong_and_right
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.terms import Terms


class PosteriorSource(Protocol):
    """What gives the posterior of any of a family's rules, each ``policy[action, point]``."""

    def posterior(
        self, policy: FloatArray, terms: Terms, promise: Promise, n: int, rng: np.random.Generator
    ) -> Posterior:
        """Return about `n` draws of the rates that a promise is about."""


class PointPosterior(NamedTuple):
    """A Bayesian bootstrap over the cases at the points `at`, and a `prior` of pseudo-counts."""

    points: Points
    at: slice
    prior: float = 1.0

    def posterior(
        self, policy: FloatArray, terms: Terms, promise: Promise, n: int, rng: np.random.Generator
    ) -> Posterior:
        """Return the rates among the cases."""
        points = self.points.by_outcome(terms)
        policy = terms.by_event(policy[:, self.at])[terms.actions(promise)]
        ends = extremes(policy, points.support_of(terms, promise))
        mass = points.mass(terms, promise, policy)
        moments = rate_moments(policy, mass, ends, self.prior)
        rates = draw_rates(moments if mass.squares is None else moments.within_range(), n, rng)
        if terms.is_by_level(promise):  # Taken to be independent, they err on the safe side.
            rates = level_by_level(rates)
        elif len(policy) > FEW_EVENTS:  # Sums over actions need them to move together.
            weights = mass.cases if mass.squares is None else mass.squares
            for condition, group in np.ndindex(weights.shape[:2]):
                # A trace of weight everywhere gives a rate with no cases something to go by.
                own = weights[condition, group] + 1e-3 / weights.shape[-1]
                spread = np.cov(policy, aweights=own, bias=True)
                rates[condition, :, group] = coupled(rates[condition, :, group], spread, rng)
        elif len(policy) == 1 < len(rates) and points.products is not None:
            # An estimated outcome that counts too much in one rate counts too little in another.
            spreads = points.spreads(terms, promise, policy[0], moments.mean[0])
            for group, spread in enumerate(spreads):
                rates[:, 0, group] = coupled(rates[:, 0, group], spread, rng)
        return Posterior(rates, np.full(n, 1 / n), exact=False)


class BeliefPosterior(NamedTuple):
    """A belief's draws. The family's last points are its cells, and then the fallback."""

    belief: Belief

    def posterior(
        self, policy: FloatArray, terms: Terms, promise: Promise, n: int, rng: np.random.Generator
    ) -> Posterior:
        """Return the rates in each draw, allowing for cells that the belief has not seen."""
        belief = self.belief
        merge = terms.groups.merge
        decisions, weights = belief.decided_draws(
            policy[:, -len(belief.space.cells) - 1 : -1].T, n, rng
        )
        fallback = policy[:, -1, None, None]  # [action, outcome, group]
        events = terms.events[terms.actions(promise)]
        counts = merge(belief.observed.table)
        # Good and Turing: unseen cells hold as many people as are alone in their cell.
        lone = counts[counts.sum(axis=(1, 2)) <= 1].sum(axis=0)
        own = promise.rates(terms.labels)
        if own.right is not None:
            events = own.events
            by_draw_last = wrong_and_right(np.moveaxis(decisions, 0, -1), own.right)
            decisions = np.moveaxis(by_draw_last, -1, 0)
            expected = wrong_and_right(fallback * (lone + 0.5), own.right)
            fallback = normalised(terms.by_condition(expected, promise), axis=0)
        rates = normalised(terms.by_condition(merge(decisions), promise), axis=1, empty=np.nan)
        if not belief.space.cells.is_complete:
            alone = terms.by_condition(lone, promise)
            others = terms.by_condition(counts.sum(axis=0), promise) - alone
            unseen = rng.beta(alone + 1e-9, others + 1, (len(rates), 1, *alone.shape))
            rates += unseen * (fallback - rates)
        compared = np.einsum("ea,wacz->cezw", events, rates)
        compared = level_by_level(compared) if terms.is_by_level(promise) else compared
        return Posterior(compared, weights, exact=belief.n_fixed_draws() is not None)
