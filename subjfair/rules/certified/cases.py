"""Scored cases, and the posterior of a rule's rates among them.

Policies here are ``policy[action, point]``, so that long arrays run along the last axis.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.rules.certified.promise import Promise

_POINTS_PER_SCORE = 128


class Cases(NamedTuple):
    """Points, each a row or a cell, with scores that were fitted without their cases.

    A point with no cases still shows what a rule can do to someone not yet seen.
    """

    scores: FloatArray  # [outcome × place, point]: an estimate of P(y, z | x)
    counts: FloatArray  # [point, outcome, place]
    reach: BoolArray  # [group or 1, point]: whether a member of the group could be there

    @classmethod
    def join(cls, parts: Sequence["Cases"]) -> "Cases":
        """Put several sets of points end to end."""
        scores, counts, reach = zip(*parts, strict=True)
        return cls(np.hstack(scores), np.concatenate(counts), np.hstack(reach))

    def summary(self) -> "Cases":
        """Merge points with like scores, so that tuning costs the same however many there are."""
        n_points, budget = len(self.counts), _POINTS_PER_SCORE * len(self.scores)
        if n_points <= budget:
            return self
        kinds = 0 if len(self.reach) == 1 else np.arange(1, len(self.reach) + 1) @ self.reach
        # Cuts fall across the widest coordinate, so points of unlike reach are parted first.
        where = np.vstack([np.sqrt(self.scores), np.broadcast_to(2.0 * kinds, n_points)]).T
        leaves = _leaves(cKDTree(where, leafsize=-(-n_points // budget)).tree)
        labels = np.empty(n_points, dtype=np.intp)
        labels[np.concatenate(leaves)] = np.repeat(np.arange(len(leaves)), list(map(len, leaves)))
        labels = labels * (len(self.reach) + 1) + kinds
        # Each score's highest point stays apart, since the prior sits at a rule's extremes.
        labels[self.scores.argmax(axis=1)] = -1 - np.arange(len(self.scores))
        _, first, labels = np.unique(labels, return_index=True, return_inverse=True)
        merge = sparse.csr_array((np.ones(n_points), (labels, np.arange(n_points))))
        weights = self.counts.sum(axis=(1, 2)) + 1e-9
        scores = (merge @ (self.scores * weights).T).T / (merge @ weights)
        counts = (merge @ self.counts.reshape(n_points, -1)).reshape(-1, *self.counts.shape[1:])
        return Cases(np.ascontiguousarray(scores), counts, self.reach[:, first])

    def mass(self, promise: Promise, criterion: str | None = None) -> FloatArray:
        """Return the cases behind each rate, as ``mass[condition, group, point]``."""
        return np.ascontiguousarray(np.moveaxis(promise.strata(self.counts, criterion), 0, -1))


class Moments(NamedTuple):
    """The posterior of each rate, as arrays that broadcast to ``[action, condition, group]``."""

    mean: FloatArray
    variance: FloatArray
    lowest: FloatArray
    highest: FloatArray


def compared_actions(n_actions: int) -> slice:
    """Return the actions whose rates need checking: of two, one mirrors the other."""
    return slice(1 if n_actions == 2 else 0, None)


def extremes(policy: FloatArray, reach: BoolArray) -> tuple[IntArray, IntArray]:
    """Return where each action is least and most likely, each as ``point[action, 1, group]``."""
    if len(reach) == 1:
        return policy.argmin(axis=1)[:, None, None], policy.argmax(axis=1)[:, None, None]
    within = policy[:, None, None]
    return np.where(reach, within, 2).argmin(axis=-1), np.where(reach, within, -1).argmax(axis=-1)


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
    """Return ``rates[draw, action, condition, group]``, each a Beta stretched over its range.

    The Beta has the exact mean and variance, and is the exact law if the rule takes two values.
    """
    mean, variance, lowest, highest = moments
    width = np.maximum(highest - lowest, 1e-12)
    share = np.clip((mean - lowest) / width, 1e-12, 1 - 1e-12)
    size = np.maximum(share * (1 - share) * width**2 / np.maximum(variance, 1e-30) - 1, 1e-3)
    # Draws lie side by side in memory, which makes the search for each one's gap much quicker.
    draws = rng.beta((share * size)[..., None], ((1 - share) * size)[..., None], (*mean.shape, n))
    return np.asarray(lowest + width * np.moveaxis(draws, -1, 0))


def _leaves(node: Any) -> list[IntArray]:
    return [node.indices] if node.lesser is None else _leaves(node.lesser) + _leaves(node.greater)
