"""Rows of past cases, counted into a labelled table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_CELLS, MAX_GROUPS, MAX_OUTCOMES
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray
from subjfair.tables.axis import Axis
from subjfair.tables.bins import Bins, plan_columns
from subjfair.tables.checks import (
    check_spellings,
    refuse_identifiers,
    refuse_missing,
    refuse_mixed_types,
    warn_if_outcome_is_feature,
    warn_of_missing_groups,
)
from subjfair.tables.rows import Rows, gather
from subjfair.tables.space import Space


@dataclass(frozen=True, eq=False)
class Counts:
    """The total weight of the cases in each entry of ``table[cell, outcome, group]``."""

    space: Space
    table: FloatArray

    def __post_init__(self) -> None:
        self.table.flags.writeable = False

    def emptied(self) -> "Counts":
        """Return the same labels with no cases."""
        return Counts(self.space, np.zeros(self.space.shape))

    def to_document(self) -> Document:
        """Return the labels and the counts as plain values, for saving."""
        return {"labels": self.space.to_document(), "counts": self.table.tolist()}

    @classmethod
    def from_document(cls, document: Document) -> "Counts":
        """Rebuild saved counts."""
        space = Space.from_document(document["labels"])
        return cls(space, check_numbers("counts", document["counts"]).reshape(space.shape))


def count_cases(
    x: Any, y: Any, z: Any, *, data: Any = None, weights: Any = None, bins: Bins = None
) -> Counts:
    """Count features `x`, outcomes `y` and groups `z`, crossing any that have several columns."""
    rows = _gather_cases(x, y, z, data, weights, binned=bins is not None)
    axes = [
        Axis.empty(plan_columns(frame, rows.weights, bins if name == "x" else None))
        for name, frame in rows.frames.items()
    ]
    return _added(Counts(Space(*axes), np.zeros((0, 0, 0))), rows)


def add_cases(
    counts: Counts, x: Any, y: Any, z: Any, *, data: Any = None, weights: Any = None
) -> Counts:
    """Count more cases on top of `counts`. New labels are added, and the bins stay."""
    binned = any(column.edges is not None for column in counts.space.cells.columns)
    return _added(counts, _gather_cases(x, y, z, data, weights, binned=binned))


def count_within(
    space: Space, x: Any, y: Any, z: Any, *, data: Any = None, weights: Any = None
) -> Counts:
    """Count cases under the labels of `space`, and refuse any that it has no entry for."""
    rows = _gather_cases(x, y, z, data, weights, binned=True)
    entries = []
    for axis, (name, frame) in zip(space.axes, rows.frames.items(), strict=True):
        entries.append(axis.locate(frame))
        if unseen := rows.sizes[entries[-1] < 0].sum():
            raise InputError(
                f"{unseen:,} rows of {name} combine values in a way that the belief has no "
                "entry for. Fit a new belief on all the rows."
            )
    return Counts(space, _tally(space, entries, rows.weights))


def _gather_cases(x: Any, y: Any, z: Any, data: Any, weights: Any, *, binned: bool) -> Rows:
    most = {"y": MAX_OUTCOMES, "z": MAX_GROUPS}
    if not binned:
        most = {"x": MAX_CELLS, **most}
    rows = gather({"x": x, "y": y, "z": z}, data=data, weights=weights, most_values=most)
    warn_if_outcome_is_feature(rows.frames["x"], rows.frames["y"].iloc[:, 0])
    return rows


def _added(counts: Counts, rows: Rows) -> Counts:
    axes, moved, entries = zip(
        *(
            axis.learn(frame)
            for axis, frame in zip(counts.space.axes, rows.frames.values(), strict=True)
        ),
        strict=True,
    )
    refuse_missing("y", axes[1], entries[1], rows)
    refuse_mixed_types("y", axes[1])
    if counts.table.size == 0:
        for name, axis in zip(rows.frames, axes, strict=True):
            refuse_identifiers(name, axis, rows)
    for name, axis in zip(rows.frames, axes, strict=True):
        check_spellings(name, axis)
    space = Space(*axes)
    warn_of_missing_groups(space.groups, entries[2], rows.sizes)
    table = _tally(space, entries, rows.weights)
    table[np.ix_(*moved)] += counts.table
    return Counts(space, table)


def _tally(space: Space, entries: Any, weights: FloatArray) -> FloatArray:
    flat = np.ravel_multi_index(tuple(entries), space.shape)
    return np.asarray(np.bincount(flat, weights, space.size), dtype=float).reshape(space.shape)
