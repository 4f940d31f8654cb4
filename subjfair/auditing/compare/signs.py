"""What a comparison assumes, and the figures that it withholds if the rows refute that."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from subjfair.auditing.decisions.result import Audit
from subjfair.evidence.signs.counts import decision_signs
from subjfair.promises.promise import Parity
from subjfair.tables.assumptions import BASE_RATES, OUTCOMES, Assumption, Assumptions, refuted
from subjfair.tables.cases import Cases

_UNKNOWN_GROUPS = "groups_missing_at_random"


def comparison_assumptions(cases: Cases, audits: Iterable[Audit]) -> Assumptions:
    """Gather the signs beside every model, since any of them may have made the past decisions."""
    assumptions = cases.assumptions
    for audit in audits:
        assumptions = assumptions.plus(_signs(audit))
    return assumptions


def _signs(audit: Audit) -> Iterator[Assumption]:
    tally = audit.tally
    yield from decision_signs(tally.layered.sum(axis=-1), tally.labels, tally.design_effect)
    for each in audit.assumptions:
        # An audit's verdict may hold wherever they belong. A change is smaller, and need not.
        if each.code == _UNKNOWN_GROUPS and each.status in ("refuted", "allowed for"):
            sign = "People of unknown group fare unlike any mix of the groups"
            yield refuted(each.code, f"{sign}, so there is no verdict.", "Find their groups.")
        elif each.code == _UNKNOWN_GROUPS:
            yield each


def withhold_verdicts(
    changes: pd.DataFrame, promises: Sequence[Parity], assumptions: Assumptions
) -> pd.DataFrame:
    """Return ``changes``, undecided wherever a verdict rests on a refuted assumption."""
    topics = {promise.name: promise.topics for promise in promises}
    verdicts = [
        assumptions.withhold(verdict, topics[criterion])
        for (_, criterion), verdict in changes["verdict"].items()
    ]
    return changes.assign(verdict=verdicts)


def withhold_costs(costs: pd.DataFrame, assumptions: Assumptions) -> pd.DataFrame:
    """Return ``costs``, with no change wherever it rests on a refuted assumption."""
    costs = costs.copy()
    for model, figure in costs.index:
        topics = {BASE_RATES, figure if figure == "share_selected" else OUTCOMES}
        if any(each.code != _UNKNOWN_GROUPS for each in assumptions.against(topics)):
            costs.loc[(model, figure), ["change", "lower", "upper"]] = np.nan
    return costs
