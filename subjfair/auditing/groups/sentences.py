"""An audit's verdicts in plain words: the headline, the reasons, and how the rows were read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.audited import Audited
from subjfair.auditing.groups.counts import Tally
from subjfair.base.wording import (
    counted,
    joined,
    level,
    points,
    share,
    title,
    words,
)
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.diagnostics import Diagnostics
from subjfair.promises.criteria import CRITERIA
from subjfair.promises.promise import FOUR_FIFTHS, Gap, Parity, Promise, Ratio
from subjfair.promises.rates import FEW_EVENTS, with_names
from subjfair.tables.column import MISSING


@dataclass(frozen=True, eq=False, repr=False)
class AuditTables(Audited):
    """What an audit found, before it is put in words. `Audit` documents it."""

    by_group: pd.DataFrame
    gaps: pd.DataFrame
    reasons: pd.DataFrame
    selection: pd.DataFrame | None
    diagnostics: Diagnostics | None
    tolerance: float
    seed: int
    tally: Tally
    promises: Sequence[Promise]
    chosen: bool  # Whether the user chose the promises.
    mcmc: Chains | None

    @property
    def unknown(self) -> float:
        """The number of cases whose group is missing, in any of its columns."""
        return float(np.delete(self.tally.table, self.tally.known, axis=-1).sum())


def describe_audit(result: AuditTables) -> str:
    """Return the verdict, the most telling reason of each kind, and how the rows were read."""
    first = {verdict: promise for promise, verdict in reversed(_verdicts(result).items())}
    telling = [
        p for p, verdict in _verdicts(result).items() if verdict != "within" and first[verdict] is p
    ]
    reasons = [f"{title(promise.name)}: {reason(result, promise)}" for promise in telling]
    return "\n".join([headline(result), *reasons, " ".join(reading(result))])


def _verdicts(result: AuditTables) -> dict[Promise, str]:
    return dict(zip(result.promises, result.gaps["verdict"], strict=True))


def headline(result: AuditTables) -> str:
    """Return the verdicts, with what they assume and whatever puts them in doubt."""
    verdicts = _verdicts(result)
    gaps = {promise: verdict for promise, verdict in verdicts.items() if isinstance(promise, Gap)}
    on_gaps = [
        _on_gaps(limit, {gap: verdict for gap, verdict in gaps.items() if gap.at_most == limit})
        for limit in dict.fromkeys(gap.at_most for gap in gaps)
    ]
    # Where few are selected, a gap that is within the tolerance can still halve a group's chance.
    others = [
        _on_figure(promise, verdict)
        for promise, verdict in verdicts.items()
        if not isinstance(promise, Gap) and (result.chosen or verdict == "exceeds")
    ]
    assumed = [_assumed(result)] if "within" in verdicts.values() else []
    said = [*on_gaps, *others, *assumed] if result.chosen else [*on_gaps, *assumed, *others]
    return " ".join([*said, *result.caveats])


def _on_gaps(tolerance: float, verdicts: dict[Gap, str]) -> str:
    limit = f"the tolerance of {100 * tolerance:g} percentage points"
    on = {
        verdict: joined(words(gap.name) for gap in verdicts if verdicts[gap] == verdict)
        for verdict in verdicts.values()
    }
    clauses: list[str] = []
    for verdict, verb in (("exceeds", "exceeds"), ("within", "is within")):
        if verdict in on:
            clauses.append(f"{verb} {'it' if clauses else limit} on {on[verdict]}")
    if not clauses:
        which = f" on {on['undecided']}" if len(verdicts) == 1 else ""
        return f"It is undecided whether the gap between groups is within {limit}{which}."
    rest = f"; the data leave {on['undecided']} undecided" if "undecided" in on else ""
    return f"The gap between groups {', and '.join(clauses)}{rest}."


def _on_figure(promise: Promise, verdict: str) -> str:
    kept, broken = _limits(promise)
    if verdict == "undecided":
        return f"It is undecided whether the {words(promise.name)} is {kept}."
    return f"The {words(promise.name)} is {kept if verdict == 'within' else broken}."


def _limits(promise: Promise) -> tuple[str, str]:
    """Say what a ratio or a share is if it keeps its promise, and if it does not."""
    least, most = promise.allowed
    if isinstance(promise, Ratio):
        limit = "four fifths" if least == FOUR_FIFTHS else f"{least:g}"
        return f"at least {limit}", f"below {limit}"
    return f"from {level(least)} to {level(most)}", f"outside {level(least)} to {level(most)}"


def _assumed(result: AuditTables) -> str:
    """Say what a "within" takes for granted, which no data can show."""
    tally = result.tally
    unit = "each weight counts real people" if tally.weighted else "each row is another person"
    needs = ["the rows are a random sample of all who were decided on"]
    needs += [unit] * (tally.rows is None)
    needs += ["outcomes are recorded rightly"] * bool(tally.labels.outcomes)
    needs += ["small groups resemble their neighbours"] * bool(result.diagnostics)
    return f"The verdicts assume that {joined(needs)}."


def reason(result: AuditTables, promise: Promise) -> str:
    """Say what shows that a gap is too large, or what an undecided one is waiting for."""
    metric, group, higher, more_rows = result.reasons.loc[promise.name]
    observed, _, lower, upper, verdict = result.gaps.loc[promise.name]
    if metric is None and verdict == "undecided" and result.tally.has_one_decision:
        return "every decision is the same, which shows nothing."
    if not isinstance(promise, Parity):
        return f"{share(observed)} were selected, so it is from {share(lower)} to {share(upper)}."
    if metric is None:
        return f"all groups are close enough, with {level(result.credibility)} credibility."
    if higher is not None and len(promise.rates(result.tally.labels).events) > FEW_EVENTS:
        return (
            f"the differences between {_called(group)} and {_called(higher)} add up to at least "
            f"{points(lower)} percentage points."
        )
    rates = result.by_group.xs(metric, level="metric")
    rate, n = words(metric), rates["n"].to_dict()[group]
    name = _called(group)
    if higher is not None:
        shares = rates["observed"].to_dict()
        return (
            f"the {rate} is {share(shares[group])} for {name} against "
            f"{share(shares[higher])} for {_called(higher)}, too far apart to be chance."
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


def explain(result: AuditTables, promise: Promise) -> str:
    """Say what a promise asks, and why it got its verdict."""
    if isinstance(promise, Gap):
        meaning = CRITERIA[promise.criterion].meaning
    elif isinstance(promise, Ratio):
        rates = joined(map(words, metrics_of(result, promise)))
        meaning = f"the lowest {rates} is {_limits(promise)[0]} of the highest"
    else:
        meaning = f"the share of everyone who is selected is {_limits(promise)[0]}"
    return f"Asks that {meaning}. Here, {reason(result, promise)}"


def reading(result: AuditTables) -> list[str]:
    """Say what was counted, and what the labels were taken to mean."""
    tally, labels = result.tally, result.tally.labels
    lines = [f"Audited {counted(tally.table.sum())} in {len(tally.known):,} groups."]
    if tally.probabilities:
        lines.append("The decisions were read as each person's probability of the decision 1.")
    if tally.weighted and tally.rows is None:
        lines.append("Each weight counts as that many cases.")
    if tally.rows is not None:
        lines.append(
            f"The rows are those of {tally.rows.person.max() + 1:,} people or clusters, each of "
            "which counts as one draw from the population."
        )
    if len(labels.actions) > FEW_EVENTS:
        lines.append(
            f"Small differences across the {len(labels.actions)} decisions add up to a gap."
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


def metrics_of(result: AuditTables, promise: Promise) -> list[str]:
    """List the metrics that a promise compares."""
    return with_names(promise.rates(result.tally.labels), result.tally.labels)[1]
