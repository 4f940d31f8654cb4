"""A rule's decisions in each of a belief's draws."""

from typing import NamedTuple

import numpy as np

from subjfair.base.checks import check_numbers
from subjfair.base.types import FloatArray
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.sampled import SampledBelief
from subjfair.measures.tables import apply_policy, expected_utility
from subjfair.rules.building import groups_in, values_in
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.table import Rule
from subjfair.rules.utility import Utility
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.features import rows_of
from subjfair.tables.groups import Groups


class DecisionDraws(NamedTuple):
    """Weighted draws of decisions, and the cases behind them."""

    decisions: FloatArray  # [draw, action, outcome, group], with one outcome if none is known
    weights: FloatArray  # [draw]
    utility: FloatArray  # [draw]
    mean_utility: float  # It is exact, unlike the mean of the draws.
    cases: FloatArray  # [outcome, group]
    groups: Groups  # none of them pooled
    assumptions: Assumptions
    #: ``[cell, action]``, if the rule is one table over a belief's cells.
    policy: FloatArray | None = None


def in_belief(
    rule: DecisionRule, belief: Belief, payoffs: Utility, n: int, rng: np.random.Generator
) -> DecisionDraws:
    """Apply a rule to a belief's draws."""
    space = belief.space
    in_the_cells = belief.reads_group and space.groups.among(rule.levels)
    is_one_table = isinstance(rule, Rule) or in_the_cells or not rule.reads_group
    policy = rule.policy_on(space.cells) if is_one_table else None
    is_by_table = payoffs.table is not None and "stakes" not in rule.settings
    if policy is not None and is_by_table:
        decisions, weights = belief.decided_draws(policy, n, rng)
        earned = expected_utility(decisions, payoffs.values)
        mean = float(expected_utility(apply_policy(policy, belief.mean_joint()), payoffs.values))
    elif policy is not None and payoffs.by_draw is not None and isinstance(belief, SampledBelief):
        decisions, weights = belief.decided_draws(policy, n, rng)
        earned = np.einsum(
            "dxyz,dx->d", belief.joint_tables, (payoffs.by_draw * policy).sum(axis=2)
        )
        mean = float(weights @ earned)
    else:
        policies = _policy_of_each_group(rule, belief) if policy is None else policy[None]
        policies = np.broadcast_to(policies, (space.shape[2], *policies.shape[1:]))
        if isinstance(belief, RegressionBelief) and payoffs.function and payoffs.edges is not None:
            decisions, earned, mean = _with_numeric_outcomes(belief, payoffs, policies, n, rng)
            weights = np.full(n, 1 / n)
        else:
            values = values_in(belief, payoffs)
            if payoffs.table is not None:
                values = values * _stakes_of_cells(rule, belief)[:, None, None]
            gains = np.einsum("zxa,xya->xyz", policies, values)
            batches = []
            for joint, mass in belief.joint_draws(n, rng):
                batches.append((_decided(policies, joint), mass, np.tensordot(joint, gains, 3)))
            decisions, weights, earned = map(np.concatenate, zip(*batches, strict=True))
            mean = (gains * belief.mean_joint()).sum()
    cases = belief.observed.table.sum(axis=0)
    groups = groups_in(belief)
    return DecisionDraws(
        decisions, weights, earned, float(mean), cases, groups, Assumptions(), policy
    )


def _decided(policies: FloatArray, joint: FloatArray) -> FloatArray:
    """Apply ``policies[group, cell, action]`` to draws of the joint table."""
    return np.stack([own.T @ joint[..., z] for z, own in enumerate(policies)], axis=-1)


def _with_numeric_outcomes(
    belief: RegressionBelief,
    payoffs: Utility,
    policies: FloatArray,
    n: int,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray, float]:
    """Return draws of the decisions and of the utility, which no bands give, and its mean."""
    worth = belief.held_expectations(payoffs.on(belief.rows))  # [action, draw, cell]
    decisions = []
    earned = []
    for at, joint in belief.numbered_draws(n, rng):
        decisions.append(_decided(policies, joint))
        people = np.einsum("dxyz,zxa->adx", joint, policies, optimize=True)
        earned.append(np.einsum("adx,adx->d", people, worth[:, at]))
    mean = np.einsum("xyz,zxa,ax->", belief.mean_joint(), policies, worth.mean(axis=1))
    return np.concatenate(decisions), np.concatenate(earned), float(mean)


def _policy_of_each_group(rule: DecisionRule, belief: Belief) -> FloatArray:
    """Return ``policy[group, cell, action]``."""
    cells = belief.space.cells
    groups = rows_of(belief.space.groups)
    members = (groups.iloc[[z] * len(cells)].reset_index(drop=True) for z in range(len(groups)))
    return np.array([rule.policy_on(cells, each) for each in members])


def _stakes_of_cells(rule: DecisionRule, belief: Belief) -> FloatArray:
    """Return what multiplies each cell's utility: NaN if the cells do not say."""
    cells = belief.space.cells
    column = rule.settings.get("stakes")
    if column is None:
        return np.ones(len(cells))
    if column not in cells.names:
        return np.full(len(cells), np.nan)
    return check_numbers("stakes", rows_of(cells)[column].astype(float))
