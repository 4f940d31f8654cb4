"""Tables written to files, in which text stays text."""

import math
import re
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from subjfair.base.atomic import atomic_path
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FilePath
from subjfair.tables.files.values import SHEET_DIGITS

# What a spreadsheet would run. A plain signed number, such as -5, is harmless.
_FORMULA = re.compile(r"[\t\r]|\s*(?![-+]\d+(?:\.\d+)?\Z)[-+=@－＋＝＠]")

# The limits of an xlsx sheet.
_MOST_ROWS = 1_048_575
_MOST_CHARACTERS = 32_767
_UNSTORABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_table(frame: pd.DataFrame, path: FilePath) -> None:
    """Write a frame's columns, whole or not at all, in the format that the suffix names.

    Parameters
    ----------
    frame : pandas.DataFrame
        The table. Its index is not written.
    path : str or path
        A file name that ends in .csv, .tsv, .parquet or .xlsx.
    """
    suffix = table_suffix(path)
    with atomic_path(path, "table") as temporary, temporary.open("wb") as file:
        if suffix == ".parquet":
            # Parquet cannot store labels that mix numbers and text.
            mixed = {
                n: "string" for n in frame if infer_dtype(frame[n]) in ("mixed", "mixed-integer")
            }
            frame.astype(mixed).rename(columns=str).to_parquet(file, index=False)
        elif suffix == ".xlsx":
            _check_fits_sheet(frame, path)
            _workbook(frame).save(file)
        else:
            separator = "\t" if suffix == ".tsv" else ","
            _without_formulas(frame).to_csv(file, sep=separator, index=False, lineterminator="\r\n")


def table_suffix(path: FilePath) -> str:
    """Return the suffix of a table's name, which must be that of a format that can be written."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise InputError(f"Cannot write {path}: end its name in .csv, .tsv, .parquet or .xlsx.")
    return suffix


def _texts(frame: pd.DataFrame) -> list[str]:
    """List the distinct texts in the header and the cells."""
    columns = [column.unique() for _, column in frame.select_dtypes(exclude="number").items()]
    return [
        text
        for part in (frame.columns, *columns)
        for text in part.tolist()
        if isinstance(text, str)
    ]


def _without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before formulas, since a text file has no other way to mark text."""
    formulas = dict.fromkeys(filter(_FORMULA.match, _texts(frame)))
    if not formulas:
        return frame
    warn(
        f"An apostrophe is put before text such as {next(iter(formulas))!r}, which a spreadsheet "
        "would run as a formula. Write .xlsx or .parquet to keep the text as it is."
    )

    def escape(value: Any) -> Any:
        return f"'{value}" if value in formulas else value

    return frame.astype(object).map(escape).rename(columns=escape)


def _check_fits_sheet(frame: pd.DataFrame, path: FilePath) -> None:
    advice = "Write .csv or .parquet instead."
    if len(frame) > _MOST_ROWS:
        raise InputError(f"Cannot write {path}: a sheet holds {_MOST_ROWS:,} rows. {advice}")
    for text in _texts(frame):
        if len(text) > _MOST_CHARACTERS or _UNSTORABLE.search(text):
            raise InputError(f"Cannot write {path}: a cell cannot hold {text[:40]!r}. {advice}")


def _workbook(frame: pd.DataFrame) -> Any:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def cell(value: Any) -> Any:
        if pd.isna(value):
            return None
        rounded = isinstance(value, int) and abs(value) >= 10**SHEET_DIGITS
        if not (isinstance(value, str) or rounded or value in (math.inf, -math.inf)):
            return value
        # Left to itself, openpyxl makes a formula of "=1+1" and an error of "#N/A".
        text = WriteOnlyCell(sheet, str(value))
        text.data_type = "s"
        text.number_format = "@"
        return text

    sheet.append([cell(name) for name in frame.columns])
    for row in frame.astype(object).itertuples(index=False):
        sheet.append([cell(value) for value in row])
    return book
