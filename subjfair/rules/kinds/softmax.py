"""A rule that is a formula in the features, so that it applies to rows never seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray, Label
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.lottery import saved_key
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis, check_same_bins
from subjfair.tables.features import Features, members_of
from subjfair.tables.luck import key_from
from subjfair.tables.rows import as_frame


@dataclass(frozen=True, eq=False, repr=False)
class ParametricRule(DecisionRule):
    """A rule π(a | x) = softmax(φ(x) W). `parametric_rule` makes one, and `load` opens one."""

    features: Features
    payoffs: Utility
    _slopes: FloatArray  # [term, action]
    settings: Mapping[str, Any]
    _key: bytes | None = None  # of people's luck
    _groups: tuple[Label, ...] = ()
    _notes: tuple[str, ...] = ()

    method, certificate = "parametric", None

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

    @property
    def bins(self) -> dict[Label, list[float]]:
        """The edges of each binned feature, in the form that `DirichletNetwork.fit` takes."""
        return self.features.bins

    def _document(self) -> tuple[str, Document]:
        body = {"features": self.features.to_document(), "coefficients": self._slopes.tolist()}
        return "subjfair.parametric_rule", body

    @classmethod
    def from_document(cls, document: Document) -> "ParametricRule":
        """Rebuild a saved rule."""
        features = Features.from_document(document["features"])
        payoffs = Utility.from_document(document["utility"])
        settings = dict(document["settings"])
        key = saved_key(document)
        groups = tuple(document.get("known_groups", ()))
        notes = tuple(document.get("notes", ()))
        return cls(features, payoffs, document["coefficients"], settings, key, groups, notes)

    def describe(self) -> str:
        """Say how the rule was chosen."""
        weight = self.settings["fairness_weight"]
        name = f"The parametric rule (fairness_weight={weight:.3g}), a local optimum."
        return " ".join([name, *self.notes, "Each term's push towards each action, in log odds:"])

    def to_pandas(self) -> pd.DataFrame:
        """Return `coefficients`."""
        return self.coefficients

    def odds(self, x: Any, sensitive_features: Any) -> FloatArray:
        return np.asarray(softmax(self.features.design(as_frame("x", x)) @ self._slopes, axis=1))

    def policy_on(self, cells: Axis, sensitive_features: Any = None) -> FloatArray:
        if not self.bins:
            return super().policy_on(cells)
        rows = self.features.select(members_of(cells))
        edges = {column.name: column.edges for column in cells.columns}
        for own, name in zip(self.levels, rows.columns, strict=True):
            if (theirs := edges[name]) is not None:
                check_same_bins(name, theirs, self.bins.get(own))
        return self.odds(rows, None)

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        return self.features.levels

    @property
    def lottery_key(self) -> bytes:
        return self._key or key_from(self._slopes.astype("<f8").tobytes())
