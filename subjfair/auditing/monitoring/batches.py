"""Batches of decisions, counted under labels that grow as new ones appear."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.auditing.contrasts import name_selected, single_rates
from subjfair.auditing.listing import Listing
from subjfair.auditing.monitoring.repeats import Marks, mark_batch
from subjfair.auditing.monitoring.settings import MonitorSettings
from subjfair.base.checks import check_numbers, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_AUDIT_ENTRIES
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.promises.clusters import Clusters
from subjfair.promises.labels import Labels, read_labels
from subjfair.promises.rates import Rates
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.checks import check_spellings
from subjfair.tables.column import positions_in
from subjfair.tables.spelling import match_spellings


class Batch(NamedTuple):
    """What is kept of a batch, beside its counts."""

    name: Label | None
    unit: str  # what counts as one draw: "row", "count" or "cluster"
    marks: Marks


@dataclass(frozen=True, eq=False)
class Batches:
    """``counts[batch, decision, outcome, group]``. Outcome 0 is for rows that were given none."""

    settings: MonitorSettings
    each: tuple[Batch, ...]
    counts: FloatArray
    design_effect: FloatArray  # [batch, group]
    decisions: list[Label]
    outcomes: list[Label]
    groups: Axis
    labels: Labels  # They may add a decision or an outcome that no row has had yet.
    columns: dict[str, list[str]]
    caveats: tuple[str, ...]

    @classmethod
    def empty(cls, settings: MonitorSettings) -> "Batches":
        """Return the state before the first batch."""
        counts, labels = np.zeros((0, 0, 1, 0)), Labels((), (), None, None)
        return cls(settings, (), counts, counts[:, :, 0], [], [], Axis.empty([]), labels, {}, ())

    def __len__(self) -> int:
        return len(self.each)

    @cached_property
    def listed(self) -> Listing:
        """The groups, with those that are compared first."""
        sizes = self.counts.sum(axis=(0, 1, 2))
        return self.settings.choice.listing(self.groups, sizes, strict=False)

    @cached_property
    def effects(self) -> FloatArray:
        """How many rows count as one draw, as ``[batch, compared group]``."""
        sizes = self.counts.sum(axis=(1, 2))
        rows, spread = (self.listed.merge(each) for each in (sizes, sizes * self.design_effect))
        effects = np.divide(spread, rows, out=np.ones_like(rows), where=rows > 0)
        return np.asarray(effects[:, : self.listed.n_compared])

    @cached_property
    def table(self) -> FloatArray:
        """The compared groups' counts, as ``[action, outcome, batch, group]``."""
        table = self.listed.merge(self.counts)
        actions, outcomes = self._positions()
        to_actions = np.eye(len(self.labels.actions))[actions]
        to_outcomes = np.eye(len(self.labels.outcomes) or 1)[outcomes]
        compared = table[..., : self.listed.n_compared]
        return np.asarray(np.einsum("bdyg,da,yo->aobg", compared, to_actions, to_outcomes))

    def split(self, rates: Rates) -> tuple[FloatArray, FloatArray]:
        """Return ``hits[batch, rate, compared group]``, and the misses."""
        hits, misses = (np.concatenate(each).swapaxes(0, 1) for each in rates.split(self.table))
        return hits, misses

    def cells(self, at: int) -> dict[tuple[Any, ...], float]:
        """Return a batch's counts by their labels, which later batches do not change."""
        keys = product(self.decisions, [None, *self.outcomes], self.groups.labels)
        return {key: n for key, n in zip(keys, self.counts[at].flat, strict=True) if n}

    def plus(self, cases: Cases, data: Any, name: Label | None) -> "Batches":
        """Return these batches and one more."""
        settings, weight = self.settings, cases.rows.weights
        if "outcomes" not in cases.coded and settings.needs_outcomes:
            for promise in settings.promises:
                promise.rates(replace(self.labels, outcomes=()))  # It asks for what it lacks.
        groups, earlier, group = _with_groups(self.groups, cases)
        outcomes, outcome = self.outcomes, np.zeros_like(group)
        if coded := cases.coded.get("outcomes"):
            outcomes, positions = _with_labels("outcomes", outcomes, coded.axis.labels)
            outcome = 1 + positions[coded.entries]
        coded = cases.coded.get("decisions")
        found, selected = name_selected(coded.axis.labels if coded else [0, 1], settings.selected)
        merged = selected if len(settings.selected) > 1 else None
        decisions, action = _with_labels("decisions", self.decisions, found, merged)
        caveats = [*self.caveats, *cases.caveats]
        if cases.chances is None:
            action = action[cases.coded["decisions"].entries]
        else:  # Each row is partly refused, and partly selected.
            weight = np.concatenate([weight * (1 - cases.chances), weight * cases.chances])
            action, outcome, group = action.repeat(len(group)), *np.tile([outcome, group], 2)
        labels = read_labels(outcomes or None, decisions, settings.positive, selected)

        shape = len(decisions), 1 + len(outcomes), len(groups)
        if np.prod(shape) > 2 * MAX_AUDIT_ENTRIES:
            sizes = f"{len(decisions):,} decisions × {len(outcomes):,} outcomes × {len(groups):,}"
            raise InputError(f"{sizes} groups are more than a monitor can hold.")
        cells = np.ravel_multi_index((action, outcome, group), shape)
        counts = np.zeros((len(self) + 1, *shape))
        counts[:-1, : len(self.decisions), : 1 + len(self.outcomes), earlier] = self.counts
        counts[-1].flat = np.bincount(cells, weight, counts[-1].size)
        design_effect = np.ones((len(self) + 1, len(groups)))
        design_effect[:-1, earlier] = self.design_effect.reshape(len(self), len(earlier))
        unit = "cluster" if cases.people is not None else "count" if cases.rows.weighted else "row"
        read = [column for names in cases.columns.values() for column in names]
        marks = mark_batch((action * len(groups) + group)[: len(cases.rows.weights)], data, read)
        grown = Batches(
            settings,
            (*self.each, Batch(name, unit, marks)),
            counts,
            design_effect,
            decisions,
            outcomes,
            groups,
            labels,
            self.columns | cases.columns,
            tuple(dict.fromkeys(caveats)),
        )
        if cases.people is not None:
            person = np.resize(cases.people, len(group))
            design_effect[-1] = grown._design_effects(person, action, outcome, group, weight)
        return grown

    def _positions(self) -> tuple[IntArray, IntArray]:
        """Find the counts' decisions and outcomes among the `labels`."""
        # Rows have no outcome only where no promise reads it, so any will do for them.
        outcomes = np.append(0, positions_in(self.labels.outcomes, self.outcomes))
        return positions_in(self.labels.actions, self.decisions), outcomes

    def _design_effects(
        self,
        person: IntArray,
        action: IntArray,
        outcome: IntArray,
        group: IntArray,
        weight: FloatArray,
    ) -> FloatArray:
        """Return how many of each group's rows count as one draw: the most for any of its rates."""
        (actions, outcomes), positions = self._positions(), self.listed.positions
        clusters = Clusters.of(person, positions[group], len(self.listed))
        rates = [(weight, 0 * weight)]
        for promise in self.settings.promises:
            promised = single_rates(promise, self.labels)[0]
            rates += promised.of_rows(actions[action], outcomes[outcome], weight)
        return clusters.largest_design_effect(rates)[positions]

    def to_document(self) -> Document:
        """Return the batches as plain values, for saving."""
        each = zip(self.each, self.counts.tolist(), self.design_effect.tolist(), strict=True)
        actions, outcomes, labels = self.labels.actions, self.labels.outcomes, self.labels
        return {
            "settings": self.settings.to_document(),
            "decisions": self.decisions,
            "outcomes": self.outcomes,
            "groups": self.groups.to_document() if self.each else None,
            "labels": {"actions": actions, "selected": labels.selected}
            | {"outcomes": outcomes, "positive": labels.positive},
            "columns": self.columns,
            "caveats": self.caveats,
            "batches": [
                {"name": name, "unit": unit, **marks._asdict(), "counts": n, "rows_per_draw": rows}
                for (name, unit, marks), n, rows in each
            ],
        }

    @classmethod
    def from_document(cls, document: Document) -> "Batches":
        """Rebuild saved batches."""
        settings, saved = MonitorSettings.from_document(document["settings"]), document["batches"]
        if not saved:
            return cls.empty(settings)
        named = document["labels"]
        outcomes, actions = tuple(named["outcomes"]), tuple(named["actions"])
        return cls(
            settings,
            tuple(Batch(b["name"], b["unit"], Marks(b["order"], b["ids"])) for b in saved),
            check_numbers("counts", [batch["counts"] for batch in saved]),
            check_numbers("rows_per_draw", [batch["rows_per_draw"] for batch in saved]),
            document["decisions"],
            document["outcomes"],
            Axis.from_document(document["groups"]),
            Labels(outcomes, actions, named["positive"], named["selected"]),
            document["columns"],
            tuple(document["caveats"]),
        )


def _respelled(found: list[Label], known: list[Label]) -> list[Label]:
    """Spell a batch's labels as earlier batches did, which the batch alone cannot show."""
    spellings = match_spellings([label for label in found if label not in known], known)
    spellings = {new: old for new, old in spellings.items() if old not in found}
    for new, old in spellings.items():
        warn(f"This batch's {new!r} is taken to be the earlier batches' {old!r}.")
    return [spellings.get(label, label) for label in found]


def _with_labels(
    role: str, known: list[Label], found: list[Label], merged: Any = None
) -> tuple[list[Label], IntArray]:
    """Add a batch's decisions or outcomes to the `known` ones, and find them there.

    `merged` is the name of several decisions that select, which is text even if they are numbers.
    """
    found = _respelled(found, known)
    new = [*dict.fromkeys(label for label in found if label not in known)]
    if known and new and len(known) + len(new) > 2:
        change = f"This batch has the {role} {listing(new)}, and earlier ones had {listing(known)}."
        mixed = len({isinstance(label, str) for label in [*known, *new] if label != merged}) > 1
        if mixed or (len(known) > 1 and len(new) == len(found) > 1):
            raise InputError(f"{change} Label them alike.")
        warn(f"{change} They are counted apart.")
    return [*known, *new], positions_in([*known, *new], found)


def _with_groups(known: Axis, cases: Cases) -> tuple[Axis, IntArray, IntArray]:
    """Add a batch's groups. Also return where the `known` ones went, and each row's."""
    found, entries, _ = cases.coded["groups"]
    if not len(known):
        return found, entries[:0], entries
    if len(found.columns) != len(known.columns) or (
        found.is_named and known.is_named and set(found.names) != set(known.names)
    ):
        own, new = (
            listing(axis.names) if axis.is_named else f"{len(axis.columns)} unnamed column(s)"
            for axis in (known, found)
        )
        raise InputError(f"This monitor's groups are by {own}, but this batch's are by {new}.")
    frame = known.select(pd.DataFrame(found.codes, columns=found.names)).copy()
    for name, column in zip(frame.columns, known.columns, strict=True):
        levels = _respelled([*found.columns[found.names.index(name)].levels], [*column.levels])
        frame[name] = np.array(levels, dtype=object)[frame[name]]
    groups, earlier, positions = known.learn(frame)
    if len(groups) > len(known):
        check_spellings("sensitive_features", groups)
    return groups, earlier, positions[entries]
