"""What is refused or pointed out in rows of cases, wherever they are counted."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import called, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.types import BoolArray, IntArray
from subjfair.base.wording import counted
from subjfair.tables.axis import Axis
from subjfair.tables.column import MISSING, positions_in
from subjfair.tables.rows import Rows
from subjfair.tables.spelling import fold

# A column with more values than this, nearly one for each row, identifies people.
_FEW_VALUES = 50
_NEARLY_ALL = 0.95


def missing_entries(axis: Axis) -> BoolArray:
    """Mark the entries in which any column's value is missing."""
    missing = [positions_in(column.levels, [MISSING])[0] for column in axis.columns]
    return np.asarray((axis.codes == missing).any(axis=1))


def refuse_missing(name: str, axis: Axis, entries: IntArray, rows: Rows) -> None:
    """Refuse rows whose outcome or decision is missing, since any guess would be a verdict."""
    if count := rows.sizes[missing_entries(axis)[entries]].sum():
        column = next(column for column in axis.columns if MISSING in column.levels)
        raise InputError(
            f"{called(column.name, name)} is missing in {count:,} of {rows.sizes.sum():,} "
            "rows. Fill those in or leave them out."
        )


def warn_of_missing_groups(groups: Axis, entries: IntArray, sizes: IntArray) -> None:
    """Say how many rows have no group, where those count as a group of their own."""
    if unknown := sizes[missing_entries(groups)[entries]].sum():
        warn(f"The group is missing in {counted(unknown, 'row')}, kept apart as {MISSING!r}.")


def refuse_mixed_types(name: str, axis: Axis) -> None:
    """Refuse outcomes or decisions that hold both 1 and "1", since every rate would be wrong."""
    if len(set(map(str, axis.labels))) < len(axis):
        raise InputError(
            f"{called(axis.names[0], name)} holds the same label as a number and as text: "
            f"{listing(axis.labels, most=10)}. Give the column one type."
        )


def check_spellings(name: str, axis: Axis) -> None:
    """Point out labels such as "Yes" and "yes", which would split a group or hide a selection."""
    for column in axis.columns:
        if not any(isinstance(level, str) for level in column.levels):
            continue
        spellings = defaultdict(list)
        for level in column.levels:
            spellings[fold(str(level))].append(level)
        if alike := next((same for same in spellings.values() if len(same) > 1), None):
            warn(
                f"{called(column.name, name)} holds {listing(alike)}, which are counted apart. "
                "If they mean the same, spell them alike."
            )


def warn_if_outcome_is_feature(features: Any, outcomes: Any) -> None:
    """Point out an outcome's column among the features, which new cases will not have."""
    if not isinstance(features, pd.DataFrame) or not isinstance(outcomes, pd.Series):
        return
    if isinstance(name := outcomes.name, str) and outcomes.equals(features.get(name)):
        warn(f"The outcome {name!r} is also a feature, so the rule only looks perfect.")


def looks_like_identifier(n_values: int, n_rows: int) -> bool:
    """Whether a column gives nearly every row a value of its own."""
    return n_values > max(_FEW_VALUES, _NEARLY_ALL * n_rows)


def refuse_identifiers(name: str, axis: Axis, rows: Rows) -> None:
    """Refuse a column that identifies people."""
    if rows.weighted:  # A table of totals has few rows for each value by design.
        return
    n_rows = rows.sizes.sum()
    for column in axis.columns:
        n_values = len(column.levels)
        if column.edges is None and looks_like_identifier(n_values, n_rows):
            raise InputError(
                f"{called(column.name, name)} has {n_values:,} different values in {n_rows:,} "
                "rows. Is it an id, or a number that needs bins?"
            )
