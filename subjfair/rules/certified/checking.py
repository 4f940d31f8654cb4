"""What the evidence says of one rule under the terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from subjfair.base.errors import SolverError
from subjfair.base.types import FloatArray
from subjfair.evidence.posterior import Posterior, upper_quantile
from subjfair.measures.intervals import draws_for
from subjfair.promises.promise import Promise
from subjfair.rules.certified.posteriors import PosteriorSource
from subjfair.rules.certified.terms import Terms

ROUNDING = 1e-9
_ENDLESS = 1e12
_KEPT = 4


@dataclass(frozen=True, eq=False)
class Check:
    """The promises must hold together under each piece of evidence."""

    sources: Sequence[PosteriorSource]
    terms: Terms
    seed: int
    # Drawing is most of the work, and one rule is asked about several times running.
    _recent: dict[Any, list[Posterior]] = field(default_factory=dict, init=False)

    def posteriors(self, policy: FloatArray, promise: Promise) -> list[Posterior]:
        """Return each piece of evidence's posterior of the rates behind a promise."""
        if not np.isfinite(policy).all():  # Its rates would read as nobody's, and so as no gap.
            raise SolverError("The search for a certified rule gave undefined probabilities.")
        n = draws_for(self.terms.credibility, least=10_000)
        if (key := (policy.tobytes(), promise)) not in self._recent:
            if len(self._recent) >= max(_KEPT, len(self.terms.promises)):
                del self._recent[next(iter(self._recent))]
            # The same draws every time, so that no rule wins by chance.
            self._recent[key] = [
                each.posterior(policy, self.terms, promise, n, np.random.default_rng(self.seed))
                for each in self.sources
            ]
        return self._recent[key]

    def strictest(self, policy: FloatArray, promise: Promise) -> tuple[float, Posterior]:
        """Return the least favourable bound on a promise's figure, and its posterior."""
        found = self.posteriors(policy, promise)
        bounds = [each.bound(promise, self.terms.credibility) for each in found]
        if promise.side == "at_most":
            at = int(np.argmax([bound.upper for bound in bounds]))
            return bounds[at].upper, found[at]
        at = int(np.argmin([bound.lower for bound in bounds]))
        return bounds[at].lower, found[at]

    def passes(self, policy: FloatArray) -> bool:
        """Whether a rule keeps the promises as it stands."""
        return all(
            upper_quantile([past.max(axis=0) for past in pasts], found, self.terms.credibility)
            <= ROUNDING
            for pasts, found in self._excesses(policy, self.terms.promises)
        )

    def probability(self, policy: FloatArray) -> float:
        """Return the least that the probability of keeping every promise can be."""
        alphas = []
        for pasts, found in self._excesses(policy, self.terms.promises):
            broken = [past.max(axis=0) > ROUNDING for past in pasts]
            broken = [np.any(broken, axis=0)] if found[0].exact else broken
            alphas.append(sum(each.weights @ b for each, b in zip(found, broken, strict=False)))
        return float(np.clip(1 - max(alphas), 0, 1))

    def room(
        self, policy: FloatArray, constants: FloatArray, promises: Sequence[Promise]
    ) -> FloatArray:
        """Return the most weight that a rule may have in a mixture with each constant rule.

        Mixing moves every group's rate alike, so in each draw the excess over a limit moves in a
        straight line, from the constant's to the rule's. The weight may come out above 1.
        """
        weights = np.full(len(constants), _ENDLESS)
        for pasts, found in self._excesses(policy, promises):
            for at, constant in enumerate(constants):
                spare = [-self._constant_excess(constant, promise) for promise in promises]
                # The inverse of the weight at which each draw reaches a limit.
                steepness = [
                    ((past + own) / own.clip(1 / _ENDLESS)).max(axis=0)
                    for past, own in zip(pasts, spare, strict=True)
                ]
                steepest = upper_quantile(steepness, found, self.terms.credibility)
                weights[at] = min(weights[at], 1 / max(steepest, 1 / _ENDLESS))
        return weights

    def _constant_excess(self, constant: FloatArray, promise: Promise) -> FloatArray:
        rates = self.terms.by_event(constant[:, None])[self.terms.actions(promise)]
        rate = rates.min()  # Of several levels, the rarest leaves the least room.
        return np.array([[(e.high - e.low) * rate - e.most] for e in promise.inequalities])

    def _excesses(
        self, policy: FloatArray, promises: Sequence[Promise]
    ) -> list[tuple[list[FloatArray], Sequence[Posterior]]]:
        """Return, for each piece of evidence, each promise's excess and its posterior."""
        by_evidence = zip(*(self.posteriors(policy, p) for p in promises), strict=True)
        return [
            ([p.excess(each.rates) for p, each in zip(promises, found, strict=True)], found)
            for found in by_evidence
        ]
