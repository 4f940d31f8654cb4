"""A posterior over P(y | x) that can be asked about any rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from subjfair.base.checks import refusal
from subjfair.base.limits import batch_sizes
from subjfair.base.types import FloatArray, Label
from subjfair.measures.probabilities import mean_probabilities
from subjfair.tables.axis import Axis
from subjfair.tables.column import Column, as_label
from subjfair.tables.features import Features
from subjfair.tables.rows import aligned_frames, as_frame

_SHARE_OF_A_BATCH = 8  # Asking a user's model has a cost of its own, so its batches are larger.


@dataclass(frozen=True, eq=False)
class Slopes:
    """Logistic regressions, which are plain numbers."""

    features: Features
    slopes: FloatArray  # [draw, term, outcome]

    def __call__(self, rows: pd.DataFrame) -> FloatArray:
        """Return the draws of the rows' probabilities."""
        design = self.features.design(rows)
        if self.slopes.shape[2] == 2:
            return np.asarray(expit((self.slopes[..., 1] - self.slopes[..., 0]) @ design.T))
        return np.asarray(softmax(design @ self.slopes, axis=-1))


@dataclass(frozen=True, eq=False)
class Regression:
    """A function from rows to draws of their probabilities, as in `measures.probabilities`."""

    predict: Callable[[pd.DataFrame], FloatArray]
    #: The labels of each column that is read: None for numbers, and () if the model judges them.
    levels: Mapping[Label, tuple[Label, ...] | None]
    n_draws: int
    outcomes: list[Label]
    source: str  # such as "a Bambi model"
    dtypes: Mapping[Label, Any] = field(default_factory=dict)  # of the columns, in fitting
    #: Moments of the probabilities among the fitted rows, by which a saved rule knows its model.
    fingerprint: tuple[float, ...] = ()
    caveats: tuple[str, ...] = ()
    group_columns: tuple[Label, ...] = ()  # if it reads the whole of the group

    @classmethod
    def logistic(cls, model: Slopes, outcomes: list[Label]) -> "Regression":
        """Return the regression that some slopes make."""
        return cls(model, model.features.levels, len(model.slopes), outcomes, "a logistic network")

    def read(self, x: Any) -> pd.DataFrame:
        """Return the columns that the model reads, with the types that it knows."""
        names = [*self.levels]
        frame = Axis.empty(map(Column, names)).select(as_frame("x", x)).set_axis(names, axis=1)
        frame = frame.reset_index(drop=True).infer_objects() if self.dtypes else frame
        for name, dtype in self.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):  # Known labels keep their codes.
                values = frame[name].astype(object)
                known = dtype.categories.union(values.dropna().unique(), sort=False)
                same = len(known) == len(dtype.categories)
                frame[name] = values.astype(dtype if same else pd.CategoricalDtype(known))
            elif dtype.kind == "f" and frame[name].dtype.kind in "iu":
                frame[name] = frame[name].astype(dtype)
        return frame

    def with_groups(self, x: Any, sensitive_features: Any) -> Any:
        """Add the group's columns to `x`, if they are read and were given apart."""
        if sensitive_features is None or not self.group_columns:
            return x
        frames = aligned_frames({"x": x, "sensitive_features": sensitive_features})
        rows = frames["x"].copy()
        given = frames["sensitive_features"]
        if [*given] == [*range(len(self.group_columns))]:
            given = given.set_axis(self.group_columns, axis="columns")
        for name in (name for name in self.group_columns if name in given):
            if name in rows and [*map(as_label, rows[name])] != [*map(as_label, given[name])]:
                raise refusal("sensitive_features", f"differs from the column {name!r} of x.")
            rows[name] = given[name].array
        return rows

    def batches(self, x: Any, width: int = 0) -> Iterator[FloatArray]:
        """Yield the draws of a few rows at a time, leaving room for `width` numbers a row."""
        rows = self.read(x)
        start = 0
        each = max(self.n_draws, width) * (len(self.outcomes) - 1) // _SHARE_OF_A_BATCH
        for size in batch_sizes(len(rows), max(each, 1)):
            yield self.predict(rows.iloc[start : (start := start + size)].reset_index(drop=True))

    def mean(self, x: Any) -> FloatArray:
        """Return the posterior predictive, ``probabilities[row, outcome]``."""
        return np.vstack(
            [np.empty((0, len(self.outcomes))), *map(mean_probabilities, self.batches(x))]
        )
