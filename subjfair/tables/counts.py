"""Rows of past cases, counted into a labelled table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray, IntArray
from subjfair.tables.assumptions import Assumptions, refuted
from subjfair.tables.cases import Cases, read_cases
from subjfair.tables.overlap import KeyedRows, fit_too_well, marks_of, too_few_are_new
from subjfair.tables.sample import Sample
from subjfair.tables.space import Space

_ROLES = ("cells", "outcomes", "groups")
_OF_THE_DESIGN = ("sample_weight", "counts", "clusters")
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
    sample: Sample | None = None  # the rows, unless each case is one independent person
    #: The columns that gave the weights, counts or clusters, if any did. Unnamed ones are empty.
    design: Mapping[str, list[str]] = field(default_factory=dict)
    marks: tuple[KeyedRows, ...] = ()

    def __post_init__(self) -> None:
        self.table.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "assumptions" not in state:
            state["assumptions"] = _from_caveats(state.pop("caveats", ()))
        vars(self).update({"design": {}, **state})

    @property
    def caveats(self) -> tuple[str, ...]:
        """What the rows showed, which the counts alone may not."""
        return self.assumptions.caveats

    @property
    def people(self) -> FloatArray:
        """The table of sampled people, who each count once whatever their weight."""
        if self.sample is None:
            return self.table
        is_first = np.zeros(len(self.sample.entry))
        is_first[self.sample.firsts] = 1
        return self.sample.total(is_first)

    def emptied(self) -> "Counts":
        """Return the same labels with no cases."""
        return Counts(self.space, np.zeros(self.space.shape))

    def to_document(self) -> Document:
        """Return the labels and the counts as plain values, for saving."""
        return {
            "labels": self.space.to_document(),
            "counts": self.table.tolist(),
            "assumptions": self.assumptions.to_document(),
            "sample": self.sample and self.sample.to_document(),
            "design": self.design,
        }

    @classmethod
    def from_document(cls, document: Document) -> "Counts":
        """Rebuild saved counts."""
        space = Space.from_document(document["labels"])
        table = check_numbers("counts", document["counts"]).reshape(space.shape)
        if "assumptions" not in document:
            return cls(space, table, _from_caveats(document.get("case_caveats", ())))
        sample = document["sample"] and Sample.from_document(document["sample"], space.shape)
        assumptions = Assumptions.from_document(document["assumptions"])
        return cls(space, table, assumptions, sample, dict(document["design"]))

    @classmethod
    def of(cls, cases: Cases, data: Any = None) -> "Counts":
        """Count cases by their cells, outcomes and groups. They were read from any `data`."""
        space = Space(*(cases.coded[role].axis for role in _ROLES))
        rows = cases.rows
        given = [name for name in _OF_THE_DESIGN if name == rows.weighting or name in rows.frames]
        design = {name: cases.columns.get(name, []) for name in given}
        marks = tuple(marks_of(rows, data))
        counts = cls(space, cases.count(*_ROLES), cases.assumptions, None, design, marks)
        if cases.people is None:
            return counts
        cluster = np.unique(cases.people, return_inverse=True)[1]
        if cluster.max() + 1 == len(cluster) and (rows.weights == 1).all():
            return counts
        entries = tuple(cases.coded[role].entries for role in _ROLES)
        entry = np.ravel_multi_index(entries, space.shape)
        return counts._of_sample(Sample(space.shape, entry, rows.weights, cluster))

    def plus(self, x: Any, y: Any, z: Any, **options: Any) -> "Counts":
        """Count more cases on top of these. The bins stay, and new labels are added."""
        cases = self._read(x, y, z, options)
        new = Counts.of(cases, options.get("data"))
        old = self._moved(new.space, [cases.coded[role].earlier for role in _ROLES])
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
            coded[role] = cases.coded[role]._replace(axis=axis, entries=entries)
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
        old_rows, new_rows = (each.sample or Sample.of_people(each.table) for each in (self, new))
        return both._of_sample(old_rows.plus(new_rows))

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
        sample = self.sample and self.sample.moved(places, space.shape)
        return replace(self, space=space, table=table, sample=sample)

    def _of_sample(self, sample: Sample) -> "Counts":
        return replace(
            self, table=sample.total(sample.weight) / sample.design_effect, sample=sample
        )


def count_cases(x: Any, y: Any, z: Any, **options: Any) -> Counts:
    """Count features `x`, outcomes `y` and groups `z`, crossing any that have several columns."""
    return Counts.of(read_cases({"x": x, "y": y, "z": z}, **options), options.get("data"))


def _from_caveats(caveats: Any) -> Assumptions:
    """Read an earlier release's doubts. It counted survey weights and copies as people."""
    sign = "An earlier release counted this belief's weights or copies as so many people."
    found = [refuted("independent_rows", sign, "Fit it again.")] if caveats else []
    return Assumptions(tuple(found))
