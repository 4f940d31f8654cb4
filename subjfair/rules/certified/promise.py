"""What is promised: which rates are compared, between whom, how closely and how surely."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from subjfair.base.checks import check_bound_credibility, check_choice, check_share, listing
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_COMPARED_GROUPS
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.measures.rates import CRITERIA
from subjfair.tables.column import as_label
from subjfair.tables.positive import find_positive, require_positive


@dataclass(frozen=True, eq=False)
class Promise:
    """A promise over the compared `groups`, in which a pool counts as one.

    `places` gives each of the user's groups its position among them. Those left out share one
    further position, since their people still count towards utility.
    """

    criterion: str
    tolerance: float
    credibility: float
    outcomes: list[Label]
    positive: int | None
    groups: list[Label]
    places: IntArray
    pooled: tuple[tuple[Label, ...], ...]
    left_out: tuple[Label, ...]

    @property
    def n_places(self) -> int:
        """The number of compared groups, plus one if any is left out."""
        return len(self.groups) + bool(self.left_out)

    @property
    def criteria(self) -> list[str]:
        """The criteria that can be measured, promised or not."""
        return [c for c in CRITERIA if c != "equal_opportunity" or self.positive is not None]

    def merge(self, table: FloatArray) -> FloatArray:
        """Sum ``table[..., group]`` into places."""
        return np.asarray(table @ np.eye(self.n_places)[self.places])

    def conditions(self, criterion: str | None = None) -> FloatArray:
        """Return ``conditions[condition, outcome]``: the outcomes behind each compared rate."""
        each = np.eye(len(self.outcomes))
        match criterion or self.criterion:
            case "demographic_parity":
                return each.sum(axis=0, keepdims=True)
            case "equal_opportunity":
                return each[self.positive, None]
        return each

    def strata(self, table: FloatArray, criterion: str | None = None) -> FloatArray:
        """Turn ``table[..., outcome, place]`` into ``table[..., condition, group]``."""
        return np.asarray(self.conditions(criterion) @ table[..., : len(self.groups)])


def read_promise(
    outcomes: list[Label],
    groups: list[Label],
    *,
    criterion: str,
    tolerance: float,
    credibility: float,
    positive: Any,
    pool: Any,
    leave_out: Any,
) -> Promise:
    """Check a user's arguments against the labels of their data."""
    check_choice("criterion", criterion, CRITERIA)
    tolerance = check_share("tolerance", tolerance)
    credibility = check_bound_credibility(credibility)
    if criterion == "equal_opportunity":
        require_positive(outcomes, positive, "Equal opportunity")

    pooled, left_out = _pools(pool, groups), _known("leave_out", leave_out, groups)
    named = [*left_out, *(group for members in pooled for group in members)]
    if twice := [group for group in dict.fromkeys(named) if named.count(group) > 1]:
        raise InputError(f"pool and leave_out name {listing(twice)} more than once.")
    compared = [*((group,) for group in groups if group not in named), *pooled]
    if len(compared) < 2:
        raise InputError(
            f"A promise compares two or more groups, but of {listing(groups)} there "
            f"{'is only one' if compared else 'are none'} to compare."
        )
    if len(compared) > MAX_COMPARED_GROUPS:
        raise InputError(
            f"There are {len(compared):,} groups to compare, past the limit of "
            f"{MAX_COMPARED_GROUPS}. Use pool= or leave_out= for the smallest."
        )
    place = {group: i for i, members in enumerate([*compared, left_out]) for group in members}
    return Promise(
        criterion,
        tolerance,
        credibility,
        outcomes,
        find_positive(outcomes, positive),
        [members[0] if len(members) == 1 else pool_name(members) for members in compared],
        np.array([place[group] for group in groups]),
        pooled,
        left_out,
    )


def pool_name(members: Sequence[Label]) -> str:
    """Return the label of a pool."""
    return " + ".join(map(str, members))


def _pools(pool: Any, groups: list[Label]) -> tuple[tuple[Label, ...], ...]:
    """Read one list of groups, or a list of such lists."""
    items = _items(pool)
    several = all(isinstance(item, list | tuple | set) for item in items)
    pools = tuple(_known("pool", members, groups) for members in (items if several else [items]))
    if any(len(members) < 2 for members in pools):
        raise InputError(f"A pool needs two or more groups, but pool is {pool!r}.")
    return pools


def _known(name: str, chosen: Any, groups: list[Label]) -> tuple[Label, ...]:
    labels = [as_label(group) for group in _items(chosen)]
    if unknown := [label for label in labels if label not in groups]:
        raise InputError(
            f"{name} names {listing(unknown)}, but the groups are {listing(groups, most=20)}."
        )
    return tuple(sorted(labels, key=groups.index))


def _items(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        raise InputError(f"Groups to pool or leave out go in a list, not {value!r}.")
    return [] if value is None else [value] if np.isscalar(value) else list(value)
