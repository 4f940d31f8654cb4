"""The posterior of a rule's rates among cases, and the bound that it gives.

Policies here are ``policy[action, point]``, so that long arrays run along the last axis.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.promises.bounds import Bound
from subjfair.promises.promise import Promise


class Posterior(NamedTuple):
    """Weighted draws of a rule's rates."""

    rates: FloatArray  # [condition, action, group, draw]; NaN where a draw has nobody
    weights: FloatArray  # [draw]
    exact: bool  # Whether these are all of the draws, not a Monte Carlo sample.

    def bound(self, promise: Promise, credibility: float) -> Bound:
        """Return the mean of a promise's figure, and its quantile on either side."""
        figures = promise.figures(self.rates)
        lower = -upper_quantile([-figures], [self], credibility)
        upper = upper_quantile([figures], [self], credibility)
        return Bound(float(self.weights @ figures), lower, upper)


class Mass(NamedTuple):
    """The draws from the population behind each rate, as arrays ``[condition, group, point]``.

    Where some outcomes are estimated, a point's weight in a rate's variance is not its weight in
    the mean, and `squares` holds it. Both sum to the number of draws that the cases are worth.
    """

    cases: FloatArray
    squares: FloatArray | None = None


def upper_quantile(
    values: Sequence[FloatArray], posteriors: Sequence[Posterior], credibility: float
) -> float:
    """Return a level that all of the `values`, each from its own posterior, stay under together.

    Exact posteriors share their draws. Other draws weigh alike, and their risks are added,
    whatever ties them. The level then errs upwards by as much as Monte Carlo error may hide.
    """
    if posteriors[0].exact:
        worst = np.max(values, axis=0)
        order = np.argsort(worst)
        at = int(np.searchsorted(posteriors[0].weights[order].cumsum(), credibility - 1e-12))
        return float(worst[order[min(at, len(worst) - 1)]])
    n = len(values[0])
    pooled = np.concatenate(values)
    alpha = 1 - credibility - ndtri(0.95) * math.sqrt(credibility * (1 - credibility) / n)
    at = len(pooled) - 1 - max(math.floor(n * alpha + 1e-9), 0)
    return float(np.partition(pooled, at)[at])


class Moments(NamedTuple):
    """The posterior of each rate, as arrays that broadcast to ``[action, condition, group]``."""

    mean: FloatArray
    variance: FloatArray
    lowest: FloatArray
    highest: FloatArray

    def within_range(self) -> "Moments":
        """Keep each mean as far inside its range as Jeffreys' prior would, for that variance.

        Estimated outcomes can put it at an end or past one, where a Beta would have no spread.
        """
        margin = np.minimum(np.sqrt(self.variance / 2), (self.highest - self.lowest) / 2)
        return self._replace(mean=self.mean.clip(self.lowest + margin, self.highest - margin))


def compared_actions(n_actions: int) -> slice:
    """Return the actions whose rates need checking: of two, one mirrors the other."""
    return slice(1 if n_actions == 2 else 0, None)


def extremes(policy: FloatArray, support: BoolArray) -> tuple[IntArray, IntArray]:
    """Return where each action is least and most likely, each as ``point[action, 1, group]``."""
    if len(support) == 1:
        return policy.argmin(axis=1)[:, None, None], policy.argmax(axis=1)[:, None, None]
    within = policy[:, None, None]
    return np.where(support, within, 2).argmin(axis=-1), np.where(support, within, -1).argmax(
        axis=-1
    )


def bootstrap_moments(
    total: FloatArray, squares: FloatArray, size: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and variance of a mean under the Bayesian bootstrap.

    The `total` and the `squares` are sums over that `size` of cases, with any pseudo-counts.
    """
    mean = total / size
    return mean, np.maximum(squares / size - mean**2, 0) / (size + 1)


def rate_moments(
    policy: FloatArray, mass: Mass, ends: tuple[IntArray, IntArray], prior: float = 1.0
) -> Moments:
    """Return the exact moments of each rate Σ P(x | y, z) π(a | x) under a Dirichlet on P.

    The Dirichlet's weights are the cases, and a `prior` of pseudo-counts: half where the action is
    least likely and half where it is most. For a rule of 0s and 1s that is Jeffreys' prior.
    """
    actions = np.arange(len(policy))[:, None, None]
    lowest, highest = (policy[actions, end] for end in ends)
    size = mass.cases.sum(axis=-1) + prior
    total = totals(policy, mass.cases) + prior * (lowest + highest) / 2
    weights = mass.cases if mass.squares is None else mass.squares
    squares = totals(policy**2, weights) + prior * (lowest**2 + highest**2) / 2
    if mass.squares is not None:
        squares -= 2 * total / size * totals(policy, mass.squares - mass.cases)
    return Moments(*bootstrap_moments(total, squares, size), lowest, highest)


def totals(policy: FloatArray, weights: FloatArray) -> FloatArray:
    """Sum a policy over ``weights[condition, group, point]``, with the action first."""
    flat = weights.reshape(-1, weights.shape[-1])
    return np.asarray(policy @ flat.T).reshape(len(policy), *weights.shape[:2])


def draw_rates(moments: Moments, n: int, rng: np.random.Generator) -> FloatArray:
    """Return ``rates[condition, action, group, draw]``, each a Beta stretched over its range.

    The Beta has the exact mean and variance, and is the exact law if the rule takes two values.
    """
    mean, variance, lowest, highest = moments
    width = np.maximum(highest - lowest, 1e-12)
    share = np.clip((mean - lowest) / width, 1e-12, 1 - 1e-12)
    size = np.maximum(share * (1 - share) * width**2 / np.maximum(variance, 1e-30) - 1, 1e-3)
    draws = rng.beta((share * size)[..., None], ((1 - share) * size)[..., None], (*mean.shape, n))
    return np.asarray(lowest[..., None] + width[..., None] * draws).swapaxes(0, 1)


def coupled(draws: FloatArray, covariance: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Reorder ``draws[rate, draw]`` so that the rates move together as their `covariance` says.

    It is a Gaussian copula, applied by rank (Iman and Conover).
    """
    scale = np.sqrt(covariance.diagonal() + 1e-300)
    sizes, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    normal = axes * np.sqrt(sizes.clip(1e-12)) @ rng.standard_normal(draws.shape)
    ordered = np.empty_like(draws)
    np.put_along_axis(ordered, normal.argsort(axis=1), np.sort(draws, axis=1), axis=1)
    return ordered
