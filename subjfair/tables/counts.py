"""Rows of past cases, counted into a labelled table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray
from subjfair.tables.cases import Cases, read_cases
from subjfair.tables.space import Space

_ROLES = ("cells", "outcomes", "groups")


@dataclass(frozen=True, eq=False)
class Counts:
    """The total weight of the cases in each entry of ``table[cell, outcome, group]``."""

    space: Space
    table: FloatArray
    caveats: tuple[str, ...] = ()  # about the rows, which the counts alone may not show

    def __post_init__(self) -> None:
        self.table.flags.writeable = False

    def emptied(self) -> "Counts":
        """Return the same labels with no cases."""
        return Counts(self.space, np.zeros(self.space.shape))

    def to_document(self) -> Document:
        """Return the labels and the counts as plain values, for saving."""
        labels, counts = self.space.to_document(), self.table.tolist()
        return {"labels": labels, "counts": counts, "case_caveats": self.caveats}

    @classmethod
    def from_document(cls, document: Document) -> "Counts":
        """Rebuild saved counts."""
        space = Space.from_document(document["labels"])
        table = check_numbers("counts", document["counts"]).reshape(space.shape)
        return cls(space, table, tuple(map(str, document.get("case_caveats", ()))))

    @classmethod
    def of(cls, cases: Cases) -> "Counts":
        """Count cases by their cells, outcomes and groups."""
        space = Space(*(cases.coded[role].axis for role in _ROLES))
        return cls(space, cases.count(*_ROLES), cases.caveats)

    def plus(self, x: Any, y: Any, z: Any, *, grow: bool = True, **options: Any) -> "Counts":
        """Count more cases on top of these. The bins stay. New labels are refused unless `grow`."""
        known = dict(zip(_ROLES, self.space.axes, strict=True))
        cases = read_cases({"x": x, "y": y, "z": z}, known=known, **options)
        table, earlier = cases.count(*_ROLES), np.ix_(*(cases.coded[r].earlier for r in _ROLES))
        table[earlier] += self.table
        caveats = tuple(dict.fromkeys([*self.caveats, *cases.caveats]))
        if grow:
            return Counts(Space(*(cases.coded[role].axis for role in _ROLES)), table, caveats)
        for axis, (name, frame) in zip(self.space.axes, cases.rows.frames.items(), strict=True):
            if unseen := cases.rows.sizes[axis.locate(frame) < 0].sum():
                raise InputError(
                    f"{unseen:,} rows of {name} combine values in a way that the belief has no "
                    "entry for. Fit a new belief on all the rows."
                )
        return Counts(self.space, table[earlier], caveats)


def count_cases(x: Any, y: Any, z: Any, **options: Any) -> Counts:
    """Count features `x`, outcomes `y` and groups `z`, crossing any that have several columns."""
    return Counts.of(read_cases({"x": x, "y": y, "z": z}, **options))
