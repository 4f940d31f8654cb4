"""Each group's rates under a rule, from draws of its decisions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from subjfair.base.types import FloatArray, Label
from subjfair.measures.intervals import SUMMARY, summarise
from subjfair.measures.tables import normalised
from subjfair.promises.labels import Labels
from subjfair.rules.evaluating.in_belief import DecisionDraws
from subjfair.tables.assumptions import BASE_RATES, OUTCOMES
from subjfair.tables.groups import Groups


def rates_by_group(
    found: DecisionDraws, groups: Groups, names: Sequence[Label], labels: Labels, credibility: float
) -> pd.DataFrame:
    """Return an evaluation's ``by_group`` for some `groups`, under these `names`."""
    rates = _named_rates(groups.merge(found.decisions), groups.merge(found.cases), labels)
    cases, draws = (np.stack(parts, axis=-1) for parts in zip(*rates.values(), strict=True))
    figures = summarise(draws, found.weights, credibility)  # [group, metric, column]
    for at, metric in enumerate(rates):
        uses_outcomes = " | " in metric or metric.endswith("positive_rate")
        if found.assumptions.against({OUTCOMES if uses_outcomes else BASE_RATES}):
            figures[:, at] = np.nan
    index = pd.MultiIndex.from_product([names, list(rates)], names=["group", "metric"])
    table = pd.DataFrame(figures.reshape(-1, 3), index, SUMMARY)
    if cases.any():  # Without cases of its own, a rate would only repeat the prior.
        table[cases.ravel() == 0] = np.nan
    table.insert(0, "n", cases.ravel())
    return table


def _named_rates(
    decisions: FloatArray, cases: FloatArray, labels: Labels
) -> dict[str, tuple[FloatArray, FloatArray]]:
    """Return each metric's ``cases[group]`` and ``rates[draw, group]``."""
    overall, given = (normalised(each, 1, np.nan) for each in (decisions.sum(axis=2), decisions))
    outcomes = labels.outcomes
    positive = labels.positive
    # Where several actions select, none of them is selection, so each is listed by its own name.
    selected = None if labels.also_selected else labels.selected
    if selected is not None and not outcomes:
        return {"selection_rate": (cases.sum(axis=0), overall[:, selected])}
    if selected is not None and positive is not None and len(outcomes) == 2:
        return {
            "selection_rate": (cases.sum(axis=0), overall[:, selected]),
            "true_positive_rate": (cases[positive], given[:, selected, positive]),
            "false_positive_rate": (cases[1 - positive], given[:, selected, 1 - positive]),
        }
    rates = {}
    for a, action in enumerate(labels.actions):
        rates[f"P({action})"] = cases.sum(axis=0), overall[:, a]
        for y, outcome in enumerate(outcomes):
            rates[f"P({action} | {outcome})"] = cases[y], given[:, a, y]
    return rates
