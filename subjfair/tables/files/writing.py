"""Tables written to files, in which text stays text."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from subjfair.base.atomic import atomic_path
from subjfair.base.errors import InputError, warn
from subjfair.base.progress import track
from subjfair.base.types import FilePath
from subjfair.tables.files.request import TEXT
from subjfair.tables.files.values import SHEET_DIGITS

# What a spreadsheet would run. A plain signed number, such as -5, is harmless.
_FORMULA = re.compile(r"[\t\r]|\s*(?![-+]\d+(?:\.\d+)?\Z)[-+=@－＋＝＠]")
_PLAIN_BELOW = 1e16  # Python writes a smaller whole number with no exponent.

# The limits of an xlsx sheet.
_MOST_ROWS = 1_048_575
_MOST_CHARACTERS = 32_767
_UNSTORABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ADVICE = "Write .csv or .parquet instead."


def write_table(frame: pd.DataFrame, path: FilePath) -> None:
    """Write a frame's columns, whole or not at all, in the format that the suffix names.

    Parameters
    ----------
    frame : pandas.DataFrame
        The table. Its index is not written.
    path : str or path
        A file name that ends in .csv, .tsv, .parquet or .xlsx.
    """
    write_batches([frame], path)


def write_batches(batches: Iterable[pd.DataFrame], path: FilePath) -> None:
    """Write batches of rows as `write_table` would write them together.

    They must have the same types, so a column that may mix numbers and text must be categorical.
    """
    suffix = table_suffix(path)
    batches = iter(batches)
    first = next(batches)  # Whatever fails before there are rows is no fault of this file.
    with atomic_path(path, "table") as temporary, temporary.open("wb") as file:
        if suffix == ".parquet":
            _write_parquet(first, batches, file)
        elif suffix == ".xlsx":
            _workbook([first, *batches], path).save(file)
        else:
            lines = _DelimitedLines("\t" if suffix == ".tsv" else ",")
            header = pd.DataFrame([first.columns], dtype=object)
            for batch in chain([header, first], batches):
                file.write(lines.of(batch))


def table_suffix(path: FilePath) -> str:
    """Return the suffix of a table's name, which must be that of a format that can be written."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise InputError(f"Cannot write {path}: end its name in .csv, .tsv, .parquet or .xlsx.")
    return suffix


def check_length(n_rows: int, path: FilePath) -> None:
    """Refuse more rows than a file of this name can hold."""
    if table_suffix(path) == ".xlsx" and n_rows > _MOST_ROWS:
        raise InputError(f"Cannot write {path}: a sheet holds {_MOST_ROWS:,} rows. {_ADVICE}")


def _through_labels(convert: Callable[[pd.Series], pa.Array], column: pd.Series) -> pa.Array:
    """Convert a column to Arrow, and a categorical one by way of its categories."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return convert(column)
    codes = column.cat.codes.to_numpy()
    return convert(column.cat.categories.to_series()).take(pa.array(codes, mask=codes < 0))


def _write_parquet(first: pd.DataFrame, others: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    import pyarrow.parquet

    def typed(column: pd.Series) -> pa.Array:
        # Parquet cannot store labels that mix numbers and text.
        is_mixed = infer_dtype(column) in ("mixed", "mixed-integer")
        return pa.array(column.astype(TEXT) if is_mixed else column)

    def as_table(batch: pd.DataFrame) -> pa.Table:
        columns = [_through_labels(typed, column) for _, column in batch.items()]
        return pa.table(columns, names=[str(name) for name in batch.columns])

    table = as_table(first)
    with pyarrow.parquet.ParquetWriter(file, table.schema) as writer:
        for each in chain([table], map(as_table, others)):
            writer.write_table(each)


class _DelimitedLines:
    """The lines of a CSV or TSV file.

    Arrow formats the cells, many times as fast as pandas. Its own writer would quote all text and
    write 1.0 as 1, which changes the types that other programs read.
    """

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._needs_quotes = re.compile(f'["\r\n{separator}]')
        self._has_warned = False

    def of(self, batch: pd.DataFrame) -> pa.Buffer:
        """Return the lines of a batch, as bytes."""
        cells = [_through_labels(self._cells, column) for _, column in batch.items()]
        rows = _joined(*cells, between=self._separator)
        lines = pa.chunked_array(_joined(rows, _text("\r\n"))).combine_chunks()
        whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
        return pc.binary_join(whole, _text(""))[0].as_buffer()

    def _cells(self, column: pd.Series) -> pa.Array:
        if column.dtype.kind in "iu":
            return pa.array(column).cast(pa.large_string())
        if column.dtype.kind == "f":
            return _decimals(pa.array(column))
        texts = pa.chunked_array(pa.array(column.astype(TEXT))).combine_chunks()
        encoded = texts.dictionary_encode()
        distinct = encoded.dictionary
        is_odd = pc.match_substring_regex(distinct, f"^[^0-9A-Za-z]|{self._needs_quotes.pattern}")
        escaped = [self._escaped(text) for text in distinct.filter(is_odd).to_pylist()]
        distinct = pc.replace_with_mask(distinct, is_odd, pa.array(escaped, distinct.type))
        return distinct.take(encoded.indices)

    def _escaped(self, text: str) -> str:
        """Quote text, and put an apostrophe before a formula, as nothing else marks it as text."""
        if _FORMULA.match(text):
            if not self._has_warned:
                warn(
                    f"An apostrophe is put before text such as {text!r}, which a spreadsheet "
                    "would run as a formula. Write .xlsx or .parquet to keep the text as it is."
                )
            self._has_warned = True
            text = f"'{text}"
        doubled = text.replace('"', '""')
        return f'"{doubled}"' if self._needs_quotes.search(text) else text


def _decimals(numbers: pa.Array) -> pa.Array:
    """Write the shortest text that gives each number back, with a point even if it is whole."""
    values = numbers.to_numpy(zero_copy_only=False)
    is_whole = (values == np.floor(values)) & (np.abs(values) < _PLAIN_BELOW)
    texts = pa.array(values, mask=is_whole | np.isnan(values)).cast(pa.large_string())
    whole = pa.array(values[is_whole].astype(np.int64)).cast(pa.large_string())
    return pc.replace_with_mask(texts, is_whole, _joined(whole, _text(".0")))


def _joined(*texts: pa.Array | pa.Scalar, between: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*texts, _text(between), null_handling="replace")


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _check_fits_cells(batch: pd.DataFrame, path: FilePath) -> None:
    columns = [column.unique() for _, column in batch.select_dtypes(exclude="number").items()]
    for text in chain(batch.columns, *columns):
        if isinstance(text, str) and (len(text) > _MOST_CHARACTERS or _UNSTORABLE.search(text)):
            raise InputError(f"Cannot write {path}: a cell cannot hold {text[:40]!r}. {_ADVICE}")


def _workbook(batches: list[pd.DataFrame], path: FilePath) -> Any:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    check_length(sum(map(len, batches)), path)
    for batch in batches:
        _check_fits_cells(batch, path)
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

    sheet.append([cell(name) for name in batches[0].columns])
    for batch in track(batches, "Writing the workbook"):
        for row in batch.astype(object).itertuples(index=False):
            sheet.append([cell(value) for value in row])
    return book
