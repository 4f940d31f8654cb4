"""Tuning a soft threshold to earn the most under a bound on the gap."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import ndtr, ndtri

from subjfair.base.types import FloatArray, IntArray
from subjfair.measures.choice import relative_to_best
from subjfair.measures.thresholds import hard_policy, soft_parts
from subjfair.promises.posterior import compared_actions, extremes, rate_moments
from subjfair.rules.certified.points import Points

# The tolerances that thresholds are tuned for, whichever one was asked for.
TARGETS = 0.05 * 2.0 ** np.arange(-5, 4)

# These steer the search only. Whatever it finds is checked on cases that it did not see.
_HEADROOM = 0.9  # Held-out cases give a slightly wider bound than the cases tuned on.
_PENALTY = 5.0
_FLOOR = 1e-4
_RIDGE = 1e-4
_LOG_LIMIT = 8.0
_RUINOUS = 60.0
_SEARCH = {"method": "L-BFGS-B", "options": {"maxiter": 100, "ftol": 1e-5, "maxcor": 20}}

Loss = Callable[[FloatArray, float], tuple[float, FloatArray]]


def targets_for(sizes: FloatArray) -> FloatArray:
    """Return the targets worth fitting, given the cases behind each rate.

    Below the sampling noise, the best rule is a diluted copy of the one for a looser target.
    """
    noise = 0.5 / np.sqrt(sizes.min() + 1)
    return np.asarray(TARGETS[min(noise, 0.04) <= _HEADROOM * TARGETS])


def tuned(
    points: Points, mass: FloatArray, utility: FloatArray, credibility: float, targets: FloatArray
) -> Iterator[FloatArray]:
    """Yield the parameters that best fit each target, each search starting from the last."""
    loss = planning_loss(points, mass, utility, credibility)
    start = np.repeat(_advantage(points, utility).T, points.counts.shape[2], axis=1) / 2
    # Scores are nearly collinear, so w is sought along axes on which they are not.
    weights = points.counts.sum(axis=(1, 2)) + 1e-9
    sizes, axes = np.linalg.eigh(points.scores * weights @ points.scores.T / weights.sum())
    stretch = axes / np.sqrt(sizes + _FLOOR) @ axes.T / 2

    def stretched(flat: FloatArray) -> FloatArray:
        steps = flat.reshape(start.shape)
        return np.asarray(np.vstack([steps[:1], steps[1:] @ stretch]))

    def objective(flat: FloatArray, level: float) -> tuple[float, FloatArray]:
        value, gradient = loss(start + stretched(flat), level)
        return value, stretched(gradient).ravel()  # `stretch` is symmetric.

    limits = np.where(np.arange(start.size) < start.shape[1], _LOG_LIMIT, np.inf)
    steps, bounds = np.zeros(start.size), Bounds(-limits, limits)
    for level in _HEADROOM * targets:
        steps = minimize(objective, steps, level, jac=True, bounds=bounds, **_SEARCH).x
        yield start + stretched(steps)


def _advantage(points: Points, utility: FloatArray) -> FloatArray:
    """Return each action's utility over the first, in units that a ruinous action cannot set."""
    losses = relative_to_best(utility)
    used = hard_policy(losses, points.scores).sum(axis=1) > 0
    used[(points.counts.sum(axis=(0, 2)) @ losses).argmax()] = True
    losses = np.maximum(losses / (np.ptp(losses[:, used]) or 1), -_RUINOUS)
    return np.asarray(losses - losses[:, :1])


def planning_loss(
    points: Points, mass: FloatArray, utility: FloatArray, credibility: float
) -> Loss:
    """Return utility forgone plus a penalty on the bound past a level, with its gradient."""
    scores, support = points.scores, points.support
    gains = _scaled_gains(points, utility)
    compared = compared_actions(len(gains))
    flat_mass, size = mass.reshape(-1, mass.shape[-1]), mass.sum(axis=-1) + 1
    actions = np.arange(len(gains))[compared, None, None] + np.zeros(size.shape, dtype=int)
    rates = np.arange(actions.size).reshape(-1, size.shape[1])
    pairs = tuple(rates[:, side].ravel() for side in np.nonzero(1 - np.eye(size.shape[1])))

    def loss(parameters: FloatArray, level: float) -> tuple[float, FloatArray]:
        policy, logits, divisor = soft_parts(parameters, scores)
        ends = extremes(policy[compared], support)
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
            np.add.at(slope, (actions, end), (linear + quadratic * value) / 2)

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


def _scaled_gains(points: Points, utility: FloatArray) -> FloatArray:
    """Return ``gains[action, point]``: 0 for the best constant rule, about 1 for the best rule."""
    gains = utility.T @ points.counts.sum(axis=2).T
    gains -= gains[gains.sum(axis=1).argmax()]
    reached = np.vdot(gains, hard_policy(utility, points.scores))
    # Scores that are no use would leave no unit, so a share of what hindsight gains stands in.
    return np.asarray(gains / (max(reached, gains.max(axis=0).sum() / 20) or 1))
