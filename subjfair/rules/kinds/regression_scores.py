"""A regression's posterior mean, as the scores that a threshold reads."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.regressions.groups import GroupModel
from subjfair.beliefs.regressions.regression import Regression
from subjfair.rules.kinds.models import Estimates
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis


class RegressionScores(NamedTuple):
    """P(y | x) from the regression, and the group: as it is read, as it is guessed, or not."""

    regression: Regression
    groups: Axis
    positions: IntArray  # [group], among those that the rule tells apart
    group_aware: bool
    group_model: GroupModel | None
    n_folds: int = 1  # which all get the same estimates
    utility: Utility | None = None  # if the rule goes by what each action is expected to gain
    unit: float = 1.0  # of those gains

    @classmethod
    def of(
        cls, belief: RegressionBelief, positions: IntArray | None = None, guesses: bool = True
    ) -> "RegressionScores":
        """Score rows by a belief, which `guesses` the group if it does not read it."""
        groups = belief.space.groups
        aware = belief.reads_group
        model = belief.group_posterior.mode if guesses and not aware else None
        positions = np.arange(len(groups)) if positions is None else positions
        return cls(belief.doubted_regression, groups, positions, aware, model)

    def joint(self, x: Any) -> FloatArray:
        """Return P(y, z | x) as ``scores[outcome × group, row]``, and then any gains."""
        rows = self.regression.read(x)
        probabilities, gains = self.predictive(rows)
        joint = probabilities[..., None] * self.given_outcome(rows)
        joint = joint.reshape(len(rows), np.prod(joint.shape[1:])).T
        return np.ascontiguousarray(joint if gains is None else np.vstack([joint, gains]))

    def predictive(self, rows: pd.DataFrame) -> tuple[FloatArray, FloatArray | None]:
        """Return ``probabilities[row, outcome]``, and any ``gains[action, row]`` in their unit."""
        utility = self.utility
        if utility is None:
            return self.regression.mean(rows), None
        n_gains = len(utility.actions) - 1
        probabilities, gains = self.regression.mean_with(utility.gains_on(rows), rows, n_gains)
        return probabilities, gains / self.unit

    def given_outcome(self, rows: pd.DataFrame) -> FloatArray:
        """Return P(z | x, y) as ``shares[row, outcome or 1, group]``."""
        if self.group_aware:
            own = self.groups.locate_known(rows[self.groups.names], "group")
            return np.eye(len(self.groups))[own, None]
        return (
            self.group_model.given_outcome(rows) if self.group_model else np.ones((len(rows), 1, 1))
        )

    def combined(
        self, probabilities: FloatArray, gains: FloatArray | None, given_outcome: FloatArray
    ) -> Estimates:
        """Return the estimates from what `predictive` and `given_outcome` give."""
        shares = given_outcome[:, 0]
        if self.group_model:
            shares = (probabilities[..., None] * given_outcome).sum(axis=1)
        if self.group_aware or self.group_model:
            shares = shares @ np.eye(self.positions.max() + 1)[self.positions]
        return Estimates(probabilities.T, shares.T, gains=gains)

    def estimates(self, x: Any, sensitive_features: Any) -> list[Estimates]:
        """Return each fold's estimates."""
        rows = self.regression.read(self.regression.with_groups(x, sensitive_features))
        return [self.combined(*self.predictive(rows), self.given_outcome(rows))] * self.n_folds

    def contributions(self, x: Any, weights: FloatArray, of_groups: bool = False) -> None:
        """Return nothing, since a user's model does not say."""

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        """The labels of each column that is read."""
        return dict(self.regression.levels)

    @property
    def shape(self) -> tuple[int, int, int]:
        """How many folds, outcomes and shares the estimates have."""
        n_shares = self.positions.max() + 1 if self.group_aware or self.group_model else 1
        return self.n_folds, len(self.regression.outcomes), int(n_shares)
