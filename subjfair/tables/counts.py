"""Rows of past cases, counted into a labelled table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from subjfair.base.errors import InputError
from subjfair.base.types import BoolArray, FloatArray, IntArray, Label
from subjfair.measures.tables import is_whole
from subjfair.tables.assumptions import Assumptions, refuted
from subjfair.tables.cases import Cases, Coded
from subjfair.tables.overlap import KeyedRows, fit_too_well, marks_of, too_few_are_new
from subjfair.tables.reading import read_cases
from subjfair.tables.space import Space

_ROLES = ("cells", "outcomes", "groups")
_OF_THE_DESIGN = ("sample_weight", "counts", "clusters")
_LARGE_ENTRY = 0.05  # of an outcome and group. Such an entry can sway their rate by itself.
_MARKS_KEPT = 40  # so that a long run of updates does not slow down


@dataclass(frozen=True, eq=False)
class Counts:
    """The number of cases in each entry of ``table[cell, outcome, group]``.

    Under survey weights or clusters it is the effective number: the shares are the weighted ones,
    and the total is no more than the people who were sampled.
    """

    space: Space
    table: FloatArray
    assumptions: Assumptions = Assumptions()  # noqa: RUF009
    sample: Cases | None = None  # the rows, unless each case is one independent person
    #: The columns that gave the weights, counts or clusters, if any did. Unnamed ones are empty.
    design: Mapping[str, list[str]] = field(default_factory=dict)
    marks: tuple[KeyedRows, ...] = ()

    def __post_init__(self) -> None:
        self.table.flags.writeable = False

    @property
    def caveats(self) -> tuple[str, ...]:
        """What the rows showed, which the counts alone may not."""
        return self.assumptions.caveats

    @property
    def people(self) -> FloatArray:
        """The table of sampled people, who each count once whatever their weight."""
        if self.sample is None or self.sample.cluster is None:
            return self.table
        _, first = np.unique(self.sample.cluster, return_index=True)
        return self.sample.take(first).count(*_ROLES, share=1 / self.sample.weight[first]).round()

    @property
    def group_sizes(self) -> dict[Label, float]:
        """The number of sampled people in each group."""
        sizes = self.people.sum(axis=(0, 1))
        return dict(zip(self.space.groups.labels, sizes.tolist(), strict=True))

    @cached_property
    def design_effect(self) -> float:
        """The weight that is worth one independent case, wherever that is most.

        It is Kish's, which takes a cluster's rows to be alike. One figure serves the whole table,
        since scaling its parts differently would change the population.
        """
        if self.sample is None:
            return 1.0
        totals = self.sample.count(*_ROLES)
        squares = self.sample.count(*_ROLES, share=self.sample.cluster_weight)
        large = totals > _LARGE_ENTRY * totals.sum(axis=0)
        by_rate = squares.sum(axis=0) / totals.sum(axis=0).clip(1e-300)
        return float(np.append(by_rate, squares[large] / totals[large]).max())

    @property
    def effective_weights(self) -> FloatArray:
        """The effective number of cases that each row of the `sample` is."""
        assert self.sample is not None
        return self.sample.weight / self.design_effect

    def part(self, rows: BoolArray) -> tuple[FloatArray, FloatArray]:
        """Return some sampled rows' effective table, and the most that they add to its variance."""
        assert self.sample is not None
        table = self.sample.count(*_ROLES, share=rows / self.design_effect)
        squares = rows * self.sample.cluster_weight / self.design_effect**2
        return table, self.sample.count(*_ROLES, share=squares)

    def as_cases(self) -> Cases:
        """Return the `sample`, or else a row for each entry of the table."""
        return cases_of_table(self.space, self.table) if self.sample is None else self.sample

    def emptied(self) -> "Counts":
        """Return the same labels with no cases."""
        return Counts(self.space, np.zeros(self.space.shape))

    @classmethod
    def of(cls, cases: Cases, data: Any = None) -> "Counts":
        """Count cases by their cells, outcomes and groups. They were read from any `data`."""
        space = Space(*(cases.coded[role].axis for role in _ROLES))
        rows = cases.rows
        given = [name for name in _OF_THE_DESIGN if name == rows.weighting or name in rows.frames]
        design = {name: cases.columns.get(name, []) for name in given}
        marks = tuple(marks_of(rows, data))
        counts = cls(space, cases.count(*_ROLES), cases.assumptions, None, design, marks)
        if cases.cluster is None:
            return counts
        cluster = np.unique(cases.cluster, return_inverse=True)[1]
        if cluster.max() + 1 == len(cluster) and (rows.weights == 1).all():
            return counts
        entries = tuple(cases.coded[role].entries for role in _ROLES)
        entry = np.ravel_multi_index(entries, space.shape)
        return counts._of_sample(sample_of(space, entry, rows.weights, cluster))

    def plus(self, x: Any, y: Any, z: Any, **options: Any) -> "Counts":
        """Count more cases on top of these. The bins stay, and new labels are added."""
        cases = self._read(x, y, z, options)
        new = Counts.of(cases, options.get("data"))
        places = [
            grown.places_of(own) for own, grown in zip(self.space.axes, new.space.axes, strict=True)
        ]
        old = self._moved(new.space, places)
        return old.joined(new)

    def count_more(self, x: Any, y: Any, z: Any, **options: Any) -> "Counts":
        """Count other cases under these labels, and refuse any that has no entry."""
        cases = self._read(x, y, z, options)
        coded = {}
        for role, axis, name in zip(_ROLES, self.space.axes, "xyz", strict=True):
            entries = axis.locate(cases.rows.frames[name])
            if unseen := cases.rows.sizes[entries < 0].sum():
                raise InputError(
                    f"{unseen:,} rows of {name} combine values in a way that the belief has no "
                    "entry for. Fit a new belief on all the rows."
                )
            coded[role] = Coded(axis, entries)
        return Counts.of(replace(cases, coded=coded), options.get("data"))

    def joined(self, new: "Counts") -> "Counts":
        """Add the cases of other people, which have the same labels."""
        if self.shares_people_with(new.marks, new.people):
            sign = "These cases hold people whom the belief has already seen."
            remedy = "Give only new people, or fit a new belief to all of the rows at once."
            seen = refuted("independent_rows", sign, remedy)
            if seen.code not in new.assumptions.overruled:
                Assumptions((seen,)).require()
            new = replace(new, assumptions=new.assumptions.plus([seen]))
        both = Counts(
            self.space,
            self.table + new.table,
            Assumptions(tuple(dict.fromkeys([*self.assumptions, *new.assumptions]))),
            design={**self.design, **new.design},
            marks=(*self.marks, *new.marks)[-_MARKS_KEPT:],
        )
        if self.sample is None and new.sample is None:
            return both
        old_entry, old_weight, old_cluster = self._sampled_rows()
        entry, weight, cluster = new._sampled_rows()
        sample = sample_of(
            self.space,
            np.append(old_entry, entry),
            np.append(old_weight, weight),
            np.append(old_cluster, cluster + old_cluster.max(initial=-1) + 1),
        )
        return both._of_sample(sample)

    def _sampled_rows(self) -> tuple[IntArray, FloatArray, IntArray]:
        """Return each row's flat entry, weight and cluster. A count gives a row for each person."""
        if self.sample is not None:
            assert self.sample.cluster is not None
            places = tuple(map(self.sample.entries, _ROLES))
            entry = np.ravel_multi_index(places, self.space.shape)
            return entry, self.sample.weight, self.sample.cluster
        if not is_whole(self.table):
            raise InputError("Weights and clusters cannot be added to counts that are fractions.")
        entry = np.repeat(np.arange(self.table.size), self.table.ravel().round().astype(int))
        return entry, np.ones(len(entry)), np.arange(len(entry))

    def shares_people_with(self, marks: Iterable[KeyedRows], people: FloatArray) -> bool:
        """Whether some cases are too like these to be of other people.

        Their table of `people` has these cells, and then any others.
        """
        if any(own.recur_in(theirs) for theirs in marks for own in self.marks):
            return True
        own = np.pad(self.people, [(0, len(people) - len(self.table)), (0, 0), (0, 0)])
        # Either set may be a part of the other.
        pairs = (own, people), (people, own)
        return any(too_few_are_new(*pair) or fit_too_well(*pair) for pair in pairs)

    def _read(self, x: Any, y: Any, z: Any, options: Mapping[str, Any]) -> Cases:
        known = dict(zip(_ROLES, self.space.axes, strict=True))
        return read_cases({"x": x, "y": y, "z": z}, known=known, **options)

    def _moved(self, space: Space, places: list[IntArray]) -> "Counts":
        """Return the cases under other labels, given the place of each of their own."""
        table = np.zeros(space.shape)
        table[np.ix_(*places)] = self.table
        sample = self.sample
        for role, axis, place in zip(_ROLES, space.axes, places, strict=True):
            if sample is not None:
                sample = sample.labelled(role, axis, place[sample.entries(role)])
        return replace(self, space=space, table=table, sample=sample)

    def _of_sample(self, sample: Cases) -> "Counts":
        sampled = replace(self, sample=sample)
        return replace(sampled, table=sample.count(*_ROLES) / sampled.design_effect)


def cases_of_table(space: Space, table: FloatArray) -> Cases:
    """Return a row for each entry of a table of counts that has any."""
    entry = np.flatnonzero(table)
    people = table.ravel()[entry]
    return Cases(people, people, _coded(space, entry))


def sample_of(space: Space, entry: IntArray, weight: FloatArray, cluster: IntArray) -> Cases:
    """Return sampled rows, given each one's flat entry in a table, its weight and its cluster."""
    coded = _coded(space, entry)
    return Cases(weight, np.ones(len(entry)), coded, cluster=cluster, weighting="sample_weight")


def _coded(space: Space, entry: IntArray) -> dict[str, Coded]:
    places = np.unravel_index(entry, space.shape)
    return dict(zip(_ROLES, map(Coded, space.axes, places), strict=True))


def count_cases(x: Any, y: Any, z: Any, **options: Any) -> Counts:
    """Count features `x`, outcomes `y` and groups `z`, crossing any that have several columns."""
    return Counts.of(read_cases({"x": x, "y": y, "z": z}, **options), options.get("data"))
