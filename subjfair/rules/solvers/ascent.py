"""Gradient ascent, as in appendix A of "Subjective Fairness"."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from subjfair.base.types import FloatArray
from subjfair.rules.solvers.objective import Objective
from subjfair.rules.solvers.simplex import project

_LARGEST_STEP = 1e9
_HALVINGS = 60


def softmax_gradient(policy: FloatArray, gradient: FloatArray) -> FloatArray:
    """Carry a gradient in π back to the weights of π = softmax(w): π ⊙ (G − Σ_a π G)."""
    return np.asarray(policy * (gradient - (policy * gradient).sum(axis=1, keepdims=True)))


def ascend(
    objective: Objective, form: str, steps: int, step_size: float | None
) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Climb from the uniform policy, and return the last policy and the trace.

    `form` is "projected" or "softmax". Without a `step_size`, the step grows while the objective
    rises and halves when it would fall.
    """
    as_policy: Callable[[FloatArray], FloatArray]
    as_policy = project if form == "projected" else lambda weights: softmax(weights, axis=1)
    point = policy = as_policy(np.zeros(objective.gains.shape))
    trace = [objective.parts(policy)]
    step = 1.0 if step_size is None else step_size
    for _ in range(steps):
        slope = objective.gradient(policy)
        if form == "projected":
            point = policy
        else:
            slope = softmax_gradient(policy, slope)
        for _ in range(_HALVINGS):
            moved = point + step * slope
            proposal = as_policy(moved)
            parts = objective.parts(proposal)
            if step_size is not None or parts[0] >= trace[-1][0]:
                break
            step /= 2
        else:
            break
        point, policy = moved, proposal
        trace.append(parts)
        if step_size is None:
            step = min(1.1 * step, _LARGEST_STEP)
    return policy, dict(zip(("objective", "utility", "dependence"), np.array(trace).T, strict=True))
