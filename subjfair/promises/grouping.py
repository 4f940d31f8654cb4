"""Which groups are compared, once some are pooled or left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from subjfair.base.checks import listing, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.limits import MAX_COMPARED_GROUPS
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.tables.column import as_label


@dataclass(frozen=True, eq=False)
class Grouping:
    """The `compared` groups, among which a pool counts as one.

    `positions` says where each of the user's groups is among them. Those left out share one
    further position, since their people still count towards utility.
    """

    compared: list[Label]
    positions: IntArray
    pooled: tuple[tuple[Label, ...], ...]
    left_out: tuple[Label, ...]

    def __len__(self) -> int:
        return len(self.compared) + bool(self.left_out)

    def hides(self, positions: IntArray) -> bool:
        """Whether any of these positions is a pool, or that of the groups left out."""
        shared = np.bincount(self.positions)[positions] > 1
        return bool((shared | (positions == len(self.compared))).any())

    def merge(self, table: FloatArray) -> FloatArray:
        """Sum the user's groups in ``table[..., group]`` into their positions."""
        return np.asarray(table @ np.eye(len(self))[self.positions])


def read_grouping(groups: list[Label], pool: Any, leave_out: Any) -> Grouping:
    """Check a user's pools and exclusions against their groups."""
    pooled = tuple(_known("pool", members, groups) for members in as_pools(pool))
    left_out = _known("leave_out", leave_out, groups)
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
        many = f"There are {len(compared):,} groups to compare, past the limit of "
        advice = Argument("pool"), " or ", Argument("leave_out"), " for the smallest."
        raise InputError(f"{many}{MAX_COMPARED_GROUPS}. Use ", *advice)
    position = {group: i for i, members in enumerate([*compared, left_out]) for group in members}
    names = [pool_name(members) for members in compared]
    return Grouping(names, np.array([position[group] for group in groups]), pooled, left_out)


def pool_name(members: Sequence[Label]) -> Label:
    """Name the group that stands for these."""
    return " + ".join(map(str, members)) if members[1:] else members[0]


def as_pools(pool: Any) -> list[list[Any]]:
    """Read one list of groups, or a list of such lists."""
    items = as_items(pool)
    several = all(isinstance(item, list | tuple | set) for item in items)
    pools = [list(members) for members in (items if several else [items])]
    if any(len(members) < 2 for members in pools):
        raise InputError(f"A pool needs two or more groups, but pool is {pool!r}.")
    return pools


def _known(name: str, chosen: Any, groups: list[Label]) -> tuple[Label, ...]:
    labels = [as_label(group) for group in as_items(chosen)]
    if unknown := [label for label in labels if label not in groups]:
        raise refusal(name, f"names {listing(unknown)}, but the groups are {listing(groups, 20)}.")
    return tuple(sorted(labels, key=groups.index))


def as_items(value: Any) -> list[Any]:
    """Read none, one or several groups."""
    if isinstance(value, Mapping):
        raise InputError(f"Groups to pool or leave out go in a list, not {value!r}.")
    return [] if value is None else [value] if np.isscalar(value) else list(value)
