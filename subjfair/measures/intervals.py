"""Summaries of weighted draws."""

import numpy as np

from subjfair.base.types import FloatArray, IntArray

SUMMARY = ("mean", "lower", "upper")


def summarise(draws: FloatArray, weights: FloatArray, credibility: float) -> FloatArray:
    """Return the mean and equal-tailed interval of ``draws[draw, ...]``, on a new last axis.

    Draws in which a quantity is NaN are left out of its summary, which is NaN if all are.
    """
    values = draws.reshape(len(draws), -1).T
    order = np.argsort(values, axis=1)  # NaN sorts last.
    values = np.take_along_axis(values, order, axis=1)
    mass = np.where(np.isnan(values), 0.0, weights[order])
    below = mass.cumsum(axis=1)
    total = below[:, -1]
    tail = (1 - credibility) / 2
    ends = [(below >= level * total[:, None]).argmax(axis=1) for level in (tail, 1 - tail)]
    mean = (mass * np.nan_to_num(values)).sum(axis=1) / np.where(total > 0, total, np.nan)
    summary = np.column_stack([mean, *(values[np.arange(len(values)), end] for end in ends)])
    summary[total == 0] = np.nan
    return summary.reshape(*draws.shape[1:], len(SUMMARY))


def effective_size(weights: FloatArray | IntArray) -> float:
    """Return how many equally weighted draws would say as much (Kish's formula)."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def draws_for(credibility: float, least: int) -> int:
    """Return enough draws that at least twenty lie beyond an upper bound."""
    return max(least, round(20 / (1 - credibility)))
