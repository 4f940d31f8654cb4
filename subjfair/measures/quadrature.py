"""Where to put the nodes of a sum over one row's outcomes, given only their log density.

A row's nodes depend on that row alone, and serve all of its draws.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from subjfair.base.types import BoolArray, FloatArray, IntArray

_SEARCHED = np.sinh(np.linspace(-8, 8, 33))  # spreads from the centre, for a possible outcome
_ENDLESS = 1e6  # spreads. A density that ends further out has only overflowed.
_PILOT = np.linspace(-4, 4, 25)
_MOST_ZOOMS = 40
_HALVINGS = 14  # of the way between two nodes, to find a step in a function

#: The log density of ``outcomes[row, draw or 1, node]``, as ``[row, draw, node]``.
LogDensity = Callable[[FloatArray], FloatArray]
#: From ``outcomes[..., row]`` and those rows' numbers to ``values[output, ..., row]``.
OfOutcome = Callable[[FloatArray, IntArray], FloatArray]


class Support(NamedTuple):
    """Each row's least and greatest outcome, which may be infinite, and one that is possible."""

    low: FloatArray  # [row]
    high: FloatArray
    inside: FloatArray

    @classmethod
    def of(cls, density: LogDensity, centre: float, spread: float) -> "Support":
        """Find where one draw's density is not zero."""
        tried = np.append(centre + spread * _SEARCHED, [0, 1])
        found = np.nan_to_num(density(tried[None, None]), nan=-np.inf, posinf=-np.inf)
        inside = tried[found[:, 0].argmax(axis=1)]
        far = _ENDLESS * (abs(centre) + spread)
        return cls(_end(density, inside, -far), _end(density, inside, far), inside)

    def take(self, rows: IntArray) -> "Support":
        """Return some of the rows."""
        return Support(*(each[rows] for each in self))

    def outcomes(self, line: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Map ``line[row, ...]`` from the real line to outcomes, and return the map's slope too."""
        low, high = (each.reshape(-1, *[1] * (line.ndim - 1)) for each in self[:2])
        has_low = np.isfinite(low)
        has_high = np.isfinite(high)
        outcomes = line
        slope = np.ones(line.shape)
        with np.errstate(all="ignore"):
            if (has_low ^ has_high).any():
                slope = np.where(has_low ^ has_high, np.exp(line), slope)
                outcomes = np.where(has_low, low + slope, np.where(has_high, high - slope, line))
            if (both := has_low & has_high).any():
                outcomes = np.where(both, low + (high - low) * expit(line), outcomes)
                slope = np.where(both, (high - low) * expit(line) * expit(-line), slope)
        return outcomes, slope

    def start(self, spread: float) -> tuple[FloatArray, FloatArray]:
        """Return a first guess at each row's place and scale on the real line."""
        low, high, inside = self
        is_free = np.isinf(low) & np.isinf(high)
        with np.errstate(all="ignore"):
            from_end = np.log(np.minimum(inside - low, high - inside))
            between = logit((inside - low) / (high - low))
        place = np.where(is_free, inside, np.where(np.isfinite(high - low), between, from_end))
        return np.where(np.isfinite(place), place, 0), np.where(is_free, spread, 1.0)


def _end(density: LogDensity, inside: FloatArray, far: float) -> FloatArray:
    """Return the last float on the way to `far` that has any density, by bisecting its bits."""

    def is_possible(outcomes: FloatArray) -> BoolArray:
        return np.asarray(density(outcomes[:, None, None])[:, 0, 0] > -np.inf)

    is_endless = is_possible(np.full(len(inside), far))
    if is_endless.all():
        return np.full(len(inside), np.sign(far) * np.inf)
    last = _flipped(inside.view(np.int64))
    past = _flipped(np.full(len(inside), far).view(np.int64))
    for _ in range(65):
        middle = (last >> 1) + (past >> 1) + (last & past & 1)
        there = is_possible(_flipped(middle).view(float))
        last = np.where(there, middle, last)
        past = np.where(there, past, middle)
    return np.where(is_endless, np.sign(far) * np.inf, _flipped(last).view(float))


def _flipped(bits: IntArray) -> IntArray:
    """Turn floats' bits into integers that are in the floats' order, or back."""
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)


class Grid(NamedTuple):
    """Nodes at even steps of x, where a place on the real line is ``centre + scale * sinh(x)``.

    The trapezoid rule on such nodes converges geometrically, even under heavy tails.
    """

    support: Support
    centre: FloatArray  # [row]
    scale: FloatArray
    x: FloatArray  # [node]

    @classmethod
    def of(cls, density: LogDensity, support: Support, spread: float, x: FloatArray) -> "Grid":
        """Zoom in on each of a few draws' mass, and return a grid that covers them all."""
        centre, scale = (each[:, None, None] for each in support.start(spread))
        is_found = np.zeros(centre.shape, dtype=bool)
        for _ in range(_MOST_ZOOMS):
            line = centre + scale * np.sinh(_PILOT)
            outcomes, slope = support.outcomes(line)
            with np.errstate(all="ignore"):
                logs = density(outcomes) + np.log(slope * np.cosh(_PILOT))
            mass = softmax(np.where(np.isfinite(logs), logs, -1e300), axis=-1)
            mean = (mass * line).sum(axis=-1, keepdims=True)
            deviation = 1.25 * (mass * np.abs(line - mean)).sum(axis=-1, keepdims=True)
            # If one node has all of the mass, the truth is somewhere between its neighbours.
            spacing = np.hypot(scale, mean - centre) * (_PILOT[1] - _PILOT[0])
            is_resolved = (deviation > 0.7 * spacing) & (deviation < 3 * scale)
            centre = np.where(is_found, centre, mean)
            scale = np.where(is_found, scale, np.maximum(deviation, spacing / 4))
            is_found = is_found | is_resolved
            if is_found.all():
                break
        scale = np.hypot(scale.min(axis=1), centre.std(axis=1))
        return cls(support, centre.mean(axis=1)[:, 0], scale[:, 0], x)

    def nodes(self) -> tuple[FloatArray, FloatArray]:
        """Return ``outcomes[row, node]``, and the width that each stands for."""
        scale = self.scale[:, None]
        outcomes, slope = self.support.outcomes(self.centre[:, None] + scale * np.sinh(self.x))
        with np.errstate(over="ignore"):
            widths = slope * scale * np.cosh(self.x) * (self.x[1] - self.x[0])
        # A node that rounds to an end would take the density there, which may be infinite.
        is_inside = (self.support.low[:, None] < outcomes) & (outcomes < self.support.high[:, None])
        is_kept = is_inside & np.isfinite(widths)
        outcomes = np.where(is_kept, outcomes, self.support.inside[:, None])
        return outcomes, np.where(is_kept, widths, 0)

    def allowing_for_steps(self, function: OfOutcome, values: FloatArray) -> FloatArray:
        """Adjust ``values[output, node, row]`` beside each step in the function.

        A step between two nodes would otherwise count as if it lay halfway. The adjustment is
        Euler and Maclaurin's, for a sum that starts at the step.
        """
        rises = np.diff(values, axis=1)
        unusual = np.abs(np.diff(rises, n=2, axis=1))
        output, node, row = np.nonzero(
            (unusual > np.abs(rises[:, 1:-1]) / 2) & (rises[:, 1:-1] != 0)
        )
        if not len(row):
            return values
        node += 1
        support = self.support.take(row)
        spacing = self.x[1] - self.x[0]
        before = values[output, node, row]
        after = values[output, node + 1, row]
        place = np.full(len(row), 0.5)
        for halving in range(_HALVINGS):
            line = self.centre[row] + self.scale[row] * np.sinh(self.x[node] + place * spacing)
            middle = function(support.outcomes(line)[0], row)[output, np.arange(len(row))]
            is_earlier = np.abs(middle - before) > np.abs(after - middle)
            after = np.where(is_earlier, middle, after)
            before = np.where(is_earlier, before, middle)
            place += np.where(is_earlier, -1, 1) / 2 ** (halving + 2)
        step = np.nan_to_num(after - before, posinf=0, neginf=0)
        bend = 1 / 12 - place**2 / 2
        values = values.copy()
        values[output, node, row] += step * (0.5 - place - bend)
        values[output, node + 1, row] += step * bend
        return values
