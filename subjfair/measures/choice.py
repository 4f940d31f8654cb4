"""The best action, given a draw and a utility."""

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.measures.tables import by_action, normalised, without_groups

_TIE = 1e-12

# A policy that sets apart no more than this share of people is nearly constant.
FEW_PEOPLE = 0.02


def relative_to_best(values: FloatArray) -> FloatArray:
    """Subtract the best action's value along the last axis.

    This changes no choice. It removes any offset, and sums of the result cannot cancel.
    """
    return np.asarray(values - values.max(axis=-1, keepdims=True))


def best_actions(values: FloatArray) -> FloatArray:
    """Split probability evenly among the best of ``values[..., action]``.

    The values are averages of a utility that is `relative_to_best`, so their rounding is relative.
    """
    values = np.asfortranarray(values)  # Reducing over actions is far quicker in this order.
    top = values.max(axis=-1, keepdims=True)
    best = values >= top - _TIE * np.abs(top)
    return np.asarray(best / best.sum(axis=-1, keepdims=True))


def with_first(gains: FloatArray) -> FloatArray:
    """Put the first action's 0 before what each later one gains over it, ``gains[action, ...]``."""
    return np.concatenate([np.zeros((1, *gains.shape[1:])), gains])


def best_by_gains(gains: FloatArray) -> FloatArray:
    """Return ``policy[action, ...]`` from what each later action gains over the first."""
    worth = with_first(gains)
    is_best = worth == worth.max(axis=0)
    return np.asarray(is_best / is_best.sum(axis=0))


def share_best(gains: FloatArray) -> FloatArray:
    """Return ``[action, row]``: how often each is best in ``gains[action, draw, row]``."""
    top = np.maximum(gains.max(axis=0), 0)
    is_best = [top == 0, *(gains == top)]
    counts = np.array([each.sum(axis=0, dtype=np.int32) for each in is_best], dtype=float)
    has_ties = counts.sum(axis=0) > len(top)
    counts[:, has_ties] = best_by_gains(gains[..., has_ties]).sum(axis=1)
    return np.asarray(counts / len(top))


def level_gains(worth: FloatArray, expected: FloatArray | None = None) -> FloatArray:
    """Return what each later action, or a better one, gains over those before it.

    Both are ``[action, ...]``. On each side the best action is taken, by what is `expected`. So the
    Bayes rule reaches each level where that gains anything.
    """
    expected = worth if expected is None else expected
    gains = []
    for level in range(1, len(worth)):
        above = level + expected[level:].argmax(axis=0, keepdims=True)
        below = expected[:level].argmax(axis=0, keepdims=True)
        gains.append(np.take_along_axis(worth, above, 0) - np.take_along_axis(worth, below, 0))
    return np.concatenate(gains)


def predictive(joint: FloatArray) -> FloatArray:
    """Return P(y | x) in one draw. A cell that never occurs gets the overall P(y)."""
    table = np.asfortranarray(without_groups(joint))
    table[table.sum(axis=1) == 0] = table.sum(axis=0)
    return normalised(table, axis=-1)


def bayes_policy(joint: FloatArray, utility: FloatArray) -> FloatArray:
    """Return the best actions in each cell of one draw."""
    return best_actions(by_action(predictive(joint), relative_to_best(utility)))


def variety(policy: FloatArray, shares: FloatArray) -> float:
    """Return how far ``policy[cell, action]`` is from its average, in total variation a person."""
    return float(shares @ np.abs(policy - shares @ policy).sum(axis=1) / 2)


def stakes(gains: FloatArray) -> float:
    """Return the most utility that balance can cost: what the best constant policy gives up."""
    return float((gains.max(axis=1, keepdims=True) - gains).sum(axis=0).min())
