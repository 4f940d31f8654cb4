"""Maximising Σ π · gains − Σ_a π_aᵀ Q π_a, when Q is diagonal plus low rank.

Cells interact only through the few sums u = basisᵀ π. Given u, each cell's best row is a
projection onto the simplex, so the optimum is a root of the piecewise linear function
basisᵀ π(u) − u, which Newton's method finds at a cost linear in the cells. A proximal term keeps
each root well defined. It shrinks while Newton succeeds, until a bound proves the optimum.
"""

import numpy as np

from subjfair.base.errors import SolverError
from subjfair.base.types import FloatArray
from subjfair.measures.quadratic import Quadratic
from subjfair.rules.solvers.simplex import optimality_gap, project

_RELATIVE_GAP = 1e-9
_ROUNDING = 1e-14
_ROUNDS = 500
_NEWTON_STEPS = 15


def maximise_quadratic(
    gains: FloatArray, penalty: Quadratic, start: FloatArray, shares: FloatArray
) -> tuple[FloatArray, float]:
    """Return the best policy and a proven bound on its distance from the optimal value.

    `shares` is each cell's part of the population, which sets the scale of its steps.
    """
    stakes = float(np.ptp(gains, axis=1).sum())
    tolerance = _RELATIVE_GAP * stakes + _ROUNDING
    scale = shares + 1e-3 / len(shares)
    policy, damping = start, 0.01 * stakes + tolerance
    for _ in range(_ROUNDS):
        gap = optimality_gap(gains - 2 * penalty.times(policy), policy)
        if gap <= tolerance:
            return policy, gap
        moved = _proximal_step(gains, penalty, policy, damping * scale)
        if moved is None:
            damping *= 5
        else:
            policy, damping = moved, max(damping / 20, tolerance)
    raise SolverError(f"The solver stopped up to {gap:.1e} short of the optimum.")


def _proximal_step(
    gains: FloatArray, penalty: Quadratic, centre: FloatArray, damping: FloatArray
) -> FloatArray | None:
    """Maximise the objective less ½ Σ damping (π − centre)², or give None if Newton stalls."""
    basis, coupling = penalty.basis, 2 * penalty.coupling
    curvature = (2 * penalty.diagonal + damping)[:, None]
    # The unknown is the change in u, which keeps its precision when the curvature is tiny.
    slope = gains - 2 * penalty.times(centre)
    slope -= slope.max(axis=1, keepdims=True)
    importance = np.abs(coupling.diagonal())[:, None]

    def respond(change: FloatArray) -> tuple[FloatArray, FloatArray, float]:
        policy = project(centre + (slope - basis @ (coupling @ change)) / curvature)
        residual = basis.T @ (policy - centre) - change
        return policy, residual, float(np.vdot(importance * residual, residual))

    change = np.zeros((basis.shape[1], gains.shape[1]))
    policy, residual, error = respond(change)
    for _ in range(_NEWTON_STEPS):
        used = policy > 0
        direction = _newton_direction(basis, coupling, used / curvature, residual)
        for length in 3.0 ** -np.arange(8):
            policy, residual, new_error = respond(change + length * direction)
            if length == 1 and np.array_equal(policy > 0, used):
                return policy  # The step stayed on one linear piece, so it found the root.
            if new_error < (1 - 0.01 * length) * error:
                break
        else:
            return None
        change, error = change + length * direction, new_error
    return None


def _newton_direction(
    basis: FloatArray, coupling: FloatArray, freedom: FloatArray, residual: FloatArray
) -> FloatArray:
    """Solve the linearised equation. Rows sum to one, so the last action follows from the rest."""
    mixed = np.count_nonzero(freedom, axis=1) > 1  # Only cells that randomise respond to u.
    basis, freedom = basis[mixed], freedom[mixed]
    share = freedom / freedom.sum(axis=1, keepdims=True)
    rank, n_free = basis.shape[1], freedom.shape[1] - 1
    response = np.empty((n_free, rank, n_free, rank))
    for a in range(n_free):
        for b in range(a + 1):
            sensitivity = freedom[:, a] * ((a == b) - share[:, b])
            response[a, :, b] = response[b, :, a] = (basis.T * sensitivity) @ basis @ coupling
    response += response.sum(axis=2, keepdims=True)
    jacobian = np.eye(n_free * rank) + response.reshape(n_free * rank, n_free * rank)
    step = np.linalg.solve(jacobian, residual[:, :-1].T.ravel()).reshape(n_free, rank).T
    return np.column_stack([step, -step.sum(axis=1)])
