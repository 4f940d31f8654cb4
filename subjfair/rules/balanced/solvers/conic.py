"""Balanced rules for any p, q ≥ 1, as conic programs."""

import math
import warnings
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np

from subjfair.base.errors import InputError, SolverError
from subjfair.base.types import FloatArray, IntArray
from subjfair.measures.choice import stakes
from subjfair.measures.quadratic import Quadratic
from subjfair.measures.tables import normalised
from subjfair.rules.balanced.solvers.objective import Objective
from subjfair.rules.balanced.solvers.simplex import optimality_gap

# A solver's doubt about its accuracy is excused if the gap is provably this share of the stakes.
_PROVEN_GAP = 1e-5
# An action that loses this many times the stakes can have no probability worth the name.
_RUINOUS = 1e7
# CVXPY writes the reciprocal of a power as a fraction, with at most this denominator.
_DENOMINATOR = 1024
_MOST_ORDERED_CELLS = 2000  # Their program is dense.


def maximise_objective(objective: Objective) -> FloatArray:
    """Return the policy that maximises the objective."""
    policy, utility = _policy_and_utility(objective.gains)
    dependence = _dependence(objective, policy)
    weight = objective.fairness_weight
    # The solver's tolerances are absolute, so small stakes are scaled up to meet them.
    unit = min((1 - weight) * stakes(objective.gains), 1.0) or 1.0
    goal = ((1 - weight) * utility - weight * dependence) / unit
    best, status = _solve(goal, policy, [])
    if status != cp.OPTIMAL and optimality_gap(objective.gradient(best), best) > _PROVEN_GAP * unit:
        raise _not_optimal(status)
    return best


def best_in_order(
    gains: FloatArray,
    weight: float,
    dependence: Objective | Quadratic,
    scores: FloatArray,
    block: IntArray,
) -> FloatArray:
    """Return the best policy in which no level is less likely for a cell with a higher score.

    The cells of one `block` are compared, by their ``scores[level, cell]``.
    """
    policy, utility = _policy_and_utility(gains)
    constraints = []
    for level, score in enumerate(scores, start=1):
        order = np.lexsort([score, block])
        is_compared = np.diff(block[order]) == 0
        lower = order[:-1][is_compared]
        higher = order[1:][is_compared]
        reached = cp.sum(policy[:, level:], axis=1)
        is_tied = score[higher] - score[lower] <= 1e-12 * np.abs(score).max()
        if len(lower):
            constraints.append(reached[higher] >= reached[lower])
        if is_tied.any():
            constraints.append(reached[higher[is_tied]] <= reached[lower[is_tied]])
    unit = (1 - weight) * stakes(gains) or 1.0
    goal = ((1 - weight) * utility - weight * _dependence(dependence, policy)) / unit
    best, status = _solve(goal, policy, constraints)
    if status != cp.OPTIMAL:
        raise _not_optimal(status)
    return best


def _dependence(of: Objective | Quadratic, policy: Any) -> Any:
    if isinstance(of, Quadratic):
        return cp.sum_squares(_root(of) @ policy)
    p = _rounded(of.p)
    q = _rounded(of.q)
    if q == math.inf:
        raise InputError(
            f"q must be below {2 * _DENOMINATOR:,} for the exact method, not {of.q:g}."
        )
    c = cp.reshape(of.rows @ policy, (len(of.weights), -1), order="C")
    # CVXPY writes other powers with second-order cones. Clarabel often stalls on power cones.
    if p in (1, 2, math.inf):
        sizes = cp.norm(c, p, axis=1)
    else:
        sizes = cp.hstack([cp.pnorm(c[joint_draw], p) for joint_draw in range(c.shape[0])])
    return of.weights @ cp.power(sizes, q)


def _root(quadratic: Quadratic) -> FloatArray:
    """Return R with RᵀR = Q. Its low-rank part alone need not have one."""
    n_cells = len(quadratic.diagonal)
    if n_cells > _MOST_ORDERED_CELLS:
        raise InputError(
            f"A monotone balanced rule takes at most {_MOST_ORDERED_CELLS:,} cells, not "
            f"{n_cells:,}. Use fewer bins, or a regression."
        )
    sizes, directions = np.linalg.eigh(quadratic.times(np.eye(n_cells)))
    return np.asarray((directions * np.sqrt(sizes.clip(0))).T)


def best_balanced_policy(gains: FloatArray, directions: FloatArray) -> FloatArray:
    """Return the most useful policy that is orthogonal to ``directions[cell, rank]``."""
    policy, utility = _policy_and_utility(gains)
    # The last action follows from the others, and repeating its constraints only adds rounding.
    balanced = [directions.T @ policy[:, :-1] == 0] if directions.size else []
    best, status = _solve(utility / (stakes(gains) or 1.0), policy, balanced)
    if status != cp.OPTIMAL:
        raise _not_optimal(status)
    return best


def _rounded(power: float) -> float:
    """Round a power as CVXPY will, since it fails on one that only then is 1, 2 or infinite."""
    reciprocal = (1 / Fraction(power)).limit_denominator(_DENOMINATOR)
    return float(1 / reciprocal) if reciprocal else math.inf


def _policy_and_utility(gains: FloatArray) -> tuple[Any, Any]:
    """Leave out ruinous actions, whose losses would swamp the solver's precision."""
    allowed = gains.max(axis=1, keepdims=True) - gains <= _RUINOUS * stakes(gains)
    variable = cp.Variable(gains.shape, bounds=[0, 1])
    return cp.multiply(allowed, variable), cp.sum(cp.multiply(gains * allowed, variable))


def _solve(goal: Any, policy: Any, constraints: list[Any]) -> tuple[FloatArray, str]:
    problem = cp.Problem(cp.Maximize(goal), [cp.sum(policy, axis=1) == 1, *constraints])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # The status says so.
        warnings.filterwarnings("ignore", ".* is being approximated")  # By a fraction, closely.
        try:
            problem.solve(solver=cp.CLARABEL)
        except cp.SolverError as error:
            raise SolverError(f"The solver failed: {error}") from None
    if policy.value is None:
        raise _not_optimal(problem.status)
    return normalised(policy.value.clip(0), axis=1), str(problem.status)


def _not_optimal(status: str) -> SolverError:
    return SolverError(f"The solver did not reach the optimum: its status is {status!r}.")
