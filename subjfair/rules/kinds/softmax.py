"""A rule that is a formula in the features, so that it applies to rows never seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.storage import Document, write_document
from subjfair.base.types import FilePath, FloatArray, Label
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.table import Rule
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.features import Category, Features, rows_of


@dataclass(frozen=True, eq=False, repr=False)
class ParametricRule(DecisionRule):
    """A rule π(a | x) = softmax(φ(x) W). `parametric_rule` makes one, and `load` opens one.

    Attributes
    ----------
    method : str
        "parametric".
    settings : mapping
        The arguments that it was chosen with, and what its search reported.
    """

    features: Features
    payoffs: Utility
    _slopes: FloatArray  # [term, action]
    settings: Mapping[str, Any]

    method = "parametric"

    def __post_init__(self) -> None:
        slopes = check_numbers("The coefficients", self._slopes, signed=True)
        if slopes.shape != (shape := (len(self.features.terms), len(self.payoffs.actions))):
            raise InputError(f"The coefficients must have shape {shape}, not {slopes.shape}.")
        object.__setattr__(self, "_slopes", slopes)

    @property
    def coefficients(self) -> pd.DataFrame:
        """W, terms by actions. A number's term is one standard deviation of it."""
        terms = pd.Index(self.features.terms, name="term")
        return pd.DataFrame(self._slopes, terms, self._actions, copy=True)

    def save(self, path: FilePath) -> None:
        """Write the rule as versioned JSON, whole or not at all. `load` opens it."""
        body = {
            "settings": dict(self.settings),
            "features": self.features.to_document(),
            "utility": self.payoffs.to_document(),
            "coefficients": self._slopes.tolist(),
        }
        write_document(path, "subjfair.parametric_rule", body)

    @classmethod
    def from_document(cls, document: Document) -> "ParametricRule":
        """Rebuild a saved rule."""
        features = Features.from_document(document["features"])
        payoffs = Utility.from_document(document["utility"])
        return cls(features, payoffs, document["coefficients"], dict(document["settings"]))

    def describe(self) -> str:
        """Say how the rule was chosen."""
        return (
            f"The parametric rule (fairness_weight={self.settings['fairness_weight']:.3g}), a "
            "local optimum. Each term's push towards each action, in log odds:"
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return `coefficients`."""
        return self.coefficients

    def apply(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, None]:
        policy = softmax(self.features.design(frame) @ self._slopes, axis=1)
        return pd.DataFrame(policy, frame.index, self._actions), None

    def policy_on(self, cells: Axis) -> FloatArray:
        if binned := [column.name for column in cells.columns if column.edges is not None]:
            raise InputError(
                f"The belief has binned {binned[0]!r}, and a parametric rule reads exact values. "
                "Use a belief from LogisticNetwork."
            )
        return np.asarray(self.probabilities(rows_of(cells)))

    def tabulated(self, cells: Axis) -> Rule:
        """Return the rule as a table over a belief's cells."""
        policy = self.policy_on(cells)
        return Rule(cells, self.payoffs, policy, policy.mean(axis=0), self.method, self.settings)

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        return {
            c.name: c.levels if isinstance(c, Category) else None for c in self.features.columns
        }

    @property
    def lottery_key(self) -> bytes:
        return self._slopes.astype("<f8").tobytes()
