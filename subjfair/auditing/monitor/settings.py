"""What a monitor fixes before its first batch."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from subjfair.base.checks import check_bound_credibility, check_choice, listing, refusal
from subjfair.base.errors import Argument, InputError, spell
from subjfair.base.types import Label
from subjfair.evidence.proxy_options import PROXY_ASSUMPTIONS
from subjfair.promises.promise import Parity, read_promises
from subjfair.tables.assumptions import OUTCOMES, Assumptions
from subjfair.tables.column import as_label
from subjfair.tables.combinations import refuse_options
from subjfair.tables.cuts import plan_cuts
from subjfair.tables.groups import GroupOptions
from subjfair.tables.naming import as_items, as_pools
from subjfair.tables.scope import Scope, read_classes
from subjfair.tables.spelling import fold, match_spellings

_IN_ADVANCE = "a monitor's terms must be fixed before it sees the cases"
_BRACKET = Argument("proxy_assumption", "{}='bracket'", "{} bracket")


@dataclass(frozen=True)
class MonitorSettings:
    """The arguments of `Monitor`, as plain values."""

    promises: list[Parity]
    credibility: float
    positive: Label | None
    selected: list[Label]
    cutoff: float | None
    randomized: bool
    cut_at: dict[Any, list[float]]
    leave_out: list[Any]
    pool: list[list[Any]]
    reference: dict[Any, Label | None]  # by column. The promises already hold it.
    assume: list[str]
    proxy_assumption: str | None = None

    def __post_init__(self) -> None:
        if self.proxy_assumption is not None:
            check_choice("proxy_assumption", self.proxy_assumption, PROXY_ASSUMPTIONS)
            self._check_bracket()
        for scope in self.scopes:
            if scope.reference is None:
                continue
            values = [scope.reference, *str(scope.reference).split(" / ")]
            if match_spellings(values, self.named_groups):
                fault = f"names {scope.reference!r}, which is pooled or left out."
                raise refusal("reference", fault)

    @classmethod
    def of(cls, **given: Any) -> "MonitorSettings":
        """Check a user's arguments."""
        reference = _read_reference(given["reference"])
        stated = read_promises(given["promises"], reference or None)
        promises = [promise for promise in stated if isinstance(promise, Parity)]
        if len(promises) < len(stated):
            raise refusal("promises", "of a Monitor must be Gap or Ratio. It cannot watch a Share.")
        if not isinstance(cutoff := given["cutoff"], Real | None):
            raise refusal("cutoff", f"must be a number, not {cutoff!r}: {_IN_ADVANCE}.")
        cutoff = None if cutoff is None else float(cutoff)
        cutoffs = {} if cutoff is None else {"decisions": cutoff}
        points = plan_cuts(["sensitive_features"], given["cut_at"], cutoffs)["sensitive_features"]
        for name in ("leave_out", "pool"):
            if any(isinstance(item, float) and 0 < item < 1 for item in as_items(given[name])):
                raise refusal(name, f"must name groups, not a share of the rows: {_IN_ADVANCE}.")
        if not (given["positive"] is None or np.isscalar(given["positive"])):
            raise refusal("positive", f"must be one label, not {given['positive']!r}.")
        return cls(
            promises,
            check_bound_credibility(given["credibility"]),
            None if given["positive"] is None else as_label(given["positive"]),
            _plain(as_items(given["selected"])),
            cutoff,
            bool(given["randomized"]),
            {column: each.tolist() for column, each in points.items()},
            _plain(as_items(given["leave_out"])),
            _plain(as_pools(given["pool"])),
            reference,
            [*Assumptions.given(given["assume"]).overruled],
            given.get("proxy_assumption"),
        )

    @property
    def by_proxy(self) -> bool:
        """Whether the groups come as probabilities."""
        return self.proxy_assumption is not None

    @property
    def classes(self) -> list[Label]:
        """The columns that the promises name, once each."""
        return [*dict.fromkeys(column for scope in self.scopes for column in scope.by)]

    @property
    def scopes(self) -> list[Scope]:
        """Whom the promises compare, once each."""
        return [*dict.fromkeys(promise.scope for promise in self.promises)]

    @property
    def as_pairs(self) -> dict[str, list[Any]]:
        """The settings that are by column, as JSON can hold them."""
        return {"cut_at": [*self.cut_at.items()], "reference": [*self.reference.items()]}

    @property
    def group_options(self) -> GroupOptions:
        """The groups to pool and to leave out."""
        return GroupOptions(self.pool, self.leave_out)

    @property
    def alpha(self) -> float:
        """Each promise's part of alpha, so that a list of them holds jointly."""
        return (1 - self.credibility) / len(self.promises)

    @property
    def needs_outcomes(self) -> bool:
        """Whether some promise is about outcomes."""
        return any(map(needs_outcomes, self.promises))

    @property
    def named_groups(self) -> list[Label]:
        """The groups that are pooled or left out."""
        return [*self.leave_out, *(name for pool in self.pool for name in pool)]

    def check_groups(self, group_probabilities: Any) -> None:
        """Refuse a batch by proxy in a monitor of known groups, and the reverse."""
        if self.by_proxy and group_probabilities is None:
            fault = "is needed in every batch, since this monitor was started with groups by proxy."
            raise refusal("group_probabilities", f"{fault} For known groups, start a new monitor.")
        if not self.by_proxy and group_probabilities is not None:
            raise InputError(
                "This monitor is of known groups, so it takes no ",
                Argument("group_probabilities"),
                ". For groups by proxy, start a monitor with ",
                _BRACKET,
                ".",
            )

    def refuse_changes(self, given: dict[str, Any]) -> None:
        """Refuse any of the `given` settings that differs from the monitor's."""
        other = self.of(**vars(self) | given) if given else self
        for name in given:
            own = getattr(self, name)
            new = getattr(other, name)
            if _spelled(own) != _spelled(new):
                before = "without it" if own == [] else f"with {own!r}"
                fault = f"is {new!r}, but this monitor was started {before}."
                what = "The list of promises" if name == "promises" else name
                start = Argument(name, "by sf.Monitor(..., {}=...)", "in another file")
                remedy = spell("To change it, start a new monitor ", start, ".")
                raise refusal(what, f"{fault} {remedy}")

    def _check_bracket(self) -> None:
        """Refuse what a monitor cannot judge by proxy."""
        refuse_options("Monitor", {}, cut_at=self.cut_at or None, group_probabilities=True)
        if self.proxy_assumption != "bracket":
            fault = "Monitor has no valid method for a proxy, but with "
            raise InputError(fault, _BRACKET, ". An audit takes the others.", code="no_method")
        for promise in filter(needs_outcomes, self.promises):
            fault = f"Monitor has no valid method for the {promise.spelled} with "
            raise InputError(fault, _BRACKET, ". Watch selection rates.", code="no_method")
        if len(self.classes) > 1:
            raise InputError(
                f"A proxy is of one class, but the promises name {listing(self.classes)}. Give "
                "each class a monitor of its own.",
                code="no_method",
            )


def needs_outcomes(promise: Parity) -> bool:
    """Whether a promise is about outcomes."""
    return OUTCOMES in promise.topics


def _read_reference(reference: Any) -> dict[Any, Label | None]:
    if not isinstance(reference, Mapping | None):
        fault = f"of a monitor must give each column with its group, not {reference!r} alone."
        raise refusal("reference", fault)
    classes = read_classes(reference or None)
    return {scope.by[0] if len(scope.by) == 1 else scope.by: scope.reference for scope in classes}


def _plain(value: Any) -> Any:
    return [*map(_plain, value)] if isinstance(value, list | tuple | set) else as_label(value)


def _spelled(value: Any) -> Any:
    """Ignore the order of a list, and whether a label was typed as text."""
    if isinstance(value, dict):
        return {fold(str(column)): str(each) for column, each in value.items()}
    return sorted(str(_spelled(each)) for each in value) if isinstance(value, list) else str(value)
