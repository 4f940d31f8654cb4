"""The estimator's features and groups, read alike in fitting and in deciding."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.utils import check_array, check_consistent_length, indexable

from subjfair.base.checks import check_columns, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.types import IntArray, Label
from subjfair.tables.axis import Axis
from subjfair.tables.column import Column, as_label, factorize, positions_in
from subjfair.tables.rows import as_frame, check_same_rows


@dataclass(frozen=True, eq=False)
class Inputs:
    """What fitting saw of X and of the groups."""

    names: list[Label]  # of X's columns, if it had any
    #: For the default learner, the columns of labels by position. A user's own gets X as it is.
    text: dict[int, Column] | None
    groups: Axis | None = None
    positions: IntArray | None = None  # of the groups among the compared ones, for an aware rule

    def features(self, X: Any) -> Any:
        """Return X as the learner takes it."""
        if self.names and isinstance(X, pd.DataFrame) and list(X.columns) != self.names:
            check_columns(self.names, X.columns)
            X = X[self.names]
        if self.text is None:
            return indexable(X)[0]
        if not nw.dependencies.is_into_dataframe(X):
            return check_array(X)
        sensitive = self.groups.names if self.groups is not None and self.groups.is_named else []
        return _with_levels(as_frame("X", X).infer_objects(), self.text, sensitive)

    def group_of(self, X: Any, sensitive_features: Any) -> IntArray | None:
        """Return each row's position among the compared groups, if the rule reads them."""
        if self.groups is None or self.positions is None:
            return None
        if sensitive_features is None:
            raise InputError("A group-aware classifier needs sensitive_features to decide.")
        check_indexes({"X": X, "sensitive_features": sensitive_features})
        frame = as_frame("sensitive_features", sensitive_features)
        check_consistent_length(X, frame)
        rows = self.groups.locate(frame)
        if (rows < 0).any():
            unseen = Axis.of(frame[rows < 0])[0].labels
            raise InputError(f"The classifier was not fitted on the group {listing(unseen)}.")
        return np.asarray(self.positions[rows])


def check_indexes(arguments: dict[str, Any]) -> None:
    """Refuse pandas objects whose rows may not be the same people."""
    kinds = pd.Series | pd.DataFrame
    check_same_rows({name: value for name, value in arguments.items() if isinstance(value, kinds)})


def text_columns(X: Any) -> dict[int, Column]:
    """Return the labels of each column that does not hold numbers, by its position."""
    if not nw.dependencies.is_into_dataframe(X):
        return {}
    X = as_frame("X", X).infer_objects()
    texts = X.select_dtypes(exclude="number").columns
    return {
        at: Column(as_label(name)).learn(values)[0]
        for at, (name, values) in enumerate(X.items())
        if name in texts
    }


def _with_levels(
    X: pd.DataFrame, known: dict[int, Column], groups: Collection[Label]
) -> pd.DataFrame:
    """Put each label's level in its place, so that it is one label in a batch of any dtype.

    A new group is refused. Any other new label is only pointed out, since cross-validation often
    leaves a rare one out of fitting.
    """
    X = X.copy(deep=False)
    for at, column in known.items():
        codes, labels = factorize(X.iloc[:, at])
        levels = positions_in(column.levels, labels)
        if (levels < 0).any():
            refusal = column.refusal(X.columns[at], labels, codes)
            if column.name in groups:
                raise refusal
            warn(f"{refusal} The model treats such a row as having none of the labels.")
        X.isetitem(at, pd.Categorical(levels[codes]))
    return X
