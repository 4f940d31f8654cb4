"""Gaps among comparable people: each pair of groups, within strata, by Mantel and Haenszel."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from subjfair.auditing.groups.layers import Strata
from subjfair.auditing.groups.methods.counted import Counted
from subjfair.auditing.groups.methods.method import Bounded, Wait, contrasts
from subjfair.auditing.groups.methods.planning import rounded_up
from subjfair.auditing.groups.tally import Tally, with_everyone
from subjfair.base.types import FloatArray
from subjfair.promises.bounds import Doubt, Proof, least_distance, most_distance
from subjfair.promises.promise import Parity, Ratio
from subjfair.promises.rates import Rates

_MOST_TIMES = 1e6  # the rows; a gap that needs more is as good as on the limit


class Standardised(NamedTuple):
    """A group's rate in the strata that it shares with another, as ``[..., group, other]``."""

    rate: FloatArray  # NaN where they share none
    variance: FloatArray
    size: FloatArray  # of a simple sample that would be as precise

    def doubt(self, risk: float, times: float = 1.0) -> Doubt:
        """Return the wider of the normal and the exact limits, from `times` as many rows."""
        size, normal = self.size * times, -ndtri(risk) * np.sqrt(self.variance / times)
        exact = Doubt.exact(self.rate * size, (1 - self.rate) * size, risk)
        below, above = np.maximum(exact.below, normal), np.maximum(exact.above, normal)
        return Doubt(self.rate, np.minimum(below, self.rate), np.minimum(above, 1 - self.rate))


def stratum_counts(tally: Tally, rates: Rates) -> tuple[FloatArray, FloatArray]:
    """Return hits and cases as ``[condition, event, compared group, stratum]``.

    Cases whose stratum is missing are comparable with nobody, and count as none.
    """
    assert isinstance(tally.layers, Strata)
    table = with_everyone(tally.layered)[:, :, : tally.groups.n_compared]
    hits, misses = rates.split(table * ~tally.layers.axis.missing)
    return hits, hits + misses


def stratum_weights(own: FloatArray, others: FloatArray) -> FloatArray:
    """Weigh each stratum by n·m / (n + m), given two groups' cases, to add up to one or none."""
    weights = own * others / (own + others).clip(1e-300)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True).clip(1e-300))


def standardise(
    hits: FloatArray, n: FloatArray, design_effect: FloatArray, ratio: bool
) -> Standardised:
    """Average each group's rates over its strata, for a `ratio` or a difference, with no prior."""
    cases = np.where(n > 0, n, 1)
    rate, draws = hits / cases, cases / np.maximum(design_effect[: n.shape[-2]], 1e-12)
    shrunk = (rate * draws + 0.5) / (draws + 1)
    # Without the last factor this is too small where a stratum has few cases: by a quarter for one.
    noise = shrunk * (1 - shrunk) / draws * (draws + 1) ** 2 / (draws**2 + draws + 1)
    found = []
    for at in range(n.shape[-2]):
        other = (..., [at], slice(None))
        weights = stratum_weights(n, n[other])
        own, theirs = ((weights * r).sum(axis=-1, keepdims=True) for r in (rate, rate[other]))
        # The weights are estimates too, which matters where the strata's gaps differ.
        times = own / theirs.clip(1e-12) if ratio else 1.0
        apart = (rate - own - times * (rate[other] - theirs)) ** 2 - noise - times**2 * noise[other]
        loose = (cases[other] ** 2 / draws + cases**2 / draws[other]) / (cases + cases[other]) ** 2
        unsteady = (weights**2 * loose * apart).sum(axis=-1).clip(0) / 2
        variance = (weights**2 * noise).sum(axis=-1) + unsteady
        shared, middle = weights.any(axis=-1), (weights * shrunk).sum(axis=-1)
        mean = np.where(shared, own[..., 0].clip(0, 1), np.nan)
        found.append([mean, variance, middle * (1 - middle) / variance.clip(1e-300)])
    return Standardised(*np.moveaxis(np.array(found), 0, -1))


class Stratified:
    """Gaps within strata. Each group's own rates stay those of all its cases."""

    def __init__(self, tally: Tally, overall: Counted) -> None:
        self.tally, self.credibility, self.summary = tally, overall.credibility, overall.summary

    def bound(self, promise: Parity, rates: Rates) -> Bounded:
        return self._bound(promise, self._standardised(rates, isinstance(promise, Ratio)))

    def wait(self, promise: Parity, rates: Rates) -> Wait:
        pairs = self._standardised(rates, isinstance(promise, Ratio))
        # First comes the group that shares strata with the fewest others.
        doubt = np.where(np.isnan(pairs.rate), 1, pairs.variance.clip(0, 1) / pairs.rate.shape[-1])
        doubt = doubt.sum(axis=-1)
        rate, group = divmod(int(doubt.argmax()), doubt.shape[-1])
        if not self._bound(promise, pairs).clearable:
            return Wait(rate, group, np.nan)
        for times in np.geomspace(1.1, _MOST_TIMES, 60):
            found = self._bound(promise, pairs, times)
            if not found.proof.bound <= promise.limit < found.most:
                return Wait(
                    rate, group, rounded_up((times - 1) * self.tally.sampled.everyone.sum())
                )
        return Wait(rate, group, np.inf)

    def against(self, rates: Rates, reference: int) -> FloatArray:
        found = []
        for ratio in (True, False):
            each = self._standardised(rates, ratio).doubt((1 - self.credibility) / 2)
            own, other = (Doubt(*(p[..., reference] for p in d)) for d in (each, swapped(each)))
            found.append(contrasts(own, other))
        return np.concatenate([found[0][..., :3], found[1][..., 3:]], axis=-1)

    def _standardised(self, rates: Rates, ratio: bool) -> Standardised:
        hits, n = stratum_counts(self.tally, rates)
        return standardise(hits, n, self.tally.design_effect_by_layer, ratio)

    def _bound(self, promise: Parity, pairs: Standardised, times: float = 1.0) -> Bounded:
        n_groups, risk = pairs.rate.shape[-1], 1 - self.credibility
        different = np.broadcast_to(~np.eye(n_groups, dtype=bool), pairs.rate.shape)
        seen = promise.distance(pairs.rate, pairs.rate.swapaxes(-1, -2))
        observed = float(np.fmax.reduce(seen[different]))
        # Any pair could prove a gap by chance, but only the truly widest can hide one.
        strict, loose = pairs.doubt(risk / different.sum(), times), pairs.doubt(risk, times)
        proven = np.nan_to_num(least_distance(promise, strict, swapped(strict))).clip(0)
        at = np.where(different, proven, -1).argmax()
        where = map(int, np.unravel_index(at, (proven.size // n_groups**2, n_groups, n_groups)))
        most = most_distance(promise, loose, swapped(loose))
        clearable = not np.isnan(pairs.rate[different]).any() and not np.isnan(observed)
        widest = float(most[different].max().clip(0, 1)) if clearable else 1.0
        return Bounded(observed, observed, Proof(float(proven.flat[at]), *where), widest, clearable)


def swapped(doubt: Doubt) -> Doubt:
    """Exchange the two groups of each pair."""
    return Doubt(*(part.swapaxes(-1, -2) for part in doubt))
