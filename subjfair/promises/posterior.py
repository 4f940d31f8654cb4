"""The posterior of a rule's rates among cases, and the bound that it gives.

Policies here are ``policy[action, point]``, so that long arrays run along the last axis.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.promises.promise import Parity


class Posterior(NamedTuple):
    """Weighted draws of a rule's rates."""

    rates: FloatArray  # [condition, action, group, draw]; NaN where a world has nobody
    weights: FloatArray  # [draw]
    exact: bool  # Whether these are all of the worlds, not a Monte Carlo sample.

    def gaps(self, promise: Parity) -> FloatArray:
        """Return the widest distance between two groups, in each draw."""
        return np.nan_to_num(promise.widest(self.rates))

    def bound(self, promise: Parity, credibility: float) -> float:
        """Return the gap's quantile, erring upwards by as much as Monte Carlo error may hide."""
        gaps = self.gaps(promise)
        if not self.exact:
            credibility += ndtri(0.95) * math.sqrt(credibility * (1 - credibility) / len(gaps))
        order = np.argsort(gaps)
        at = np.searchsorted(self.weights[order].cumsum(), credibility - 1e-12)
        return float(gaps[order[min(int(at), len(gaps) - 1)]])


class Moments(NamedTuple):
    """The posterior of each rate, as arrays that broadcast to ``[action, condition, group]``."""

    mean: FloatArray
    variance: FloatArray
    lowest: FloatArray
    highest: FloatArray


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


def rate_moments(
    policy: FloatArray, mass: FloatArray, ends: tuple[IntArray, IntArray], prior: float = 1.0
) -> Moments:
    """Return the exact moments of each rate Σ P(x | y, z) π(a | x) under a Dirichlet on P.

    The Dirichlet's weights are the cases, and `prior` imagined ones: half where the action is least
    likely and half where it is most likely. For a rule of 0s and 1s that is Jeffreys' prior.
    """
    actions = np.arange(len(policy))[:, None, None]
    lowest, highest = (policy[actions, end] for end in ends)
    flat, shape = mass.reshape(-1, mass.shape[-1]).T, (len(policy), *mass.shape[:2])
    size = mass.sum(axis=-1) + prior
    mean = ((policy @ flat).reshape(shape) + prior * (lowest + highest) / 2) / size
    square = ((policy**2 @ flat).reshape(shape) + prior * (lowest**2 + highest**2) / 2) / size
    return Moments(mean, np.maximum(square - mean**2, 0) / (size + 1), lowest, highest)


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


def coupled(
    rates: FloatArray, policy: FloatArray, mass: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Reorder each action's draws so that they move together as the actions do among the cases.

    Sums over actions need this. It is a Gaussian copula, applied by rank (Iman and Conover).
    """
    rates = np.sort(rates, axis=-1)
    for at in np.ndindex(mass.shape[:2]):
        # A trace of weight everywhere gives a rate with no cases something to go by.
        spread = np.cov(policy, aweights=mass[at] + 1e-3 / mass.shape[-1], bias=True)
        scale = np.sqrt(spread.diagonal() + 1e-300)
        sizes, axes = np.linalg.eigh(spread / np.outer(scale, scale))
        normal = (
            axes * np.sqrt(sizes.clip(1e-12)) @ rng.standard_normal((len(policy), rates.shape[-1]))
        )
        own = rates[at[0], :, at[1]]
        np.put_along_axis(own, normal.argsort(axis=1), own.copy(), axis=1)
    return rates
