"""A fair rule beside the unconstrained one, as the commands and the report show it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.types import Label, Seed
from subjfair.beliefs.belief import Belief
from subjfair.measures.choice import bayes_policy
from subjfair.rules.building import build_rule
from subjfair.rules.evaluation import Evaluation, evaluate
from subjfair.rules.rule import Rule
from subjfair.rules.utility import Utility

# A rate that rests on fewer cases than this is known to no better than about ±18 points.
ENOUGH_CASES = 30


@dataclass(frozen=True, eq=False)
class Comparison:
    """Both rules and their evaluations, each keyed "unconstrained" and "fair".

    Attributes
    ----------
    small_groups : list
        Groups with fewer than `ENOUGH_CASES` of some outcome. Uncertainty about them alone can
        fill the gaps between all groups.
    large_group_gaps : mapping or None
        The gaps between the other groups, if some groups are small and two or more are not.
    """

    rules: Mapping[str, Rule]
    evaluations: Mapping[str, Evaluation]
    small_groups: list[Label]
    large_group_gaps: Mapping[str, pd.DataFrame] | None


def compare_with_unconstrained(
    rule: Rule, belief: Belief, *, positive: Any = None, credibility: float = 0.95, rng: Seed = None
) -> Comparison:
    """Evaluate a rule and the Bayes rule for the same utility."""
    payoffs = Utility.of(rule.payoffs, belief.space.outcomes)
    policy = bayes_policy(belief.mean_joint(), payoffs.values)
    rules = {"unconstrained": build_rule(belief, payoffs, policy, "bayes"), "fair": rule}
    p, q = rule.powers
    options: dict[str, Any] = {
        "positive": rule.settings.get("positive") if positive is None else positive,
        "p": p,
        "q": q,
        "credibility": credibility,
        # One seed for every evaluation, so that gaps among some groups never exceed those of all.
        "rng": int(np.random.default_rng(rng).integers(2**63)),
    }
    evaluations = {name: evaluate(each, belief, **options) for name, each in rules.items()}

    cases, groups = belief.cases.table.sum(axis=0), belief.space.groups.labels
    fewest = cases.min(axis=0) if cases.any() else np.full(len(groups), np.inf)
    small = [group for group, n in zip(groups, fewest, strict=True) if n < ENOUGH_CASES]
    large = [group for group in groups if group not in small]
    gaps = None
    if small and len(large) >= 2:
        gaps = {
            name: evaluate(each, belief, groups=large, **options).gaps
            for name, each in rules.items()
        }
    return Comparison(rules, evaluations, small, gaps)
