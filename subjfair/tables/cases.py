"""Cases: the one reader of users' outcomes, groups, features and decisions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import check_choice, refusal
from subjfair.base.errors import warn
from subjfair.base.limits import MAX_CELLS, MAX_GROUPS, MAX_OUTCOMES
from subjfair.base.types import FloatArray, IntArray
from subjfair.base.wording import counted
from subjfair.tables.axis import Axis
from subjfair.tables.bins import Bins, plan_columns
from subjfair.tables.checks import (
    Advice,
    check_spellings,
    read_chances,
    refuse_identifiers,
    refuse_missing,
    refuse_mixed_types,
    refuse_too_many,
    warn_if_outcome_is_feature,
)
from subjfair.tables.column import MISSING, Column, as_label, check_exact_ids
from subjfair.tables.copies import has_many_copies, is_stacked
from subjfair.tables.cuts import cut_frames, plan_cuts
from subjfair.tables.features import holds_numbers
from subjfair.tables.rows import Rows, gather
from subjfair.tables.space import check_size

# What each argument holds, under the names that the entry points give it.
_ROLES = {
    "x": "cells",
    "scores": "numbers",
    "amounts": "numbers",
    "y_true (the true amounts)": "numbers",
    "group_probabilities": "numbers",
    "strata": "strata",
    "y": "outcomes",
    "y_true": "outcomes",
    "decisions": "decisions",
    "z": "groups",
    "sensitive_features": "groups",
}
_MOST = {
    "cells": MAX_CELLS,
    "outcomes": MAX_OUTCOMES,
    "decisions": MAX_OUTCOMES,
    "groups": MAX_GROUPS,
    "strata": MAX_CELLS,
}

_FRACTIONS = (
    "Some weights are not whole numbers. Chances of belonging to a group make gaps look smaller"
)
NOT_COUNTS = f"{_FRACTIONS}, and survey weights make the figures too sure."
_COPIES = (
    "Many more rows are exact copies than chance explains, yet each counts as another person, "
    "which makes the figures too sure. Keep one row for each person."
)


class Coded(NamedTuple):
    """The labels of one argument, and where the rows and any earlier labels are among them."""

    axis: Axis
    entries: IntArray
    earlier: IntArray


@dataclass(frozen=True, eq=False)
class Cases:
    """Aligned and checked rows, with their "cells", "outcomes", "groups" and other labels.

    Scores, amounts and probabilities of groups are not labelled, and stay in the `rows`.
    """

    rows: Rows
    coded: Mapping[str, Coded]
    chances: FloatArray | None  # of the decision 1, if the decisions were probabilities
    people: IntArray | None  # whose row each one is, if that was given
    caveats: tuple[str, ...]  # what the rows show that a result should repeat
    median: float | None  # of the scores, if that was their cut-off

    @property
    def columns(self) -> dict[str, list[str]]:
        """The names of the columns that each argument gave, where they had names."""
        given = {name: [*frame.columns] for name, frame in self.rows.frames.items()}
        given["sample_weight"] = [self.rows.weights_column]
        return {name: names for name, names in given.items() if isinstance(names[0], str)}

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
    clusters: Any = None,
    bins: Bins = None,
    known: Mapping[str, Axis] | None = None,
    amounts: bool = False,
    missing_outcomes: str | None = None,
    if_missing: Advice | None = None,
    audited: bool = False,
    cut_at: Any = None,
    cutoff: float | str | None = None,
) -> Cases:
    """Read an entry point's arguments, and refuse or point out whatever would mislead.

    Labels are added to those `known`, by role. With `amounts`, a numeric feature may give each
    row a value of its own. With `missing_outcomes`, a row that has no outcome has the entry −1.
    Without, it is refused, with the advice `if_missing` if that is given. Columns of groups
    and strata are cut at `cut_at`, and with a `cutoff` the decisions are scores. Missing groups
    draw a warning, unless the cases are `audited`, since an audit's result shows them.
    """
    if missing_outcomes is not None:
        check_choice("missing_outcomes", missing_outcomes, ["at_random"])
    # An engine counts each distinct amount or probability, so only other columns have a limit.
    labelled = [name for name in arguments if _ROLES[name] != "numbers"]
    most = {name: _MOST[_ROLES[name]] for name in labelled} | {"decisions": MAX_CELLS}
    if amounts or bins is not None or known:
        most.pop("x", None)
    whose = {} if clusters is None else {"clusters": clusters}
    cuts = plan_cuts(arguments, cut_at, cutoff)
    if cutoff is not None:
        del most["decisions"]
    rows = gather({**arguments, **whose}, data=data, weights=weights, most_values=most, cuts=cuts)
    frames, median = cut_frames(rows.frames, rows.weights, cuts, cutoff)
    rows = replace(rows, frames=frames)
    if "x" in arguments:
        warn_if_outcome_is_feature(rows.frames["x"], rows.frames["y"].iloc[:, 0])
    for name in reversed([*arguments]):  # An id among the groups is refused before other work.
        if _ROLES[name] in ("outcomes", "groups"):
            refuse_too_many(name, rows.frames[name], _MOST[_ROLES[name]])
    coded: dict[str, Coded] = {}
    chances = None
    for name in labelled:
        role, frame = _ROLES[name], rows.frames[name]
        if name in ("y_true", "decisions") and frame.shape[1] != 1:
            raise refusal(name, f"must be one column, not {frame.shape[1]}.")
        outcomes = coded["outcomes"].axis.labels if "outcomes" in coded else []
        if role == "decisions":
            if (chances := read_chances(rows, outcomes)) is not None:
                continue
            refuse_too_many(name, frame, _MOST[role])
        columns = plan_columns(frame, rows.weights, bins if role == "cells" else None)
        axis = known[role] if known else Axis.empty(columns)
        if role == "outcomes" and missing_outcomes:
            coded[role] = _read_some_labels(name, rows, axis)
        else:
            coded[role] = _read_labels(name, rows, axis, amounts, if_missing)
    if "groups" in coded and not audited:
        groups, entries, _ = coded["groups"]
        if unknown := rows.sizes[groups.missing[entries]].sum():
            warn(f"The group is missing in {counted(unknown, 'row')}, kept apart as {MISSING!r}.")
    people = _read_people(rows) if whose else None
    if caveat := _caveat(rows, data):
        warn(caveat)
    return Cases(rows, coded, chances, people, (caveat,) if caveat else (), median)


def _read_labels(
    name: str, rows: Rows, known: Axis, amounts: bool, if_missing: Advice | None = None
) -> Coded:
    role, frame = _ROLES[name], rows.frames[name]
    axis, earlier, entries = known.learn(frame)
    if not len(known):
        labels = label_columns(axis, frame) if amounts and role == "cells" else axis.columns
        refuse_identifiers(name, labels, rows)
    check_size(axis, role, _MOST[role])
    if role in ("outcomes", "decisions"):
        refuse_missing(name, axis, entries, rows, if_missing)
        refuse_mixed_types(name, axis)
    check_spellings(name, axis)
    return Coded(axis, entries, earlier)


def _read_some_labels(name: str, rows: Rows, known: Axis) -> Coded:
    """Read the rows that have a label, and give the others the entry −1."""
    axis, _, entries = known.learn(rows.frames[name])
    there = ~axis.missing[entries]
    coded = np.full(len(there), -1)
    if not there.any():
        return Coded(known, coded, coded[:0])
    some = replace(rows, frames={name: rows.frames[name][there]}, sizes=rows.sizes[there])
    axis, coded[there], earlier = _read_labels(name, some, known, amounts=False)
    return Coded(axis, coded, earlier)


def _read_people(rows: Rows) -> IntArray:
    for _, ids in rows.frames["clusters"].items():
        check_exact_ids(ids)
    axis, people = Axis.of(rows.frames["clusters"])
    refuse_missing("clusters", axis, people, rows)
    if len(axis) < 2:
        raise refusal("clusters", "must hold two or more people, but is the same in every row.")
    return people


def _caveat(rows: Rows, data: Any) -> str | None:
    """Say if the rows show that they are not each another person."""
    if not rows.whole:
        return f"{_FRACTIONS}." if "clusters" in rows.frames else NOT_COUNTS
    if rows.weighted or "clusters" in rows.frames:
        return None
    has_numbers = not {"scores", "amounts"}.isdisjoint(rows.frames)
    if has_numbers and is_stacked([*rows.frames.values()], rows.sizes):
        return _COPIES
    # Otherwise it takes features, or the rest of a frame, to tell one person from another.
    if data is None and "x" not in rows.frames:
        return None
    labels = [name for name in rows.frames if _ROLES[name] in ("outcomes", "groups")]
    if data is None:
        data = pd.concat({n: f.reset_index(drop=True) for n, f in rows.frames.items()}, axis=1)
    else:
        labels = [column for name in labels for column in rows.frames[name]]
    without_features = sum(frame.shape[1] for name, frame in rows.frames.items() if name != "x")
    return _COPIES if has_many_copies(data, labels, without_features + 1) else None


def label_columns(cells: Axis, frame: pd.DataFrame) -> tuple[Column, ...]:
    """Return the features that hold labels, not amounts."""
    declared = {as_label(name) for name in frame.select_dtypes("category")}
    return tuple(c for c in cells.columns if c.name in declared or not holds_numbers(c))
