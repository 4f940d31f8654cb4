"""Rates for which everything is known of every case."""

from collections.abc import Mapping

import numpy as np

from subjfair.auditing.groups.methods.method import Bounded, Wait, contrasts
from subjfair.auditing.groups.methods.planning import plan_rows
from subjfair.auditing.groups.tally import Tally
from subjfair.base.types import FloatArray
from subjfair.measures.intervals import draws_for
from subjfair.promises.bounds import Doubt, GapDraws, draw_gaps, flat_summary, proven_gap
from subjfair.promises.promise import Parity
from subjfair.promises.rates import Rates, observed_rates

GAP_DRAWS = 4000


class Counted:
    """Exact limits, and draws of the `promises`' gaps, which share their cases."""

    def __init__(
        self, tally: Tally, promises: Mapping[Parity, Rates], credibility: float, seed: int
    ) -> None:
        self.tally, self.credibility = tally, credibility
        # The table in independent draws from the population, on which all bounds rest.
        self.draws = tally.everyone / tally.design_effect
        compared = tally.everyone[..., : tally.groups.n_compared]
        # In order of their counts, so that a seed's draws ignore the groups' names.
        self.order = np.lexsort(compared.reshape(-1, compared.shape[-1]).round(9))
        n_draws, rng = draws_for(credibility, GAP_DRAWS), np.random.default_rng(seed)
        self.gaps: dict[Parity, GapDraws] = {}
        if promises:
            self.gaps = draw_gaps(self.draws[..., self.order], promises, n_draws, rng)

    def bound(self, promise: Parity, rates: Rates) -> Bounded:
        hits, misses = rates.split(self.draws[..., self.order])
        complete, draws = bool((hits + misses > 0).all()), self.gaps[promise]
        observed = float(promise.widest(observed_rates(hits, misses)))
        mean = np.nan if np.isnan(observed) else float(draws.flat.mean())
        proof = proven_gap(hits, misses, promise, self.credibility)
        higher, lower = map(int, self.order[[proof.higher, proof.lower]])
        most = float(np.quantile(draws.worst, self.credibility)) if complete else 1.0
        clearable = complete and not np.isnan(observed)
        return Bounded(observed, mean, proof._replace(higher=higher, lower=lower), most, clearable)

    def wait(self, promise: Parity, rates: Rates) -> Wait:
        table, each = self.draws[..., self.order], self.tally.design_effect[self.order]
        found = plan_rows(table, promise, rates, self.credibility, each)
        return found._replace(group=int(self.order[found.group]))

    def summary(self, rates: Rates) -> FloatArray:
        hits, misses = rates.split(self.tally.everyone)
        summary = flat_summary(*rates.split(self.draws), self.credibility)
        summary[hits + misses == 0] = np.nan
        counted = np.stack([hits + misses, observed_rates(hits, misses)], axis=-1)
        return np.concatenate([counted, summary], axis=-1)

    def against(self, rates: Rates, reference: int) -> FloatArray:
        hits, misses = rates.split(self.draws[..., : self.tally.groups.n_compared])
        each = Doubt.exact(hits, misses, (1 - self.credibility) / 2)
        return contrasts(each, Doubt(*(part[..., [reference]] for part in each)))
