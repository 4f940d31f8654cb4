"""From a posterior to a K-Lipschitz rule, which is cautious while mistakes would last."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from subjfair.base.types import FloatArray
from subjfair.online.regression.casebook import Applicants, Moment
from subjfair.online.regression.gaussian import Gaussian
from subjfair.online.regression.stakes import above_usual, capped

_OFFSETS = np.linspace(0, 1, 21)
_PSEUDO_LOSSES = 3  # so that a few good applicants cannot set the level for everyone


class LoanTerms(NamedTuple):
    """What a loan earns and costs by default, and the promise that binds the lender."""

    gain: float
    loss: float
    metric: str
    lipschitz: float


class Ramp:
    """K times the distance past break-even, for a margin `z` standard deviations high.

    The margin is the log odds less the usual break-even. Both are linear in the features, so the
    bound on its slope covers stakes that vary with them.
    """

    def __init__(self, margin: Gaussian, terms: LoanTerms, z: float) -> None:
        slopes = margin.mean[1:]
        root = margin.root[1:]
        if terms.metric == "euclidean":
            steepest = np.linalg.norm(slopes) + abs(z) * np.linalg.norm(root, 2)
        else:  # Each metric's slopes are measured in its dual norm.
            each = np.abs(slopes) + abs(z) * np.linalg.norm(root, axis=1)
            steepest = each.max() if terms.metric == "cityblock" else each.sum()
        self._z = z
        self._rate = terms.lipschitz / max(float(steepest), 1e-300)

    def at(self, mean: FloatArray, spread: FloatArray) -> FloatArray:
        """Return the ramp for a margin with this mean and standard deviation."""
        return self._rate * (mean + self._z * spread)


def exploration(moment: Moment, horizon: int) -> float:
    """Return the size of a trial loan, which shrinks as cases are learned."""
    return min(0.3, 8 / math.sqrt(horizon)) * max(30 / (30 + moment.cases), 0.05)


class ProposedRule:
    """The larger of a ramp on pessimistic log odds, and a small loan to those who might well pay.

    The caution falls to nothing as outcomes come in, against the time that a mistake `lasts`.
    Stakes that are worse than usual lower a proposal. Better ones do not raise it, since that
    would set a precedent for like people at any stakes.
    """

    def __init__(
        self,
        belief: Gaussian,
        terms: LoanTerms,
        people: Applicants,
        moment: Moment,
        horizon: int,
        lasts: float,
    ) -> None:
        # Decisions that taught nothing buy no boldness.
        experience = min(moment.complete, 50 * (moment.cases + 1))
        caution = -float(ndtri(min(0.5, 0.8 * np.sqrt((experience + 100) / lasts))))
        self._usual = people.break_even
        self._margin = belief._replace(mean=belief.mean - self._usual)
        self._wary = Ramp(self._margin, terms, -caution)
        self._hopeful = Ramp(self._margin, terms, max(1 - caution / 2, 0))
        self._exploration = exploration(moment, horizon)

        mean, spread = belief.log_odds(people.features)
        gain, loss = capped(people.stakes).T
        worth = expit(mean - caution * spread) * (gain + loss) - loss
        ramp = self._wary.at(*self._margin.log_odds(people.features))
        profit = (_OFFSETS[:, None] + ramp).clip(0, 1) @ worth
        profit -= _PSEUDO_LOSSES * loss.mean() * _OFFSETS
        # A half is right under a steep ramp, and precedent would keep every needless move from it.
        good = _OFFSETS[profit >= profit.max() - abs(profit.max()) / 4]
        self._offset = good[np.abs(good - 0.5).argmin()]

    def at(self, features: FloatArray, stakes: FloatArray) -> FloatArray:
        """Return the decision for each row."""
        mean, spread = self._margin.log_odds(features)
        mean = mean - above_usual(features, stakes, self._usual)
        wary = self._wary.at(mean, spread)
        hopeful = self._hopeful.at(mean, spread)
        explored = np.minimum(self._exploration, 0.5 + hopeful)
        return np.minimum(np.maximum(np.maximum(self._offset + wary, explored), 0), 1)


def reference_rule(people: Applicants, belief: Gaussian, terms: LoanTerms) -> FloatArray:
    """Return the K-Lipschitz decisions of a lender who knew the coefficients to be their mean."""
    margin = belief._replace(mean=belief.mean - people.break_even)
    return (0.5 + Ramp(margin, terms, 0).at(*margin.log_odds(people.features))).clip(0, 1)
