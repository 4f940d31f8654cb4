"""Decisions sorted into nested boxes, so that those too far, low or old to bind are skipped.

The bounds are rounded upwards, so no precedent that binds, or that ties with one, is skipped.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.online.precedents.distances import MetricSpace

_FAN = 16  # A search for one point goes down four levels at a time, to make few calls.
_HEIGHT = 3  # A box's height loosens its bound in full, and each of its sides only in part.


class Tree:
    """A balanced binary tree over feature vectors. Node i has the children 2i and 2i + 1.

    `rate` is the K for which the boxes are shaped. A search is exact under any other.
    """

    def __init__(
        self,
        space: MetricSpace,
        points: FloatArray,
        values: FloatArray,
        ids: IntArray,
        *,
        rate: float,
        fade: float,
        leaf: int,
    ) -> None:
        self.rate, self._space = rate, space
        self._slack = 2 * (points.shape[1] + 8) * np.finfo(float).eps
        self._fade = fade * (1 - self._slack)
        # All precedents fade alike, so a later one is simply a higher one.
        heights = values + fade * ids + self._slack * (np.abs(values) + fade * ids)
        self.rows = _partition(np.column_stack([rate * points, _HEIGHT * heights]), leaf)
        self.points, self.values, self.ids = points[self.rows], values[self.rows], ids[self.rows]
        self._heights = heights[self.rows]
        self._low, self._high = _upwards(np.minimum, self.points), _upwards(np.maximum, self.points)
        self._top = _upwards(np.maximum, self._heights)
        self._earliest = _upwards(np.minimum, self.ids)

    def highest(
        self,
        point: FloatArray,
        now: int,
        best: float,
        floors: Callable[[FloatArray, FloatArray, IntArray], FloatArray],
    ) -> IntArray:
        """Return some rows, among them all that set a point's floor if that is at least `best`."""
        count, found = len(self.rows), [np.empty(0, dtype=int)]

        def leaves_under(parents: IntArray, fan: int) -> Iterator[IntArray]:
            """Yield the most promising first, in growing batches, since `best` rises meanwhile."""
            nodes, batch = (fan * parents[:, None] + np.arange(fan)).ravel(), _FAN
            bounds = self._by_box(parents, np.tile(point, fan), now, self.rate, fan)
            while (left := (bounds >= best).nonzero()[0]).size:
                if len(left) > batch:
                    left = left[bounds[left].argpartition(-batch)[-batch:]]
                yield from [nodes[left]] if nodes[0] >= count else leaves_under(nodes[left], _FAN)
                bounds[left], batch = np.nan, 32 * batch

        fan = count
        while fan > 512:
            fan //= _FAN
        for nodes in leaves_under(np.ones(1, dtype=int), fan):
            leaves = nodes - count
            points, values, ids = (p.take(leaves, 0) for p in (self.points, self.values, self.ids))
            each = floors(points.reshape(-1, len(point)), values.ravel(), ids.ravel())
            if (most := each.max()) >= best:
                best = most
                found.append(self.rows[leaves].ravel()[each == most])
        return np.concatenate(found)

    def reaching(
        self, points: FloatArray, times: IntArray, levels: FloatArray, rate: Callable[[], float]
    ) -> Iterator[tuple[int, IntArray]]:
        """Yield each leaf, with the points at which it may set a floor of at least `levels`.

        The caller may raise `levels` or K meanwhile, and less is then searched.
        """
        count = len(self.rows)
        waiting = [(1, np.arange(len(points)))]
        while waiting:
            node, asking = waiting.pop()
            asking = asking[times[asking] > self._earliest[node]]
            for bound in (self._by_box, self._by_plane):
                if asking.size:
                    bounds = bound(np.array([node]), points.take(asking, 0), times[asking], rate())
                    asking = asking[~(bounds < levels[asking])]
            if asking.size and node >= count and self._space.metric == "euclidean":
                asked = points.take(asking, 0), times[asking], levels[asking]
                asking = asking[self._in_cones(node, *asked, rate())]
            if not asking.size:
                continue
            if node >= count:
                yield node - count, asking
            else:
                children = sorted([2 * node, 2 * node + 1], key=self._top.item)
                waiting += [(child, asking) for child in children]

    def likeliest(self, points: FloatArray, times: IntArray) -> IntArray:
        """Guess for each point the leaf that binds it, by always taking the higher bound."""
        nodes = np.ones(len(points), dtype=int)
        while nodes[0] < len(self.rows):
            left, right = (
                np.where(
                    times > self._earliest[child],
                    self._by_box(child, points, times, self.rate),
                    -np.inf,
                )
                for child in (2 * nodes, 2 * nodes + 1)
            )
            nodes = 2 * nodes + (right > left)
        return nodes - len(self.rows)

    def _by_box(
        self, nodes: IntArray, points: FloatArray, now: int | IntArray, rate: float, fan: int = 1
    ) -> FloatArray:
        """Bound a node's floor by its highest decision, as if that stood at its nearest point.

        With a `fan`, bound that many descendants of each node, which lie side by side.
        """
        low, high, top = (
            part.reshape(len(part) // fan, -1).take(nodes, 0)
            for part in (self._low, self._high, self._top)
        )
        gaps = np.maximum(low, points)
        np.minimum(gaps, high, out=gaps)
        gaps -= points
        return top.ravel() - rate * (1 - self._slack) * self._length(gaps) - self._fade * now

    def _by_plane(
        self, nodes: IntArray, points: FloatArray, now: IntArray, rate: float
    ) -> FloatArray:
        """Bound a node's floor by a plane over its decisions and a tangent under the distance.

        Where decisions rise as steeply as K allows, no box uphill could be skipped without this.
        """
        centre, half, slope, top = (part[nodes] for part in self._planes)
        away = centre - points
        length = self._length(away)
        if self._space.metric == "euclidean":
            tangent = away / np.maximum(length, 1e-150)[:, None]
        else:
            tangent = np.sign(away)
            if self._space.metric == "chebyshev":
                tangent *= np.arange(half.size) == np.abs(away).argmax(axis=1, keepdims=True)
        tilt = np.abs(slope - rate * tangent) @ half[0]
        rounding = self._slack * rate * (length + half.sum())
        return top + tilt + rounding - rate * length - self._fade * now

    @np.errstate(all="ignore")  # What is not a number is not skipped.
    def _in_cones(
        self, node: int, points: FloatArray, now: IntArray, levels: FloatArray, rate: float
    ) -> BoolArray:
        """Say at which points a leaf may reach the level, under the Euclidean distance.

        That needs gap² ≥ (K d)², and for all pairs the difference is one product of matrices.
        """
        leaf, rate = node - len(self.rows), rate * (1 - self._slack)

        def squared(places: FloatArray, heights: FloatArray) -> list[FloatArray]:
            places, heights = rate * (places - self._low[node]), heights - self._top[node]
            across, up = np.einsum("ij,ij->i", places, places), heights**2
            return [places, heights, up - across + 4 * self._slack * (up + across) + 1e-300]

        places, heights, theirs = squared(self.points[leaf], self._heights[leaf])
        held = np.column_stack([2 * places, -2 * heights, theirs])
        places, heights, own = squared(points, levels + self._fade * now)
        asked, step = np.column_stack([places, heights, np.ones_like(own)]), 256
        most = [(held @ asked[at : at + step].T).max(axis=0) for at in range(0, len(own), step)]
        return ~(np.concatenate(most) + own < 0)

    @cached_property
    def _planes(self) -> list[FloatArray]:
        """Fit each node's heights by least squares, and lift the plane until none is above it."""
        centres = (self._low + self._high) / 2
        halves = np.maximum(self._high - centres, centres - self._low)
        slopes, tops = np.zeros_like(centres), np.zeros_like(self._top)
        width = centres.shape[1]
        for count in 2 ** np.arange(len(self.rows).bit_length()):
            level = slice(count, 2 * count)
            offsets = self.points.reshape(count, -1, width) - centres[level, None]
            heights = self._heights.reshape(count, -1, 1)
            step = max(1, heights.shape[1] // 256)
            x, y = (a[:, ::step] - a[:, ::step].mean(1, keepdims=True) for a in (offsets, heights))
            slope = np.linalg.pinv(x.mT @ x, hermitian=True) @ (x.mT @ y)
            slopes[level] = slope[..., 0]
            tops[level] = (heights - offsets @ slope).max(axis=(1, 2))
        return [centres, halves, slopes, tops + self._slack * (np.abs(slopes) * halves).sum(axis=1)]

    def _length(self, gaps: FloatArray) -> FloatArray:
        origin = np.zeros_like(self._low[:1])
        return self._space.between(origin, gaps.reshape(-1, origin.size))[0]


def _partition(table: FloatArray, leaf: int) -> IntArray:
    """Return ``rows[leaf, place]``, by halving along the widest column. Repeats fill the leaves."""
    total, width = table.shape
    count = 1 << ((total - 1) // leaf).bit_length()
    rows, entries = np.resize(np.arange(total), (1, count * -(-total // count))), table.ravel()
    while len(rows) < count:
        sample = rows[:, :: max(1, rows.shape[1] // 32)]
        widest = table.take(sample.T, 0).var(axis=0).argmax(axis=1, keepdims=True)
        order = entries.take(rows * width + widest).argpartition(rows.shape[1] // 2)
        rows = np.take_along_axis(rows, order, 1).reshape(2 * len(rows), -1)
    return np.sort(rows)


def _upwards(extreme: np.ufunc, entries: FloatArray | IntArray) -> FloatArray:
    """Reduce ``entries[leaf, place, ...]`` to ``[node, ...]``. Node 0 is a filler."""
    levels = [extreme.reduce(entries, axis=1)]
    while len(levels[0]) > 1:
        levels.insert(0, extreme(levels[0][::2], levels[0][1::2]))
    return np.concatenate([levels[0], *levels])
