"""The steps that every way of choosing a rule shares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from subjfair.base.checks import check_kind
from subjfair.base.errors import warn
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.regressions.outcomes import check_defined
from subjfair.measures.choice import FEW_PEOPLE, variety
from subjfair.measures.tables import by_action, normalised, without_groups
from subjfair.rules.effects import Inversions, Ranking
from subjfair.rules.kinds.formulas import Formula
from subjfair.rules.kinds.table import Rule
from subjfair.rules.utility import Utility
from subjfair.rules.utility_function import UtilityFunction
from subjfair.tables.groups import Groups


def read_problem(
    belief: Belief, utility: Any, actions: Sequence[Label] = ()
) -> tuple[Belief, Utility]:
    """Check the belief, repeat its caveats as warnings, and return it with the utility.

    Its cells then tell apart whatever the utility reads.
    """
    check_kind("belief", belief, Belief, "a fitted belief, as from DirichletNetwork().fit(x, y, z)")
    for caveat in belief.caveats:
        warn(caveat)
    if callable(utility):
        function = UtilityFunction.of(utility, belief.readable_rows, belief.outcome_values)
        utility = Utility.of_function(function, belief.space.outcomes)
    payoffs = Utility.of(utility, belief.space.outcomes, actions)
    return belief.reading(payoffs.columns), payoffs


def values_in(belief: Belief, payoffs: Utility) -> FloatArray:
    """Return the utility in a belief's tables, as ``values[(cell,) outcome, action]``.

    Within bands of a numeric outcome it is each cell's mean, whichever the band.
    """
    if payoffs.table is not None:
        return payoffs.table
    n_cells, n_outcomes, _ = belief.space.shape
    if payoffs.by_draw is not None:
        return np.asarray(payoffs.by_draw.mean(axis=0)[:, None].repeat(n_outcomes, axis=1))
    if isinstance(belief, RegressionBelief) and payoffs.edges is not None:
        means = belief.regression.mean_of(
            payoffs.on(belief.rows), belief.rows, len(payoffs.actions)
        )
        return np.asarray(means.T[:, None].repeat(n_outcomes, axis=1))
    rows = belief.rows if isinstance(belief, RegressionBelief) else belief.readable_rows
    y = belief.outcome_values[:, None].repeat(n_cells, axis=1)
    return check_defined(payoffs.on(rows)(y, np.arange(n_cells))).T


def build_rule(
    belief: Belief, payoffs: Utility, policy: FloatArray, method: str, **details: Any
) -> Rule:
    """Label a policy. Its fallback treats a person as the population is treated on average."""
    policy = np.clip(policy, 0, None)
    policy /= policy.sum(axis=1, keepdims=True)
    fallback = cell_shares(belief) @ policy
    fallback /= fallback.sum()
    groups = tuple(belief.space.groups.labels)
    return Rule(belief.space.cells, payoffs, policy, fallback, method, _groups=groups, **details)


def formula_rule(
    belief: RegressionBelief, payoffs: Utility, formula: Formula, method: str, **details: Any
) -> Rule:
    """Return a rule for any rows, whose table shows what it gives the fitted ones."""
    policy = formula.policy_for(belief.rows, payoffs)
    if belief.space.groups.among(belief.space.cells.names):
        details["settings"] = {**details.get("settings", {}), "reads_group": True}
    return build_rule(belief, payoffs, policy, method, formula=formula, **details)


def cell_worth(belief: Belief, values: FloatArray) -> FloatArray:
    """Return each action's expected utility, as ``worth[action, cell]``."""
    return by_action(normalised(without_groups(belief.mean_joint()), axis=1), values).T


def cell_blocks(belief: Belief) -> IntArray:
    """Return which cells are ranked together: each group's, if the cells read the group."""
    cells = belief.space.cells
    read = [belief.space.groups.among([name]) for name in cells.names]
    if not any(read):
        return np.zeros(len(cells), dtype=np.intp)
    return np.unique(cells.codes[:, read], axis=0, return_inverse=True)[1].ravel()


def cell_ranking(belief: Belief, values: FloatArray, selected: int) -> Ranking:
    """Score each cell by what selecting it gains."""
    worth = cell_worth(belief, values)
    return Ranking(worth[selected] - worth[1 - selected], cell_blocks(belief))


def noting_inversions(rule: Rule, belief: Belief, values: FloatArray) -> Rule:
    """Have a rule say so, if it balances the groups by passing over people with better scores."""
    if len(rule.payoffs.actions) != 2:
        return rule
    selected = rule.selection()
    ranking = cell_ranking(belief, values, selected)
    found = Inversions.of(rule.policy[:, selected], cell_shares(belief), ranking)
    return replace(rule, _notes=(found.describe(),)) if found.are_large else rule


def cell_shares(belief: Belief) -> FloatArray:
    """Return the expected share of the population in each cell."""
    return np.asarray(np.einsum("xyz->x", belief.mean_joint()))


def warn_if_constant(rule: Rule, belief: Belief) -> Rule:
    """Warn of a rule that hardly reads its features: it looks fair only because it is blind."""
    if len(rule.cells) > 1:
        actions = rule.payoffs.actions.labels
        check_variety(f"{rule.method} rule", rule.policy, cell_shares(belief), actions)
    return rule


def check_variety(name: str, policy: FloatArray, shares: FloatArray, actions: list[Label]) -> None:
    """Warn if ``policy[cell, action]`` treats nearly all of the `shares` of people alike."""
    average = shares @ policy
    if average.max() >= 1 - FEW_PEOPLE:
        warn(
            f"The {name} is nearly constant: it gives the same action, "
            f"{actions[average.argmax()]!r}, to {average.max():.1%} of people."
        )
    elif variety(policy, shares) <= FEW_PEOPLE:
        warn(f"The {name} is nearly constant: it gives everyone about the same probabilities.")


def groups_in(belief: Belief) -> Groups:
    """Return a belief's groups, each with its cases, or failing those its expected share."""
    table = belief.observed.table
    weights = (table if table.any() else belief.mean_joint()).sum(axis=(0, 1))
    return Groups.each(belief.space.groups, weights, weights)
