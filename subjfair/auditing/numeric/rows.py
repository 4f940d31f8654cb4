"""The rows of an audit of numbers, by listed group."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.listing import Choice, Listing, list_groups
from subjfair.base.checks import called, refusal, whole_seed
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import BoolArray, FloatArray, IntArray, Seed
from subjfair.base.wording import counted
from subjfair.measures.sorted_sample import SortedSample
from subjfair.promises.clusters import Clusters
from subjfair.tables.cases import Cases
from subjfair.tables.column import as_numbers

_MOST_COMPARED = 100  # Every pair is bounded at every cut-off.
_OF_AUDITS = "cutoff group_probabilities missing_outcomes pooling positive promises selected strata"


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """Cases, and each row's place among the listed `groups`."""

    cases: Cases
    groups: Listing  # whose sizes count real people, not their survey weights
    group: IntArray
    weights: FloatArray  # Survey weights have a mean of 1, so that their scale changes nothing.
    sampled: FloatArray  # how many real people each row is

    @classmethod
    def of(cls, cases: Cases, choice: Choice) -> "GroupedRows":
        """List the groups as the user chose."""
        axis, entries, _ = cases.coded["groups"]
        groups = list_groups(axis, cases.count("groups"), choice)
        if groups.n_compared > _MOST_COMPARED:
            many = f"There are {groups.n_compared:,} groups, past the limit of {_MOST_COMPARED}."
            raise InputError(f"{many} Use ", Argument("pool"), " or ", Argument("leave_out"), ".")
        group = groups.positions[entries]
        weights = cases.rows.weights
        sampled = cases.rows.sampled
        if cases.rows.weighting == "sample_weight":
            weights = weights / weights.sum() * sampled.sum()
            groups = replace(groups, sizes=np.bincount(group, sampled, len(groups)).astype(float))
        return cls(cases, groups, group, weights, sampled)

    @property
    def compared(self) -> BoolArray:
        """Whether each row's group is compared."""
        return self.group < self.groups.n_compared

    @cached_property
    def people(self) -> Clusters | None:
        """Whose the rows are, unless each is as many independent people as its weight."""
        person = self.cases.people
        return None if person is None else Clusters.of(person, self.group, len(self.groups))

    def count_people(self) -> FloatArray:
        """Return the number of people or clusters in each group."""
        if self.people is None:
            return self.total(self.weights)
        return np.bincount(self.people.group, minlength=len(self.groups)).astype(float)

    def total(self, values: FloatArray) -> FloatArray:
        """Sum the rows' values by group."""
        return np.asarray(np.bincount(self.group, values, len(self.groups)), dtype=float)

    def by_group(self, values: FloatArray) -> list[SortedSample]:
        """Return each group's values."""
        order = np.argsort(values)
        everyone = SortedSample(values[order], self.weights[order])
        return everyone.split(self.group[order], len(self.groups))

    def effects(self, rates: Iterable[tuple[Any, Any]]) -> FloatArray:
        """Return how many of each group's cases count as one draw: the most for any of the rates.

        A rate is a pair: which rows it is a share of, and which of them count.
        """
        if self.people is None:
            return np.ones(len(self.groups))
        return self.people.largest_design_effect((self.weights * of, hit) for of, hit in rates)

    def effects_by(self, part: IntArray, n_parts: int) -> FloatArray:
        """Return Kish's design effect in ``[part, group]``, given each row's part."""
        shape = n_parts, len(self.groups)
        if self.people is None:
            return np.ones(shape)
        unit, pairs = pd.factorize(self.people.unit * n_parts + part)
        whole, own_part = np.divmod(pairs, n_parts)
        cell = np.ravel_multi_index((own_part, self.people.group[whole]), shape)
        parted = Clusters(unit, cell, self.people.weight[whole], n_parts * len(self.groups))
        return parted.largest_design_effect([(self.weights, 0 * part)]).reshape(shape)

    def heaviest(self, factor: Any = 1.0) -> FloatArray:
        """Return the weight of each group's heaviest case or cluster, once times a `factor`."""
        most, people = np.zeros(len(self.groups)), self.people
        if people is None:
            np.maximum.at(most, self.group, factor)
        else:
            np.maximum.at(most, people.group, np.bincount(people.unit, self.weights * factor))
        return most

    def is_single(self, role: str) -> bool:
        """Whether an argument's numbers are in single precision."""
        dtype = self.cases.rows.frames[role].dtypes.iloc[0]
        return bool(dtype.kind == "f" and dtype.itemsize == 4)

    def numbers(self, role: str, argument: str, advice: str) -> FloatArray:
        """Return an argument's one column, and refuse any value that is not a finite number."""
        frame, sizes = self.cases.rows.frames[role], self.cases.rows.sizes
        if frame.shape[1] != 1:
            raise refusal(argument, f"must be one column, not {frame.shape[1]}.")
        name = frame.columns[0] if isinstance(frame.columns[0], str) else argument
        if frame.dtypes.iloc[0].kind in "mMc":
            raise refusal(argument, f"must hold plain numbers, not {frame.dtypes.iloc[0]}.")
        # Widened as they are: going through a million decimals would take longer than the audit.
        column = frame.iloc[:, 0]
        values = as_numbers(name, column.astype(float) if self.is_single(role) else column)
        if unknown := sizes[~np.isfinite(values)].sum():
            where = called(frame.columns[0], argument)
            first = self.cases.rows.first_of(~np.isfinite(values))
            raise InputError(
                f"{where} is missing or infinite in {counted(unknown, 'row')}{first}. {advice}"
            )
        return values


def check_keywords(call: str, others: Mapping[str, Any], rng: Seed) -> None:
    """Refuse by name what `audit` takes and `call` has no method for, unless it is switched off."""
    if rng is not None:
        whole_seed(rng)
    for name, value in others.items():
        if name not in _OF_AUDITS.split():
            raise TypeError(f"{call}() got an unexpected keyword argument {name!r}")
        if value is not None and value is not False:
            advice = " Decisions, such as those at one cut-off, can go to audit, which takes it."
            raise InputError(f"{call} has no method for ", Argument(name), f".{advice}")
