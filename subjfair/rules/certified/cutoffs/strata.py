"""Cut-offs whose promises are within strata: some cases plan them, and the rest audit them.

The plan lists rules from the safest to the most useful, and they are audited in that order until
one is not within its limits. So the argument of `sequence` holds, as far as an audit's bounds do.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray
from subjfair.evidence.counting import count_policy
from subjfair.evidence.evidence import Evidence
from subjfair.evidence.signs.strata import strata_signs
from subjfair.promises.promise import Parity
from subjfair.rules.certificate import Certificate
from subjfair.rules.certified.cutoffs.planning import Plan
from subjfair.rules.certified.cutoffs.proving import PLANNING, in_order_of_safety, set_aside
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.cases import Cases


def passed_within_strata(everyone: Plan, rng: np.random.Generator) -> list[FloatArray]:
    """Return cut-offs that all keep the promises at once, with the stated credibility."""
    aside = set_aside(everyone.cases, PLANNING, rng)
    if not 0 < aside.sum() < everyone.cases.weight.sum():
        return []
    plan, checking = everyone.parted(aside)
    terms = plan.terms
    passed = []
    for cutoffs in in_order_of_safety(plan, plan.sizes * (1 / PLANNING - 1), rng):
        evidence = _audit(checking, cutoffs, terms.credibility)
        if any(each.verdict != "within" for each in evidence.judged.values()):
            break
        # A sign only takes a rule off the list, so it may be sought among all of the cases.
        among_all = _audit(everyone, cutoffs, terms.credibility)
        if not _assumptions(among_all, everyone.cases).against(terms.topics):
            passed.append(cutoffs)
    return passed


def within_strata(certificate: Certificate, everyone: Plan, cutoffs: FloatArray) -> Certificate:
    """Put the figures within strata, among all of the cases, in place of the overall ones."""
    credibility = everyone.terms.credibility
    two_sided = _audit(everyone, cutoffs, (1 + credibility) / 2)
    rows = {}
    for promise, judgement in two_sided.judged.items():
        # As under a theorem, what was shown is the limit, and not the chosen rule's own bound.
        rows[promise.name] = [*judgement.bound, promise.stated, credibility]
    gaps = pd.DataFrame.from_dict(rows, "index", columns=[*certificate.gaps])
    if gaps.isna().any(axis=None):  # A constant rule passes without an audit.
        fault = "No two groups share a stratum, so nothing can be promised within them. Make "
        raise InputError(fault, Argument("strata"), " coarser.", code="strata_overlap")
    found = _assumptions(_audit(everyone, cutoffs, credibility), everyone.cases)
    return replace(
        certificate,
        gaps=gaps.rename_axis("criterion"),
        probability=credibility,
        rests_on=certificate.rests_on.plus(found),
    )


def _audit(plan: Plan, cutoffs: FloatArray, credibility: float) -> Evidence:
    terms = plan.terms
    is_selected = plan.selects(cutoffs) == 1
    action = np.where(is_selected, terms.labels.selected or 0, 1 - (terms.labels.selected or 0))
    labels = terms.labels
    if not terms.needs_outcomes:
        labels = replace(labels, outcomes=(), positive=None)
    tally = count_policy(plan.cases, np.eye(2)[action], labels)
    return Evidence(tally, terms.promises, credibility, seed=0)


def _assumptions(evidence: Evidence, cases: Cases) -> Assumptions:
    parities = {p: each for p, each in evidence.judged.items() if isinstance(p, Parity)}
    return cases.assumptions.plus(strata_signs(evidence.tally, parities, evidence.credibility))
