"""A classifier's fitted models, as its rule uses them."""

from typing import Any, NamedTuple

from subjfair.base.types import Label
from subjfair.estimator.inputs import Inputs, read_stakes
from subjfair.estimator.scoring import Scorer
from subjfair.rules.kinds.models import Estimates


class FoldModels(NamedTuple):
    """A scorer for each fold, and how they read new rows."""

    inputs: Inputs
    scorers: list[Scorer]
    stakes: Label | None = None  # the column, if the rule reads it
    mean_stake: float = 1.0

    def estimates(self, x: Any, sensitive_features: Any) -> list[Estimates]:
        """Return each fold's estimates."""
        groups, features = self.inputs.group_of(x, sensitive_features), self.inputs.features(x)
        stakes = None if self.stakes is None else read_stakes(x, self.stakes) / self.mean_stake
        folds: list[Estimates] = []
        first = self.scorers[0]
        for scorer in self.scorers:  # A frozen model is every fold's, and is asked once.
            shared = (
                folds[0].chances if folds and scorer.outcome_model is first.outcome_model else None
            )
            folds.append(scorer.estimates(features, groups, shared)._replace(stakes=stakes))
        return folds
