"""A rule beside the unconstrained one, as a belief sees both."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import whole_seed
from subjfair.base.types import Label, Seed
from subjfair.base.wording import ENOUGH_CASES
from subjfair.beliefs.belief import Belief
from subjfair.measures.choice import bayes_policy
from subjfair.promises.promise import Gap
from subjfair.rules.building import build_rule, cell_ranking, values_in
from subjfair.rules.effects import Effects
from subjfair.rules.evaluating.evaluation import evaluate
from subjfair.rules.evaluating.result import DENIED, Evaluation
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.utility import Utility

_SHARED = ("selected", "stakes")  # the settings that say what the figures of both rules mean


@dataclass(frozen=True, eq=False)
class Comparison:
    """The evaluations of two rules, keyed "unconstrained" and "fair"."""

    belief: Belief
    evaluations: Mapping[str, Evaluation]
    positive: Label | None
    #: Groups with so few cases of some outcome that doubt about them alone can fill the gaps.
    small_groups: list[Label]
    #: The gaps between the other groups, if some are small and two or more are not.
    large_group_gaps: Mapping[str, pd.DataFrame] | None
    seed: int


def compare_with_unconstrained(
    rule: DecisionRule,
    belief: Belief,
    *,
    positive: Any = None,
    credibility: float | None = None,
    rng: Seed = None,
) -> Comparison:
    """Evaluate a rule and the Bayes rule for the same utility."""
    payoffs = Utility.of(rule.payoffs, belief.space.outcomes)
    belief = belief.reading(payoffs.columns)
    policy = bayes_policy(belief.mean_joint(), values_in(belief, payoffs))
    settings = {name: value for name, value in rule.settings.items() if name in _SHARED}
    unconstrained = build_rule(belief, payoffs, policy, "bayes", settings=settings)
    rules = {"unconstrained": unconstrained, "fair": rule}

    if credibility is None:
        credibility = rule.certificate.credibility if rule.certificate else 0.95
    positive = rule.positive_outcome(positive)
    p, q = rule.powers
    criteria = []
    if certificate := rule.certificate:  # The trade-off is drawn against the first one's gap.
        criteria = [Gap(certificate.criterion), *certificate.promises]
    # One seed for every evaluation, so that gaps among some groups never exceed those of all.
    seed = whole_seed(rng)
    evaluated = partial(
        evaluate,
        belief=belief,
        positive=positive,
        criteria=criteria,
        p=p,
        q=q,
        credibility=credibility,
        rng=seed,
    )
    with warnings.catch_warnings():  # The findings give this doubt a place of its own.
        warnings.filterwarnings("ignore", DENIED)
        evaluations = {name: evaluated(each) for name, each in rules.items()}

    cases = belief.observed.table.sum(axis=0)
    groups = belief.space.groups.labels
    fewest = cases.min(axis=0) if cases.any() else np.full(len(groups), np.inf)
    small = [group for group, n in zip(groups, fewest, strict=True) if n < ENOUGH_CASES]
    large = [group for group in groups if group not in small]
    gaps = None
    if small and len(large) >= 2:
        gaps = {name: evaluated(each, groups=large).gaps for name, each in rules.items()}
    at = payoffs.labels(positive).positive
    label = None if at is None else belief.space.outcomes.labels[at]
    return Comparison(belief, evaluations, label, small, gaps, seed)


def effects_in(rule: DecisionRule, belief: Belief) -> Effects | None:
    """Return what a rule with two actions does under the belief's posterior mean."""
    space = belief.space
    joint = belief.mean_joint()
    payoffs = Utility.of(rule.payoffs, space.outcomes)
    if len(payoffs.actions) != 2:
        return None
    at = rule.selection()
    values = values_in(belief, payoffs)
    before = bayes_policy(joint, values)[:, at]
    after = rule.policy_on(space.cells)[:, at]
    ranking = cell_ranking(belief, values, at)
    return Effects.of(before, after, joint.sum(axis=1), space.groups.labels, ranking)
