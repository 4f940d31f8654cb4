"""A smooth function of a row's parameters, at thousands of draws for the cost of a few dozen.

A row's draws fill a small box in the space of its likelihood's parameters. The function is worked
out at Chebyshev nodes in that box, with more of them until its last coefficients vanish.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from subjfair.base.types import BoolArray, FloatArray, IntArray

_ORDERS = (4, 7, 12, 20, 32, 64)
_MOST_VARYING = 4
# As shares of the scale of the values: what the last two coefficients may be, and what is rounding.
_LAST = 2e-4
_LAST_BUT_ONE = 4e-3
_ROUNDING = 1e-9
# A positive parameter goes by its logarithm if its draws differ by this factor, and their mean is
# this near their low end.
_WIDE = 3.0
_SKEWED = 0.35
_AT_ONCE = 500_000  # numbers


class Values(NamedTuple):
    """What a function gives at some points for each row."""

    values: FloatArray  # [row, point, output]
    scale: FloatArray  # [row, output], against which an error is measured
    is_sound: BoolArray  # [row]


#: From some rows and each parameter's ``[row, point]``.
Function = Callable[[IntArray, list[FloatArray]], Values]


class Span(NamedTuple):
    """One parameter's draws, each as ``centre + reach * place`` with a place from −1 to 1."""

    places: FloatArray  # [draw, row or 1]
    centre: FloatArray  # [row or 1]
    reach: FloatArray
    is_log: BoolArray

    @classmethod
    def of(cls, draws: FloatArray) -> "Span":
        """Measure ``draws[draw, row or 1]``."""
        low = draws.min(axis=0)
        high = draws.max(axis=0)
        is_log = (low > 0) & (high > _WIDE * low)
        is_log[is_log] = draws[:, is_log].mean(axis=0) < (low + _SKEWED * (high - low))[is_log]
        if is_log.any():
            draws, low, high = (np.log(a, out=a.copy(), where=is_log) for a in (draws, low, high))
        centre = (low + high) / 2
        reach = (high - low) / 2
        places = draws - centre
        places /= np.where(reach > 0, reach, 1)
        return cls(places, centre, reach, is_log)

    def at(self, places: FloatArray, rows: IntArray) -> FloatArray:
        """Return the parameter's ``[row or 1, place]``."""
        centre, reach, is_log = (of_rows(each, rows)[:, None] for each in self[1:])
        values = centre + reach * places
        return np.exp(values, out=values, where=is_log)


def of_rows(values: NDArray[Any], rows: IntArray) -> NDArray[Any]:
    """Return ``values[..., rows]``, unless all rows share them. The rows are in order."""
    return values if values.shape[-1] in (1, len(rows)) else values[..., rows]


def at_draws(
    function: Function, parameters: Sequence[FloatArray], out: FloatArray, *, interpolate: bool
) -> BoolArray:
    """Fill ``out[output, draw, row]``, and return for which rows the function was sound.

    Each parameter is ``[draw or 1, row or 1]``.
    """
    _, n_draws, n_rows = out.shape
    is_sound = np.ones(n_rows, dtype=bool)
    varying = [at for at, draws in enumerate(parameters) if len(draws) > 1]
    if not interpolate or not 0 < len(varying) <= _MOST_VARYING:
        return _directly(function, parameters, np.arange(n_rows), out)

    varying.sort(key=lambda at: parameters[at].shape[1] == 1)  # Those that rows share come last.
    ranges = [Span.of(parameters[at]) for at in varying]
    pending = [(np.arange(n_rows), np.zeros(len(varying), dtype=int))]
    while pending:
        rows, levels = pending.pop()
        orders = [_ORDERS[level] for level in levels if level < len(_ORDERS)]
        if len(orders) < len(levels) or math.prod(orders) >= n_draws:
            is_sound[rows] = _directly(function, parameters, rows, out)
            continue
        points = [of_rows(draws[:1], rows).T for draws in parameters]
        nodes = np.meshgrid(*map(chebyshev.chebpts1, orders), indexing="ij")
        for at, own, places in zip(varying, ranges, nodes, strict=True):
            points[at] = own.at(places.ravel(), rows)
        found = function(rows, points)
        is_sound[rows] = found.is_sound
        coefficients = _coefficients(found, orders)
        is_rough = _is_rough(coefficients, found.scale.T) & found.is_sound[:, None]
        done = found.is_sound & ~is_rough.any(axis=1)
        _fill(out, rows[done], coefficients[..., done], ranges)
        for raised in np.unique(is_rough[is_rough.any(axis=1)], axis=0):
            pending.append((rows[(is_rough == raised).all(axis=1)], levels + raised))
    return is_sound


def _directly(
    function: Function, parameters: Sequence[FloatArray], rows: IntArray, out: FloatArray
) -> BoolArray:
    found = function(rows, [of_rows(draws, rows).T for draws in parameters])
    out[..., rows] = found.values.T
    return found.is_sound


def _coefficients(found: Values, orders: list[int]) -> FloatArray:
    """Return ``[degree of each parameter, ..., output, row]``."""
    values = np.moveaxis(found.values, 0, -1)
    values = values.reshape(*orders, *values.shape[1:])
    for axis, order in enumerate(orders):
        solve = np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(order), order - 1))
        values = np.moveaxis(np.tensordot(solve, values, axes=(1, axis)), 0, axis)
    return np.where(np.abs(values) > _ROUNDING * found.scale.T, values, 0)


def _is_rough(coefficients: FloatArray, scale: FloatArray) -> BoolArray:
    """Return ``[row, parameter]``: whether it needs more nodes."""
    flags = []
    for axis in range(coefficients.ndim - 2):
        tail = np.abs(np.moveaxis(coefficients, axis, 0)[-2:])
        # One coefficient may vanish by symmetry, so the one before it must be small too.
        is_large = (tail[1] > _LAST * scale) | (tail[0] > _LAST_BUT_ONE * scale)
        flags.append(is_large.reshape(-1, scale.shape[1]).any(axis=0))
    return np.transpose(flags)


def _fill(out: FloatArray, rows: IntArray, coefficients: FloatArray, ranges: list[Span]) -> None:
    """Sum the series at each draw, without the degrees that no row needs."""
    needed = np.argwhere(coefficients.any(axis=(-2, -1)))
    orders = needed.max(axis=0, initial=0) + 1
    coefficients = coefficients[tuple(map(slice, orders))]
    n_own = sum(each.places.shape[1] > 1 for each in ranges)
    # The parameters that all rows share are summed over by one matrix product.
    bases = [
        chebyshev.chebvander(each.places[:, 0], order - 1)
        for each, order in zip(ranges[n_own:], orders[n_own:], strict=True)
    ]
    basis: FloatArray = reduce(_row_products, bases, np.ones((out.shape[1], 1)))
    coefficients = coefficients.reshape(*orders[:n_own], basis.shape[1], len(out), len(rows))
    coefficients = coefficients.swapaxes(-2, -3)
    size = _AT_ONCE // (orders[:n_own].prod() * len(out) * len(basis)) + 1
    for start in range(0, len(rows), size):
        own = _as_slice(rows[start : start + size])
        series = coefficients[..., start : start + size]
        if basis.shape[1] > 1:
            series = basis @ series
        for each in ranges[:n_own]:
            series = _summed(series, each.places[:, own])
        out[..., own] = series


def _summed(series: FloatArray, places: FloatArray) -> FloatArray:
    """Sum a Chebyshev series along its first axis, by Clenshaw's recurrence."""
    if len(series) == 1:
        return np.asarray(series[0])
    last = series[-1]
    before = series[-2]
    for coefficient in series[-3::-1]:
        last, before = before + last * (2 * places), coefficient - last
    return np.asarray(before + last * places)


def _row_products(first: FloatArray, second: FloatArray) -> FloatArray:
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def _as_slice(rows: IntArray) -> IntArray | slice:
    """Return consecutive rows as a slice, which NumPy need not copy."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows
