"""Rows of decisions, counted by decision, outcome and group."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.groups.labels import Labels, read_labels
from subjfair.base.checks import called, listing, too_many_values
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_AUDIT_ENTRIES, MAX_CELLS, MAX_GROUPS, MAX_OUTCOMES
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.tables.axis import Axis
from subjfair.tables.checks import (
    check_spellings,
    missing_entries,
    refuse_identifiers,
    refuse_missing,
    refuse_mixed_types,
)
from subjfair.tables.column import MISSING, positions_in
from subjfair.tables.rows import Rows, gather
from subjfair.tables.space import check_size

_LIMITS = {"y_true": MAX_OUTCOMES, "decisions": MAX_OUTCOMES, "sensitive_features": MAX_GROUPS}
_FIRST_LOOK = 10_000
_ROUNDING = 1e-6  # how far arithmetic in single precision can take a probability past 0 or 1


@dataclass(frozen=True, eq=False)
class Tally:
    """The total weight of the cases in each entry of ``table[action, outcome, group]``."""

    table: FloatArray
    groups: Axis  # Entries with a missing value are among them.
    labels: Labels
    weighted: bool
    probabilities: bool  # Each decision was a chance of being selected.

    @property
    def known(self) -> IntArray:
        """The groups that are compared: those with no value missing."""
        return np.flatnonzero(~missing_entries(self.groups))

    def listed(self) -> tuple[list[Label], FloatArray]:
        """Return the names and counts of the known groups, then of all unknowns as one."""
        known, unknown = self.known, missing_entries(self.groups)
        names, table = [self.groups.labels[at] for at in known], self.table[..., known]
        if not unknown.any():
            return names, table
        rest = self.table[..., unknown].sum(axis=-1, keepdims=True)
        return [*names, MISSING], np.concatenate([table, rest], axis=-1)

    def along(self, column: int) -> "Tally":
        """Return the counts by one of the crossed columns alone."""
        kept = self.groups.columns[column]
        levels = np.arange(len(kept.levels))[:, None]
        members = self.groups.codes[:, column] == levels
        return replace(self, table=self.table @ members.T, groups=Axis((kept,), levels))


def count_decisions(
    y_true: Any, decisions: Any, groups: Any, data: Any, weights: Any, positive: Any, selected: Any
) -> Tally:
    """Count the rows of an audit, in the engine that holds them."""
    given = {"decisions": decisions, "sensitive_features": groups}
    if y_true is not None:
        given = {"y_true": y_true, **given}
    # An engine counts each distinct probability, so decisions may take many values at this stage.
    limits = {name: MAX_CELLS if name == "decisions" else _LIMITS[name] for name in given}
    rows = gather(given, data=data, weights=weights, most_values=limits)
    for name, frame in rows.frames.items():
        if name != "sensitive_features" and frame.shape[1] != 1:
            raise InputError(f"{name} must be one column, not {frame.shape[1]}.")

    group_axis, group = _read_axis("sensitive_features", rows)
    check_spellings("sensitive_features", group_axis)
    outcomes, outcome = None, np.zeros_like(group)
    if y_true is not None:
        outcomes, outcome = _read_labels("y_true", rows)
        fractions = [y for y in outcomes if isinstance(y, float) and 0 < y < 1]
        if len(fractions) > 2:
            warn(
                f"The outcomes hold {listing(fractions, most=3)}, each read as an outcome of its "
                "own. If they are probabilities of a decision, they go second, as the decisions."
            )
    chances = _chances(rows, outcomes or [])
    if chances is None:
        actions, action = _read_labels("decisions", rows)
        parts = [(action, rows.weights)]
    else:
        actions = [0, 1]
        parts = [(np.zeros_like(group), rows.weights * (1 - chances))]
        parts.append((np.ones_like(group), rows.weights * chances))

    labels = read_labels(outcomes, actions, positive, selected)
    shape = len(labels.actions), len(labels.outcomes or [None]), len(group_axis)
    if (size := int(np.prod(shape))) > MAX_AUDIT_ENTRIES:
        raise InputError(
            "{:,} decisions × {:,} outcomes × {:,} groups ".format(*shape)
            + f"make {size:,} entries, past the audit's limit of {MAX_AUDIT_ENTRIES:,}."
        )
    if outcomes is not None:
        outcome = positions_in(labels.outcomes, outcomes)[outcome]
    moved = positions_in(labels.actions, actions)
    table = np.zeros(size)
    for action, amounts in parts:
        entries = np.ravel_multi_index((moved[action], outcome, group), shape)
        table += np.bincount(entries, amounts, size)
    return Tally(table.reshape(shape), group_axis, labels, rows.weighted, chances is not None)


def _read_axis(name: str, rows: Rows) -> tuple[Axis, IntArray]:
    frame, most = rows.frames[name], _LIMITS[name]
    for column, values in frame.items():
        # The first rows give an id away, long before a million of them could be labelled.
        if any(_distinct(part) > most for part in (values.iloc[:_FIRST_LOOK], values)):
            raise too_many_values(called(column, name), most)
    axis, entries = Axis.of(frame)
    refuse_identifiers(name, axis, rows)
    check_size(axis, "groups", MAX_GROUPS)
    return axis, entries


def _distinct(values: pd.Series) -> int:
    try:
        return int(values.nunique())
    except TypeError:  # Lists, say, which `Axis` refuses by name.
        return 0


def _read_labels(name: str, rows: Rows) -> tuple[list[Label], IntArray]:
    axis, entries = _read_axis(name, rows)
    refuse_missing(name, axis, entries, rows)
    refuse_mixed_types(name, axis)
    check_spellings(name, axis)
    return axis.labels, entries


def _chances(rows: Rows, outcomes: list[Label]) -> FloatArray | None:
    """Return the decisions if they are probabilities: not all whole, and not outcomes' labels."""
    values = rows.frames["decisions"].iloc[:, 0]
    if pd.api.types.infer_dtype(values) not in ("floating", "mixed-integer-float", "decimal"):
        return None
    numbers = values.to_numpy(dtype=float, na_value=np.nan)
    fractions = numbers[(numbers > np.floor(numbers)) | np.isinf(numbers)]
    if np.isin(fractions, [label for label in outcomes if isinstance(label, float)]).all():
        return None
    least, most = np.nanmin(numbers), np.nanmax(numbers)
    if least < -_ROUNDING or most > 1 + _ROUNDING:
        # As labels, each value would be a rare decision, and any gap would look small.
        raise InputError(
            f"{called(values.name, 'decisions')} holds numbers from {least:g} to {most:g} that "
            "are neither whole nor probabilities. Cut a score into decisions, or name them in text."
        )
    missing = pd.DataFrame({values.name: np.where(np.isnan(numbers), np.nan, 0)})
    refuse_missing("decisions", *Axis.of(missing), rows)
    return np.asarray(numbers.clip(0, 1))
