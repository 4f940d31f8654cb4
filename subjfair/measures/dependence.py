"""Balance: how far the action depends on the group, given the outcome."""

import math
from numbers import Real

import numpy as np

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray
from subjfair.measures.tables import normalised

_FLOAT_DIGITS = 308.25  # A Python integer can be finite and still too large for a float.
_LARGEST = 1e250  # dependence, which leaves room for its sums and gradients


def imbalance(table: FloatArray) -> FloatArray:
    """Return P(·, z | y) − P(· | y) P(z | y), for ``table[..., ·, outcome, group]``.

    On a joint table this is D(x, y, z). On a table of decisions it is c(a, y, z), which equals
    Σ_x π(a | x) D(x, y, z). An outcome that never happens contributes nothing.
    """
    given_outcome = normalised(table, axis=(-3, -1))
    rows, groups = (given_outcome.sum(axis=axis, keepdims=True) for axis in (-1, -3))
    return given_outcome - rows * groups


def dependence(decisions: FloatArray, p: float = 2, q: float = 2) -> FloatArray:
    """Return C = (Σ |c(a, y, z)|^p)^(q/p), for ``decisions[..., action, outcome, group]``."""
    return powered_norms(imbalance(decisions).reshape(*decisions.shape[:-3], -1), p, q)


def powered_norms(vectors: FloatArray, p: float, q: float) -> FloatArray:
    """Return the p-norm along the last axis, to the power q."""
    sizes = norms(vectors, float(p))
    if (sizes > _LARGEST ** (1 / float(q))).any():
        raise InputError(f"q = {q} makes the dependence too large to compute. Use a smaller q.")
    return sizes ** float(q)


def norms(vectors: FloatArray, p: float) -> FloatArray:
    """Return the p-norm along the last axis."""
    if p in (1, 2):
        return np.asarray(np.linalg.norm(vectors, ord=p, axis=-1))
    # Scaled by the largest entry, so that a high power does not underflow.
    largest = np.abs(vectors).max(axis=-1, keepdims=True)
    scaled = np.divide(vectors, largest, out=np.zeros_like(vectors), where=largest > 0)
    return np.asarray(largest[..., 0] * np.linalg.norm(scaled, ord=p, axis=-1))


def check_powers(p: float, q: float) -> None:
    """Refuse the powers for which dependence is not convex in the policy."""
    for name, power in (("p", p), ("q", q)):
        if not isinstance(power, Real) or not (power >= 1 and math.log10(power) < _FLOAT_DIGITS):
            raise InputError(
                f"{name} must be a finite number of at least 1, not {power!r}: "
                "below 1, dependence is not convex and has no optimum that can be checked."
            )
