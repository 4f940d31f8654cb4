"""A basis for splines that needs only their interior knots, and the change to it from another."""

from collections.abc import Sequence

import numpy as np

from subjfair.base.types import FloatArray


def spline_basis(z: FloatArray, knots: Sequence[float], degree: int) -> FloatArray:
    """Return ``basis[row, degree + len(knots)]``, which with a constant spans the splines.

    `z` and the `knots` are in standard units. The outermost polynomials go on for ever, so any
    boundary knots give the same functions, and these are chosen without looking at the data.
    """
    if not knots:
        return np.vander(z, degree + 1, increasing=True)[:, 1:]
    from scipy.interpolate import BSpline  # It is slow to import, and few rules need it.

    below = [min(knots[0], 0) - 1] * (degree + 1)
    above = [max(knots[-1], 0) + 1] * (degree + 1)
    size = len(knots) + degree + 1
    # B-splines add up to 1, so the constant stands in for one of them.
    kept = np.delete(np.eye(size), size // 2, axis=1)
    return np.asarray(BSpline([*below, *knots, *above], kept, degree)(z))


def points_between(edges: FloatArray, degree: int) -> FloatArray:
    """Return Chebyshev points in each interval, twice as many as fix a polynomial there."""
    nodes = np.polynomial.chebyshev.chebpts1(2 * degree + 2)
    widths = np.diff(edges)[:, None]
    return np.asarray(edges[:-1, None] + widths * (nodes + 1) / 2).ravel()


def change_of_basis(basis: FloatArray, wanted: FloatArray) -> FloatArray:
    """Return `change` such that ``change[0] + basis @ change[1:]`` is nearest to `wanted`."""
    columns = np.column_stack([np.ones(len(basis)), basis])
    sizes = np.abs(columns).max(axis=0)
    change = np.linalg.lstsq(columns / sizes, wanted, rcond=None)[0]
    return np.asarray(change / sizes[:, None])
