"""The terms of a certificate: what is promised, to whom, and how surely."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from subjfair.base.checks import check_bound_credibility, check_choice, check_share
from subjfair.base.errors import Argument, InputError
from subjfair.base.limits import MAX_COMPARED_GROUPS
from subjfair.base.types import FloatArray, Label
from subjfair.evidence.posterior import compared_actions
from subjfair.measures.thresholds import Scoring
from subjfair.promises.criteria import CERTIFIABLE
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Gap, Promise, Ratio, Share, by_scope, read_promises
from subjfair.rules.classes import Listing, refinement
from subjfair.rules.selecting import (
    at_each_level,
    refuse_ratio_of_harms,
    refuse_unless_plain,
    refuse_unless_right,
)
from subjfair.rules.utility import Utility
from subjfair.tables.column import as_label
from subjfair.tables.groups import GroupOptions, Groups
from subjfair.tables.naming import as_items
from subjfair.tables.scope import CROSSED, Scope


@dataclass(frozen=True, eq=False)
class Terms:
    """Promises between some groups, and the utility to be earned within them.

    Each promise compares the groups of one of the `classes`. Cases are counted by `groups`, the
    fewest that every class's can be summed from, and a rule that reads the group tells those apart.
    """

    promises: tuple[Promise, ...]
    credibility: float
    groups: Groups
    classes: Mapping[Scope, Listing]
    labels: Labels
    utility: FloatArray | None  # [outcome, action], unless it is a function
    by_gains: bool = False  # Whether rules go by each action's expected gain, and not by the table.
    gamma: float | None = None  # if missing outcomes are extrapolated
    proxy_assumption: str | None = None

    @property
    def n_outcomes(self) -> int:
        """How many outcomes cases are counted by. A number with no bands is one."""
        return len(self.labels.outcomes) or 1

    @property
    def scoring(self) -> Scoring:
        """How a point's scores give each action's utility."""
        return Scoring(len(self.labels.actions), None if self.by_gains else self.utility)

    def conditions(self, promise: Promise) -> FloatArray:
        """Return the outcomes behind each compared rate, as ``conditions[condition, outcome]``."""
        return promise.rates(self.labels).conditions

    def members(self, promise: Promise) -> FloatArray:
        """Return who is behind each compared rate, as ``members[group, compared]``."""
        if isinstance(promise, Share):
            return np.ones((len(self.groups), 1))
        return self.class_members[promise.scope]

    @cached_property
    def class_members(self) -> dict[Scope, FloatArray]:
        """The same for each class, with any reference as its first compared group."""
        first = np.unique(self.groups.positions, return_index=True)[1]
        return {scope: own.members[first] for scope, own in self.classes.items()}

    @property
    def is_by_class(self) -> bool:
        """Whether some promise says whom it compares."""
        return [*self.classes] != [CROSSED]

    @property
    def events(self) -> FloatArray:
        """``[event, action]``: each action, any levels, and being selected if several select."""
        each = np.eye(len(self.labels.actions))
        events = [each, self.labels.by_level]
        if self.labels.also_selected:
            events.append(each[list(self.labels.selecting)].sum(axis=0))
        return np.vstack(events)

    @cached_property
    def right(self) -> tuple[int, ...] | None:
        """Each outcome's right action, if a promise is about how often the rule is right.

        That is then the last event. It depends on the outcome as well as on the policy, so each
        point stands once for each outcome, as in `Points.by_outcome`.
        """
        is_promised = any(promise.compared.event == "right" for promise in self.promises)
        return self.labels.right if is_promised else None

    @property
    def n_events(self) -> int:
        """How many events `by_event` gives."""
        return len(self.events) + (self.right is not None)

    def by_event(self, policy: FloatArray) -> FloatArray:
        """Turn ``policy[action, point]`` into ``policy[event, point]``."""
        events = self.events @ policy if len(self.events) > len(policy) else policy
        if self.right is None:
            return events
        return np.vstack([np.tile(events, len(self.right)), policy[[*self.right]].ravel()])

    def by_action(self, slope: FloatArray) -> FloatArray:
        """Turn a gradient in the policy of `by_event` into one in ``policy[action, point]``."""
        if self.right is None:
            return np.asarray(self.events.T @ slope)
        slope = slope.reshape(len(slope), len(self.right), -1)  # [event, outcome, point]
        by_action = self.events.T @ slope[:-1].sum(axis=1)
        by_action[[*self.right]] += slope[-1]
        return np.asarray(by_action)

    def actions(self, promise: Promise) -> slice:
        """Return the `events` whose rates a promise limits."""
        n_actions = len(self.labels.actions)
        if promise.compared.event == "right":
            return slice(self.n_events - 1, self.n_events)
        if self.is_by_level(promise):
            return slice(n_actions, n_actions + len(self.labels.levels))
        if isinstance(promise, Gap) or self.labels.selected is None:
            return slice(compared_actions(n_actions).start, n_actions)
        event = len(self.events) - 1 if self.labels.also_selected else self.labels.selected
        return slice(event, event + 1)

    def is_by_level(self, promise: Promise) -> bool:
        """Whether a promise is to hold at each level."""
        return bool(self.labels.levels) and promise.has_levels

    def by_condition(self, table: FloatArray, promise: Promise) -> FloatArray:
        """Turn ``table[..., outcome, group]`` into ``table[..., condition, compared]``."""
        both = np.kron(self.conditions(promise).T, groups := self.members(promise))
        flat = table.reshape(*table.shape[:-2], -1)
        return np.asarray(flat @ both).reshape(*table.shape[:-2], -1, groups.shape[1])

    @property
    def lone_gap(self) -> Gap | None:
        """The promise, if there is only one and it is a gap."""
        first, *others = self.promises
        return first if isinstance(first, Gap) and not others else None

    @property
    def counts_selected(self) -> bool:
        """Whether some promise is a ratio or a budget, and so is about who is selected."""
        return not all(isinstance(promise, Gap) for promise in self.promises)

    @property
    def has_budget(self) -> bool:
        """Whether some promise limits the share of everyone who is selected."""
        return any(isinstance(promise, Share) for promise in self.promises)

    @property
    def topics(self) -> set[str]:
        """The kinds of figure that are promised, which say what assumptions they rest on."""
        return set().union(*(promise.topics for promise in self.promises))

    @property
    def needs_outcomes(self) -> bool:
        """Whether some promise depends on people's outcomes."""
        return any(promise.rates(self.labels).uses_outcomes for promise in self.promises)

    @property
    def advantage(self) -> FloatArray | None:
        """What selecting gains over the other action at each outcome, where there is one other."""
        if len(self.labels.actions) != 2 or self.utility is None:
            return None
        at = 1 if self.labels.selected is None else self.labels.selected
        return np.asarray(self.utility[:, at] - self.utility[:, 1 - at])

    @property
    def has_one_score(self) -> bool:
        """Whether there are two outcomes and two actions, so that one number ranks people."""
        return self.utility is not None and self.utility.shape == (2, 2)


def read_terms(
    payoffs: Utility,
    groups: Groups,
    promises: Any,
    credibility: float,
    *,
    positive: Any = None,
    selected: Any = None,
    pool: Any = None,
    leave_out: Any = None,
    monotone: bool = False,
    cutoffs: bool = False,
    gamma: float | None = None,
    proxy_assumption: str | None = None,
    scores: Label | None = None,
) -> Terms:
    """Check a user's arguments against the labels of their data, whose `groups` are unpooled.

    A `monotone` rule, or one of `cutoffs`, takes more than two actions to be in order. `scores`
    names the column whose high values select, if there is one.
    """
    listed = read_promises(promises)
    labels = payoffs.selecting(positive, selected)
    credibility = check_bound_credibility(credibility)
    has_ratio = any(isinstance(promise, Ratio) for promise in listed)
    # A function gives its actions in order, so a ratio that names none can hold at every level.
    is_ordered = monotone or cutoffs or (payoffs.function and selected is None and has_ratio)
    has_levels = bool(is_ordered) and len(labels.actions) > 2
    is_order_known = payoffs.function or labels.positive is not None
    for promise in listed:  # A missing label is asked for before any work is done.
        check_choice("criterion", promise.criterion, CERTIFIABLE)
        if promise.compared.given != "any" or promise.compared.event == "right":
            payoffs.require_outcomes(f"The {promise.spelled}")
        is_at_each = has_levels and is_order_known and isinstance(promise, Ratio)
        if selected is None and not isinstance(promise, Gap) and not is_at_each:
            refuse_unless_plain(payoffs, labels, f"A promise on the {promise.spelled}")
    refuse_ratio_of_harms(payoffs, labels, listed, scores)
    if has_levels:
        labels = at_each_level(
            payoffs, labels if selected is not None else replace(labels, selected=None)
        )
    for promise in listed:
        if promise.rates(labels).right is not None:
            refuse_unless_right(payoffs, labels)
    groups, classes = _read_classes(groups, listed, GroupOptions(pool, leave_out))
    by_gains = payoffs.table is None or has_levels or (monotone and payoffs.table.shape != (2, 2))
    return Terms(
        promises=tuple(listed),
        credibility=credibility,
        groups=groups,
        classes=classes,
        labels=labels,
        utility=payoffs.table,
        by_gains=bool(by_gains),
        gamma=gamma,
        proxy_assumption=proxy_assumption,
    )


def _read_classes(
    crossed: Groups, promises: list[Promise], options: GroupOptions
) -> tuple[Groups, dict[Scope, Listing]]:
    """Return the `groups` and the `classes` of some terms."""
    classes = {scope: Listing.of(crossed, options, scope) for scope in by_scope(promises)}
    for own in classes.values():
        own.groups.checked(MAX_COMPARED_GROUPS)
    if every_pair := classes.get(CROSSED):
        classes[CROSSED] = every_pair._replace(groups=every_pair.groups.for_rule())
    if [*classes] == [CROSSED]:
        return classes[CROSSED].groups, classes
    return refinement(crossed, [*classes.values()]), classes


def promised(promises: Any, criterion: str, tolerance: float) -> Any:
    """Return the `promises`, or without them the gap that a criterion and a tolerance state."""
    if promises is None:
        criterion = check_choice("criterion", criterion, CERTIFIABLE)
        return Gap(criterion, check_share("tolerance", tolerance))
    if (criterion, tolerance) != (Gap.criterion, Gap.at_most):
        other = Argument("tolerance" if criterion == Gap.criterion else "criterion")
        raise InputError("Give ", Argument("promises"), " or ", other, ", not both.")
    return promises


def settings_of(terms: Terms, positive: Any, selected: Any, **flags: Any) -> dict[str, Any]:
    """Return the arguments that a rule records. Its certificate has any other promises."""
    gap = terms.lone_gap
    settings = {"criterion": gap.criterion, "tolerance": gap.at_most} if gap else {}
    return {
        **settings,
        "credibility": terms.credibility,
        **label_settings(positive, selected),
        **{name: value for name, value in flags.items() if value},
    }


def label_settings(positive: Any, selected: Any) -> dict[str, Any]:
    """Return whichever of the two arguments were given, as plain values."""
    settings: dict[str, Any] = {} if positive is None else {"positive": as_label(positive)}
    if selecting := [as_label(action) for action in as_items(selected)]:
        settings["selected"] = selecting if selecting[1:] else selecting[0]
    return settings
