"""A fair rule beside the unconstrained one, as the commands and the report show it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import whole_seed
from subjfair.base.types import Label, Seed
from subjfair.base.wording import ENOUGH_CASES
from subjfair.beliefs.belief import Belief
from subjfair.measures.choice import bayes_policy
from subjfair.rules.building import build_rule, cell_ranking
from subjfair.rules.effects import Effects
from subjfair.rules.evaluating.evaluation import Evaluation, evaluate
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.utility import Utility

_SHARED = ("selected", "stakes")  # the settings that say what the figures of both rules mean


@dataclass(frozen=True, eq=False)
class Comparison:
    """Both rules and their evaluations, each keyed "unconstrained" and "fair".

    Attributes
    ----------
    outcome, positive : label or None
        The name of the outcome's column and its positive value, where it has them.
    small_groups : list
        Groups with fewer than `ENOUGH_CASES` of some outcome. Uncertainty about them alone can
        fill the gaps between all groups.
    large_group_gaps : mapping or None
        The gaps between the other groups, if some groups are small and two or more are not.
    """

    rules: Mapping[str, Any]  # The fair one is of the kind that was given.
    evaluations: Mapping[str, Evaluation]
    outcome: Label | None
    positive: Label | None
    small_groups: list[Label]
    large_group_gaps: Mapping[str, pd.DataFrame] | None


def compare_with_unconstrained(
    rule: DecisionRule,
    belief: Belief,
    *,
    positive: Any = None,
    credibility: float = 0.95,
    rng: Seed = None,
) -> Comparison:
    """Evaluate a rule and the Bayes rule for the same utility."""
    payoffs = Utility.of(rule.payoffs, belief.space.outcomes)
    policy = bayes_policy(belief.mean_joint(), payoffs.values)
    settings = {name: value for name, value in rule.settings.items() if name in _SHARED}
    free = build_rule(belief, payoffs, policy, "bayes", settings=settings)
    rules = {"unconstrained": free, "fair": rule}
    positive, (p, q) = rule.positive_outcome(positive), rule.powers
    options: dict[str, Any] = {
        "positive": positive,
        "criteria": rule.certificate.promises if rule.certificate else (),
        "p": p,
        "q": q,
        "credibility": credibility,
        # One seed for every evaluation, so that gaps among some groups never exceed those of all.
        "rng": whole_seed(rng),
    }
    with warnings.catch_warnings():  # A report gives this doubt a place of its own.
        warnings.filterwarnings("ignore", "These cases do not support the promise")
        evaluations = {name: evaluate(each, belief, **options) for name, each in rules.items()}

    cases, groups = belief.observed.table.sum(axis=0), belief.space.groups.labels
    fewest = cases.min(axis=0) if cases.any() else np.full(len(groups), np.inf)
    small = [group for group, n in zip(groups, fewest, strict=True) if n < ENOUGH_CASES]
    large = [group for group in groups if group not in small]
    gaps = None
    if small and len(large) >= 2:
        gaps = {
            name: evaluate(each, belief, groups=large, **options).gaps
            for name, each in rules.items()
        }
    outcomes = belief.space.outcomes
    name = outcomes.names[0] if outcomes.is_named and len(outcomes.columns) == 1 else None
    at = payoffs.labels(positive).positive
    label = None if at is None else outcomes.labels[at]
    return Comparison(rules, evaluations, name, label, small, gaps)


def effects_in(rule: DecisionRule, belief: Belief) -> Effects | None:
    """Return what a rule with two actions does in the belief's mean world."""
    space, joint = belief.space, belief.mean_joint()
    payoffs = Utility.of(rule.payoffs, space.outcomes)
    if len(payoffs.actions) != 2:
        return None
    at = selection(rule)
    before = bayes_policy(joint, payoffs.values)[:, at]
    after = rule.policy_on(space.cells)[:, at]
    ranking = cell_ranking(belief, payoffs, at)
    return Effects.of(before, after, joint.sum(axis=1), space.groups.labels, ranking)


def selection(rule: DecisionRule, positive: Any = None) -> int:
    """Return which of two actions counts as selection: the second, if nothing says."""
    labels = rule.payoffs.selecting(rule.positive_outcome(positive), rule.settings.get("selected"))
    return 1 if labels.selected is None else labels.selected
