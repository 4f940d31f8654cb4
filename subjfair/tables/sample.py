"""Rows that are not each one whole, independent person: a survey's, a panel's, or copies."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray, IntArray
from subjfair.measures.tables import is_whole

_LARGE_ENTRY = 0.05  # of an outcome and group. Such an entry can sway their rate by itself.


@dataclass(frozen=True, eq=False)
class Sample:
    """Each row's place in a table ``[cell, outcome, group]``, with its weight and its cluster."""

    shape: tuple[int, ...]
    entry: IntArray  # flat
    weight: FloatArray
    cluster: IntArray  # numbered from 0

    @classmethod
    def of_people(cls, table: FloatArray) -> "Sample":
        """Return a row for each person in a table of counts."""
        if not is_whole(table):
            raise InputError("Weights and clusters cannot be added to counts that are fractions.")
        entry = np.repeat(np.arange(table.size), table.ravel().round().astype(int))
        return cls(table.shape, entry, np.ones(len(entry)), np.arange(len(entry)))

    @cached_property
    def design_effect(self) -> float:
        """The weight that is worth one independent case, wherever that is most.

        It is Kish's, which takes a cluster's rows to be alike. One figure serves the whole table,
        since scaling its parts differently would change the population.
        """
        totals = self.total(self.weight)
        squares = self.total(self._squares)
        large = totals > _LARGE_ENTRY * totals.sum(axis=0)
        by_rate = squares.sum(axis=0) / totals.sum(axis=0).clip(1e-300)
        return float(np.append(by_rate, squares[large] / totals[large]).max())

    @property
    def cases(self) -> FloatArray:
        """The effective number of cases that each row is."""
        return self.weight / self.design_effect

    @property
    def squares(self) -> FloatArray:
        """What each row adds to the variance of a sum of `cases`, at most (Cauchy and Schwarz)."""
        return self._squares / self.design_effect**2

    @property
    def places(self) -> tuple[IntArray, ...]:
        """Each row's cell, outcome and group."""
        return np.unravel_index(self.entry, self.shape)

    @property
    def firsts(self) -> IntArray:
        """One row of each cluster. These are independent."""
        return np.unique(self.cluster, return_index=True)[1]

    def total(self, values: FloatArray) -> FloatArray:
        """Sum a value of each row into the table."""
        totals = np.bincount(self.entry, values, int(np.prod(self.shape)))
        return np.asarray(totals, dtype=float).reshape(self.shape)

    def moved(self, places: list[IntArray], shape: tuple[int, ...]) -> "Sample":
        """Return the rows in another table, given where each label is in that."""
        labels = zip(places, self.places, strict=True)
        entry = np.ravel_multi_index(tuple(place[own] for place, own in labels), shape)
        return replace(self, shape=shape, entry=entry)

    def plus(self, others: "Sample") -> "Sample":
        """Add the rows of other people."""
        return Sample(
            self.shape,
            np.append(self.entry, others.entry),
            np.append(self.weight, others.weight),
            np.append(self.cluster, others.cluster + self.cluster.max(initial=-1) + 1),
        )

    def to_document(self) -> Document:
        """Return the rows as plain values, for saving."""
        return {name: getattr(self, name).tolist() for name in ("entry", "weight", "cluster")}

    @classmethod
    def from_document(cls, document: Document, shape: tuple[int, ...]) -> "Sample":
        """Rebuild saved rows."""
        entry, weight, cluster = check_numbers(
            "rows", [document["entry"], document["weight"], document["cluster"]]
        )
        return cls(shape, entry.astype(int), weight, cluster.astype(int))

    @cached_property
    def _squares(self) -> FloatArray:
        return np.asarray(self.weight * np.bincount(self.cluster, self.weight)[self.cluster])
