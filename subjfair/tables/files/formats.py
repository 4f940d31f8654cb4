"""The table in a CSV, TSV, xlsx or Parquet file, before its values are interpreted.

The standard `csv` module splits the text. DuckDB drops the rows above a long row, pandas pads a
short row and pyarrow reads an open quote to the end of the file, each without a word.
"""

import codecs
import csv
import datetime
import math
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa

from subjfair.base.checks import listing
from subjfair.base.errors import InputError, warn
from subjfair.tables.column import EXACT_BELOW, check_exact_ids
from subjfair.tables.files.layout import HEAD, Row, count_filled, count_named, find_table
from subjfair.tables.spelling import fold

_ENCODING_ADVICE = "Name its encoding, such as --encoding windows-1252 or --encoding utf-16."
_DAMAGE = (BadZipFile, LookupError, OSError, RuntimeError, SyntaxError, ValueError, zlib.error)

SHEET_DIGITS = 15  # that a spreadsheet keeps of a number


class _LongNumber(str):
    """The digits of a cell that holds a number too long for a spreadsheet, and not text."""


def read_delimited(
    path: Path, wanted: Sequence[str], encoding: str | None, decimal: str | None
) -> tuple[pd.DataFrame, str]:
    """Return the table in a text file, and its separator."""
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        file = path.open(encoding="utf-8-sig" if codec == "utf-8" else codec, newline="")
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding. {_ENCODING_ADVICE}") from None
    with file:
        try:
            head = list(islice(file, HEAD))
            if head and "\x00" in head[0]:
                raise UnicodeError
            separator = _separator(head, wanted)
            return find_table(_split(chain(head, file), separator), wanted, decimal), separator
        except UnicodeError:
            raise InputError(f"It is not {encoding or 'UTF-8'} text. {_ENCODING_ADVICE}") from None
        except csv.Error as error:
            raise InputError(f"It is not a table: {error}.") from None


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Row {start} has a quotation mark out of place: {error}.") from None


def _separator(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Pick the separator that uncovers the wanted names, or else splits the most lines alike."""

    def promise(separator: str) -> tuple[int, int]:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        header = max(((count_named(cells, wanted), len(cells)) for cells in rows), default=(0, 0))
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        return header if header[0] else (0, max(widths.values(), default=0))

    # Commas also come inside numbers and names, so they lose a tie.
    return max("\t;|,", key=promise)


def read_workbook(
    path: Path, wanted: Sequence[str], labels: Sequence[str], sheet: str | None, decimal: str | None
) -> pd.DataFrame:
    """Return the table in the named sheet, or else in the only one that can be meant.

    The columns named in `labels` are refused if their numbers have lost digits.
    """
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        # openpyxl warns of the styles and drop-down lists that it leaves out.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            chosen = _choose_sheet(book.worksheets, sheet, wanted)
            rows = _rows(chosen, decimal)
            table = find_table(_fill_merged(chosen, rows), wanted, decimal)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"It is damaged, locked or not an xlsx file: {error}.") from None
    for at, name in enumerate(table.columns):
        used = not wanted or count_named([name], wanted)
        if used and (row := _rounded_row({number: rows[number][at] for number in table.index})):
            message = (
                f"Row {row} has the number {rows[row][at]} in column {name!r}, and a spreadsheet "
                f"keeps only {SHEET_DIGITS} digits, so different ids or codes may have become one. "
                "Take them from their source again, into cells formatted as text."
            )
            if count_named([name], labels):
                raise InputError(message)
            warn(message)
    return table


def _rounded_row(cells: dict[int, str]) -> int | None:
    """Find a long number, unless the column shows that its writer kept every digit."""
    long = {row: abs(int(cell)) for row, cell in cells.items() if isinstance(cell, _LongNumber)}
    if all(len(str(number).rstrip("0")) <= SHEET_DIGITS for number in long.values()):
        return next(iter(long), None)
    if all(float(number) == number for number in long.values()):
        return next((row for row, number in long.items() if number >= EXACT_BELOW), None)
    return None


def _choose_sheet(sheets: Sequence[Any], name: str | None, wanted: Sequence[str]) -> Any:
    if name is not None:
        for sheet in sheets:
            if fold(sheet.title) == fold(name):
                return sheet
        titles = listing((sheet.title for sheet in sheets), most=20)
        raise InputError(f"There is no sheet {name!r}. Give --sheet one of {titles}.")

    def promise(sheet: Any) -> tuple[int, bool]:
        head = _rows(sheet, None, most=HEAD).values()
        named = max((count_named(cells, wanted) for cells in head), default=0)
        return named, sum(count_filled(cells) > 1 for cells in head) > 1

    promises = {sheet: promise(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    best = [sheet for sheet in promises if promises[sheet] == max(promises.values())]
    if len(best) > 1:
        titles = listing((sheet.title for sheet in best), most=20)
        raise InputError(f"The cases could be in sheets {titles}. Choose one with --sheet.")
    return best[0]


def _rows(sheet: Any, decimal: str | None, most: int | None = None) -> dict[int, list[str]]:
    # Some programs record too small a size for the sheet, which would cut rows off.
    sheet.reset_dimensions()
    rows = {}
    for number, row in enumerate(islice(sheet.rows, most), start=1):
        # Cells that are only coloured can reach far past the table.
        if filled := [cell.column for cell in row if cell.value is not None]:
            rows[number] = [_cell_text(cell, decimal) for cell in row[: filled[-1]]]
    width = max(map(len, rows.values()), default=0)
    return {number: cells + [""] * (width - len(cells)) for number, cells in rows.items()}


def _fill_merged(sheet: Any, rows: dict[int, list[str]]) -> Iterable[Row]:
    """Give a merged cell's value to each of its rows. A read-only sheet does not list them."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:  # It is private, so pyproject.toml caps the version.
        ranges = re.findall(rb'mergeCell ref="([\w:]+)"', source.read())
    for merged in ranges:
        column, first, _, last = range_boundaries(merged.decode())
        for number in filter(rows.__contains__, range(first, last + 1) if first in rows else ()):
            rows[number][column - 1 : column] = rows[first][column - 1 : column]
    return rows.items()


def _cell_text(cell: Any, decimal: str | None) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    # A spreadsheet shows the id 007 by storing 7 with the format 000.
    if value % 1 == 0 and re.fullmatch("0+", cell.number_format):
        text = f"{int(value):0{len(cell.number_format)}}"
    else:
        text = _number_text(value).replace(".", decimal or ".")
    long = abs(value) >= 10**SHEET_DIGITS and text.lstrip("-").isdigit()
    return _LongNumber(text) if long else text


def _number_text(number: float) -> str:
    return "" if math.isnan(number) else str(number).removesuffix(".0")


def _decimal_text(number: Decimal | None) -> str:
    """Write a decimal as a float is written, or in full if that would round it."""
    if number is None:
        return ""
    if abs(number) < EXACT_BELOW and Decimal(short := _number_text(float(number))) == number:
        return short
    whole, _, fraction = f"{number:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0')}".removesuffix(".")


def read_parquet(path: Path, wanted: Sequence[str] | None, text: Sequence[str]) -> pd.DataFrame:
    """Return floats as they are and the rest as text, with the unwanted columns left empty."""
    import pyarrow.parquet as pq

    def convert(name: str, values: Any) -> Any:
        if wanted is not None and not count_named([name], wanted):
            return pa.nulls(len(values))
        try:
            if pa.types.is_floating(values.type) or getattr(values.type, "scale", 0):
                # By way of text, so that a 32-bit 0.1 is the 0.1 of any other file.
                numbers = values.cast(pa.string()).cast(pa.float64())
                as_text = count_named([name], text)
                long = (abs(numbers.to_numpy()) >= EXACT_BELOW).any()
                if pa.types.is_decimal(values.type) and (as_text or long):
                    texts = [_decimal_text(number) for number in values.to_pylist()]
                    if as_text or "".join(texts).isdigit():
                        return texts
                if not as_text:
                    return numbers
                check_exact_ids(values.to_pandas().rename(name))
                return [_number_text(number) for number in numbers.to_numpy().tolist()]
            return values.cast(pa.string()).fill_null("")
        except pa.ArrowException:
            raise InputError(f"Column {name!r} holds {values.type}, not plain values.") from None

    with path.open("rb") as file:
        try:
            stored = pq.ParquetFile(file).read()
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"It is damaged or not a Parquet file: {error}") from None
    names = stored.column_names
    table = pa.table(list(map(convert, names, stored.columns)), names=names).to_pandas()
    table.index += 1
    return table.drop(columns="__index_level_0__", errors="ignore")
