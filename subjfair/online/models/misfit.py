"""Tests of a model against outcomes, which may be looked at after every one.

Each bets against the model, with a total stake of one. If the model is right the bets are fair, so
by Ville's inequality they ever reach 20 with a probability of at most 5%.
"""

import numpy as np
from scipy.special import expit, logsumexp

from subjfair.base.types import FloatArray

_ALARM = 20.0
_TILTS = np.array([-2, -1, -0.5, -0.25, 0.25, 0.5, 1, 2])  # of an outcome's log odds
_SHIFTS = np.array([0.3, 1.0])  # standard deviations of a regression's change in log odds
_HALF_SPENT = 500  # outcomes, by which half of the stake on a later change is placed


def _stakes(before: FloatArray) -> FloatArray:
    """Return the stake on a misfit that starts after `before` outcomes: half on the very start."""
    later = _HALF_SPENT / ((before + _HALF_SPENT - 1) * (before + _HALF_SPENT))
    return np.where(before > 0, later, 1) / 2


class HypothesisTest:
    """Bets against each hypothesis that an outcome's odds are higher or lower than it says.

    They may be so for everyone, in one context, or in opposite ways where the hypothesis expects
    the outcome more and less than usual. Once refuted, a hypothesis stays so, which is how a market
    that moves from one hypothesis to another comes to fit none.
    """

    def __init__(self, prior: FloatArray, contexts: int, outcomes: int) -> None:
        self._standing = prior > 0
        kinds = outcomes if outcomes > 2 else 1
        self._wealth = np.zeros((2 + contexts, len(prior), kinds, len(_TILTS)))
        self._seen = np.zeros(2 + contexts)
        self._usual = np.zeros((len(prior), kinds))
        self._shares = np.array([0.5, 0.25, 0.25 / contexts])

    @property
    def fired(self) -> bool:
        """Whether every hypothesis has been refuted."""
        return not self._standing.any()

    def add(self, context: int, probabilities: FloatArray, outcome: int) -> None:
        """Settle the bets on one outcome, which had ``probabilities[hypothesis, outcome]``."""
        possible = probabilities[:, outcome] > 0
        if self.fired or not possible.any():  # An impossible outcome has its own warning.
            return
        scopes = [0, 1, 2 + context]
        chance = probabilities[:, : self._usual.shape[1]]
        stakes = _stakes(self._seen[scopes])[:, None, None, None]
        self._seen[scopes] += 1
        self._usual += (chance - self._usual) / self._seen[0]
        direction = np.ones((3, *chance.shape))
        direction[1] = np.sign(chance - self._usual)
        tilt = np.exp(direction[..., None] * _TILTS)
        happened = (np.arange(chance.shape[1]) == outcome)[:, None]
        payout = np.where(happened, tilt, 1) / (1 + chance[..., None] * (tilt - 1))
        wealth = (self._wealth[scopes] + stakes) * payout
        self._standing &= possible & (self._shares @ wealth.mean(axis=(2, 3)) < _ALARM)
        self._wealth[scopes] = wealth * self._standing[:, None, None]


def has_changed(design: FloatArray, good: FloatArray, mode: FloatArray, root: FloatArray) -> bool:
    """Say whether a logistic regression's level or steepness changed somewhere along its rows.

    The bets add up to the Bayes factor for a change. It is taken by Laplace's approximation around
    the fit with none, whose posterior has this `mode` and the covariance ``root @ root.T``.
    """
    logits = design @ mode
    chance = expit(logits)
    variance = chance * (1 - chance) + 1e-12
    whitened = design @ root
    centred = logits - np.average(logits, weights=variance)
    steepness = centred / max(np.sqrt(np.average(centred**2, weights=variance)), 1e-9)
    factors = []
    for direction in (np.ones(len(good)), steepness):
        surprise = _onwards(direction * (good - chance))
        explained = (_onwards((direction * variance)[:, None] * whitened) ** 2).sum(axis=1)
        information = (_onwards(direction**2 * variance) - explained).clip(0)
        for shift in _SHIFTS:
            spread = 1 + shift**2 * information
            factors.append(((shift * surprise) ** 2 / spread - np.log(spread)) / 2)
    stakes = _stakes(np.arange(len(good), dtype=float)) / len(factors)
    return bool(logsumexp(np.array(factors), b=stakes) >= np.log(_ALARM))


def _onwards(values: FloatArray) -> FloatArray:
    """Return the sum from each row to the last."""
    return values[::-1].cumsum(axis=0)[::-1]
