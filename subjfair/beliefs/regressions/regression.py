"""A posterior over P(y | x) that can be asked about any rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from subjfair.base.checks import check_numbers, listing, refusal
from subjfair.base.errors import FormatError, InputError
from subjfair.base.limits import batch_sizes
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray, Label
from subjfair.measures.chances import mean_chances
from subjfair.tables.axis import Axis
from subjfair.tables.column import Column, as_label
from subjfair.tables.features import Features
from subjfair.tables.rows import aligned_frames, as_frame

_AGREEMENT = 1e-6  # between a saved fingerprint and the model that is offered for it
_SHARE_OF_A_BATCH = 8  # Asking a user's model has a cost of its own, so its batches are larger.


@dataclass(frozen=True, eq=False)
class Slopes:
    """Logistic regressions, which are plain numbers."""

    features: Features
    slopes: FloatArray  # [draw, term, outcome]

    def __call__(self, rows: pd.DataFrame) -> FloatArray:
        """Return the draws of the rows' chances."""
        design = self.features.design(rows)
        if self.slopes.shape[2] == 2:
            return np.asarray(expit((self.slopes[..., 1] - self.slopes[..., 0]) @ design.T))
        return np.asarray(softmax(design @ self.slopes, axis=-1))


@dataclass(frozen=True, eq=False)
class Regression:
    """A function from rows to draws of their chances, as `measures.chances` lays them out."""

    predict: Callable[[pd.DataFrame], FloatArray]
    #: The labels of each column that is read: None for numbers, and () if the model judges them.
    levels: Mapping[Label, tuple[Label, ...] | None]
    n_draws: int
    outcomes: list[Label]
    source: str  # such as "a Bambi model"
    dtypes: Mapping[Label, Any] = field(default_factory=dict)  # of the columns, in fitting
    #: Moments of the chances among the fitted rows, by which a saved rule knows its model.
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
        rows, given = frames["x"].copy(), frames["sensitive_features"]
        if [*given] == [*range(len(self.group_columns))]:
            given = given.set_axis(self.group_columns, axis="columns")
        for name in (name for name in self.group_columns if name in given):
            if name in rows and [*map(as_label, rows[name])] != [*map(as_label, given[name])]:
                raise refusal("sensitive_features", f"differs from the column {name!r} of x.")
            rows[name] = given[name].array
        return rows

    def batches(self, x: Any, width: int = 0) -> Iterator[FloatArray]:
        """Yield the draws of a few rows at a time, leaving room for `width` numbers a row."""
        rows, start = self.read(x), 0
        each = max(self.n_draws, width) * (len(self.outcomes) - 1) // _SHARE_OF_A_BATCH
        for size in batch_sizes(len(rows), max(each, 1)):
            yield self.predict(rows.iloc[start : (start := start + size)].reset_index(drop=True))

    def mean(self, x: Any) -> FloatArray:
        """Return the posterior predictive, ``chances[row, outcome]``."""
        return np.vstack([np.empty((0, len(self.outcomes))), *map(mean_chances, self.batches(x))])

    def to_document(self) -> Document:
        """Return the slopes or, of a user's model, only what tells it from any other."""
        shared = {
            "outcomes": self.outcomes,
            "caveats": self.caveats,
            "group_columns": self.group_columns,
        }
        if isinstance(model := self.predict, Slopes):
            return shared | {
                "features": model.features.to_document(),
                "slopes": model.slopes.tolist(),
            }
        return shared | {
            "needs": self.source,
            "columns": [*self.levels],
            "fingerprint": self.fingerprint,
        }

    @classmethod
    def from_document(cls, document: Document, offered: "Regression | None") -> "Regression":
        """Rebuild saved slopes, or check that the `offered` model is the one that was saved."""
        outcomes = list(document["outcomes"])
        kept: dict[str, Any] = {
            name: tuple(document[name]) for name in ("caveats", "group_columns")
        }
        if "slopes" in document:
            features = Features.from_document(document["features"])
            slopes = check_numbers("slopes", document["slopes"], signed=True)
            if slopes.shape[1:] != (len(features.terms), len(outcomes)):
                raise InputError("its slopes do not match its terms and outcomes.")
            return replace(cls.logistic(Slopes(features, slopes), outcomes), **kept)
        needs = f"decides by {document['needs']} of {listing(document['columns'], most=20)}"
        if offered is None:
            raise FormatError(
                f"{needs}, which a file cannot hold. In Python, call from_regression with the same "
                "model, fit and data, and give that belief to load as belief=."
            )
        saved = check_numbers("fingerprint", document["fingerprint"], signed=True)
        alike = ([*offered.levels], offered.outcomes) == (document["columns"], outcomes)
        alike &= len(saved) == len(offered.fingerprint)
        if not alike or np.abs(saved - offered.fingerprint).max() > _AGREEMENT:
            raise FormatError(
                f"{needs}, and this belief is another. It takes the same model, the same draws and "
                "the same data. A new fit needs a new rule."
            )
        return replace(offered, **kept)
