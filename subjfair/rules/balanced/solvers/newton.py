"""Maximising Σ π · gains − Σ_a π_aᵀ Q π_a, when Q is diagonal plus low rank.

Cells interact only through the few sums u = basisᵀ π. Given u, each cell's best row is a
projection onto the simplex, so the optimum is a root of the piecewise linear function
basisᵀ π(u) − u, which Newton's method finds at a cost linear in the cells. A proximal term keeps
each root well defined. It shrinks while Newton succeeds, until a bound proves the optimum.

Rows sum to one and a constant policy has no dependence, so the last action follows from the others
and is left out of every product. Policies are stored by column, which NumPy reduces much faster.
"""

import numpy as np

from subjfair.base.errors import SolverError
from subjfair.base.types import BoolArray, FloatArray
from subjfair.measures.choice import stakes
from subjfair.measures.quadratic import Quadratic
from subjfair.rules.balanced.solvers.simplex import optimality_gap, project

_RELATIVE_GAP = 1e-9
_ROUNDING = 1e-14
_ROUNDS = 500
_NEWTON_STEPS = 15
_LENGTHS = tuple(3.0**-n for n in range(8))


def maximise_quadratic(
    gains: FloatArray, penalty: Quadratic, start: FloatArray, shares: FloatArray
) -> tuple[FloatArray, float]:
    """Return the best policy and a proven bound on its distance from the optimal value.

    `shares` is each cell's part of the population, which sets the scale of its steps.
    """
    gains = np.asfortranarray(gains)
    policy = np.asfortranarray(start)
    at_stake = stakes(gains)
    tolerance = _RELATIVE_GAP * at_stake + _ROUNDING
    scale = shares + 1e-3 / len(shares)
    damping = 0.01 * at_stake + tolerance
    for _ in range(_ROUNDS):
        slope = gains - _with_last_action(2 * penalty.times(policy[:, :-1]))
        gap = optimality_gap(slope, policy)
        if gap <= tolerance:
            return policy, gap
        moved = _proximal_step(slope, penalty, policy, damping * scale)
        if moved is None:
            damping *= 5
        else:
            policy = moved
            damping = max(damping / 100, tolerance)
    raise SolverError(f"The solver stopped up to {gap:.1e} short of the optimum.")


def _proximal_step(
    slope: FloatArray, penalty: Quadratic, centre: FloatArray, damping: FloatArray
) -> FloatArray | None:
    """Maximise the objective less ½ Σ damping (π − centre)², or give None if Newton stalls."""
    basis = penalty.basis
    coupling = 2 * penalty.coupling
    freedom = 1 / (2 * penalty.diagonal + damping)[:, None]
    # The unknown is the change in u, which keeps its precision when the freedom is huge.
    alone = centre + freedom * (slope - slope.max(axis=1, keepdims=True))
    importance = np.abs(coupling.diagonal())[:, None]

    def residual_at(policy: FloatArray, change: FloatArray) -> tuple[FloatArray, float]:
        residual = basis.T @ (policy[:, :-1] - centre[:, :-1]) - change
        every_action = _with_last_action(residual)
        return residual, float(np.vdot(importance * every_action, every_action))

    policy = project(alone)
    change = np.zeros((basis.shape[1], slope.shape[1] - 1))
    residual, error = residual_at(policy, change)
    for _ in range(_NEWTON_STEPS):
        used = policy > 0
        direction = _newton_direction(basis, coupling, used, freedom, residual)
        for length in _LENGTHS:
            trial = change + length * direction
            policy = project(alone - _with_last_action(freedom * (basis @ (coupling @ trial))))
            if length == 1 and ((policy > 0) == used).all():
                return policy  # The step stayed on one linear piece, so it found the root.
            residual, new_error = residual_at(policy, trial)
            if new_error < (1 - 0.01 * length) * error:
                break
        else:
            return None
        change = trial
        error = new_error
    return None


def _newton_direction(
    basis: FloatArray,
    coupling: FloatArray,
    used: BoolArray,
    freedom: FloatArray,
    residual: FloatArray,
) -> FloatArray:
    """Solve the equation as it is while each cell keeps to the actions that it has `used`."""
    n_used = used.sum(axis=1)
    mixed = np.flatnonzero(n_used > 1)  # Only cells that randomise respond to u.
    basis = basis[mixed]
    used = used[mixed]
    n_used = n_used[mixed]
    freedom = freedom[mixed, 0]
    rank, n_free = residual.shape
    response = np.empty((n_free, rank, n_free, rank))
    for a in range(n_free):
        for b in range(a + 1):
            sensitivity = freedom * used[:, a] * ((a == b) - used[:, b] / n_used)
            response[a, :, b] = response[b, :, a] = (basis.T * sensitivity) @ basis @ coupling
    response += response.sum(axis=2, keepdims=True)
    jacobian = np.eye(residual.size) + response.reshape(residual.size, residual.size)
    return np.linalg.solve(jacobian, residual.T.ravel()).reshape(n_free, rank).T


def _with_last_action(columns: FloatArray) -> FloatArray:
    """Add the column that makes each row sum to zero."""
    return np.concatenate([columns.T, -columns.T.sum(axis=0, keepdims=True)]).T
