"""From a monitor's batches to each promise's verdict after the latest."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from subjfair.auditing.contrasts import single_rates
from subjfair.auditing.monitor.bets import BetLedger
from subjfair.auditing.monitor.classes import ClassBatches
from subjfair.auditing.monitor.periods import bound_period, period_alpha, surely_broken
from subjfair.auditing.monitor.proxy.verdicts import proxy_alarm, proxy_period
from subjfair.auditing.monitor.readings import Reading
from subjfair.auditing.monitor.settings import needs_outcomes
from subjfair.auditing.monitor.signs import period_assumptions, sound_batches, spoilt_batches
from subjfair.base.types import BoolArray, FloatArray
from subjfair.promises.promise import Parity
from subjfair.promises.rates import observed_rates
from subjfair.tables.assumptions import Assumptions


class _Counts(NamedTuple):
    """A promise's counts in ``[batch, rate, compared group]``, up to the last batch with any."""

    hits: FloatArray
    misses: FloatArray
    effects: FloatArray
    returns: FloatArray

    @classmethod
    def of(cls, batches: ClassBatches, promise: Parity) -> "_Counts":
        n = len(batches)
        if needs_outcomes(promise):
            n = np.flatnonzero(batches.has_outcomes)[-1] + 1
        hits, misses = batches.split(promise)
        compared = slice(n), None, slice(batches.listed.n_compared)
        return cls(
            hits[:n], misses[:n], batches.effects[compared], batches.listed_returns[compared]
        )

    def only(self, kept: BoolArray) -> "_Counts":
        """Return the counts with the other batches empty."""
        mask = kept[: len(self.hits), None, None]
        return self._replace(hits=self.hits * mask, misses=self.misses * mask)


def read_promise(
    batches: ClassBatches, promise: Parity, before: Reading, ledgers: Mapping[Parity, BetLedger]
) -> tuple[Reading, Assumptions]:
    """Judge a promise after the latest batch, and say what that assumes. An alarm stands."""
    if not batches.can_compare(promise):
        return before if before.verdict == "exceeds" else Reading(), batches.each[-1].assumptions
    counts = _Counts.of(batches, promise)
    alpha = batches.settings.alpha
    by_batch = spoilt_batches(batches, promise)
    # A spoilt batch may neither raise the alarm, nor stand in the way of a later one.
    sound = sound_batches(by_batch, promise)
    by_proxy = batches.settings.by_proxy
    if by_proxy:
        alarm = proxy_alarm(batches, promise, sound)
    else:
        alarm = _alarm(batches, promise, counts.only(sound), ledgers[promise])

    def judged(reading: Reading, among: BoolArray) -> tuple[Reading, Assumptions]:
        assumptions = _assumptions(batches, promise, reading, among, by_batch)
        verdict = assumptions.withhold(reading.verdict, promise.topics)
        return reading._replace(verdict=verdict), assumptions

    if before.verdict == "exceeds":
        assumptions = judged(before, sound)[1]
        # Later batches can refute the bracket, without which there was no alarm.
        if "proxy_bracket" not in assumptions.refuted:
            return before._replace(evidence=alarm.evidence), assumptions
    if alarm.verdict == "exceeds":
        reading, assumptions = judged(alarm, sound)
        if reading.verdict != "exceeds":
            reading = reading._replace(metric=None, group=None, higher_group=None)
        return reading, assumptions
    rung = alarm.evidence >= 1 / alpha
    if by_proxy:
        reading = proxy_period(batches, promise, rung=rung)
    else:
        reading = _period(batches, promise, counts, rung=rung)
    return judged(reading._replace(evidence=alarm.evidence), np.ones_like(sound))


def reread(batches: ClassBatches, promise: Parity, reading: Reading) -> tuple[Reading, Assumptions]:
    """Pass a verdict that was saved without its assumptions through them."""
    if reading.last_batch is None:
        return reading, Assumptions()
    among = np.ones(len(batches), dtype=bool)
    assumptions = _assumptions(batches, promise, reading, among, spoilt_batches(batches, promise))
    if (verdict := assumptions.withhold(reading.verdict, promise.topics)) != reading.verdict:
        reading = reading._replace(verdict=verdict, metric=None, group=None, higher_group=None)
    return reading, assumptions


def _assumptions(
    batches: ClassBatches,
    promise: Parity,
    reading: Reading,
    among: BoolArray,
    by_batch: Sequence[Assumptions],
) -> Assumptions:
    """Return what a reading assumes of those batches of its period that it counts."""
    first = reading.first_batch
    last = reading.last_batch
    assert first is not None
    assert last is not None
    period = np.zeros(len(batches), dtype=bool)
    period[first - 1 : last] = True
    if needs_outcomes(promise):
        period &= batches.has_outcomes
    if (period & among).any():
        period &= among
    alpha = period_alpha(last, last - first + 1, batches.settings.alpha)
    return period_assumptions(batches, period, promise, alpha, by_batch)


def _alarm(batches: ClassBatches, promise: Parity, counts: _Counts, ledger: BetLedger) -> Reading:
    """Return the alarm, or else only its evidence."""
    hits, misses, effects, returns = counts
    alpha = batches.settings.alpha
    found = ledger.settle(hits / effects, misses / effects)
    evidence = found.evidence
    # Bets also win by the bias of a small batch in which people with many rows are unusual, and on
    # people who come back. The rows of a period, taken together, allow for both.
    independent = np.allclose(effects, 1) and not returns.any()
    if evidence < 1 / alpha or not (
        independent or surely_broken(hits, misses, promise, alpha, effects, returns)
    ):
        return Reading(evidence=evidence)
    rate, higher, lower, start = found.leader
    shown = slice(start, None), [rate]
    pair = (each[shown][..., [higher, lower]] for each in (hits, misses))
    reading = Reading(
        verdict="exceeds",
        first_batch=start + 1,
        last_batch=len(hits),
        observed=observe(promise, *pair),
        evidence=evidence,
    )
    return reading.about(batches, promise, rate, lower, higher)


def _period(batches: ClassBatches, promise: Parity, counts: _Counts, *, rung: bool) -> Reading:
    """Return the period that keeps the promise, or the nearest with what is in its way."""
    hits, misses, effects, returns = counts
    n = len(hits)
    varied = batches.varied(n)
    period = bound_period(hits, misses, promise, batches.settings.alpha, varied, effects, returns)
    hits = hits[-period.length :]
    misses = misses[-period.length :]
    reading = Reading(
        first_batch=n - period.length + 1,
        last_batch=n,
        observed=observe(promise, hits, misses),
        bound=promise.figure(period.bound),
    )
    if period.cleared and not rung:
        return reading._replace(verdict="within")
    if period.pair is not None:
        return reading.about(batches, promise, *period.pair)
    if period.worsened or rung or not varied[-1]:  # No group is in the way.
        return reading
    draws = ((hits + misses) / effects[-period.length :]).sum(axis=0)
    rate, group = map(int, np.unravel_index(draws.argmin(), draws.shape))
    metric = single_rates(promise, batches.labels)[1][rate]
    return reading._replace(metric=metric, group=batches.listed.compared[group])


def observe(promise: Parity, hits: FloatArray, misses: FloatArray) -> float | None:
    """Return the plain figure of ``hits[batch, rate, group]`` taken together, if it has one."""
    distance = promise.widest(observed_rates(hits.sum(axis=0), misses.sum(axis=0))[:, None])
    return None if np.isnan(distance) else float(promise.figure(distance))
