"""The steps that every way of choosing a rule shares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from subjfair.base.checks import check_kind
from subjfair.base.errors import warn
from subjfair.base.types import FloatArray, Label
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.measures.choice import FEW_PEOPLE, variety
from subjfair.measures.tables import normalised
from subjfair.rules.effects import Inversions, Ranking
from subjfair.rules.kinds.formulas import Formula
from subjfair.rules.kinds.table import Rule
from subjfair.rules.utility import Utility
from subjfair.tables.groups import Groups


def read_problem(belief: Belief, utility: Any, actions: Sequence[Label] = ()) -> Utility:
    """Check the belief, repeat its caveats as warnings, and return the utility table."""
    check_kind("belief", belief, Belief, "a fitted belief, as from DirichletNetwork().fit(x, y, z)")
    for caveat in belief.caveats:
        warn(caveat)
    return Utility.of(utility, belief.space.outcomes, actions)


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
    policy = formula.policy_for(belief.rows, payoffs.values)
    if belief.space.groups.among(belief.space.cells.names):
        details["settings"] = {**details.get("settings", {}), "reads_group": True}
    return build_rule(belief, payoffs, policy, method, formula=formula, **details)


def cell_ranking(belief: Belief, payoffs: Utility, selected: int) -> Ranking:
    """Score each cell by what selecting it gains: group by group, if the cells read the group."""
    space = belief.space
    worth = normalised(np.einsum("xyz->xy", belief.mean_joint()), axis=1) @ payoffs.values
    read = [space.groups.among([name]) for name in space.cells.names]
    block = np.zeros(len(worth), dtype=np.intp)
    if any(read):
        block = np.unique(space.cells.codes[:, read], axis=0, return_inverse=True)[1].ravel()
    return Ranking(worth[:, selected] - worth[:, 1 - selected], block)


def noting_inversions(rule: Rule, belief: Belief) -> Rule:
    """Have a rule say so, if it balances the groups by passing over people with better scores."""
    if len(rule.payoffs.actions) != 2:
        return rule
    selected = rule.payoffs.selecting(rule.positive_outcome(), None).selected
    selected = 1 if selected is None else selected
    ranking = cell_ranking(belief, rule.payoffs, selected)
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
