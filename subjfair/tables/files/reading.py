"""Tables from files as people really save them. Every command reads through `read_table`."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from subjfair.base.checks import check_choice, check_columns, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FilePath
from subjfair.tables.files.formats import read_delimited, read_parquet, read_workbook
from subjfair.tables.files.layout import count_filled
from subjfair.tables.files.values import read_ids, read_values, tidy_numbers
from subjfair.tables.spelling import fold, tidy


def read_table(
    path: FilePath,
    *,
    columns: Sequence[str] | None = None,
    others: bool = False,
    rest: bool = False,
    text: Sequence[str] = (),
    codes: Sequence[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read the cases in a CSV, TSV, Parquet or xlsx file.

    Parameters
    ----------
    path : str or path
        A local file. Its suffix gives the format.
    columns : sequence of str, optional
        The columns to read, matched ignoring case and spaces and returned as spelled here.
        By default, all of them.
    others : bool
        Whether to read the remaining columns too, under the file's names for them.
    rest : bool
        Whether to keep a text file's or a sheet's unread columns as they are, under their
        positions. They show whether two rows are one person's.
    text : sequence of str
        Columns to keep as text, such as ids. They are read whether or not `columns` has them.
    codes : sequence of str
        Columns that are known to hold labels, however many of those look like numbers.
    encoding : str, optional
        The encoding of a CSV or TSV file. By default, UTF-8.
    decimal : {".", ","}, optional
        The decimal mark; the other then separates thousands. Needed only where it is in doubt.
    sheet : str, optional
        The sheet of an xlsx file. Needed only where several could hold the cases.

    Returns
    -------
    pandas.DataFrame
        One row for each case. A column holds numbers (yes and no are 1 and 0) or labels, and an
        empty cell is missing.

    Raises
    ------
    InputError
        If the file has no reading, or more than one. The message names the cause.
    """
    if decimal is not None:
        check_choice("--decimal", decimal, (".", ","))
    source = Path(path)
    wanted = list(dict.fromkeys([*(columns or ()), *text]))
    everything = others or columns is None
    try:
        if not source.is_file():
            raise InputError("It is not a file." if source.exists() else "There is no such file.")
        separator = None
        match source.suffix.lower():
            case ".csv" | ".tsv" | ".txt":
                table, separator = read_delimited(source, wanted, encoding, decimal)
            case ".xlsx":
                table = read_workbook(source, wanted, [*text, *codes], sheet, decimal)
            case ".parquet":
                table = read_parquet(source, None if everything else wanted, text)
            case _:
                raise InputError("Save it as .csv, .tsv, .parquet or .xlsx.")
        whole, (table, unread) = table, _select(table, wanted, everything=everything)
        if not len(table):
            raise InputError("It has a header but no cases.")

        def interpret(column: pd.Series) -> pd.Series:
            if column.name in text:
                return read_ids(column)
            if column.dtype == float:
                return tidy_numbers(column)
            # A country that writes a thousand as 1.000 does not separate its columns by commas.
            doubt = separator in (";", "\t")
            return read_values(column, decimal, doubt_points=doubt, codes=column.name in codes)

        values = {name: interpret(column) for name, column in table.items()}
        values |= {at: whole.iloc[:, at] for at in unread if rest and not everything}
        return pd.DataFrame(values, index=table.index).reset_index(drop=True)
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from None


def _select(
    table: pd.DataFrame, wanted: Sequence[str], *, everything: bool
) -> tuple[pd.DataFrame, list[int]]:
    """Keep the wanted columns under the caller's spelling, and list the others' positions."""
    names = [" ".join(tidy(name).split()) for name in table.columns]
    positions = {name: _position(name, names) for name in wanted}
    taken = list(positions.values())
    if same := [name for name in wanted if taken.count(positions[name]) > 1]:
        raise InputError(f"The names {listing(same)} mean the same column.")
    if everything:
        for position, name in enumerate(names):
            if name and position not in taken:
                positions[name] = _position(name, names)
            elif not name and count_filled(table.iloc[:, position].dropna().astype(str).unique()):
                warn(f"Column {position + 1} has no name, so it is left out.")
        positions = dict(sorted(positions.items(), key=lambda item: item[1]))
    kept = table.iloc[:, list(positions.values())].set_axis(list(positions), axis=1)
    return kept, [at for at in range(len(names)) if at not in taken]


def _position(name: str, names: Sequence[str]) -> int:
    exact = [position for position, other in enumerate(names) if other == tidy(name)]
    found = exact or [position for position, other in enumerate(names) if fold(other) == fold(name)]
    if not found:
        check_columns([name], [other for other in names if other])
    if len(found) > 1:
        numbers = listing(position + 1 for position in found)
        raise InputError(f"Columns {numbers} share the name {name!r}. Rename all but one.")
    return found[0]
