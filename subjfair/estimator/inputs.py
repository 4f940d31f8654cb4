"""The estimator's rows, outcomes and groups, checked as the rest of the library checks them."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import (
    assert_all_finite,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets

from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_GROUPS
from subjfair.base.types import IntArray, Label
from subjfair.base.wording import counted
from subjfair.tables.axis import Axis
from subjfair.tables.checks import check_spellings, warn_of_missing_groups
from subjfair.tables.column import MISSING, Column, as_label, factorize, positions_in
from subjfair.tables.rows import as_frame, check_same_rows
from subjfair.tables.space import check_size


def check_indexes(arguments: dict[str, Any]) -> None:
    """Refuse pandas objects whose rows may not be the same people."""
    kinds = pd.Series | pd.DataFrame
    check_same_rows({name: value for name, value in arguments.items() if isinstance(value, kinds)})


def read_outcomes(y: Any) -> Any:
    """Return the outcomes as an array, and refuse a missing one."""
    if y is None:
        raise InputError("FairClassifier requires y to be passed, but the target y is None.")
    name = y.name if isinstance(getattr(y, "name", None), str) else "y"
    values = column_or_1d(y, warn=True)
    # NumPy turns a NaN in a list of text into "nan", so a list is searched as it came.
    codes, labels = factorize(pd.Series(y if isinstance(y, list) and np.ndim(y) == 1 else values))
    if MISSING in labels:
        n_missing = sum((codes == i).sum() for i, label in enumerate(labels) if label == MISSING)
        raise InputError(f"The outcome {name!r} is missing (NaN) in {counted(n_missing, 'row')}.")
    assert_all_finite(values, input_name="y")
    check_classification_targets(values)
    return values


def read_groups(sensitive_features: Any, n_rows: int) -> tuple[Axis, IntArray]:
    """Return the groups, and each row's position among them."""
    frame = as_frame("sensitive_features", sensitive_features)
    if len(frame) != n_rows:
        raise InputError(f"sensitive_features has {len(frame):,} rows, but y has {n_rows:,}.")
    groups, rows = Axis.of(frame)
    check_size(groups, "groups", MAX_GROUPS)
    check_spellings("sensitive_features", groups)
    warn_of_missing_groups(groups, rows, np.ones_like(rows))
    return groups, rows


def text_columns(X: pd.DataFrame) -> dict[int, Column]:
    """Return the labels of each column that does not hold numbers, by its position."""
    texts = X.select_dtypes(exclude="number").columns
    return {
        at: Column(as_label(name)).learn(values)[0]
        for at, (name, values) in enumerate(X.items())
        if name in texts
    }


def with_levels(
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
