"""Hard and soft thresholds on scores, as ``policy[action, point]``.

Maximise utility subject to limits on the mean and the variance of each difference in rates. With
s(x) = P(y, z | x), utility and the means are linear in π(x) with coefficients linear in s, and each
variance is quadratic in π(x) with a coefficient linear in s. So the best π(x) is an increasing
function of a ratio of two linear forms in s, which is what a soft threshold is:

    π(a | x) = softmax_a(w_a · s(x) / v · s(x)),    v > 0, w_0 = 0.

Its parameters are ``[action, outcome × group]``: the first row is log v, and the others are w.

A utility that depends on more than a label is not linear in s. What each later action is expected
to gain over the first, g(x), then follows s among the scores, and joins each numerator:

    π(a | x) = softmax_a((g_a(x) + w_a · s(x)) / v · s(x)).

If s is the group alone, or 1, the probability of each action or a later one rises with its gain.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from subjfair.base.types import FloatArray
from subjfair.measures.choice import best_actions, relative_to_best, with_first


def soft_policy(
    parameters: FloatArray, scores: FloatArray, rising: FloatArray | None = None
) -> FloatArray:
    """Return the probability of each action at each point.

    `rising` is a utility of two outcomes and two actions. With it, the probabilities are levelled
    for anyone for whom they would fall as the score rose: all else equal, the logit runs one way
    from w / v at one outcome to w / v at the other.
    """
    policy = soft_parts(parameters, scores)[0]
    if rising is None:
        return policy
    shares = np.add(*np.split(scores, 2))
    v, w = (each.reshape(2, -1) @ shares for each in (np.exp(parameters[0]), parameters[1]))
    low, high = (w / v)[(rising[:, 1] - rising[:, 0]).argsort()]
    return np.where(low > high, expit(np.outer([-1, 1], (low + high) / 2)), policy)


class Scoring(NamedTuple):
    """How scores give each action's utility: by a table, or else as their last rows, the gains."""

    n_actions: int
    table: FloatArray | None

    @property
    def n_gains(self) -> int:
        """How many of the scores are gains."""
        return self.n_actions - 1 if self.table is None else 0

    def worth(self, scores: FloatArray) -> FloatArray:
        """Return ``[action, point]``: expected utility, up to a constant and a positive factor."""
        if self.table is None:
            return with_first(scores[len(scores) - self.n_gains :])
        probabilities = np.array([own.sum(axis=0) for own in np.split(scores, len(self.table))])
        return np.asarray((probabilities.T @ relative_to_best(self.table)).T)

    def hard(self, scores: FloatArray) -> FloatArray:
        """Return the best action at each point, if the scores are taken at their word."""
        return best_actions(self.worth(scores).T).T

    def soft(self, parameters: FloatArray, scores: FloatArray, rising: bool) -> FloatArray:
        """Return a soft threshold's policy. Under a table, a `rising` one is levelled."""
        return soft_policy(parameters, scores, self.table if rising else None)


def mixed_policy(
    parts: Sequence[tuple[float, Sequence[FloatArray]]],
    constant: FloatArray,
    folds: Sequence[FloatArray],
    scoring: Scoring,
    rising: bool,
) -> FloatArray:
    """Return ``policy[point, action]``: weighted thresholds on each fold's scores, averaged.

    Each part has its parameters for each fold, or none if it is hard.
    """
    total = np.zeros((len(constant), folds[0].shape[1]))
    for fold, scores in enumerate(folds):
        for weight, soft in parts:
            if soft:
                total += weight * scoring.soft(soft[fold], scores, rising)
            else:
                total += weight * scoring.hard(scores)
    return np.asarray(np.minimum(total.T / len(folds) + constant, 1))


def unit_of(gains: FloatArray) -> float:
    """Return the size of a usual difference in ``gains[action, point]``. No ruinous one sets it."""
    best = gains.max(axis=0)
    return float(best.std() or np.abs(best).max() or 1.0)


def soft_gradient(
    parameters: FloatArray, scores: FloatArray, parts: tuple[FloatArray, ...], slope: FloatArray
) -> FloatArray:
    """Carry a function's ``slope[action, point]`` in the policy back to the parameters."""
    policy, logits, divisor = parts
    slope = policy * (slope - (policy * slope).sum(axis=0)) / divisor
    slope[0] = -(slope[1:] * logits).sum(axis=0)
    gradient = slope @ scores[: parameters.shape[1]].T
    gradient[0] *= np.exp(parameters[0])
    return np.asarray(gradient)


def soft_parts(parameters: FloatArray, scores: FloatArray) -> tuple[FloatArray, ...]:
    """Return the policy, with the logits and the divisor that its gradient needs."""
    scores, gains = np.split(scores, [parameters.shape[1]])
    divisor = np.exp(parameters[0]) @ scores
    logits = (parameters[1:] @ scores + (gains if len(gains) else 0)) / divisor
    policy = np.vstack([np.zeros_like(divisor), logits])
    policy -= policy.max(axis=0)
    np.exp(policy, out=policy)
    policy /= policy.sum(axis=0)
    return policy, logits, divisor
