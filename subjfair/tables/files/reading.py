"""Tables from files as people really save them. Every command reads through `read_table`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from subjfair.base.checks import check_choice, check_columns, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FilePath, Label
from subjfair.tables.files.formats import read_delimited, read_parquet, read_workbook
from subjfair.tables.files.layout import count_filled
from subjfair.tables.files.spelling import CODE, TRUTH, fold, number_reader, tidy
from subjfair.tables.files.values import map_distinct, read_text, read_values, tidy_numbers


def read_table(
    path: FilePath,
    *,
    columns: Sequence[str] | None = None,
    others: bool = False,
    text: Sequence[str] = (),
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
    text : sequence of str
        Columns to keep as text, such as ids. They are read whether or not `columns` has them.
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
                table = read_workbook(source, wanted, sheet, decimal)
            case ".parquet":
                table = read_parquet(source, None if everything else wanted, text)
            case _:
                raise InputError("Save it as .csv, .tsv, .parquet or .xlsx.")
        table = _select(table, wanted, everything=everything)
        if not len(table):
            raise InputError("It has a header but no cases.")

        def interpret(column: pd.Series) -> pd.Series:
            if column.name in text:
                return read_text(column)
            if column.dtype == float:
                return tidy_numbers(column)
            # A country that writes a thousand as 1.000 does not separate its columns by commas.
            return read_values(column, decimal, doubt_points=separator in (";", "\t"))

        values = {name: interpret(column) for name, column in table.items()}
        return pd.DataFrame(values, index=table.index).reset_index(drop=True)
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from None


def find_label(typed: str, labels: Iterable[Any]) -> Any:
    """Return the one of `labels` that a typed word means, read as a file's cell would be.

    Examples
    --------
    >>> find_label("Yes", [0, 1])
    1
    >>> find_label(" approved", ["Approved", "Denied"])
    'Approved'
    """
    known = pd.Series(list(labels)).dropna().drop_duplicates().tolist()
    spellings = _spellings([typed], known)
    if typed not in spellings:
        raise InputError(f"There is no label {typed!r}. The labels are {listing(known, most=20)}.")
    return spellings[typed]


def respell(column: pd.Series, known: Iterable[Label]) -> pd.Series:
    """Spell a column's values as the `known` labels that they mean, and leave the rest alone.

    Examples
    --------
    >>> respell(pd.Series(["MALE", "female", "Other"]), ["Female", "Male"]).tolist()
    ['Male', 'Female', 'Other']
    >>> respell(pd.Series([1, 0]), ["maybe", "no", "yes"]).tolist()
    ['yes', 'no']
    """
    spellings = _spellings(column.dropna().unique().tolist(), list(known))
    return map_distinct(column, lambda value: spellings.get(value, value))


def _spellings(values: Sequence[Any], known: Sequence[Any]) -> dict[Any, Any]:
    """Pair each value with the known label that is most like it, where there is only one."""
    read = number_reader(None)

    def meaning(label: Any) -> Any:
        text = fold(str(label))
        number = None if CODE.fullmatch(text) else read(text)
        return TRUTH.get(text, text) if number is None else number

    spellings: dict[Any, Any] = {}
    for key in (meaning, lambda label: fold(str(label)), str):
        alike: dict[Any, list[Any]] = {}
        for label in known:
            alike.setdefault(key(label), []).append(label)
        for value in values:
            if len(matches := alike.get(key(value), [])) == 1:
                spellings[value] = matches[0]
    return spellings


def _select(table: pd.DataFrame, wanted: Sequence[str], *, everything: bool) -> pd.DataFrame:
    """Keep the wanted columns, under the caller's spelling of their names."""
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
    return table.iloc[:, list(positions.values())].set_axis(list(positions), axis=1)


def _position(name: str, names: Sequence[str]) -> int:
    exact = [position for position, other in enumerate(names) if other == tidy(name)]
    found = exact or [position for position, other in enumerate(names) if fold(other) == fold(name)]
    if not found:
        check_columns([name], [other for other in names if other])
    if len(found) > 1:
        numbers = listing(position + 1 for position in found)
        raise InputError(f"Columns {numbers} share the name {name!r}. Rename all but one.")
    return found[0]
