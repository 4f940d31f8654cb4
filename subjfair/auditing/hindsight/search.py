"""What a scan of all pairs would find in a long log, found by searching a tree of its rows."""

import sys
from collections.abc import Iterator
from itertools import chain

import numpy as np

from subjfair.auditing.hindsight.log import Log
from subjfair.auditing.hindsight.scan import Scan, record_before, rounding_noise, steepest
from subjfair.base.progress import track
from subjfair.base.types import FloatArray, IntArray
from subjfair.online.precedents.distances import MetricSpace
from subjfair.online.precedents.floor import ROUNDING, Allowance
from subjfair.online.precedents.tree import Tree

_LEAF = 512
_ROWS = 32_768  # that go down the tree together
_PAIRS = 50_000  # that are compared at once, to stay in the processor's cache


def search(
    log: Log, space: MetricSpace, allowance: Allowance, tolerance: float, signs: list[int]
) -> list[Scan]:
    """Return a scan for each sign. Only the rows that may be broken are given their floors."""
    sides = [_Side(log, sign, space, allowance, tolerance) for sign in signs]
    for side in sides:
        # A row that passes under a lower K passes under the stated one, and only a row that fails
        # under the stated K can call for a higher one. So few rows are searched twice.
        left = side.excuse(np.arange(len(log.values)), allowance.lipschitz)
        side.find_floors(left, side.suspect)
        side.excuse(np.flatnonzero(side.precedent >= 0), sys.float_info.max)
    # Whether a fair decision existed depends on the other side's limit too.
    broken = np.any([side.precedent >= 0 for side in sides], axis=0)
    for side in sides:
        side.find_floors(np.flatnonzero(broken & (side.precedent < 0)), side.floor)
    return [side.scan() for side in sides]


class _Side:
    """The floors of a log, or its ceilings negated."""

    def __init__(
        self, log: Log, sign: int, space: MetricSpace, allowance: Allowance, tolerance: float
    ) -> None:
        self._space = space
        self._allowance = allowance
        self._tolerance = tolerance
        self._codes = log.codes
        self._points = log.points[log.codes]
        self._values = sign * log.values
        self._noise = rounding_noise(self._values)
        self.suspect = self._values + tolerance + self._noise / 2  # No lower floor is broken.
        self.precedent = np.full(len(self._values), -1)
        self.floor = np.full(len(self._values), -np.inf)
        self._distance = np.zeros(len(self._values))
        self._smallest = 0.0

    def excuse(self, rows: IntArray, most: float) -> IntArray:
        """Raise the smallest K until `rows` pass. If it passes `most`, return those not done."""
        start = 0
        # The higher K is, the more is skipped, so it is learned first from short parts of the log.
        while start < len(rows) and self._smallest <= most:
            part = rows[start : 2 * start + _LEAF]
            tree = self._tree(part[-1] + 1, self._smallest, any_rate=True)
            waiting = np.ones(len(part), dtype=bool)
            for batch, _ in self._batches(part, tree):
                if self._smallest > 2 * tree.rate:  # Its boxes have the wrong shape by now.
                    tree = self._tree(part[-1] + 1, self._smallest, any_rate=True)
                if not self._excused(part[batch], tree, most):
                    return np.r_[part[waiting], rows[start + len(part) :]]
                waiting[batch] = False
            start += len(part)
        return rows[start:]

    def find_floors(self, rows: IntArray, levels: FloatArray) -> None:
        """Find the floor of each of `rows`, if that is at least its level."""
        if not rows.size:
            return
        tree = self._tree(rows[-1] + 1, self._allowance.lipschitz, any_rate=False)
        for batch, guesses in self._batches(rows, tree):
            these = rows[batch]
            reached = levels[rows[batch]]
            # A good guess raises the level, which lets the search skip most of the tree.
            leaves, firsts = np.unique(guesses, return_index=True)
            guessed = zip(leaves, np.split(np.arange(len(batch)), firsts[1:]), strict=True)
            searched = tree.reaching(self._points[these], these, reached, lambda: tree.rate)
            for leaf, asking in _in_pieces(chain(guessed, searched)):
                reached[asking] = self._compare(these[asking], reached[asking], tree, leaf)

    def scan(self) -> Scan:
        """Return the floors found, with the smallest K."""
        noise = self._noise + ROUNDING * np.abs(self._values[self.precedent])
        return Scan(self.precedent, self._distance, self.floor, noise, self._smallest)

    def _batches(self, rows: IntArray, tree: Tree) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield positions in `rows`, and their likeliest leaves. Those with one search alike."""
        guesses = tree.guess(self._points[rows], rows)
        order = guesses.argsort(kind="stable")
        starts = range(0, len(rows), _ROWS)
        for start in track(starts, f"Checking {len(rows):,} decisions", show=len(starts) > 1):
            batch = order[start : start + _ROWS]
            yield batch, guesses[batch]

    def _excused(self, rows: IntArray, tree: Tree, most: float) -> bool:
        """Raise the smallest K until `rows` pass, or give up once it passes `most`."""
        points = self._points[rows]
        got = self._values[rows] + self._tolerance
        searched = tree.reaching(points, rows, self.suspect[rows], lambda: self._smallest)
        for leaf, asking in _in_pieces(searched):
            distances = self._space.between(points[asking], tree.points[leaf])
            lags = rows[asking, None] - tree.ids[leaf]
            gaps = tree.values[leaf] - self._allowance.fade * lags - got[asking, None]
            gaps[lags <= 0] = -np.inf
            noise = self._noise[rows[asking], None]
            self._smallest = steepest(self._smallest, gaps, distances, noise)
            if self._smallest > most:
                return False
        return True

    def _compare(self, rows: IntArray, levels: FloatArray, tree: Tree, leaf: int) -> FloatArray:
        """Let a leaf raise the floors of some rows, and return their new levels."""
        distances = self._space.between(self._points[rows], tree.points[leaf])
        lags = rows[:, None] - tree.ids[leaf]
        floors = self._allowance.floors(tree.values[leaf], lags, distances)
        floors[lags <= 0] = -np.inf
        binding = np.arange(len(rows)), floors.argmax(axis=1)
        floor = floors[binding]
        precedent = tree.ids[leaf][binding[1]]
        earlier = precedent < self.precedent[rows]
        wins = (floor >= levels) & ((floor > self.floor[rows]) | earlier)
        won = rows[wins]
        self.floor[won] = floor[wins]
        self.precedent[won] = precedent[wins]
        self._distance[won] = distances[binding][wins]
        return np.maximum(levels, floor)

    def _tree(self, stop: int, rate: float, *, any_rate: bool) -> Tree:
        """Return a tree of the rows before `stop`, less those that an earlier row always beats."""
        fade = self._allowance.fade
        rows = np.arange(stop)
        heights = self._values[:stop] + fade * rows
        # Under a K of zero, all contexts are one.
        codes = self._codes[:stop] * bool(rate or any_rate)
        # A fade is rounded, so a row that is barely lower may yet bind.
        margin = ROUNDING * (np.abs(heights) + fade * len(self._values)) if fade else 0
        rows = rows[heights + margin > record_before(heights, codes)]
        held = self._points[rows], self._values[rows], rows
        return Tree(self._space.metric, *held, rate=rate, fade=fade, leaf=_LEAF)


def _in_pieces(leaves: Iterator[tuple[int, IntArray]]) -> Iterator[tuple[int, IntArray]]:
    step = max(_PAIRS // _LEAF, 1)
    for leaf, asking in leaves:
        for start in range(0, len(asking), step):
            yield leaf, asking[start : start + step]
