"""Reading people's features, and tables of past cases."""

from typing import Any, NamedTuple

import numpy as np

from subjfair.base.checks import called, check_numbers, listing
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_ONLINE_FEATURES
from subjfair.base.types import FloatArray, IntArray
from subjfair.tables.rows import aligned_frames

_LARGEST = 1e100  # A square must stay finite.


class KnownFeatures(NamedTuple):
    """What is known of the features: their number, or 0, and their names, if any."""

    width: int
    names: list[str]

    def check(self, values: FloatArray) -> None:
        """Refuse rows that the regression cannot take."""
        if self.width and values.shape[-1] != self.width:
            raise InputError(
                f"There are {values.shape[-1]} features, and the model has {self.width}."
            )
        if values.shape[-1] > MAX_ONLINE_FEATURES:
            raise InputError(
                f"There are {values.shape[-1]:,} features, and the limit is {MAX_ONLINE_FEATURES}."
            )
        if np.abs(values).max(initial=0) > _LARGEST:
            raise InputError(f"A feature is past {_LARGEST:g}. Is that a code for a missing value?")

    def read(self, X: Any, y: Any) -> tuple[FloatArray, IntArray, list[str] | None]:
        """Return a table's features in the known order, its outcomes, and its features' names."""
        rows, outcomes = aligned_frames({"X": X, "y": y}).values()
        if not len(rows):
            raise InputError("There are no rows.")
        names = None
        if any(isinstance(name, str) for name in rows):
            rows = rows.rename(columns=str)
            names = self.names or list(rows)
            if set(rows) != set(names):
                raise InputError(
                    f"X has the features {listing(rows, most=20)}, "
                    f"and needs one each of {listing(names, most=20)}."
                )
        columns = [check_numbers(called(c, "X"), rows[c], signed=True) for c in names or rows]
        self.check(values := np.column_stack(columns))
        if outcomes.shape[1] != 1:
            raise InputError("y must be one column.")
        good = outcomes.iloc[:, 0]
        if len(odd := good[~good.astype(object).isin([0, 1])].unique()):
            raise InputError(
                f"{called(good.name, 'y')} must be 1 for the good outcome and 0 for the bad one, "
                f"but has {listing(odd)}."
            )
        return values, good.to_numpy(dtype=int), names
