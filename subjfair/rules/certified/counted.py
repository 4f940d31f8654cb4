"""Cross-fitting on a table of counts."""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from subjfair.base.types import FloatArray
from subjfair.beliefs.belief import Belief
from subjfair.measures.choice import bayes_policy
from subjfair.measures.tables import normalised
from subjfair.rules.certified.crossfit import N_FOLDS, CrossFitted
from subjfair.rules.certified.linear import sharp_policy
from subjfair.rules.certified.promise import Promise
from subjfair.rules.certified.search import Posterior
from subjfair.rules.certified.worlds import cell_cases, posterior_in_worlds, with_fallback

_STRENGTHS = 2.0 ** np.arange(-6, 13, 2)


class CountedEvidence(CrossFitted):
    """A belief's cases, dealt into folds. The promise must hold under the belief as well.

    A policy runs over each fold's copy of the cells, and then over the cells of the rule that is
    used. Each block ends with the fallback. A held-out case whose cell the other folds never saw is
    treated just as the fallback treats a stranger, so such people are part of every rate.
    """

    def __init__(
        self, belief: Belief, promise: Promise, utility: FloatArray, rng: np.random.Generator
    ) -> None:
        counts = promise.merge(belief.observed.table)
        dealt = deal(counts, rng)
        rests = [np.delete(dealt, held, axis=0).sum(axis=0) for held in range(N_FOLDS)]
        folds = [cell_cases(smoothed(rest), own) for rest, own in zip(rests, dealt, strict=True)]
        super().__init__(folds, promise, utility, rng)

        self.belief, self.rests, mean = belief, rests, belief.mean_joint()
        tables = [rest if rest.any() else rest + 1 for rest in rests]
        # Each fold's Bayes rule has the belief's prior, since it stands in for the belief's own.
        alpha = belief.outcome_concentration()
        prior = 0.0 if alpha is None else (alpha - counts.sum(axis=2)).clip(0)[..., None]
        rules = [bayes_policy(t.sum(axis=2, keepdims=True) + prior, utility) for t in tables]
        held = list(map(_for_strangers_too, rules, tables))
        self.unconstrained = np.hstack([*held, with_fallback(bayes_policy(mean, utility), mean)])
        blank = np.zeros_like(self.held_out.counts)
        self.population = np.concatenate([blank, promise.merge(mean), blank[:1]])

    def path(self) -> Iterator[FloatArray]:
        """Yield the folds' rules followed by their average."""
        sizes = self.promise.strata(self.cases)
        for aim, soft in zip(self.aims, super().path(), strict=True):
            rules = [soft]
            sharp = [sharp_policy(r, sizes, aim, self.utility, self.promise) for r in self.rests]
            pairs = zip(sharp, self.rests, strict=True)
            held = [_for_strangers_too(p, r) for p, r in pairs if p is not None]
            if held:
                rules.append(np.hstack(held))
            averages = [rule.reshape(len(rule), N_FOLDS, -1).mean(axis=1) for rule in rules]
            yield self.best_for(aim, list(map(np.hstack, zip(rules, averages, strict=True))))

    def posteriors(self, policy: FloatArray, criterion: str) -> Iterator[Posterior]:
        """Yield the held-out posterior, then the belief's own."""
        held, used = np.hsplit(policy, [len(self.held_out.counts)])
        yield from super().posteriors(held, criterion)
        table, prior = self.belief.joint_concentration(), 0.0
        if table is None:
            # Such a model may smooth a gap away, so the cases themselves must pass the rule too.
            yield posterior_in_worlds(self, self.belief, used, criterion)
            table, prior = self.belief.observed.table, 1.0
        counts = np.pad(self.promise.merge(table), [(0, 1), (0, 0), (0, 0)])
        yield self.posterior_among(self.folds[0]._replace(counts=counts), used, criterion, prior)


def deal(counts: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Send each case to a fold at random. A fraction of a case goes to one fold, whole."""
    whole, even = np.floor(counts), np.full(N_FOLDS, 1 / N_FOLDS)
    fractions = (counts - whole)[..., None] * rng.multinomial(1, even, counts.shape)
    return np.moveaxis(rng.multinomial(whole.astype(np.int64), even) + fractions, -1, 0)


def smoothed(counts: FloatArray) -> FloatArray:
    """Return P(y, z | x) for each cell, and last for a cell with no cases.

    P(y | x) and P(z | x) are shrunk to the overall shares, and the joint to their product.
    """
    counts = np.pad(counts, [(0, 1), (0, 0), (0, 0)])
    outcomes, groups = (
        _shrunk(margin, normalised(margin.sum(axis=0) + 0.5, axis=0))
        for margin in (counts.sum(axis=2), counts.sum(axis=1))
    )
    product = (outcomes[:, :, None] * groups[:, None, :]).reshape(len(counts), -1)
    return _shrunk(counts.reshape(product.shape), product).reshape(counts.shape)


def _shrunk(counts: FloatArray, centre: FloatArray) -> FloatArray:
    """Return posterior means under the Dirichlet prior at `centre` that best predicts `counts`."""
    sizes, seen = counts.sum(axis=1), counts > 0
    cases, shares = counts[seen], np.broadcast_to(centre, counts.shape)[seen]

    def log_evidence(strength: float) -> float:
        entries = gammaln(cases + strength * shares) - gammaln(strength * shares)
        return float(entries.sum() - (gammaln(sizes + strength) - gammaln(strength)).sum())

    strength = max(_STRENGTHS, key=log_evidence)
    return np.asarray((counts + strength * centre) / (sizes[:, None] + strength))


def _for_strangers_too(policy: FloatArray, counts: FloatArray) -> FloatArray:
    """Add the fallback to a fold's policy, and give it to the cells that `counts` lacks."""
    policy = with_fallback(policy, counts)
    policy[:, np.flatnonzero(counts.sum(axis=(1, 2)) == 0)] = policy[:, -1:]
    return policy
