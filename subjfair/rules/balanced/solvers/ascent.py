"""Gradient ascent, as in appendix A of "Subjective Fairness"."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from subjfair.base.types import FloatArray
from subjfair.rules.balanced.solvers.objective import Objective
from subjfair.rules.balanced.solvers.simplex import project, softmax_gradient

_LARGEST_STEP = 1e9
_HALVINGS = 60
# About how far a probability, or a softmax weight, must move to go from a half to a sure thing.
_FIRST_MOVE = {"projected": 1.0, "softmax": 4.0}


def ascend(
    objective: Objective, form: str, steps: int, step_size: float | None
) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Climb from the uniform policy, and return the best policy met and the trace.

    `form` is "projected" or "softmax". Without a `step_size`, the step grows while the objective
    rises and halves when it would fall. That can stall at the kinks which a power of 1 brings, so
    there the steps shrink on a fixed schedule instead.
    """
    as_policy: Callable[[FloatArray], FloatArray]
    as_policy = project if form == "projected" else lambda weights: softmax(weights, axis=1)
    point = policy = best = as_policy(np.zeros(objective.gains.shape))
    trace = [objective.parts(policy)]
    searching = step_size is None and min(objective.p, objective.q) > 1
    step = step_size or 1.0
    highest = trace[0][0]
    for n in range(1, steps + 1):
        slope = objective.gradient(policy)
        if form == "projected":
            point = policy
        else:
            slope = softmax_gradient(policy, slope)
        if step_size is None and not searching:
            step = _FIRST_MOVE[form] / (np.sqrt(n) * (np.ptp(slope, axis=1).max() or 1.0))
        for _ in range(_HALVINGS):
            moved = point + step * slope
            proposal = as_policy(moved)
            parts = objective.parts(proposal)
            if not searching or parts[0] >= highest:
                break
            step /= 2
        else:
            break
        point = moved
        policy = proposal
        trace.append(parts)
        if parts[0] >= highest:
            best = policy
            highest = parts[0]
        if searching:
            step = min(1.1 * step, _LARGEST_STEP)
    return best, dict(zip(("objective", "utility", "dependence"), np.array(trace).T, strict=True))
