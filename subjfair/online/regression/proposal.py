"""From a posterior to a K-Lipschitz rule, which is cautious while mistakes would last."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from subjfair.base.types import FloatArray
from subjfair.online.regression.casebook import Moment
from subjfair.online.regression.gaussian import Gaussian

_OFFSETS = np.linspace(0, 1, 21)
_PSEUDO_LOSSES = 3  # so that a few good applicants cannot set the level for everyone


class LoanTerms(NamedTuple):
    """What a loan earns and costs, and the promise that binds the lender."""

    gain: float
    loss: float
    metric: str
    lipschitz: float

    @property
    def break_even(self) -> float:
        """The log odds of a good outcome at which a loan earns nothing."""
        return float(np.log(self.loss / self.gain))


class Ramp:
    """K times the distance past break-even, for log odds `z` standard deviations high."""

    def __init__(self, belief: Gaussian, terms: LoanTerms, z: float) -> None:
        slopes = belief.mean[1:]
        root = belief.root[1:]
        if terms.metric == "euclidean":
            steepest = np.linalg.norm(slopes) + abs(z) * np.linalg.norm(root, 2)
        else:  # Each metric's slopes are measured in its dual norm.
            each = np.abs(slopes) + abs(z) * np.linalg.norm(root, axis=1)
            steepest = each.max() if terms.metric == "cityblock" else each.sum()
        self._z = z
        self._break_even = terms.break_even
        self._rate = terms.lipschitz / max(float(steepest), 1e-300)

    def at(self, mean: FloatArray, spread: FloatArray) -> FloatArray:
        """Return the ramp for log odds with this mean and standard deviation."""
        return self._rate * (mean + self._z * spread - self._break_even)


def exploration(moment: Moment, horizon: int) -> float:
    """Return the size of a trial loan, which shrinks as cases are learned."""
    return min(0.3, 8 / math.sqrt(horizon)) * max(30 / (30 + moment.cases), 0.05)


class ProposedRule:
    """The larger of a ramp on pessimistic log odds, and a small loan to those who might well pay.

    The caution falls to nothing as outcomes come in, against the time that a mistake `lasts`.
    """

    def __init__(
        self,
        belief: Gaussian,
        terms: LoanTerms,
        people: FloatArray,
        moment: Moment,
        horizon: int,
        lasts: float,
    ) -> None:
        # Decisions that taught nothing buy no boldness.
        experience = min(moment.complete, 50 * (moment.cases + 1))
        caution = -float(ndtri(min(0.5, 0.8 * np.sqrt((experience + 100) / lasts))))
        self._belief = belief
        self._ramps = Ramp(belief, terms, -caution), Ramp(belief, terms, max(1 - caution / 2, 0))
        self._exploration = exploration(moment, horizon)

        mean, spread = belief.log_odds(people)
        worth = expit(mean - caution * spread) * (terms.gain + terms.loss) - terms.loss
        profit = (_OFFSETS[:, None] + self._ramps[0].at(mean, spread)).clip(0, 1) @ worth
        profit -= _PSEUDO_LOSSES * terms.loss * _OFFSETS
        # A half is right under a steep ramp, and precedent would keep every needless move from it.
        good = _OFFSETS[profit >= profit.max() - abs(profit.max()) / 4]
        self._offset = good[np.abs(good - 0.5).argmin()]

    def at(self, features: FloatArray) -> FloatArray:
        """Return the decision for each row."""
        odds = self._belief.log_odds(features)
        wary, hopeful = (ramp.at(*odds) for ramp in self._ramps)
        explored = np.minimum(self._exploration, 0.5 + hopeful)
        return np.minimum(np.maximum(np.maximum(self._offset + wary, explored), 0), 1)


def reference_rule(features: FloatArray, belief: Gaussian, terms: LoanTerms) -> FloatArray:
    """Return the decisions of a lender who knew the coefficients to be their mean."""
    return (0.5 + Ramp(belief, terms, 0).at(*belief.log_odds(features))).clip(0, 1)
