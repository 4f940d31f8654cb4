"""Writing the certificate of a rule that has passed its check."""

from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.errors import SolverError, warn
from subjfair.base.types import FloatArray, Label
from subjfair.base.wording import joined
from subjfair.measures.choice import FEW_PEOPLE, variety
from subjfair.measures.intervals import SUMMARY, summarise
from subjfair.promises.promise import Gap, Parity, by_scope, usual_gaps
from subjfair.rules.certificate import Certificate, meaning_of_selected
from subjfair.rules.certified.checking import ROUNDING, Check
from subjfair.rules.certified.families import gains_of
from subjfair.rules.certified.grounds import Grounds
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.terms import Terms
from subjfair.rules.effects import Effects, Ranking, find_bad
from subjfair.tables.scope import distinct_names

# A rule is also nearly constant if it keeps this little of the unconstrained rule's variety.
_SMALL_PART = 0.1
_PLAINLY_FAILS = 3  # times alpha, which is far past any Monte Carlo error


class Limiting(NamedTuple):
    """The rate that is least certain or, if all are sure, the oddest."""

    doubt: float
    group: int  # among those of all classes in turn
    outcome: Label | None
    cases: float


def issue(
    check: Check,
    population: Points,
    ranking: Ranking,
    policy: FloatArray,
    free: FloatArray,
    grounds: Grounds,
) -> Certificate:
    """Certify a policy beside the `free` one, and warn of what a user would not expect of it."""
    terms = check.terms
    proved = grounds.basis == "theorem"
    gains = gains_of(population, terms)
    people = population.counts.sum(axis=1)
    shares = people.sum(axis=1) / people.sum()
    faint = variety(policy.T, shares) <= max(FEW_PEOPLE, _SMALL_PART * variety(free.T, shares))
    classes = [own.stated() for own in terms.classes.values()]
    names = [*chain(*distinct_names({own.scope: own.groups for own in classes}).values())]
    limiting = _limiting(check, free, grounds)
    notes = [*grounds.notes]
    counted = [terms.labels.actions[at] for at in terms.labels.selecting if terms.counts_selected]
    if counted and len(policy) == 2:
        notes.append(meaning_of_selected(counted))
    # The promise itself says what it counts, unless that is plain.
    is_in_promise = len(policy) > 2 or terms.labels.guessed_code is not None
    levels = [terms.labels.actions[at] for at in terms.labels.levels]
    if not any(map(terms.is_by_level, terms.promises)):
        levels = []
    if levels and not terms.has_budget:
        counted = []
    if terms.right is not None:
        pairs = zip(terms.labels.outcomes, terms.right, strict=True)
        right = joined(f"{terms.labels.actions[at]!r} for {outcome!r}" for outcome, at in pairs)
        notes.append(f"The right decision for each outcome is {right}.")
    gaps = _figures(check, policy, grounds)
    probability = float(gaps.loc[terms.promises[0].name, "probability"])
    if terms.promises[1:] and not proved:
        probability = check.probability(policy)
    if grounds.basis != "audit" and 1 - probability > _PLAINLY_FAILS * (1 - terms.credibility):
        raise SolverError("The search for a certified rule gave one that fails its own check.")
    certificate = Certificate(
        criterion=terms.promises[0].criterion,
        tolerance=terms.promises[0].stated,
        credibility=terms.credibility,
        gaps=gaps,
        utility=float(np.vdot(gains, policy)),
        unconstrained_utility=float(np.vdot(gains, free)),
        constant_utility=float(gains.sum(axis=1).max()),
        constrained=not np.array_equal(policy, free),
        near_constant=bool(faint or (policy @ shares).max() >= 1 - FEW_PEOPLE),
        limiting_group=names[limiting.group],
        limiting_outcome=limiting.outcome,
        limiting_cases=limiting.cases,
        groups=tuple(names),
        group_sizes=_group_sizes(terms, grounds),
        pooled=tuple(pool for own in classes for pool in own.pooled),
        left_out=tuple(group for own in classes for group in own.left_out),
        grouped_by=tuple(terms.groups.columns),
        classes=tuple(classes) if terms.is_by_class else (),
        strata=grounds.strata,
        basis=grounds.basis,
        caveats=tuple(dict.fromkeys([*grounds.assumptions.caveats, *grounds.caveats])),
        promises=terms.promises,
        probability=probability,
        effects=_effects(terms, population, ranking, free, policy, grounds),
        randomized=grounds.randomized,
        notes=tuple(notes),
        rests_on=grounds.assumptions,
        selected=tuple(counted) if is_in_promise else (),
        levels=tuple(levels),
    )
    if certificate.near_constant:
        warn(certificate.why_constant())
    if certificate.utility < certificate.constant_utility - ROUNDING and not terms.has_budget:
        best = terms.labels.actions[gains.sum(axis=1).argmax()]
        warn(
            f"The rule earns less than giving everyone the decision {best!r}, which would not keep "
            "the promises."
        )
    return certificate


def _effects(
    terms: Terms,
    population: Points,
    ranking: Ranking,
    before: FloatArray,
    after: FloatArray,
    grounds: Grounds,
) -> Effects | None:
    """Compare two policies in each class, if they have two actions and one of them selects."""
    if (selected := terms.labels.selected) is None or len(after) != 2:
        return None
    bad = find_bad(terms.labels, terms.utility, selected) if grounds.has_outcomes else {}
    if grounds.by_proxy:  # Rates that are weighted by a proxy are not the groups' own.
        return Effects.of(before[selected], after[selected], population.counts, [], ranking, bad)
    parts = {}
    for scope, members in terms.class_members.items():
        counts = population.counts @ np.column_stack([members, 1 - members.sum(axis=1)])
        groups = terms.classes[scope].groups.compared
        parts[scope] = Effects.of(before[selected], after[selected], counts, groups, ranking, bad)
    return Effects.by_class(parts)


def _figures(check: Check, policy: FloatArray, grounds: Grounds) -> pd.DataFrame:
    """Summarise the usual gaps and each promised figure."""
    terms = check.terms
    rows = {}
    tolerance = next((p.at_most for p in terms.promises if isinstance(p, Gap)), Gap.at_most)
    usual = usual_gaps(terms.labels, tolerance, "decision")
    usual = [gap.within(scope) for scope in terms.classes for gap in usual]
    usual = [gap for gap in usual if grounds.has_outcomes or terms.conditions(gap).all()]
    usual = [gap for gap in usual if not grounds.assumptions.against(gap.topics)]
    for name, promise in {each.name: each for each in [*usual, *terms.promises]}.items():
        bound, (rates, weights, _) = check.strictest(policy, promise)
        within = min(weights[promise.excess(rates).max(axis=0) <= ROUNDING].sum(), 1.0)
        if grounds.basis == "theorem" and promise in terms.promises:
            bound = promise.stated
            within = terms.credibility
        rows[name] = [*summarise(promise.figures(rates), weights, terms.credibility), bound, within]
    table = pd.DataFrame.from_dict(rows, "index", columns=[*SUMMARY, "bound", "probability"])
    return table.rename_axis("criterion")


def _group_sizes(terms: Terms, grounds: Grounds) -> tuple[float, ...]:
    sizes: list[float] = []
    for scope, members in terms.class_members.items():
        own = grounds.people[scope] if grounds.people else grounds.cases.sum(axis=0) @ members
        sizes += own[: members.shape[1]].tolist()
    return tuple(sizes)


def _limiting(check: Check, policy: FloatArray, grounds: Grounds) -> Limiting:
    """Look among the rates of each class's first promise."""
    found = []
    n_before = 0
    for scope, promises in by_scope(check.terms.promises).items():
        promise = next((p for p in promises if isinstance(p, Parity)), Gap("demographic_parity"))
        own = _least_known(check, policy, promise, grounds)
        found.append(own._replace(group=n_before + own.group))
        n_before += check.terms.classes[scope].groups.n_compared
    return max(found, key=lambda each: each.doubt)


def _least_known(check: Check, policy: FloatArray, promise: Parity, grounds: Grounds) -> Limiting:
    terms = check.terms
    posterior = check.strictest(policy, promise)[1]
    rates = np.nan_to_num(posterior.rates)
    mean = rates @ posterior.weights
    sd = np.sqrt((rates - mean[..., None]) ** 2 @ posterior.weights)
    oddness = np.abs(mean - np.median(mean, axis=-1, keepdims=True))
    doubt = sd + 1e-6 * oddness
    condition, _, group = np.unravel_index(doubt.argmax(), doubt.shape)
    condition //= len(terms.labels.levels) if terms.is_by_level(promise) else 1
    given = terms.conditions(promise)[condition]
    is_of_one_outcome = given.sum() == 1 and bool(terms.labels.outcomes)
    return Limiting(
        doubt=float(doubt.max()),
        group=int(group),
        outcome=terms.labels.outcomes[given.argmax()] if is_of_one_outcome else None,
        cases=float(terms.by_condition(grounds.cases, promise)[condition, group]),
    )
