"""Figures in the user's own units as text, the same in the terminal and the report."""

import math

import numpy as np
import pandas as pd

from subjfair.auditing.numeric.result import NumericAudit
from subjfair.base.wording import NO_DATA, TextTable, count, joined, level, words


def number(value: float) -> str:
    """Write a number to four figures, or more if it is that long."""
    if not math.isfinite(value):
        return NO_DATA if math.isnan(value) else "∞" if value > 0 else "-∞"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0:.4g}"


def ranged(value: float, lower: float, upper: float) -> str:
    """Write a figure with its bounds."""
    return NO_DATA if np.isnan(value) else f"{number(value)} ({number(lower)} to {number(upper)})"


def spelled(metric: str, *, opening: bool = False) -> str:
    """Spell a metric or a criterion, in a sentence or `opening` one."""
    name = "AUC" if metric == "auc" else words(metric)
    if metric.startswith("quantile_"):
        name = f"{metric.removeprefix('quantile_')}th percentile"
    return name[0].upper() + name[1:] if opening else name


def on_gaps(verdicts: pd.Series, tolerance: float) -> str:
    """Say which gaps are past a tolerance, which are within it, and which are undecided."""
    verbs = {
        "exceeds": "exceeds it in",
        "within": "is within it in",
        "undecided": "is undecided in",
    }
    clauses = [
        f"{verb} {joined(map(spelled, verdicts.index[verdicts == verdict]))}"
        for verdict, verb in verbs.items()
        if (verdicts == verdict).any()
    ]
    return f"Against a tolerance of {tolerance:g}, the gap between groups {'; '.join(clauses)}."


def gap_text(title: str, gaps: pd.DataFrame) -> TextTable:
    """Return gaps and their verdicts, if they have any."""
    judged = int(gaps["verdict"].notna().any())
    rows = [
        [spelled(name, opening=True), *map(number, figures), *[verdict] * judged]
        for name, *figures, verdict in gaps.itertuples()
    ]
    return TextTable(title, ["", "Observed", "At least", "At most", *["Verdict"] * judged], rows)


def metric_tables(result: NumericAudit) -> dict[str, TextTable]:
    """Return each metric by group, and against the reference if there is one."""
    header = ["Group", "Cases", f"Observed ({level(result.credibility)} interval)"]
    table, at = result.by_group, result.groups.reference
    if at is not None:
        name = result.groups.names[at]
        header += [f"Ratio to {name}", f"Difference from {name}"]
        table = pd.concat([table, result.against_reference], axis=1)
    tables = {}
    for metric in table.index.unique("metric"):
        rows = [
            [str(group), count(n), *(ranged(*each) for each in np.reshape(figures, (-1, 3)))]
            for group, n, _, *figures in table.xs(metric, level="metric").itertuples()
        ]
        tables[metric] = TextTable(spelled(metric, opening=True), header, rows)
    return tables
