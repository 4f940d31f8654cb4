"""The table in an Excel workbook.

Calamine reads xls, and lists merged cells. The cells of xlsx come from openpyxl, since calamine
drops errors such as #DIV/0!, the zeros of a format such as 000, and the digits of long integers.
"""

import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from subjfair.base.checks import listing
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_ENTRIES
from subjfair.tables.column import EXACT_BELOW
from subjfair.tables.files.finding import check_unpacked
from subjfair.tables.files.layout import HEAD, cases, count_filled, find_header, pack
from subjfair.tables.files.request import RawTable, Request, count_named
from subjfair.tables.files.values import SHEET_DIGITS, value_text
from subjfair.tables.spelling import fold

_DAMAGE = (
    BadZipFile,
    CalamineError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    ValueError,
    zlib.error,
)
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_STALE = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


class _LongNumber(str):
    """The digits of a cell that holds a number too long for a spreadsheet, and not text."""


def open_workbook(path: Path, request: Request) -> RawTable:
    """Read the named sheet, or else the only one that can be meant."""
    suffix = path.suffix.lower()
    with path.open("rb") as file, warnings.catch_warnings():
        # openpyxl warns of the styles and drop-down lists that it leaves out.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            xlsx = _load_xlsx(file, path.stat().st_size) if suffix == ".xlsx" else None
            with CalamineWorkbook.from_path(path) as book:
                name = _choose_sheet(book, xlsx or book, request)
                rows = _rows(_cells(xlsx or book, name), request.decimal)
                _fill_merged(rows, book.get_sheet_by_name(name).merged_cell_ranges or [])
            unsaved = _unsaved_formulas(file, xlsx, name) if xlsx else []
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"It is damaged, locked or not an {suffix[1:]} file: {error}. "
                "Save it as .csv or .xlsx from the program that opens it."
            ) from None
    try:
        header, head = find_header(rows.items(), request)
    except InputError:
        _refuse_unsaved(unsaved)
        raise
    _refuse_unsaved(_in_use(unsaved, header, [row for row in rows if row < head[0][0]], request))
    rows = {number: row for number, row in rows.items() if number >= head[0][0]}
    for at, name in enumerate(header):
        used = not request.sought or count_named([name], request.sought)
        if used and (row := _rounded_row({number: row[at] for number, row in rows.items()})):
            message = (
                f"Row {row} has the number {rows[row][at]} in column {name!r}, and a spreadsheet "
                f"keeps only {SHEET_DIGITS} digits, so different ids or codes may have become one. "
                "Take them from their source again, into cells formatted as text."
            )
            if count_named([name], [*request.text, *request.labels, *request.codes]):
                raise InputError(message)
            warn(message)
    table = pack(rows.items(), len(header))
    return RawTable(header, partial(cases, header, lambda *_: [table], request.decimal))


def _load_xlsx(file: IO[bytes], size: int) -> Any:
    import openpyxl

    with ZipFile(file) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()), size)
    return openpyxl.load_workbook(file, read_only=True, data_only=True)


def _unsaved_formulas(file: IO[bytes], book: Any, name: str) -> list[Any]:
    """List a sheet's cells whose formulas were written by a program that cannot calculate them."""
    import openpyxl

    with ZipFile(file) as archive:
        parts = [part for part in archive.namelist() if part.endswith(".xml")]
        if not any(_FORMULA.search(archive.read(part)) for part in parts if "sheets/" in part):
            return []
        stale = any(_STALE.search(archive.read(part)) for part in parts if "workbook" in part)
    written = openpyxl.load_workbook(file, read_only=True)[name]
    written.reset_dimensions()
    formulas = [
        value
        for cells, values in zip(written.rows, book[name].rows, strict=True)
        for cell, value in zip(cells, values, strict=True)
        if cell.data_type == "f"
    ]
    # XlsxWriter saves 0 for every formula, and asks for all to be calculated on opening.
    if stale and not any(cell.value or cell.data_type == "str" for cell in formulas):
        return formulas
    # A formula that gives empty text is saved as text.
    return [cell for cell in formulas if cell.value is None and cell.data_type == "n"]


def _in_use(
    cells: Sequence[Any], header: Sequence[str], above: Sequence[int], request: Request
) -> Sequence[Any]:
    """Keep the cells that will be read. Any of them may be the name of a column that is lacking."""
    lacking = count_named(header, request.named) < len(request.named)
    if lacking or not all(count_named(header, [each, *each.split(",")]) for each in request.lists):
        return cells
    used = [
        number
        for number, name in enumerate(header, start=1)
        if (name and request.everything) or count_named([name], request.sought)
    ]
    header_row = max(above, default=0)
    return [cell for cell in cells if cell.column in used and cell.row > header_row]


def _refuse_unsaved(cells: Sequence[Any]) -> None:
    for cell in cells:
        raise InputError(
            f"Cell {cell.coordinate} holds a formula with no saved value. Open the workbook in "
            "Excel or LibreOffice, recalculate it and save it."
        )


def _cells(book: Any, name: str) -> Iterator[list[tuple[Any, str]]]:
    """Return a sheet's rows, as pairs of a value and its number format."""
    if isinstance(book, CalamineWorkbook):
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        return ([(value, "") for value in row] for row in rows)
    # Some programs record too small a size for the sheet, which would cut rows off.
    book[name].reset_dimensions()
    return ([(cell.value, cell.number_format) for cell in row] for row in book[name].rows)


def _choose_sheet(book: CalamineWorkbook, source: Any, request: Request) -> str:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if request.sheet is not None:
        for sheet in sheets:
            if fold(sheet.name) == fold(request.sheet):
                return sheet.name
        titles = listing((sheet.name for sheet in sheets), most=20)
        raise InputError(f"There is no sheet {request.sheet!r}. Give --sheet one of {titles}.")

    def promise(name: str) -> tuple[int, bool]:
        head = _rows(islice(_cells(source, name), HEAD), None).values()
        named = max((count_named(row, request.sought) for row in head), default=0)
        return named, sum(count_filled(row) > 1 for row in head) > 1

    promises = {s.name: promise(s.name) for s in sheets if s.visible == SheetVisibleEnum.Visible}
    best = [name for name in promises if promises[name] == max(promises.values())]
    if len(best) > 1:
        titles = listing(best, most=20)
        raise InputError(f"The cases could be in sheets {titles}. Choose one with --sheet.")
    return best[0]


def _rows(cells: Any, decimal: str | None) -> dict[int, list[str]]:
    rows = {}
    for number, row in enumerate(cells, start=1):
        # Cells that are only coloured can reach far past the table.
        if filled := [at for at, (value, _) in enumerate(row) if value not in (None, "")]:
            rows[number] = [_cell_text(v, shown, decimal) for v, shown in row[: filled[-1] + 1]]
    height = max(rows, default=0)
    width = max(map(len, rows.values()), default=0)
    if height * width > MAX_ENTRIES:  # Calamine would set aside memory for every one.
        raise InputError(
            f"The sheet's values span {height:,} rows and {width:,} columns, and the limit is "
            f"{MAX_ENTRIES:,} cells. Delete any stray value, or save it as CSV."
        )
    return {number: row + [""] * (width - len(row)) for number, row in rows.items()}


def _fill_merged(rows: dict[int, list[str]], ranges: Sequence[Any]) -> None:
    """Give a merged cell's value to each of its rows. The `ranges` count from 0."""
    for (top, column), (bottom, _) in ranges:
        for number in range(top + 2, bottom + 2) if top + 1 in rows else ():
            if number in rows:
                rows[number][column : column + 1] = rows[top + 1][column : column + 1]


def _cell_text(value: Any, number_format: str, decimal: str | None) -> str:
    text = value_text(value, decimal)
    if type(value) not in (int, float):
        return text
    # A spreadsheet shows the id 007 by storing 7 with the format 000.
    if value % 1 == 0 and re.fullmatch("0+", number_format):
        text = f"{int(value):0{len(number_format)}}"
    long = abs(value) >= 10**SHEET_DIGITS and text.lstrip("-").isdigit()
    return _LongNumber(text) if long else text


def _rounded_row(cells: dict[int, str]) -> int | None:
    """Find a long number, unless the column shows that its writer kept every digit."""
    long = {row: abs(int(cell)) for row, cell in cells.items() if isinstance(cell, _LongNumber)}
    if all(len(str(number).rstrip("0")) <= SHEET_DIGITS for number in long.values()):
        return next(iter(long), None)
    if all(float(number) == number for number in long.values()):
        return next((row for row, number in long.items() if number >= EXACT_BELOW), None)
    return None
