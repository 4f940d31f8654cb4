"""A rule that mixes thresholds on the scores of several models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray, Label
from subjfair.measures.thresholds import hard_policy, mixed_policy
from subjfair.rules.certificate import Certificate
from subjfair.rules.kinds.base import DecisionRule, index_of
from subjfair.rules.kinds.explaining import REASONS, Standing, most_against, score_weights
from subjfair.rules.kinds.lottery import saved_key
from subjfair.rules.kinds.models import Estimates, ModelReader, ScoreModels
from subjfair.rules.utility import Utility
from subjfair.tables.luck import key_from


@dataclass(frozen=True, eq=False, repr=False)
class MixtureRule(DecisionRule):
    """Thresholds on the scores of a classifier or a regression, mixed with a constant."""

    _models: ScoreModels
    payoffs: Utility
    #: Each threshold's weight, and its parameters for each fold. A hard threshold has none.
    _parts: Sequence[tuple[float, Sequence[FloatArray]]]
    _constant: FloatArray  # [action], each one's weight
    seed: bytes  # of people's luck
    method: str
    settings: Mapping[str, Any]
    certificate: Certificate | None = None
    _rising: bool = False  # Whether odds that would fall with the score are levelled.
    _key: bytes | None = None  # from its file, which holds no seed

    @property
    def group_aware(self) -> bool:
        """Whether deciding reads the group."""
        return self._models.group_aware

    def describe(self) -> str:
        """Say what the rule promises."""
        promise = self.certificate.promise if self.certificate else "It promises nothing."
        return f"A mixture of rules on a model's scores. {promise} The weight of each:"

    def to_pandas(self) -> pd.DataFrame:
        """Return the weight of each rule in the mixture."""
        rows = [("soft threshold" if soft else "hard threshold", w) for w, soft in self._parts]
        rows += [
            (f"always {a}", w) for a, w in zip(self._actions, self._constant, strict=True) if w
        ]
        return pd.DataFrame(rows, columns=["rule", "weight"]).set_index("rule")

    def explain(self, x: Any, sensitive_features: Any = None) -> pd.DataFrame:
        """Return each row's ``score``, ``cutoff`` and ``margin``, and its ``probability``.

        The cut-off is the score at which the person's odds of selection would reach one half, or
        NaN if they never do. The default learner adds reasons: see `FairClassifier.explain`.
        """
        if len(self._constant) != 2:
            raise InputError(
                f"explain needs two actions, so that one score ranks people, and this rule has "
                f"{len(self._constant)}. Its probabilities give the odds of each."
            )
        labels = self.payoffs.selecting(self.positive_outcome(), self.settings.get("selected"))
        at, utility = 1 if labels.selected is None else labels.selected, self.payoffs.values
        weights = score_weights(utility[:, at] - utility[:, 1 - at])
        folds = self._models.estimates(x, sensitive_features)
        standing = Standing(lambda estimates: self._policy(estimates)[:, at], folds, weights)
        columns = standing.columns(rising=self._models.group_aware and len(weights) == 2)
        reasons = most_against(self._models.contributions(x, weights), REASONS)
        return pd.DataFrame({**columns, **reasons}, index_of(x))

    def odds(self, x: Any, sensitive_features: Any) -> FloatArray:
        return self._policy(self._models.estimates(x, sensitive_features))

    def _policy(self, estimates: list[Estimates]) -> FloatArray:
        folds = [each.scores for each in estimates]
        utility = self.payoffs.values
        # With nothing to certify, the folds need no care.
        if self.certificate is None or self.settings.get("tolerance") == 1:
            return hard_policy(utility, np.mean(folds, axis=0)).T
        return mixed_policy(self._parts, self._constant, folds, utility, self._rising)

    def _document(self) -> tuple[str, Document]:
        return "subjfair.mixture_rule", {
            "method": self.method,
            "thresholds": [
                {"weight": float(weight), "parameters": np.asarray(soft).tolist()}
                for weight, soft in self._parts
            ],
            "constant": self._constant.tolist(),
            "rising": self._rising,
            "certificate": self.certificate and self.certificate.to_document(),
            "models": self._models.to_document(),
        }

    @classmethod
    def from_document(cls, document: Document, read_models: ModelReader) -> "MixtureRule":
        """Rebuild a saved rule."""
        models, payoffs = (
            read_models(document["models"]),
            Utility.from_document(document["utility"]),
        )
        weights = check_numbers("weights", [part["weight"] for part in document["thresholds"]])
        soft = [
            check_numbers("parameters", part["parameters"], signed=True)
            for part in document["thresholds"]
        ]
        constant = check_numbers("constant", document["constant"])
        n_folds, n_outcomes, n_shares = models.shape
        shapes = (0,), (n_folds, len(constant), n_outcomes * n_shares)
        rising = bool(document["rising"])
        if (
            payoffs.values.shape != (n_outcomes, *constant.shape)
            or any(parameters.shape not in shapes for parameters in soft)
            or (rising and payoffs.values.shape != (2, 2))
        ):
            raise InputError("its thresholds do not match its models.")
        if abs(weights.sum() + constant.sum() - 1) > 1e-6:
            raise InputError("its weights do not sum to 1.")
        if (key := saved_key(document)) is None:
            raise KeyError("lottery_key")
        parts = list(zip(weights.tolist(), map(list, soft), strict=True))
        certificate = document["certificate"] and Certificate.from_document(document["certificate"])
        told = document["method"], dict(document["settings"])
        return cls(models, payoffs, parts, constant, b"", *told, certificate, rising, key)

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        return self._models.levels

    @property
    def lottery_key(self) -> bytes:
        return self._key or key_from(self.seed)
