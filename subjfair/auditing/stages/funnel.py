"""Who reached, passed and left each stage, from columns that are blank for those who left."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from subjfair.auditing.contrasts import absent_among, name_selected
from subjfair.base.checks import listing, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import BoolArray, IntArray, Label
from subjfair.base.wording import counted
from subjfair.promises.harms import refuse_harm, sign_of_harm
from subjfair.promises.labels import read_labels
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.column import as_label
from subjfair.tables.naming import as_items
from subjfair.tables.reading import read_decisions

WHOLE = "all stages"


class Stage(NamedTuple):
    """What became of each row at one stage."""

    reached: BoolArray
    passed: BoolArray
    left: BoolArray  # just before it, without having been refused


class _Decided(NamedTuple):
    """One stage's column."""

    recorded: BoolArray  # whether each row has a decision
    labels: list[Label]
    entries: IntArray  # of the rows that do


def read_funnel(cases: Cases, selected: Any) -> dict[Label, Stage]:
    """Return each of the cases' stages in order, and then the `WHOLE`."""
    frame = cases.rows.frames["stages"]
    names = [*map(as_label, frame.columns)]
    if len({*names, WHOLE}) < max(len(names), 2) + 1:
        raise refusal("stages", f"must be two or more columns, each once, not {listing(names)}.")
    if isinstance(selected, Mapping) and (others := [s for s in selected if s not in names]):
        raise refusal("selected", f"names {listing(others)}, but the stages are {listing(names)}.")
    decided = {name: _read_stage(cases, at) for at, name in enumerate(names)}
    if not isinstance(selected, Mapping):
        _refuse_absent((label for own in decided.values() for label in own.labels), selected)
        selected = {name: _among(own.labels, selected) for name, own in decided.items()}
    records = [
        (own.recorded, _passed(name, own, selected.get(name))) for name, own in decided.items()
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


def _read_stage(cases: Cases, at: int) -> _Decided:
    column = cases.rows.frames["stages"].iloc[:, [at]]
    name = column.columns[0]
    values, entries = Axis.of(column)
    recorded = ~values.missing[entries]
    if not recorded.any():
        raise refusal("stages", f"has the column {name!r}, which is blank in every row.")
    rows = np.flatnonzero(recorded)
    source = replace(cases.rows, frames={"decisions": column}).take(rows)
    with _reading(name):
        decided = read_decisions(
            replace(cases.take(rows), source=source), "decisions", randomized=True
        )
        if decided.get("probability") is not None:
            raise InputError("It holds scores. Say in a column of its own who passed.")
    return _Decided(recorded, decided.labels("decisions"), decided.entries("decisions"))


def _among(labels: list[Label], selected: Any) -> Any:
    """Leave out the `selected` labels of other stages, unless this one has none of them."""
    absent = absent_among(labels, selected)
    return [label for label in as_items(selected) if as_label(label) not in absent] or selected


def _passed(name: Label, decided: _Decided, selected: Any) -> BoolArray:
    with _reading(name):
        _refuse_absent(decided.labels, selected)
        actions, selected = name_selected(decided.labels, selected)
        labels = read_labels(None, [*dict.fromkeys(actions)], None, selected)
        if labels.selected is None:
            raise labels.unselected("The audit")
        refuse_harm(sign_of_harm(labels, name))
    passes = np.array([action == labels.actions[labels.selected] for action in actions])
    passed = np.zeros_like(decided.recorded)
    passed[decided.recorded] = passes[decided.entries]
    return passed


def _refuse_absent(decisions: Iterable[Label], selected: Any) -> None:
    """Refuse a selected label that nobody got. If it is misspelt, its people count as refused."""
    decisions = [*dict.fromkeys(decisions)]
    for label in absent_among(decisions, selected):
        raise InputError(f"The selected label {label!r} is not one of {listing(decisions)}.")


@contextmanager
def _reading(stage: Label) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error.after(f"Reading the stage {stage!r}: ") from None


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
