"""Cases: the one reader of users' outcomes, groups, features and decisions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import check_choice, refusal
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.limits import MAX_CELLS, MAX_GROUPS, MAX_OUTCOMES
from subjfair.base.types import FloatArray, IntArray
from subjfair.base.wording import counted
from subjfair.tables.assumptions import Assumption, Assumptions
from subjfair.tables.axis import Axis
from subjfair.tables.bins import Bins, plan_columns
from subjfair.tables.checks import (
    Advice,
    check_spellings,
    read_chances,
    refuse_identifiers,
    refuse_missing,
    refuse_mixed_types,
    refuse_outcome_as_feature,
    refuse_too_many,
)
from subjfair.tables.column import MISSING, Column, as_label, check_exact_ids
from subjfair.tables.cuts import cut_frames, plan_cuts
from subjfair.tables.features import holds_numbers
from subjfair.tables.repeats import Labelled, Repeats
from subjfair.tables.rows import Rows, gather
from subjfair.tables.searching import search_counted, search_frames
from subjfair.tables.space import check_size
from subjfair.tables.weights import weight_signs

# The labels that each argument holds. Any other, such as the scores, is left as it is.
_ROLES = {
    "x": "cells",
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

_SAY_WHAT_THEY_ARE: Advice = (
    "The decisions are numbers between 0 and 1. If they are scores, give the ",
    Argument("cutoff"),
    " at which they select. If each person is selected by a draw with that probability, give ",
    Argument("randomized", "{}=True"),
    ".",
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
    #: Each row's cluster, which is one draw from the population. It is None where a row is as many
    #: independent people as its weight. A row with a survey weight is a cluster by itself.
    people: IntArray | None
    assumptions: Assumptions  # of the rows, with those that the user overruled
    median: float | None  # of the scores, if that was their cut-off

    @property
    def caveats(self) -> tuple[str, ...]:
        """What the rows show that a result should repeat."""
        return self.assumptions.caveats

    @property
    def draws(self) -> FloatArray:
        """How many sampled people each row is. One person's rows add up to 1."""
        weights = self.rows.weights
        if self.people is None:
            return weights
        return np.asarray(weights / np.bincount(self.people, weights)[self.people])

    @property
    def columns(self) -> dict[str, list[str]]:
        """The names of the columns that each argument gave, where they had names."""
        given = {name: [*frame.columns] for name, frame in self.rows.frames.items()}
        if self.rows.weighting:
            given[self.rows.weighting] = [self.rows.weights_column]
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
    counts: Any = None,
    clusters: Any = None,
    assume: Any = None,
    features: pd.DataFrame | None = None,
    randomized: bool = False,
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

    Without `clusters`, repeated people are sought in `data`, and in any `features`, which are
    further columns of the same rows. Decisions may be probabilities only if `randomized`.
    """
    assumptions = Assumptions.given(assume)
    if randomized and cutoff is not None:
        raise InputError("Give ", Argument("randomized"), " or ", Argument("cutoff"), ", not both.")
    if missing_outcomes is not None:
        check_choice("missing_outcomes", missing_outcomes, ["at_random"])
    # An engine counts each distinct amount or probability, so only other columns have a limit.
    labelled = [name for name in arguments if name in _ROLES]
    most = {name: _MOST[_ROLES[name]] for name in labelled} | {"decisions": MAX_CELLS}
    if amounts or bins is not None or known:
        most.pop("x", None)
    whose = {} if clusters is None else {"clusters": clusters}
    cuts = plan_cuts(arguments, cut_at, cutoff)
    if cutoff is not None:
        del most["decisions"]
    rows = gather(
        {**arguments, **whose},
        data=data,
        weights=weights,
        counts=counts,
        most_values=most,
        cuts=cuts,
    )
    # People who were not declared are sought wherever groups are compared.
    declared = whose or counts is not None or "independent_rows" in assumptions.overruled
    compared = not {"z", "sensitive_features", "group_probabilities"}.isdisjoint(arguments)
    searched = compared and not declared
    if searched and rows.source and (whole := search_counted(rows, cuts)) is not None:
        data = whole
        rows = gather(arguments, data=data, weights=weights)
    uncut = rows
    frames, median = cut_frames(rows.frames, rows.weights, cuts, cutoff)
    rows = replace(rows, frames=frames)
    if "x" in arguments:
        refuse_outcome_as_feature(rows.frames["x"], rows.frames["y"].iloc[:, 0])
    for name in reversed(labelled):  # An id among the groups is refused before other work.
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
                if not randomized:
                    raise InputError(*_SAY_WHAT_THEY_ARE)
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
    if rows.weighting == "sample_weight" and "groups" in coded and not whose:
        assumptions = assumptions.plus(weight_signs(rows, labelled, coded["groups"].entries))
        assumptions.require()
    if searched and not rows.source and (repeats := _repeats(uncut, coded, data, features)):
        people = repeats.clusters
        assumptions = assumptions.plus(repeats.signs)
    if people is None and rows.weighting == "sample_weight":
        people = np.arange(len(rows.weights))
    assumptions = assumptions.plus([Assumption("independent_rows")])
    return Cases(rows, coded, chances, people, assumptions, median)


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


def _repeats(
    rows: Rows, coded: Mapping[str, Coded], data: Any, features: pd.DataFrame | None
) -> Repeats | None:
    group = outcome = None
    if "groups" in coded:
        axis, entries, _ = coded["groups"]
        group = np.where(axis.missing[entries], -1, entries)
    if "outcomes" in coded:
        outcome = coded["outcomes"].entries
    repeats = search_frames(rows, data if features is None else features, Labelled(group, outcome))
    # Even a few copies must not be parted between the folds of a learner, which may recall them.
    return repeats if repeats and (repeats.signs or features is not None) else None


def label_columns(cells: Axis, frame: pd.DataFrame) -> tuple[Column, ...]:
    """Return the features that hold labels, not amounts."""
    declared = {as_label(name) for name in frame.select_dtypes("category")}
    return tuple(c for c in cells.columns if c.name in declared or not holds_numbers(c))
