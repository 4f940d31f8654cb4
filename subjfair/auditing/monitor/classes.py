"""A monitor's batches by the groups of one scope, such as each race against a reference."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from subjfair.auditing.contrasts import single_rates
from subjfair.auditing.monitor.batches import Batches
from subjfair.auditing.monitor.proxy.sums import ProxySums
from subjfair.auditing.monitor.settings import needs_outcomes
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.promises.promise import Parity
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.column import positions_in
from subjfair.tables.groups import Groups
from subjfair.tables.scope import Scope


@dataclass(frozen=True, eq=False)
class ClassBatches(Batches):
    """The batches, with their crossed groups summed into those that a `scope` lists."""

    scope: Scope

    @cached_property
    def listed(self) -> Groups:
        """The groups, with any reference first. Survey weights add no cases to them."""
        axis, places = self._classified
        sizes = self._crossed_sizes
        scale = np.array([batch.n for batch in self.each]) / sizes.sum(axis=1)
        return self._listing(axis, np.bincount(places, scale @ sizes).astype(float))

    @property
    def lacks_reference(self) -> bool:
        """Whether the scope has a reference that no batch has held yet."""
        return self.scope.reference is not None and self.listed.reference is None

    def can_compare(self, promise: Parity) -> bool:
        """Whether the batches hold the groups and the outcomes that a promise needs."""
        return self.listed.n_compared >= 2 and not self.lacks_reference and self.can_judge(promise)

    @cached_property
    def sizes(self) -> FloatArray:
        """The weight in ``[batch, listed group]``."""
        return self._merged(self._crossed_sizes)

    @cached_property
    def effects(self) -> FloatArray:
        """The design effect in ``[batch, listed group]``."""
        return np.where(self.sizes > 0, self._pooled(self.design_effect), 1.0)

    @cached_property
    def listed_returns(self) -> FloatArray:
        """`returns` in ``[batch, listed group]``."""
        return self._pooled(self.returns)

    @cached_property
    def table(self) -> FloatArray:
        """The counts as ``[action, outcome, batch, listed group]``, with no outcome last."""
        actions, outcomes = self._label_positions()
        to_actions = np.eye(len(self.labels.actions))[actions]
        to_outcomes = np.eye(len(self.labels.outcomes) + 1)[outcomes]
        merged = self._merged(self.counts)
        return np.asarray(np.einsum("bdyg,da,yo->aobg", merged, to_actions, to_outcomes))

    @property
    def proxy_sums(self) -> list[ProxySums]:
        """Each batch's sums, in a monitor by proxy."""
        return [batch.proxy for batch in self.each if batch.proxy]

    @cached_property
    def proxy_products(self) -> FloatArray:
        """Their `products` as ``[batch, action, known group or none, group, group]``, as listed."""
        products = self._listed_sums([each.products for each in self.proxy_sums])
        positions = np.append(self._group_positions, len(self.listed))
        return np.asarray(
            np.einsum("bakgh,kl->balgh", products, np.eye(positions[-1] + 1)[positions])
        )

    @cached_property
    def proxy_squares(self) -> FloatArray:
        """Their `squares` as ``[batch, action, listed group, listed group]``."""
        return self._listed_sums([each.squares for each in self.proxy_sums])

    def varied(self, n: int) -> BoolArray:
        """Say whether the decisions differ among the latest 1, 2, 3, … of the first `n` batches."""
        by_action = self.table[:, :, :n, : self.listed.n_compared].sum(axis=(1, 3))
        return np.asarray((by_action[:, ::-1].cumsum(axis=1) > 0).sum(axis=0) > 1)

    def split(self, promise: Parity) -> tuple[FloatArray, FloatArray]:
        """Return a promise's ``hits[batch, rate, compared group]``, and its misses."""
        compared = self.table[..., : self.listed.n_compared]
        table = compared[:, : len(self.labels.outcomes) or 1].copy()
        if self.labels.outcomes and not needs_outcomes(promise):
            table[:, 0] += compared[:, -1]
        rates = single_rates(promise, self.labels)[0]
        hits, misses = (np.concatenate(each).swapaxes(0, 1) for each in rates.split(table))
        return hits, misses

    def design_effect_of(self, cases: Cases) -> FloatArray:
        """Return a new batch's design effect, by crossed group: the largest for any rate."""
        actions, outcomes = self._label_positions()
        outcomes[0] = 0  # Rows that have none are in no rate that reads it.
        action = actions[cases.entries("decisions")]
        outcome = outcomes[cases.outcome]
        rates: list[tuple[Any, Any]] = [(1, None)]
        for promise in self.settings.promises:
            if promise.scope == self.scope and (cases.outcome.any() or not needs_outcomes(promise)):
                rates += single_rates(promise, self.labels)[0].of_rows(action, outcome)
        axis, places = self._classified
        cases = cases.labelled("groups", axis, places[cases.entries("groups")])
        return cases.grouped(self.listed).design_effect(rates)[self._group_positions]

    @cached_property
    def _crossed_sizes(self) -> FloatArray:
        return np.asarray(self.counts.sum(axis=(1, 2)))

    @cached_property
    def _classified(self) -> tuple[Axis, IntArray]:
        """The class's own groups, with any reference first, and each crossed group's place."""
        axis, places = self.scope.classify(self.groups)
        if self.scope.reference is None:
            return axis, places
        groups = self._listing(axis, np.ones(len(axis)))
        order = np.argsort(groups.positions != groups.reference, kind="stable")
        return Axis(axis.columns, axis.codes[order]), np.argsort(order)[places]

    def _listing(self, axis: Axis, sizes: FloatArray) -> Groups:
        options = self.settings.group_options._replace(reference=self.scope.reference)
        return Groups.of(axis, sizes, options, strict=False)  # Any name may be yet to appear.

    @property
    def _group_positions(self) -> IntArray:
        """Each crossed group's place among the listed ones."""
        return self.listed.positions[self._classified[1]]

    def _merged(self, table: FloatArray) -> FloatArray:
        """Sum the crossed groups in ``table[..., group]`` into the listed ones."""
        return np.asarray(table @ np.eye(len(self.listed))[self._group_positions])

    def _listed_sums(self, sums: list[FloatArray]) -> FloatArray:
        """Stack each batch's ``sums[decision, ..., group, group]`` by action and listed group."""
        actions = self._label_positions()[0]
        stacked = np.zeros((len(sums), len(self.labels.actions), *sums[0].shape[1:]))
        for at, own in enumerate(sums):  # An early batch lacks the decisions that came later.
            stacked[at, actions[: len(own)]] = own
        return self._merged(self._merged(stacked).swapaxes(-1, -2))

    def _pooled(self, values: FloatArray) -> FloatArray:
        """Average its own ``values[batch, scope, group]`` over the cases of each listed group."""
        own = values[:, self.settings.scopes.index(self.scope)]
        totals = self._merged(self._crossed_sizes * own)
        return np.divide(totals, self.sizes, out=np.zeros_like(totals), where=self.sizes > 0)

    def _label_positions(self) -> tuple[IntArray, IntArray]:
        """Find the counts' decisions and outcomes among the `labels`, with no outcome last."""
        known = positions_in(self.labels.outcomes, self.outcomes)
        outcomes = np.array([len(self.labels.outcomes), *known], dtype=int)
        return positions_in(self.labels.actions, self.decisions), outcomes


def by_class(batches: Batches) -> dict[Scope, ClassBatches]:
    """Return the batches in each scope that their promises have."""
    shared = {each.name: getattr(batches, each.name) for each in fields(Batches)}
    return {scope: ClassBatches(**shared, scope=scope) for scope in batches.settings.scopes}
