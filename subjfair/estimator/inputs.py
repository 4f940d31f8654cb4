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
from subjfair.tables.column import MISSING, Column, as_label, factorize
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


def text_columns(X: Any) -> dict[Any, Column]:
    """Return the labels of each column that the default learner encodes one-hot."""
    if not isinstance(X, pd.DataFrame):
        return {}
    texts = X.select_dtypes(exclude="number")
    return {name: Column(as_label(name)).learn(values)[0] for name, values in texts.items()}


def check_labels(X: Any, known: dict[Any, Column], groups: Collection[Label]) -> None:
    """Refuse a new group among the features, and point out any other label that is new."""
    for name, column in known.items() if isinstance(X, pd.DataFrame) else ():
        try:
            column.encode(X[name])
        except InputError as error:
            if name in groups:
                raise
            # Not refused, since cross-validation often leaves a rare label out of fitting.
            warn(f"{error} The model treats such a row as having none of the labels.")
