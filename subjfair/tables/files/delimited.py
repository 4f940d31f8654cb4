"""The table in a CSV or TSV file, a block of lines at a time.

Arrow splits a block in which each line is plainly one row. It reads an open quote to the end
without a word and cannot name a line, so the standard `csv` module splits any other block.
"""

import codecs
import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from subjfair.base.errors import InputError
from subjfair.tables.files.layout import HEAD, Block, Row, cases, find_header, pack
from subjfair.tables.files.request import RawTable, Request, count_named
from subjfair.tables.files.values import QUOTED_NA

_BLOCK = 2**22  # characters
_LONGEST_CELL = 2**26  # characters. Past this, a quotation mark was surely left open.
_ENCODING_ADVICE = "Name its encoding, such as --encoding windows-1252 or --encoding utf-16."
# What R writes, but for numbers and dates.
_QUOTED_OR_BARE = re.compile(r'"[^"]*"|\b(?:NA|NaN|Inf|TRUE|FALSE)\b|\d[eE][-+]')
_QUOTED_NA = re.compile(r'"NA"(?<!""NA")(?!")')


def open_delimited(path: Path, request: Request) -> RawTable:
    """Find the separator and the header."""
    with _text(path, request.encoding) as file:
        lines = list(islice(file, HEAD))
        if lines and "\x00" in lines[0]:
            raise UnicodeError
        separator = _separator(lines, request)
        header, head = find_header(_numbered(_reader(chain(lines, file), separator)), request)
    first = head[0][0]
    top = "".join(lines)
    quotes_text = '"' in top and not re.search(r"[^\W\d_]", _QUOTED_OR_BARE.sub("", top))
    if quotes_text and all(len(row) == len(header) + 1 and row[0].isdigit() for _, row in head):
        header = ["", *header]  # R's write.table gives its row numbers no heading.

    def blocks(positions: Sequence[int]) -> Iterator[Block]:
        width = len(header)
        start = first
        with _text(path, request.encoding) as file:
            list(islice(file, first - 1))
            while text := _mark_quoted_na(file.read(_BLOCK) + file.readline()):
                split = partial(_split_plain, text, start, separator, width)
                plain = separator != " " and _has_plain_quotes(text, separator)
                if plain and (part := split(positions)) is not None:
                    yield part, cache(partial(split, range(width)))
                    start += len(part)
                else:
                    # The last row may run on past the block.
                    own = io.StringIO(text, newline="").readlines()
                    reader = _reader(chain(own, map(_mark_quoted_na, file)), separator)
                    part = pack(_numbered(reader, start, len(own)), width)
                    yield part, part.copy
                    start += reader.line_num

    parts = partial(cases, header, lambda asked: _one_ahead(blocks(asked)), request.decimal)
    n_parts = path.stat().st_size // _BLOCK + 1
    return RawTable(header, parts, n_parts, separator, "quotes" if quotes_text else None)


def _one_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Split the next block in a thread while this one is checked and counted."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block
    finally:
        # After an error the garbage collector runs this, at a moment when a join could deadlock.
        pool.shutdown(wait=False)


def _has_plain_quotes(text: str, separator: str) -> bool:
    """Whether each quotation mark is in its place, and closed on its line."""
    ends = rf"{separator}\r\n"
    cell = rf'(?:"(?:[^"\r\n]|"")*"| *(?:[^" {ends}][^{ends}]*)?)'
    pattern = rf"\A{cell}(?:[{ends}]{cell})*\z"
    return '"' not in text or pc.match_substring_regex(pa.scalar(text), pattern).as_py()


def _split_plain(
    text: str, start: int, separator: str, width: int, positions: Sequence[int]
) -> pd.DataFrame | None:
    """Return some columns of the lines from `start` on, if each line is a full row."""
    data = text.encode()
    names = [str(at) for at in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, column_names=names, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                include_columns=[names[at] for at in positions],
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if _has_blank_row(table):
        return None
    columns = {
        at: pd.arrays.ArrowStringArray(cells)
        for at, cells in zip(positions, table.columns, strict=True)
    }
    return pd.DataFrame(columns, pd.RangeIndex(start, start + len(table)), copy=False)


def _has_blank_row(table: pa.Table) -> bool:
    blank = True
    for column in table.columns:
        blank = pc.and_(blank, pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)))
        if not pc.any(blank).as_py():
            return False
    return True


def _mark_quoted_na(text: str) -> str:
    return _QUOTED_NA.sub(f'"{QUOTED_NA}"', text) if '"' in text else text


@contextmanager
def _text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        file = path.open(encoding="utf-8-sig" if codec == "utf-8" else codec, newline="")
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding. {_ENCODING_ADVICE}") from None
    with file:
        try:
            yield file
        except UnicodeError:
            raise InputError(f"It is not {encoding or 'UTF-8'} text. {_ENCODING_ADVICE}") from None
        except csv.Error as error:
            raise InputError(f"It is not a table: {error}.") from None


def _reader(lines: Iterable[str], separator: str, *, strict: bool = True) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    if separator == " ":
        lines = (line.strip(" \r\n") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _numbered(reader: Any, start: int = 1, n_lines: float = math.inf) -> Iterator[Row]:
    """Yield the rows that begin in the next `n_lines`, each with the line on which it does."""
    done = 0
    try:
        while done < n_lines and (cells := next(reader, None)) is not None:
            yield start + done, cells
            done = reader.line_num
    except csv.Error as error:
        message = f"Row {start + done} has a quotation mark out of place: {error}."
        raise InputError(message) from None


def _separator(lines: Sequence[str], request: Request) -> str:
    """Pick the separator that uncovers the wanted names, or else splits the most lines alike."""

    def promise(separator: str) -> tuple[int, int]:
        rows = list(_reader(lines, separator, strict=False))
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        alike = max(widths.values(), default=0)
        if request.header:
            return widths[len(request.header)], alike * (separator != " ")
        named = max(((count_named(row, request.sought), len(row)) for row in rows), default=(0, 0))
        return named if named[0] else (0, alike)

    # Commas also come inside numbers and names, so they lose a tie. Spaces need further evidence.
    spaced = request.header or (lines and re.fullmatch(r'"[^"]*"(?: "[^"]*")+\s*', lines[0]))
    return max("\t;|, " if spaced else "\t;|,", key=promise)
