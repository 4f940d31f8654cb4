"""What a scan of all pairs would find in a long log, found by searching a tree of its rows."""

from itertools import chain

import numpy as np

from subjfair.auditing.hindsight.log import Log
from subjfair.auditing.hindsight.scan import Scan, record_before, rounding_noise, steepest
from subjfair.base.progress import track, working
from subjfair.base.types import FloatArray, IntArray
from subjfair.online.precedents.distances import MetricSpace
from subjfair.online.precedents.floor import ROUNDING, Allowance
from subjfair.online.precedents.tree import Tree

_LEAF = 256
_ROWS = 32_768  # that go down the tree together


def search(
    log: Log, space: MetricSpace, allowance: Allowance, tolerance: float, signs: list[int]
) -> list[Scan]:
    """Return a scan for each sign. Only the rows that may be broken are given their floors."""
    sides = [_Side(log, sign, space, allowance, tolerance) for sign in signs]
    for side in sides:
        side.find_floors(np.arange(len(log.values)), side.values + tolerance + side.noise / 2)
    # Whether a fair decision existed depends on the other side's limit too.
    broken = np.any([side.precedent >= 0 for side in sides], axis=0)
    for side in sides:
        side.find_floors(np.flatnonzero(broken & (side.precedent < 0)), side.floor.copy())
    with working("Finding the smallest K"):
        return [side.scan() for side in sides]


class _Side:
    """The floors of a log, or its ceilings negated."""

    def __init__(
        self, log: Log, sign: int, space: MetricSpace, allowance: Allowance, tolerance: float
    ) -> None:
        self._space, self._allowance, self._tolerance = space, allowance, tolerance
        self._codes, self._points = log.codes, log.points[log.codes]
        self.values = sign * log.values
        self.noise = rounding_noise(self.values)
        self.precedent = np.full(len(self.values), -1)
        self.floor = np.full(len(self.values), -np.inf)
        self._distance = np.zeros(len(self.values))

    def find_floors(self, rows: IntArray, levels: FloatArray) -> None:
        """Find the floor of each of `rows`, if that is at least its level."""
        if not rows.size:
            return
        tree = self._tree(len(self.values), self._allowance.lipschitz, any_rate=False)
        guesses = tree.likeliest(self._points[rows], rows)
        # Rows with one guess search alike, and a good guess lets them skip most of the tree.
        order = guesses.argsort(kind="stable")
        starts = range(0, len(rows), _ROWS)
        for start in track(starts, "Checking precedents", show=len(starts) > 1):
            part = order[start : start + _ROWS]
            these, reached = rows[part], levels[rows[part]]
            leaves, firsts = np.unique(guesses[part], return_index=True)
            guessed = zip(leaves, np.split(np.arange(len(part)), firsts[1:]), strict=True)
            searched = tree.reaching(self._points[these], these, reached, lambda: tree.rate)
            for leaf, asking in chain(guessed, searched):
                reached[asking] = self._compare(these[asking], reached[asking], tree, leaf)

    def scan(self) -> Scan:
        """Return the floors found, with the smallest K."""
        noise = self.noise + ROUNDING * np.abs(self.values[self.precedent])
        return Scan(self.precedent, self._distance, self.floor, noise, self._smallest())

    def _compare(self, rows: IntArray, levels: FloatArray, tree: Tree, leaf: int) -> FloatArray:
        """Let a leaf raise the floors of some rows, and return their new levels."""
        distances = self._space.between(self._points[rows], tree.points[leaf])
        lags = rows[:, None] - tree.ids[leaf]
        floors = self._allowance.floors(tree.values[leaf], lags, distances)
        floors[lags <= 0] = -np.inf
        binding = np.arange(len(rows)), floors.argmax(axis=1)
        floor, precedent = floors[binding], tree.ids[leaf][binding[1]]
        earlier = precedent < self.precedent[rows]
        wins = (floor >= levels) & ((floor > self.floor[rows]) | earlier)
        won = rows[wins]
        self.floor[won], self.precedent[won] = floor[wins], precedent[wins]
        self._distance[won] = distances[binding][wins]
        return np.maximum(levels, floor)

    def _smallest(self) -> float:
        """Raise K through ever longer parts of the log. The higher it is, the more is skipped."""
        smallest, start = 0.0, 0
        while start < len(self.values):
            rows = np.arange(start, min(2 * start + _LEAF, len(self.values)))
            start, tree = start + len(rows), None
            while rows.size:
                if tree is None or smallest > 2 * tree.rate:
                    tree = self._tree(start, smallest, any_rate=True)
                    rows = rows[tree.likeliest(self._points[rows], rows).argsort(kind="stable")]
                smallest, rows = self._excusing(rows[:_ROWS], tree, smallest), rows[_ROWS:]
                if smallest == np.inf:
                    return smallest
        return smallest

    def _excusing(self, rows: IntArray, tree: Tree, smallest: float) -> float:
        """Raise a K until it excuses these rows."""
        got, noise = self.values[rows] + self._tolerance, self.noise[rows]
        points = self._points[rows]
        for leaf, asking in tree.reaching(points, rows, got + noise / 2, lambda: smallest):
            distances = self._space.between(points[asking], tree.points[leaf])
            lags = rows[asking, None] - tree.ids[leaf]
            gaps = tree.values[leaf] - self._allowance.fade * lags - got[asking, None]
            gaps[lags <= 0] = -np.inf
            smallest = steepest(smallest, gaps, distances, noise[asking, None])
            if smallest == np.inf:
                break
        return smallest

    def _tree(self, stop: int, rate: float, *, any_rate: bool) -> Tree:
        """Return a tree of the rows before `stop`, less those that an earlier row always beats."""
        fade, rows = self._allowance.fade, np.arange(stop)
        heights = self.values[:stop] + fade * rows
        # Under a K of zero, all contexts are one.
        codes = self._codes[:stop] * bool(rate or any_rate)
        # A fade is rounded, so a row that is barely lower may yet bind.
        margin = ROUNDING * (np.abs(heights) + fade * len(self.values)) if fade else 0
        rows = rows[heights + margin > record_before(heights, codes)]
        held = self._points[rows], self.values[rows], rows
        return Tree(self._space, *held, rate=rate, fade=fade, leaf=_LEAF)
