"""Rows of decisions, counted by decision, outcome and group."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subjfair.base.checks import listing
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_AUDIT_ENTRIES
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.promises.labels import Labels, read_labels
from subjfair.tables.axis import Axis
from subjfair.tables.cases import read_cases
from subjfair.tables.column import MISSING, positions_in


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
        return np.flatnonzero(~self.groups.missing)

    def listed(self) -> tuple[list[Label], FloatArray]:
        """Return the names and counts of the known groups, then of all unknowns as one."""
        known, unknown = self.known, self.groups.missing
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
    cases = read_cases(given, data=data, weights=weights)
    found = {role: coded.axis.labels for role, coded in cases.coded.items()}
    outcomes, actions = found.get("outcomes"), found.get("decisions", [0, 1])
    if len(fractions := [y for y in outcomes or () if isinstance(y, float) and 0 < y < 1]) > 2:
        warn(
            f"The outcomes hold {listing(fractions, most=3)}, each read as an outcome of its "
            "own. If they are probabilities of a decision, they go second, as the decisions."
        )
    labels = read_labels(outcomes, actions, positive, selected)
    shape = len(labels.actions), len(labels.outcomes or [None]), len(found["groups"])
    if (size := int(np.prod(shape))) > MAX_AUDIT_ENTRIES:
        raise InputError(
            "{:,} decisions × {:,} outcomes × {:,} groups ".format(*shape)
            + f"make {size:,} entries, past the audit's limit of {MAX_AUDIT_ENTRIES:,}."
        )
    roles = [role for role in ("decisions", "outcomes", "groups") if role in found]
    shares = [1.0] if cases.chances is None else [1 - cases.chances, cases.chances]
    counts = np.stack([cases.count(*roles, share=share) for share in shares])
    # The labels may have gained a decision or an outcome that no row has.
    at = np.ix_(
        positions_in(labels.actions, actions), positions_in(labels.outcomes, outcomes or [0])
    )
    table = np.zeros(shape)
    table[at] = counts.reshape(len(actions), -1, shape[2])
    lottery = cases.chances is not None
    return Tally(table, cases.coded["groups"].axis, labels, cases.rows.weighted, lottery)
