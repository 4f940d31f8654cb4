"""Rules that are free in every cell, found by linear programming."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.special import ndtri

from subjfair.base.errors import SolverError
from subjfair.base.types import FloatArray
from subjfair.measures.choice import relative_to_best, stakes
from subjfair.measures.tables import action_gains, normalised
from subjfair.rules.certified.terms import Terms

_MOST_ENTRIES = 50_000


def sharp_policy(
    table: FloatArray, sizes: FloatArray, target: float, terms: Terms
) -> FloatArray | None:
    """Return the best ``policy[cell, action]`` in one world, with room left for sampling error.

    Soft rules cannot quite reach the corner where a well-known table has its optimum. This is None
    unless the error, from ``sizes[condition, group]`` cases, is small beside the `target`.
    """
    variances = np.sort(0.25 / (sizes + 1), axis=1)[:, -2:].sum(axis=1)
    room = ndtri(1 - (1 - terms.credibility) / sizes.size) * np.sqrt(variances.max())
    if room > target / 2 or table.size > _MOST_ENTRIES:
        return None
    shares, gains = (
        normalised(terms.by_condition(table), axis=0),
        action_gains(table, terms.utility),
    )
    return best_for_worlds(shares[None], np.ones(1), gains, target - room, terms.credibility)


def best_for_worlds(
    shares: FloatArray, weights: FloatArray, gains: FloatArray, tolerance: float, credibility: float
) -> FloatArray:
    """Return the best ``policy[cell, action]`` that is within tolerance in enough of the worlds.

    A mixed-integer program: in each world, the groups' rates of an action under a condition lie
    within the tolerance above a common floor, unless that world is excused.
    """
    n_worlds, n_cells, _, n_groups = shares.shape
    n_actions = gains.shape[1]
    by_rate = np.moveaxis(shares, 1, -1).reshape(-1, n_cells)
    defined = np.flatnonzero(by_rate.any(axis=1))
    each_action = sparse.eye_array(n_actions)
    rates = sparse.kron(by_rate[defined], each_action)
    floors = sparse.kron(np.eye(len(by_rate) // n_groups)[defined // n_groups], each_action)
    worlds = sparse.coo_array(np.eye(n_worlds)[defined // (len(by_rate) // n_worlds)])
    excused = sparse.kron(worlds, np.ones((n_actions, 1)))
    totals = sparse.kron(sparse.eye_array(n_cells), np.ones((1, n_actions)))
    matrix = sparse.block_array(
        [
            [rates, -floors, None],
            [rates, -floors, -excused],
            [totals, None, None],
            [None, None, sparse.coo_array(weights[None])],
        ]
    )
    sizes = [rates.shape[0], rates.shape[0], n_cells, 1]
    lower = np.repeat([0, -np.inf, 1, 0], sizes)
    upper = np.repeat([np.inf, tolerance, 1, 1 - credibility + 1e-12], sizes)
    n_free = matrix.shape[1] - n_worlds
    is_flag = np.arange(matrix.shape[1]) >= n_free
    # The solver's tolerances are absolute, so a world is ruled inexcusable here, not there.
    most = np.concatenate([np.ones(n_free), weights <= upper[-1]])
    losses = relative_to_best(gains) / (stakes(gains) or 1)
    found = milp(
        -np.pad(losses.ravel(), (0, matrix.shape[1] - gains.size)),
        constraints=LinearConstraint(matrix, lower, upper),
        integrality=is_flag,
        bounds=Bounds(0, most),
        options={"mip_rel_gap": 1e-9},
    )
    if not found.success:
        raise SolverError(f"No certified rule was found: {found.message}")
    return normalised(np.clip(found.x[: gains.size].reshape(gains.shape), 0, 1), axis=1)
