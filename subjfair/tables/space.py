"""The labels of a joint table: its cells, outcomes and groups."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from subjfair.base.checks import check_numbers, listing
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_CELLS, MAX_ENTRIES, MAX_GROUPS, MAX_OUTCOMES
from subjfair.base.types import FloatArray, Label
from subjfair.tables.axis import Axis
from subjfair.tables.column import positions_in

if TYPE_CHECKING:  # An audit needs no xarray, which is slow to import.
    import xarray as xr

DIMS = ("cell", "outcome", "group")
_COLUMNS = "subjfair_columns"


@dataclass(frozen=True, eq=False)
class Space:
    """What the three dimensions of ``table[cell, outcome, group]`` stand for."""

    cells: Axis
    outcomes: Axis
    groups: Axis

    def __post_init__(self) -> None:
        check_size(self.cells, "cells", MAX_CELLS)
        check_size(self.outcomes, "outcomes", MAX_OUTCOMES)
        check_size(self.groups, "groups", MAX_GROUPS)
        if self.size > MAX_ENTRIES:
            raise InputError(
                f"{self} make {self.size:,} entries, past the limit of {MAX_ENTRIES:,}."
                + _widest_column(self.cells)
            )

    @property
    def axes(self) -> tuple[Axis, Axis, Axis]:
        """The axes in the order of `DIMS`."""
        return self.cells, self.outcomes, self.groups

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of cells, outcomes and groups."""
        return len(self.cells), len(self.outcomes), len(self.groups)

    @property
    def size(self) -> int:
        """The number of entries in one table."""
        return math.prod(self.shape)

    @property
    def coords(self) -> dict[str, list[Label]]:
        """The labels of each dimension, as xarray, PyMC and ArviZ take them."""
        return {dim: axis.labels for dim, axis in zip(DIMS, self.axes, strict=True)}

    def __str__(self) -> str:
        return "{:,} cells × {:,} outcomes × {:,} groups".format(*self.shape)

    def label(self, table: FloatArray, name: str) -> "xr.DataArray":
        """Attach the labels to ``table[(draw,) cell, outcome, group]``."""
        import xarray as xr

        coords: dict[str, Any] = {
            dim: axis.index(dim).rename(dim) if len(axis.columns) == 1 else axis.labels
            for dim, axis in zip(DIMS, self.axes, strict=True)
        }
        if self.cells.is_named or len(self.cells.columns) > 1 or self.cells.columns[0].edges:
            # Joined labels lose their columns and bins, which a rule needs to read new rows.
            from subjfair.storage.parts import axis_as_text

            attributes = {_COLUMNS: axis_as_text(self.cells)}
            coords["cell"] = ("cell", coords["cell"], attributes)
        return xr.DataArray(
            np.require(table, requirements="W"), coords, ("draw", *DIMS)[-table.ndim :], name
        )


def unlabel(name: str, table: Any, dims: tuple[str, ...] = DIMS) -> tuple[FloatArray, Space]:
    """Split a user's array or `DataArray` into its numbers and its labels."""
    import xarray as xr

    labels: dict[Any, Any] = {}
    columns = None
    if isinstance(table, xr.DataArray):
        if set(table.dims) != set(dims):
            raise InputError(f"{name} must have dims {listing(dims)}, not {listing(table.dims)}.")
        table, labels = table.transpose(*dims), dict(table.indexes)
        columns = table["cell"].attrs.get(_COLUMNS)
    values = check_numbers(name, table)
    if values.ndim != len(dims) or values.size == 0:
        raise InputError(f"{name} must be shaped [{', '.join(dims)}], not {values.shape}.")
    sizes = zip(DIMS, values.shape[-3:], strict=True)
    cells, outcomes, groups = (Axis.from_labels(labels.get(dim, range(n))) for dim, n in sizes)
    if columns is not None:
        from subjfair.storage.parts import axis_from_text

        whole = axis_from_text(columns)
        kept = positions_in(whole.labels, cells.labels)
        if (kept >= 0).all():
            cells = Axis(whole.columns, whole.codes[kept])
    return values, Space(cells, outcomes, groups)


def check_size(axis: Axis, what: str, most: int) -> None:
    """Refuse an axis that is past its limit, and name the column to blame."""
    if len(axis) > most:
        raise InputError(
            f"There are {len(axis):,} {what}, past the limit of {most:,}." + _widest_column(axis)
        )


def _widest_column(axis: Axis) -> str:
    if not axis.is_named:
        return ""
    widest = max(axis.columns, key=lambda column: len(column.levels))
    return f" Column {widest.name!r} has {len(widest.levels):,} different values."
