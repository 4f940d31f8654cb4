"""The set of policies: one probability vector in each row."""

import numpy as np

from subjfair.base.types import FloatArray


def project(points: FloatArray) -> FloatArray:
    """Return the nearest probability vector to each row."""
    n_actions = points.shape[1]
    if n_actions == 2:  # The common case needs no sorting.
        first = ((points[:, 0] - points[:, 1] + 1) / 2).clip(0, 1)
        return np.array([first, 1 - first]).T
    points = points - points.max(axis=1, keepdims=True)
    totals = np.sort(points, axis=1)[:, ::-1].cumsum(axis=1)
    level = ((totals - 1) / np.arange(1, n_actions + 1)).max(axis=1, keepdims=True)
    return np.asarray(np.maximum(points - level, 0))


def optimality_gap(gradient: FloatArray, policy: FloatArray) -> float:
    """Bound how far a concave objective is below its maximum, which lies under its tangent."""
    return float(((gradient.max(axis=1, keepdims=True) - gradient) * policy).sum())


def softmax_gradient(policy: FloatArray, gradient: FloatArray) -> FloatArray:
    """Carry a gradient in π back to the weights of π = softmax(w): π ⊙ (G − Σ_a π G)."""
    return np.asarray(policy * (gradient - (policy * gradient).sum(axis=1, keepdims=True)))
