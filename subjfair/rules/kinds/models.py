"""What a rule needs of the fitted models that score people for it."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.contributions.score import Score


class Estimates(NamedTuple):
    """What one fold's models say of each row."""

    probabilities: FloatArray  # [outcome, row]
    #: [group, row]: P(z | x), or the group itself for an aware rule. One row if it is not used.
    shares: FloatArray
    stakes: FloatArray | None = None  # [row], as a multiple of the average in fitting
    #: [action, row]: what each later action is expected to gain over the first, in some unit, if
    #: the rule goes by that.
    gains: FloatArray | None = None

    @classmethod
    def mean(cls, folds: list["Estimates"]) -> "Estimates":
        """Average several folds' estimates."""
        probabilities, shares, stakes, gains = zip(*folds, strict=True)
        mean_gains = None if gains[0] is None else np.mean(gains, axis=0)
        return cls(np.mean(probabilities, axis=0), np.mean(shares, axis=0), stakes[0], mean_gains)

    def take(self, rows: IntArray) -> "Estimates":
        """Return some rows' estimates."""
        own: list[Any] = [None if each is None else each[..., rows] for each in self]
        return Estimates(*own)

    def in_unit(self, unit: float) -> "Estimates":
        """Divide any gains by a `unit`."""
        return self if self.gains is None else self._replace(gains=self.gains / unit)

    def by_gains_alone(self) -> "Estimates":
        """Hide the outcomes' probabilities, so that a rule must rise with the gains."""
        return self._replace(probabilities=np.ones((1, self.shares.shape[1])))

    @property
    def shares_and_stakes(self) -> FloatArray:
        """The shares, with any stakes as one more group."""
        return self.shares if self.stakes is None else np.vstack([self.shares, self.stakes])

    @property
    def scores(self) -> FloatArray:
        """P(y | x) P(z | x) as ``scores[outcome × group, row]``, and then any gains."""
        joint = np.concatenate(self.probabilities[:, None] * self.shares_and_stakes)
        return joint if self.gains is None else np.vstack([joint, self.gains])


class ScoreModels(Protocol):
    """Models of the outcome and of the group, one pair for each fold."""

    def estimates(self, x: Any, sensitive_features: Any) -> list[Estimates]:
        """Return each fold's estimates."""

    def contributions(
        self, x: Any, weights: FloatArray, of_groups: bool = False
    ) -> pd.DataFrame | None:
        """Return what features take from each row's weighted probabilities, if that is known."""

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        """The labels of each column that is read, or None for one of numbers."""

    @property
    def group_aware(self) -> bool:
        """Whether the groups are read."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """How many folds, outcomes and shares the estimates have, with the stakes as a share."""


def has_group_model(models: ScoreModels) -> bool:
    """Whether the estimates have shares of groups that are inferred, and not read."""
    has_stakes = getattr(models, "stakes", None) is not None
    return not models.group_aware and models.shape[2] - has_stakes > 1


@runtime_checkable
class LearnedModels(Protocol):
    """Models that a classifier fitted."""

    def outcome_score(self, x: Any, position: int) -> tuple[Score, pd.DataFrame]:
        """Return the score of the outcome at a `position`, and the columns of `x` that it reads."""

    def without_typical(self) -> ScoreModels:
        """Return the models without the people beside whom a user's learner gives reasons."""
