"""New cases, read as a rule's were in fitting."""

from collections.abc import Generator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from subjfair.base.errors import InputError
from subjfair.base.progress import track
from subjfair.base.types import Label
from subjfair.cli.files import FileOptions
from subjfair.tables.column import MISSING, Column
from subjfair.tables.files.values import respell
from subjfair.tables.files.writing import check_length, table_suffix

#: The labels of each column that a rule reads: None for numbers, () for free text.
Levels = Mapping[Any, tuple[Label, ...] | None]

_BATCH_ROWS = 2**14  # With more, a rule's arrays outgrow the cache. With fewer, overhead grows.


def read_as_fitted(path: Path, read: Levels, file: FileOptions) -> pd.DataFrame:
    """Read a rule's columns, with labels spelt as in fitting."""
    table = _keeping_na(file, read).read(path, columns=list(read), labels=_of_text(read))
    return spelt_as_fitted(table, read)


def stream_cases(
    path: Path, read: Levels, file: FileOptions, id_column: str | None, out: Path
) -> Generator[pd.DataFrame]:
    """Yield a rule's columns and any ids in batches, if `out` can hold so many rows."""
    if id_column in read:
        raise InputError(f"Column {id_column!r} is one of the rule's features, not an id.")
    ids = [] if id_column is None else [id_column]
    parts = _keeping_na(file, read).stream(
        path, columns=list(read), labels=_of_text(read), text=ids
    )
    if table_suffix(out) == ".xlsx":
        held = []
        for part in parts:
            check_length(part.index[-1] + 1, out)
            held.append(part)
        parts = iter(track(held, "Working"))
    for part in parts:
        for start in range(0, len(part), _BATCH_ROWS):
            yield part.iloc[start : start + _BATCH_ROWS]


def spelt_as_fitted(table: pd.DataFrame, read: Levels) -> pd.DataFrame:
    """Spell labels as fitting did, and refuse any that it never saw."""
    table = table.copy(deep=False)
    for name, levels in read.items():
        if levels:
            table[name] = respell(table[name], levels)
            # A learner only warns of a new label, as cross-validation needs. Here it is refused.
            Column(name, levels).encode(table[name])
    return table


def _of_text(read: Levels) -> list[str]:
    """List the columns to read as text, lest a small file's be taken for numbers or yes and no."""
    return [
        name
        for name, levels in read.items()
        if levels == () or any(isinstance(each, str) and each != MISSING for each in levels or ())
    ]


def _keeping_na(file: FileOptions, read: Levels) -> FileOptions:
    """Read NA as a label, quoted or not, if the rule learned it as one."""
    known = {level for name in _of_text(read) for level in read[name] or ()}
    if "NA" in known and MISSING not in known:
        return replace(file, not_missing=[*(file.not_missing or ()), "NA"])
    return file
