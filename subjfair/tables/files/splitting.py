"""Lines of text, split into cells a block at a time.

Arrow splits a block in which each line is plainly one row. It reads an open quote to the end
without a word and cannot name a line, so the standard `csv` module splits any other block.
"""

import csv
import math
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from subjfair.base.errors import InputError
from subjfair.base.types import IntArray
from subjfair.tables.files.layout import Row, pack
from subjfair.tables.files.parts import Part
from subjfair.tables.files.values import QUOTED_NA

Columns: TypeAlias = dict[int, pa.Array]
Done = TypeVar("Done")

_LONGEST_CELL = 2**26  # characters. Past this, a quotation mark was surely left open.
_THREADS = min(os.cpu_count() or 1, 4)  # More would only wait for the rows to be counted.
_QUOTED_NA = re.compile(rb'"NA"(?<!""NA")(?!")')


class Splitter(NamedTuple):
    """Splits the lines of one file."""

    separator: str
    width: int

    def parts(
        self, blocks: Iterable[bytes], start: int, positions: Sequence[int], n_whole: int
    ) -> Iterator[Part]:
        """Split blocks of whole lines in UTF-8, as a `Scan` does. The first line is `start`."""
        tried = _in_threads(self._tasks(blocks, positions, n_whole))
        for block, columns in tried:
            if columns is not None:
                rows = start + np.arange(len(columns[positions[0]]))
                widen = partial(self._widen, block) if len(columns) < self.width else None
                yield Part(rows, columns, widen)
                start += len(rows)
                continue
            lines = deque(_lines(block))
            while lines:
                # The last row may run on into the next block, which is then split here too.
                reader = read_rows(_drained(lines, (later for later, _ in tried)), self.separator)
                yield pack(numbered(reader, start, len(lines)), self.width)
                start += reader.line_num

    def _tasks(
        self, blocks: Iterable[bytes], positions: Sequence[int], n_whole: int
    ) -> Iterator[Callable[[], tuple[bytes, Columns | None]]]:
        for block in blocks:
            yield partial(self._try_arrow, block, range(self.width) if n_whole > 0 else positions)
            if n_whole > 0:
                n_whole -= block.count(b"\n") or block.count(b"\r")

    def _try_arrow(self, block: bytes, positions: Sequence[int]) -> tuple[bytes, Columns | None]:
        """Return a block with any quoted NA marked, and some columns if each line is a full row."""
        if not block.isascii():
            block.decode()  # This refuses what is not UTF-8.
        has_quotes = b'"' in block
        if has_quotes:
            block = _QUOTED_NA.sub(f'"{QUOTED_NA}"'.encode(), block)
        if self.separator == " " or (has_quotes and not _has_plain_quotes(block, self.separator)):
            return block, None
        try:
            columns = self._split(block, positions)
        except pa.ArrowInvalid:
            return block, None
        return block, None if _has_blank_row(columns.values()) else columns

    def _widen(self, block: bytes, at: IntArray) -> Columns:
        lines = block.splitlines(keepends=True)
        return self._split(b"".join(lines[line] for line in at.tolist()), range(self.width))

    def _split(self, block: bytes, positions: Sequence[int]) -> Columns:
        names = [str(at) for at in range(self.width)]
        wanted = [names[at] for at in positions]
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block),
            pyarrow.csv.ReadOptions(
                use_threads=False, column_names=names, block_size=len(block) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.large_string()),
                include_columns=wanted,
                check_utf8=False,
            ),
        )
        columns = (cells.chunk(0) for cells in table.combine_chunks().columns)
        return dict(zip(positions, columns, strict=True))


def read_rows(lines: Iterable[str], separator: str, *, strict: bool = True) -> Any:
    """Return the `csv` module's reader of some lines."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    if separator == " ":
        lines = (line.strip(" \r\n") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def numbered(reader: Any, start: int = 1, n_lines: float = math.inf) -> Iterator[Row]:
    """Yield the rows that begin in the next `n_lines`, each with the line on which it does."""
    done = 0
    try:
        while done < n_lines and (cells := next(reader, None)) is not None:
            yield start + done, cells
            done = reader.line_num
    except csv.Error as error:
        message = f"Row {start + done} has a quotation mark out of place: {error}."
        raise InputError(message) from None


def _lines(block: bytes) -> Iterator[str]:
    return map(bytes.decode, block.splitlines(keepends=True))


def _drained(lines: deque[str], later: Iterator[bytes]) -> Iterator[str]:
    """Take lines from a queue, which is refilled from the `later` blocks only if it must be."""
    while True:
        if not lines:
            lines.extend(_lines(next(later, b"")))
        if not lines:
            return
        yield lines.popleft()


def _in_threads(tasks: Iterator[Callable[[], Done]]) -> Iterator[Done]:
    """Yield the tasks' results in order, while threads work a few tasks ahead."""
    # A small file is done, and a glance at a long one is over, before any thread starts.
    yield from (task() for task in islice(tasks, 1))
    pool = ThreadPoolExecutor(_THREADS)
    try:
        futures = map(pool.submit, tasks)
        coming = deque(islice(futures, 2 * _THREADS))
        while coming:
            coming.extend(islice(futures, 1))
            yield coming.popleft().result()
    finally:
        # After an error the garbage collector runs this, at a moment when a join could deadlock.
        pool.shutdown(wait=False, cancel_futures=True)


def _has_plain_quotes(block: bytes, separator: str) -> bool:
    """Whether each quotation mark is in its place, and closed on its line."""
    ends = rf"{separator}\r\n"
    cell = rf'(?:"(?:[^"\r\n]|"")*"| *(?:[^" {ends}][^{ends}]*)?)'
    pattern = rf"\A{cell}(?:[{ends}]{cell})*\z"
    return bool(pc.match_substring_regex(pa.scalar(block), pattern).as_py())


def _has_blank_row(columns: Iterable[pa.Array]) -> bool:
    blank = None
    for cells in columns:
        is_empty = pc.invert(pc.binary_length(cells).cast(pa.bool_()))
        here = pc.or_(is_empty, pc.utf8_is_space(cells))
        blank = here if blank is None else pc.and_(blank, here)
        if not blank.true_count:
            return False
    return True
