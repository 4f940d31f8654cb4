"""A rule that mixes thresholds on the scores of several models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, Label
from subjfair.beliefs.regressions.regression import Regression
from subjfair.measures.thresholds import Scoring, mixed_policy
from subjfair.presenting import units
from subjfair.presenting.blocks import Block, Field, Table
from subjfair.rules.certificate import Certificate
from subjfair.rules.kinds.base import DecisionRule, index_of
from subjfair.rules.kinds.explaining import (
    REASONS,
    Standing,
    break_even,
    most_against,
    score_weights,
    standing_by_gains,
)
from subjfair.rules.kinds.models import Estimates, ScoreModels, has_group_model
from subjfair.rules.kinds.selection_curve import Mixing, SoftLogits
from subjfair.rules.utility import Utility
from subjfair.tables.uniforms import key_from


@dataclass(frozen=True, eq=False, repr=False)
class MixtureRule(DecisionRule):
    """Thresholds on the scores of a classifier or a regression, mixed with a constant."""

    models: ScoreModels
    payoffs: Utility
    #: Each threshold's weight, and its parameters for each fold. A hard threshold has none.
    parts: Sequence[tuple[float, Sequence[FloatArray]]]
    constant: FloatArray  # [action], each one's weight
    seed: bytes  # of people's uniform draws
    method: str
    settings: Mapping[str, Any]
    certificate: Certificate | None = None
    rising: bool = False  # Whether probabilities that would fall with the score are levelled.
    key: bytes | None = None  # from its file, which holds no seed

    @property
    def group_aware(self) -> bool:
        """Whether deciding reads the group."""
        return self.models.group_aware

    @property
    def _holds_group_model(self) -> bool:
        return has_group_model(self.models)

    def statement(self) -> list[Block]:
        text = (
            "A model scores each person. Their probability of each decision is the average of what "
            "the parts below give them, and the decision is drawn with that probability. A hard "
            "threshold gives the decision that the score favours. A soft threshold is a sliding "
            f"scale, tuned to keep the promise.{self._what_it_reads()}"
        )
        fields = [Field("Part", "rule", units.TEXT), Field("Weight", "weight", units.SHARE)]
        return [text, Table("The parts of the rule", self.to_pandas(), fields)]

    def fingerprints(self) -> dict[str, tuple[Any, FloatArray]]:
        return {}

    def to_pandas(self) -> pd.DataFrame:
        """Return the weight of each rule in the mixture."""
        rows = [("soft threshold" if soft else "hard threshold", w) for w, soft in self.parts]
        rows += [(f"always {a}", w) for a, w in zip(self._actions, self.constant, strict=True) if w]
        return pd.DataFrame(rows, columns=["rule", "weight"]).set_index("rule")

    def explain(self, x: Any, sensitive_features: Any = None) -> pd.DataFrame:
        """Return each row's ``score``, ``cutoff`` and ``margin``, and its ``probability``.

        The cut-off is the score at which the person's probability of selection would reach one
        half, or NaN if they never do. A classifier's rule adds reasons: see
        `FairClassifier.explain`.

        Under a utility function the score is the expected gain. With more than two actions in
        order, each level has its own columns, such as ``score_from_large``.
        """
        return self.probabilities_explained(x, sensitive_features)[1]

    def probabilities_explained(
        self, x: Any, sensitive_features: Any = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return what `probabilities` and `explain` do, and ask the models only once."""
        folds = self.models.estimates(x, sensitive_features)
        policy = self._policy(folds)
        probabilities = pd.DataFrame(policy, index_of(x), self._actions)
        if (gains := Estimates.mean(folds).gains) is not None:
            return probabilities, pd.DataFrame(self._standing_by_gains(folds, gains), index_of(x))
        if len(self.constant) != 2:
            raise InputError(
                f"explain needs two actions, so that one score ranks people, and this rule has "
                f"{len(self.constant)}. Use its probabilities instead."
            )
        standing = self._standing(folds, policy)
        columns = standing.columns(rising=self.models.group_aware and len(standing.weights) == 2)
        reasons = most_against(self.models.contributions(x, standing.weights), REASONS)
        return probabilities, pd.DataFrame({**columns, **reasons}, index_of(x))

    def policy_for(self, x: Any, sensitive_features: Any) -> FloatArray:
        return self._policy(self.models.estimates(x, sensitive_features))

    @property
    def explains(self) -> bool:
        return len(self.constant) == 2 or self.scoring.table is None

    @property
    def regression(self) -> Regression | None:
        return getattr(self.models, "regression", None)

    @property
    def scoring(self) -> Scoring:
        """How the models' scores give each action's utility."""
        by_gains = getattr(self.models, "utility", None) is not None
        return Scoring(len(self.constant), None if by_gains else self.payoffs.values)

    @property
    def _is_unconstrained(self) -> bool:
        """Whether there was nothing to certify, so that the folds need no care."""
        return self.certificate is None or self.settings.get("tolerance") == 1

    def _standing(self, folds: list[Estimates], policy: FloatArray) -> Standing:
        at = self.selection()
        advantage = self.payoffs.values[:, at] - self.payoffs.values[:, 1 - at]
        parts = [(1.0, [])] if self._is_unconstrained else self.parts
        soft = _soft_logits(parts, folds, sign=1 if at else -1)
        mixing = Mixing(
            parts=[(weight, bool(parameters)) for weight, parameters in parts],
            n_folds=len(folds),
            constant=0.0 if self._is_unconstrained else self.constant[at],
            hard_cutoff=break_even(advantage),
        )
        return Standing(
            own=policy[:, at],
            probabilities=np.array([fold.probabilities for fold in folds]),
            weights=score_weights(advantage),
            soft=soft.levelled(*advantage.argsort()) if self.rising else soft,
            mixing=mixing,
        )

    def _standing_by_gains(self, folds: list[Estimates], gains: FloatArray) -> dict[str, Any]:
        sign = -1 if len(self.constant) == 2 and self.selection() == 0 else 1

        def policy(moved: FloatArray) -> FloatArray:
            # A classifier's folds each have gains of their own, which move together.
            shifted = sign * moved - gains + np.array([fold.gains for fold in folds])
            pairs = zip(folds, shifted, strict=True)
            return self._policy([fold._replace(gains=own) for fold, own in pairs]).T[::sign]

        unit = getattr(self.models, "unit", 1.0)
        return standing_by_gains(policy, sign * gains, unit, self.payoffs.actions.labels)

    def _policy(self, estimates: list[Estimates]) -> FloatArray:
        scoring = self.scoring
        if self.rising and scoring.table is None:
            estimates = [each.by_gains_alone() for each in estimates]
        folds = [each.scores for each in estimates]
        if self._is_unconstrained:
            return scoring.hard(np.mean(folds, axis=0)).T
        return mixed_policy(self.parts, self.constant, folds, scoring, self.rising)

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        return self.models.levels

    @property
    def lottery_key(self) -> bytes:
        return self.key or key_from(self.seed)


def _soft_logits(
    parts: Sequence[tuple[float, Sequence[FloatArray]]], folds: list[Estimates], sign: int
) -> SoftLogits:
    """Return each fold's threshold in each soft part. A `sign` of −1 selects the first action."""
    n_outcomes, n_rows = folds[0].probabilities.shape
    thresholds = [
        (weight, soft[number], fold.shares_and_stakes)
        for number, fold in enumerate(folds)
        for weight, soft in parts
        if soft
    ]
    numerators = np.empty((n_outcomes, len(thresholds), n_rows))
    divisors = np.empty_like(numerators)
    for at, (_, parameters, shares) in enumerate(thresholds):
        log_divisor, numerator = parameters.reshape(2, n_outcomes, -1)
        numerators[:, at] = sign * numerator @ shares
        divisors[:, at] = np.exp(log_divisor) @ shares
    weights = np.array([weight / len(folds) for weight, _, _ in thresholds])
    return SoftLogits(numerators, divisors, weights)
