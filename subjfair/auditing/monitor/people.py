"""What tells a batch's people apart: their clusters, a column, whole rows, or the rows' order."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from subjfair.auditing.monitor.sketches import Sketch, keyed_places, portable_hashes
from subjfair.base.types import FloatArray, IntArray
from subjfair.tables.cases import Cases
from subjfair.tables.engines import EngineSource
from subjfair.tables.following import likely_ids
from subjfair.tables.hashing import Hashes, row_hashes
from subjfair.tables.identifiers import is_measured, is_named_as_id, labels_of, numbers_in
from subjfair.tables.repeats import is_row_number
from subjfair.tables.sources import FIRST_ROWS, CountedRows
from subjfair.tables.spelling import fold

CLUSTERS = "(clusters)"
ROWS = "(rows)"
FIRST_COLUMNS = "(first columns)"
ORDER = "(order)"

_MOST_COLUMNS = 3
_MOST_ROWS = 200_000  # A longer batch is known by single columns alone, which is far quicker.
# A wider batch is known by its first columns, in order of name, if they tell nearly all apart.
_WIDEST = 24
_NEARLY_ALL = 0.99
# The fewest people with a value of their own, and their least share. A sketch of fewer would show
# little, and would give away the values of a column such as age.
_FEWEST_NAMED = 16
_FEWEST_OTHERWISE = 100
_SHARE_ALONE = 0.9
_SHARE_TOGETHER = 0.5
_RUN = 32  # rows in a row, whose decisions and groups no other run has
_IRREGULAR = 10  # changes in a run. Sorted rows have fewer, and are alike in any batch.
# people in each digest of a roll, and digests
_BLOCK = 16
_MOST_BLOCKS = 16


class People(NamedTuple):
    """A batch's people as one thing tells them apart, in the order of their keyed places."""

    sketch: Sketch
    places: FloatArray
    rows: IntArray  # each one's first


def table_to_sketch(cases: Cases, data: Any) -> pd.DataFrame | None:
    """Load what tells people apart, from a table that an engine or a large file counted."""
    source = data.source if isinstance(data, CountedRows) else EngineSource(data)
    first = source.first_rows()
    has_clusters = cases.cluster is not None and cases.cluster.max() + 1 < len(cases.cluster)
    if len(first) < FIRST_ROWS or (has_clusters and "clusters" not in cases.rows.frames):
        return source.load()
    read = [name for names in cases.columns.values() for name in names]
    ids = _id_columns(first.drop(columns=read, errors="ignore"))
    if cases.rows.sizes.sum() > _MOST_ROWS:
        ids = [name for name in ids if _may_identify(first[name])]
        return source.load([*read, *ids]) if ids else None
    unread = [*_unread_names(cases, first).values()]
    if len(unread) > _WIDEST:
        narrow = source.load([*read, *ids, *unread[: _WIDEST + 1]])  # One more shows it is wide.
        if _tell_apart(narrow[unread[:_WIDEST]]):
            return narrow
    return source.load()


def sketch_people(cases: Cases, table: pd.DataFrame | None, key: str) -> list[People]:
    """Sketch a batch in each way that tells its people apart. `table` is all of its columns."""
    if cases.rows.weighting == "counts" and cases.cluster is None:
        return []
    rows = np.arange(len(cases))
    if cases.cluster is not None:
        rows = np.unique(cases.cluster, return_index=True)[1]
    columns = _unread_columns(cases, table).iloc[rows]
    found = [*_by_ids(cases, columns, rows, key)]
    if len(cases) <= _MOST_ROWS:
        leading = None
        if columns.shape[1] > _WIDEST:
            # Every wide batch gets this sketch if it can, so that any two can be compared.
            leading = _by_rows(FIRST_COLUMNS, columns.iloc[:, :_WIDEST], rows, key)
            found.append(leading)
        if leading is None or leading.sketch.n < _NEARLY_ALL * len(rows):
            found.append(_by_rows(ROWS, columns, rows, key))
        found.append(_by_order(cases, rows, key))
    return [people for people in found if people is not None]


def is_id(source: str) -> bool:
    """Whether equal values are the same person, where others may be equal by chance."""
    return source == CLUSTERS or is_named_as_id(source)


def _unread_columns(cases: Cases, table: pd.DataFrame | None) -> pd.DataFrame:
    """Return the other columns of the cases' rows, under their names as text."""
    n_rows = len(cases)
    if table is not None and (positions := cases.rows.positions) is not None:
        table = table.iloc[positions[positions < len(table)]]
    if table is None or len(table) != n_rows:
        return pd.DataFrame(index=range(n_rows))
    names = _unread_names(cases, table)
    columns = dict(table.items())
    kept = {folded: columns[name].array for folded, name in names.items()}
    return pd.DataFrame(kept, index=range(n_rows), copy=False)


def _unread_names(cases: Cases, table: pd.DataFrame) -> dict[str, Any]:
    """Return the names of the other columns, under their folded names and in the order of those."""
    read = {name for names in cases.columns.values() for name in names}
    unread = [name for name in table if name not in read and not is_row_number(name)]
    return dict(sorted({fold(str(name)): name for name in unread}.items()))


def _telling(columns: pd.DataFrame) -> list[Hashes]:
    """Hash each column, but for any that only dates the extract or numbers its rows."""
    return [
        portable_hashes(values)
        for _, values in columns.items()
        if _varies(values) and not _are_serial(values)
    ]


def _varies(values: pd.Series) -> bool:
    return any(np.ptp(labels_of(some)) for some in (values.iloc[:100], values))


def _tell_apart(columns: pd.DataFrame) -> bool:
    """Whether nearly every row differs from all the others in these columns."""
    telling = _telling(columns)
    return bool(telling) and len(pd.unique(row_hashes(telling))) >= _NEARLY_ALL * len(columns)


def _id_columns(table: pd.DataFrame) -> list[Any]:
    first = table.iloc[:FIRST_ROWS]
    named = [name for name in first if is_named_as_id(name)]
    return [*dict.fromkeys([*named, *likely_ids(first)])]


def _may_identify(values: pd.Series) -> bool:
    """Whether a column that differs from row to row is more than a count or a measurement."""
    if is_named_as_id(values.name):
        return True
    return not (_are_serial(values) or is_measured(values))


def _by_ids(
    cases: Cases, columns: pd.DataFrame, rows: IntArray, key: str
) -> Iterator[People | None]:
    """Sketch the clusters, and a few columns that give each person a value of their own."""
    groups = cases.coded["groups"]
    labels = np.array([fold(str(label)) for label in groups.axis.labels])[groups.entries[rows]]
    if (clusters := cases.rows.frames.get("clusters")) is not None:
        yield _sketched(CLUSTERS, _hashes_of(dict(clusters.iloc[rows].items())), rows, key)
    room = _MOST_COLUMNS
    for name in _id_columns(columns):
        values = columns[name]
        named = is_named_as_id(name)
        if not _may_identify(values):
            continue
        known = labels_of(values) >= 0
        fewest = _FEWEST_NAMED if named else _FEWEST_OTHERWISE
        fewest = max(fewest, int(known.sum() * (_SHARE_TOGETHER if named else _SHARE_ALONE)))
        hashes = _hashes_of({name: values[known]})
        # A plain "id" may only number the rows. A customer's is taken to be theirs for good.
        roll = _roll(values, labels, key) if name == "id" else ()
        people = _sketched(name, hashes, rows[known], key, fewest, roll)
        if people and room:
            room -= 1
            yield people


def _by_rows(source: str, columns: pd.DataFrame, rows: IntArray, key: str) -> People | None:
    """Sketch the rows of some columns."""
    if len(rows) < _FEWEST_OTHERWISE or not (telling := _telling(columns)):
        return None
    fewest = max(_FEWEST_OTHERWISE, int(_SHARE_TOGETHER * len(rows)))
    return _sketched(source, row_hashes(telling), rows, key, fewest)


def _by_order(cases: Cases, rows: IntArray, key: str) -> People | None:
    """Sketch runs of decisions and groups, which is all that bare arrays have to be known by."""
    if len(rows) < 2 * _RUN or cases.rows.source is not None:
        return None
    rows = np.sort(rows)
    groups = "group_probabilities" if "proxy" in cases.values else "sensitive_features"
    frames = [cases.rows.frames[name].iloc[rows] for name in ("decisions", groups)]
    cells = _hashes_of(dict(enumerate(values for frame in frames for _, values in frame.items())))
    runs = row_hashes([*sliding_window_view(cells, _RUN).T])
    changes = sliding_window_view(cells[1:] != cells[:-1], _RUN - 1).sum(axis=1)
    starts = np.flatnonzero(changes >= _IRREGULAR)
    fewest = max(_FEWEST_NAMED, int(_SHARE_ALONE * len(starts)))
    return _sketched(ORDER, runs[starts], rows[starts], key, fewest)


def _hashes_of(columns: Mapping[Any, pd.Series]) -> Hashes:
    return row_hashes([portable_hashes(values) for values in columns.values()])


def _sketched(
    source: str,
    hashes: Hashes,
    rows: IntArray,
    key: str,
    fewest: int = 1,
    roll: tuple[int, ...] = (),
) -> People | None:
    """Sketch those who have a hash of their own, unless they are under `fewest`."""
    unsorted = keyed_places(hashes, key)
    order = np.argsort(unsorted)  # This is several times quicker than the stable sort of `unique`.
    places, first, sizes = np.unique(unsorted[order], return_index=True, return_counts=True)
    alone = sizes == 1
    if alone.sum() < fewest:
        return None
    sketch = Sketch.of(source, places[alone], int((sizes == 2).sum()), roll)
    return People(sketch, places[alone], rows[order[first[alone]]])


def _are_serial(values: pd.Series) -> bool:
    """Whether values number their rows from 0 or 1, as any batch may do anew."""
    first = values.iloc[:100]
    has_repeats = labels_of(first).max() + 1 < len(first)
    if has_repeats or numbers_in(first) is None or values.dtype.kind in "Mm":
        return False
    if is_measured(first) or _as_numbers(first).max() > len(values):
        return False  # This spares reading them all.
    numbers = np.sort(_as_numbers(values))
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def _roll(ids: pd.Series, groups: Any, key: str) -> tuple[int, ...]:
    """Digest the groups of the first serial numbers, which differ if those were given anew."""
    if not _are_serial(ids):
        return ()
    in_order = groups[np.argsort(_as_numbers(ids))]
    starts = range(0, min(len(ids) // _BLOCK, _MOST_BLOCKS) * _BLOCK, _BLOCK)
    blocks = (ascii([key, at, *in_order[at : at + _BLOCK].tolist()]) for at in starts)
    return tuple(hashlib.blake2b(each.encode()).digest()[0] % 32 for each in blocks)


def _as_numbers(values: pd.Series) -> FloatArray:
    is_numeric = values.dtype.kind in "iuf"
    numbers = values if is_numeric else pd.to_numeric(values.astype(object), errors="coerce")
    return np.asarray(numbers.to_numpy(dtype=float, na_value=np.nan))
