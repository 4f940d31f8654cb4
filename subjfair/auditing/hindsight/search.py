"""What a scan of all pairs would find in a long log, found by searching a tree of its rows."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from subjfair.auditing.hindsight.log import Log
from subjfair.auditing.hindsight.scan import (
    Scan,
    block_rows,
    record_before,
    rounding_noise,
    steepest,
)
from subjfair.base.progress import track, working
from subjfair.base.types import FloatArray, IntArray
from subjfair.online.precedents.distances import MetricSpace
from subjfair.online.precedents.floor import ROUNDING, Allowance
from subjfair.online.precedents.tree import Tree

_LEAF = 256
_ROWS = 32_768  # that go down the tree together
_PAIRS = 1_000_000  # too steep for the K so far, that are held at once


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
            searched = tree.reaching(self._points[these], these, reached, tree.rate)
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
        """Raise K through the log in the scan's own steps, on which its last digits depend."""
        count = len(self.values)
        step = span = block_rows(count)
        smallest, start, held, tree = 0.0, 0, 0, None
        while start < count and smallest < np.inf:
            stop = min(start + span, count)
            if tree is None or stop > held or smallest > 2 * tree.rate:
                held = max(held, stop)
                tree = self._tree(held, smallest, any_rate=True)
            found, size = [np.empty((3, 0))], 0
            for pairs in self._steeper(np.arange(start, stop), tree, smallest):
                found.append(pairs)
                size += pairs.shape[1]
                if size > _PAIRS and span > step:
                    span = max(span // (8 * step), 1) * step
                    break
            else:
                pairs = np.hstack(found)
                # Each round raises K by the first step that is still too steep.
                while pairs.size:
                    rows, gaps, distances = pairs[0].astype(int), pairs[1], pairs[2]
                    first, noise = rows // step == rows.min() // step, self.noise[rows]
                    smallest = steepest(smallest, gaps[first], distances[first], noise[first])
                    pairs = pairs[:, ~first & (gaps > smallest * distances + noise)]
                start, span = stop, 2 * span
        return smallest

    def _steeper(self, rows: IntArray, tree: Tree, rate: float) -> Iterator[FloatArray]:
        """Yield the later row, the gap and the distance of every pair that `rate` cannot excuse."""
        fade = self._allowance.fade
        if len(rows) > _ROWS:
            rows = rows[tree.likeliest(self._points[rows], rows).argsort(kind="stable")]
        for start in range(0, len(rows), _ROWS):
            these = rows[start : start + _ROWS]
            got, noise = self.values[these] + self._tolerance, self.noise[these]
            for leaf, asking in tree.reaching(self._points[these], these, got + noise / 2, rate):
                distances = self._space.between(self._points[these[asking]], tree.points[leaf])
                lags = these[asking, None] - tree.ids[leaf]
                faded = tree.values[leaf] - fade * lags if fade else tree.values[leaf]
                gaps = faded - got[asking, None]
                steeper = (gaps > rate * distances + noise[asking, None]) & (lags > 0)
                if steeper.any():
                    later = these[asking[steeper.nonzero()[0]]]
                    yield np.array([later, gaps[steeper], distances[steeper]])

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
