"""The rows that a user's model was fitted to, which rules may read more of than the model does."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import listing
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray, Label
from subjfair.beliefs.observing import noting_past_decisions
from subjfair.tables.bins import quantile_edges
from subjfair.tables.cases import Cases
from subjfair.tables.counts import Counts
from subjfair.tables.reading import read_cases


class PastCases(NamedTuple):
    """A user's frame, and what they said of its columns."""

    frame: pd.DataFrame
    outcome: Label
    sensitive: list[Label]
    group_aware: bool
    edges: tuple[float, ...] | None
    options: Mapping[str, Any]  # of `read_cases`

    def readable(self, columns: Sequence[Label], reader: str) -> list[Label]:
        """Return the columns that a rule will read, and refuse the group unless it is allowed."""
        if self.outcome in columns or not columns:
            raise InputError(f"{reader} must read some column of data, and not the outcome itself.")
        if self.group_aware:
            return [*dict.fromkeys([*columns, *self.sensitive])]
        data = self.frame.reset_index(drop=True)
        groups = [data[name] for name in self.sensitive]
        for name in columns:
            within = data[name].groupby(groups, dropna=False, observed=True)
            is_alias = within.nunique(dropna=False).max() == 1 < data[name].nunique()
            if name in self.sensitive or is_alias:
                follows = f", which follows from {listing(self.sensitive)}"
                raise InputError(
                    f"{reader} reads {name!r}{'' if name in self.sensitive else follows}, so its "
                    "rules would read the group. That is unlawful in some places. Leave it out, or "
                    "give from_regression ",
                    Argument("group_aware", "{}=True"),
                    ".",
                )
        return [*columns]

    def read(self, columns: list[Label]) -> Cases:
        """Return the rows as cases, with a cell for each distinct row of some columns."""
        given = {"x": columns, "y": self.outcome, "z": self.sensitive}
        return read_cases(
            given, data=self.frame, amounts=True, outcome_edges=self.edges, **self.options
        )

    def counted(self, cases: Cases) -> Counts:
        """Count the cases, with any signs of an earlier rule's decisions."""
        labels = self.outcome if self.edges is None else None
        frame = self.frame.reset_index(drop=True)
        return noting_past_decisions(Counts.of(cases, frame), frame, labels)


def even_edges(outcomes: FloatArray, n_bands: int) -> FloatArray:
    """Cut outcomes into bands of about equal size, at numbers that are nobody's own."""
    edges = quantile_edges(outcomes, np.ones(len(outcomes)), n_bands)
    distinct = np.unique(outcomes)
    return np.asarray((edges + distinct[np.searchsorted(distinct, edges) + 1]) / 2)
