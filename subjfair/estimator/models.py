"""A classifier's fitted models, as its rule uses them."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import check_count, check_numbers
from subjfair.base.errors import InputError
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray, Label
from subjfair.estimator.inputs import Inputs, read_stakes
from subjfair.estimator.linear import LinearModel
from subjfair.estimator.scoring import Scorer
from subjfair.rules.kinds.models import Estimates
from subjfair.tables.column import as_label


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

    def contributions(
        self, x: Any, weights: FloatArray, of_groups: bool = False
    ) -> pd.DataFrame | None:
        """Return what each feature adds to each row's log odds, if the learner is the default.

        The odds are of the outcome, or group, that has the most weight against that with the least.
        """
        scorers = [scorer.plain(self.inputs) for scorer in self.scorers]
        models = [each.group_model if of_groups else each.outcome_model for each in scorers]
        if not isinstance(models[0], LinearModel):
            return None
        labels = range(len(weights)) if of_groups else scorers[0].outcomes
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

    def to_document(self) -> Document:
        """Return the models as plain values, each once however many folds share it."""
        pairs = [scorer.plain(self.inputs)[:2] for scorer in self.scorers]
        models = list({id(m): m for pair in pairs for m in pair if m is not None}.values())
        at = {id(model): position for position, model in enumerate(models)}
        document = self.inputs.to_document() | {
            "outcomes": [as_label(label) for label in self.scorers[0].outcomes],
            "n_groups": self.scorers[0].n_groups,
            "stakes": None if self.stakes is None else as_label(self.stakes),
            "mean_stake": self.mean_stake,
            "folds": [{"outcome": at[id(y)], "group": at.get(id(z))} for y, z in pairs],
        }
        if self.inputs.text is not None:
            return document | {"linear": [each.to_document(self.inputs.labels) for each in models]}
        from subjfair.estimator.packing import pack  # It imports scikit-learn.

        return document | {"skops": pack(models)}

    @classmethod
    def from_document(cls, document: Document, trusted: Collection[str]) -> "FoldModels":
        """Rebuild saved models, which may hold the `trusted` types beside the usual ones."""
        inputs = Inputs.from_document(document, default="linear" in document)
        if inputs.text is not None:
            models = [LinearModel.from_document(each, inputs) for each in document["linear"]]
        else:
            from subjfair.estimator.packing import unpack

            models = unpack(document["skops"], trusted)
        outcomes, n_groups = (
            list(document["outcomes"]),
            check_count("n_groups", document["n_groups"]),
        )
        scorers = [
            Scorer(
                models[fold["outcome"]],
                None if fold["group"] is None else models[fold["group"]],
                outcomes,
                n_groups,
            )
            for fold in document["folds"]
        ]
        for scorer in scorers:
            for model, labels in zip(scorer[:2], (outcomes, range(n_groups)), strict=True):
                if model is not None and not set(map(as_label, model.classes_)) <= set(labels):
                    raise InputError("a model's classes are not the rule's.")
        mean_stake = float(check_numbers("mean_stake", document["mean_stake"]))
        if not mean_stake or (inputs.positions is not None and inputs.positions.max() >= n_groups):
            raise InputError("its models do not match its groups and stakes.")
        return cls(inputs, scorers, document["stakes"], mean_stake)
