"""A classifier's fitted models, as its rule uses them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.types import FloatArray, Label
from subjfair.beliefs.regressions.outcomes import check_defined
from subjfair.estimator.inputs import Inputs, read_stakes
from subjfair.estimator.linear import LinearModel
from subjfair.estimator.scoring import FoldScorer
from subjfair.rules.kinds.models import Estimates
from subjfair.rules.utility import Utility
from subjfair.tables.column import as_label, as_values


class ClassifierModels(NamedTuple):
    """A scorer for each fold, and how they read new rows."""

    inputs: Inputs
    scorers: list[FoldScorer]
    stakes: Label | None = None  # the column, if the rule reads it
    mean_stake: float = 1.0
    utility: Utility | None = None  # if the rule goes by what each action is expected to gain
    unit: float = 1.0  # of those gains

    def estimates(self, x: Any, sensitive_features: Any) -> list[Estimates]:
        """Return each fold's estimates."""
        groups = self.inputs.group_of(x, sensitive_features)
        features = self.inputs.features(x)
        stakes = None if self.stakes is None else read_stakes(x, self.stakes) / self.mean_stake
        folds: list[Estimates] = []
        first = self.scorers[0]
        for scorer in self.scorers:  # A frozen model is every fold's, and is asked once.
            shared = (
                folds[0].probabilities
                if folds and scorer.outcome_model is first.outcome_model
                else None
            )
            folds.append(scorer.estimates(features, groups, shared)._replace(stakes=stakes))
        return self.with_gains(folds, x)

    def with_gains(self, folds: list[Estimates], x: Any) -> list[Estimates]:
        """Add what each later action is expected to gain, if the rule goes by that."""
        if self.utility is None:
            return folds
        values = values_on(self.utility, self.inputs, x)
        gains = (values[1:] - values[0]) / self.unit
        if folds[0].stakes is not None:
            gains = gains * folds[0].stakes
        return [fold._replace(gains=(gains * fold.probabilities).sum(axis=1)) for fold in folds]

    def contributions(
        self, x: Any, weights: FloatArray, of_groups: bool = False
    ) -> pd.DataFrame | None:
        """Return what each feature adds to each row's log odds, if the learner is the default.

        The log odds are of the outcome, or group, that has the most weight against that with the
        least.
        """
        models = [each.group_model if of_groups else each.outcome_model for each in self.scorers]
        if not isinstance(models[0], LinearModel):
            return None
        labels = range(len(weights)) if of_groups else self.scorers[0].outcomes
        pair = as_label(labels[weights.argmax()]), as_label(labels[weights.argmin()])
        features = self.inputs.features(x)
        total = sum(model.contributions(features, *pair) for model in models)
        return pd.DataFrame(np.divide(total, len(models)), columns=self.inputs.labels or None)

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        """The labels of each column that is read. The stakes are one of the features."""
        return self.inputs.levels

    @property
    def group_aware(self) -> bool:
        """Whether the groups are read."""
        return self.inputs.positions is not None

    @property
    def shape(self) -> tuple[int, int, int]:
        """How many folds, outcomes and shares the estimates have, with the stakes as a share."""
        first = self.scorers[0]
        shares = first.n_groups if self.group_aware or first.group_model is not None else 1
        return len(self.scorers), len(first.outcomes), shares + (self.stakes is not None)


def models_of(rule: Any) -> ClassifierModels:
    """Return the models of a classifier's lottery or cut-offs."""
    models: ClassifierModels = rule.models if hasattr(rule, "models") else rule.source.models
    return models


def values_on(payoffs: Utility, inputs: Inputs, x: Any) -> FloatArray:
    """Return the utility as ``values[action, outcome, row]``. A table has one row for everyone."""
    if payoffs.table is not None:
        return payoffs.table.T[..., None]
    rows = inputs.rows(x)
    y = as_values(payoffs.outcomes.labels)[:, None].repeat(len(rows), axis=1)
    return check_defined(payoffs.on(rows)(y, np.arange(len(rows))))
