"""Batches of decisions, counted under labels that grow as new ones appear."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from subjfair.auditing.contrasts import name_selected, single_rates
from subjfair.auditing.monitor.marks import Marks
from subjfair.auditing.monitor.relabelling import with_groups, with_labels
from subjfair.auditing.monitor.settings import MonitorSettings, needs_outcomes
from subjfair.auditing.monitor.sketches import Sketch
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_AUDIT_ENTRIES
from subjfair.base.types import BoolArray, FloatArray, IntArray, Label
from subjfair.promises.labels import Labels, read_labels
from subjfair.promises.promise import Parity
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.column import positions_in
from subjfair.tables.groups import Groups


@dataclass(frozen=True)
class Batch:
    """What is kept of a batch, beside its counts."""

    name: Label | None
    n: float  # people, or sampled rows if they have survey weights
    unit: str  # what counts as one draw: "row", "count" or "cluster"
    marks: Marks
    sketches: tuple[Sketch, ...] = ()
    assumptions: Assumptions = field(default_factory=Assumptions)  # of its rows, as they were read


@dataclass(frozen=True, eq=False)
class Batches:
    """``counts[batch, decision, outcome, group]``. Outcome 0 is for rows that were given none."""

    settings: MonitorSettings
    each: tuple[Batch, ...]
    counts: FloatArray
    design_effect: FloatArray  # [batch, group]
    returns: FloatArray  # [batch, group]: the mean number of earlier batches that a person was in
    decisions: list[Label]
    outcomes: list[Label]
    groups: Axis
    labels: Labels  # They may add a decision or an outcome that no row has had yet.
    columns: dict[str, list[str]]
    key: str | None  # of the sketches
    caveats: tuple[str, ...]  # that a file of version 1 held

    @classmethod
    def empty(cls, settings: MonitorSettings) -> "Batches":
        """Return the state before the first batch."""
        return cls(
            settings=settings,
            each=(),
            counts=np.zeros((0, 0, 1, 0)),
            design_effect=np.zeros((0, 0)),
            returns=np.zeros((0, 0)),
            decisions=[],
            outcomes=[],
            groups=Axis.empty([]),
            labels=Labels((), (), None, None),
            columns={},
            key=None,
            caveats=(),
        )

    def __len__(self) -> int:
        return len(self.each)

    @cached_property
    def listed(self) -> Groups:
        """The groups, with those that are compared first. Survey weights add no cases to them."""
        sizes = self.counts.sum(axis=(1, 2))
        scale = np.array([batch.n for batch in self.each]) / sizes.sum(axis=1)
        return Groups.of(self.groups, scale @ sizes, self.settings.group_options, strict=False)

    @cached_property
    def sizes(self) -> FloatArray:
        """The weight in ``[batch, listed group]``."""
        return self.listed.merge(self.counts.sum(axis=(1, 2)))

    @cached_property
    def effects(self) -> FloatArray:
        """The design effect in ``[batch, listed group]``."""
        return np.where(self.sizes > 0, self._pooled(self.design_effect), 1.0)

    @cached_property
    def listed_returns(self) -> FloatArray:
        """`returns` in ``[batch, listed group]``."""
        return self._pooled(self.returns)

    @cached_property
    def has_outcomes(self) -> BoolArray:
        """Which batches have their outcomes."""
        return np.asarray(self.counts[:, :, 1:].any(axis=(1, 2, 3)))

    @cached_property
    def table(self) -> FloatArray:
        """The counts as ``[action, outcome, batch, listed group]``, with no outcome last."""
        actions, outcomes = self._positions()
        to_actions = np.eye(len(self.labels.actions))[actions]
        to_outcomes = np.eye(len(self.labels.outcomes) + 1)[outcomes]
        merged = self.listed.merge(self.counts)
        return np.asarray(np.einsum("bdyg,da,yo->aobg", merged, to_actions, to_outcomes))

    def can_judge(self, promise: Parity) -> bool:
        """Whether some batch has all that a promise needs."""
        return bool(self.labels.outcomes) or not needs_outcomes(promise)

    def split(self, promise: Parity) -> tuple[FloatArray, FloatArray]:
        """Return a promise's ``hits[batch, rate, compared group]``, and its misses."""
        compared = self.table[..., : self.listed.n_compared]
        table = compared[:, : len(self.labels.outcomes) or 1].copy()
        if self.labels.outcomes and not needs_outcomes(promise):
            table[:, 0] += compared[:, -1]
        rates = single_rates(promise, self.labels)[0]
        hits, misses = (np.concatenate(each).swapaxes(0, 1) for each in rates.split(table))
        return hits, misses

    def cells(self, at: int) -> dict[tuple[Any, ...], float]:
        """Return a batch's counts by their labels, which later batches do not change."""
        keys = product(self.decisions, [None, *self.outcomes], self.groups.labels)
        return {key: n for key, n in zip(keys, self.counts[at].flat, strict=True) if n}

    def plus(self, cases: Cases, batch: Batch) -> tuple["Batches", IntArray]:
        """Return these batches and one more, and where each of its rows is among the groups."""
        groups, earlier, group = with_groups(self.groups, cases.coded["groups"])
        outcomes = self.outcomes
        outcome = np.zeros_like(group)
        if (coded := cases.coded.get("outcomes")) and len(coded.axis):
            outcomes, positions = with_labels("outcomes", outcomes, coded.axis.labels)
            outcome = 1 + positions[coded.entries]
        coded = cases.coded.get("decisions")
        chosen = self.settings.selected
        found, selected = name_selected(coded.axis.labels if coded else [0, 1], chosen)
        merged = selected if len(chosen) > 1 else None
        decisions, actions = with_labels("decisions", self.decisions, found, merged)
        # Outcome 0 is for rows that were given none.
        cases = cases.labelled("outcomes", Axis.from_labels([None, *outcomes]), outcome)
        cases = cases.labelled("groups", groups, group)
        columns = self._columns(cases)
        if (probability := cases.get("probability")) is not None:
            policy = np.column_stack([1 - probability, probability])
            cases = cases.randomized(policy, Axis.from_labels([0, 1]))
        decision = actions[cases.entries("decisions")]
        cases = cases.labelled("decisions", Axis.from_labels(decisions), decision)

        shape = len(decisions), 1 + len(outcomes), len(groups)
        if np.prod(shape) > 2 * MAX_AUDIT_ENTRIES:
            sizes = f"{len(decisions):,} decisions × {len(outcomes):,} outcomes × {len(groups):,}"
            raise InputError(f"{sizes} groups are more than a monitor can hold.")
        counts = np.zeros((len(self) + 1, *shape))
        counts[:-1, : len(self.decisions), : 1 + len(self.outcomes), earlier] = self.counts
        counts[-1] = cases.count("decisions", "outcomes", "groups")
        design_effect = np.ones((len(self) + 1, len(groups)))
        design_effect[:-1, earlier] = self.design_effect
        returns = np.zeros_like(design_effect)
        returns[:-1, earlier] = self.returns
        grown = replace(
            self,
            each=(*self.each, batch),
            counts=counts,
            design_effect=design_effect,
            returns=returns,
            decisions=decisions,
            outcomes=outcomes,
            groups=groups,
            labels=self._labels(outcomes, decisions, selected),
            columns=columns,
        )
        if cases.cluster is not None:
            design_effect[-1] = grown._design_effects(cases)
        return grown, group

    def completing(self, at: int) -> "Batches":
        """Return these batches without the latest, which gives an earlier one its outcomes."""
        counts = self.counts[:-1].copy()
        counts[at] = self.counts[-1]
        design_effect = self.design_effect[:-1].copy()
        design_effect[at] = np.maximum(design_effect[at], self.design_effect[-1])
        *each, latest = self.each
        assumptions = latest.assumptions.plus(each[at].assumptions)
        each[at] = replace(each[at], assumptions=assumptions)
        return replace(
            self,
            each=tuple(each),
            counts=counts,
            design_effect=design_effect,
            returns=self.returns[:-1],
        )

    def _columns(self, cases: Cases) -> dict[str, list[str]]:
        """Return the columns that were last named. Counts and weights replace each other."""
        replaced = {"counts", "sample_weight"} if cases.weighting else set()
        kept = {role: names for role, names in self.columns.items() if role not in replaced}
        return {**kept, **cases.columns}

    def _labels(self, outcomes: list[Label], decisions: list[Label], selected: Any) -> Labels:
        positive = self.settings.positive
        if not outcomes and selected is not None:  # It names an outcome, and none has come yet.
            positive = None
        return read_labels(outcomes or None, decisions, positive, selected)

    def _pooled(self, values: FloatArray) -> FloatArray:
        """Average ``values[batch, group]`` over the cases of each listed group."""
        totals = self.listed.merge(self.counts.sum(axis=(1, 2)) * values)
        return np.divide(totals, self.sizes, out=np.zeros_like(totals), where=self.sizes > 0)

    def _positions(self) -> tuple[IntArray, IntArray]:
        """Find the counts' decisions and outcomes among the `labels`, with no outcome last."""
        known = positions_in(self.labels.outcomes, self.outcomes)
        outcomes = np.array([len(self.labels.outcomes), *known], dtype=int)
        return positions_in(self.labels.actions, self.decisions), outcomes

    def _design_effects(self, cases: Cases) -> FloatArray:
        """Return each group's design effect in a new batch: the largest for any of its rates."""
        actions, outcomes = self._positions()
        outcomes[0] = 0  # Rows that have none are in no rate that reads it.
        action = actions[cases.entries("decisions")]
        outcome = outcomes[cases.outcome]
        rates: list[tuple[Any, Any]] = [(1, None)]
        for promise in self.settings.promises:
            if cases.outcome.any() or not needs_outcomes(promise):
                rates += single_rates(promise, self.labels)[0].of_rows(action, outcome)
        return cases.grouped(self.listed).design_effect(rates)[self.listed.positions]
