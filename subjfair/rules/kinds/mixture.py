"""A rule that mixes thresholds on the scores of several models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.errors import InputError
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray
from subjfair.measures.thresholds import hard_policy, soft_policy
from subjfair.rules.certificate import Certificate
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.models import ScoreModels
from subjfair.rules.utility import Utility


@dataclass(frozen=True, eq=False, repr=False)
class MixtureRule(DecisionRule):
    """The rule of a `FairClassifier`: thresholds on its models' scores, mixed with a constant.

    It holds fitted scikit-learn models, so `save` refuses it. Keep it with pickle.
    """

    _models: ScoreModels
    payoffs: Utility
    #: Each threshold's weight, and its parameters for each fold. A hard threshold has none.
    _parts: Sequence[tuple[float, Sequence[FloatArray]]]
    _constant: FloatArray  # [action], each one's weight
    _key: bytes
    method: str
    settings: Mapping[str, Any]
    certificate: Certificate | None = None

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

    def odds(self, x: Any, sensitive_features: Any) -> FloatArray:
        folds = [each.scores for each in self._models.estimates(x, sensitive_features)]
        utility = self.payoffs.values
        # With nothing to certify, the folds need no care.
        if self.certificate is None or self.settings.get("tolerance") == 1:
            return hard_policy(utility, np.mean(folds, axis=0)).T
        total = np.zeros((len(self._constant), folds[0].shape[1]))
        for fold, scores in enumerate(folds):
            for weight, soft in self._parts:
                own = soft_policy(soft[fold], scores) if soft else hard_policy(utility, scores)
                total += weight * own
        return np.asarray(np.minimum(total.T / len(folds) + self._constant, 1))

    def _document(self) -> tuple[str, Document]:
        raise InputError("This rule holds fitted scikit-learn models, so keep it with pickle.")

    @property
    def lottery_key(self) -> bytes:
        return self._key
