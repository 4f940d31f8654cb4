"""Rules that are free in every cell, found by linear programming."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.special import ndtri

from subjfair.base.errors import SolverError
from subjfair.base.types import FloatArray
from subjfair.measures.choice import relative_to_best, stakes
from subjfair.measures.tables import action_gains, normalised
from subjfair.promises.promise import Gap
from subjfair.rules.certified.families import Target
from subjfair.rules.certified.limits import Limits
from subjfair.rules.certified.terms import Terms

_MOST_ENTRIES = 50_000
_INFEASIBLE = 2


def sharp_policy(
    table: FloatArray, values: FloatArray, sizes: FloatArray, target: Target, terms: Terms
) -> FloatArray | None:
    """Return the best ``policy[cell, action]`` in one draw, with room left for sampling error.

    Soft rules cannot quite reach the corner where a well-known table has its optimum. This is None
    unless the error, from the `sizes` of the rates, is small beside the gaps in the `target`.
    """
    if terms.right is not None:  # The program has only the rates of actions.
        return None
    limits = Limits.of(terms, target)
    variance = 0.25 / (sizes.ravel() + 1)
    variance = np.tile(variance, len(terms.events))
    room = ndtri(1 - (1 - terms.credibility) / sizes.size) * limits.excess(variance, variance)[1]
    narrow = [room.max() > gap.at_most / 2 for gap in target if isinstance(gap, Gap)]
    if any(narrow) or table.size > _MOST_ENTRIES:
        return None
    gains = action_gains(table, values)
    limits = limits._replace(most=limits.most - room)
    shares = cell_shares(table[None], terms)
    return best_for_draws(shares, np.ones(1), gains, terms.events, limits, 1)


def cell_shares(joint_draws: FloatArray, terms: Terms) -> FloatArray:
    """Return the share of each rate's people in each cell, as ``shares[draw, cell, rate]``."""
    tables = [
        terms.by_condition(joint_draws, p).reshape(*joint_draws.shape[:2], -1)
        for p in terms.promises
    ]
    return normalised(np.concatenate(tables, axis=-1), axis=1)


def best_for_draws(
    shares: FloatArray,
    weights: FloatArray,
    gains: FloatArray,
    events: FloatArray,
    limits: Limits,
    credibility: float,
) -> FloatArray | None:
    """Return the best ``policy[cell, action]`` that is within the limits in enough of the draws.

    A mixed-integer program in the policy, its rates in each draw, and a flag for each draw that
    excuses it from every limit. A limit on a rate that has no people does not apply.
    """
    n_fixed_draws, n_cells, n_rates = shares.shape
    n_actions = gains.shape[1]
    each_rate = sparse.eye_array(len(events) * n_rates).tocsr()
    rates = sparse.vstack(
        [sparse.kron(sparse.coo_array(events), joint_draw.T) for joint_draw in shares]
    )
    pairs = (
        each_rate[limits.high] * limits.up[:, None] - each_rate[limits.low] * limits.down[:, None]
    )
    defined = np.tile(shares.any(axis=1), len(events))
    most = np.where(defined[:, limits.high] & defined[:, limits.low], limits.most, np.inf).ravel()
    each_draw = sparse.eye_array(n_fixed_draws)
    matrix = sparse.block_array(
        [
            [rates, -sparse.eye_array(rates.shape[0]), None],
            [
                None,
                sparse.kron(each_draw, pairs),
                sparse.kron(each_draw, -np.ones((pairs.shape[0], 1))),
            ],
            [sparse.kron(np.ones((1, n_actions)), sparse.eye_array(n_cells)), None, None],
            [None, None, sparse.coo_array(weights[None])],
        ]
    )
    alpha = 1 - credibility + 1e-12
    sizes = [rates.shape[0], len(most), n_cells, 1]
    lower = np.repeat([0, -np.inf, 1, 0], sizes)
    upper = np.concatenate([np.zeros(sizes[0]), most, np.ones(n_cells), [alpha]])
    n_free = matrix.shape[1] - n_fixed_draws
    losses = relative_to_best(gains) / (stakes(gains) or 1)
    found = milp(
        -np.pad(losses.T.ravel(), (0, matrix.shape[1] - gains.size)),
        constraints=LinearConstraint(matrix, lower, upper),
        integrality=np.arange(matrix.shape[1]) >= n_free,
        # The solver's tolerances are absolute, so a draw is ruled inexcusable here, not there.
        bounds=Bounds(0, np.concatenate([np.full(n_free, 1 + 1e-9), weights <= alpha])),
        options={"mip_rel_gap": 1e-9},
    )
    if found.status == _INFEASIBLE:
        return None
    if not found.success:
        raise SolverError(f"No certified rule was found: {found.message}")
    return normalised(np.clip(found.x[: gains.size].reshape(n_actions, -1).T, 0, 1), axis=1)
