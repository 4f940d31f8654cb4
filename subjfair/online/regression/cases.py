"""Reading people's features, and tables of past cases."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from subjfair.base.checks import called, check_numbers, listing
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_ONLINE_FEATURES
from subjfair.base.types import FloatArray, IntArray
from subjfair.online.regression.gaussian import Gaussian
from subjfair.tables.rows import aligned_frames

_LARGEST = 1e100  # A square must stay finite.
_RUN = 20  # rows in a row, which two tables do not share by chance if half of them differ


class KnownFeatures(NamedTuple):
    """What is known of the features: their number, or 0, and any names and prior."""

    width: int
    names: list[str]
    prior: Gaussian | None

    def check(self, values: FloatArray, names: list[str] | None) -> None:
        """Refuse rows that the regression cannot take, or whose order would be a guess."""
        if self.prior and self.names and not names:
            raise InputError(
                f"The prior names its features, {listing(self.names, most=20)}, so give them by "
                "name: in a dict, a Series or a frame."
            )
        if names and self.width and not self.names:
            raise InputError(
                "The model's features have no names, so these cannot be matched to them. Give "
                "them in a list or an array, in the order of the prior or the first rows."
            )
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
        if self.prior and self.prior.log_odds(values)[1].max() > 1e5:
            raise InputError(
                "A feature is far too large for the prior. Is it in other units, or a code for a "
                "missing value?"
            )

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
        self.check(values := np.column_stack(columns), names)
        if outcomes.shape[1] != 1:
            raise InputError("y must be one column.")
        good = outcomes.iloc[:, 0]
        if len(odd := good[~good.astype(object).isin([0, 1])].unique()):
            raise InputError(
                f"{called(good.name, 'y')} must be 1 for the good outcome and 0 for the bad one, "
                f"but has {listing(odd)}."
            )
        return values, good.to_numpy(dtype=int), names


def overlap(first: Iterable[Iterable[float]], second: Iterable[Iterable[float]]) -> bool:
    """Say whether two tables share a run of rows, as two parts cut from one table would."""
    one, other = ([hash(tuple(row)) for row in table] for table in (first, second))
    runs = {tuple(one[at : at + _RUN]) for at in range(0, len(one) - _RUN + 1, _RUN // 4)}
    runs = {run for run in runs if len(set(run)) >= _RUN / 2}
    return any(tuple(other[at : at + _RUN]) in runs for at in range(len(other)))
