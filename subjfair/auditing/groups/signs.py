"""All that an audit assumes, with what its rows show against each assumption."""

from collections.abc import Mapping

import numpy as np

from subjfair.auditing.groups.contradictions import incomplete_signs
from subjfair.auditing.groups.layers import Strata
from subjfair.auditing.groups.left_out import left_out_signs
from subjfair.auditing.groups.methods.choosing import Methods
from subjfair.auditing.groups.pooling import Pooled
from subjfair.auditing.groups.slack import survives
from subjfair.auditing.groups.strata_signs import strata_signs
from subjfair.auditing.groups.tables import Question
from subjfair.auditing.groups.tally import Tally
from subjfair.auditing.groups.verdicts import Judgement
from subjfair.promises.promise import Parity, Promise
from subjfair.promises.rates import FEW_EVENTS
from subjfair.promises.signs import decision_signs, unknown_group_signs
from subjfair.tables.assumptions import OUTCOMES, Assumption, Assumptions


def find_assumptions(
    tally: Tally, question: Question, methods: Methods, judged: Mapping[Promise, Judgement]
) -> Assumptions:
    """Return the assumptions behind the verdicts, which are `judged` as if all of them held."""
    parities = {p: judgement for p, judgement in judged.items() if isinstance(p, Parity)}
    cleared = [p for p, judgement in parities.items() if judgement.verdict == "within"]
    found = decision_signs(
        tally.layered.sum(axis=-1),
        tally.labels,
        tally.design_effect,
        may_clear=any(OUTCOMES in promise.topics for promise in cleared),
    )
    if not tally.proxy:
        plain = [p for p in cleared if methods.of(p.rates(tally.labels)) is methods.counted]
        found += left_out_signs(tally, plain, question.credibility)
        found += _unknown_groups(tally, methods, parities, question.credibility)
    if isinstance(tally.layers, Strata):
        found += strata_signs(tally, parities, question.credibility)
    if ranged := methods.ranged_among(parities):
        found += incomplete_signs(tally, question, ranged)
    if isinstance(methods.counted, Pooled):
        found += methods.counted.signs(cleared)
    return tally.assumptions.plus(found)


def _unknown_groups(
    tally: Tally, methods: Methods, judged: Mapping[Parity, Judgement], credibility: float
) -> list[Assumption]:
    unknown = tally.groups.is_unknown

    def by_other_method(promise: Parity) -> bool | None:
        rates = promise.rates(tally.labels)
        if methods.of(rates) is methods.counted and len(rates.events) <= FEW_EVENTS:
            return None
        unplaced = np.add(*rates.split(tally.table[..., unknown].sum(axis=-1)))
        unplaced += tally.without_outcome[:, unknown].sum()
        return survives(tally, promise, judged[promise], unplaced)

    return unknown_group_signs(
        tally.layered.sum(axis=-1),
        tally.labels,
        tally.design_effect,
        n_compared=tally.groups.n_compared,
        unknown=unknown,
        promises=judged,
        credibility=credibility,
        survives=by_other_method,
    )
