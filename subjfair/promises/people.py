"""How much less a rate's rows show when several of them are one person's."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from subjfair.base.types import FloatArray, IntArray


class People(NamedTuple):
    """Rows gathered into units, each of them one person's rows in one group."""

    unit: IntArray  # [row]
    group: IntArray  # [unit]
    #: 2 for a person in several groups, who can raise one's rate while lowering another's.
    weight: FloatArray  # [unit]
    n_groups: int

    @classmethod
    def of(cls, person: IntArray, group: IntArray, n_groups: int) -> "People":
        """Gather rows, given whose each one is and its group."""
        unit, pairs = pd.factorize(person.astype(np.int64) * n_groups + group)
        owner, own_group = np.divmod(pairs, n_groups)
        return cls(unit, own_group, np.minimum(np.bincount(owner)[owner], 2.0), n_groups)

    def rows_per_draw(
        self, cases: FloatArray, values: FloatArray | None = None, squares: FloatArray | None = None
    ) -> FloatArray:
        """Return how many of each group's `cases` count as one draw from the population.

        This is the design effect of a mean of `values` over the cases. It is Kish's, which takes a
        person's rows to be alike, or the measured one if that is larger: as it is where people
        with many rows are unusual. It is 0 for a group with no cases. `squares` are the rows'
        weights in the variance if they were different people, where those are not the `cases`.
        """
        squares = cases if squares is None else squares
        sizes, n = np.bincount(self.unit, np.abs(cases)), self._total(cases).clip(1e-300)
        alike = self._by_group(self.weight * sizes**2) / self._total(squares).clip(1e-300)
        if values is None:
            return alike
        rates = self._total(cases * values) / n
        errors = values - rates[self.group[self.unit]]
        together = self._by_group(self.weight * np.bincount(self.unit, cases * errors) ** 2)
        return np.maximum(alike, together / self._total(squares * errors**2).clip(1e-300))

    def _total(self, rows: FloatArray) -> FloatArray:
        return self._by_group(np.bincount(self.unit, rows))

    def _by_group(self, values: ArrayLike) -> FloatArray:
        return np.asarray(np.bincount(self.group, values, self.n_groups), dtype=float)
