"""Cases: the one reader of users' outcomes, groups, features and decisions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import refusal
from subjfair.base.errors import warn
from subjfair.base.limits import MAX_CELLS, MAX_GROUPS, MAX_OUTCOMES
from subjfair.base.types import FloatArray, IntArray
from subjfair.base.wording import counted
from subjfair.tables.axis import Axis
from subjfair.tables.bins import Bins, plan_columns
from subjfair.tables.checks import (
    check_spellings,
    read_chances,
    refuse_identifiers,
    refuse_missing,
    refuse_mixed_types,
    refuse_too_many,
    warn_if_outcome_is_feature,
)
from subjfair.tables.column import MISSING, Column, as_label, check_exact_ids
from subjfair.tables.copies import MANY_COPIES, column_hashes, find_copies
from subjfair.tables.features import holds_numbers
from subjfair.tables.rows import Rows, gather
from subjfair.tables.space import check_size

# What each argument holds, under the names that the entry points give it.
_ROLES = {"x": "cells", "y": "outcomes", "y_true": "outcomes", "decisions": "decisions"}
_ROLES |= {"clusters": "clusters", "z": "groups", "sensitive_features": "groups"}
_OPTIONAL = ("y_true", "clusters")
_MOST = {"cells": MAX_CELLS, "groups": MAX_GROUPS}  # Otherwise, MAX_OUTCOMES.

_ROWS_SEARCHED = 20_000  # for copies

NOT_COUNTS = (
    "Some weights are not whole numbers, yet each counts as that many people: survey weights make "
    "the figures too sure, and chances of belonging to a group make gaps look smaller."
)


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
    people: IntArray | None  # whose row each one is, if that was given
    caveats: tuple[str, ...]  # what the rows show that a result should repeat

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
    arguments = {n: v for n, v in arguments.items() if v is not None or n not in _OPTIONAL}
    most = {name: _MOST.get(_ROLES[name], MAX_OUTCOMES) for name in arguments}
    if "decisions" in most:  # An engine counts each distinct probability.
        most["decisions"] = MAX_CELLS
    if amounts or bins is not None or known:
        most.pop("x", None)
    most.pop("clusters", None)
    rows = gather(arguments, data=data, weights=weights, most_values=most)
    if "x" in arguments:
        warn_if_outcome_is_feature(rows.frames["x"], rows.frames["y"].iloc[:, 0])
    coded: dict[str, Coded] = {}
    chances = people = None
    for name, frame in rows.frames.items():
        role = _ROLES[name]
        if name in ("y_true", "decisions") and frame.shape[1] != 1:
            raise refusal(name, f"must be one column, not {frame.shape[1]}.")
        if role == "decisions":
            outcomes = coded["outcomes"].axis.labels if "outcomes" in coded else []
            if (chances := read_chances(rows, outcomes)) is not None:
                continue
        if role == "clusters":
            for _, ids in frame.items():
                check_exact_ids(ids)
            axis, entries = Axis.of(frame)
            refuse_missing(name, axis, entries, rows)
            people = entries
            continue
        if role != "cells":
            refuse_too_many(name, frame, _MOST.get(role, MAX_OUTCOMES))
        columns = plan_columns(frame, rows.weights, bins if role == "cells" else None)
        axis, earlier, entries = (known[role] if known else Axis.empty(columns)).learn(frame)
        coded[role] = Coded(axis, entries, earlier)
        if not known:
            labels = label_columns(axis, frame) if amounts and role == "cells" else axis.columns
            refuse_identifiers(name, labels, rows)
        check_size(axis, role, _MOST.get(role, MAX_OUTCOMES))
        if role in ("outcomes", "decisions"):
            refuse_missing(name, axis, entries, rows)
            refuse_mixed_types(name, axis)
        check_spellings(name, axis)
    if "groups" in coded and "decisions" not in arguments:  # An audit's result shows them.
        groups, entries, _ = coded["groups"]
        if unknown := rows.sizes[groups.missing[entries]].sum():
            warn(f"The group is missing in {counted(unknown, 'row')}, kept apart as {MISSING!r}.")
    caveats = [] if rows.whole else [NOT_COUNTS]
    if people is None and not rows.weighted:
        caveats += _copies_in(data, rows)
    for caveat in caveats:
        warn(caveat)
    return Cases(rows, coded, chances, people, tuple(caveats))


def _copies_in(data: Any, rows: Rows) -> list[str]:
    """Say if many rows are copies, which takes features or the rest of a frame to show."""
    if isinstance(data, pd.DataFrame):
        frames = [data]
    elif data is None and "x" in rows.frames:
        frames = [*rows.frames.values()]
    else:
        return []
    side_by_side = pd.concat(
        [f.iloc[:_ROWS_SEARCHED].reset_index(drop=True) for f in frames], axis=1
    )
    copies = find_copies(column_hashes(side_by_side))
    # A row's copies may lie beyond the rows that were searched.
    if not copies or copies.share * len(frames[0]) / len(side_by_side) < MANY_COPIES:
        return []
    return [
        "Many more rows are exact copies than chance explains, yet each counts as another person, "
        "which makes the figures too sure. Keep one row for each person."
    ]


def label_columns(cells: Axis, frame: pd.DataFrame) -> tuple[Column, ...]:
    """Return the features that hold labels, not amounts."""
    declared = {as_label(name) for name in frame.select_dtypes("category")}
    return tuple(c for c in cells.columns if c.name in declared or not holds_numbers(c))
