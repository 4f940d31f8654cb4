"""All that evidence assumes, with what its cases show against each assumption."""

import numpy as np

from subjfair.evidence.comparable import least_overlap
from subjfair.evidence.evidence import Evidence
from subjfair.evidence.layers import Strata
from subjfair.evidence.signs.bracket import bracket_sign, fitted_sign
from subjfair.evidence.signs.controls import ControlledVerdict, control_signs
from subjfair.evidence.signs.counts import decision_signs, unknown_group_signs
from subjfair.evidence.signs.harms import harm_signs
from subjfair.evidence.signs.incomplete import incomplete_signs
from subjfair.evidence.signs.left_out import left_out_signs
from subjfair.evidence.signs.matched import matched_signs
from subjfair.evidence.signs.slack import survives
from subjfair.evidence.signs.strata import strata_signs
from subjfair.promises.promise import Parity
from subjfair.promises.rates import FEW_EVENTS
from subjfair.tables.assumptions import OUTCOMES, Assumption, Assumptions


def find_assumptions(evidence: Evidence) -> Assumptions:
    """Return the assumptions behind the verdicts, which were judged as if all of them held."""
    tally = evidence.tally
    judged = {promise: evidence.judged[promise] for promise in evidence.rates}
    cleared = [promise for promise, each in judged.items() if each.verdict == "within"]
    found = decision_signs(
        tally.layered.sum(axis=-1),
        tally.labels,
        tally.design_effect,
        may_clear=any(OUTCOMES in promise.topics for promise in cleared),
    )
    found += harm_signs(tally, judged)
    if not tally.proxy:
        plain = [promise for promise in cleared if _is_complete(evidence, promise)]
        found += left_out_signs(tally, plain, evidence.credibility)
        found += _unknown_groups(evidence)
    if isinstance(tally.layers, Strata):
        found += strata_signs(tally, judged, evidence.credibility)
    if controlled := evidence.controlled:
        verdicts = [
            ControlledVerdict(promise, controlled.gaps(promise, rates), promise in cleared)
            for promise, rates in evidence.rates.items()
        ]
        found += control_signs(tally.cases, verdicts, evidence.credibility)
    elif tally.cases.is_matched:
        found += matched_signs(evidence, cleared)
    if evidence.incomplete:
        found += incomplete_signs(evidence)
    if evidence.bracket and (bracketed := evidence.bracketed):
        brackets = [each for rates in bracketed.values() for each in evidence.bracket.means(rates)]
        names = [promise.name for promise in bracketed]
        found.append(bracket_sign(tally.cases, brackets, names))
        if tally.has_fitted_proxy:
            found.append(fitted_sign(names))
    return tally.cases.assumptions.plus(found)


def _is_complete(evidence: Evidence, promise: Parity) -> bool:
    return evidence.kind_for(evidence.rates[promise]) is evidence.complete


def _unknown_groups(evidence: Evidence) -> list[Assumption]:
    tally = evidence.tally
    unknown = tally.groups.is_unknown

    def by_other_evidence(promise: Parity) -> bool | None:
        rates = promise.rates(tally.labels)
        if _is_complete(evidence, promise) and len(rates.events) <= FEW_EVENTS:
            return None
        unplaced = np.add(*rates.split(tally.table[..., unknown].sum(axis=-1)))
        unplaced += tally.without_outcome[:, unknown].sum()
        if evidence.controlled:  # The less the groups overlap, the more one case can move a gap.
            unplaced /= least_overlap(evidence.controlled.gaps(promise, rates))
        return survives(tally, promise, evidence.judged[promise], unplaced)

    return unknown_group_signs(
        tally.layered.sum(axis=-1),
        tally.labels,
        tally.design_effect,
        n_compared=tally.groups.n_compared,
        unknown=unknown,
        promises=evidence.rates,
        credibility=evidence.credibility,
        survives=by_other_evidence,
    )
