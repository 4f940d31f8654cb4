"""From a user's batch to a monitor's counts, with its people and its labels checked."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.monitor.batches import Batch, Batches
from subjfair.auditing.monitor.bets import allowance
from subjfair.auditing.monitor.classes import by_class
from subjfair.auditing.monitor.marks import mark_batch
from subjfair.auditing.monitor.overlap import Overlap, estimate_overlap
from subjfair.auditing.monitor.people import (
    CLUSTERS,
    FIRST_COLUMNS,
    ORDER,
    ROWS,
    People,
    sketch_people,
    table_to_sketch,
)
from subjfair.auditing.monitor.proxy.cases import by_proxy, refuse_other_groups
from subjfair.auditing.monitor.relabelling import misspelling_signs, renaming_signs
from subjfair.auditing.monitor.repeats import find_repeat
from subjfair.auditing.monitor.settings import MonitorSettings, needs_outcomes
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.evidence.proxy_options import check_proxy
from subjfair.evidence.signs.counts import BY_CHANCE
from subjfair.tables.assumptions import Assumption, Assumptions, allowed_for
from subjfair.tables.cases import Cases
from subjfair.tables.cuts import points_of
from subjfair.tables.engines import rereadable
from subjfair.tables.naming import pool_name
from subjfair.tables.reading import read_cases
from subjfair.tables.sources import CountedRows

_IF_OTHERS = (
    "If they are different people, give ",
    Argument("assume", "{}=['independent_rows']", "{} independent_rows"),
    ".",
)
_SHOWN_BY = {
    CLUSTERS: "The clusters show",
    ROWS: "Identical rows show",
    FIRST_COLUMNS: "Rows that are identical in many columns show",
    ORDER: "The order of the rows shows",
    None: "Equal counts suggest",
}


def read_batch(
    settings: MonitorSettings, arguments: Mapping[str, Any], data: Any, **rows: Any
) -> tuple[Cases, pd.DataFrame | None]:
    """Read a batch's `arguments`, under the options for its `rows`. Also return its table."""
    rows["assume"] = [*settings.assume, *Assumptions.given(rows["assume"]).overruled]
    proxy, names = check_proxy(arguments["group_probabilities"], None, data)
    settings.check_groups(proxy)
    required = ["decisions"] if settings.by_proxy else ["decisions", "sensitive_features"]
    arguments = {**arguments, "group_probabilities": proxy}
    read = partial(
        read_cases,
        {name: each for name, each in arguments.items() if each is not None or name in required},
        **rows,
        randomized=settings.randomized,
        missing_outcomes="at_random",
        audited=True,
        cut_at=settings.cut_at,
        cutoffs={"decisions": settings.cutoff},
    )
    if not isinstance(data, pd.DataFrame | CountedRows | None):
        data = rereadable(data)
    cases = read(data=data)
    _check_outcomes(cases, settings)
    if isinstance(data, pd.DataFrame | None):
        table = data
    elif _are_different_people(cases) or rows["counts"] is not None:
        table = None
    elif (table := table_to_sketch(cases, data)) is not None:
        cases = read(data=table)
    if settings.by_proxy:
        cases = by_proxy(cases, settings, names, table)
    return cases, table


def add_batch(
    batches: Batches, cases: Cases, table: pd.DataFrame | None, name: Label | None
) -> Batches | None:
    """Return the batches with a new one, or with an earlier one's outcomes. A repeat gives None."""
    has_proxy = batches.settings.by_proxy
    if has_proxy:
        refuse_other_groups(batches.groups, cases.coded["groups"].axis)
    key = batches.key or _first_key(cases)
    people = [] if _are_different_people(cases) else sketch_people(cases, table, key)
    batch = replace(_described(cases, table, name), sketches=tuple(p.sketch for p in people))
    grown, labelled = replace(batches, key=key).plus(cases, batch)
    if cases.cluster is not None and not has_proxy:
        grown.design_effect[-1] = [
            each.design_effect_of(labelled) for each in by_class(grown).values()
        ]
    renamed = Assumptions.given(cases.assumptions.overruled).plus(_renaming_signs(grown))
    renamed = renamed.plus(_misspelling_signs(batches, grown, cases))
    renamed.require()

    # Randomised decisions repeat each row, and the first of them are in the cases' order.
    overlaps = [*_overlaps(grown, cases, labelled.entries("groups")[: len(cases)], people)]
    repeat = find_repeat(grown, overlaps[0].shared)
    if repeat.of is not None:
        if grown.has_outcomes[-1] and not grown.has_outcomes[repeat.of]:
            return grown.completing(repeat.of)
        _warn_of_repeat(repeat.of, batches.each[repeat.of].name, name)
        return None

    overlaps = [each._replace(returns=each.returns.clip(repeat.suspected)) for each in overlaps]
    grown.returns[-1] = [each.returns for each in overlaps]
    signs = _overlap_signs(max(overlaps, key=lambda each: each.returns.max()))
    assumptions = cases.assumptions.plus([*renamed, *signs])
    if batches.each and assumptions == batches.each[-1].assumptions:
        assumptions = batches.each[-1].assumptions  # One object is quick to compare with itself.
    batch = replace(grown.each[-1], assumptions=assumptions)
    return replace(grown, each=(*batches.each, batch))


def _overlaps(
    batches: Batches, cases: Cases, group: IntArray, people: Sequence[People]
) -> Iterator[Overlap]:
    """Look the latest batch's people up in each scope, given each row's crossed `group`."""
    sizes = cases.weight if cases.cluster is None else cases.cluster_weight
    earlier = [each.sketches for each in batches.each[:-1]]
    alpha = BY_CHANCE * allowance(len(batches))
    for scope in batches.settings.scopes:
        axis, places = scope.classify(batches.groups)
        overlap = estimate_overlap(people, earlier, places[group], sizes, alpha)
        returns = np.pad(overlap.returns, (0, len(axis) - len(overlap.returns)))
        yield overlap._replace(returns=returns[places])


def _check_outcomes(cases: Cases, settings: MonitorSettings) -> None:
    """Refuse outcomes for only some of the rows, and none at all if nothing else is watched."""
    coded = cases.coded.get("outcomes")
    if coded is None or not len(coded.axis):
        if all(map(needs_outcomes, settings.promises)):
            raise InputError(
                "Every promise of this monitor needs each person's outcome, and this batch has "
                "none. Add it once they are known."
            )
    elif missing := cases.rows.sizes[coded.entries < 0].sum():
        raise InputError(
            f"The outcome is missing in {missing:,} of {cases.rows.sizes.sum():,} rows, and "
            "leaving those out could hide a gap. Give the batch with no outcomes now, and again "
            "under its name once all are known. If the refused never have one, watch the "
            "decisions alone."
        )


def _are_different_people(cases: Cases) -> bool:
    return "independent_rows" in cases.assumptions.overruled


def _first_key(cases: Cases) -> str:
    """Make a key from a batch, so that monitors differ in theirs and yet can be reproduced."""
    digest = hashlib.blake2b(digest_size=8)
    for role in sorted(cases.coded):
        labels = cases.coded[role].axis.labels
        if labels:
            digest.update(ascii([labels, cases.count(role).round(3).tolist()]).encode())
    return digest.hexdigest()


def _described(cases: Cases, table: pd.DataFrame | None, name: Label | None) -> Batch:
    rows = cases.rows
    groups = cases.coded["groups"]
    cells = groups.entries
    if decisions := cases.coded.get("decisions"):
        cells = decisions.entries * len(groups.axis) + groups.entries
    read = [column for names in cases.columns.values() for column in names]
    unit = "count" if rows.weighting == "counts" else "row"
    return Batch(
        name=name,
        n=float(rows.sampled.sum()),
        unit=unit if cases.cluster is None else "cluster",
        marks=mark_batch(cells, table, read),
        assumptions=cases.assumptions,
    )


def _renaming_signs(batches: Batches) -> Iterator[Assumption]:
    draws = batches.draws

    def by_label(labels: Any, table: FloatArray) -> dict[Label, FloatArray]:
        return dict(zip(labels, table.T, strict=True))

    settings = batches.settings
    yield from renaming_signs("decisions", by_label(batches.decisions, draws.sum(axis=(2, 3))))
    outcomes = draws[:, :, 1:].sum(axis=(1, 3))
    yield from renaming_signs("outcomes", by_label(batches.outcomes, outcomes))
    groups = batches.groups
    cuts = {column: np.array(points) for column, points in settings.cut_at.items()}
    banded = points_of(cuts, groups.names)  # Bands have fixed names.
    for column, codes in zip(groups.columns, groups.codes.T, strict=True):
        if column.name not in banded:
            levels = draws.sum(axis=(1, 2)) @ np.eye(len(column.levels))[codes]
            found = by_label(column.levels, levels)
            yield from renaming_signs("groups", found, settings.named_groups)


def _misspelling_signs(before: Batches, after: Batches, cases: Cases) -> Iterator[Assumption]:
    selected = after.settings.selected
    if len(selected) > 1 and "decisions" in cases.coded:
        refusing = [label for label in after.decisions if label != pool_name(selected)]
        found = cases.labels("decisions")
        yield from misspelling_signs(selected, found, before.decisions, refusing)


def _overlap_signs(overlap: Overlap) -> Iterator[Assumption]:
    if overlap.returns.any():
        shown_by = _SHOWN_BY.get(overlap.source, f"Column {overlap.source!r} shows")
        sign = f"{shown_by} that some people are in several batches, so each counts as one draw."
        yield allowed_for("independent_rows", sign, *_IF_OTHERS)


def _warn_of_repeat(at: int, earlier_name: Label | None, name: Label | None) -> None:
    if name is not None and name == earlier_name:
        warn(f"Batch {at + 1} is already {name!r}, so it is not counted again.")
        return
    warn(f"This repeats batch {at + 1}, so it is not counted again. ", *_IF_OTHERS)
