"""An audit's verdicts in plain words: the headline, the reasons, and how the rows were read."""

import math
from collections.abc import Mapping
from itertools import compress

import numpy as np

from subjfair.auditing.contrasts import harm
from subjfair.auditing.decisions.premises import beyond_bracket, follow_up, premises, tipping_point
from subjfair.auditing.decisions.strata import without_peers
from subjfair.auditing.decisions.tables import AuditTables
from subjfair.base.wording import (
    counted,
    joined,
    level,
    points,
    share,
    some,
    words,
)
from subjfair.evidence.complete import widest_pair
from subjfair.evidence.layers import Strata
from subjfair.presenting.hiding import Hidden
from subjfair.promises.criteria import CRITERIA
from subjfair.promises.harms import ratios_of_selection
from subjfair.promises.labels import Labels
from subjfair.promises.promise import FOUR_FIFTHS, Gap, Parity, Promise, Ratio
from subjfair.promises.rates import FEW_EVENTS, with_names
from subjfair.tables.column import as_label

# What a gap is called, and whom it is among, by what it is adjusted for.
_GAP = {
    None: "gap between groups",
    "strata": "average gap inside strata",
    "controls": "average gap among comparable people",
}
_AMONG = {None: "", "strata": " in the same strata", "controls": " with like controls"}


def verdicts_of(result: AuditTables) -> dict[Promise, str]:
    """Return each promise's verdict."""
    return dict(zip(result.promises, result.gaps["verdict"], strict=True))


def headline(result: AuditTables, hidden: Hidden) -> str:
    """Return the verdicts and who is harmed, with what they assume and any doubts."""
    verdicts = verdicts_of(result)
    gaps = {promise: verdict for promise, verdict in verdicts.items() if isinstance(promise, Gap)}
    called = _GAP[result.adjusted_for]
    on_gaps = [
        _on_gaps(limit, {gap: v for gap, v in gaps.items() if gap.at_most == limit}, called)
        for limit in dict.fromkeys(gap.at_most for gap in gaps)
    ]
    # Where few are selected, a gap that is within the tolerance can still halve a group's chance.
    others = [
        _on_figure(promise, verdict, result.tally.labels)
        for promise, verdict in verdicts.items()
        if not isinstance(promise, Gap) and (result.question.promises or verdict == "exceeds")
    ]
    assumed = [proviso(result)] if "within" in verdicts.values() else []
    terms = [*_favoured(result, hidden), *premises(result), *result.groups.scope(), *assumed]
    harm = _who_is_harmed(result, hidden)
    return " ".join([*on_gaps, *others, *harm, *terms, *result.caveats])


def _who_is_harmed(result: AuditTables, hidden: Hidden) -> list[str]:
    """Name the pair of groups behind the first broken promise, unless one of them is hidden."""
    for promise in result.promises:
        if is_proved_openly(result, promise, hidden):
            metric, lower, higher, _ = result.reasons.loc[promise.name]
            return [harm(metric, result.groups.called(lower), result.groups.called(higher))]
    return []


def _favoured(result: AuditTables, hidden: Hidden) -> list[str]:
    """Say if a ratio to the reference is kept by a group that is surely far above it."""
    for promise, verdict in verdicts_of(result).items():
        if verdict != "within" or not isinstance(promise, Ratio) or promise.reference is None:
            continue
        for metric in metrics_of(result, promise):
            least = hidden.frame(result.against_reference)["ratio_lower"]
            above = least[least * promise.at_least > 1].index
            if groups := [result.groups.called(group) for group, of in above if of == metric]:
                return [
                    f"The {words(metric)} of the reference group is itself {_limits(promise)[1]} "
                    f"of that of {some(groups)}, which a ratio to the reference does not limit."
                ]
    return []


def is_proved_openly(result: AuditTables, promise: Promise, hidden: Hidden) -> bool:
    """Say whether two groups that are both shown prove a promise broken."""
    pair = result.reasons.loc[promise.name, ["group", "higher_group"]].tolist()
    return None not in pair and hidden.groups.keys().isdisjoint(pair)


def _on_gaps(tolerance: float, verdicts: dict[Gap, str], gap: str) -> str:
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
        return f"It is undecided whether the {gap} is within {limit}{which}."
    rest = f"; the data leave {on['undecided']} undecided" if "undecided" in on else ""
    return f"The {gap} {', and '.join(clauses)}{rest}."


def _on_figure(promise: Promise, verdict: str, labels: Labels) -> str:
    kept, broken = _limits(promise)
    if verdict == "undecided":
        return f"It is undecided whether the {words(promise.name)} is {kept}."
    figure = words(promise.name)
    if ratios_of_selection([promise]):
        figure = labels.for_guess(figure)
    return f"The {figure} is {kept if verdict == 'within' else broken}."


def _limits(promise: Promise) -> tuple[str, str]:
    """Say what a ratio or a share is if it keeps its promise, and if it does not."""
    least, most = promise.allowed
    if isinstance(promise, Ratio):
        limit = "four fifths" if least == FOUR_FIFTHS else f"{least:g}"
        return f"at least {limit}", f"below {limit}"
    return f"from {level(least)} to {level(most)}", f"outside {level(least)} to {level(most)}"


def proviso(result: AuditTables) -> str:
    """Say what a "within" takes for granted, which no data can show."""
    tally = result.tally
    needs = ["the rows are a random sample of all who were decided on"]
    if tally.cases.is_survey:
        needs = ["the weighted rows stand for all who were decided on"]
    if not tally.cases.n_clusters:
        of_counts = tally.cases.weighting == "counts"
        needs.append(
            "each count is of different people" if of_counts else "each row is a different person"
        )
    needs += ["no cluster is far larger than those seen"] * tally.cases.is_matched
    needs += ["those of unknown group are like the rest"] * bool(result.unknown and not tally.proxy)
    needs += ["outcomes are recorded correctly"] * bool(tally.labels.outcomes)
    return f"The verdicts assume that {joined(needs)}."


def reason(result: AuditTables, promise: Promise, hidden: Hidden) -> str:
    """Say what shows that a gap is too large, or what an undecided one is waiting for."""
    is_within = result.gaps.loc[promise.name, "verdict"] == "within"
    if not hidden.gaps or is_within or not isinstance(promise, Parity):
        return hidden.text(" ".join([_reason(result, promise), *tipping_point(result, promise)]))
    if not is_proved_openly(result, promise, hidden):
        return "the reason for its verdict could give hidden rates away."
    metric, lower, higher, _ = result.reasons.loc[promise.name]
    return (
        f"the {words(metric)} of {result.groups.called(lower)} is too far below that of "
        f"{result.groups.called(higher)} to be chance."
    )


def meaning(result: AuditTables, promise: Promise) -> str:
    """Say what a promise asks."""
    if isinstance(promise, Gap):
        beside = "" if promise.reference is None else " as in the reference group"
        return f"Asks that {CRITERIA[promise.criterion].meaning}{beside}."
    if isinstance(promise, Ratio):
        rates = joined(map(words, metrics_of(result, promise)))
        whose = "the highest" if promise.reference is None else "the reference group's"
        asks = f"Asks that the lowest {rates} is {_limits(promise)[0]} of {whose}."
        return asks + " It is 1 if no group's is lower." * (promise.reference is not None)
    return f"Asks that the share of everyone who is selected is {_limits(promise)[0]}."


def _reason(result: AuditTables, promise: Promise) -> str:
    called = result.groups.called
    metric, group, higher, more_rows = result.reasons.loc[promise.name]
    gap = result.gaps.loc[promise.name]
    observed, lower, upper, verdict = gap[["observed", "lower", "upper", "verdict"]]
    if verdict == "undecided" and (against := result.assumptions.against(promise.topics)):
        needs = joined(dict.fromkeys(each.statement for each in against))
        return f"a verdict would assume that {needs}, and the rows put that in doubt."
    if not isinstance(promise, Parity):
        return f"{share(observed)} were selected, so it is from {share(lower)} to {share(upper)}."
    if metric is None:
        return f"all groups are close enough, with {level(result.credibility)} credibility."
    if higher is not None and len(promise.rates(result.tally.labels).events) > FEW_EVENTS:
        return (
            f"the differences between {called(group)} and {called(higher)} add up to "
            f"at least {points(lower)} percentage points."
        )
    rates = result.by_group.xs(metric, level="metric")
    rate = words(metric)
    n = rates["n"].to_dict()[group]
    name = called(group)
    has_range = promise in result.ranged or promise in result.bracketed
    if higher is not None and (result.adjusted_for or has_range):
        by = (
            f"at most {upper:.3f} of"
            if isinstance(promise, Ratio)
            else f"at least {points(lower)} points below"
        )
        among = _AMONG[result.adjusted_for]
        return f"the {rate} of {name} is {by} that of {called(higher)}{among}."
    if promise in result.bracketed:
        return beyond_bracket(result, promise)
    if promise in result.ranged:
        waits = f"the verdict waits on what is missing, most of all for {name}."
        return f"{waits} {follow_up(result, promise)}"
    if higher is not None:
        shares = rates["observed"].to_dict()
        rate = f"observed {rate}" if result.question.pooling else rate
        sure = (
            f"the {rate} is {share(shares[group])} for {name} against "
            f"{share(shares[higher])} for {called(higher)}, too far apart to be chance."
        )
        if math.isclose(promise.figure(promise.distance(shares[higher], shares[group])), observed):
            return sure
        return f"{_on_widest(result, promise)} The verdict rests on another pair: {sure}"
    if n == 0:
        return f"there is no data for the {rate} of {name}, so no verdict can clear it."
    if math.isnan(more_rows) and result.by_stratum is not None and rates["observed"].any():
        return f"the {rate} of {name} cannot be compared with a group that shares no stratum."
    if math.isnan(more_rows) and result.tally.controls and rates["observed"].any():
        return f"too few of {name} are like those of some other group to compare its {rate}."
    if math.isnan(more_rows):
        return "nobody was selected, which leaves the ratio undefined."
    where = "like these" if result.adjusted_for else "from the smallest groups"
    ending = (
        "The gap seems to lie on the limit, so more rows may never settle it."
        if math.isinf(more_rows)
        else f"Roughly {counted(more_rows, 'more row')}, {where}, would settle it "
        "if their rates hold up."
    )
    return f"the verdict waits on {name}, whose {rate} rests on {counted(n)}. {ending}"


def _on_widest(result: AuditTables, promise: Parity) -> str:
    """Name the pair behind the observed figure, which may be too small to prove anything."""
    called = result.groups.called
    metrics = metrics_of(result, promise)
    names = result.groups.compared
    observed = result.by_group["observed"]
    shares = np.array([observed.xs(m, level="metric").iloc[: len(names)] for m in metrics])
    rate, higher, lower = widest_pair(promise, shares)
    return (
        f"the observed figure is that of the {words(metrics[rate])}, {share(shares[rate, lower])} "
        f"for {called(names[lower])} against {share(shares[rate, higher])} for "
        f"{called(names[higher])}, which could be chance."
    )


def reading(result: AuditTables) -> list[str]:
    """Say what was counted, and what the labels were taken to mean."""
    tally = result.tally
    labels = result.tally.labels
    by = f" by {joined(tally.groups.columns)}" if tally.groups.columns else ""
    lines = [
        f"Audited {counted(tally.sampled.everyone.sum())} in "
        f"{tally.groups.n_compared:,} groups{by}."
    ]
    if isinstance(tally.layers, Strata):
        lines.append(f"There are {len(tally.layers):,} strata.")
        if alone := without_peers(tally.sampled).sum():
            lines.append(f"Left out, with no other group in their stratum: {counted(alone)}.")
    if isinstance(cutoff := result.question.cutoff, Mapping):
        each = some([f"{as_label(point)} for {group}" for group, point in cutoff.items()])
        lines.append(f"The decision is 1 where the score is at least its group's cut-off: {each}.")
    elif cutoff is not None:
        above = "above its median of" if result.question.median else "at least"
        lines.append(f"The decision is 1 where the score is {above} {as_label(cutoff)}.")
    if tally.probabilities:
        lines.append("The decisions were read as each person's probability of the decision 1.")
    if tally.cases.is_survey:
        lines.append("Rates use the survey weights, and sizes count the sampled rows.")
    elif tally.cases.weighting:
        lines.append("Each row is as many cases as its count.")
    if tally.cases.n_clusters:
        lines.append(
            f"The rows are those of {tally.cases.n_clusters:,} people or clusters, each of which "
            "counts as one draw from the population."
        )
    if len(labels.actions) > FEW_EVENTS:
        lines.append(
            f"Small differences across the {len(labels.actions)} decisions add up to a gap."
        )
    lines += labels.reading
    if tally.groups.unknown:
        shown = some([*compress(tally.groups.names, tally.groups.is_unknown)])
        lines.append(
            f"The group is unknown for {counted(result.unknown)}, shown as {shown} and left out "
            "of the comparisons."
        )
    if result.diagnostics:
        lines.append(
            "The estimates are partially pooled, and the verdicts rest on the counts alone. "
            + result.diagnostics.describe()
        )
    return lines


def metrics_of(result: AuditTables, promise: Promise) -> list[str]:
    """List the metrics that a promise compares."""
    return with_names(promise.rates(result.tally.labels), result.tally.labels)[1]
