"""An audit in plain words, the same in a notebook, the terminal and the report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.groups.counts import Tally
from subjfair.auditing.groups.estimates import below_four_fifths
from subjfair.base.wording import (
    TextTable,
    count,
    counted,
    interval,
    joined,
    level,
    points,
    share,
    title,
    words,
)
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.diagnostics import Diagnostics
from subjfair.promises.criteria import CRITERIA, METRICS
from subjfair.promises.promise import Parity, Ratio
from subjfair.promises.rates import with_names
from subjfair.tables.column import MISSING

IMPACT_RATIO = Ratio().name
_UNKNOWN = f"Unknown {MISSING}"  # Real tables often have a group called "Unknown" as well.


@dataclass(frozen=True, eq=False, repr=False)
class AuditTables:
    """What an audit found, before it is put in words. `Audit` documents it."""

    by_group: pd.DataFrame
    gaps: pd.DataFrame
    reasons: pd.DataFrame
    selection: pd.DataFrame | None
    diagnostics: Diagnostics | None
    tolerance: float
    credibility: float
    seed: int
    tally: Tally
    promises: Sequence[Parity]
    mcmc: Chains | None

    @property
    def unknown(self) -> float:
        """The number of cases whose group is missing, in any of its columns."""
        return float(np.delete(self.tally.table, self.tally.known, axis=-1).sum())


def describe_audit(result: AuditTables) -> str:
    """Return the verdict, the most telling reason of each kind, and how the rows were read."""
    verdicts = result.gaps["verdict"]
    firsts = verdicts[verdicts != "within"].drop_duplicates().index
    reasons = [f"{title(name)}: {reason(result, name)}" for name in firsts]
    return "\n".join([headline(result), *reasons, " ".join(reading(result))])


def headline(result: AuditTables) -> str:
    """Return the verdicts on the gaps as one sentence, and say if the four-fifths rule fails."""
    # Where few are selected, a gap that is within the tolerance can still halve a group's chance.
    fails = result.gaps["verdict"].get(IMPACT_RATIO) == "exceeds"
    return _on_gaps(result) + (" The impact ratio is below four fifths." if fails else "")


def _on_gaps(result: AuditTables) -> str:
    verdicts = result.gaps["verdict"].drop(IMPACT_RATIO, errors="ignore")
    limit = f"the tolerance of {100 * result.tolerance:g} percentage points"
    on = {
        verdict: joined(map(words, names))
        for verdict, names in verdicts.groupby(verdicts).groups.items()
    }
    clauses: list[str] = []
    for verdict, verb in (("exceeds", "exceeds"), ("within", "is within")):
        if verdict in on:
            clauses.append(f"{verb} {'it' if clauses else limit} on {on[verdict]}")
    if not clauses:
        return f"It is undecided whether the gap between groups is within {limit}."
    rest = f"; the data leave {on['undecided']} undecided" if "undecided" in on else ""
    return f"The gap between groups {', and '.join(clauses)}{rest}."


def reason(result: AuditTables, criterion: str) -> str:
    """Say what shows that a gap is too large, or what an undecided one is waiting for."""
    metric, group, higher, more_rows = result.reasons.loc[criterion]
    if metric is None:
        return f"all groups are close enough, with {level(result.credibility)} credibility."
    rates = result.by_group.xs(metric, level="metric")
    rate, n = words(metric), rates["n"].to_dict()[group]
    name = _called(group)
    if higher is not None:
        observed = rates["observed"].to_dict()
        return (
            f"the {rate} is {share(observed[group])} for {name} against "
            f"{share(observed[higher])} for {_called(higher)}, too far apart to be chance."
        )
    if n == 0:
        return f"{name} has no data for its {rate}, so no verdict can clear it."
    if math.isnan(more_rows):
        return "nobody was selected, which leaves the ratio undefined."
    ending = (
        "The gap seems to lie on the limit, so more rows may never settle it."
        if math.isinf(more_rows)
        else f"Roughly {counted(more_rows, 'more row')}, from the smallest groups, would settle it "
        "if their rates hold up."
    )
    return f"the verdict waits on {name}, whose {rate} rests on {counted(n)}. {ending}"


def _called(group: Any) -> str:
    return group if isinstance(group, str) else f"group {group}"


def explain(result: AuditTables, criterion: str) -> str:
    """Say what a criterion asks, and why it got its verdict."""
    four_fifths = "the lowest selection rate is at least four fifths of the highest"
    meaning = four_fifths if criterion == IMPACT_RATIO else CRITERIA[criterion].meaning
    return f"Asks that {meaning}. Here, {reason(result, criterion)}"


def reading(result: AuditTables) -> list[str]:
    """Say what was counted, and what the labels were taken to mean."""
    tally, labels = result.tally, result.tally.labels
    lines = [f"Audited {counted(tally.table.sum())} in {len(tally.known):,} groups."]
    if tally.probabilities:
        lines.append("The decisions were read as each person's probability of the decision 1.")
    if tally.weighted:
        lines.append("Each weight counts as that many cases.")
    if len(labels.actions) > 3:  # With up to three, the largest difference is also the total.
        lines.append(
            f"Each of the {len(labels.actions)} decisions is compared by itself, so small "
            "differences in many of them do not add up to a gap."
        )
    if labels.selected is not None:
        lines.append(f"Selected means the decision {labels.actions[labels.selected]!r}.")
    if labels.positive is not None:
        lines.append(f"The positive outcome is {labels.outcomes[labels.positive]!r}.")
    if result.unknown:
        lines.append(
            f"The group is unknown for {counted(result.unknown)}, shown as {MISSING} and left out "
            "of the comparisons."
        )
    if result.diagnostics:
        lines.append(f"The rates are partially pooled. {result.diagnostics.describe()}")
    return lines


def gaps_table(result: AuditTables) -> TextTable:
    """Return the verdicts. The mean is left out: tiny groups inflate it, and it decides nothing."""
    rows = []
    for name, gap in result.gaps.iterrows():
        write = ratio if name == IMPACT_RATIO else points
        verdict = gap["verdict"]
        if name == IMPACT_RATIO:
            verdict = {"exceeds": "under 0.8", "within": "0.8 or more"}.get(verdict, verdict)
        bounds = (write(gap[column]) for column in ("observed", "lower", "upper"))
        rows.append([title(name), *bounds, verdict])
    return TextTable(
        "The largest gap between two groups, in percentage points (the impact ratio is a ratio)",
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
    labels = result.tally.labels
    names = (with_names(promise.rates(labels), labels)[1] for promise in result.promises)
    return list(dict.fromkeys(chain.from_iterable(names)))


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
