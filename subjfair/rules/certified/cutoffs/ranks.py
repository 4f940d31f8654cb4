"""The theorem for cut-offs that are set by rank: order statistics bracket their true rates.

A cut-off that selects k of n people has a true rate between the k-th and the (k + 1)-th smallest of
n uniform numbers, whatever the scores and their ties. That holds for every cut-off at once. So if
a range of k is fixed beforehand for each group, the chance that any cut-offs within those ranges
break a promise is a sum over Beta distributions, which is rounded up here at every step.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from subjfair.base.types import BoolArray, FloatArray
from subjfair.promises.intervals import exact_limits
from subjfair.promises.promise import Parity
from subjfair.rules.certified.terms import Terms

_NODES = np.linspace(-5, 8, 260)  # in standard deviations
_FOR_GROUP_SIZES = 0.08  # the part of alpha that allows for them, under a budget


class Box(NamedTuple):
    """Each cut-off is to select from `fewest` to `most` of the `sizes` people behind its rate."""

    fewest: FloatArray
    most: FloatArray
    sizes: FloatArray

    @classmethod
    def around(cls, rates: FloatArray, widths: FloatArray, sizes: FloatArray) -> "Box":
        """Return ranges of these `widths`, in people, about the `rates`."""
        fewest = (rates * sizes - widths / 2).round().clip(0, (sizes - widths).clip(0))
        return cls(fewest, np.minimum(fewest + widths, sizes), sizes)

    def widened(self) -> "Box":
        """Return ranges about twice as wide."""
        more = np.ceil((self.most - self.fewest) / 2)
        return Box(
            (self.fewest - more).clip(0), np.minimum(self.most + more, self.sizes), self.sizes
        )

    def is_safe(self, terms: Terms) -> bool:
        """Whether all cut-offs within the ranges keep the promises, with the stated credibility."""
        return self.alpha(terms) <= 1 - terms.credibility

    def alpha(self, terms: Terms) -> float:
        """Return at least the chance that some cut-offs within the ranges break a promise."""
        total = 0.0
        mirrored = Box(self.sizes - self.most, self.sizes - self.fewest, self.sizes)
        for promise in terms.promises:
            for high, low, most in promise.inequalities:
                if isinstance(promise, Parity):
                    compared = terms.members(promise).argmax(axis=0)
                    own = Box(*(each[compared] for each in self))
                    total += own._pairs_alpha(promise.pairs(len(compared)), high, low, most)
                elif high:
                    total += self._share_alpha(most, terms)
                else:
                    total += mirrored._share_alpha(1 + most, terms)
        return total

    def _highest(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and sd of the most that each rate can be."""
        mean = (self.most + 1) / (self.sizes + 1)
        return mean, np.sqrt(mean * (1 - mean) / (self.sizes + 2))

    def _below(self, rates: FloatArray) -> FloatArray:
        """Return the chance that the most each rate can be is at or below ``rates[group, :]``."""
        most = self.most[:, None]
        sizes = self.sizes[:, None]
        probabilities = betainc(most + 1, (sizes - most).clip(1), rates.clip(0, 1))
        return np.where(most < sizes, probabilities, rates >= 1)

    def _pairs_alpha(self, pairs: BoolArray, high: float, low: float, most: float) -> float:
        """Return at least the chance that one of the ``pairs[higher, lower]`` breaks a limit."""
        higher, lower = pairs.nonzero()
        mean, sd = self._highest()
        edges = np.column_stack([mean[:, None] + sd[:, None] * _NODES, np.ones(len(mean))])
        masses = np.diff(self._below(edges), prepend=0)
        needed = ((high * edges.clip(0, 1) - most) / low).clip(0, 1)[higher]
        fewest = self.fewest[lower, None]
        sizes = self.sizes[lower, None]
        short = np.where(
            fewest > 0, betainc(fewest.clip(1), sizes - fewest + 1, needed), needed > 0
        )
        return float((short * masses[higher]).sum())

    def _share_alpha(self, most: float, terms: Terms) -> float:
        """Return at least the chance that over `most` of everyone are selected."""
        if most >= 1 or not self.sizes.all():
            return float(most < 1)
        parts = self.sizes / self.sizes.sum()
        spent = 0.0
        mean, sd = self._highest()
        if len(parts) > 1:
            # The groups' true parts are unknown, which matters as their rates differ.
            spent = _FOR_GROUP_SIZES * (1 - terms.credibility)
            each = spent / (4 * len(parts))
            errors = np.abs(
                np.array(exact_limits(self.sizes, self.sizes.sum() - self.sizes, each)) - parts
            )
            lowest = exact_limits(self.fewest, self.sizes - self.fewest, each)[0]
            highest = exact_limits(self.most, self.sizes - self.most, each)[1]
            centre = (lowest + highest).mean() / 2
            most -= errors.max(axis=0) @ np.maximum(highest - centre, centre - lowest)
        step = max(np.hypot.reduce(parts * sd), 1 / self.sizes.sum()) / (25 * len(parts))
        first = np.floor(parts * (mean + _NODES[0] * sd) / step)
        steps = first[:, None] + np.arange(np.ptp(_NODES) * (parts * sd).max() / step + 2)
        masses = np.diff(self._below(steps * step / parts[:, None]), prepend=0)
        total = reduce(np.convolve, masses)
        return float(spent + 1 - total[(first.sum() + np.arange(len(total))) * step <= most].sum())
