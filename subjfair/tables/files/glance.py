"""A glance at a long file's first rows, for the columns by which to follow its people.

If those columns are watched while the file is counted, it seldom has to be read again.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from subjfair.tables.files.parts import Part, as_frame
from subjfair.tables.identifiers import is_named_as_time
from subjfair.tables.repeats import is_row_number, likely_ids
from subjfair.tables.sources import Key

ROWS_GLANCED = 2_000
_NEVER = 1e-12  # A thousand rows then have a 1% chance of any tie among ten million.


class Watched(NamedTuple):
    """The columns that are read in every row, though nobody asked for them."""

    ids: Collection[Any] = ()
    telling: Key = ()  # If there is no id, only copies are likely to agree in all of these.


NOTHING_WATCHED = Watched()


def glance_at(first: Part, asked_for: Collection[Any]) -> Watched:
    """Choose the columns to watch, given every column of the first rows."""
    varied = [name for name, cells in first.columns.items() if _may_be_ids(cells)]
    ids = likely_ids(as_frame([first.select(varied)]))
    if any(map(_is_searched, ids)):
        return Watched(ids)
    others = [name for name in first.columns if name not in asked_for and _is_searched(name)]
    return Watched(ids, _telling(first.select(others)))


def _may_be_ids(cells: Any) -> bool:
    if isinstance(cells, pa.Array):  # Arrow rules out most columns of a wide file quickly.
        return len(cells.unique()) > 0.9 * len(cells)
    return bool(isinstance(cells.dtype, pd.StringDtype) or cells.dtype.kind in "iuf")


def _is_searched(name: Any) -> bool:
    """Whether a column tells people apart. Copies may differ in their row numbers and dates."""
    return not is_row_number(name) and not is_named_as_time(name)


def _telling(first: Part) -> Key:
    """Pick the fewest columns of text that seldom tie together, if they are a small part of all."""
    chances = {
        name: _chance_of_a_tie(cells)
        for name, cells in first.columns.items()
        if isinstance(cells, pa.Array)
    }
    by_variety = sorted(chances, key=chances.__getitem__)[: len(chances) // 4]
    together = np.cumprod([chances[name] for name in by_variety])
    width = np.count_nonzero(together > _NEVER) + 1
    return tuple(by_variety[:width]) if width <= len(by_variety) else ()


def _chance_of_a_tie(cells: pa.Array) -> float:
    shares = cells.value_counts().field("counts").to_numpy() / len(cells)
    return float(shares @ shares)
