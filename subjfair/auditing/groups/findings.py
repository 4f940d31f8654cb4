"""An audit's tables as text, the same in the terminal and the report."""

import math

import pandas as pd

from subjfair.auditing.groups.estimates import below_four_fifths
from subjfair.auditing.groups.sentences import metrics_of
from subjfair.auditing.groups.tables import AuditTables
from subjfair.base.wording import (
    NO_DATA,
    TextTable,
    called_group,
    count,
    interval,
    level,
    points,
    share,
    title,
)
from subjfair.promises.criteria import METRICS
from subjfair.promises.promise import Promise, Ratio
from subjfair.tables.column import MISSING

_UNKNOWN = f"Unknown {MISSING}"  # Real tables often have a group called "Unknown" as well.
_NOT_KNOWN = "not known"
_MOST_STRATA = 30
_ENDLESS = 1e6  # A ratio past this is over a rate that may be zero.


def gaps_table(result: AuditTables) -> TextTable:
    """Return the verdicts. The mean is left out: tiny groups inflate it, and it decides nothing."""
    rows = []
    for promise in result.promises:
        gap = result.gaps.loc[promise.name]
        write = ratio if isinstance(promise, Ratio) else points
        bounds = [write(gap[column]) for column in ("observed", "lower", "upper")]
        if promise in result.ranged and math.isnan(gap["observed"]):
            bounds[0] = _NOT_KNOWN
        rows.append([title(promise.name), *bounds, _verdict(promise, gap["verdict"])])
    return TextTable(
        f"The largest gap between two groups{_within(result)}, in percentage points "
        "(a ratio stays a ratio)",
        ["Criterion", "Observed", "At least", "At most", "Verdict"],
        rows,
    )


def bounds_note(result: AuditTables) -> str:
    """Say how to read `gaps_table`."""
    filled = ", with what is missing filled in as assumed" * bool(result.ranged)
    weighed = ", with the strata weighed as in these rows" * (result.by_stratum is not None)
    return (
        f"Observed is the gap in these rows{filled}. The bounds are for the population that "
        f"they come from{weighed}, each with {level(result.credibility)} credibility."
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
            ratio(impact) if group in result.groups.compared else "not compared",
            "below" if below else "",
        ]
        for group, n, selected, rate, impact, below in result.selection.itertuples()
    ]
    n_unknown = result.groups.is_unknown.sum()
    if n_unknown != 1:  # A single such row is its own total.
        label = "Unknown, in all" if n_unknown else _UNKNOWN
        rows.append([label, count(result.unknown), "", "", "", ""])
    how = "as observed" if result.tally.survey_weights is None else "with the survey weights"
    scored = result.question.median and result.tally.labels.selected == 1
    kind, counted = ("Scoring", "Above the median") if scored else ("Selection", "Selected")
    return TextTable(
        f"{kind} rates {how}, each as a ratio to the highest (the four-fifths rule)",
        ["Group", "Cases", counted, "Rate", "Impact ratio", "Four fifths"],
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
        if math.isnan(rate["lower"]) or not math.isnan(rate["mean"])
        else [
            str(group),
            count(rate["n"]),
            _NOT_KNOWN,
            f"{share(rate['lower'])} to {share(rate['upper'])}",
        ]
        for group, rate in result.by_group.xs(metric, level="metric").iterrows()
    ]
    header = ["Group", "Cases", "Observed", f"Estimate ({level(result.credibility)} interval)"]
    return TextTable(_metric_title(metric), header, rows)


def reference_tables(result: AuditTables) -> list[TextTable]:
    """Return each compared metric against the reference, if one was named or there are strata."""
    if result.groups.reference is None and result.by_stratum is None:
        return []
    sure = f"({level(result.credibility)} interval)"
    return [
        TextTable(
            f"{_name(metric)} against {called_group(result.reference)}{_within(result)}",
            ["Group", f"Difference in points {sure}", f"Ratio {sure}"],
            [
                [str(group), _spread(row, "difference"), _spread(row, "ratio")]
                for group, row in result.against_reference.xs(metric, level="metric").iterrows()
                if group != result.reference
            ],
        )
        for metric in compared_metrics(result)
    ]


def strata_tables(result: AuditTables) -> list[TextTable]:
    """Return each stratum's own difference from the reference, for the heaviest strata."""
    if result.by_stratum is None:
        return []
    tables = []
    for metric, rates in result.by_stratum.groupby(level="metric", sort=False):
        others = rates[rates.index.get_level_values("group") != result.reference]
        shown = others[others["weight"].rank(method="first", ascending=False) <= _MOST_STRATA]
        rows = [
            [
                f"{stratum}: {group}",
                count(row["n"]),
                share(row["weight"]),
                _spread(row, "difference"),
            ]
            for (stratum, group, _), row in shown.iterrows()
        ]
        cut = f" (the {len(rows)} heaviest of {len(others):,})" * (len(rows) < len(others))
        heading = f"{_name(metric)} against {called_group(result.reference)} in each stratum{cut}"
        sure = f"Difference in points ({level(result.credibility)} interval)"
        tables.append(TextTable(heading, ["Stratum and group", "Cases", "Weight", sure], rows))
    return tables


def missing_tables(result: AuditTables) -> list[TextTable]:
    """Return what is missing, and how the bounds depend on Γ."""
    tally = result.tally.sampled
    if not result.incomplete:
        return []
    lacking = {"Without an outcome": tally.without_outcome.sum(axis=1)}
    lacking["Without a group"] = tally.everyone[..., tally.groups.is_unknown].sum(axis=(1, 2))
    columns = {"Cases": tally.everyone.sum(axis=(1, 2)), **lacking}
    rows = [
        [str(a), *map(count, n)]
        for a, *n in zip(tally.labels.actions, *columns.values(), strict=True)
    ]
    tables = [TextTable("What is missing, by decision", ["Decision", *columns], rows)]
    for promise in result.promises:
        if result.sensitivity is not None and promise.name in result.sensitivity.index:
            write = ratio if isinstance(promise, Ratio) else points
            rows = [
                [
                    "any" if math.isinf(gamma) else f"{gamma:g}",
                    write(lower),
                    write(upper),
                    _verdict(promise, verdict),
                ]
                for gamma, lower, upper, verdict in result.sensitivity.loc[
                    promise.name
                ].itertuples()
            ]
            heading = f"{title(promise.name)}, if the missing outcomes' odds are off by a factor Γ"
            tables.append(TextTable(heading, ["Γ", "At least", "At most", "Verdict"], rows))
    return tables


def _spread(row: pd.Series, contrast: str) -> str:
    """Write a difference or a ratio with its interval, or the interval alone."""
    value, lower, upper = row[[contrast, f"{contrast}_lower", f"{contrast}_upper"]]
    if math.isnan(lower):
        return NO_DATA
    write = _any_ratio if contrast == "ratio" else lambda gap: f"{100 * gap:+.1f}"
    ends = f"{write(lower)} to {write(upper)}"
    return f"{write(value)} ({ends})" if math.isfinite(value) else ends


def _any_ratio(value: float) -> str:
    return "no limit" if value > _ENDLESS else ratio(value)


def _verdict(promise: Promise, verdict: str) -> str:
    if not isinstance(promise, Ratio):
        return verdict
    least = f"{promise.at_least:g}"
    return {"exceeds": f"below {least}", "within": f"{least} or more"}.get(verdict, verdict)


def _within(result: AuditTables) -> str:
    return "" if result.by_stratum is None else " within strata"


def _name(metric: str) -> str:
    return title(metric) if metric in METRICS else f"The share {metric}"


def ratio(value: float) -> str:
    """Write a ratio. One just under four fifths is not rounded up to it."""
    if math.isnan(value):
        return "undefined"
    return f"{min(value, 0.799) if below_four_fifths(value) else value:.3f}"


def _metric_title(metric: str) -> str:
    """Name a metric and say what it measures."""
    return f"{_name(metric)}: {METRICS[metric].share()}" if metric in METRICS else _name(metric)
