"""Limits on a mean and on a quantile that assume no shape for the numbers."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import bdtrik, ndtri

from subjfair.auditing.numeric.margins import GroupFigure
from subjfair.base.types import FloatArray, IntArray

QUANTILES = {
    "quantile_10": 0.1,
    "quantile_25": 0.25,
    "median": 0.5,
    "quantile_75": 0.75,
    "quantile_90": 0.9,
}


class SortedSample:
    """Rising `values` with their `weights`."""

    def __init__(self, values: FloatArray, weights: FloatArray) -> None:
        self.values, self.weights = values, weights

    @cached_property
    def running(self) -> FloatArray:
        """The weight before each value, and then the total."""
        return np.concatenate([[0.0], self.weights.cumsum()])

    @property
    def n(self) -> float:
        """The total weight."""
        return float(self.running[-1])

    def split(self, parts: IntArray, n_parts: int) -> list["SortedSample"]:
        """Return the sample of each part, given each value's."""
        order = np.argsort(parts.astype(np.int16), kind="stable")  # a radix sort
        ends = np.bincount(parts, minlength=n_parts).cumsum()[:-1]
        values, weights = np.split(self.values[order], ends), np.split(self.weights[order], ends)
        return [*map(SortedSample, values, weights)]

    def below(self, points: FloatArray, side: Literal["left", "right"] = "left") -> FloatArray:
        """Return the weight under each point, and with "right" that on it too."""
        return self.running[self.values.searchsorted(points, side)]

    def quantile(self, share: Any) -> Any:
        """Return the least value that has this `share` of the weight at or below it."""
        return self.values[self.running[1:].searchsorted(share * self.n * (1 - 1e-12))]

    def from_top(self, share: Any) -> Any:
        """Return the greatest value that has this `share` of the weight at or above it."""
        under = self.n - share * self.n * (1 - 1e-12)
        return self.values[self.running[:-1].searchsorted(under, "right") - 1]

    def quantile_limits(self, share: float, draws: float, risk: float) -> tuple[float, float]:
        """Return the order statistics that bracket a quantile, if there are enough `draws`."""
        under, over = (
            bdtrik(risk, draws, p) / draws if (1 - p) ** draws < risk else None
            for p in (share, 1 - share)
        )
        return (
            -np.inf if under is None else self.quantile(under),
            np.inf if over is None else self.from_top(over),
        )


def quantile_figures(groups: Sequence[SortedSample], effects: FloatArray) -> dict[str, GroupFigure]:
    """Return each group's quantiles, given how many of its rows count as one draw."""
    n, signed = np.array([each.n for each in groups]), any(each.values[0] < 0 for each in groups)

    def limits(share: float, risk: float) -> tuple[FloatArray, FloatArray]:
        drawn = zip(groups, n / effects, strict=True)
        least, most = np.transpose([each.quantile_limits(share, d, risk) for each, d in drawn])
        return least, most

    return {
        name: GroupFigure(
            n, np.array([each.quantile(q) for each in groups]), partial(limits, q), signed, True
        )
        for name, q in QUANTILES.items()
    }


def unseen_share(n: FloatArray, heaviest: Any, risk: float) -> FloatArray:
    """Return the most that `n` cases can wholly miss, if it comes in the `heaviest` clusters."""
    with np.errstate(divide="ignore"):
        return np.asarray(1 - risk ** (heaviest / n))


class MeanEvidence(NamedTuple):
    """A `mean` of some `draws`, with their `second` and `third` central moments."""

    draws: Any
    mean: Any
    second: Any
    third: Any
    heaviest: Any = 1  # how many of those draws the imagined case weighs

    def limit(self, end: Any, risk: float) -> FloatArray:
        """Return how far towards `end` the true mean can be, if no value is beyond that.

        It is a quantile of the Bayesian bootstrap with one imagined case at the `end` (Gaffke's
        bound), taken from three exact moments. For 0s and 1s that is Clopper and Pearson's limit.
        """
        n, side = self.draws, np.sign(end - self.mean)
        room = np.abs(end - self.mean)
        step = room / (n / np.maximum(self.heaviest, 1) + 1)
        second = n * (self.second + (n + 1) * step**2) / (n + 1)
        third = n * (side * self.third - 3 * step * self.second + (n**2 - 1) * step**3) / (n + 1)
        sd = np.sqrt(second / (n + 2))
        skew = (2 * third / ((n + 2) * (n + 3)) / (sd**3).clip(1e-300)).clip(-2, 2)
        u = -ndtri(risk) / 6 - skew / 36  # Wilson and Hilferty's quantile of a gamma
        reach = step + sd * 2 * u * (3 + 3 * skew * u + (skew * u) ** 2)
        return np.asarray(self.mean + side * reach.clip(0, room))
