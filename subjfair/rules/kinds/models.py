"""What a rule needs of the fitted models that score people for it."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from subjfair.base.types import FloatArray


class Estimates(NamedTuple):
    """What one fold's models say of each row."""

    chances: FloatArray  # [outcome, row]
    #: [group, row]: P(z | x), or the group itself for an aware rule. One row if it is not used.
    shares: FloatArray
    stakes: FloatArray | None = None  # [row], as a multiple of the average in fitting

    @classmethod
    def mean(cls, folds: list["Estimates"]) -> "Estimates":
        """Average several folds' estimates."""
        chances, shares, stakes = zip(*folds, strict=True)
        return cls(np.mean(chances, axis=0), np.mean(shares, axis=0), stakes[0])

    @property
    def scores(self) -> FloatArray:
        """P(y | x) P(z | x) as ``scores[outcome × group, row]``. Stakes are one more z."""
        shares = self.shares if self.stakes is None else np.vstack([self.shares, self.stakes])
        return (self.chances[:, None] * shares).reshape(-1, self.chances.shape[1])


class ScoreModels(Protocol):
    """Models of the outcome and of the group, one pair for each fold."""

    def estimates(self, x: Any, sensitive_features: Any) -> list[Estimates]:
        """Return each fold's estimates."""
