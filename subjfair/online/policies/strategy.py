"""A policy's mathematics, batched over runs: from evidence to a rule.

A live policy is one run, which takes a step at a time. A simulation is many, which use `margin`
to skip the steps at which nothing can happen.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.online.models.information import log_prior_of


@dataclass
class State:
    """What each run remembers."""

    log_likelihood: FloatArray  # [run, hypothesis]
    rule: FloatArray  # [run, context]: the rule played last
    chosen: IntArray  # [run]: the hypothesis that CAFE has settled on, or −1
    beaten: BoolArray  # [run, v, w]: v has at some time passed the threshold against w

    def __getitem__(self, runs: Any) -> "State":
        return State(*(array[runs] for array in vars(self).values()))

    def __setitem__(self, runs: Any, other: "State") -> None:
        for name, array in vars(self).items():
            array[runs] = getattr(other, name)


class Strategy:
    """Play the first rule for ever. A subclass says how the rule follows the evidence."""

    # The most by which one more step, with no evidence, can use up the margin.
    drift = 0.0
    only_rises = True
    remembers_pairs = False

    def __init__(
        self, prior: FloatArray, first_rule: FloatArray, goals: FloatArray | None = None
    ) -> None:
        self.log_prior = log_prior_of(prior)
        self.first_rule = first_rule
        self.goals = goals  # [hypothesis, context]: the rules that it explores its way up to

    def start(self, runs: int) -> State:
        """Return the state before any outcome."""
        count = len(self.log_prior)
        pairs = np.eye(count if self.remembers_pairs else 0, dtype=bool)
        state = State(
            np.zeros((runs, count)),
            np.tile(self.first_rule, (runs, 1)),
            np.full(runs, -1),
            np.tile(pairs, (runs, 1, 1)),
        )
        self.weigh(state)
        return state

    def weigh(self, state: State) -> None:
        """Note, in place, whatever must be remembered about the likelihoods as they now stand."""

    def rule(self, state: State, made: IntArray) -> FloatArray:
        """Return ``rule[run, context]`` for the decision that follows ``made[run]`` others."""
        return state.rule

    def margin(self, state: State, made: IntArray) -> FloatArray:
        """Return how far some log-likelihood ratio must move before anything can change.

        The state's rule is up to date. The margin is infinite if it will never change again.
        """
        return np.full(len(made), np.inf)


def steps_ahead(horizon: int, made: IntArray) -> IntArray:
    """Return how many more decisions to plan for: the rest, and never fewer than so far.

    Planning for the rest alone would make a policy reckless just before its horizon, and leave it
    with no plan after. The logarithm changes by at most 2 / horizon a step.
    """
    return np.maximum(horizon - made, made)
