"""The steps that every way of choosing a rule shares."""

from typing import Any

import numpy as np

from subjfair.base.errors import InputError, warn
from subjfair.base.types import FloatArray
from subjfair.beliefs.belief import Belief
from subjfair.measures.choice import FEW_PEOPLE, variety
from subjfair.rules.rule import Rule
from subjfair.rules.utility import Utility


def read_problem(belief: Belief, utility: Any) -> Utility:
    """Check the belief, repeat its caveats as warnings, and return the utility table."""
    if not isinstance(belief, Belief):
        raise InputError(
            f"belief must be a fitted belief, not {type(belief).__name__}. "
            "DirichletNetwork().fit(x, y, z) makes one."
        )
    for caveat in belief.caveats:
        warn(caveat)
    return Utility.of(utility, belief._space.outcomes)


def build_rule(
    belief: Belief, payoffs: Utility, policy: FloatArray, method: str, **details: Any
) -> Rule:
    """Label a policy. Its fallback treats a person as the population is treated on average."""
    policy = np.clip(policy, 0, None)
    policy /= policy.sum(axis=1, keepdims=True)
    fallback = cell_shares(belief) @ policy
    return Rule(belief._space.cells, payoffs, policy, fallback / fallback.sum(), method, **details)


def cell_shares(belief: Belief) -> FloatArray:
    """Return the expected share of the population in each cell."""
    return np.asarray(np.einsum("xyz->x", belief._mean_joint()))


def warn_if_constant(rule: Rule, belief: Belief) -> Rule:
    """Warn of a rule that hardly reads its features: it looks fair only because it is blind."""
    if len(rule._cells) == 1:
        return rule
    shares = cell_shares(belief)
    average = shares @ rule._policy
    if average.max() >= 1 - FEW_PEOPLE:
        action = rule._payoffs.actions.labels[average.argmax()]
        warn(
            f"The {rule.method} rule is nearly constant: it gives the same action, {action!r}, "
            f"to {average.max():.1%} of people."
        )
    elif variety(rule._policy, shares) <= FEW_PEOPLE:
        warn(f"The {rule.method} rule is nearly constant: it gives everyone about the same odds.")
    return rule
