"""Where to put the nodes of a sum over one row's outcomes, given only their log density.

A row's nodes depend on that row alone, and serve all of its draws.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, sici, softmax

from subjfair.base.types import BoolArray, FloatArray, IntArray

_SEARCHED = np.sinh(np.linspace(-8, 8, 33))  # spreads from the centre, for a possible outcome
_ENDLESS = 1e6  # spreads. A density that ends further out has only overflowed.
_PILOT = np.linspace(-4, 4, 25)
_MOST_ZOOMS = 40
_FINER = 8  # places at which a function is searched for steps, for each node
_HALVINGS = 12  # of the way between two of those, to find a step
_AROUND = np.arange(-9, 11)  # the nodes that a step affects
_DAMPING = 5.5  # nodes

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

    def take(self, rows: IntArray) -> "Grid":
        """Return some of the rows."""
        return Grid(self.support.take(rows), self.centre[rows], self.scale[rows], self.x)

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

    def values(self, function: OfOutcome) -> FloatArray:
        """Return ``values[output, node, row]``, adjusted around each step in the function.

        A step between two nodes would otherwise count as if it lay halfway, and two close ones
        could be missed. Each is sought on a finer grid, and replaced by a sine integral, whose sum
        is exact for any density that the nodes resolve (Stenger, 1981).
        """
        x = np.linspace(self.x[0], self.x[-1], _FINER * (len(self.x) - 1) + 1)
        line = self.centre[:, None] + self.scale[:, None] * np.sinh(x)
        outcomes = self.support.outcomes(line)[0]
        outcomes = np.where(np.isfinite(outcomes), outcomes, self.support.inside[:, None])
        fine = function(np.ascontiguousarray(outcomes.T), np.arange(len(line)))
        values = np.array(fine[:, ::_FINER], dtype=float)
        output, place, row, size = self._steps(function, x, fine)

        nodes = np.floor(place / _FINER).astype(int)[:, None] + _AROUND
        distance = nodes - place[:, None] / _FINER
        ripple = sici(np.pi * distance)[0] / np.pi - np.where(distance > 0, 0.5, -0.5)
        ripple *= np.exp(-((distance / _DAMPING) ** 4)) * (nodes >= 0) * (nodes < len(self.x))
        at = output[:, None], nodes.clip(0, len(self.x) - 1), row[:, None]
        np.add.at(values, at, size[:, None] * ripple)
        return values

    def _steps(
        self, function: OfOutcome, x: FloatArray, values: FloatArray
    ) -> tuple[IntArray, FloatArray, IntArray, FloatArray]:
        """Return each step's output, its place among the `x`, its row and its size."""
        rises = np.diff(np.asarray(values, dtype=float), axis=1)
        inner = rises[:, 1:-1]
        is_unusual = np.abs(2 * inner - rises[:, :-2] - rises[:, 2:]) > np.abs(inner) / 4
        output, node, row = np.nonzero(is_unusual & (inner != 0))
        node += 1
        support = self.support.take(row)
        before = 1.0 * values[output, node, row]
        after = 1.0 * values[output, node + 1, row]
        place = node + 0.5
        for halving in range(_HALVINGS if len(row) else 0):
            line = self.centre[row] + self.scale[row] * np.sinh(x[0] + place * (x[1] - x[0]))
            middle = function(support.outcomes(line)[0], row)[output, np.arange(len(row))]
            is_earlier = np.abs(middle - before) > np.abs(after - middle)
            after = np.where(is_earlier, middle, after)
            before = np.where(is_earlier, before, middle)
            place += np.where(is_earlier, -1, 1) / 2 ** (halving + 2)
        size = after - before
        # Where the function is only steep, the rise halves with the distance.
        is_step = np.isfinite(size) & (np.abs(size) > np.abs(rises[output, node, row]) / 20)
        return output[is_step], place[is_step], row[is_step], size[is_step]
