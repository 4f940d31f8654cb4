"""Several models' decisions, counted jointly with each person's outcome and group."""

from collections.abc import Mapping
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
from subjfair.tables.axis import Axis
from subjfair.tables.checks import read_chances
from subjfair.tables.column import positions_in
from subjfair.tables.cuts import Points, cut_frames, plan_cuts
from subjfair.tables.rows import Rows, count_once, gather


class JointRows(NamedTuple):
    """The distinct rows, as positions among the labels and the listed groups."""

    actions: IntArray  # [model, row]
    outcome: IntArray
    group: IntArray
    weight: FloatArray
    people: IntArray | None
    labels: Labels
    groups: Listing
    unit: str  # what is assumed of the rows
    columns: dict[str, list[str]]


def _arguments(
    y_true: Any, models: Mapping[Label, Any], cutoffs: Mapping[Label, Any], given: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Points]]:
    """Return all that is read, and where it is cut."""
    shared = {"y_true": y_true} | {k: given[k] for k in ("sensitive_features", "clusters")}
    arguments = {f"model {name!r}": decisions for name, decisions in models.items()}
    arguments |= {name: value for name, value in shared.items() if value is not None}
    cuts = plan_cuts(arguments, given["cut_at"], None)
    cuts |= {f"model {n!r}": plan_cuts((), None, cutoffs[n]).get("decisions", {}) for n in models}
    return arguments, cuts


def counted_data(
    y_true: Any, models: Mapping[Label, Any], cutoffs: Mapping[Label, Any], given: Mapping[str, Any]
) -> Any:
    """Return the ``data`` for every audit. Counts cannot stand for rows that have their weights."""
    if (
        given["sample_weight"] is not None
        or given["counts"] is not None
        or given["sensitive_features"] is None
    ):
        return given["data"]
    arguments, cuts = _arguments(y_true, models, cutoffs, given)
    return count_once(arguments, given["data"], cuts, {"sensitive_features": MAX_GROUPS})


def count_jointly(
    y_true: Any, models: Mapping[Label, Any], cutoffs: Mapping[Label, Any], given: Mapping[str, Any]
) -> JointRows:
    """Read rows that each model's own audit has checked. `given` are those audits' keywords."""
    keys = {name: f"model {name!r}" for name in models}
    arguments, cuts = _arguments(y_true, models, cutoffs, given)
    rows = gather(
        arguments,
        data=given["data"],
        weights=given["sample_weight"],
        counts=given["counts"],
        cuts=cuts,
    )
    frames = cut_frames(rows.frames, rows.weights, cuts, None)[0]
    coded = {name: Axis.of(frames[name]) for name in arguments if name not in keys.values()}
    groups, group = coded["sensitive_features"]
    choice = Choice(given["pool"], given["leave_out"])
    listed = list_groups(groups, np.bincount(group, rows.weights).astype(float), choice)
    if listed.n_compared > MAX_COMPARED_GROUPS:
        many = f"There are {listed.n_compared:,} groups, past the limit of {MAX_COMPARED_GROUPS}."
        raise InputError(f"{many} Use ", Argument("pool"), " for the smallest.")

    outcomes = coded["y_true"][0].labels if "y_true" in coded else []
    decided = {n: _decisions(n, frames[keys[n]], rows, cutoffs[n], outcomes) for n in models}
    named = {n: name_selected(axis.labels, given["selected"]) for n, (axis, _) in decided.items()}
    actions = _shared_labels({name: found for name, (found, _) in named.items()}, outcomes)
    selected = name_selected([], given["selected"])[1]
    labels = read_labels(outcomes or None, actions, given["positive"], selected)

    parts = [positions_in(labels.actions, named[n][0])[decided[n][1]] for n in models]
    parts.append(listed.positions[group])
    parts.append(
        positions_in(labels.outcomes, outcomes)[coded["y_true"][1]] if outcomes else 0 * group
    )
    parts.append(coded["clusters"][1] if "clusters" in coded else 0 * group)
    totals = pd.Series(rows.weights).groupby(parts).sum()
    *action, group, outcome, person = np.array(totals.index.to_frame().T)
    columns = {name: [*frame.columns] for name, frame in rows.frames.items()}
    columns = {"decisions": [c for key in keys.values() for c in columns.pop(key)], **columns}
    columns[rows.weighting or "counts"] = [rows.weights_column]
    unit = "each weight counts real people" if rows.weighted else "each row is another person"
    return JointRows(
        np.array(action),
        outcome,
        group,
        totals.to_numpy(),
        person if "clusters" in coded else None,
        labels,
        listed,
        "the clusters are independent" if "clusters" in coded else unit,
        {name: each for name, each in columns.items() if all(isinstance(c, str) for c in each)},
    )


def _shared_labels(found: Mapping[Label, list[Label]], outcomes: list[Label]) -> list[Label]:
    """Return the models' decisions. One under two names would seem to change for everyone."""
    actions = [*dict.fromkeys(label for own in found.values() for label in own)]
    most = max(2, *(len(set(own)) for own in found.values()))
    if len(actions) > most and not set(actions) <= set(outcomes):
        each = "; ".join(f"{name!r} has {listing(own)}" for name, own in found.items())
        raise InputError(f"The models' decisions have different labels: {each}. Label them alike.")
    return actions


def _decisions(
    name: Label, frame: pd.DataFrame, rows: Rows, cutoff: Any, outcomes: list[Label]
) -> tuple[Axis, IntArray]:
    frames = cut_frames({"decisions": frame}, rows.weights, plan_cuts((), None, cutoff), cutoff)[0]
    if read_chances(Rows(frames, rows.weights, rows.sizes), outcomes) is not None:
        fault = f"The model {name!r} gives numbers between 0 and 1, and compare needs decisions."
        raise InputError(f"{fault} If they are scores, give ", Argument("cutoff"), ".")
    return Axis.of(frames["decisions"])
