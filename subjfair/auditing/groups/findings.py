"""An audit's tables as text, the same in the terminal and the report."""

import math
from collections.abc import Callable

from subjfair.auditing.groups.estimates import below_four_fifths
from subjfair.auditing.groups.sentences import AuditTables, metrics_of
from subjfair.base.wording import (
    TextTable,
    count,
    interval,
    level,
    points,
    share,
    title,
)
from subjfair.promises.criteria import METRICS
from subjfair.promises.promise import Ratio
from subjfair.tables.column import MISSING

_UNKNOWN = f"Unknown {MISSING}"  # Real tables often have a group called "Unknown" as well.


def gaps_table(result: AuditTables) -> TextTable:
    """Return the verdicts. The mean is left out: tiny groups inflate it, and it decides nothing."""
    rows = []
    for promise in result.promises:
        gap = result.gaps.loc[promise.name]
        write: Callable[[float], str] = points
        verdict = gap["verdict"]
        if isinstance(promise, Ratio):
            write, least = ratio, f"{promise.at_least:g}"
            verdict = {"exceeds": f"under {least}", "within": f"{least} or more"}.get(
                verdict, verdict
            )
        bounds = (write(gap[column]) for column in ("observed", "lower", "upper"))
        rows.append([title(promise.name), *bounds, verdict])
    return TextTable(
        "The largest gap between two groups, in percentage points (a ratio stays a ratio)",
        ["Criterion", "Observed", "At least", "At most", "Verdict"],
        rows,
    )


def bounds_note(result: AuditTables) -> str:
    """Say how to read `gaps_table`."""
    return (
        "Observed is the gap in these rows. The bounds are for the population that they come "
        f"from, each with {level(result.credibility)} credibility."
    )


def hiring_table(result: AuditTables) -> TextTable | None:
    """Return the selection rates and impact ratios, with the count of unknowns."""
    if result.selection is None:
        return None
    rows = [
        [
            _UNKNOWN if group == MISSING else str(group),
            count(n),
            count(selected),
            share(rate),
            "not compared" if group == MISSING else ratio(impact),
            "below" if below else "",
        ]
        for group, n, selected, rate, impact, below in result.selection.itertuples()
    ]
    if not result.unknown:
        rows.append([_UNKNOWN, "0", "", "", "", ""])
    return TextTable(
        "Selection rates as observed, each as a ratio to the highest (the four-fifths rule)",
        ["Group", "Cases", "Selected", "Rate", "Impact ratio", "Four fifths"],
        rows,
    )


def summary_tables(result: AuditTables) -> list[TextTable]:
    """Return the verdicts, and the hiring table if there is one."""
    return list(filter(None, [gaps_table(result), hiring_table(result)]))


def compared_metrics(result: AuditTables) -> list[str]:
    """List the metrics that some promise compares."""
    return list(dict.fromkeys(name for p in result.promises for name in metrics_of(result, p)))


def rate_table(result: AuditTables, metric: str) -> TextTable:
    """Return one metric for each group."""
    rows = [
        [str(group), count(rate["n"]), share(rate["observed"]), interval(rate)]
        for group, rate in result.by_group.xs(metric, level="metric").iterrows()
    ]
    header = ["Group", "Cases", "Observed", f"Estimate ({level(result.credibility)} interval)"]
    return TextTable(_metric_title(metric), header, rows)


def ratio(value: float) -> str:
    """Write a ratio. One just under four fifths is not rounded up to it."""
    if math.isnan(value):
        return "undefined"
    return f"{min(value, 0.799) if below_four_fifths(value) else value:.3f}"


def _metric_title(metric: str) -> str:
    """Name a metric and say what it measures."""
    if metric in METRICS:
        return f"{title(metric)}: {METRICS[metric].share()}"
    return f"The share {metric}"
