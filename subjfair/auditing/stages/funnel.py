"""Who reached, passed and left each stage, from columns that are blank for those who left."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from subjfair.auditing.contrasts import name_selected
from subjfair.base.checks import listing, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import BoolArray, Label
from subjfair.base.wording import counted
from subjfair.promises.harms import refuse_harm, sign_of_harm
from subjfair.promises.labels import read_labels
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.column import as_label
from subjfair.tables.reading import read_decisions

WHOLE = "all stages"


class Stage(NamedTuple):
    """What became of each row at one stage."""

    reached: BoolArray
    passed: BoolArray
    left: BoolArray  # just before it, without having been refused


def read_funnel(cases: Cases, selected: Any) -> dict[Label, Stage]:
    """Return each of the cases' stages in order, and then the `WHOLE`."""
    frame = cases.rows.frames["stages"]
    names = [*map(as_label, frame.columns)]
    if len({*names, WHOLE}) < max(len(names), 2) + 1:
        raise refusal("stages", f"must be two or more columns, each once, not {listing(names)}.")
    if isinstance(selected, Mapping) and (others := [s for s in selected if s not in names]):
        raise refusal("selected", f"names {listing(others)}, but the stages are {listing(names)}.")
    records = [
        _read_stage(cases, at, selected.get(name) if isinstance(selected, Mapping) else selected)
        for at, name in enumerate(names)
    ]
    recorded, passed = map(np.array, zip(*records, strict=True))

    stages = {}
    refused = np.zeros(len(cases), dtype=bool)
    # A column that says "not passed" of people who were already out does not show who reached it.
    shows_reached = []
    for at, name in enumerate(names):
        _refuse_returning(cases, name, passed[at] & refused)
        shows_reached.append(passed[at] if (recorded[at] & refused).any() else recorded[at])
        refused = refused | (recorded[at] & ~passed[at])
    is_in = np.ones(len(cases), dtype=bool)
    for at, name in enumerate(names):
        reached = is_in & recorded[at]
        goes_on = np.any(shows_reached[at:], axis=0)  # perhaps past a stage that they skip
        left = is_in & ~reached & ~goes_on
        stages[name] = Stage(reached, passed[at], left)
        is_in = is_in & ~left & (passed[at] | ~reached)
    everyone = np.ones(len(cases), dtype=bool)
    return stages | {WHOLE: Stage(everyone, passed[-1], ~everyone)}


def _read_stage(cases: Cases, at: int, selected: Any) -> tuple[BoolArray, BoolArray]:
    """Say which rows have a decision in one stage's column, and which of those pass."""
    column = cases.rows.frames["stages"].iloc[:, [at]]
    name = column.columns[0]
    values, entries = Axis.of(column)
    recorded = ~values.missing[entries]
    if not recorded.any():
        raise refusal("stages", f"has the column {name!r}, which is blank in every row.")
    rows = np.flatnonzero(recorded)
    source = replace(cases.rows, frames={"decisions": column}).take(rows)
    try:
        decided = read_decisions(
            replace(cases.take(rows), source=source), "decisions", randomized=True
        )
        if decided.get("probability") is not None:
            raise InputError("It holds scores. Say in a column of its own who passed.")
        actions, selected = name_selected(decided.labels("decisions"), selected)
        labels = read_labels(None, [*dict.fromkeys(actions)], None, selected)
        if labels.selected is None:
            raise labels.unselected("The audit")
        refuse_harm(sign_of_harm(labels, name))
    except InputError as error:
        raise error.after(f"Reading the stage {name!r}: ") from None
    passes = np.array([action == labels.actions[labels.selected] for action in actions])
    passed = np.zeros(len(cases), dtype=bool)
    passed[rows] = passes[decided.entries("decisions")]
    return recorded, passed


def _refuse_returning(cases: Cases, name: Label, returning: BoolArray) -> None:
    if returning.any():
        rows = cases.rows
        where = f"{counted(rows.sizes[returning].sum(), 'row')}{rows.first_of(returning)}"
        raise InputError(
            f"In {where}, someone passes {name!r} who had failed an earlier stage. Check the order "
            "of the stages, and ",
            Argument("selected"),
            ". If a refusal was overruled, record that stage as passed.",
        )
