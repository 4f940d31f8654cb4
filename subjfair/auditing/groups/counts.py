"""Rows of decisions, counted by decision, outcome and group."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from subjfair.base.checks import listing
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_AUDIT_ENTRIES
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.promises.criteria import CRITERIA, METRICS
from subjfair.promises.labels import Labels, read_labels, reversed_selection
from subjfair.promises.people import People
from subjfair.promises.rates import rates_of
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.column import MISSING, positions_in


class PeoplesRows(NamedTuple):
    """Rows, as positions in the table of counts, with whose they are."""

    person: IntArray
    action: IntArray
    outcome: IntArray
    group: IntArray
    weight: FloatArray


@dataclass(frozen=True, eq=False)
class Tally:
    """The total weight of the cases in each entry of ``table[action, outcome, group]``."""

    table: FloatArray
    groups: Axis  # Entries with a missing value are among them.
    labels: Labels
    weighted: bool
    probabilities: bool  # Each decision was a chance of being selected.
    caveats: tuple[str, ...]
    rows: PeoplesRows | None  # if clusters were given

    @cached_property
    def rows_per_draw(self) -> FloatArray:
        """How many of each group's cases count as one draw: the most for any of its rates."""
        if self.rows is None:
            return np.ones(len(self.groups))
        person, action, outcome, group, weight = self.rows
        people, effects = People.of(person, group, len(self.groups)), []
        for rates in (rates_of(c, self.labels) for c in (*METRICS.values(), *CRITERIA.values())):
            if rates:
                event, given = (action, outcome) if rates.of == "decision" else (outcome, action)
                pairs = product(rates.conditions, rates.events)
                effects += [people.rows_per_draw(weight * c[given], e[event]) for c, e in pairs]
        return np.asarray(np.max(effects, axis=0).clip(1e-300))

    @property
    def draws(self) -> FloatArray:
        """The table in independent draws from the population, on which all bounds rest."""
        return self.table / self.rows_per_draw

    @property
    def known(self) -> IntArray:
        """The groups that are compared: those with no value missing."""
        return np.flatnonzero(~self.groups.missing)

    @property
    def names(self) -> list[Label]:
        """The known groups, and then all the unknowns as one."""
        return [
            *(self.groups.labels[at] for at in self.known),
            *[MISSING] * self.groups.missing.any().item(),
        ]

    def listed(self, table: FloatArray) -> FloatArray:
        """Return ``table[..., group]`` for the groups that `names` lists."""
        rest = table[..., self.groups.missing].sum(axis=-1, keepdims=True)
        return np.concatenate([table[..., self.known], rest], axis=-1)[..., : len(self.names)]

    @property
    def has_one_decision(self) -> bool:
        """Whether everyone got the same decision."""
        return np.count_nonzero(self.table.sum(axis=(1, 2))) == 1

    def along(self, column: int) -> "Tally":
        """Return the counts by one of the crossed columns alone."""
        kept = self.groups.columns[column]
        axis = Axis((kept,), np.arange(len(kept.levels))[:, None])
        return self._merged(axis, self.groups.codes[:, column])

    def together(self) -> "Tally":
        """Return the counts of everyone as one group."""
        return self._merged(Axis.from_labels([0]), np.zeros(len(self.groups), dtype=int))

    def _merged(self, groups: Axis, into: IntArray) -> "Tally":
        rows = self.rows and self.rows._replace(group=into[self.rows.group])
        return replace(self, table=self.table @ np.eye(len(groups))[into], groups=groups, rows=rows)


def count_decisions(cases: Cases, positive: Any, selected: Any) -> Tally:
    """Count the rows of an audit."""
    found = {role: coded.axis.labels for role, coded in cases.coded.items()}
    outcomes, actions = found.get("outcomes"), found.get("decisions", [0, 1])
    if len(fractions := [y for y in outcomes or () if isinstance(y, float) and 0 < y < 1]) > 2:
        warn(
            f"The outcomes hold {listing(fractions, most=3)}, each read as an outcome of its "
            "own. If they are probabilities of a decision, they go second, as the decisions."
        )
    labels = read_labels(outcomes, actions, positive, selected)
    shape = len(labels.actions), len(labels.outcomes or [None]), len(found["groups"])
    if (size := int(np.prod(shape))) > MAX_AUDIT_ENTRIES:
        raise InputError(
            "{:,} decisions × {:,} outcomes × {:,} groups ".format(*shape)
            + f"make {size:,} entries, past the audit's limit of {MAX_AUDIT_ENTRIES:,}."
        )
    group, weight = cases.coded["groups"].entries, cases.rows.weights
    outcome = np.zeros_like(group)
    if outcomes:  # The labels may have gained an outcome or a decision that no row has.
        outcome = positions_in(labels.outcomes, outcomes)[cases.coded["outcomes"].entries]
    if cases.chances is None:
        action = positions_in(labels.actions, actions)[cases.coded["decisions"].entries]
    else:  # Each row is partly refused, and partly selected.
        action = np.repeat([0, 1], len(group))
        weight = np.concatenate([weight * (1 - cases.chances), weight * cases.chances])
        outcome, group = np.tile(outcome, 2), np.tile(group, 2)
    table = np.bincount(np.ravel_multi_index((action, outcome, group), shape), weight, size)
    rows = None
    if cases.people is not None:
        rows = PeoplesRows(np.resize(cases.people, len(group)), action, outcome, group, weight)
    return Tally(
        np.asarray(table, dtype=float).reshape(shape),
        cases.coded["groups"].axis,
        labels,
        cases.rows.weighted,
        cases.chances is not None,
        (*cases.caveats, *reversed_selection(labels, selected)),
        rows,
    )
