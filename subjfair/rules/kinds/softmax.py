"""A rule that is a formula in the features, so that it applies to rows never seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, Label
from subjfair.presenting import units
from subjfair.presenting.blocks import Block, Table
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis, check_same_bins
from subjfair.tables.features import Features, members_of
from subjfair.tables.rows import as_frame
from subjfair.tables.uniforms import key_from


@dataclass(frozen=True, eq=False, repr=False)
class ParametricRule(DecisionRule):
    """A rule π(a | x) = softmax(φ(x) W). `parametric_rule` makes one, and `load` opens one."""

    features: Features
    payoffs: Utility
    _slopes: FloatArray  # [term, action]
    settings: Mapping[str, Any]
    key: bytes | None = None  # of people's uniform draws
    _groups: tuple[Label, ...] = ()
    _notes: tuple[str, ...] = ()

    method = "parametric"
    certificate = None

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

    def statement(self) -> list[Block]:
        text = (
            "Each term pushes towards each decision, and the decision is drawn with probabilities "
            "that grow with the sum of its pushes. A number's term is one standard deviation of "
            "it. The pushes are a local optimum."
        )
        pushes = self.coefficients.add_prefix("Decision ").rename_axis("Term")
        return [text, Table.of("Each term's push, in log odds", pushes, units.CHANGE_IN_RATIO)]

    def to_pandas(self) -> pd.DataFrame:
        """Return `coefficients`."""
        return self.coefficients

    def policy_for(self, x: Any, sensitive_features: Any) -> FloatArray:
        return np.asarray(softmax(self.features.design(as_frame("x", x)) @ self._slopes, axis=1))

    def policy_on(self, cells: Axis, sensitive_features: Any = None) -> FloatArray:
        if not self.bins:
            return super().policy_on(cells)
        rows = self.features.select(members_of(cells))
        edges = {column.name: column.edges for column in cells.columns}
        for own, name in zip(self.levels, rows.columns, strict=True):
            if (theirs := edges[name]) is not None:
                check_same_bins(name, theirs, self.bins.get(own))
        return self.policy_for(rows, None)

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        return self.features.levels

    @property
    def lottery_key(self) -> bytes:
        return self.key or key_from(self._slopes.astype("<f8").tobytes())
