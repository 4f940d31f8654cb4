"""Which people to follow through a long table, and by which of its columns."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.types import BoolArray
from subjfair.tables.copies import FEWEST_PEOPLE
from subjfair.tables.hashing import differ_in_first_columns, n_kinds
from subjfair.tables.identifiers import (
    is_measured,
    is_named_as_id,
    labels_of,
    may_number_rows,
    n_values,
)
from subjfair.tables.sources import FIRST_ROWS, FOLLOWED, Source, agreeing

_MOST_KEYS = 3  # Each costs a pass over the table.
_SELDOM = 0.05  # of the first rows may repeat a likely id
_COARSE = 0.1  # With fewer different rows than this share, only a stack can be seen.
_FINE = 0.5  # With more than this share, few people from later in the table agree by chance.


class _Followed(NamedTuple):
    """The arguments of `Source.like_first`."""

    n: int
    key: list[Any]
    step: int | None


def followed_samples(
    source: Source, first: pd.DataFrame, n_rows: int, may_be_stacked: bool
) -> Iterator[pd.DataFrame]:
    """Yield samples that have all of their people's rows, told apart by the columns of `first`."""
    for n, key, step in _worth_a_pass(first, n_rows, may_be_stacked, source.unrepeated()):
        sample = source.like_first(n, key, step)
        if len(sample) and len(key) == 1 and step:  # Those who have no id must not dilute it.
            sample = sample[~_are_placeholders(sample[key[0]])]
        yield sample
        if step:  # Nor must people from elsewhere dilute what the first ones show.
            yield agreeing(sample, first.iloc[:n], key)


def likely_ids(first: pd.DataFrame) -> list[Any]:
    """List the columns that give the first rows a value each, and so may identify people."""
    most = _SELDOM * len(first)
    # Most columns are ruled out by their first tenth: they repeat too often, or have fractions.
    tenth = first.iloc[: len(first) // 10]
    varied = [name for name, values in tenth.items() if _may_be_id(values, most)]
    whole = [name for name in varied if not is_measured(first[name])]
    whole.sort(key=lambda name: not is_named_as_id(name))

    def unique(names: list[Any], n: int) -> list[Any]:
        return [*islice((name for name in names if _seldom_repeat(first[name], most)), n)]

    return unique(whole, _MOST_KEYS) or unique(varied, 1)


def _may_be_id(values: pd.Series, most_repeats: float) -> bool:
    n_different = n_values(values)
    if len(values) - n_different <= most_repeats:
        return True
    return is_named_as_id(values.name) and n_different >= FEWEST_PEOPLE  # Most may have no id.


def _n_repeats(values: pd.Series) -> int:
    return len(values) - n_values(values)


def _seldom_repeat(values: pd.Series, most: float) -> bool:
    n_repeats = _n_repeats(values)
    return n_repeats <= most or bool(n_repeats - _are_placeholders(values).sum() <= most)


def _are_placeholders(values: pd.Series) -> BoolArray:
    """Mark the blanks, and an id's commonest value, which may be 0 or "NA" for having none."""
    labels = labels_of(values) + 1
    commonest = np.bincount(labels).argmax() if is_named_as_id(values.name) else 0
    return np.asarray((labels == 0) | (labels == commonest))


def _shows_all_copies(ids: pd.Series) -> bool:
    """Whether nearly all have an id, and it is no row number, which may be newer than copies."""
    return not may_number_rows(ids.name) and _n_repeats(ids) <= _SELDOM * len(ids)


def _worth_a_pass(
    first: pd.DataFrame, n_rows: int, may_be_stacked: bool, unrepeated: Collection[Any]
) -> Iterator[_Followed]:
    # In a sorted table, the first people say nothing of a group that was copied further down.
    step = n_rows // FOLLOWED
    ids = likely_ids(first)
    yield from (_Followed(FOLLOWED, [name], step) for name in ids if name not in unrepeated)
    if any(_shows_all_copies(first[name]) for name in ids):
        return
    first = first.drop(columns=ids)
    if ids and (others := likely_ids(first)):
        yield _Followed(FOLLOWED, others[:1], step)
        return
    n_different = len(first) if differ_in_first_columns(first) else n_kinds(first)
    if n_different < FEWEST_PEOPLE or (n_different < _COARSE * len(first) and not may_be_stacked):
        return
    # Few columns, so that the sample also has rows which are nearly copies, to judge chance by,
    # and people from later in the table, who may be the only ones with copies.
    by_variety = sorted(first, key=lambda name: -n_values(first[name]))
    keys = (by_variety[:width] for width in range(1, len(by_variety) + 1))
    key = next(key for key in keys if n_kinds(first[key]) >= min(FOLLOWED, n_different))
    n_keys = n_kinds(first[key])
    affordable = int(np.clip(FIRST_ROWS * n_keys / n_rows, FOLLOWED / 10, FOLLOWED))
    yield _Followed(affordable, key, step if n_keys > _FINE * len(first) else None)
