"""The search for repeated people, set up for the arguments of one call."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.types import IntArray
from subjfair.tables.copies import FEWEST_PEOPLE
from subjfair.tables.cuts import Points, points_of
from subjfair.tables.hashing import row_hashes
from subjfair.tables.identifiers import find_in_index, labels_of, numbers_in
from subjfair.tables.repeats import Labelled, Repeats, RepeatSearch
from subjfair.tables.rows import Rows
from subjfair.tables.sources import FIRST_ROWS, FrameSource

_FEATURES = ("x", "X")
_MAY_BE_SCORES = ("scores", "amounts", "decisions", "group_probabilities")


def search_frames(rows: Rows, others: pd.DataFrame | None, labelled: Labelled) -> Repeats | None:
    """Search rows that are held in pandas, with `others`: a table of their further columns."""
    columns = {}
    indexes = [frame.index for frame in rows.frames.values()]
    if others is not None and rows.positions is not None:
        others = others.iloc[rows.positions[rows.positions < len(others)]]
    if others is not None and len(others) == len(rows.weights):
        columns = {name: _unindexed(values) for name, values in others.items()}
        indexes.append(others.index)
    named: dict[str, list[Any]] = {}
    for argument, frame in rows.frames.items():
        for name, values in frame.items():
            is_own = isinstance(name, str) and (name in columns or argument in _FEATURES)
            label = name if is_own else f"{argument} {name}"
            columns.setdefault(label, _unindexed(values))
            named.setdefault(argument, []).append(label)

    def labels(some: pd.DataFrame) -> Labelled:
        return Labelled(*(None if each is None else each[some.index] for each in labelled))

    table = pd.DataFrame(columns, copy=False)
    search = _search(rows, named, labels)
    # Pandas arguments share one index, and arrays have none that repeats.
    index = next((each for each in indexes if not isinstance(each, pd.RangeIndex)), indexes[0])
    if identifier := find_in_index(index, labelled.group):
        return search.identified(identifier, table)
    if len(table) > FIRST_ROWS:
        repeats = np.bincount(_label_codes(labelled, len(table)))
        if not search.in_samples(FrameSource(table), len(table), _share_a_factor(repeats)):
            return None
    return search.in_table(table)


def search_counted(rows: Rows, cuts: Mapping[str, Points]) -> pd.DataFrame | None:
    """Return the table that some rows were counted from, if samples of it show repeated people."""
    assert rows.source is not None
    named = {argument: [*frame] for argument, frame in rows.frames.items()}
    groups = named.get("sensitive_features") or named.get("z") or []
    outcomes = named.get("y_true") or named.get("y") or []
    points = points_of(cuts["sensitive_features"], groups)

    def labels(some: pd.DataFrame) -> Labelled:
        return Labelled(_crossed(some, groups, points), _crossed(some, outcomes, {}))

    search = _search(rows, named, labels)
    n_rows = int(rows.sizes.sum())
    # Survey weights part the counted rows again, so their counts cannot rule out a stack.
    may_be_stacked = rows.weighted or _share_a_factor(rows.sizes)
    if not (found := search.in_samples(rows.source, n_rows, may_be_stacked)):
        return None
    if found.columns is None:
        return rows.source.load(None)
    table = rows.source.load([*search.arguments, *search.features, *search.ignored, *found.columns])
    ids = table[found.columns[0]]
    if np.count_nonzero(labels_of(ids) < 0) >= FEWEST_PEOPLE:
        return rows.source.load(None)  # It takes every column to see copies that have no id.
    return table


def _unindexed(values: pd.Series) -> pd.Series:
    return values.reset_index(drop=True)


def _search(
    rows: Rows, named: Mapping[str, list[Any]], labels: Callable[[pd.DataFrame], Labelled]
) -> RepeatSearch:
    """Sort the columns that each argument `named` by what they are to the search."""
    features = [column for argument in _FEATURES for column in named.get(argument, [])]
    columns = dict.fromkeys(column for each in named.values() for column in each)
    scored = [name for name in named if name.startswith(_MAY_BE_SCORES)]
    return RepeatSearch(
        arguments=[column for column in columns if column not in features],
        features=features,
        scores=[column for name in scored for column in named[name]],
        ignored=[rows.weights_column] if rows.weights_column else [],
        labels=labels,
    )


def _crossed(table: pd.DataFrame, columns: list[Any], points: Mapping[Any, Any]) -> IntArray | None:
    """Number the combinations of some columns, with −1 where one is blank."""
    if not columns:
        return None
    codes = []
    for column in columns:
        labels = labels_of(table[column])
        if column in points and (numbers := numbers_in(table[column])) is not None:
            labels = np.where(labels < 0, -1, np.searchsorted(points[column], numbers, "right"))
        codes.append(labels)
    crossed = pd.factorize(row_hashes([pd.util.hash_array(labels) for labels in codes]))[0]
    return np.where(np.min(codes, axis=0) < 0, -1, crossed)


def _label_codes(labelled: Labelled, n_rows: int) -> IntArray:
    codes = np.zeros(n_rows, dtype=int)
    for label in labelled:
        if label is not None:
            codes = codes * (label.max() + 2) + label + 1
    return codes


def _share_a_factor(counts: IntArray) -> bool:
    return bool(np.gcd.reduce(counts) > 1)
