"""Hard and soft thresholds on scores, as ``policy[action, point]``.

Maximise utility subject to limits on the mean and the variance of each difference in rates. With
s(x) = P(y, z | x), utility and the means are linear in π(x) with coefficients linear in s, and each
variance is quadratic in π(x) with a coefficient linear in s. So the best π(x) is an increasing
function of a ratio of two linear forms in s, which is what a soft threshold is:

    π(a | x) = softmax_a(w_a · s(x) / v · s(x)),    v > 0, w_0 = 0.

Its parameters are ``[action, outcome × group]``: the first row is log v, and the others are w.
"""

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.measures.choice import best_actions, relative_to_best


def soft_policy(parameters: FloatArray, scores: FloatArray) -> FloatArray:
    """Return the odds of each action at each point."""
    return soft_parts(parameters, scores)[0]


def hard_policy(utility: FloatArray, scores: FloatArray) -> FloatArray:
    """Return the best action at each point, if the scores are taken at their word."""
    chances = scores.reshape(len(utility), -1, scores.shape[1]).sum(axis=1)
    return best_actions(chances.T @ relative_to_best(utility)).T


def rising_thresholds(parameters: FloatArray, utility: FloatArray, n_groups: int) -> FloatArray:
    """Level any threshold whose odds would fall as the score rises, for two outcomes and actions.

    Within a group, the logit runs one way between w / v at one outcome and w / v at the other. A
    score past the `n_groups`, for the stakes, is mixed into every group's, so it must suit all.
    """
    weights = np.exp(parameters[0]).reshape(2, -1)
    better = (utility[:, 1] - utility[:, 0]).argsort()  # the outcome that favours action 1 is last
    low, high = ends = (parameters[1].reshape(2, -1) / weights)[better]
    ends[:, low > high] = ends.mean(axis=0)[low > high]
    high[n_groups:] = high[n_groups:].clip(low[:n_groups].max())
    low[n_groups:] = low[n_groups:].clip(None, high.min())
    return np.vstack([parameters[0], (ends[better] * weights).ravel()])


def soft_parts(parameters: FloatArray, scores: FloatArray) -> tuple[FloatArray, ...]:
    """Return the policy, with the logits and the divisor that its gradient needs."""
    divisor = np.exp(parameters[0]) @ scores
    logits = parameters[1:] @ scores / divisor
    policy = np.vstack([np.zeros_like(divisor), logits])
    policy -= policy.max(axis=0)
    np.exp(policy, out=policy)
    policy /= policy.sum(axis=0)
    return policy, logits, divisor
