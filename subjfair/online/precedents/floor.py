"""The floor that earlier decisions set for the next one."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray
from subjfair.online.precedents.distances import ContextSpace

Lipschitz: TypeAlias = float | Callable[[int], float]

CRITERIA = ("hindsight", "across_time")
# Decisions that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-12


def check_lipschitz(value: Any) -> float:
    """Return a constant K."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"lipschitz must be a finite number of at least 0, not {value!r}.")
    return float(value)


def check_direction(higher_is_better: Any) -> int:
    """Return the sign that puts decisions on a scale where higher is better."""
    if not isinstance(higher_is_better, bool | np.bool_):
        raise InputError(f"higher_is_better must be True or False, not {higher_is_better!r}.")
    return 1 if higher_is_better else -1


class Allowance:
    """K(s) d: how far a decision may fall below one made s decisions earlier, at distance d."""

    def __init__(self, lipschitz: Lipschitz) -> None:
        self.varies = callable(lipschitz)
        self.lipschitz: Any = lipschitz if self.varies else check_lipschitz(lipschitz)
        self._rates = np.zeros(1)  # by lag, with a filler for lag zero

    def rates(self, lags: IntArray) -> FloatArray:
        """Return K(s) for each lag s, where K is a function."""
        fresh = [self._rate(lag) for lag in range(len(self._rates), lags.max(initial=0) + 1)]
        if fresh:
            self._rates = np.r_[self._rates, fresh]
        return self._rates[lags]

    def __call__(self, lags: IntArray, distances: FloatArray) -> FloatArray:
        """Return the allowance. A precedent at distance zero binds even if K(s) is infinite."""
        if not self.varies:
            return self.lipschitz * distances
        return np.where(distances > 0, self.rates(lags), 0) * distances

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

    Under a constant K those are the most extreme in each context. Under K(s) any of them can be.
    """

    def __init__(self, space: ContextSpace, allowance: Allowance, sign: int = 1) -> None:
        self._space, self._allowance, self._sign = space, allowance, sign
        self._slots: dict[Any, int] = {}
        self._points = np.empty(0)
        self._values = np.empty(0)
        self._ids = np.empty(0, dtype=int)
        self._next_id = 1

    def limit(self, key: Any) -> Limit:
        """Return the limit on the next decision, rounded just as the definition is written."""
        if not self._slots:
            return Limit(self._sign * -np.inf, None)
        distances = self._space.between(self._space.points([key]), self._points)[0]
        floors = self._values - self._allowance(self._next_id - self._ids, distances)
        highest = floors.argmax()
        return Limit(self._sign * float(floors[highest]), int(self._ids[highest]))

    def add(self, key: Any, value: float) -> None:
        """Take note of the next decision."""
        now, value, self._next_id = self._next_id, self._sign * value, self._next_id + 1
        name = now if self._allowance.varies else key
        slot = self._slots.get(name)
        if slot is None:
            point = self._space.points([key])
            self._points = np.concatenate([self._points, point]) if self._slots else point
            self._values, self._ids = np.append(self._values, value), np.append(self._ids, now)
            self._slots[name] = len(self._slots)
        elif value > self._values[slot]:
            self._values[slot], self._ids[slot] = value, now
