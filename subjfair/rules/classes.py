"""Whom each of a rule's promises compares, among the groups that the sensitive columns cross."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from subjfair.base.checks import listing
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.base.wording import joined
from subjfair.presenting.hiding import Sum, small_among, with_complements
from subjfair.tables.axis import rank_rows
from subjfair.tables.cases import Cases
from subjfair.tables.groups import GroupOptions, Groups
from subjfair.tables.naming import pool_name
from subjfair.tables.scope import CROSSED, Scope, shares_subtotals

_MOST_NAMED = 12


@dataclass(frozen=True)
class ComparedClass:
    """The groups that a certificate's promises compare in one class, such as race.

    Attributes
    ----------
    by, reference
        Those of the promises. `by` is a tuple of columns, and is empty if they name none.
    groups : tuple
        The compared groups, with any reference first.
    members : tuple of tuple
        The values that each of them stands for: its own, or several if it is a pool.
    left_out : tuple
        The values to whose people these promises say nothing.
    has_blanks : bool
        Whether some cases had no group recorded here, and so were not compared either.
    """

    by: tuple[Label, ...]
    reference: Label | None
    groups: tuple[Label, ...]
    members: tuple[tuple[Label, ...], ...]
    left_out: tuple[Label, ...] = ()
    has_blanks: bool = False

    @property
    def scope(self) -> Scope:
        """The same as its promises'."""
        return Scope(self.by, self.reference)

    @property
    def pooled(self) -> tuple[tuple[Label, ...], ...]:
        """The values that count as one group."""
        pairs = zip(self.groups, self.members, strict=True)
        return tuple(members for group, members in pairs if members != (group,))

    def among(self, own: Groups) -> Groups:
        """List other cases' groups of this class as it does. Any new one is left out."""
        position = {value: at for at, values in enumerate(self.members) for value in values}
        others = [name for name in own.names if name not in position]
        position |= {name: at for at, name in enumerate(others, start=len(self.groups))}
        names = [*self.groups, *others]
        positions = np.array([position[name] for name in own.names])
        return Groups(
            axis=own.axis,
            names=names,
            n_compared=len(self.groups),
            positions=positions,
            weights=np.bincount(positions, own.weights, len(names)).astype(float),
            sizes=np.bincount(positions, own.sizes, len(names)).astype(float),
            reference=None if self.reference is None else 0,
        )

    def named(self, columns: Sequence[str]) -> str:
        """List the groups as `Promise.claim` takes them, given all of the sensitive `columns`."""
        groups = self.groups if self.reference is None else self.groups[1:]
        if len(groups) > _MOST_NAMED:
            names = listing(groups, most=_MOST_NAMED)
        else:
            names = joined(listing([group]) for group in groups)
        if len(columns) < 2:
            return names
        return f"{names} ({' / '.join(map(str, self.by or columns))})"

    def exceptions(self) -> list[str]:
        """Say who counts as one group, and to whom nothing is promised."""
        said = [f"{listing(members, most=50)} count as one group." for members in self.pooled]
        others = [listing(self.left_out, most=50)] if self.left_out else []
        if self.has_blanks:
            column = " or ".join(map(str, self.by)) or "group"
            others.append(f"people whose {column} is not recorded")
        if others:
            within = f" by {joined(self.by)}" if self.by else ""
            said.append(f"Nothing is promised{within} to {', or to '.join(others)}.")
        return said


class Listing(NamedTuple):
    """The `groups` of one `scope`, and the place of each crossed group on their axis."""

    scope: Scope
    groups: Groups
    places: IntArray

    @classmethod
    def of(cls, crossed: Groups, options: GroupOptions, scope: Scope) -> Self:
        """List a scope's groups, of which the `crossed` ones are neither pooled nor left out."""
        if scope != CROSSED:
            return cls(scope, *Groups.of_class(crossed.axis, crossed.weights, options, scope))
        # A rule decides on people of unknown group too, so they are promised as much as anyone.
        groups = Groups.of(crossed.axis, crossed.weights, options, compares_unknown=True)
        return cls(scope, groups, np.arange(len(crossed)))

    @property
    def positions(self) -> IntArray:
        """Each crossed group's place among the compared ones, or just past them."""
        return np.asarray(np.minimum(self.groups.positions[self.places], self.groups.n_compared))

    @property
    def members(self) -> FloatArray:
        """Who is in each compared group, as ``members[crossed, compared]``."""
        n_compared = self.groups.n_compared
        return np.asarray(np.eye(n_compared + 1, n_compared)[self.positions])

    def regrouped(self, cases: Cases) -> Cases:
        """Return cases of the crossed groups as those of this class alone."""
        entries = self.places[cases.entries("groups")]
        return cases.labelled("groups", self.groups.axis, entries).grouped(self.groups)

    def stated(self) -> ComparedClass:
        """Return what a certificate records."""
        groups = self.groups
        is_compared = groups.positions < groups.n_compared
        is_blank = groups.axis.missing & (self.scope != CROSSED)
        left_out = np.flatnonzero(~is_compared & ~is_blank)
        return ComparedClass(
            by=self.scope.by,
            reference=self.scope.reference,
            groups=tuple(groups.compared),
            members=tuple(map(groups.members, range(groups.n_compared))),
            left_out=tuple(groups.axis.labels[at] for at in left_out),
            has_blanks=bool(is_blank.any()),
        )


def refinement(crossed: Groups, listings: Sequence[Listing]) -> Groups:
    """Merge the `crossed` groups that no listing tells apart. Any that none compares come last."""
    is_outside = np.all([each.positions == each.groups.n_compared for each in listings], axis=0)
    positions = rank_rows([is_outside.astype(int), *(each.positions for each in listings)])
    first = np.unique(positions, return_index=True)[1]
    by_class = [[_name_at(each, at) for at in each.positions[first]] for each in listings]
    names = [
        " / ".join(map(str, own)) if own[1:] else own[0] for own in zip(*by_class, strict=True)
    ]
    return Groups(
        axis=crossed.axis,
        names=names,
        n_compared=len(names) - int(is_outside.any()),
        positions=positions,
        weights=np.bincount(positions, crossed.weights).astype(float),
        sizes=np.bincount(positions, crossed.sizes).astype(float),
    )


def _name_at(own: Listing, position: int) -> Label:
    groups = own.groups
    if position < groups.n_compared:
        return groups.names[position]
    return pool_name(groups.names[groups.n_compared :])


def figure_of(name: str) -> str:
    """Return a figure's name without the words that say whom it compares."""
    return name.partition(" ")[0]


def to_hide(
    sizes: Mapping[Any, float], classes: Mapping[Scope, Sequence[Any]], under: int
) -> dict[Any, float]:
    """Return the small groups, and any whose rates would give theirs away beside other classes'."""
    small = small_among(sizes, under)
    if len(classes) < 2 or not small:
        return small
    # Every class adds up to the same people.
    sums = [Sum(None, names) for names in classes.values()]
    hidden = with_complements(small, sizes, sums, under)
    columns = {scope: scope.by for scope in classes}
    for scope, names in classes.items():
        is_finer = not scope.by or shares_subtotals(scope, columns)
        if is_finer and not small.keys().isdisjoint(names):
            hidden.update(names)
    return {group: size for group, size in sizes.items() if group in hidden}
