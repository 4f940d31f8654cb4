"""Decided cases, counted by decision, outcome and group."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.evidence.layers import Layers, Proxy
from subjfair.promises.criteria import CRITERIA, METRICS
from subjfair.promises.labels import Labels
from subjfair.promises.rates import Rates, rates_of
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.controls import control_names
from subjfair.tables.groups import Groups

FAR_LARGER = 4.0


@dataclass(frozen=True, eq=False)
class Tally:
    """The counts of some cases, under the `labels` that say what their decisions mean.

    The cases' outcomes are positions among the labels, and their value "layer" among the `layers`.
    Their decisions are as the user gave them, since several may select.
    """

    cases: Cases
    labels: Labels
    actions: IntArray  # where each of the cases' decisions is among the labels
    layers: Layers
    probabilities: bool = False  # Each decision was a probability of being selected.
    decisions_column: Label | None = None  # its name, if it had one
    unseen_cluster: float = 1.0  # Matched bounds allow for one so many times the heaviest seen.
    picked_by: str | None = None  # a column that foretells who has an outcome, and which
    has_fitted_proxy: bool = False  # Other columns nearly determine the probabilities of groups.

    @cached_property
    def wary(self) -> "Tally":
        """The same counts, whose matched bounds allow for a far larger cluster than any seen."""
        return replace(self, unseen_cluster=FAR_LARGER)

    @property
    def groups(self) -> Groups:
        """Who is compared with whom."""
        return self.cases.groups

    @property
    def proxy(self) -> Proxy | None:
        """What stands in for the groups, if they are not known."""
        return self.layers if isinstance(self.layers, Proxy) else None

    @property
    def controls(self) -> list[str]:
        """What a sentence calls each control, if there are any."""
        return control_names(self.cases)

    @property
    def is_incomplete(self) -> bool:
        """Whether outcomes or groups are missing, so that some rates have only a range."""
        return bool(self.proxy or self.without_outcome.any())

    @cached_property
    def sampled(self) -> "Tally":
        """The same cases without their survey weights, for sizes that count real people."""
        return replace(self, cases=self.cases.unweighted()) if self.cases.is_survey else self

    @cached_property
    def layered(self) -> FloatArray:
        """The weight in ``[action, outcome, group, layer]``, with the missing outcome last."""
        return self._count(self.actions, self.cases.group, len(self.groups))

    @property
    def as_given(self) -> FloatArray:
        """`layered`, before any decisions or groups are merged."""
        each_decision = np.arange(len(self.actions))
        return self._count(each_decision, self.cases.entries("groups"), len(self.groups.positions))

    def _count(self, actions: IntArray, group: IntArray, n_groups: int) -> FloatArray:
        cases = self.cases
        n_outcomes = len(self.labels.outcomes or [None]) + 1
        shape = actions.max() + 1, n_outcomes, n_groups, len(self.layers)
        places = actions[cases.entries("decisions")], cases.outcome, group, cases["layer"]
        flat = np.ravel_multi_index(places, shape, mode=("raise", "wrap", "raise", "raise"))
        return np.bincount(flat, cases.weight, int(np.prod(shape))).reshape(shape).astype(float)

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
        own = self.cases.design_effect(self._rates_of_rows())
        if self.cases.cluster is None or not self.proxy:
            return own
        # The known rows share out the unknown, so all must stay on one scale.
        has_cases = self.everyone.any(axis=(0, 1))
        return np.full_like(own, max(own[has_cases].max(), self._cluster_sizes[-1].max()))

    def _rates_of_rows(self) -> Iterator[tuple[FloatArray, FloatArray]]:
        outcome = self.cases.outcome
        action = self.actions[self.cases.entries("decisions")]
        known = outcome >= 0
        # A rate is bounded by the known outcomes alone, and by the missing all going one way.
        readings = [(known, outcome * known)]
        if not known.all():
            for filled in range(self.table.shape[1]):
                readings.append((np.ones_like(known), np.where(known, outcome, filled)))
        found = (rates_of(each, self.labels) for each in (*METRICS.values(), *CRITERIA.values()))
        for rates, (counted, outcomes) in product(filter(None, found), readings):
            for among, hits in rates.of_rows(action, outcomes):
                yield counted * among, hits

    @cached_property
    def design_effect_by_layer(self) -> FloatArray:
        """`design_effect` as ``[group, layer]``: more where the rows are of large clusters."""
        return np.asarray(np.maximum(self.design_effect[:, None], self._cluster_sizes))

    @cached_property
    def _cluster_sizes(self) -> FloatArray:
        """The mean weight of a case's cluster in ``[group, layer]``: the most for any outcome."""
        cases = self.cases
        shape = self.layered.shape[1:]
        if cases.clusters is None:
            return np.ones(shape[1:])
        places = cases.outcome, cases.group, cases["layer"]
        cell = np.ravel_multi_index(places, shape, mode=("wrap", "raise", "raise"))
        sizes = cases.clusters.mean_size(cases.weight, cell, int(np.prod(shape)))
        return np.asarray(sizes.reshape(shape).max(axis=0))

    def along(self, column: int) -> "Tally":
        """Return the counts by one of the crossed columns alone."""
        crossed = self.groups.axis
        if len(crossed.columns) == 1:
            return self
        kept = crossed.columns[column]
        axis = Axis((kept,), np.arange(len(kept.levels))[:, None])
        level = crossed.codes[:, column]
        alone = self.cases.labelled("groups", axis, level[self.cases.entries("groups")]).groups
        options = self.groups.options
        groups = Groups.of(axis, alone.weights, options, sizes=alone.sizes, strict=False)
        # The cases keep their crossed groups, within which any missing outcomes are filled in.
        groups = replace(groups, positions=groups.positions[level])
        return replace(self, cases=self.cases.grouped(groups))

    def together(self) -> "Tally":
        """Return the counts of everyone as one group."""
        return replace(self, cases=self.cases.together())

    def flattened(self) -> "Tally":
        """Return the counts without their strata or controls."""
        one_layer = self.cases.assign(layer=np.zeros(len(self.cases), dtype=int), controls=None)
        return replace(self, cases=one_layer, layers=Layers())


def with_everyone(layered: FloatArray) -> FloatArray:
    """Count the missing outcomes with the first, for rates that do not depend on outcomes."""
    table = layered[:, :-1].copy()
    table[:, 0] += layered[:, -1]
    return table
