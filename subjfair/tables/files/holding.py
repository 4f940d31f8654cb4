"""Files' rows, held in memory and interpreted together."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.progress import track
from subjfair.base.types import IntArray
from subjfair.tables.files.parts import as_frame
from subjfair.tables.files.scanning import Scanner
from subjfair.tables.files.streaming import read_in_batches


def hold(scanner: Scanner, rest: Sequence[Any] | None = None) -> pd.DataFrame:
    """Hold every row. Of any `rest` of the columns, hold those that are listed, or else all."""
    if rest is None:
        parts = (part[:] for part in scanner.parts(lambda _: sys.maxsize))
    else:
        parts = (part.select([*scanner.names, *rest]) for part in scanner.parts(also=rest))
    return with_rest(scanner, as_frame(parts))


def with_rest(scanner: Scanner, text: pd.DataFrame) -> pd.DataFrame:
    """Interpret the columns that were asked for, and leave any others as they are."""
    table = interpreted(scanner, text, np.ones(len(text), dtype=int))
    rest = text.drop(columns=scanner.names).reset_index(drop=True)
    return pd.concat([table, rest], axis=1)


def interpreted(scanner: Scanner, text: pd.DataFrame, sizes: IntArray) -> pd.DataFrame:
    """Turn the text into numbers and labels. Each row stands for `sizes` of the files'."""
    values = {}
    for name in track(scanner.names, "Checking"):
        if not scanner.leaves_out(name, text.get):
            with scanner.interpreting() as (request, source):
                values[name] = read_in_batches(text[name], sizes, request, source)
    return pd.DataFrame(values, pd.RangeIndex(len(text)), copy=False)
