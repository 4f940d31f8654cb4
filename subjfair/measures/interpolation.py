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

_ORDERS = (4, 6, 9, 14, 22, 36, 64)
_MOST_VARYING = 4
# As shares of the scale of the values: what the last two coefficients may be, and what is rounding.
_LAST = 2e-4
_LAST_BUT_ONE = 4e-3
_ROUNDING = 1e-6
# A positive parameter goes by its logarithm if its draws differ by this factor, and their mean is
# this near their low end.
_WIDE = 3.0
_SKEWED = 0.35
_IN_CACHE = 150_000  # numbers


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

    Each parameter is ``[draw or 1, row or 1]``. If `out` has room for one draw, it gets the mean.
    """
    n_rows = out.shape[2]
    n_draws = max(map(len, parameters))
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
        if done.any():
            _fill(out, rows[done], coefficients[..., done], ranges)
        for raised in np.unique(is_rough[is_rough.any(axis=1)], axis=0):
            pending.append((rows[(is_rough == raised).all(axis=1)], levels + raised))
    return is_sound


def _directly(
    function: Function, parameters: Sequence[FloatArray], rows: IntArray, out: FloatArray
) -> BoolArray:
    found = function(rows, [of_rows(draws, rows).T for draws in parameters])
    values = found.values.T
    out[..., rows] = values if out.shape[1] > 1 else values.mean(axis=1, keepdims=True)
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
        _polynomials(each.places[:, 0], order)
        for each, order in zip(ranges[n_own:], orders[n_own:], strict=True)
    ]
    shared: FloatArray = reduce(_crossed, bases, np.ones((1, len(ranges[0].places))))
    coefficients = np.ascontiguousarray(coefficients).reshape(-1, len(shared), len(out), len(rows))
    own = slice(None) if len(rows) == out.shape[2] else rows
    places = [
        each.places if isinstance(own, slice) else each.places.take(own, 1)
        for each in ranges[:n_own]
    ]
    moments = np.zeros((len(coefficients), len(shared), len(rows)))
    size = _IN_CACHE // (len(coefficients) * len(rows) * min(out.shape[1], len(out))) + 1
    for start in range(0, shared.shape[1], size):
        draws = slice(start, start + size)
        bases = [
            _polynomials(each[draws], order) for each, order in zip(places, orders, strict=False)
        ]
        basis = reduce(_crossed, bases) if bases else np.ones((1, len(shared.T[draws]), 1))
        if out.shape[1] == 1:
            moments += shared[:, draws] @ basis
            continue
        series = coefficients.swapaxes(1, 2)  # [own degree, output, shared degree, row]
        if len(shared) > 1:
            series = shared.T[draws] @ series
        out[:, draws, own] = np.einsum("i...,i...->...", basis[:, None], series)
    if out.shape[1] == 1:
        out[:, 0, own] = np.einsum("ijr,ijkr->kr", moments, coefficients) / shared.shape[1]


def _polynomials(places: FloatArray, order: int) -> FloatArray:
    """Return Chebyshev's polynomials at some places, as ``[degree, ...]``."""
    found = np.empty((order, *places.shape))
    found[0] = 1
    found[1:2] = places
    twice = 2 * places
    for degree in range(2, order):
        np.multiply(twice, found[degree - 1], out=found[degree])
        found[degree] -= found[degree - 2]
    return found


def _crossed(first: FloatArray, second: FloatArray) -> FloatArray:
    return (first[:, None] * second).reshape(-1, *second.shape[1:])
