"""What an audit assumes of strata and of missing data, and what would make it surer, in words."""

import math

import numpy as np

from subjfair.auditing.contrasts import on_controls
from subjfair.auditing.decisions.tables import AuditTables
from subjfair.base.wording import count, counted, joined, words
from subjfair.evidence.layers import Strata
from subjfair.evidence.outcomes import Extrapolated
from subjfair.presenting.common import assumed_of_cases
from subjfair.promises.promise import Promise


def premises(result: AuditTables) -> list[str]:
    """Say what every verdict rests on, whichever way it goes."""
    tally = result.tally.sampled
    said = []
    if isinstance(tally.layers, Strata):
        axis = tally.layers.axis
        same = joined(axis.names) if axis.is_named else "stratum"
        said.append(
            f"Gaps are averaged over people of the same {same}, which assumes that they are "
            "comparable, and clears nothing about who is in which stratum."
        )
    if tally.controls:
        said.append(on_controls(tally.controls))
    if result.bracketed:
        said += _on_bracket(result)
    if tally.proxy and (result.ranged or not result.bracketed):
        said.append(_on_groups(result))
    if lacking := tally.without_outcome.sum():
        said.append(f"The outcome is missing for {counted(lacking)}, {_on_outcomes(result)}.")
    return said


def _on_bracket(result: AuditTables) -> list[str]:
    cases = result.tally.sampled.cases
    which = f" on {joined(words(each.name) for each in result.bracketed)}" * bool(result.ranged)
    said = [
        f"The groups come from a proxy, and the verdicts{which} assume its bracket: that it is "
        "calibrated, and that the truth lies between weighting by it and regressing on it."
    ]
    if known := cases.weight[~cases.blank].sum():
        said.append(f"Those verdicts use the known groups of {counted(known)} only to check that.")
    if lacking := cases.weight[np.isnan(cases["proxy"][:, 0])].sum():
        said.append(
            f"Nothing is assumed of the groups of {counted(lacking)} with no probabilities."
        )
    if result.tally.labels.outcomes and not (result.ranged or result.question.promises):
        said.append("The bracket cannot judge rates among people with one outcome or decision.")
    return said


def _on_groups(result: AuditTables) -> str:
    if known := result.tally.sampled.everyone[..., :-1].sum():
        return (
            f"The group is known for {counted(known)}, which are assumed to be a random few of "
            "those with each decision, and not people who chose to say."
        )
    return (
        "Nobody's group is known. The bounds assume that the probabilities are calibrated for "
        "these people, and are usually too wide to decide."
    )


def _on_outcomes(result: AuditTables) -> str:
    assumed = result.question.missing_outcomes
    tally = result.tally.sampled
    if isinstance(assumed, Extrapolated):
        return (
            f"whose odds are assumed to be within a factor of {assumed.gamma:g} of what the score "
            "predicts in their group"
        )
    if assumed == "unknown":
        return "of which nothing is assumed"
    alike = "decision" if tally.proxy else "group and decision"
    said = f"which are assumed to be like the known ones of the same {alike}"
    cases = tally.as_given.sum(axis=-1)
    seen = cases[:, :-1].sum(axis=1)
    lacking = cases[:, -1]
    if tally.proxy:
        seen = seen.sum(axis=1)
        lacking = lacking.sum(axis=1)
    if unmatched := lacking[seen == 0].sum():
        said += f"; {count(unmatched)} have no such match, so nothing is assumed of them"
    return said


def follow_up(result: AuditTables, promise: Promise) -> str:
    """Say how many of the incomplete rows to complete."""
    tally = result.tally.sampled
    rows = result.reasons.loc[promise.name, "more_rows"]
    lacking = tally.without_outcome.sum(axis=1) * promise.rates(tally.labels).uses_outcomes
    what = joined(["outcomes"] * bool(lacking.any()) + ["groups"] * bool(tally.proxy))
    if math.isinf(rows):
        return f"Even with all of the {what} it would probably take more rows than these."
    if tally.proxy:
        whom = "people, drawn at random,"
    else:
        refused = tally.labels.selected is not None and not lacking[tally.labels.selected]
        whom = f"of the {count(lacking.sum())} {'refused' if refused else 'cases'}"
        whom += " who have none, drawn at random,"
    foreseen, at_random = result.ranged[promise]
    if foreseen:
        effect = "settle it if the rates hold up"
    else:
        effect = "bring its margin of error down to the size of its limit"
    if lacking.any() and result.question.missing_outcomes != "at_random":
        effect += (
            f", if the rest are then taken as {'missing at random' if at_random else 'unknown'}"
        )
    return f"Learning the {what} of roughly {count(rows)} {whom} would {effect}."


def beyond_bracket(result: AuditTables, promise: Promise) -> str:
    """Say what would settle a promise that the bracket leaves undecided."""
    rows = result.reasons.loc[promise.name, "more_rows"]
    if math.isnan(rows):
        return "the probabilities do not tell the groups apart."
    if math.isinf(rows):
        return (
            "the limit lies inside the bracket or close to it, so more rows may never settle it. "
            "The true groups of a random few could, without the bracket."
        )
    return (
        f"the bracket's ends are too unsure. Roughly {counted(rows, 'more row')}, like these, "
        "would settle it if the rates hold up."
    )


def tipping_point(result: AuditTables, promise: Promise) -> list[str]:
    """Say at which Γ the verdict on extrapolated outcomes changes."""
    if result.sensitivity is None or promise.name not in result.sensitivity.index:
        return []
    if result.assumptions.against(promise.topics):
        return []
    verdicts = result.sensitivity.loc[promise.name, "verdict"]
    if verdicts.iloc[0] == "undecided":
        return ["It is undecided even if the score predicts the missing outcomes exactly."]
    last = verdicts.index[verdicts != "undecided"].max()
    if math.isinf(last):
        return ["That holds whatever the missing outcomes are."]
    kept = "kept" if verdicts.iloc[0] == "within" else "broken"
    if last == 1:
        return [f"The limit is surely {kept} only if the score predicts the outcomes exactly."]
    return [
        f"The limit is surely {kept} up to a factor of Γ = {last:g}, and is undecided past that."
    ]


def assumed_by(result: AuditTables) -> list[str]:
    """List all that the figures take for granted, beyond what the rows can speak to."""
    tally = result.tally
    *assumed, scope = assumed_of_cases(outcomes=bool(tally.labels.outcomes))
    if result.diagnostics:
        assumed.append(
            "The rates are partially pooled: a small group is taken to resemble the groups that it "
            "shares a trait with, until its own cases say otherwise. That can hide harm to one "
            "small group, so no verdict rests on it."
        )
    elif result.bracketed and not result.ranged:
        assumed.append(
            "The probabilities were not fitted on the features that the decisions use. Within a "
            "group the proxy goes the way of the gap, and so does the group at any one probability."
        )
    elif tally.controls:
        assumed.append(
            "The learners follow how the controls bear on the group or on the decision. The bounds "
            "allow for part of the spread between two learners, and not for what both of them miss."
        )
    else:
        assumed.append(
            "Each estimate starts from a flat prior, worth one pseudo-count on each side. The "
            "bounds on the gaps hold even if one more case is placed as unfavourably as it can be."
        )
    if tally.cases.n_clusters:
        assumed.append(
            "Different people, or clusters, are independent. One's own rows need not be."
        )
    if tally.cases.is_survey:
        assumed.append("Each row is one sampled case. Its weight adds nothing to the evidence.")
    elif tally.cases.weighting:
        assumed.append("Each count is of that many real people.")
    if tally.probabilities:
        assumed.append("Each person is selected at random, with the probability given for them.")
    if result.unknown:
        assumed.append("The people whose group is unknown would not change the groups' rates.")
    return [*assumed, *premises(result), *result.groups.scope(), scope]
