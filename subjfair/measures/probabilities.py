"""Choices from posterior draws of each row's probabilities.

Draws are ``[draw, row, outcome]`` or, with two outcomes, only the second's ``[draw, row]``.
"""

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.measures.choice import best_actions


def with_outcomes(draws: FloatArray) -> FloatArray:
    """Return the draws with their axis of outcomes."""
    return np.stack([1 - draws, draws], axis=-1) if draws.ndim == 2 else draws


def mean_probabilities(draws: FloatArray) -> FloatArray:
    """Return ``probabilities[row, outcome]``."""
    return np.asarray(with_outcomes(draws.mean(axis=0, keepdims=True))[0])


def turning_points(utility: FloatArray) -> FloatArray:
    """Return 0, 1 and each chance of the second of two outcomes at which two actions tie."""
    start = utility[0]
    slope = utility[1] - utility[0]
    rise = slope[:, None] - slope
    crossings = np.divide(start - start[:, None], rise, out=np.zeros(rise.shape), where=rise != 0)
    return np.unique(np.append(crossings.clip(0, 1), [0, 1]))


def best_at(probabilities: FloatArray, utility: FloatArray) -> FloatArray:
    """Return the best actions at each chance of the second of two outcomes."""
    return best_actions(np.column_stack([1 - probabilities, probabilities]) @ utility)


def how_often_best(draws: FloatArray, utility: FloatArray) -> FloatArray:
    """Return ``[row, action]``: the share of draws in which each action is best, ties split."""
    if draws.ndim == 3:
        return np.asarray(best_actions(draws @ utility).mean(axis=0))
    cuts = turning_points(utility)
    places = np.sort(np.append(cuts, (cuts[1:] + cuts[:-1]) / 2))  # each cut, and between them
    best = best_at(places, utility)
    share_best = np.tile(best[0], (draws.shape[1], 1))
    for at, change in enumerate(np.diff(best, axis=0)):
        if change.any():
            past = draws >= places[at + 1] if at % 2 else draws > places[at]
            share_best += np.outer(past.sum(axis=0, dtype=np.int32) / len(draws), change)
    return share_best.clip(0, 1)
