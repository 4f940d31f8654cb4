"""Balanced rules for any p, q ≥ 1, as conic programs."""

import warnings
from typing import Any

import cvxpy as cp
import numpy as np

from subjfair.base.errors import SolverError
from subjfair.base.types import FloatArray
from subjfair.rules.solvers.objective import Objective
from subjfair.rules.solvers.simplex import optimality_gap, project

# The bound on the distance from the optimum that excuses a solver's doubt about its accuracy.
_PROVEN_GAP = 1e-7


def maximise_objective(objective: Objective) -> FloatArray:
    """Return the policy that maximises the objective."""
    policy = _policy_variable(objective.gains)
    c = cp.reshape(objective.rows @ policy, (len(objective.weights), -1), order="C")
    sizes, constraints = _row_norms(c, objective.p)
    dependence = objective.weights @ cp.power(sizes, objective.q)
    utility = cp.sum(cp.multiply(objective.gains, policy))
    weight = objective.fairness_weight
    status = _solve((1 - weight) * utility - weight * dependence, policy, constraints)
    best = project(policy.value)
    if status != cp.OPTIMAL and optimality_gap(objective.gradient(best), best) > _PROVEN_GAP:
        raise SolverError(f"The solver did not reach the optimum: its status is {status!r}.")
    return best


def best_balanced_policy(gains: FloatArray, directions: FloatArray) -> FloatArray:
    """Return the most useful policy that is orthogonal to ``directions[cell, rank]``."""
    policy = _policy_variable(gains)
    # The last action follows from the others, and repeating its constraints only adds rounding.
    balanced = [directions.T @ policy[:, :-1] == 0] if directions.size else []
    status = _solve(cp.sum(cp.multiply(gains, policy)), policy, balanced)
    if status != cp.OPTIMAL:
        raise SolverError(f"The solver did not reach the optimum: its status is {status!r}.")
    return project(policy.value)


def _policy_variable(gains: FloatArray) -> Any:
    return cp.Variable(gains.shape, nonneg=True)


def _row_norms(c: Any, p: float) -> tuple[Any, list[Any]]:
    if p in (1, 2):
        return cp.norm(c, p, axis=1), []
    # ‖c‖_p ≤ t exactly when |c_i| ≤ r_i^(1/p) t^(1 − 1/p) for some r that sums to t.
    sizes, shares = cp.Variable(c.shape[0], nonneg=True), cp.Variable(c.shape)
    repeated = sizes[np.arange(c.size) // c.shape[1]]
    cones = cp.PowCone3D(shares.flatten(order="C"), repeated, c.flatten(order="C"), 1 / p)
    return sizes, [cones, cp.sum(shares, axis=1) == sizes]


def _solve(goal: Any, policy: Any, constraints: list[Any]) -> str:
    problem = cp.Problem(cp.Maximize(goal), [cp.sum(policy, axis=1) == 1, *constraints])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # The status says so.
        try:
            problem.solve(solver=cp.CLARABEL)
        except cp.SolverError as error:
            raise SolverError(f"The solver failed: {error}") from None
    if policy.value is None:
        raise SolverError(f"The solver found no rule: its status is {problem.status!r}.")
    return str(problem.status)
