"""What a comparison assumes, and the figures that it withholds if the rows refute that."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from subjfair.auditing.decisions.result import Audit
from subjfair.auditing.scopes import by_columns
from subjfair.evidence.signs.counts import decision_signs
from subjfair.evidence.signs.harms import harm_signs
from subjfair.promises.promise import Parity, Promise
from subjfair.tables.assumptions import BASE_RATES, OUTCOMES, Assumption, Assumptions, refuted
from subjfair.tables.cases import Cases
from subjfair.tables.scope import Scope

_UNKNOWN_GROUPS = "groups_missing_at_random"


def comparison_assumptions(
    cases: Cases, audits: Iterable[Audit], promises: Sequence[Promise]
) -> Assumptions:
    """Gather one class's signs beside every model, since any may have made the past decisions."""
    assumptions = cases.assumptions
    for audit in audits:
        assumptions = assumptions.plus(_signs(audit, promises))
    return assumptions


def _signs(audit: Audit, promises: Sequence[Promise]) -> Iterator[Assumption]:
    tally = audit.tally
    yield from decision_signs(tally.layered.sum(axis=-1), tally.labels, tally.design_effect)
    yield from harm_signs(tally, promises)
    for each in audit.assumptions:
        # An audit's verdict may hold wherever they belong. A change is smaller, and need not.
        if each.code == _UNKNOWN_GROUPS and each.status in ("refuted", "allowed for"):
            whose = by_columns(audit.question.scope)
            sign = f"People of unknown group{whose} fare unlike any mix of the groups"
            yield refuted(
                each.code,
                f"{sign}, so there is no verdict{whose}.",
                "Find their groups.",
                topics=[promise.name for promise in promises],
            )
        elif each.code == _UNKNOWN_GROUPS:
            yield each


def withhold_verdicts(
    changes: pd.DataFrame, promises: Sequence[Parity], assumed: Mapping[Scope, Assumptions]
) -> pd.DataFrame:
    """Return ``changes``, undecided wherever its class refutes what a verdict rests on."""
    named = {promise.name: promise for promise in promises}
    verdicts = [
        assumed[named[criterion].scope].withhold(verdict, named[criterion].topics)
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
