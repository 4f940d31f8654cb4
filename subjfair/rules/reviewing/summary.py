"""A regression's many rows as a few hundred kinds of people, on which a report is quick.

Rows are merged only if both rules decide alike on them and the belief says nearly the same of them.
A randomised rule's row is shared out among its actions. So the rules' mean rates are as they were.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from subjfair.base.types import FloatArray, IntArray
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.sampled import SampledBelief
from subjfair.measures.neighbours import neighbourhoods
from subjfair.measures.tables import draw_dirichlet, normalised
from subjfair.measures.thresholds import unit_of
from subjfair.rules.building import cell_worth
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.counts import Counts

_NEIGHBOURHOODS = 64
_DRAWS = 1000
_MOST_ENTRIES = 5_000_000  # rows × draws of the regression, with at least the fewest draws
_FEWEST_DRAWS = 200


class Applied(NamedTuple):
    """A belief, with the utility and two rules' ``policy[cell, action]`` in its cells."""

    belief: Belief
    payoffs: Utility
    policy: FloatArray
    unconstrained: FloatArray


def summarised(whole: Applied, values: FloatArray, rng: np.random.Generator) -> Applied:
    """Merge a regression's cells, whose utility has these `values`."""
    belief = whole.belief
    assert isinstance(belief, RegressionBelief)
    space = belief.space
    cell, action = whole.policy.nonzero()
    keys = [_alike(belief, values)[cell], action, whole.unconstrained.argmax(axis=1)[cell]]
    flat = np.ravel_multi_index(keys, [key.max() + 1 for key in keys])
    _, first, point = np.unique(flat, return_index=True, return_inverse=True)
    parts = sparse.csr_array(
        (whole.policy[cell, action], (point, cell)), (len(first), len(space.cells))
    )
    sizes = parts @ belief.cell_sizes
    average = sparse.diags_array(1 / sizes) @ parts @ sparse.diags_array(belief.cell_sizes)

    n_taken = min(max(_MOST_ENTRIES // len(space.cells), _FEWEST_DRAWS), _DRAWS)
    taken = rng.permutation(belief.mcmc.size)[:n_taken]
    draws = [_merged(average, each) for each in belief.conditionals_at(taken)]
    conditionals = np.concatenate(draws)
    # The draws that were taken are moved to the mean of all, which is exact.
    mean = _merged(average, normalised(belief.mean_joint(), axis=(1, 2))[None])
    conditionals = normalised(conditionals * mean / conditionals.mean(axis=0).clip(1e-300), (2, 3))
    turn = np.arange(_DRAWS) % len(taken)
    joint = draw_dirichlet(sizes, _DRAWS, rng)[..., None, None] * conditionals[turn]

    payoffs = whole.payoffs
    if payoffs.function:
        worth = np.moveaxis(belief.held_expectations(payoffs.on(belief.rows), taken), 0, -1)
        by_draw = _merged(average, worth)
        by_draw += _merged(average, cell_worth(belief, values).T[None]) - by_draw.mean(axis=0)
        payoffs = replace(payoffs, by_draw=by_draw[turn])
    points = replace(space, cells=Axis.from_labels(range(len(first))))
    cases = Counts(points, _merged(parts, belief.observed.table[None])[0])
    policy = np.eye(whole.policy.shape[1])[action[first]]
    return Applied(
        SampledBelief.over(cases, joint, caveats=belief.caveats),
        payoffs,
        policy,
        whole.unconstrained[cell[first]],
    )


def _alike(belief: RegressionBelief, values: FloatArray) -> IntArray:
    """Number the cells' neighbourhoods, by P(y, z | x) and by what each action gains."""
    shares = normalised(belief.mean_joint(), axis=(1, 2))
    worth = cell_worth(belief, values)
    gains = worth - worth[0]
    where = np.hstack([np.sqrt(shares).reshape(len(shares), -1), gains.T / (4 * unit_of(gains))])
    return neighbourhoods(where, _NEIGHBOURHOODS)


def _merged(weights: sparse.csr_array, draws: FloatArray) -> FloatArray:
    """Apply ``weights[point, cell]`` to ``draws[draw, cell, ...]``."""
    by_cell = np.moveaxis(draws, 1, 0)
    merged = weights @ by_cell.reshape(len(by_cell), -1)
    return np.moveaxis(merged.reshape(-1, *by_cell.shape[1:]), 0, 1)
