"""Promised figures in draws of decisions, and whether those draws deny a certificate."""

from collections.abc import Mapping

import numpy as np

from subjfair.base import wording
from subjfair.base.types import FloatArray
from subjfair.evidence.gaps import proven_gap
from subjfair.measures.intervals import summarise
from subjfair.promises.bounds import Bound
from subjfair.promises.intervals import exact_limits
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Parity, Promise
from subjfair.promises.rates import level_by_level, observed_rates, rates_of
from subjfair.rules.certificate import Certificate
from subjfair.rules.evaluating.classes import Comparing
from subjfair.rules.evaluating.in_belief import DecisionDraws
from subjfair.rules.evaluating.result import DENIED
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.scope import Scope

_ROUNDING = 1e-6
# So many cases stand for a rate that is the same in every draw. Older SciPy fails on many more.
_CERTAIN = 1e9


def figure_in(
    promise: Promise, decisions: FloatArray, labels: Labels, members: FloatArray
) -> FloatArray:
    """Return a promise's figure in each draw, given ``members[group, compared]``."""
    rates = _rates(promise, decisions, labels, members)
    if isinstance(promise, Parity):
        return np.asarray(promise.figure(promise.widest(rates)))
    return promise.figures(rates)


def proven_distance(
    promise: Parity, found: DecisionDraws, labels: Labels, members: FloatArray, credibility: float
) -> float:
    """Return how far apart some one pair of groups surely is, as an audit would bound it.

    The widest of many uncertain gaps is surely wide, so its own posterior shows gaps that are not
    there. Each pair gets a share of alpha instead.
    """
    rates = _rates(promise, found.decisions, labels, members)
    return proven_gap(*_as_counts(rates, found.weights), promise, credibility).bound


def denial(
    certificate: Certificate,
    by_class: Mapping[Scope, DecisionDraws],
    labels: Labels,
    credibility: float,
) -> str:
    """Say if a belief or rows, perhaps later ones, deny any promise whose class they have."""
    alpha = (1 - credibility) / len(certificate.promises)
    denied = []
    for promise in certificate.promises:
        is_within_strata = certificate.strata and isinstance(promise, Parity)
        found = by_class.get(promise.scope)
        if is_within_strata or found is None or rates_of(promise.compared, labels) is None:
            continue
        members = Comparing.of(certificate.compared(promise.scope).among(found.groups)).members
        verdict = _proven(promise, found, labels, members, alpha).verdict(promise.allowed)
        if found.assumptions.withhold(verdict, promise.topics) == "exceeds":
            draws = figure_in(promise, found.decisions, labels, members)
            figure = summarise(draws, found.weights, credibility)
            denied.append(f"the {promise.spelled} at {wording.estimate(promise.name, *figure)}")
    if not denied:
        return ""
    return f"{DENIED}: they put {wording.joined(denied)}. Certify the rule again on them."


def _proven(
    promise: Promise, found: DecisionDraws, labels: Labels, members: FloatArray, alpha: float
) -> Bound:
    """Bound a promise's figure on the side that could break it, allowing for rounding."""
    if isinstance(promise, Parity):
        distance = proven_distance(promise, found, labels, members, 1 - alpha)
        return promise.bound(np.nan, distance - _ROUNDING, 1)
    rates = _rates(promise, found.decisions, labels, members)
    least, most = exact_limits(*_as_counts(rates, found.weights), alpha / 2)
    return Bound(np.nan, least.item() - _ROUNDING, most.item() + _ROUNDING)


def _rates(
    promise: Promise, decisions: FloatArray, labels: Labels, members: FloatArray
) -> FloatArray:
    """Return ``rates[condition, event, compared, draw]``. A share is of everyone."""
    merged = decisions @ (members if isinstance(promise, Parity) else np.ones((len(members), 1)))
    table = np.moveaxis(merged, 0, -1)
    if labels.levels and promise.has_levels:
        by_level = promise.rates(labels)._replace(events=labels.by_level)
        return level_by_level(observed_rates(*by_level.split(table)))
    return observed_rates(*promise.rates(labels).split(table))


def _as_counts(rates: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the hits and misses whose Beta has each rate's mean and variance.

    A Beta has tails far beyond the last draw, which the small alpha of one pair among many needs.
    With several events, the least certain sets the number of cases.
    """
    mass = np.where(np.isnan(rates), 0, weights)
    total = mass.sum(axis=-1)
    mass = mass / total.clip(1e-300)[..., None]
    known = np.nan_to_num(rates)
    mean = (mass * known).sum(axis=-1).clip(0, 1)
    variance = (mass * (known - mean[..., None]) ** 2).sum(axis=-1)
    varies = variance > _CERTAIN**-2
    sizes = np.where(varies, mean * (1 - mean) / variance.clip(_CERTAIN**-2) - 1, _CERTAIN)
    size = (sizes * (total > 0)).min(axis=1, keepdims=True).clip(0, _CERTAIN)
    return mean * size, (1 - mean) * size


def denial_within_strata(
    certificate: Certificate, bounds: Mapping[str, Bound], assumptions: Assumptions
) -> str:
    """Say if the `bounds` within a certificate's own strata deny any promise."""
    denied = []
    for promise in certificate.promises:
        if promise.name in bounds:
            verdict = bounds[promise.name].verdict(promise.allowed)
            if assumptions.withhold(verdict, promise.topics) == "exceeds":
                denied.append(f"the {promise.spelled}")
    return f"{DENIED}: {wording.joined(denied)} is past its limit within strata." if denied else ""
