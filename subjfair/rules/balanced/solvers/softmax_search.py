"""Searching the rules of the form softmax(φ(x) W) for the best trade-off."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import softmax

from subjfair.base.errors import SolverError
from subjfair.base.types import FloatArray
from subjfair.rules.balanced.solvers.simplex import softmax_gradient

_MOST_STEPS = 2000
_FLAT = 1e-5  # The largest slope of a scaled objective that counts as a stationary point.

# Gives a policy's dependence, and its gradient.
Dependence: TypeAlias = Callable[[FloatArray], tuple[float, FloatArray]]


class Found(NamedTuple):
    """The best stationary point, and how far below it the worst one lay."""

    slopes: FloatArray  # [term, action]
    objective: float
    spread: float


@dataclass(frozen=True, eq=False)
class SoftmaxObjective:
    """(1 − λ) U − λ C − ridge ‖W‖² / 2, for the policy softmax(`design` W)."""

    design: FloatArray  # [row, term]
    gains: FloatArray  # [row, action]
    dependence: Dependence
    weight: float
    ridge: float

    def __call__(self, slopes: FloatArray) -> tuple[float, FloatArray]:
        """Return the objective at ``slopes[term, action]``, and its gradient."""
        policy = softmax(self.design @ slopes, axis=1)
        dependence, towards = self.dependence(policy)
        value = (1 - self.weight) * np.vdot(policy, self.gains) - self.weight * dependence
        by_policy = (1 - self.weight) * self.gains - self.weight * towards
        by_score = softmax_gradient(policy, by_policy)
        penalty = self.ridge * np.vdot(slopes, slopes) / 2
        return float(value - penalty), self.design.T @ by_score - self.ridge * slopes


def search(objective: SoftmaxObjective, starts: FloatArray, scale: float) -> Found:
    """Climb from each of ``starts[start, term, action]``. `scale` is a large change in value."""
    from scipy.optimize import minimize

    def loss(flat: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = objective(flat.reshape(starts.shape[1:]))
        return -value / scale, -gradient.ravel() / scale

    options = {"maxiter": _MOST_STEPS, "gtol": _FLAT / 10, "ftol": 0, "maxcor": 30}
    runs = [minimize(loss, s.ravel(), jac=True, method="L-BFGS-B", options=options) for s in starts]
    settled = sorted((run for run in runs if np.abs(run.jac).max() <= _FLAT), key=lambda r: r.fun)
    if not settled:
        raise SolverError(
            f"None of {len(runs)} searches settled within {_MOST_STEPS:,} steps. "
            "Raise smoothing, or lower fairness_weight."
        )
    best = settled[0]
    worst = settled[-1]
    slopes = best.x.reshape(starts.shape[1:])
    return Found(slopes, float(-best.fun * scale), float((worst.fun - best.fun) * scale))
