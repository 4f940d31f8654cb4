"""Cut-offs whose promises only an audit can bound: some cases plan them, and the rest audit them.

Those are promises within strata, to groups known by proxy, or about extrapolated outcomes. The plan
lists rules from the safest to the most useful, and they are audited in that order until one is not
within its limits. So the argument of `sequence` holds, as far as an audit's bounds do.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.errors import Argument, InputError
from subjfair.base.types import BoolArray, FloatArray
from subjfair.evidence.bracket import ENDS
from subjfair.evidence.counting import count_policy
from subjfair.evidence.evidence import Evidence
from subjfair.evidence.outcomes import Extrapolated
from subjfair.evidence.signs.finding import find_assumptions
from subjfair.evidence.signs.strata import strata_signs
from subjfair.measures.intervals import SUMMARY
from subjfair.promises.promise import Parity, by_scope
from subjfair.rules.certificate import Certificate
from subjfair.rules.certified.cutoffs import ordering
from subjfair.rules.certified.cutoffs.planning import Plan
from subjfair.rules.certified.proxies import as_audited, knows_no_group
from subjfair.rules.certified.terms import Terms
from subjfair.tables.assumptions import Assumption
from subjfair.tables.cases import Cases

_STEP = 0.005  # of the people. An audit is slow, so none is spent on a shorter step.
#: What a promise to groups known by proxy may rest on, and how its headline says so.
_OF_A_PROXY = {
    "proxy_bracket": "That holds only if each group's true rate lies within the proxy's bracket: "
    "between weighting by its probabilities and regressing on them.",
    "proxy_calibrated": "That holds only if the proxy's probabilities of the groups are calibrated "
    "for these people.",
    "groups_missing_at_random": "That holds only if the people whose group is known are a random "
    "few, who did not choose whether to say.",
}


def needs_audit(cases: Cases, terms: Terms) -> bool:
    """Say whether the promises are about rates that cannot simply be counted."""
    return "strata" in cases.coded or has_ranges(cases, terms)


def has_ranges(cases: Cases, terms: Terms) -> bool:
    """Say whether missing groups or outcomes leave the promised rates a range."""
    is_extrapolated = terms.gamma is not None and bool((cases.outcome < 0).any())
    return "proxy" in cases.values or (is_extrapolated and terms.needs_outcomes)


def passed_audits(everyone: Plan, free: FloatArray, rng: np.random.Generator) -> list[FloatArray]:
    """Return cut-offs that all keep the promises at once, with the stated credibility."""
    share = ordering.planning_share(everyone)
    aside = ordering.set_aside(everyone.cases, share, rng)
    if not 0 < aside.sum() < everyone.cases.weight.sum():
        return []
    plan, checking = everyone.parted(aside)
    terms = plan.terms
    if terms.proxy_assumption is None and knows_no_group(checking.cases):
        return []
    draws = plan.sizes * (1 / share - 1)
    if ordering.has_plain_order(plan):
        candidates = [*ordering.rising(plan, _STEP, free)]
    elif has_ranges(everyone.cases, terms):
        candidates = ordering.from_a_constant(plan, draws, _STEP, rng)
    else:
        candidates = ordering.in_order_of_safety(plan, draws, rng)

    passed = []
    for cutoffs in candidates:
        audits = _audits(checking, cutoffs, terms.credibility)
        if any(each.verdict != "within" for audit in audits for each in audit.judged.values()):
            break
        # A sign only takes a rule off the list, so it may be sought among all of the cases.
        found = everyone.cases.assumptions.plus(_signs_in_strata(everyone, cutoffs))
        if not found.against(terms.topics):
            passed.append(cutoffs)
    return passed


def with_audit(certificate: Certificate, everyone: Plan, cutoffs: FloatArray) -> Certificate:
    """Put an audit's figures, among all of the cases, in place of those that were counted.

    A sign against a proxy speaks against every rule, so it refuses the certificate.
    """
    terms = everyone.terms
    is_selected = everyone.selects(cutoffs) == 1
    of_proxy = [*signs_of_a_proxy(everyone.cases, terms, is_selected)]
    rests_on = certificate.rests_on.plus([*_signs_in_strata(everyone, cutoffs), *of_proxy])
    caveats = [*certificate.caveats]
    if of_proxy:
        rests_on.require(terms.topics)
        caveats = [*(_OF_A_PROXY[each.code] for each in of_proxy), *caveats, *rests_on.caveats]

    gaps, ends = audited_figures(everyone.cases, terms, is_selected)
    if certificate.strata and gaps.isna().any(axis=None):  # A constant rule passes unaudited.
        fault = "No two groups share a stratum, so nothing can be promised within them. Make "
        raise InputError(fault, Argument("strata"), " coarser.", code="strata_overlap")
    return replace(
        certificate,
        gaps=gaps,
        bracket=ends,
        probability=terms.credibility,
        caveats=tuple(dict.fromkeys(caveats)),
        rests_on=rests_on,
    )


def audited_figures(
    cases: Cases, terms: Terms, is_selected: BoolArray
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return a certificate's `gaps` and `bracket`, for decisions that have passed their audit."""
    rows = {}
    ends: dict[str, FloatArray] = {}
    for two_sided in audits_of(cases, terms, is_selected, (1 + terms.credibility) / 2):
        for promise, judgement in two_sided.judged.items():
            # As under a theorem, what was shown is the limit, and not the chosen rule's own bound.
            rows[promise.name] = [*judgement.bound, promise.stated, terms.credibility]
        if bracket := two_sided.bracket:
            ends |= {p.name: bracket.figures(p, rates) for p, rates in two_sided.bracketed.items()}
    gaps = _by_criterion(rows, [*SUMMARY, "bound", "probability"])
    return gaps, _by_criterion(ends, [*ENDS]) if ends else None


def _by_criterion(rows: dict[str, Any], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("criterion")


def _audits(plan: Plan, cutoffs: FloatArray, credibility: float) -> list[Evidence]:
    return audits_of(plan.cases, plan.terms, plan.selects(cutoffs) == 1, credibility)


def audits_of(
    everyone: Cases, terms: Terms, is_selected: BoolArray, credibility: float
) -> list[Evidence]:
    """Audit each class. A rule must pass in all of them, so each may take all of alpha."""
    action = np.where(is_selected, terms.labels.selected or 0, 1 - (terms.labels.selected or 0))
    labels = terms.labels
    if not terms.needs_outcomes:
        labels = replace(labels, outcomes=(), positive=None)
    assumed = None if terms.gamma is None else Extrapolated(gamma=terms.gamma)
    audits = []
    for scope, promises in by_scope(terms.promises).items():
        cases = terms.classes[scope].regrouped(everyone)
        if "proxy" in cases.values:
            cases = as_audited(cases)
        tally = count_policy(cases, np.eye(2)[action], labels).wary
        audits.append(Evidence(tally, promises, credibility, 0, assumed, terms.proxy_assumption))
    return audits


def _signs_in_strata(plan: Plan, cutoffs: FloatArray) -> Iterator[Assumption]:
    if "strata" in plan.cases.coded:
        for audit in _audits(plan, cutoffs, plan.terms.credibility):
            parities = {p: each for p, each in audit.judged.items() if isinstance(p, Parity)}
            yield from strata_signs(audit.tally, parities, audit.credibility)


def signs_of_a_proxy(cases: Cases, terms: Terms, is_selected: BoolArray) -> Iterator[Assumption]:
    """Yield those alone: an audit's signs about past decisions do not apply to a rule's own."""
    if "proxy" in cases.values:
        for audit in audits_of(cases, terms, is_selected, terms.credibility):
            yield from (each for each in find_assumptions(audit) if each.code in _OF_A_PROXY)
