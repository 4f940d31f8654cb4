"""From an audit's counts to each group's rates."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.types import FloatArray, Label
from subjfair.evidence.base import CONTRASTS, SIGNIFICANCE
from subjfair.evidence.bracket import ENDS
from subjfair.evidence.evidence import Evidence
from subjfair.evidence.incomplete import Incomplete
from subjfair.evidence.tally import Tally
from subjfair.measures.intervals import SUMMARY
from subjfair.promises.labels import Labels
from subjfair.promises.promise import FOUR_FIFTHS, Promise
from subjfair.promises.rates import Rates, named_metrics, observed_rates, with_names

Metrics = dict[str, FloatArray]

_AGAINST_ITSELF = (1, 1, 1, 0, 0, 0, 1, 0)  # ratio, difference, p-value and shortfall


def by_metric(
    labels: Labels, promises: Sequence[Promise], find: Callable[[Rates], FloatArray]
) -> Metrics:
    """Name each ``[condition, event]`` found: the named rates, then the promises' others."""
    found = {name: find(rates)[0, 0] for name, rates in named_metrics(labels).items()}
    # A criterion that compares part of another's rates must not change their order.
    for promise in sorted(promises, key=lambda promise: promise.compared.given == "positive"):
        rates, names = with_names(promise.rates(labels), labels)
        if not found.keys() >= set(names):
            found |= dict(zip(names, np.concatenate(find(rates)), strict=True))
    return found


def count_metrics(tally: Tally, promises: Sequence[Promise]) -> Metrics:
    """Count each metric's ``[hits or misses, listed group]``, in independent draws."""
    draws = tally.everyone / tally.design_effect
    return by_metric(tally.labels, promises, lambda rates: np.stack(rates.split(draws), axis=2))


def rates_table(evidence: Evidence) -> pd.DataFrame:
    """Return ``by_group``."""
    tally = evidence.tally

    def summary(rates: Rates) -> FloatArray:
        figures = evidence.kind_for(rates).summary(rates)
        if tally.cases.is_survey:
            rows = np.add(*rates.split(tally.sampled.counts(rates)))
            figures[..., 0] = rows[..., : figures.shape[2]]
        return figures

    found = by_metric(tally.labels, evidence.promises, summary)
    table = _by_group_and_metric(found, tally.groups.names, ["n", "observed", *SUMMARY])
    if evidence.bracket:
        ends = by_metric(tally.labels, evidence.promises, evidence.bracket.ends)
        table[[*ENDS]] = _by_group_and_metric(ends, tally.groups.names, [*ENDS]).to_numpy()
    return table


def ranged_metrics(evidence: Evidence) -> list[str]:
    """List the metrics that missing outcomes or groups leave known only within a range."""

    def is_ranged(rates: Rates) -> FloatArray:
        shape = (len(rates.conditions), len(rates.events))
        return np.full(shape, isinstance(evidence.kind_for(rates), Incomplete))

    found = by_metric(evidence.tally.labels, evidence.promises, is_ranged)
    return [metric for metric, ranged in found.items() if ranged]


def reference_table(evidence: Evidence) -> pd.DataFrame:
    """Return ``against_reference``."""
    tally = evidence.tally
    at = tally.groups.baseline

    def against(rates: Rates) -> FloatArray:
        kind = evidence.kind_for(rates)
        return np.concatenate([kind.against(rates, at), kind.significance(rates, at)], axis=-1)

    found = by_metric(tally.labels, evidence.promises, against)
    for figures in found.values():
        figures[at] = _AGAINST_ITSELF
    return _by_group_and_metric(found, tally.groups.names, [*CONTRASTS, *SIGNIFICANCE])


def _by_group_and_metric(found: Metrics, groups: list[Label], columns: list[str]) -> pd.DataFrame:
    values = np.stack([*found.values()], axis=1)
    index = pd.MultiIndex.from_product([groups[: len(values)], [*found]], names=["group", "metric"])
    return pd.DataFrame(values.reshape(-1, len(columns)), index, columns)


def below_four_fifths(ratio: Any) -> Any:
    """Say whether a ratio is under four fifths by more than floating-point error."""
    return ratio < FOUR_FIFTHS - 1e-12


def selection_table(tally: Tally) -> pd.DataFrame | None:
    """Return each group's selection rate as a share of the highest, as hiring audits ask."""
    if tally.labels.selected is None or tally.proxy:
        return None
    weights = tally.everyone.sum(axis=1)  # [action, group]
    rows = tally.sampled.everyone.sum(axis=1)
    selected = weights[tally.labels.selected]
    rate = observed_rates(selected, weights.sum(axis=0) - selected)
    columns = {
        "n": rows.sum(axis=0),
        "selected": rows[tally.labels.selected],
        **_against_highest(rate, tally.groups.n_compared),
    }
    return pd.DataFrame(columns, pd.Index(tally.groups.names, name="group"))


def pooled_selection(
    selection: pd.DataFrame, by_group: pd.DataFrame, n_compared: int
) -> pd.DataFrame:
    """Put the pooled rates in a `selection_table`. The law asks for the observed, so they stay."""
    rate = by_group["mean"].xs("selection_rate", level="metric").to_numpy()
    pooled = _against_highest(rate, n_compared)
    observed = {f"observed_{name}": selection[name] for name in pooled}
    return selection.assign(**pooled, **observed)


def _against_highest(rate: FloatArray, n_compared: int) -> dict[str, Any]:
    ratio = np.full(len(rate), np.nan)
    if (highest := np.fmax.reduce(rate[:n_compared])) > 0:
        ratio[:n_compared] = rate[:n_compared] / highest
    return {
        "selection_rate": rate,
        "impact_ratio": ratio,
        "below_four_fifths": below_four_fifths(ratio),
    }
