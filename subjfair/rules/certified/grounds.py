"""What a promise rests on, and the refusal of cases that cannot support it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray
from subjfair.base.wording import count, joined
from subjfair.evidence.outcomes import FEWEST_OUTCOMES
from subjfair.evidence.signs.filled_in import filled_in_signs
from subjfair.evidence.signs.past_decisions import EXTRAPOLATE, one_outcome
from subjfair.rules.certified.blanks import blank_group_signs
from subjfair.rules.certified.extrapolation import scores_foretell
from subjfair.rules.certified.proxies import group_shares
from subjfair.rules.certified.scored import (
    KNOWN_IN_A_BAND,
    claimed_probability,
    score_bands,
)
from subjfair.rules.certified.signs import (
    balanced_outcomes,
    by_band,
    missing_at_one_end,
)
from subjfair.rules.certified.terms import Terms
from subjfair.tables.assumptions import Assumption, Assumptions
from subjfair.tables.cases import Cases
from subjfair.tables.scope import Scope

_SMALL_PART = 0.05  # of the people, whose outcomes hardly move the utility
_AT_RANDOM = (
    "Among people of one group with similar scores, those whose outcomes are missing are like "
    "those whose outcomes are known."
)
_EXTRAPOLATED = (
    "Some outcomes are missing, so the utility is extrapolated by a logistic regression on the "
    "score, or on its log odds if it is a probability. Its range takes the odds of the missing "
    "outcomes, among those with each decision, to be within a factor Γ = {gamma:g} of that."
)
_FOR_GAMMA = (
    "That holds only if, in each group and under each decision, the odds of the missing outcomes "
    "are within a factor Γ = {gamma:g} of what the score predicts."
)
_TOO_FEW_TO_EXTRAPOLATE = (
    f"The promise assumes nothing of a group that has under {FEWEST_OUTCOMES} of either outcome."
)
_BY_PROXY = (
    "The groups are known by proxy, so no group's own rate is given, and their sizes are what "
    "the probabilities expect. The rule reads neither the group nor the proxy."
)
_BELIEVED = "No outcomes were given, so the utility takes the scores at their word."
_RANKED = "No outcomes were given, so the utility only counts how high the selected people rank."


class Grounds(NamedTuple):
    """What a promise rests on. Make it with `of`, before any rule is sought."""

    basis: str
    cases: FloatArray  # [outcome, group]
    assumptions: Assumptions
    caveats: Sequence[str] = ()  # further conditions, with which the promise ends
    notes: Sequence[str] = ()  # further sentences for the certificate's assumptions
    randomized: bool = True
    has_outcomes: bool = True
    #: The people in each class's groups, if the cases are weighted or clustered.
    people: Mapping[Scope, FloatArray] | None = None
    strata: tuple[str, ...] = ()
    by_proxy: bool = False  # Whether nobody's, or only a few people's, group is known.

    @classmethod
    def of(
        cls, terms: Terms, basis: str, cases: FloatArray, assumptions: Assumptions, **more: Any
    ) -> "Grounds":
        """Return the grounds, unless the rows refute something that the promises assume."""
        assumptions.require(terms.topics)
        return cls(basis, cases, assumptions, **more)


def grounds_of(
    cases: Cases,
    terms: Terms,
    basis: str,
    *,
    aware: bool = False,
    scored_by_group: bool = False,
    **more: Any,
) -> Grounds:
    """Say what a promise on scored cases rests on, and refuse one that they cannot support."""
    known = cases.outcome >= 0
    shape = terms.n_outcomes, len(terms.groups)
    kind = np.where(known, cases.outcome, 0) * shape[1] + cases.group
    counted = known | (not terms.needs_outcomes)
    sizes = np.bincount(kind, cases.weight * counted, np.prod(shape)).reshape(shape).astype(float)
    blanks = blank_group_signs(cases, terms, aware=aware, scored_by_group=scored_by_group)
    assumptions = cases.assumptions.plus([*_outcome_signs(cases, terms), *blanks])
    grounds = Grounds.of(terms, basis, sizes, assumptions, strata=cases.strata_names, **more)
    if "proxy" in cases.values:
        grounds = _by_proxy(grounds, cases, terms)
    elif cases.cluster is not None:
        grounds = grounds._replace(people=_people(cases, terms))
    if aware and terms.is_by_class:
        grounds = grounds._replace(notes=[*grounds.notes, _what_is_read(terms)])
    if known.all():
        return grounds
    if terms.gamma is not None:
        return _extrapolated(grounds, terms)

    lack = "No outcome is known"
    note = _RANKED if cases.get("probabilities") is None else _BELIEVED
    if known.any() and terms.right is not None:
        fault = " cannot stand in for the outcomes in a promise about accuracy."
        raise InputError(Argument("missing_outcomes"), fault, code="no_method")
    if known.any():
        lack, affected = _too_few_known(cases)
        if not lack:
            return grounds._replace(notes=[*grounds.notes, _AT_RANDOM])
        if affected > _SMALL_PART:  # The rule would be chosen by a guess at its utility.
            raise InputError(f"{lack}. ", *EXTRAPOLATE, code="outcomes_missing_at_random")
        note = f"{lack}, though the promise needs none."
    if terms.needs_outcomes:
        ratio = Argument("promises", "sf.Ratio()", "--min-ratio 0.8")
        raise InputError(f"{lack}, so only selection rates can be promised, as by ", ratio, ".")
    return grounds._replace(notes=[*grounds.notes, note], has_outcomes=False)


def _by_proxy(grounds: Grounds, cases: Cases, terms: Terms) -> Grounds:
    """Count the people whom the probabilities expect in each group."""
    by_outcome = np.eye(terms.n_outcomes)[cases.outcome.clip(0)].T * cases.draws()
    expected = by_outcome @ group_shares(cases)
    return grounds._replace(cases=expected, by_proxy=True, notes=[*grounds.notes, _BY_PROXY])


def _extrapolated(grounds: Grounds, terms: Terms) -> Grounds:
    """Say what rests on Γ: the range of the utility, and any promise about outcomes."""
    notes = [*grounds.notes, _EXTRAPOLATED.format(gamma=terms.gamma)]
    caveats = [*grounds.caveats]
    if terms.needs_outcomes:
        caveats.append(_FOR_GAMMA.format(gamma=terms.gamma))
        notes.append(_TOO_FEW_TO_EXTRAPOLATE)
    return grounds._replace(notes=notes, caveats=caveats, has_outcomes=False)


def _people(cases: Cases, terms: Terms) -> dict[Scope, FloatArray]:
    classes = {scope: own.regrouped(cases) for scope, own in terms.classes.items()}
    return {scope: own.count_people(own.group, len(own.groups)) for scope, own in classes.items()}


def _what_is_read(terms: Terms) -> str:
    """Say which groups a rule that reads them tells apart, where its promises are by class."""
    columns = [name for own in terms.classes.values() for name in own.groups.columns]
    classes = joined(dict.fromkeys(columns)) if columns else "the groups"
    each = "combination of the compared groups" if len(terms.classes) > 1 else "compared group"
    return (
        f"The rule reads {classes}, and has a cut-off or a scale for each {each}. In a class, "
        "those who are left out or not recorded count as one further group for that."
    )


def filled_in(cases: Cases) -> Iterator[Assumption]:
    """Look for a step along the score, where known outcomes seem to have been filled in."""
    known = cases.outcome >= 0
    outcome = cases.outcome[known]
    draws = cases.draws(known)[known]
    # Leaving a person out lowers their own outcome's score, which parts equal people at a step.
    score = cases.values.get("final_score", cases["score"])[known]
    outcomes = np.unique(outcome)
    binary = len(outcomes) == 2
    if len(cases.labels("outcomes")) == 1:  # It is a number, with no bands.
        return
    for suspect in outcomes[1:] if binary else outcomes:
        signs = filled_in_signs(score, outcome == suspect, draws, cases.group[known], binary=binary)
        for each in signs:
            # The outcomes also choose the rule, so even a promise that needs none is refused.
            yield one_outcome(each.sign) if each.status == "refuted" else each


def _outcome_signs(cases: Cases, terms: Terms) -> Iterator[Assumption]:
    known = cases.outcome >= 0
    if not known.any():
        return
    for own in terms.classes.values():
        yield from filled_in(own.regrouped(cases))
    table = by_band(cases, terms)
    if not known.all() and terms.gamma is not None:
        yield scores_foretell(cases)
    elif not known.all():
        yield Assumption("outcomes_missing_at_random")
        yield from missing_at_one_end(table)
    elif (cases.weight % 1 == 0).all() and (claimed := claimed_probability(cases)) is not None:
        yield from balanced_outcomes(table, cases.weight @ claimed / cases.weight.sum())


def _too_few_known(cases: Cases) -> tuple[str, float]:
    """Say where known outcomes cannot stand for missing ones, and for what share of people."""
    groups = cases.groups
    names = [*map(repr, groups.compared), "that is left out"]
    known = cases.draws(cases.outcome >= 0)
    everyone = cases.draws()
    whose = "likeliest group" if "proxy" in cases.values else "group"
    lack = ""
    affected = 0.0
    for rows, is_thin in score_bands(cases):
        group = cases.group[rows[0]]
        n_known = known[rows].sum()
        size = everyone[rows].sum()
        # So few cannot show how much outcomes vary, so the rest would seem to be certain.
        alone = len(rows) == (cases.group == group).sum() and group < groups.n_compared
        if is_thin or (alone and n_known < min(KNOWN_IN_A_BAND, size / 2)):
            among = f"{count(n_known)} of {count(size)} known in the {whose} {names[group]}"
            where = "" if alone else " at some scores"
            lack = lack or f"Too few outcomes stand for the rest: {among}{where}"
            affected += cases.weight[rows].sum() / cases.weight.sum()
    return lack, affected
