"""The floor that earlier decisions set for the next one."""

import math
from array import array
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from subjfair.base.checks import refusal
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray
from subjfair.online.precedents.distances import ContextSpace, MetricSpace
from subjfair.online.precedents.tree import Tree

Lipschitz: TypeAlias = float | Callable[[int], float]

CRITERIA = ("hindsight", "across_time")
# Decisions that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-12

_SCANNED = 40_000  # Up to this many precedents, a scan is as quick as a tree.
_LEAF = 16


def check_lipschitz(value: Any) -> float:
    """Return a constant K."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"lipschitz must be a finite number of at least 0, not {value!r}.")
    return float(value)


def check_fade(value: Any) -> float:
    """Return the rate at which precedents fade."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise refusal("fade", f"must be a finite number of at least 0, not {value!r}.")
    return float(value) + 0.0


def fading(fade: float) -> str:
    """Return the clause that tells a faded promise from the full one."""
    weaker = f", under the weaker promise that lets precedents fade by {fade:.12g} a decision"
    return weaker if fade else ""


def check_direction(higher_is_better: Any) -> int:
    """Return the sign that puts decisions on a scale where higher is better."""
    if not isinstance(higher_is_better, bool | np.bool_):
        raise InputError(f"higher_is_better must be True or False, not {higher_is_better!r}.")
    return 1 if higher_is_better else -1


class Allowance:
    """K(s) d + fade s: how far a decision may fall below one s decisions earlier and d away."""

    def __init__(self, lipschitz: Lipschitz, fade: float = 0.0) -> None:
        self.fade = check_fade(fade)
        self.varies = callable(lipschitz)
        self.lipschitz: Any = lipschitz if self.varies else check_lipschitz(lipschitz)
        self._rates = np.zeros(1)  # by lag, with a filler for lag zero

    def rates(self, lags: IntArray) -> FloatArray:
        """Return K(s) for each lag s, where K is a function."""
        fresh = [self._rate(lag) for lag in range(len(self._rates), lags.max(initial=0) + 1)]
        if fresh:
            self._rates = np.r_[self._rates, fresh]
        return self._rates[lags]

    def floors(self, values: FloatArray, lags: IntArray, distances: FloatArray) -> FloatArray:
        """Return the floor that each precedent sets, rounded just as the promise is written.

        A precedent at distance zero binds even if K(s) is infinite.
        """
        rates = np.where(distances > 0, self.rates(lags), 0) if self.varies else self.lipschitz
        floors = values - rates * distances
        if self.fade:
            floors -= self.fade * lags
        return floors

    def outlasts(self, later: float, earlier: float, lag: int) -> bool:
        """Say whether a decision will always bind more than an earlier one in its context."""
        if not self.fade:
            return later > earlier
        # One that was lifted to the earlier one's floor ties with it but for rounding, and either
        # may round higher later. The margin is enough until K d is a million times the decision
        # and 10¹² times the fade.
        margin = 1e-9 * abs(earlier) + 1e-3 * self.fade
        return later >= earlier or later > earlier - self.fade * lag + margin

    def _rate(self, lag: int) -> float:
        rate = self.lipschitz(lag)
        if not isinstance(rate, Real) or not float(rate) >= 0:
            raise InputError(f"lipschitz({lag}) must be a number of at least 0, not {rate!r}.")
        return float(rate)


class Limit(NamedTuple):
    """A floor or a ceiling, and the id of the decision that sets it, if any does."""

    value: float
    precedent: int | None


class Precedents:
    """The past decisions that can still set a floor, or a ceiling if `sign` is −1.

    Under a constant K those are the most extreme in each context, after fading. Under K(s) any of
    them can be.
    """

    def __init__(self, space: ContextSpace, allowance: Allowance, sign: int = 1) -> None:
        self._space = space
        self._allowance = allowance
        self._sign = sign
        self._slots: dict[Any, list[int]] = {}  # of each context, oldest first
        self._spare: list[int] = []  # slots whose decisions were outlasted
        self._used = 0
        self._points = np.empty(0)
        self._values = np.empty(0)
        self._ids = np.empty(0, dtype=int)
        self._next_id = 1
        self._tree: Tree | None = None
        self._planted = 0  # The tree holds the slots before this, as they were when it was built.
        self._rewritten = array("q")  # those of them that have changed since

    def limit(self, key: Any) -> Limit:
        """Return the limit on the next decision, rounded just as the definition is written."""
        if not self._used:
            return Limit(self._sign * -np.inf, None)
        point = self._space.points([key])
        slots = self._contenders(point)
        ids = self._ids[slots]
        floors = self._floors(point, self._points[slots], self._values[slots], ids)
        highest = floors.argmax()
        # Under a fade slots are reused, so the first of a tie need not be the earliest.
        tied = ids[floors == floors[highest]] if self._allowance.fade else ()
        precedent = np.min(tied) if len(tied) > 1 else ids[highest]
        return Limit(self._sign * float(floors[highest]), int(precedent))

    def add(self, key: Any, value: float) -> None:
        """Take note of the next decision."""
        now = self._next_id
        value = self._sign * value
        self._next_id = self._next_id + 1
        rivals = [] if self._allowance.varies else self._slots.setdefault(key, [])
        while rivals and self._allowance.outlasts(
            value, self._values.item(rivals[-1]), now - self._ids.item(rivals[-1])
        ):
            self._spare.append(rivals.pop())
        if rivals and not self._allowance.fade:
            return
        point = self._space.points([key])
        slot = self._spare.pop() if self._spare else self._new_slot(point)
        self._points[slot] = point[0]
        self._values[slot] = value
        self._ids[slot] = now
        rivals.append(slot)
        if slot < self._planted:
            self._rewritten.append(slot)

    def _floors(
        self, point: NDArray[Any], points: NDArray[Any], values: FloatArray, ids: IntArray
    ) -> FloatArray:
        allowance = self._allowance
        lags = self._next_id - ids if allowance.varies or allowance.fade else ids
        return allowance.floors(values, lags, self._space.between(point, points)[0])

    def _contenders(self, point: NDArray[Any]) -> slice | IntArray:
        """Return slots, in order, among which are all that set the highest floor."""
        space = self._space
        allowance = self._allowance
        used = self._used
        by_distance = not allowance.varies and allowance.lipschitz > 0
        if used <= _SCANNED or not by_distance or not isinstance(space, MetricSpace):
            return slice(used)
        points = self._points[:used]
        values = self._values[:used]
        ids = self._ids[:used]
        # This balances the time to scan what is new against the time to build.
        if not self._tree or used - self._planted + len(self._rewritten) > 16 * math.isqrt(used):
            rate = allowance.lipschitz
            fade = allowance.fade
            self._tree = Tree(space.metric, points, values, ids, rate=rate, fade=fade, leaf=_LEAF)
            self._planted = used
            self._rewritten = array("q")
        # The last slot in the tree is scanned too, so that there is always one.
        start = self._planted - 1
        floors_of = partial(self._floors, point)
        floors = floors_of(points[start:], values[start:], ids[start:])
        best = floors.max()
        older = self._tree.highest(point[0], self._next_id, best, floors_of)
        return np.sort(
            np.concatenate([older, self._rewritten, start + (floors == best).nonzero()[0]])
        )

    def _new_slot(self, point: NDArray[Any]) -> int:
        if self._used == len(self._values):
            held = self._points if self._used else point, self._values, self._ids
            self._points, self._values, self._ids = (
                np.resize(part, (2 * self._used + 1, *part.shape[1:])) for part in held
            )
        self._used += 1
        return self._used - 1
