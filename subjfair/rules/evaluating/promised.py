"""Promised figures in worlds of decisions, and whether those worlds deny a certificate."""

import numpy as np

from subjfair.base import wording
from subjfair.base.types import FloatArray
from subjfair.measures.intervals import summarise
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Parity, Promise
from subjfair.promises.rates import FEW_EVENTS, observed_rates, rates_of
from subjfair.rules.certificate import Certificate
from subjfair.rules.evaluating.worlds import Decided

_ROUNDING = 1e-9


def figure_in(
    promise: Promise, decisions: FloatArray, labels: Labels, members: FloatArray
) -> FloatArray:
    """Return a promise's figure in each world, given ``members[group, compared]``."""
    rates = _rates(promise, decisions, labels, members)
    if isinstance(promise, Parity):
        return np.asarray(promise.figure(promise.widest(rates)))
    return promise.figures(rates)


def denial(certificate: Certificate, found: Decided, labels: Labels, credibility: float) -> str:
    """Say if a belief or rows, perhaps later ones, deny any promise."""
    alone = certificate.groups[: len(certificate.groups) - len(certificate.pooled)]
    compared = [*((group,) for group in alone), *certificate.pooled]
    members = np.array([[group in each for each in compared] for group in found.groups], float)
    risk, denied = (1 - credibility) / len(certificate.promises), []
    for promise in certificate.promises:
        if rates_of(promise.compared, labels) is None:
            continue
        if _is_broken(promise, _rates(promise, found.decisions, labels, members), found, risk):
            draws = figure_in(promise, found.decisions, labels, members)
            figure = summarise(draws, found.weights, credibility)
            denied.append(f"the {promise.spelled} at {wording.estimate(promise.name, *figure)}")
    if not denied:
        return ""
    return (
        f"These cases do not support the promise: they put {wording.joined(denied)}. "
        "Certify the rule again on them."
    )


def _rates(
    promise: Promise, decisions: FloatArray, labels: Labels, members: FloatArray
) -> FloatArray:
    """Return ``rates[condition, event, compared, draw]``. A share is of everyone."""
    merged = decisions @ (members if isinstance(promise, Parity) else np.ones((len(members), 1)))
    return observed_rates(*promise.rates(labels).split(np.moveaxis(merged, 0, -1)))


def _is_broken(promise: Promise, rates: FloatArray, found: Decided, risk: float) -> bool:
    """Say whether some one pair of rates is surely past the limit.

    The widest of many uncertain gaps is surely wide, so its own interval would cry wolf at a small
    batch. Each pair gets a share of the `risk` instead.
    """
    n_conditions, n_events, n_groups, _ = rates.shape
    pairs = n_conditions * n_events * max(2, n_groups * (n_groups - 1))
    excesses = (
        each.high * rates[:, :, [at]] - each.low * rates - each.most
        for each in promise.inequalities
        for at in range(n_groups)
    )
    if n_events > FEW_EVENTS:  # Small shifts in many actions add up.
        excesses, pairs = (excess for excess in promise.excess(rates)), 2
    return any(((e > _ROUNDING) @ found.weights).max() > 1 - risk / pairs for e in excesses)
