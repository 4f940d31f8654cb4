"""The names by which users pick groups: a group, a value of one column, or a least share."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from subjfair.base.checks import listing, refusal
from subjfair.base.errors import InputError
from subjfair.base.types import IntArray, Label
from subjfair.tables.axis import Axis
from subjfair.tables.column import MISSING, as_label
from subjfair.tables.spelling import fold, match_spellings

_UNKNOWN = re.compile(
    r"(race |sex |gender |ethnicity )?(unknown|missing|blank|\?|n/?a|unk|undisclosed|undeclared"
    r"|null|nan|<na>|-+|no response|refused to .*"
    r"|unspecified|unreported|no answer|declined?( to .*)?|(prefers?|chose|choose) not to .*"
    r"|i do(n't| not) wish to .*|(information )?not (known|available|given|provided|disclosed"
    r"|stated|specified|reported|recorded)( .*)?)"
)


def means_unknown(label: Label) -> bool:
    """Whether a label, or one of the values that it crosses, says that nothing is known."""
    values = str(label).split(" / ")
    return any(value == MISSING or _UNKNOWN.fullmatch(fold(value)) for value in values)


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


def as_items(value: Any) -> list[Any]:
    """Read none, one or several groups."""
    if isinstance(value, Mapping):
        raise InputError(f"Groups to pool or leave out go in a list, not {value!r}.")
    return [] if value is None else [value] if np.isscalar(value) else list(value)


def crossed_name(name: Any) -> Label:
    """Spell a group that is given as one value of each column."""
    return " / ".join(map(str, name)) if isinstance(name, tuple | list) else as_label(name)


def entry_labels(groups: Axis) -> Any:
    """Return the entries' labels as an array."""
    return np.array(groups.labels, dtype=object)


def _values(groups: Axis) -> list[Any]:
    """Return each column's value in each entry."""
    levels = (np.array(column.levels, dtype=object) for column in groups.columns)
    return [each[codes] for each, codes in zip(levels, groups.codes.T, strict=True)]


def _names_of(groups: Axis) -> list[Label]:
    return [*dict.fromkeys([*groups.labels, *(v for c in groups.columns for v in c.levels)])]


def numbered(names: Any) -> IntArray:
    """Number names in the order in which they first come."""
    number = {name: at for at, name in enumerate(dict.fromkeys(names))}
    return np.array([number[name] for name in names])


def name_finder(groups: Axis, strict: bool) -> Callable[[str, list[Any]], list[Label]]:
    """Return a function that spells an argument's names as the groups do."""
    known = _names_of(groups)

    def find(argument: str, given: list[Any]) -> list[Label]:
        names = [crossed_name(name) for name in given]
        found = match_spellings(names, known)
        if strict and (unknown := [name for name in names if name not in found]):
            among = listing(groups.labels, 20)
            raise refusal(argument, f"names {listing(unknown)}, but the groups are {among}.")
        return [name for name in known if name in found.values()]

    return find


def split_off_share(
    argument: str, items: list[Any], groups: Axis
) -> tuple[list[Any], float | None]:
    """Part an argument's names from its least share of the rows, if it has one."""
    known = _names_of(groups)
    shares = [s for s in items if isinstance(s, float) and 0 < s < 1 and s not in known]
    if len(shares) > 1:
        raise refusal(argument, f"takes one least share of the rows, not {listing(shares)}.")
    return [item for item in items if item not in shares], shares[0] if shares else None


def entries_named(groups: Axis, names: list[Label]) -> Any:
    """Say which entries are named, or hold a value that is."""
    columns = [entry_labels(groups), *_values(groups)]
    return np.array([not set(names).isdisjoint(entry) for entry in zip(*columns, strict=True)])


def pooled_names(groups: Axis, pools: list[list[Label]]) -> Any:
    """Name each entry after its pool. A pool of one column's values keeps the others apart."""
    named = [member for pool in pools for member in pool]
    if twice := [member for member in dict.fromkeys(named) if named.count(member) > 1]:
        raise refusal("pool", f"names {listing(twice)} more than once.")
    names = entry_labels(groups)
    values = _values(groups)
    whole = []
    for pool in (pool for pool in pools if len(pool) > 1):
        holders = [at for at, c in enumerate(groups.columns) if set(pool) <= set(c.levels)]
        if set(pool) <= set(groups.labels):
            whole.append(pool)
        elif not holders:
            raise refusal("pool", f"must name groups or one column's values, not {listing(pool)}.")
        else:
            for at in holders:
                inside = np.array([value in pool for value in values[at]])
                values[at][inside] = pool_name(pool)
                names[inside] = [" / ".join(map(str, row)) for row in np.array(values).T[inside]]
    for pool in whole:
        names[[label in pool for label in groups.labels]] = pool_name(pool)
    return names
