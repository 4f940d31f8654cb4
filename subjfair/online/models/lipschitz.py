"""The best K-Lipschitz rule: maximise Σ_c u_c(x_c) subject to |x_a − x_b| ≤ slack[a, b].

Linear and concave utilities are linear programs. Any others are solved over a whole grid at
once, as a minimum cut, which cannot stop at a local optimum. Arrays only.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from subjfair.base.errors import SolverError
from subjfair.base.types import FloatArray

# Takes decisions[context, point] to each context's share of the expected utility there.
ExpectedUtility: TypeAlias = Callable[[FloatArray], FloatArray]

_MAX_EDGES = 2_000_000
_CAPACITY = 2**29  # SciPy's flows are 32-bit integers, and an edge may be there in both directions.
_SEGMENTS = 16
_PRECISION = 1e-7
# Decisions can rise later but never fall, so a tie goes to the lower one.
_TILT = 1e-9


class Solution(NamedTuple):
    """A rule, the shape that the utility was found to have, and the most that it can be short."""

    rule: FloatArray
    shape: str
    accuracy: float


def tighten(rule: FloatArray, slack: FloatArray) -> FloatArray:
    """Raise decisions until the rule is Lipschitz in floating point, with no tolerance."""
    while True:
        floor = (rule - slack).max(axis=1)
        # x ≥ y − s and y − x ≤ s round differently, and a reader may check either.
        short = (rule - floor[:, None] > slack).any(axis=1)
        raised = np.where(short, np.nextafter(floor, np.inf), floor)
        if (raised == rule).all():
            return rule
        rule = raised


class LipschitzSolver:
    """Finds best rules under one table of ``slack[a, b] = K d(a, b)``."""

    def __init__(self, slack: FloatArray) -> None:
        self.slack = slack
        self._binding = (slack < 1) & ~np.eye(len(slack), dtype=bool)
        needed = self._binding.copy()
        for legs in np.where(slack > _PRECISION, slack, np.inf):
            needed &= legs[:, None] + legs > slack * (1 + 1e-12)
        self._essential = np.nonzero(needed)  # pairs whose limit two shorter ones do not imply

    def solve(
        self, utility: ExpectedUtility, floor: float, steps: int, *, polish: bool = True
    ) -> Solution:
        """Search [floor, 1] in `steps` steps, and then between them if `polish` is set."""
        if floor == 1:
            return Solution(np.ones(len(self.slack)), "linear", 0.0)
        points = self._grid(floor, steps)
        values = utility(points)
        shape = _shape(values)
        if shape == "linear":
            rises = values[:, ::steps] - values[:, :1]
            rises[np.abs(rises) <= _noise(values)] = 0
            return Solution(self._along_segments(points[:, ::steps], rises), shape, 0.0)

        steepest = np.abs(np.diff(values)).max(axis=1).sum() * steps / (1 - floor)
        if shape == "concave":
            rule = self._along_segments(points, values)
            error = _PRECISION if polish else (1 - floor) / steps
        else:
            affordable = _MAX_EDGES // max(self._binding.sum(), 1)
            if steps > affordable:
                steps = affordable
                points = self._grid(floor, affordable)
                values = utility(points)
            rule = self._cut(points[0], values)
            # One step is lost in rounding the optimum to the grid, and one in tightening.
            error = 2 * (1 - floor) / steps
        if polish:
            rule = self._polish(utility, rule, floor, 2 * (1 - floor) / steps)
        return Solution(rule, shape, float(steepest * error))

    def _grid(self, floor: float, steps: int) -> FloatArray:
        return np.tile(np.linspace(floor, 1, steps + 1), (len(self.slack), 1))

    def _along_segments(self, points: FloatArray, values: FloatArray) -> FloatArray:
        """Maximise a concave, piecewise linear utility through the points."""
        from scipy.optimize import linprog

        count = points.shape[0]
        segments = points.shape[1] - 1
        start = points[:, 0]
        lengths = np.diff(points)
        slopes = np.divide(np.diff(values), lengths, out=np.zeros_like(lengths), where=lengths > 0)
        # Variables are in units of the window, so that tolerances shrink with it: first each
        # decision's height above its start, then how much of each segment is climbed.
        unit = lengths.sum(axis=1).max()
        costs = _TILT - slopes.ravel() / (np.abs(slopes).max() or 1)
        size = count + costs.size
        owner = np.r_[np.arange(count), np.repeat(np.arange(count), segments)]
        signs = np.r_[np.ones(count), -np.ones(costs.size)]
        a, b = self._essential
        can_bind = points[a, -1] - start[b] > self.slack[a, b]
        a = a[can_bind]
        b = b[can_bind]
        entries = (np.tile(np.arange(len(a)), 2), np.r_[a, b])
        solve = partial(
            linprog,
            np.r_[np.zeros(count), costs],
            A_ub=sparse.coo_array((np.repeat([1.0, -1.0], len(a)), entries), shape=(len(a), size)),
            b_ub=(self.slack[a, b] - (start[a] - start[b])) / unit,
            A_eq=sparse.coo_array((signs, (owner, np.arange(size)))),
            b_eq=np.zeros(count),
            bounds=np.c_[np.zeros(size), np.r_[np.full(count, np.inf), lengths.ravel() / unit]],
            method="highs-ds",
        )
        # Presolving is slower, but mends the rare program on which the simplex method stalls.
        for presolve in (False, True):
            result = solve(options={"dual_feasibility_tolerance": 1e-10, "presolve": presolve})
            if result.success:
                break
        else:
            raise SolverError(f"The best Lipschitz rule was not found: {result.message}")
        rule = np.clip(start + unit * result.x[:count], start, points[:, -1])
        return tighten(rule, self.slack)

    def _polish(
        self, utility: ExpectedUtility, rule: FloatArray, floor: float, radius: float
    ) -> FloatArray:
        """Climb within a shrinking window. This ends at the optimum if the utility is concave."""
        offsets = np.linspace(-1, 1, _SEGMENTS + 1)
        best = utility(rule[:, None]).sum()
        while radius > _PRECISION:
            points = np.clip(rule[:, None] + radius * offsets, floor, 1)
            candidate = self._along_segments(points, utility(points))
            value = utility(candidate[:, None]).sum()
            at_edge = np.abs(candidate - rule).max() > 0.99 * radius
            radius *= 2 if at_edge and value > best else 1 / 4
            if value > best:
                rule = candidate
                best = value
        return rule

    def _cut(self, levels: FloatArray, values: FloatArray) -> FloatArray:
        """Maximise any utility over a grid, with each slack rounded up to whole steps.

        Node (c, k) says that x_c is above level k, and is worth the gain of that step. It implies
        the node below it, and the nodes of other contexts that the slack then forces. The best
        set closed under implication is the source side of a minimum cut.
        """
        from scipy.sparse.csgraph import breadth_first_order, maximum_flow

        count = len(values)
        steps = len(levels) - 1
        scale = (_CAPACITY - values.size) / np.abs(np.diff(values)).sum()
        gains = np.diff(np.round((values - values[:, :1]) * scale)).ravel()
        nodes = np.arange(gains.size)
        source = gains.size
        sink = gains.size + 1

        a, b = np.nonzero(self._binding | np.eye(count, dtype=bool))
        drop = np.where(a == b, 1, np.ceil(self.slack[a, b] / (levels[1] - levels[0]) - 1e-9))
        pair, k = np.nonzero(np.arange(steps) >= drop[:, None])
        tails = np.r_[a[pair] * steps + k, np.where(gains > 0, source, nodes)]
        heads = np.r_[b[pair] * steps + k - drop[pair], np.where(gains > 0, nodes, sink)]
        capacities = np.r_[np.full(len(pair), _CAPACITY), np.abs(gains)].astype(np.int32)
        edges = (tails.astype(np.int32), heads.astype(np.int32))
        graph = sparse.csr_array((capacities, edges), shape=(sink + 1, sink + 1))

        spare = graph - maximum_flow(graph, source, sink).flow > 0
        taken = breadth_first_order(spare, source, return_predecessors=False)[1:]
        return tighten(levels[np.bincount(taken // steps, minlength=count)], self.slack)


def _noise(values: FloatArray) -> float:
    """Return the largest difference between values that may be only rounding."""
    return 1e-13 * float(np.abs(values).max())


def _shape(values: FloatArray) -> str:
    """Classify ``values[context, point]`` on an even grid, allowing for rounding."""
    noise = _noise(values)
    chords = np.linspace(values[:, 0], values[:, -1], values.shape[1], axis=1)
    if np.abs(values - chords).max() <= noise:
        return "linear"
    return "concave" if np.diff(values, n=2).max() <= noise else "other"
