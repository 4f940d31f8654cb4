"""Several models' decisions, counted jointly with each person's outcome and group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.auditing.contrasts import name_selected
from subjfair.auditing.listing import Choice, Listing, list_groups
from subjfair.base.checks import listing
from subjfair.base.errors import Argument, InputError
from subjfair.base.limits import MAX_COMPARED_GROUPS, MAX_GROUPS
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.promises.labels import Labels, read_labels
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.axis import Axis
from subjfair.tables.cases import read_cases
from subjfair.tables.column import positions_in
from subjfair.tables.cuts import cut_frames, plan_cuts
from subjfair.tables.rows import Rows, count_once


class JointRows(NamedTuple):
    """The distinct rows, as positions among the labels and the listed groups."""

    actions: IntArray  # [model, row]
    outcome: IntArray
    group: IntArray
    weight: FloatArray
    sampled: FloatArray  # how many real people each row is, whatever their survey weights
    people: IntArray | None
    labels: Labels
    groups: Listing
    assumptions: Assumptions  # of the rows, as they were read
    columns: dict[str, list[str]]


def _argument(model: Label) -> str:
    return f"decisions of {model!r}"


def _arguments(
    y_true: Any, models: Mapping[Label, Any], given: Mapping[str, Any], *keywords: str
) -> dict[str, Any]:
    """Return the models' decisions, the outcomes and any of some `keywords` that were given."""
    arguments = {_argument(name): decisions for name, decisions in models.items()}
    shared = {"y_true": y_true} | {name: given[name] for name in keywords}
    return arguments | {name: value for name, value in shared.items() if value is not None}


def counted_data(
    y_true: Any, models: Mapping[Label, Any], cutoffs: Mapping[Label, Any], given: Mapping[str, Any]
) -> Any:
    """Return the ``data`` for every audit, so that an engine counts its table only once."""
    if given["sensitive_features"] is None:
        return given["data"]
    keywords = "sensitive_features", "clusters", "sample_weight", "counts"
    arguments = _arguments(y_true, models, given, *keywords)
    cuts = plan_cuts(arguments, given["cut_at"], None)
    for name in models:
        cuts[_argument(name)] = plan_cuts((), None, cutoffs[name]).get("decisions", {})
    return count_once(arguments, given["data"], cuts, {"sensitive_features": MAX_GROUPS})


def count_jointly(
    y_true: Any, models: Mapping[Label, Any], cutoffs: Mapping[Label, Any], given: Mapping[str, Any]
) -> JointRows:
    """Read rows that each model's own audit has checked. `given` are those audits' keywords."""
    cases = read_cases(
        _arguments(y_true, models, given, "sensitive_features"),
        data=given["data"],
        weights=given["sample_weight"],
        counts=given["counts"],
        clusters=given["clusters"],
        assume=given["assume"],
        audited=True,
        cut_at=given["cut_at"],
    )
    rows = cases.rows
    groups, group, _ = cases.coded["groups"]
    listed = list_groups(groups, cases.count("groups"), Choice(given["pool"], given["leave_out"]))
    if listed.n_compared > MAX_COMPARED_GROUPS:
        many = f"There are {listed.n_compared:,} groups, past the limit of {MAX_COMPARED_GROUPS}."
        raise InputError(f"{many} Use ", Argument("pool"), " for the smallest.")

    coded = cases.coded.get("outcomes")
    outcomes = coded.axis.labels if coded else []
    decided = {name: _decisions(name, rows, cutoffs[name]) for name in models}
    named = {n: name_selected(axis.labels, given["selected"]) for n, (axis, _) in decided.items()}
    actions = _shared_labels({name: found for name, (found, _) in named.items()}, outcomes)
    selected = name_selected([], given["selected"])[1]
    labels = read_labels(outcomes or None, actions, given["positive"], selected)

    parts = [positions_in(labels.actions, named[n][0])[decided[n][1]] for n in models]
    parts.append(listed.positions[group])
    parts.append(positions_in(labels.outcomes, outcomes)[coded.entries] if coded else 0 * group)
    parts.append(0 * group if cases.people is None else cases.people)
    totals = pd.DataFrame({"weight": rows.weights, "sampled": rows.sampled}).groupby(parts).sum()
    *action, group, outcome, person = np.array(totals.index.to_frame().T)
    sizes = np.bincount(group, totals["sampled"], len(listed)).astype(float)

    columns = cases.columns
    deciding = [column for name in models for column in columns.pop(_argument(name), ())]
    return JointRows(
        actions=np.array(action),
        outcome=outcome,
        group=group,
        weight=totals["weight"].to_numpy(),
        sampled=totals["sampled"].to_numpy(),
        people=None if cases.people is None else person,
        labels=labels,
        groups=replace(listed, sizes=sizes),
        assumptions=cases.assumptions,
        columns={"decisions": deciding, **columns} if deciding else columns,
    )


def _shared_labels(found: Mapping[Label, list[Label]], outcomes: list[Label]) -> list[Label]:
    """Return the models' decisions. One under two names would seem to change for everyone."""
    actions = [*dict.fromkeys(label for own in found.values() for label in own)]
    most = max(2, *(len(set(own)) for own in found.values()))
    if len(actions) > most and not set(actions) <= set(outcomes):
        each = "; ".join(f"{name!r} has {listing(own)}" for name, own in found.items())
        raise InputError(f"The models' decisions have different labels: {each}. Label them alike.")
    return actions


def _decisions(model: Label, rows: Rows, cutoff: Any) -> tuple[Axis, IntArray]:
    scores = {"decisions": rows.frames[_argument(model)]}
    frames, _ = cut_frames(scores, rows.weights, plan_cuts((), None, cutoff), cutoff)
    return Axis.of(frames["decisions"])
