"""The estimator's features and groups, read alike in fitting and in deciding.

scikit-learn is imported only where it is needed: a saved default learner reads a frame without it.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from subjfair.base.checks import check_columns, check_numbers
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.tables.axis import Axis
from subjfair.tables.checks import looks_like_identifier
from subjfair.tables.column import MISSING, Column, as_label, as_numbers, factorize, positions_in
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
    #: For the default learner, the columns of labels by position. None for a user's own.
    text: dict[int, Column] | None
    groups: Axis | None = None
    positions: IntArray | None = None  # of the groups among the compared ones, for an aware rule
    #: For a user's own learner, the columns of labels. They only tell how to read a file.
    listed: dict[int, Column] = field(default_factory=dict)
    #: For a user's own learner, the types of the categorical columns, since it may read the codes.
    #: The pickles of earlier releases have None.
    categorical: dict[int, pd.CategoricalDtype] | None = None

    @classmethod
    def of(cls, X: Any, names: Sequence[Label], default: bool) -> "Inputs":
        """Describe X, for the `default` learner or for a user's own."""
        if default:
            return cls(list(names), _text_columns(X))
        return cls(list(names), None, listed=_listed_columns(X), categorical=_categorical(X))

    @property
    def labels(self) -> list[Label]:
        """The columns' names as plain values."""
        return [as_label(name) for name in self.names]

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        """The labels of each column that is read, or None for one of numbers."""
        groups = () if self.groups is None or self.positions is None else self.groups.columns
        return (dict(self.columns) or {0: None}) | {each.name: each.levels for each in groups}

    def features(self, X: Any) -> Any:
        """Return X as the learner takes it."""
        framed = nw.dependencies.is_into_dataframe(X)
        X = self._own_columns(X) if framed and self.names else X
        if self.text is None:
            from sklearn.utils import indexable

            return self._as_in_fitting(indexable(X)[0])
        if not (framed or self.text):
            from sklearn.utils import check_array

            return check_array(X)
        sensitive = self.groups.names if self.groups is not None and self.groups.is_named else []
        frame = as_frame("X", X).infer_objects()
        if self.names:
            check_width(len(self.names), frame)
        frame = _with_levels(frame, self.text, sensitive)
        # scikit-learn takes a column's name for its position if it is a number.
        return frame.rename(columns=str) if has_names(self.names) else frame

    def rows(self, X: Any) -> pd.DataFrame:
        """Return X as a utility function reads it, with its columns named as in fitting."""
        if sparse.issparse(X):
            return pd.DataFrame(index=range(X.shape[0]))
        table = as_table(X)
        if not self.names and nw.dependencies.is_into_dataframe(X):
            return table.set_axis(range(table.shape[1]), axis="columns")
        if self.names and not has_names(table.columns):
            check_width(len(self.names), table)
            return table.set_axis(self.labels, axis="columns")
        return table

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
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        check_same_rows({"X": range(n_rows), "sensitive_features": frame})
        return np.asarray(self.positions[self.groups.locate_known(frame, "group")])

    @property
    def columns(self) -> list[tuple[Label, tuple[Label, ...] | None]]:
        """Each column's name, and its labels if it has any."""
        levels = {at: column.levels for at, column in (self.text or self.listed).items()}
        return [(name, levels.get(at)) for at, name in enumerate(self.labels)]

    def _as_in_fitting(self, X: Any) -> Any:
        """Give a user's learner the kind of table that it was fitted to, with the same categories.

        LightGBM, for one, reads a categorical column by its codes, and an array by its values.
        """
        if not self.names:
            return X.to_numpy() if _categorical(X) else X
        if not nw.dependencies.is_into_dataframe(X):
            if self.categorical is not None and not self.listed:  # It was all numbers.
                return X
            X = self._named(X)
        elif self.categorical:
            X = as_frame("X", X).copy(deep=False)
            check_width(len(self.names), X)
        for at, dtype in (self.categorical or {}).items():
            X.isetitem(at, _in_categories(X.iloc[:, at], dtype))
        return X

    def _named(self, X: Any) -> pd.DataFrame:
        """Return an array as a frame, whose columns hold numbers if they did in fitting."""
        frame = as_frame("X", X.toarray() if sparse.issparse(X) else X).infer_objects()
        frame = self._own_columns(frame) if has_names(frame.columns) else frame
        check_width(len(self.names), frame)
        frame.columns = self.names
        for at, name in enumerate(self.names):
            if self.listed and at not in self.listed:
                frame.isetitem(at, as_numbers(name, frame.iloc[:, at]))
        return frame

    def _own_columns(self, X: Any) -> Any:
        """Pick the features out of a frame by name, and leave it in its own library."""
        frame = X if isinstance(X, pd.DataFrame) else nw.from_native(X)
        given = [as_label(name) for name in frame.columns]
        wanted = self.labels
        if given == wanted or not (has_names(wanted) or set(wanted) <= set(given)):
            return X
        check_columns(wanted, given)
        own = [frame.columns[at] for at in positions_in(given, wanted)]
        return X[own] if frame is X else frame.select(own).to_native()


def check_width(n_columns: int, X: Any) -> None:
    """Refuse features that are more or fewer than in fitting."""
    if X.shape[1] != n_columns:
        raise InputError(f"Expected {n_columns} columns, as in fitting, but got {X.shape[1]}.")


def read_stakes(X: Any, column: Label) -> FloatArray:
    """Return the column of X that says how much is at stake in each row."""
    table = as_table(X)
    check_columns([column], table.columns)
    return check_numbers(f"The column of stakes, {column!r},", table[column])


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


def _text_columns(X: Any) -> dict[int, Column]:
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


def _listed_columns(X: Any) -> dict[int, Column]:
    """Do the same for a user's learner, but list no free text or ids: they are people's data."""
    if not nw.dependencies.is_into_dataframe(X):
        return {}
    listed = {}
    for at, (name, values) in enumerate(as_frame("X", X).items()):
        if infer_dtype(values) not in ("integer", "floating", "mixed-integer-float", "decimal"):
            listed[at] = Column(as_label(name))
            with suppress(TypeError, ValueError):  # Lists, or whatever else the learner can read.
                if not looks_like_identifier(values.nunique(), len(values)):
                    listed[at] = listed[at].learn(values)[0]
    return listed


def _categorical(X: Any) -> dict[int, pd.CategoricalDtype]:
    dtypes = X.dtypes if isinstance(X, pd.DataFrame) else ()
    return {at: dtype for at, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)}


def _in_categories(values: pd.Series, dtype: pd.CategoricalDtype) -> pd.Categorical:
    """Give known labels the codes that they had in fitting. New ones are the learner's to judge."""
    codes, labels = factorize(values)
    known = [as_label(label) for label in dtype.categories]
    # An array that holds any text holds its numbers as text too.
    position: dict[Label, int] = {str(label): at for at, label in enumerate(known)}
    position |= {label: at for at, label in enumerate(known)}
    position.setdefault(MISSING, -1)
    if new := [label for label in dict.fromkeys(labels) if label not in position]:
        position |= {label: len(known) + at for at, label in enumerate(new)}
        dtype = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered)
    levels = np.array([position[label] for label in labels], dtype=np.intp)
    return pd.Categorical.from_codes(levels[codes], dtype=dtype)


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
