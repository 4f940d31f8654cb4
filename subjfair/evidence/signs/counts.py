"""Signs, in a table of counts, that decisions, outcomes or groups are not all that they seem.

Each function takes ``table[action, outcome, group]``, in which a last outcome beyond the labels'
may hold the cases that have none, and each group's design effect. It returns assumptions.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from subjfair.base.errors import Argument
from subjfair.base.types import BoolArray, FloatArray
from subjfair.base.wording import ENOUGH_CASES, joined, share, words
from subjfair.measures.choice import FEW_PEOPLE
from subjfair.promises.bounds import Bound
from subjfair.promises.intervals import Interval, least_difference, least_distance, most_distance
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Gap, Parity, Promise
from subjfair.promises.rates import FEW_EVENTS
from subjfair.tables.assumptions import OUTCOMES, Assumption, allowed_for, refuted

BY_CHANCE = 0.001  # how often honest rows may show a sign
# Good decisions can leave one outcome rare in a single group, or among the selected. So there only
# its total absence is a sign, and only among this many.
_MANY_CASES = 500
_MANY_REFUSED = 200  # A good score can be right about fewer than this by chance.
_OVERRIDDEN = 0.01  # of the refused may have been approved after all, and so have a true outcome
_KEEP_THE_REFUSED = (
    "Keep every row, leave unknown outcomes blank, and give ",
    Argument("missing_outcomes"),
    ", or compare the decisions without outcomes.",
)


class Split(NamedTuple):
    """The hits and misses of some rates, as ``[condition, event, ...]``."""

    hits: FloatArray
    misses: FloatArray

    @property
    def cases(self) -> FloatArray:
        """Hits and misses together."""
        return self.hits + self.misses


def decision_signs(
    table: FloatArray,
    labels: Labels,
    design_effect: FloatArray | float = 1.0,
    *,
    may_clear: bool = True,
) -> list[Assumption]:
    """Look for rows from which the refused were dropped, or whose outcomes were filled in.

    Unless the outcomes `may_clear` a promise, it takes more of them to count as filled in.
    """
    found = [_refused_included(table.sum(axis=(1, 2)), labels)]
    if labels.outcomes:
        known = table[:, : len(labels.outcomes)]
        fewest = ENOUGH_CASES if may_clear else _MANY_REFUSED
        found.append(_outcomes_observed(known / design_effect, labels, fewest))
    return found


def _refused_included(by_action: FloatArray, labels: Labels) -> Assumption:
    favoured = by_action.argmax() if labels.selected is None else labels.selected
    others = 1 - by_action[favoured] / by_action.sum()
    if np.count_nonzero(by_action) == 1:
        sign = "Every decision is the same"
    elif others <= FEW_PEOPLE:
        sign = f"Only {share(others)} got a decision other than {labels.actions[favoured]!r}"
    else:
        return Assumption("refused_included")
    why = "and any decisions look fair once the refused are dropped, so there is no verdict."
    remedy = _KEEP_THE_REFUSED if labels.outcomes else ["Keep the rows of the refused."]
    return refuted("refused_included", f"{sign}, {why}", *remedy)


def _outcomes_observed(draws: FloatArray, labels: Labels, fewest: int) -> Assumption:
    whom = _with_one_outcome(draws, labels, fewest)
    if whom is None:
        return Assumption("outcomes_observed")
    sign = (
        f"{whom} has the same outcome, as if unknown outcomes were filled in or a model were "
        "judged on its training rows, so nothing that needs outcomes has a verdict."
    )
    return refuted("outcomes_observed", sign, *_KEEP_THE_REFUSED, topics=[OUTCOMES])


def _with_one_outcome(draws: FloatArray, labels: Labels, fewest: int) -> str | None:
    """Name the people, if any, whose outcomes are too alike to have been observed."""
    everyone = draws.sum(axis=2)
    if labels.selected is not None:
        refused = np.delete(everyone, labels.selected, axis=0).sum(axis=0)
        if _too_alike(refused, everyone[labels.selected], _OVERRIDDEN, fewest):
            nearly = np.count_nonzero(refused) > 1
            return f"{'Nearly everyone' if nearly else 'Everyone'} who was not selected"
        # Where the decision 1 denies, it is the selected who have no outcome.
        chosen = everyone[labels.selected]
        none_positive = labels.positive is not None and not chosen[labels.positive]
        if none_positive and _too_alike(chosen, refused, 0, fewest):
            return f"Everyone with the decision {labels.actions[labels.selected]!r}"
    for action, name in enumerate(labels.actions):
        others = np.delete(draws, action, axis=0).sum(axis=0)
        if _too_alike(everyone[action], others.sum(axis=1), 0, _MANY_CASES):
            return f"Everyone with the decision {name!r}"
        by_group = zip(draws[action].T, others.T, strict=True)
        if action != labels.selected and any(_too_alike(*g, 0, _MANY_CASES) for g in by_group):
            return f"In one group, everyone with the decision {name!r}"
    return None


def _too_alike(own: FloatArray, others: FloatArray, exceptions: float, fewest: int) -> bool:
    """Whether all but a share of `exceptions` have one outcome, and the others surely do not."""
    usual = own.argmax()
    unusual = np.delete(own, usual).sum()
    unusual_elsewhere = np.delete(others, usual).sum()
    # A rare outcome, such as fraud, is rare here too. But then a fair part of it is found here.
    if own.sum() < fewest or unusual > exceptions * min(own.sum(), unusual + unusual_elsewhere):
        return False
    here = Interval.exact(unusual, own[usual], BY_CHANCE)
    elsewhere = Interval.exact(unusual_elsewhere, others[usual], BY_CHANCE)
    return bool(least_difference(elsewhere, here) > 0)


def unknown_group_signs(
    table: FloatArray,
    labels: Labels,
    design_effect: FloatArray,
    *,
    n_compared: int,
    unknown: BoolArray,
    promises: Iterable[Promise],
    credibility: float,
    survives: Callable[[Parity], bool | None] | None = None,
) -> list[Assumption]:
    """Look for people of unknown group whose rates are no mix of the known groups' rates.

    A verdict must then hold wherever they are placed. The compared groups come first, and
    `unknown` marks the groups that stand for no known one. A caller whose bounds are not those of
    these counts says whether a verdict `survives`, or returns None to leave that to the counts.
    """
    if not (table[..., unknown].any() and table[..., ~unknown].any()):
        return []
    placed_effect = np.maximum(design_effect[:n_compared], design_effect[unknown].max())
    lack_outcomes = table[:, len(labels.outcomes) or 1 :, unknown].any()

    def are_unusual(promise: Parity) -> bool:
        rates = _split_known(table, promise, labels)
        return unknown_are_unusual(rates, design_effect, n_compared=n_compared, unknown=unknown)

    # Where their outcomes are missing, only their decisions can show it.
    in_decisions = lack_outcomes and are_unusual(Gap("demographic_parity"))
    kept: list[str] = []
    lost: list[str] = []
    for promise in promises:
        if not isinstance(promise, Parity) or not (in_decisions or are_unusual(promise)):
            continue
        holds = survives(promise) if survives else None
        if holds is None:
            counts = np.array(_split_known(table, promise, labels))
            compared = Split(*counts[..., :n_compared] / placed_effect)
            unplaced = Split(*counts[..., unknown].sum(axis=-1, keepdims=True) / placed_effect)
            bound = placed_bound(promise, compared, unplaced, credibility)
            holds = bound.verdict(promise.allowed) != "undecided"
        (kept if holds else lost).append(promise.name)
    code = "groups_missing_at_random"
    size = share(table[..., unknown].sum() / table.sum())
    sign = f"The group is unknown for {size} of the cases, who fare unlike any mix of the groups."
    if lost:
        sign += f" Who they are could change {joined(map(words, lost))}, so there is no verdict."
        return [refuted(code, sign, "Find their groups.", topics=lost)]
    if kept:
        return [allowed_for(code, sign, "The verdicts hold wherever they belong.")]
    return [Assumption(code)]


def _split_known(table: FloatArray, promise: Parity, labels: Labels) -> Split:
    """Count rates among the cases that have an outcome, or among all if they need none."""
    rates = promise.rates(labels)
    n_outcomes = len(labels.outcomes) or 1
    known = table[:, :n_outcomes].copy()
    if not rates.uses_outcomes:
        known[:, 0] += table[:, n_outcomes:].sum(axis=1)
    return Split(*rates.split(known))


def unknown_are_unusual(
    rates: Split, design_effect: FloatArray, *, n_compared: int, unknown: BoolArray
) -> bool:
    """Whether the `unknown` groups, on the last axis, have rates that are no mix of the others'."""
    counts = np.array(rates)
    own, known = (
        Split(*counts[..., whom].sum(axis=-1, keepdims=True) / design_effect[whom].max())
        for whom in (unknown, ~unknown)
    )
    parts = Split(*counts[..., :n_compared] / design_effect[:n_compared])
    return is_no_mix(own, known, parts, ENOUGH_CASES)


def is_no_mix(own: Split, whole: Split, parts: Split, fewest: FloatArray | float) -> bool:
    """Whether some rate is surely below, or above, that of the `whole` and of all of its `parts`.

    The parts lie along the last axis. Those with under `fewest` cases would excuse any rate, and
    are passed over. All counts are in independent draws.
    """
    alpha = BY_CHANCE / (2 * own.hits.size)
    large = parts.cases >= fewest
    hits = np.concatenate([whole.hits, parts.hits * large], axis=-1)
    misses = np.concatenate([whole.misses, parts.misses * large], axis=-1)
    mine = Interval.exact(*own, alpha)
    theirs = Interval.exact(hits, misses, alpha)
    below = np.fmin.reduce(least_difference(theirs, mine), axis=-1) > 0
    above = np.fmin.reduce(least_difference(mine, theirs), axis=-1) > 0
    return bool((below | above).any())


def placed_bound(promise: Parity, known: Split, unplaced: Split, credibility: float) -> Bound:
    """Return a bound that holds whichever of the `known` groups the `unplaced` cases are in."""
    n_conditions, n_events, n_groups = known.hits.shape
    if n_events > FEW_EVENTS or n_groups < 2:
        return Bound(np.nan, np.nan, np.nan)
    pairs = promise.pairs(n_groups)

    def limits(alpha: float) -> tuple[Interval, Interval]:
        """Return each group with all of the unplaced hits, and with all of the misses."""
        raised = Interval.exact(known.hits + unplaced.hits, known.misses, alpha)
        lowered = Interval.exact(known.hits, known.misses + unplaced.misses, alpha)
        return raised.pairs()[0], lowered.pairs()[1]

    raised, lowered = limits(1 - credibility)
    most = np.nan_to_num(most_distance(promise, raised, lowered)[..., pairs], nan=1).max()
    # Any pair could prove a gap by chance, so they share alpha.
    raised, lowered = limits((1 - credibility) / (n_conditions * n_events * pairs.sum()))
    least = np.nan_to_num(least_distance(promise, lowered, raised)[..., pairs]).max()
    return promise.bound(np.nan, max(least, 0), float(np.clip(most, 0, 1)))
