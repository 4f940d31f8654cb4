"""The groups that an audit lists: those compared, those left out, and the unknown."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from subjfair.base.checks import listing, refusal
from subjfair.base.errors import InputError
from subjfair.base.types import BoolArray, FloatArray, IntArray, Label
from subjfair.base.wording import counted, level, some
from subjfair.promises.grouping import as_items, as_pools, pool_name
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


@dataclass(frozen=True, eq=False)
class Listing:
    """The `names` of the compared groups, then of those left out, then of all unknowns as one."""

    names: list[Label]
    n_compared: int
    positions: IntArray  # of each entry of the user's groups, among the names
    sizes: FloatArray  # [name]
    pools: tuple[Label, ...]
    reference: int | None
    least_share: float | None  # under which a group was left out
    too_small: tuple[int, ...] = ()  # the places of those groups among the names

    def __len__(self) -> int:
        return len(self.names)

    @property
    def compared(self) -> list[Label]:
        """The groups that the verdicts are about."""
        return self.names[: self.n_compared]

    @property
    def left_out(self) -> list[Label]:
        """The groups that are shown, and not compared."""
        return [name for name in self.names[self.n_compared :] if name != MISSING]

    @property
    def baseline(self) -> int:
        """The group that the others are set against: the reference, or else the largest."""
        largest = int(self.sizes[: self.n_compared].argmax())
        return largest if self.reference is None else self.reference

    @property
    def is_unknown(self) -> BoolArray:
        """Which names stand for no known group: the missing, and an "Unknown" that is left out."""
        marked = np.zeros(len(self), dtype=bool)
        marked[self.n_compared :] = [means_unknown(name) for name in self.names[self.n_compared :]]
        return marked

    @property
    def unknown(self) -> float:
        """The number of cases whose group is not known."""
        return float(self.sizes[self.is_unknown].sum())

    def merge(self, table: FloatArray) -> FloatArray:
        """Sum the user's groups in ``table[..., group]`` into the listed ones."""
        return np.asarray(table @ np.eye(len(self))[self.positions])

    def scope(self) -> list[str]:
        """Say whom the verdicts do not cover, for a headline."""
        said = [f"Pooled as one group: {some(self.pools)}."] if self.pools else []
        if left_out := self.left_out:
            cases = counted(self.sizes[self.n_compared :][: len(left_out)].sum())
            why = f", with each group under {level(self.least_share)}" if self.least_share else ""
            said.append(f"Left out of the comparison{why}: {some(left_out)} ({cases}).")
        return said


class Choice(NamedTuple):
    """Which groups the user asked to pool, to leave out, and to compare the others with.

    A name is a group, or a value of one of the crossed columns. A fraction that is no name is a
    least share of the rows.
    """

    pool: Any = None
    leave_out: Any = None
    reference: Any = None

    def listing(self, groups: Axis, sizes: FloatArray, *, strict: bool = True) -> Listing:
        """List the groups. Unless `strict`, a name that is not among them is passed over."""
        find = _finder(groups, strict)
        pools, least_pooled = _without_share("pool", as_items(self.pool), groups)
        names = _pooled_names(groups, [find("pool", pool) for pool in as_pools(pools)])
        names[groups.missing] = MISSING
        named, least_kept = _without_share("leave_out", as_items(self.leave_out), groups)
        out = _holding(groups, find("leave_out", named)) & ~groups.missing
        if (both := out & np.isin(_numbered(names), _numbered(names)[~out])).any():
            raise InputError(f"pool and leave_out both name {listing(_labels(groups)[both])}.")

        def under(share: float | None) -> Any:
            totals = np.bincount(_numbered(names), sizes)[_numbered(names)]
            return (totals < (share or 0) * sizes.sum() * (1 - 1e-12)) & ~out & ~groups.missing

        if (small := under(least_pooled)).any():
            names[small] = pool_name([*dict.fromkeys(names[small])])
        out |= (too_small := under(least_kept))
        compared = [*dict.fromkeys(names[~out & ~groups.missing])]
        listed = [*compared, *dict.fromkeys(names[out]), *dict.fromkeys(names[groups.missing])]
        position = {name: at for at, name in enumerate(listed)}
        positions = np.array([position[name] for name in names])
        unpooled = set(map(str, groups.labels))
        return Listing(
            names=listed,
            n_compared=len(compared),
            positions=positions,
            sizes=np.bincount(positions, sizes).astype(float),
            pools=tuple(name for name in compared if str(name) not in unpooled),
            reference=self._reference(compared, strict),
            least_share=least_kept if too_small.any() else None,
            too_small=tuple(np.unique(positions[too_small]).tolist()),
        )

    def _reference(self, compared: list[Label], strict: bool) -> int | None:
        if self.reference is None:
            return None
        name = _crossed(self.reference)
        if found := match_spellings([name], compared):
            return compared.index(found[name])
        if strict:
            among = listing(compared, 20)
            raise refusal("reference", f"names {name!r}, but the compared groups are {among}.")
        return None


def list_groups(groups: Axis, sizes: FloatArray, choice: Choice) -> Listing:
    """List the groups as the user chose, and refuse fewer than two to compare."""
    listed = choice.listing(groups, sizes)
    if listed.n_compared < 2:
        only = f"only {listing(listed.compared)}" if listed.n_compared else "none"
        others = listed.names[listed.n_compared :]
        beside = f", beside {listing(others)}" if others else ""
        raise InputError(f"An audit compares two or more groups, but there is {only}{beside}.")
    return listed


def means_unknown(label: Label) -> bool:
    """Whether a label, or one of the values that it crosses, says that nothing is known."""
    values = str(label).split(" / ")
    return any(value == MISSING or _UNKNOWN.fullmatch(fold(value)) for value in values)


def _crossed(name: Any) -> Label:
    """Spell a group that is given as one value of each column."""
    return " / ".join(map(str, name)) if isinstance(name, tuple | list) else as_label(name)


def _labels(groups: Axis) -> Any:
    return np.array(groups.labels, dtype=object)


def _values(groups: Axis) -> list[Any]:
    """Return each column's value in each entry."""
    levels = (np.array(column.levels, dtype=object) for column in groups.columns)
    return [each[codes] for each, codes in zip(levels, groups.codes.T, strict=True)]


def _names_of(groups: Axis) -> list[Label]:
    return [*dict.fromkeys([*groups.labels, *(v for c in groups.columns for v in c.levels)])]


def _numbered(names: Any) -> IntArray:
    number = {name: at for at, name in enumerate(dict.fromkeys(names))}
    return np.array([number[name] for name in names])


def _finder(groups: Axis, strict: bool) -> Callable[[str, list[Any]], list[Label]]:
    known = _names_of(groups)

    def find(argument: str, given: list[Any]) -> list[Label]:
        names = [_crossed(name) for name in given]
        found = match_spellings(names, known)
        if strict and (unknown := [name for name in names if name not in found]):
            among = listing(groups.labels, 20)
            raise refusal(argument, f"names {listing(unknown)}, but the groups are {among}.")
        return [name for name in known if name in found.values()]

    return find


def _without_share(argument: str, items: list[Any], groups: Axis) -> tuple[list[Any], float | None]:
    known = _names_of(groups)
    shares = [s for s in items if isinstance(s, float) and 0 < s < 1 and s not in known]
    if len(shares) > 1:
        raise refusal(argument, f"takes one least share of the rows, not {listing(shares)}.")
    return [item for item in items if item not in shares], shares[0] if shares else None


def _holding(groups: Axis, names: list[Label]) -> Any:
    """Say which entries are named, or hold a value that is."""
    columns = [_labels(groups), *_values(groups)]
    return np.array([not set(names).isdisjoint(entry) for entry in zip(*columns, strict=True)])


def _pooled_names(groups: Axis, pools: list[list[Label]]) -> Any:
    """Name each entry after its pool. A pool of one column's values keeps the others apart."""
    named = [member for pool in pools for member in pool]
    if twice := [member for member in dict.fromkeys(named) if named.count(member) > 1]:
        raise refusal("pool", f"names {listing(twice)} more than once.")
    names, values, whole = _labels(groups), _values(groups), []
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
