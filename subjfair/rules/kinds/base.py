"""What every rule does, whether it is a table or a formula."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import pandas as pd

from subjfair.base.display import Result
from subjfair.base.types import BoolArray, FloatArray, Label, Seed
from subjfair.measures.scores import decision_scores
from subjfair.measures.tables import apply_policy
from subjfair.rules.kinds.lottery import check_ids, draw_actions
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.positive import find_positive
from subjfair.tables.rows import as_frame
from subjfair.tables.space import Space


class DecisionRule(Result):
    """The base of `Rule` and `ParametricRule`."""

    payoffs: Utility
    settings: Mapping[str, Any]

    @property
    def utility(self) -> pd.DataFrame:
        """The utility table that the rule was chosen by, outcomes by actions."""
        return self.payoffs.to_pandas()

    def probabilities(self, x: Any) -> pd.DataFrame:
        """Return the probability of each action for each row of `x`.

        A frame's columns are found by name, and its others are ignored. A label that fitting never
        saw is refused, and so is a gap in a column that had none. A `Rule` gives a new combination
        of known values its `fallback`, with a warning.
        """
        return self.apply(as_frame("x", x))[0]

    def decide(self, x: Any, ids: Any = None, rng: Seed = None) -> pd.Series:
        """Draw an action for each row of `x`.

        With `ids`, a person's decision depends only on their id, their features and the seed: not
        on the order of the rows or on who else is in the batch. The seed is `rng`, or without one
        is fixed by the rule itself. Without `ids`, each row is a fresh draw.

        An id must belong to one person for good. Row numbers that restart in each batch would give
        every batch's first row the same luck.
        """
        return draw_actions(self.probabilities(x), check_ids(x, ids), rng, self.lottery_key)

    @abstractmethod
    def apply(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, BoolArray | None]:
        """Return `probabilities` and, if any row could get a fallback, which rows did."""

    @abstractmethod
    def policy_on(self, cells: Axis) -> FloatArray:
        """Return ``policy[cell, action]`` for a belief's cells, which need not be the rule's."""

    @property
    @abstractmethod
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        """The labels of each column that the rule reads, or None for one of numbers."""

    @property
    @abstractmethod
    def lottery_key(self) -> bytes:
        """The seed of people's luck when none is given. It is part of the saved format."""

    @property
    def _actions(self) -> pd.Index:
        return self.payoffs.actions.index("action")

    @property
    def powers(self) -> tuple[float, float]:
        """The p and q of the rule's own measure of dependence."""
        return self.settings.get("p", 2), self.settings.get("q", 2)

    def positive_outcome(self, given: Any = None) -> Any:
        """Return the positive outcome that was given, or else the rule's own if it has one."""
        return self.settings.get("positive") if given is None else given

    def scores_in(self, space: Space, joint: FloatArray) -> dict[str, FloatArray]:
        """Return the rule's utility, dependence and gaps in each world."""
        decisions = apply_policy(self.policy_on(space.cells), joint)
        utility = Utility.of(self.payoffs, space.outcomes).values
        positive = find_positive(space.outcomes.labels, self.positive_outcome())
        return decision_scores(decisions, utility, self.powers, positive)
