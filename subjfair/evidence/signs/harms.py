"""The sign that an audit's ratios compare rates of harm."""

from collections.abc import Iterable

from subjfair.evidence.tally import Tally
from subjfair.promises.harms import SAY_WHICH, ratios_of_selection, sign_of_harm
from subjfair.promises.promise import Promise
from subjfair.tables.assumptions import Assumption, refuted


def harm_signs(tally: Tally, promises: Iterable[Promise]) -> list[Assumption]:
    """Look at the decision that selects, if nobody named it and some ratio rests on it."""
    ratios = ratios_of_selection(promises)
    if not ratios:
        return []
    (outcomes,) = tally.cases.columns.get("y_true", [None])
    draws = (tally.layered.sum(axis=-1) / tally.design_effect).sum(axis=2)
    sign = sign_of_harm(tally.labels, tally.decisions_column, outcomes, draws)
    if not sign:
        return []
    sign += " So no ratio has a verdict."
    return [refuted("selection_favourable", sign, *SAY_WHICH, topics=ratios)]
