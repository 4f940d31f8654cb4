"""The estimator's features and groups, read alike in fitting and in deciding."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length, indexable

from subjfair.base.checks import check_columns, check_numbers
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.tables.axis import Axis
from subjfair.tables.column import Column, as_label, factorize, positions_in
from subjfair.tables.rows import as_frame, check_same_rows

_NEEDS_GROUPS = (
    "A group-aware classifier needs sensitive_features to decide. In a search or cross-validation, "
    "keep the group's column in X and fit with sensitive_features=X['group'], so that it is found "
    "there. Or, where scoring=None, call sklearn.set_config(enable_metadata_routing=True) and then "
    "search.fit(X, y, sensitive_features=z) or cross_val_score(model, X, y, "
    "params={'sensitive_features': z})."
)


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
            if has_names(self.names):
                check_columns(self.names, X.columns)
            X = X[self.names] if set(self.names) <= set(X.columns) else X
        if self.text is None:
            return indexable(X)[0]
        if not nw.dependencies.is_into_dataframe(X):
            return check_array(X)
        sensitive = self.groups.names if self.groups is not None and self.groups.is_named else []
        frame = _with_levels(as_frame("X", X).infer_objects(), self.text, sensitive)
        # scikit-learn takes a column's name for its position if it is a number.
        return frame.rename(columns=str) if has_names(self.names) else frame

    def group_of(self, X: Any, sensitive_features: Any) -> IntArray | None:
        """Return each row's position among the compared groups, if the rule reads them."""
        if self.groups is None or self.positions is None:
            return None
        if sensitive_features is None:
            table = as_frame("X", X) if nw.dependencies.is_into_dataframe(X) else pd.DataFrame()
            if not self.groups.is_named or not set(self.groups.names) <= set(table.columns):
                raise InputError(_NEEDS_GROUPS)
            sensitive_features = table[self.groups.names].to_numpy()
        check_indexes({"X": X, "sensitive_features": sensitive_features})
        frame = as_frame("sensitive_features", sensitive_features)
        check_consistent_length(X, frame)
        return np.asarray(self.positions[self.groups.locate_known(frame, "group")])


def read_stakes(X: Any, column: Label) -> FloatArray:
    """Return the column of X that says how much is at stake in each row."""
    table = as_table(X)
    check_columns([column], table.columns)
    return check_numbers(f"The stakes, in column {column!r},", table[column])


def has_names(columns: Sequence[Any]) -> bool:
    """Whether columns are called anything but their positions."""
    return list(columns) != list(range(len(columns)))


def as_table(X: Any) -> pd.DataFrame:
    """Return whatever a learner takes as a frame with a row for each person."""
    if sparse.issparse(X):  # Equal rows, and only those, have equal random projections.
        return pd.DataFrame(X @ np.random.default_rng(0).random(X.shape[1]))
    if nw.dependencies.is_into_dataframe(X):
        return as_frame("X", X)
    if hasattr(X, "__array__"):
        return pd.DataFrame(np.asarray(X).reshape(len(np.asarray(X)), -1))
    return pd.DataFrame(list(X))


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
