"""An audit's rows, counted by decision, outcome and group."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from subjfair.auditing.groups.layers import Layers, Proxy
from subjfair.auditing.listing import Choice, Listing
from subjfair.base.types import FloatArray, IntArray
from subjfair.promises.clusters import Clusters
from subjfair.promises.criteria import CRITERIA, METRICS
from subjfair.promises.labels import Labels
from subjfair.promises.rates import Rates, rates_of
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.axis import Axis


class Records(NamedTuple):
    """Rows, as positions among the user's own labels. A missing outcome comes after the others."""

    action: IntArray
    outcome: IntArray
    group: IntArray
    layer: IntArray
    weight: FloatArray
    person: IntArray | None  # each record's cluster, as in `Cases.people`

    def merged(self) -> "Records":
        """Add up the rows that are alike, unless it matters whose they are."""
        if self.person is not None:
            return self
        shape = [position.max() + 1 for position in self[:4]]
        rows, distinct = pd.factorize(np.ravel_multi_index(self[:4], shape))
        action, outcome, group, layer = np.unravel_index(distinct, shape)
        weight = np.bincount(rows, self.weight).astype(float)
        return Records(action, outcome, group, layer, weight, None)


@dataclass(frozen=True, eq=False)
class Tally:
    """Cases, and how they were read. Its tables are over the listed `groups`."""

    records: Records
    actions: IntArray  # where each of the records' decisions is among the labels
    entries: IntArray  # and each of their groups in the axis
    axis: Axis  # The groups, before any are pooled.
    choice: Choice
    groups: Listing
    labels: Labels
    layers: Layers
    weighted: bool  # by counts or by survey weights
    survey_weights: FloatArray | None  # of each record's row
    probabilities: bool  # Each decision was a chance of being selected.
    assumptions: Assumptions  # of the rows as they were read
    picked_by: str | None = None  # a column that foretells who has an outcome, and which

    @cached_property
    def sampled(self) -> "Tally":
        """The same cases without their survey weights, for sizes that count real people."""
        if self.survey_weights is None:
            return self
        rows = self.records.weight / self.survey_weights
        sizes = np.bincount(self.positions[self.records.group], rows, len(self.groups))
        if self.proxy:  # Its groups have only expected sizes.
            sizes = self.groups.sizes * rows.sum() / self.records.weight.sum()
        return replace(
            self,
            records=self.records._replace(weight=rows),
            groups=replace(self.groups, sizes=sizes.astype(float)),
            survey_weights=None,
        )

    @property
    def n_clusters(self) -> int | None:
        """The number of people or clusters, if some have several rows."""
        if self.records.person is None:
            return None
        found = int(self.records.person.max()) + 1
        return found if found < round(self.sampled.records.weight.sum()) else None

    @property
    def positions(self) -> IntArray:
        """Where each of the records' groups is among the listed ones."""
        return self.groups.positions[self.entries]

    @cached_property
    def layered(self) -> FloatArray:
        """The weight in ``[action, outcome, group, layer]``, with the missing outcome last."""
        return self._count(self.actions, self.positions, len(self.groups))

    @property
    def as_given(self) -> FloatArray:
        """`layered`, before any decisions or groups are merged."""
        return self._count(
            np.arange(len(self.actions)), np.arange(len(self.entries)), len(self.entries)
        )

    def _count(self, actions: IntArray, groups: IntArray, n_groups: int) -> FloatArray:
        action, outcome, group, layer, weight, _ = self.records
        shape = (
            actions.max() + 1,
            len(self.labels.outcomes or [None]) + 1,
            n_groups,
            len(self.layers),
        )
        flat = np.ravel_multi_index((actions[action], outcome, groups[group], layer), shape)
        return np.bincount(flat, weight, int(np.prod(shape))).reshape(shape).astype(float)

    @cached_property
    def table(self) -> FloatArray:
        """The cases whose outcome is not missing, as ``[action, outcome, group]``."""
        return np.asarray(self.layered[:, :-1].sum(axis=-1))

    @cached_property
    def everyone(self) -> FloatArray:
        """All cases, in a table whose outcomes mean nothing if some are missing."""
        return np.asarray(with_everyone(self.layered).sum(axis=-1))

    @property
    def without_outcome(self) -> FloatArray:
        """The cases whose outcome is missing, as ``[action, group]``."""
        return np.asarray(self.layered[:, -1].sum(axis=-1))

    def counts(self, rates: Rates) -> FloatArray:
        """Return the table of the cases that the rates can be counted in."""
        return self.table if rates.uses_outcomes else self.everyone

    @cached_property
    def design_effect(self) -> FloatArray:
        """How many of each group's cases count as one draw: the most for any of its rates."""
        own = self._own_design_effect
        if self.records.person is None or not self.proxy:
            return own
        # The known rows share out the unknown, so all must stay on one scale.
        has_cases = self.everyone.any(axis=(0, 1))
        return np.full_like(own, max(own[has_cases].max(), self._cluster_sizes[-1].max()))

    @cached_property
    def _own_design_effect(self) -> FloatArray:
        action, outcome, group, _, weight, person = self.records
        if person is None:
            return np.ones(len(self.groups))
        clusters = Clusters.of(person, self.positions[group], len(self.groups))
        action, known = self.actions[action], outcome < self.table.shape[1]
        # A rate is bounded by the known outcomes alone, and by the missing all going one way.
        readings = [(weight * known, outcome * known)]
        if not known.all():
            readings += [(weight, np.where(known, outcome, y)) for y in range(self.table.shape[1])]
        found = (rates_of(c, self.labels) for c in (*METRICS.values(), *CRITERIA.values()))
        return clusters.largest_design_effect(
            rate
            for rates, (cases, outcomes) in product(filter(None, found), readings)
            for rate in rates.of_rows(action, outcomes, cases)
        )

    @cached_property
    def design_effect_by_layer(self) -> FloatArray:
        """`design_effect` as ``[group, layer]``: more where the rows are of large clusters."""
        return np.asarray(np.maximum(self.design_effect[:, None], self._cluster_sizes))

    @cached_property
    def _cluster_sizes(self) -> FloatArray:
        """The mean weight of a case's cluster in ``[group, layer]``: the most for any outcome."""
        _, outcome, group, layer, weight, person = self.records
        shape = len(self.groups), len(self.layers)
        if person is None:
            return np.ones(shape)
        people = Clusters.of(person, self.positions[group], len(self.groups))
        sizes = (people.weight * np.bincount(people.unit, weight))[people.unit]
        cells = outcome, self.positions[group], layer
        totals, cases = np.zeros((2, outcome.max() + 1, *shape))
        np.add.at(totals, cells, weight * sizes)
        np.add.at(cases, cells, weight)
        return np.asarray((totals / cases.clip(1e-300)).max(axis=0))

    @property
    def proxy(self) -> Proxy | None:
        """What stands in for the groups, if they are not known."""
        return self.layers if isinstance(self.layers, Proxy) else None

    def along(self, column: int) -> "Tally":
        """Return the counts by one of the crossed columns alone."""
        if len(self.axis.columns) == 1:
            return self
        kept = self.axis.columns[column]
        axis = Axis((kept,), np.arange(len(kept.levels))[:, None])
        return self._regrouped(axis, self.axis.codes[:, column], self.choice)

    def together(self) -> "Tally":
        """Return the counts of everyone as one group."""
        return self._regrouped(Axis.from_labels([0]), np.zeros(len(self.axis), dtype=int), Choice())

    def flattened(self) -> "Tally":
        """Return the counts without their strata."""
        records = self.records._replace(layer=np.zeros_like(self.records.layer))
        return replace(self, records=records, layers=Layers())

    def _regrouped(self, axis: Axis, into: IntArray, choice: Choice) -> "Tally":
        entries = into[self.entries]
        sizes = np.bincount(entries[self.records.group], self.records.weight, len(axis))
        groups = choice.listing(axis, sizes.astype(float), strict=False)
        return replace(self, entries=entries, axis=axis, groups=groups)


def with_everyone(layered: FloatArray) -> FloatArray:
    """Count the missing outcomes with the first, for rates that do not depend on outcomes."""
    table = layered[:, :-1].copy()
    table[:, 0] += layered[:, -1]
    return table
