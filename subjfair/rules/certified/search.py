"""Choosing the most useful rule that the evidence supports, and writing its certificate."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from subjfair.base.errors import SolverError, warn
from subjfair.base.types import FloatArray
from subjfair.measures.choice import FEW_PEOPLE, variety
from subjfair.measures.intervals import SUMMARY, draws_for, summarise
from subjfair.measures.rates import spread
from subjfair.rules.certificate import Certificate
from subjfair.rules.certified.promise import Promise

# Neighbours on the path are blended in these shares, and it ends this near the tolerance.
_BLENDS = np.arange(1, 10) / 10
_NEAR_ENOUGH = 0.9
# A rule is also nearly constant if it keeps this little of the unconstrained rule's variety.
_SMALL_PART = 0.1


class Posterior(NamedTuple):
    """Weighted draws of a rule's rates."""

    rates: FloatArray  # [draw, action, condition, group]; NaN where a world has nobody
    weights: FloatArray  # [draw]
    exact: bool  # Whether these are all of the worlds, not a Monte Carlo sample.

    @property
    def gaps(self) -> FloatArray:
        """The widest difference between two groups, in each draw."""
        return np.nan_to_num(spread(self.rates)).max(axis=(1, 2))

    def bound(self, credibility: float) -> float:
        """Return the gap's quantile, erring upwards by as much as Monte Carlo error may hide."""
        gaps = self.gaps
        if not self.exact:
            credibility += ndtri(0.95) * math.sqrt(credibility * (1 - credibility) / len(gaps))
        order = np.argsort(gaps)
        at = np.searchsorted(self.weights[order].cumsum(), credibility - 1e-12)
        return float(gaps[order[min(int(at), len(gaps) - 1)]])


class Evidence(ABC):
    """A source of candidate rules, and the means to check them.

    A rule is ``policy[action, point]`` over whichever points the evidence needs, so a mixture of
    rules is the same mixture of arrays.
    """

    #: One of the keys of `certificate.BASES`.
    basis: str
    #: ``[point, outcome, place]``: the people whom a rule's utility is averaged over.
    population: FloatArray
    #: ``[outcome, place]``
    cases: FloatArray
    #: The best rule with no promise to keep.
    unconstrained: FloatArray

    def __init__(self, promise: Promise, utility: FloatArray, rng: np.random.Generator) -> None:
        self.promise, self.utility = promise, utility
        self.n_draws = draws_for(promise.credibility, least=10_000)
        self._seed = rng.integers(2**63)

    @abstractmethod
    def path(self) -> Iterator[FloatArray]:
        """Yield candidate rules, from the most cautious to the boldest."""

    @abstractmethod
    def posteriors(self, policy: FloatArray, criterion: str) -> Iterator[Posterior]:
        """Yield each posterior under which the promise has to hold."""

    def same_rng(self) -> np.random.Generator:
        """Return the same stream every time, so that no rule wins by the luck of its draws."""
        return np.random.default_rng(self._seed)

    def strictest(self, policy: FloatArray, criterion: str) -> tuple[float, Posterior]:
        """Return the widest of the posteriors' bounds on the gap, and its posterior."""
        if not np.isfinite(policy).all():  # Its rates would read as nobody's, and so as no gap.
            raise SolverError("The search for a certified rule gave undefined probabilities.")
        credibility = self.promise.credibility
        bounds = [(each.bound(credibility), each) for each in self.posteriors(policy, criterion)]
        return max(bounds, key=lambda pair: pair[0])

    @cached_property
    def gains(self) -> FloatArray:
        """Each point's share of the utility of each action."""
        return np.asarray(self.utility.T @ self.population.sum(axis=2).T / self.population.sum())

    def value(self, policy: FloatArray) -> float:
        """Return a rule's expected utility."""
        return float(np.vdot(self.gains, policy))

    @property
    def floor(self) -> float:
        """The utility of the best single action."""
        return float(self.gains.sum(axis=1).max())

    def best_for(self, aim: float, rules: list[FloatArray]) -> FloatArray:
        """Return the rule that gains most, once diluted to a bound of `aim`."""

        def gain(rule: FloatArray) -> float:
            bound, _ = self.strictest(rule, self.promise.criterion)
            return (self.value(rule) - self.floor) * aim / max(bound, aim)

        return rules[0] if len(rules) == 1 else max(rules, key=gain)


class Choice(NamedTuple):
    """The chosen rule, as a mixture."""

    policy: FloatArray
    #: The weights of the path's rules so far, in order.
    path: FloatArray
    unconstrained: float
    #: Each action's weight as a constant rule.
    constant: FloatArray
    certificate: Certificate


def certify(evidence: Evidence) -> Choice:
    """Return the most useful mixture that keeps the promise, and warn if it is nearly constant.

    Mixing a rule with a constant one scales every gap in every world, so any rule keeps the promise
    once it is diluted enough. A looser tolerance walks further along the same path and dilutes
    less, so its utility is never lower.
    """
    promise, free = evidence.promise, evidence.unconstrained
    constant = np.eye(len(free))[evidence.gains.sum(axis=1).argmax()]
    free_bound, free_posterior = evidence.strictest(free, promise.criterion)

    passes = free_bound <= promise.tolerance + 1e-9
    rules, weights = ([free], np.ones(1)) if passes else _best_blend(evidence)
    rest = max(1 - weights.sum(), 0)
    policy = rest * constant[:, None] + np.tensordot(weights, rules, axes=1)
    certificate = _certificate(evidence, policy, free_posterior)
    if certificate.near_constant:
        warn(certificate.why_constant())
    if rules[-1] is free:
        return Choice(policy, weights[:-1], float(weights[-1]), rest * constant, certificate)
    return Choice(policy, weights, 0.0, rest * constant, certificate)


def _best_blend(evidence: Evidence) -> tuple[list[FloatArray], FloatArray]:
    """Return the path as far as it matters, and each rule's weight. The rest is the constant's."""
    criterion, tolerance = evidence.promise.criterion, evidence.promise.tolerance
    rules, bounds = [], []
    for rule in chain(evidence.path(), [evidence.unconstrained]):
        rules.append(rule)
        bounds.append(evidence.strictest(rule, criterion)[0])
        if bounds[-1] >= _NEAR_ENOUGH * tolerance:
            break

    def diluted(weights: FloatArray, bound: float) -> FloatArray:
        # The margin keeps a bound that is met exactly on the right side of rounding.
        return weights * min(1.0, tolerance * (1 - 1e-9) / max(bound, 1e-300))

    gains = np.array([evidence.value(rule) for rule in rules]) - evidence.floor
    alone = np.eye(len(rules))
    best = max([np.zeros(len(rules)), *map(diluted, alone, bounds)], key=gains.dot)
    blends = [share * a + (1 - share) * b for a, b in pairwise(alone) for share in _BLENDS]
    for blend in sorted(blends, key=gains.dot, reverse=True):
        if gains @ blend <= gains @ best:
            break
        bound, _ = evidence.strictest(np.tensordot(blend, rules, axes=1), criterion)
        best = max(best, diluted(blend, bound), key=gains.dot)
    return rules, best


def _certificate(evidence: Evidence, policy: FloatArray, free_posterior: Posterior) -> Certificate:
    promise, free = evidence.promise, evidence.unconstrained
    rows = {}
    for criterion in promise.criteria:
        bound, posterior = evidence.strictest(policy, criterion)
        gaps, weights = posterior.gaps, posterior.weights
        within = min(weights[gaps <= promise.tolerance + 1e-9].sum(), 1.0)
        rows[criterion] = [*summarise(gaps, weights, promise.credibility), bound, within]
    table = pd.DataFrame.from_dict(rows, "index", columns=[*SUMMARY, "bound", "probability"])

    shares = evidence.population.sum(axis=(1, 2)) / evidence.population.sum()
    faint = variety(policy.T, shares) <= max(FEW_PEOPLE, _SMALL_PART * variety(free.T, shares))
    condition, group = _least_known(free_posterior)
    return Certificate(
        criterion=promise.criterion,
        tolerance=promise.tolerance,
        credibility=promise.credibility,
        gaps=table.rename_axis("criterion"),
        utility=evidence.value(policy),
        unconstrained_utility=evidence.value(free),
        constant_utility=evidence.floor,
        constrained=not np.array_equal(policy, free),
        near_constant=bool(faint or (policy @ shares).max() >= 1 - FEW_PEOPLE),
        limiting_group=promise.groups[group],
        limiting_outcome=None
        if promise.criterion == "demographic_parity"
        else promise.outcomes[promise.conditions()[condition].argmax()],
        limiting_cases=float(promise.strata(evidence.cases)[condition, group]),
        groups=tuple(promise.groups),
        pooled=promise.pooled,
        left_out=promise.left_out,
        basis=evidence.basis,
    )


def _least_known(posterior: Posterior) -> tuple[int, int]:
    """Return the condition and group of the least certain rate, or if all are sure the oddest."""
    rates = np.nan_to_num(posterior.rates)
    mean = np.tensordot(posterior.weights, rates, axes=1)
    sd = np.sqrt(np.tensordot(posterior.weights, (rates - mean) ** 2, axes=1))
    oddness = np.abs(mean - np.median(mean, axis=-1, keepdims=True))
    _, condition, group = np.unravel_index((sd + 1e-6 * oddness).argmax(), sd.shape)
    return int(condition), int(group)
