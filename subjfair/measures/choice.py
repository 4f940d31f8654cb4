"""The best action, given a draw and a utility."""

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.measures.tables import normalised, without_groups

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


def predictive(joint: FloatArray) -> FloatArray:
    """Return P(y | x) in one draw. A cell that never occurs gets the overall P(y)."""
    table = np.asfortranarray(without_groups(joint))
    table[table.sum(axis=1) == 0] = table.sum(axis=0)
    return normalised(table, axis=-1)


def bayes_policy(joint: FloatArray, utility: FloatArray) -> FloatArray:
    """Return the best actions in each cell of one draw."""
    return best_actions(predictive(joint) @ relative_to_best(utility))


def variety(policy: FloatArray, shares: FloatArray) -> float:
    """Return how far ``policy[cell, action]`` is from its average, in total variation a person."""
    return float(shares @ np.abs(policy - shares @ policy).sum(axis=1) / 2)


def stakes(gains: FloatArray) -> float:
    """Return the most utility that balance can cost: what the best constant policy gives up."""
    return float((gains.max(axis=1, keepdims=True) - gains).sum(axis=0).min())
