"""A small family of soft rules, and the member that best fits a bound on the gap.

Maximise utility subject to limits on the mean and the variance of each difference in rates. With
s(x) = P(y, z | x), utility and the means are linear in π(x) with coefficients linear in s, and each
variance is quadratic in π(x) with a coefficient linear in s. So the best π(x) is an increasing
function of a ratio of two linear forms in s, which is what the family holds:

    π(a | x) = softmax_a(w_a · s(x) / v · s(x)),    v > 0, w_0 = 0.

Its parameters are ``[action, outcome × place]``: the first row is log v, and the others are w.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import ndtr, ndtri

from subjfair.base.types import FloatArray, IntArray
from subjfair.measures.choice import best_actions, relative_to_best
from subjfair.rules.certified.cases import Cases, compared_actions, extremes, rate_moments

# The tolerances that members are fitted for, whichever one was asked for.
AIMS = 0.05 * 2.0 ** np.arange(-5, 4)

# These steer the search only. Whatever it finds is checked on cases that it did not see.
_HEADROOM = 0.9  # Held-out cases give a slightly wider bound than the cases tuned on.
_PENALTY = 5.0
_FLOOR = 1e-4
_RIDGE = 1e-4
_LOG_LIMIT = 8.0
_RUINOUS = 60.0
_SEARCH = {"method": "L-BFGS-B", "options": {"maxiter": 100, "ftol": 1e-5, "maxcor": 20}}

Loss = Callable[[FloatArray, float], tuple[float, FloatArray]]


def soft_policy(parameters: FloatArray, scores: FloatArray) -> FloatArray:
    """Return ``policy[action, point]`` for one member."""
    return _forward(parameters, scores)[0]


def hard_policy(utility: FloatArray, scores: FloatArray) -> FloatArray:
    """Return the best action at each point, if the scores are taken at their word."""
    chances = scores.reshape(len(utility), -1, scores.shape[1]).sum(axis=1)
    return best_actions(chances.T @ relative_to_best(utility)).T


def aims_for(sizes: FloatArray) -> FloatArray:
    """Return the aims worth fitting, given the cases behind each rate.

    Below the sampling noise, the best rule is a diluted copy of the one for a looser aim.
    """
    noise = 0.5 / np.sqrt(sizes.min() + 1)
    return np.asarray(AIMS[min(noise, 0.04) <= _HEADROOM * AIMS])


def members(
    cases: Cases, mass: FloatArray, utility: FloatArray, credibility: float, aims: FloatArray
) -> Iterator[FloatArray]:
    """Yield the parameters that best fit each aim, each search starting from the last."""
    loss = planning_loss(cases, mass, utility, credibility)
    start = np.repeat(_advantage(cases, utility).T, cases.counts.shape[2], axis=1) / 2
    # Scores are nearly collinear, so w is sought along axes on which they are not.
    weights = cases.counts.sum(axis=(1, 2)) + 1e-9
    sizes, axes = np.linalg.eigh(cases.scores * weights @ cases.scores.T / weights.sum())
    stretch = axes / np.sqrt(sizes + _FLOOR) @ axes.T / 2

    def stretched(flat: FloatArray) -> FloatArray:
        steps = flat.reshape(start.shape)
        return np.asarray(np.vstack([steps[:1], steps[1:] @ stretch]))

    def objective(flat: FloatArray, level: float) -> tuple[float, FloatArray]:
        value, gradient = loss(start + stretched(flat), level)
        return value, stretched(gradient).ravel()  # `stretch` is symmetric.

    limits = np.where(np.arange(start.size) < start.shape[1], _LOG_LIMIT, np.inf)
    steps, bounds = np.zeros(start.size), Bounds(-limits, limits)
    for level in _HEADROOM * aims:
        steps = minimize(objective, steps, level, jac=True, bounds=bounds, **_SEARCH).x
        yield start + stretched(steps)


def _advantage(cases: Cases, utility: FloatArray) -> FloatArray:
    """Return each action's utility over the first, in units that a ruinous action cannot set."""
    losses = relative_to_best(utility)
    used = hard_policy(losses, cases.scores).sum(axis=1) > 0
    used[(cases.counts.sum(axis=(0, 2)) @ losses).argmax()] = True
    losses = np.maximum(losses / (np.ptp(losses[:, used]) or 1), -_RUINOUS)
    return np.asarray(losses - losses[:, :1])


def planning_loss(cases: Cases, mass: FloatArray, utility: FloatArray, credibility: float) -> Loss:
    """Return utility forgone plus a penalty on the bound past a level, with its gradient."""
    scores, reach = cases.scores, cases.reach
    gains = _scaled_gains(cases, utility)
    compared = compared_actions(len(gains))
    flat_mass, size = mass.reshape(-1, mass.shape[-1]), mass.sum(axis=-1) + 1
    actions = np.arange(len(gains))[compared, None, None]
    rates = np.arange(len(actions) * size.size).reshape(-1, size.shape[1])
    pairs = tuple(rates[:, side].ravel() for side in np.nonzero(1 - np.eye(size.shape[1])))

    def loss(parameters: FloatArray, level: float) -> tuple[float, FloatArray]:
        policy, logits, divisor = _forward(parameters, scores)
        ends = extremes(policy[compared], reach)
        mean, variance, lowest, highest = rate_moments(policy[compared], mass, ends)
        # The added variance rounds off the corners where two gaps are equally wide.
        blurred = variance.ravel() + (level / 400) ** 2
        bound, by_mean, by_variance = union_bound(mean.ravel(), blurred, pairs, credibility)
        excess = max(bound / level - 1, 0)

        # A case at probability p moves the penalty by linear + quadratic · p.
        pull = 2 * _PENALTY * excess / level / size
        quadratic = 2 * pull * by_variance.reshape(mean.shape) / (size + 1)
        linear = pull * by_mean.reshape(mean.shape) - quadratic * mean
        slope = -gains
        slope[compared] += linear.reshape(len(mean), -1) @ flat_mass
        slope[compared] += quadratic.reshape(len(mean), -1) @ flat_mass * policy[compared]
        for end, value in zip(ends, (lowest, highest), strict=True):
            where = np.broadcast_arrays(actions, end, mean)[:2]
            np.add.at(slope, tuple(where), (linear + quadratic * value) / 2)

        slope = policy * (slope - (policy * slope).sum(axis=0)) / divisor
        slope[0] = -(slope[1:] * logits).sum(axis=0)
        gradient, log_weights = slope @ scores.T, parameters[0]
        gradient[0] = gradient[0] * np.exp(log_weights) + 2 * _RIDGE * log_weights
        value = _PENALTY * excess**2 - np.vdot(gains, policy) + _RIDGE * log_weights @ log_weights
        return float(value), gradient

    return loss


def union_bound(
    mean: FloatArray, variance: FloatArray, pairs: tuple[IntArray, ...], credibility: float
) -> tuple[float, FloatArray, FloatArray]:
    """Solve Σ_pairs P(r_i − r_j > b) = 1 − credibility for normal rates r.

    Return b, a smooth stand-in for the gap's quantile, and its slopes in the means and variances.
    """
    first, second = pairs
    difference, sd = mean[first] - mean[second], np.sqrt(variance[first] + variance[second])
    risk = 1 - credibility
    least = bound = (difference - ndtri(risk) * sd).max()
    most = (difference - ndtri(risk / len(sd)) * sd).max()
    for _ in range(20):  # Newton's method on the logarithm of the sum.
        z = (difference - bound) / sd
        total, density = ndtr(z).sum(), np.exp(-z * z / 2) / sd + 1e-300
        step = np.log(total / risk) * total / density.sum() * np.sqrt(2 * np.pi)
        bound = min(max(bound + step, least), most)
        if abs(step) < 1e-5 * bound:
            break
    weight = density / density.sum()
    by_pair, n = -weight * z / (2 * sd), len(mean)
    by_mean = np.bincount(first, weight, n) - np.bincount(second, weight, n)
    by_variance = np.bincount(first, by_pair, n) + np.bincount(second, by_pair, n)
    return bound, by_mean.astype(float), by_variance.astype(float)


def _forward(parameters: FloatArray, scores: FloatArray) -> tuple[FloatArray, ...]:
    divisor = np.exp(parameters[0]) @ scores
    logits = parameters[1:] @ scores / divisor
    policy = np.vstack([np.zeros_like(divisor), logits])
    policy -= policy.max(axis=0)
    np.exp(policy, out=policy)
    policy /= policy.sum(axis=0)
    return policy, logits, divisor


def _scaled_gains(cases: Cases, utility: FloatArray) -> FloatArray:
    """Return ``gains[action, point]``: 0 for the best constant rule, about 1 for the best rule."""
    gains = utility.T @ cases.counts.sum(axis=2).T
    gains -= gains[gains.sum(axis=1).argmax()]
    reached = np.vdot(gains, hard_policy(utility, cases.scores))
    # Scores that are no use would leave no unit, so a share of what hindsight gains stands in.
    return np.asarray(gains / (max(reached, gains.max(axis=0).sum() / 20) or 1))
