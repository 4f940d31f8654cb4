"""Cases: the one reader of users' outcomes, groups, features and decisions."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import called, listing, refusal, too_many_values
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_CELLS, MAX_GROUPS, MAX_OUTCOMES
from subjfair.base.types import FloatArray, IntArray
from subjfair.base.wording import counted
from subjfair.tables.axis import Axis
from subjfair.tables.bins import Bins, plan_columns
from subjfair.tables.column import MISSING, Column, as_label
from subjfair.tables.features import holds_numbers
from subjfair.tables.rows import Rows, gather
from subjfair.tables.space import check_size
from subjfair.tables.spelling import fold

# What each argument holds, under the names that the entry points give it.
_ROLES = {"x": "cells", "y": "outcomes", "y_true": "outcomes", "decisions": "decisions"}
_ROLES |= {"z": "groups", "sensitive_features": "groups"}
_MOST = {"cells": MAX_CELLS, "groups": MAX_GROUPS}  # Otherwise, MAX_OUTCOMES.

# A column with more values than this, nearly one for each row, identifies people.
_FEW_VALUES = 50
_NEARLY_ALL = 0.95
_FIRST_LOOK = 10_000
_ROUNDING = 1e-6  # how far arithmetic in single precision can take a probability past 0 or 1


class Coded(NamedTuple):
    """The labels of one argument, and where the rows and any earlier labels are among them."""

    axis: Axis
    entries: IntArray
    earlier: IntArray


@dataclass(frozen=True, eq=False)
class Cases:
    """Aligned and checked rows, with their "cells", "outcomes", "groups" or "decisions"."""

    rows: Rows
    coded: Mapping[str, Coded]
    chances: FloatArray | None  # of the decision 1, if the decisions were probabilities

    def count(self, *roles: str, share: Any = 1.0) -> FloatArray:
        """Sum a `share` of each row's weight into a table with a dimension for each role."""
        shape = tuple(len(self.coded[role].axis) for role in roles)
        flat = np.ravel_multi_index(tuple(self.coded[role].entries for role in roles), shape)
        table = np.bincount(flat, share * self.rows.weights, int(np.prod(shape)))
        return np.asarray(table, dtype=float).reshape(shape)


def read_cases(
    arguments: Mapping[str, Any],
    *,
    data: Any = None,
    weights: Any = None,
    bins: Bins = None,
    known: Mapping[str, Axis] | None = None,
    amounts: bool = False,
) -> Cases:
    """Read an entry point's arguments, and refuse or point out whatever would mislead.

    Labels are added to those `known`, by role. With `amounts`, a numeric feature may give each
    row a value of its own.
    """
    most = {name: _MOST.get(_ROLES[name], MAX_OUTCOMES) for name in arguments}
    if "decisions" in most:  # An engine counts each distinct probability.
        most["decisions"] = MAX_CELLS
    if amounts or bins is not None or known:
        most.pop("x", None)
    rows = gather(arguments, data=data, weights=weights, most_values=most)
    if "x" in arguments:
        warn_if_outcome_is_feature(rows.frames["x"], rows.frames["y"].iloc[:, 0])
    coded: dict[str, Coded] = {}
    chances = None
    for name, frame in rows.frames.items():
        role = _ROLES[name]
        if name in ("y_true", "decisions") and frame.shape[1] != 1:
            raise refusal(name, f"must be one column, not {frame.shape[1]}.")
        if role == "decisions" and (chances := _chances(rows, coded.get("outcomes"))) is not None:
            continue
        if role != "cells" and len(frame) > _FIRST_LOOK:
            _refuse_too_many(name, frame, _MOST.get(role, MAX_OUTCOMES))
        columns = plan_columns(frame, rows.weights, bins if role == "cells" else None)
        axis, earlier, entries = (known[role] if known else Axis.empty(columns)).learn(frame)
        coded[role] = Coded(axis, entries, earlier)
        if not known:
            labels = label_columns(axis, frame) if amounts and role == "cells" else axis.columns
            _refuse_identifiers(name, labels, rows)
        check_size(axis, role, _MOST.get(role, MAX_OUTCOMES))
        if role in ("outcomes", "decisions"):
            _refuse_missing(name, axis, entries, rows)
            _refuse_mixed_types(name, axis)
        _check_spellings(name, axis)
    if "groups" in coded and "decisions" not in arguments:  # An audit's result shows them.
        groups, entries, _ = coded["groups"]
        if unknown := rows.sizes[groups.missing[entries]].sum():
            warn(f"The group is missing in {counted(unknown, 'row')}, kept apart as {MISSING!r}.")
    return Cases(rows, coded, chances)


def label_columns(cells: Axis, frame: pd.DataFrame) -> tuple[Column, ...]:
    """Return the features that hold labels, not amounts."""
    declared = {as_label(name) for name in frame.select_dtypes("category")}
    return tuple(c for c in cells.columns if c.name in declared or not holds_numbers(c))


def looks_like_identifier(n_values: int, n_rows: int) -> bool:
    """Whether a column gives nearly every row a value of its own."""
    return n_values > max(_FEW_VALUES, _NEARLY_ALL * n_rows)


def warn_if_outcome_is_feature(features: Any, outcomes: Any) -> None:
    """Point out an outcome's column among the features, which new cases will not have."""
    if not isinstance(features, pd.DataFrame) or not isinstance(outcomes, pd.Series):
        return
    if isinstance(name := outcomes.name, str) and outcomes.equals(features.get(name)):
        warn(f"The outcome {name!r} is also a feature, so the rule only looks perfect.")


def _refuse_too_many(name: str, frame: pd.DataFrame, most: int) -> None:
    for column, values in frame.items():
        try:  # The first rows give an id away, long before a million of them could be labelled.
            if any(part.nunique() > most for part in (values.iloc[:_FIRST_LOOK], values)):
                raise too_many_values(called(column, name), most)
        except TypeError:  # Lists, say, which `Axis` refuses by name.
            return


def _refuse_identifiers(name: str, columns: tuple[Column, ...], rows: Rows) -> None:
    if rows.weighted:  # A table of totals has few rows for each value by design.
        return
    n_rows = rows.sizes.sum()
    for column in columns:
        n_values = len(column.levels)
        if column.edges is None and looks_like_identifier(n_values, n_rows):
            raise InputError(
                f"{called(column.name, name)} has {n_values:,} different values in {n_rows:,} "
                "rows. Is it an id, or a number that needs bins?"
            )


def _refuse_missing(name: str, axis: Axis, entries: IntArray, rows: Rows) -> None:
    """Refuse rows whose outcome or decision is missing, since any guess would be a verdict."""
    if count := rows.sizes[axis.missing[entries]].sum():
        column = next(column for column in axis.columns if MISSING in column.levels)
        named = rows.frames[name].columns[0] if len(axis.columns) == 1 else column.name
        raise InputError(
            f"{called(named, name)} is missing in {count:,} of {rows.sizes.sum():,} "
            "rows. Fill those in or leave them out."
        )


def _refuse_mixed_types(name: str, axis: Axis) -> None:
    """Refuse outcomes or decisions that hold both 1 and "1", since every rate would be wrong."""
    if len(set(map(str, axis.labels))) < len(axis):
        raise InputError(
            f"{called(axis.names[0], name)} holds the same label as a number and as text: "
            f"{listing(axis.labels, most=10)}. Give the column one type."
        )


def _check_spellings(name: str, axis: Axis) -> None:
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


def _chances(rows: Rows, outcomes: Coded | None) -> FloatArray | None:
    """Return the decisions if they are probabilities: not all whole, and not outcomes' labels."""
    values = rows.frames["decisions"].iloc[:, 0]
    if pd.api.types.infer_dtype(values) not in ("floating", "mixed-integer-float", "decimal"):
        return None
    numbers = values.to_numpy(dtype=float, na_value=np.nan)
    fractions = numbers[(numbers > np.floor(numbers)) | np.isinf(numbers)]
    labels = outcomes.axis.labels if outcomes else []
    if np.isin(fractions, [label for label in labels if isinstance(label, float)]).all():
        return None
    least, most = np.nanmin(numbers), np.nanmax(numbers)
    if least < -_ROUNDING or most > 1 + _ROUNDING:
        # As labels, each value would be a rare decision, and any gap would look small.
        raise InputError(
            f"{called(values.name, 'decisions')} holds numbers from {least:g} to {most:g} that "
            "are neither whole nor probabilities. Cut a score into decisions, or name them in text."
        )
    missing = pd.DataFrame({values.name: np.where(np.isnan(numbers), np.nan, 0)})
    _refuse_missing("decisions", *Axis.of(missing), rows)
    return np.asarray(numbers.clip(0, 1))
