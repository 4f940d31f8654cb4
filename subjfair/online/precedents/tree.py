"""Decisions sorted into nested boxes, so that those too far, low or old to bind are skipped.

The bounds are rounded upwards, and one that overflows to NaN skips nothing. So no precedent that
binds, or that ties with one, is skipped. Bounds take ``points[feature, point]``, which is quicker.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from subjfair.base.types import BoolArray, FloatArray, IntArray

_FAN = 32  # A search for one point bounds groups of this many leaves, and then the leaves.
_BEAM = 24  # groups, and then leaves, that it tries first
_HEIGHT = 2  # A box's height loosens its bound in full, and each of its sides only in part.
_quiet = np.errstate(over="ignore", invalid="ignore")


class Tree:
    """A balanced binary tree over feature vectors. Node i has the children 2i and 2i + 1.

    `rate` is the K for which the boxes are shaped. A search is exact under any other.
    """

    @_quiet
    def __init__(
        self,
        metric: str,
        points: FloatArray,
        values: FloatArray,
        ids: IntArray,
        *,
        rate: float,
        fade: float,
        leaf: int,
    ) -> None:
        self.rate = rate
        self._metric = metric
        self._slack = 2 * (points.shape[1] + 8) * np.finfo(float).eps
        self._fade = fade * (1 - self._slack)
        # All precedents fade alike, so a later one is simply a higher one.
        heights = values + fade * ids + self._slack * (np.abs(values) + fade * ids)
        self.rows = _partition(np.column_stack([rate * points, _HEIGHT * heights]), leaf)
        self.points, self.values, self.ids, self._heights = (
            part.take(self.rows, 0) for part in (points, values, ids, heights)
        )
        self._low, self._high = (_upwards(end, self.points) for end in (np.minimum, np.maximum))
        self._top = _upwards(np.maximum, self._heights)
        self._earliest = _upwards(np.minimum, self.ids)

    @_quiet
    def highest(
        self,
        point: FloatArray,
        now: int,
        best: float,
        floors: Callable[[FloatArray, FloatArray, IntArray], FloatArray],
    ) -> IntArray:
        """Return the rows that set a point's floor, if that is at least `best`."""
        groups, members = self._groups
        column = point[:, None]
        outer = self._by_box(groups, column, self.rate)
        fan = members[2].shape[1]
        # The likeliest few raise `best`, and then all that can still reach it are tried.
        for most in (_BEAM, len(self.rows)):
            needed = best + self._fade * now
            chosen = _likeliest(outer, needed, most)
            if not chosen.size:
                return chosen
            inner = self._by_box([part.take(chosen, 0) for part in members], column, self.rate)
            group, member = np.divmod(_likeliest(inner.ravel(), needed, most), fan)
            leaves = fan * chosen[group] + member
            points, values, ids = (p.take(leaves, 0) for p in (self.points, self.values, self.ids))
            each = floors(points.reshape(-1, len(point)), values.ravel(), ids.ravel())
            best = each.max(initial=best)
        return self.rows.take(leaves, 0).ravel()[each == best]

    def reaching(
        self, points: FloatArray, times: IntArray, levels: FloatArray, rate: Callable[[], float]
    ) -> Iterator[tuple[int, IntArray]]:
        """Yield each leaf, with the points at which it may set a floor of at least `levels`.

        The caller may raise `levels` or K meanwhile, and less is then searched.
        """
        count = len(self.rows)
        points = points.T.copy()
        waiting = [(1, np.arange(len(times)))]
        while waiting:
            node, asking = waiting.pop()
            asking = asking[times[asking] > self._earliest[node]]
            tests = [self._box_reaches, self._plane_reaches]
            if node >= count and self._metric == "euclidean":
                tests.append(self._cone_reaches)
            for reaches in tests:
                if asking.size:
                    needed = levels[asking] + self._fade * times[asking]
                    asking = asking[reaches(node, points.take(asking, 1), needed, rate())]
            if not asking.size:
                continue
            if node >= count:
                yield node - count, asking
            else:
                children = sorted([2 * node, 2 * node + 1], key=self._top.item)
                waiting += [(child, asking) for child in children]

    @_quiet
    def guess(self, points: FloatArray, times: IntArray) -> IntArray:
        """Guess for each point the leaf that binds it, by always taking the higher bound."""
        nodes = np.ones(len(points), dtype=int)

        def bound(nodes: IntArray) -> FloatArray:
            box = self._low.take(nodes, 0).T, self._high.take(nodes, 0).T, self._top[nodes]
            bounds = self._by_box(box, points.T, self.rate)
            return np.where(times > self._earliest[nodes], bounds, -np.inf)

        while nodes[0] < len(self.rows):
            nodes = 2 * nodes + (bound(2 * nodes + 1) > bound(2 * nodes))
        return nodes - len(self.rows)

    def _by_box(self, box: Sequence[FloatArray], points: FloatArray, rate: float) -> FloatArray:
        """Bound the height that a box demands by its highest, as if at its nearest point."""
        low, high, top = box
        gaps = np.maximum(low, points)
        np.minimum(gaps, high, out=gaps)
        gaps -= points
        return top - rate * (1 - self._slack) * self._length(gaps)

    @_quiet
    def _box_reaches(
        self, node: int, points: FloatArray, heights: FloatArray, rate: float
    ) -> BoolArray:
        box = self._low[node, :, None], self._high[node, :, None], self._top[node]
        return ~(self._by_box(box, points, rate) < heights)

    @_quiet
    def _plane_reaches(
        self, node: int, points: FloatArray, heights: FloatArray, rate: float
    ) -> BoolArray:
        """Bound a node's floor by a plane over its decisions and a tangent under the distance.

        Where decisions rise as steeply as K allows, no box uphill could be skipped without this.
        """
        centre, half, slope, top = (part[node] for part in self._planes)
        away = centre[:, None] - points
        length = self._length(away)
        if self._metric == "euclidean":
            tangent = away / np.maximum(length, 1e-150)
        else:
            tangent = np.sign(away)
            if self._metric == "chebyshev":
                tangent *= np.arange(len(half))[:, None] == np.abs(away).argmax(axis=0)
        tilt = half @ np.abs(slope[:, None] - rate * tangent)
        rounding = self._slack * rate * (length + half.sum())
        return ~(top + tilt + rounding - rate * length < heights)

    @_quiet
    def _cone_reaches(
        self, node: int, points: FloatArray, heights: FloatArray, rate: float
    ) -> BoolArray:
        """Look for gap² ≥ (K d)² in a leaf. For all pairs, that is one product of matrices."""
        leaf = node - len(self.rows)
        rate = rate * (1 - self._slack)

        def squared(places: FloatArray, heights: FloatArray) -> list[FloatArray]:
            places = rate * (places - self._low[node, :, None])
            heights = heights - self._top[node]
            across = np.einsum("fp,fp->p", places, places)
            up = heights**2
            return [places, heights, up - across + 4 * self._slack * (up + across) + 1e-300]

        places, own_heights, squares = squared(self.points[leaf].T, self._heights[leaf])
        held = np.vstack([2 * places, -2 * own_heights, squares]).T
        places, heights, squares = squared(points, heights)
        asked = np.vstack([places, heights, np.ones_like(heights)])
        step = 128
        most = [(held @ asked[:, at : at + step]).max(0) for at in range(0, len(heights), step)]
        return ~(np.concatenate(most) + squares < 0)

    @cached_property
    def _groups(self) -> list[list[FloatArray]]:
        """Return the boxes of groups of leaves, and those of the leaves in each group."""
        count = len(self.rows)
        groups = max(count // _FAN, 1)
        boxes = self._low, self._high, self._top
        outer = [part[groups : 2 * groups].T.copy() for part in boxes]
        inner = (part[count:].reshape(groups, -1, *part.shape[1:]) for part in boxes)
        return [outer, [part.swapaxes(1, -1).copy() for part in inner]]

    @cached_property
    def _planes(self) -> list[FloatArray]:
        """Fit each node's heights by least squares, and lift the plane until none is above it."""
        centres = (self._low + self._high) / 2
        halves = np.maximum(self._high - centres, centres - self._low)
        slopes = np.zeros_like(centres)
        tops = np.zeros_like(self._top)
        width = centres.shape[1]
        for count in 2 ** np.arange(len(self.rows).bit_length()):
            level = slice(count, 2 * count)
            offsets = self.points.reshape(count, -1, width) - centres[level, None]
            heights = self._heights.reshape(count, -1, 1)
            step = max(1, heights.shape[1] // 256)
            x, y = (a[:, ::step] - a[:, ::step].mean(1, keepdims=True) for a in (offsets, heights))
            moments = np.nan_to_num(x.mT @ x, posinf=0, neginf=0)  # Any slope gives a true bound.
            slope = np.linalg.pinv(moments, hermitian=True) @ (x.mT @ y)
            slopes[level] = slope[..., 0]
            tops[level] = (heights - offsets @ slope).max(axis=(1, 2))
        return [centres, halves, slopes, tops + self._slack * (np.abs(slopes) * halves).sum(axis=1)]

    def _length(self, gaps: FloatArray) -> FloatArray:
        if self._metric == "euclidean":
            return np.sqrt(np.einsum("...fp,...fp->...p", gaps, gaps))
        return (np.add if self._metric == "cityblock" else np.maximum).reduce(np.abs(gaps), -2)


def _likeliest(bounds: FloatArray, needed: float, most: int) -> IntArray:
    """Return where the bounds reach what is needed, or the highest `most` of those."""
    places = (~(bounds < needed)).nonzero()[0]
    return places if len(places) <= most else places[bounds[places].argpartition(-most)[-most:]]


def _partition(table: FloatArray, leaf: int) -> IntArray:
    """Return ``rows[leaf, place]``, by halving along the widest column. Repeats fill the leaves."""
    total, width = table.shape
    count = 1 << ((total - 1) // leaf).bit_length()
    rows = np.resize(np.arange(total), (1, count * -(-total // count)))
    entries = table.ravel()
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
