"""The figures of an audit, from the rows of its tables that are not hidden."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from subjfair.auditing.decisions.tables import AuditTables
from subjfair.base import wording
from subjfair.base.types import Label
from subjfair.evidence.bracket import ENDS
from subjfair.presenting import charts
from subjfair.presenting.hiding import Hidden
from subjfair.promises.promise import Ratio

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_STRATA = 20


def estimate_name(result: AuditTables) -> str:
    """Say what kind of estimate a rate has."""
    return "Pooled estimate" if result.question.pooling else "Estimate"


def rates_figure(
    result: AuditTables, by_group: pd.DataFrame, metric: str, ax: "Axes | None" = None
) -> "Axes":
    """Draw the rate of each group in `by_group`, with its interval."""
    tables = {estimate_name(result): by_group}
    if result.has_ends(metric):
        rates = by_group.drop(columns="observed").assign(n=0)
        tables = {f"{end.title()} end": rates.assign(mean=rates[end]) for end in ENDS}
    elif metric in result.ranged_metrics:
        tables = {estimate_name(result): by_group.drop(columns="observed")}
    return charts.draw_intervals(tables, metric, result.credibility, ax)


def differences_figure(
    result: AuditTables, hidden: Hidden, metric: str, ax: "Axes | None" = None
) -> "Axes":
    """Draw each group's difference from the reference, and with strata that in the heaviest."""
    name = _difference_name(result, metric, result.groups.called(result.reference))
    parts = _differences(result, hidden, metric)
    return charts.draw_differences(parts, name, result.credibility, ax)


def class_differences_figure(
    by_class: Mapping[Label, AuditTables], metric: str, ax: "Axes | None" = None
) -> "Axes":
    """Draw the differences of several classes together, each from its own reference."""
    classes = []
    for column, audit in by_class.items():
        own = _differences(audit, Hidden(), metric)
        for part in own:
            part.index = [f"{column}: {row} (vs {audit.reference})" for row in part.index]
        classes.append(own)
    parts = [pd.concat(alike) for alike in zip(*classes, strict=True)]
    first = next(iter(by_class.values()))
    name = _difference_name(first, metric, "the reference group")
    return charts.draw_differences(parts, name, first.credibility, ax)


def _difference_name(result: AuditTables, metric: str, reference: str) -> str:
    name = f"{wording.words(metric)} minus that of {reference}"
    return f"pooled {name}" if result.question.pooling else name


def _differences(result: AuditTables, hidden: Hidden, metric: str) -> list[pd.DataFrame]:
    """Return the rows to draw: one table, or the raw, the adjusted and any strata's own."""

    def others(table: pd.DataFrame, label: str) -> pd.DataFrame:
        table = hidden.frame(table)
        table = table[table.index.get_level_values("metric") == metric].droplevel("metric")
        table = table[table.index.get_level_values("group") != result.reference]
        return table.set_axis([label.format(*row) for row in table.index.to_frame().to_numpy()])

    if result.tally.controls:
        return [
            others(result.overall.against_reference, "{}, raw"),
            others(result.against_reference, "{}, given the controls"),
        ]
    if result.by_stratum is not None:
        strata = others(result.by_stratum, "{1} in {0}")
        return [
            others(result.overall.against_reference, "{}, overall"),
            others(result.against_reference, "{}, within strata"),
            strata[strata["weight"].rank(method="first", ascending=False) <= _MOST_STRATA],
        ]
    return [others(result.against_reference, "{}")]


def sensitivity_figure(result: AuditTables, criterion: str, ax: "Axes | None" = None) -> "Axes":
    """Draw how a gap's bounds widen with Γ."""
    assert result.sensitivity is not None
    promise = next(promise for promise in result.promises if promise.name == criterion)
    scale, unit = (1, "") if isinstance(promise, Ratio) else (100, " (points)")
    ax = charts.draw_sensitivity(
        scale * result.sensitivity.loc[criterion, ["lower", "upper"]].drop(np.inf),
        name=f"{wording.title(criterion)}{unit}",
        limit=scale * promise.stated,
        gamma=getattr(result.question.missing_outcomes, "gamma", 1),
        credibility=result.credibility,
        ax=ax,
    )
    if against := result.assumptions.against(promise.topics):
        ax.set_title(f"No verdict: the rows refute {against[0].code}", pad=28)
    return ax
