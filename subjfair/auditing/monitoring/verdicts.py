"""From a monitor's batches to each promise's verdict after the latest."""

from typing import NamedTuple

import numpy as np

from subjfair.auditing.contrasts import single_rates
from subjfair.auditing.monitoring.batches import Batches
from subjfair.auditing.monitoring.bets import gather_evidence
from subjfair.auditing.monitoring.periods import bound_period, surely_broken
from subjfair.base.types import FloatArray, Label
from subjfair.promises.promise import Parity
from subjfair.promises.rates import observed_rates

_MOST_EVIDENCE = 1e9  # More would say nothing further, and could overflow.


class Reading(NamedTuple):
    """A row of a monitor's ``gaps``. Batches are counted from 1."""

    verdict: str = "undecided"
    first_batch: int | None = None
    last_batch: int | None = None
    observed: float | None = None
    bound: float | None = None
    evidence: float = 0.0
    metric: str | None = None
    group: Label | None = None
    higher_group: Label | None = None


def read_promise(batches: Batches, promise: Parity, before: Reading) -> Reading:
    """Judge a promise after the latest batch. An alarm, once raised, stands."""
    rates, metrics = single_rates(promise, batches.labels)
    groups, n, risk = batches.listed.compared, len(batches), batches.settings.risk
    if len(groups) < 2:
        return Reading()
    (hits, misses), effects = batches.split(rates), batches.effects[:, None]
    found = gather_evidence(hits / effects, misses / effects, promise.inequalities[0])
    evidence = min(float(np.exp(found.log_capital[-1].clip(max=100))), _MOST_EVIDENCE)
    if before.verdict == "exceeds":
        return before._replace(evidence=evidence)
    # Where people with many rows are unusual, a small batch's own rates are biased, and bets on
    # them win by that alone. The rows of a period, taken together, have no such bias.
    rung = evidence >= 1 / risk
    if rung and (np.allclose(effects, 1) or surely_broken(hits, misses, promise, risk, effects)):
        shown = slice(found.start, n), [found.rate]
        pair = (each[shown][..., [found.higher, found.lower]] for each in (hits, misses))
        where = metrics[found.rate], groups[found.lower], groups[found.higher]
        return Reading(
            "exceeds", found.start + 1, n, observe(promise, *pair), None, evidence, *where
        )
    varied = (batches.table.sum(axis=(1, 3))[:, ::-1].cumsum(axis=1) > 0).sum(axis=0) > 1
    period = bound_period(hits, misses, promise, risk, varied, effects)
    length, bound, cleared, worsened, close = period
    hits, misses = hits[-length:], misses[-length:]
    figures = n - length + 1, n, observe(promise, hits, misses), promise.figure(bound), evidence
    if cleared and not rung:
        return Reading("within", *figures)
    if close is not None:
        return Reading("undecided", *figures, metrics[close[0]], *(groups[at] for at in close[1:]))
    if worsened or rung or not varied[-1]:  # No group is in the way.
        return Reading("undecided", *figures)
    sizes = (hits + misses).sum(axis=0)
    rate, group = np.unravel_index(sizes.argmin(), sizes.shape)
    return Reading("undecided", *figures, metrics[rate], groups[group])


def observe(promise: Parity, hits: FloatArray, misses: FloatArray) -> float | None:
    """Return the plain figure of ``hits[batch, rate, group]`` taken together, if it has one."""
    distance = promise.widest(observed_rates(hits.sum(axis=0), misses.sum(axis=0))[:, None])
    return None if np.isnan(distance) else float(promise.figure(distance))
