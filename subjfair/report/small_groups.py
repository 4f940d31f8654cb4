"""Who is hidden in each kind of report: the small groups, and those that would give them away."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.auditing.groups.layers import Strata
from subjfair.auditing.groups.result import Audit
from subjfair.auditing.groups.tally import Tally
from subjfair.auditing.listing import Listing
from subjfair.auditing.monitoring.batches import Batches
from subjfair.auditing.monitoring.findings import MonitorFindings
from subjfair.auditing.numeric.result import NumericAudit
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.beliefs.belief import Belief
from subjfair.promises.clusters import Clusters
from subjfair.promises.promise import Parity
from subjfair.report.hiding import Hidden
from subjfair.rules.certificate import Certificate
from subjfair.rules.evaluating.evaluation import Evaluation
from subjfair.tables.column import MISSING

_ROUNDING = 1e-6  # Randomised decisions split each person in two.


class Sum(NamedTuple):
    """Rows whose counts add up to those of a `whole`, which is None if it is always shown."""

    whole: Hashable
    parts: Sequence[Hashable]


def with_complements(
    small: Iterable[Hashable], sizes: Mapping[Any, float], sums: Sequence[Sum], under: int
) -> set[Hashable]:
    """Hide the smallest further rows, until no sum leaves a hidden one or too few people.

    This is the complementary suppression of official statistics.
    """
    hidden = set(small)
    n_before = 0
    while len(hidden) > n_before:
        n_before = len(hidden)
        for whole, parts in sums:
            inside = [part for part in parts if part in hidden]
            if whole in hidden:
                exposed = not inside
            else:
                exposed = len(inside) == 1 or _is_small(sum(sizes[part] for part in inside), under)
            if not exposed:
                continue
            if shown := [part for part in parts if part not in hidden and sizes[part]]:
                hidden.add(min(shown, key=sizes.__getitem__))
            elif whole is not None:
                hidden.add(whole)
    return hidden


def in_audit(result: Audit, under: int) -> tuple[Hidden, dict[Label, Hidden]]:
    """Return what is hidden in an audit, and in that of each crossed column alone."""
    audits = [result, *result.columns_alone.values()]
    # A row is a group in one of the audits.
    sizes = {
        (at, group): size
        for at, audit in enumerate(audits)
        for group, size in _people(audit.tally).items()
    }
    small = [row for row, size in sizes.items() if _is_small(size, under)]
    # People of unknown group cannot be told by their row, so no other is hidden for their sake.
    known = [row for row in small if row[1] != MISSING]
    hidden = {*small, *with_complements(known, sizes, _sums(audits), under)}
    each = []
    for at, audit in enumerate(audits):
        groups = {row[1]: size for row, size in sizes.items() if row[0] == at and row in hidden}
        gaps = _compares_small(audit.groups, groups, under) or _sets_a_gap(audit, groups)
        each.append(Hidden(groups, gaps=gaps, verbatim=audit.groups.scope()))
    own = replace(each[0], parts=_in_strata(result.tally, under))
    return own, dict(zip(result.columns_alone, each[1:], strict=True))


def in_models(audit: Audit, under: int) -> tuple[Hidden, Hidden]:
    """Return what is hidden in a comparison, and in its switches, whose total is shown."""
    sizes = _people(audit.tally)
    hidden = _plainly(audit.groups, sizes, under)
    known = [group for group in hidden.groups if group != MISSING]
    more = with_complements(known, sizes, [Sum(None, [*sizes])], under)
    switches = {group: n for group, n in sizes.items() if group in more or group in hidden.groups}
    return hidden, Hidden(switches)


def in_numbers(result: NumericAudit, under: int) -> Hidden:
    """Return what is hidden in an audit of scores or amounts."""
    people = dict(zip(result.groups.names, result.people.tolist(), strict=True))
    hidden = _plainly(result.groups, people, under)
    if (calibration := getattr(result, "calibration", None)) is None:
        return hidden
    # A bin's cases may be weighted or repeated, so it gets its share of the group's people.
    cases = calibration["n"]
    shares = cases / cases.groupby(level="group").transform("sum")
    sizes = {(group, at): share * people[group] for (group, at), share in shares.items()}
    small = [row for row, size in sizes.items() if _is_small(size, under)]
    sums = [Sum(None, [row for row in sizes if row[0] == group]) for group in people]
    bins = with_complements(small, sizes, sums, under)
    return replace(hidden, parts={row: size for row, size in sizes.items() if row in bins})


def in_monitor(batches: Batches, under: int) -> Hidden:
    """Return the groups that are small in all of a monitor's batches together."""
    sizes = dict(zip(batches.listed.compared, _draws(batches).sum(axis=0).tolist(), strict=True))
    return _plainly(batches.listed, sizes, under)


def in_history(found: MonitorFindings, under: int) -> tuple[list[bool], list[bool]]:
    """Say of each row of the history whether a group is small in its batch, and in its period."""
    draws = _draws(found.batches)
    in_batch = []
    in_period = []
    for own, readings in zip(draws, found.readings, strict=True):
        for reading in readings:
            period = draws[(reading.first_batch or 1) - 1 : reading.last_batch or 0].sum(axis=0)
            in_batch.append(bool(_is_small(own, under).any()))
            in_period.append(bool(_is_small(period, under).any()))
    return in_batch, in_period


def in_rule(certificate: Certificate | None, belief: Belief | None, under: int) -> Hidden:
    """Return what is hidden in the report of a rule."""
    groups: dict[Label, float | None] = {}
    if certificate and certificate.group_sizes:
        groups |= _small(dict(zip(certificate.groups, certificate.group_sizes, strict=True)), under)
    elif certificate and certificate.basis != "belief" and certificate.limiting_cases < under:
        groups[certificate.limiting_group] = None  # An early release kept no other size.
    if belief is not None:
        sizes = belief.observed.table.sum(axis=(0, 1)).tolist()
        groups |= _small(dict(zip(belief.space.groups.labels, sizes, strict=True)), under)
    verbatim = [certificate.promise] if certificate else []
    return Hidden(groups, gaps=bool(groups), verbatim=verbatim)


def in_evaluation(evaluation: Evaluation, under: int) -> Hidden:
    """Return what is hidden of further cases."""
    sizes = evaluation.by_group["n"].groupby(level="group", sort=False).max()
    groups = _small(sizes.to_dict(), under)
    return Hidden(groups, gaps=bool(groups))


def _is_small(size: Any, under: int) -> Any:
    return (size > 0) & (size < under - _ROUNDING)


def _small(sizes: Mapping[Any, float], under: int) -> dict[Label, float]:
    return {group: size for group, size in sizes.items() if _is_small(size, under)}


def _plainly(listed: Listing, sizes: Mapping[Label, float], under: int) -> Hidden:
    """Hide the small groups of a page that shows no totals."""
    groups = _small(sizes, under)
    return Hidden(groups, gaps=_compares_small(listed, groups, under), verbatim=listed.scope())


def _compares_small(listed: Listing, sizes: Mapping[Label, float], under: int) -> bool:
    return any(_is_small(sizes.get(group, 0), under) for group in listed.compared)


def _sets_a_gap(audit: Audit, groups: Iterable[Label]) -> bool:
    """Say whether one of the groups has the lowest or the highest of some rate."""
    rates = audit.by_group["observed"].unstack("metric").reindex(audit.groups.compared)
    extreme = (rates == rates.min()) | (rates == rates.max())
    return bool(extreme[rates.index.isin([*groups])].any(axis=None))


def _count_people(tally: Tally, cells: IntArray, n_cells: int) -> FloatArray:
    """Count the people in each record's cell: one is one, whatever their weight or their rows."""
    records = tally.records
    if records.person is None:
        return np.bincount(cells, records.weight, n_cells).astype(float)
    there = records.weight > 0
    units = Clusters.of(records.person[there], cells[there], n_cells)
    return np.bincount(units.group, minlength=n_cells).astype(float)


def _people(tally: Tally) -> dict[Label, float]:
    sizes = tally.groups.sizes  # With a proxy they are only expected.
    if not tally.proxy:
        sizes = _count_people(tally, tally.positions[tally.records.group], len(tally.groups))
    return dict(zip(tally.groups.names, sizes.tolist(), strict=True))


def _sums(audits: Sequence[Audit]) -> list[Sum]:
    """List how the groups of an audit, and of each of its columns, add up to what is shown."""
    crossed, *alone = audits
    shows_total = (
        crossed.incomplete
        or crossed.question.median
        or not all(isinstance(promise, Parity) for promise in crossed.promises)
    )
    if not alone and not shows_total:
        return []
    sums = []
    for at, audit in enumerate(alone, start=1):
        pairs = pd.DataFrame({"whole": audit.tally.positions, "part": crossed.tally.positions})
        for whole, parts in pairs.drop_duplicates().groupby("whole")["part"]:
            rows = [(0, crossed.groups.names[part]) for part in parts]
            sums.append(Sum((at, audit.groups.names[whole]), rows))
    for at, audit in enumerate(audits):
        sums.append(Sum(None, [(at, group) for group in audit.groups.names]))
    return sums


def _in_strata(tally: Tally, under: int) -> dict[tuple[Label, Label], float]:
    """Return the hidden rows of ``by_stratum``, each of which is a group against the reference."""
    if not isinstance(tally.layers, Strata):
        return {}
    strata, groups = tally.layers.axis.labels, tally.groups
    cells = tally.records.layer * len(groups) + tally.positions[tally.records.group]
    people = _count_people(tally, cells, len(strata) * len(groups)).reshape(-1, len(groups))
    few = _is_small(people, under)
    hidden: dict[tuple[Label, Label], float] = {}
    for at, group in enumerate(groups.compared):
        sizes = dict(enumerate(people[:, at].tolist()))
        small = np.flatnonzero((few[:, at] | few[:, groups.baseline]) & (people[:, at] > 0))
        found = with_complements(small.tolist(), sizes, [Sum(None, [*sizes])], under)
        hidden |= {(strata[layer], group): n for layer, n in sizes.items() if layer in found}
    return hidden


def _draws(batches: Batches) -> FloatArray:
    """Return ``[batch, compared group]`` in independent draws, since a monitor keeps no ids."""
    return np.asarray(batches.table.sum(axis=(0, 1)) / batches.effects)
