"""Where the table lies among a file's rows: its header, its cases, and what is neither."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, NoReturn, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.errors import InputError, warn
from subjfair.base.types import BoolArray
from subjfair.tables.files.request import TEXT, Request, count_named
from subjfair.tables.files.values import MARKERS, read_numbers
from subjfair.tables.spelling import fold, number_reader, tidy

Row: TypeAlias = tuple[int, list[str]]

# The rows at the top of a file, among which the header must be.
HEAD = 100

_ENOUGH_ROWS = 20  # to show that a label of the first row is like no other
_TOTAL = r"(?:grand |sub-? ?)?totals?|gesamt|summe"
_SUMMARY = rf"(?:(?:{_TOTAL})(?:[ :].*)?|.* total|sum|average|mean):?"


class Block(NamedTuple):
    """Some columns of some rows, and a way to get all their columns."""

    part: pd.DataFrame
    whole: Callable[[], pd.DataFrame]


# Reads a file from its first case. It takes the arguments of `RawTable.parts`.
Scan: TypeAlias = Callable[[Sequence[int], float], Iterable[Block]]


class NoCasesError(InputError):
    """A file that holds no cases, as one of many parts may."""


def count_filled(cells: Iterable[str]) -> int:
    """Count the cells that hold more than spaces."""
    return sum(bool(tidy(cell)) for cell in cells)


def find_header(rows: Iterable[Row], request: Request) -> tuple[list[str], list[Row]]:
    """Return the names of the columns, and the first cases."""
    head = list(islice((row for row in rows if "".join(row[1]).strip()), HEAD + 1))
    if not head:
        raise NoCasesError("It is empty.")
    cells = [row for _, row in head]
    if request.header:
        if len(cells[0]) != len(request.header):
            named, found = len(request.header), len(cells[0])
            raise InputError(f"--columns names {named} columns, but row {head[0][0]} has {found}.")
        if len(head) > _ENOUGH_ROWS and _is_unlike(cells[0], cells[1:]):
            raise InputError(f"Row {head[0][0]} looks like a header, so leave out --columns.")
        return list(request.header), head
    top = _find_header(cells[:HEAD], request.sought)
    header, below = cells[top], cells[top + 1 :]
    if not below:
        raise NoCasesError("It has a header but no cases.")
    like = _like_cases(header, below, request.decimal)
    sought = [at for at, name in enumerate(header) if count_named([name], request.sought)]
    numbered = header == [str(at) for at in range(len(header))]  # by pandas
    if len(like) > len(header) / 2 and like.issuperset(sought) and not numbered:
        raise InputError(
            f"Row {head[top][0]} looks like a case, not a header. If the file has no header, name "
            f"its {len(header)} columns with --columns a,b,c."
        )
    return header, head[top + 1 :]


def _is_unlike(row: list[str], below: Sequence[list[str]]) -> bool:
    """Whether a row is all words that come nowhere below, though other cells do come again."""
    columns = [[fold(cell) for cell in column] for column in zip(row, *below, strict=False)]
    new = all(own not in rest and (own[:1].isalpha() or not own) for own, *rest in columns)
    return new and any(2 * len(set(column)) < len(column) for column in columns)


def _like_cases(row: list[str], below: Sequence[list[str]], decimal: str | None) -> set[int]:
    """Find the cells that are like those below them. A word over numbers shows that none is."""
    read, like = number_reader(decimal), set()
    # The header may come again, in any order, where files were joined.
    names = {name for name in map(fold, row) if name}
    others = [cells for cells in below if len(cells) == len(row)]
    others = [cells for cells in others if count_named(cells, names) < len(names)]
    for at, cell in enumerate(map(fold, row) if others else ()):
        column = {fold(cells[at]) for cells in others}
        values = column - {"", *MARKERS}
        if read(cell) is not None or (cell and cell in column):
            like.add(at)
        elif values and cell not in MARKERS and (cell or not at) and None not in map(read, values):
            return set()
    return like


def _find_header(head: Sequence[list[str]], wanted: Sequence[str]) -> int:
    """Pick the first row that has the most wanted names and is too wide to be a title."""
    # The first cell always counts, since pandas and R leave its name empty.
    widths = [count_filled(cells[1:]) + 1 for cells in head]
    named = [count_named(cells, wanted) for cells in head]
    widest = widths.index(max(widths))
    # Below the widest row, one name among other cells is just a value.
    rows = [at for at, width in enumerate(widths) if at <= widest or named[at] >= min(width, 2)]
    top = max(rows, key=lambda at: (named[at], widths[at] > widths[widest] / 2))
    # A title may list the names too.
    return widest if widest == top + 1 and named[widest] == named[top] > 1 else top


def pack(rows: Iterable[Row], width: int) -> pd.DataFrame:
    """Pack rows into Arrow's strings, which take a fraction of the memory of Python's."""
    numbers: list[int] = []
    # One flat list: keeping a list for each row would keep the garbage collector busy.
    flat: list[str] = []
    for number, cells in rows:
        if not "".join(cells).strip():
            continue
        if len(cells) != width:
            raise InputError(
                f"The header has {width} columns, but row {number} has {len(cells)}. "
                "Mend it: a value with the separator needs quotes, and row names a heading."
            )
        numbers.append(number)
        flat += cells
    columns = {at: pd.array(flat[at::width], TEXT) for at in range(width)}
    return pd.DataFrame(columns, np.array(numbers, dtype=int))


def cases(
    header: Sequence[str], scan: Scan, decimal: str | None, positions: Sequence[int], n_whole: float
) -> Iterator[pd.DataFrame]:
    """Yield the parts of a table, and refuse a row that is no case.

    One column is watched for each kind of row, and the others are read only where it shows one.
    """
    named = {at: tidy(name) for at, name in enumerate(header) if tidy(name)}
    watched = next((at for at in (*positions, *named) if at in named), 0)
    tops: list[pd.DataFrame] = []
    last: deque[Block] = deque(maxlen=2)
    n_rows, summaries = 0, False
    for block in scan(sorted({0, watched, *positions}), max(n_whole, HEAD)):
        if not len(part := block.part):
            continue
        if len(named) > 1 and _is_name(pd.Series(part[watched].unique()), named.values()).any():
            again = block.whole()
            for at in named:
                again = again[_is_name(again[at], named.values())]
            if len(again):
                _refuse(again.index[0], "the header again")
        words = pa.array(part[0])
        words = pc.unique(pc.filter(words, pc.invert(pc.ascii_is_decimal(words))))
        summaries = summaries or bool(_is_summary(words).any())
        tops += [part.head(HEAD)] if n_rows < HEAD else []
        n_rows += len(part)
        last.append(block)
        yield part
    if n_rows < 2:
        return
    top = pd.concat(tops).head(HEAD)
    tail = pd.concat(block.whole().tail(HEAD) for block in last).tail(HEAD)
    if (row := _find_total(scan, top, tail.iloc[-1], n_rows, decimal, summaries)) is not None:
        _refuse(row, "a total")
    if len(named) > 1 and (row := _find_footnote(tail)) is not None:
        _refuse(row, "a note")
    if len(header) == 1 and tail.index[-1] - top.index[0] >= n_rows:
        warn("Blank rows are skipped. If they are cases, add a column of ids to keep them.")


def _refuse(row: int, kind: str) -> NoReturn:
    raise InputError(f"Row {row} looks like {kind}, not a case. Delete it.")


def _is_name(cells: pd.Series, names: Iterable[str]) -> pd.Series:
    # Of two files joined, the second brings its byte-order mark, which hides a quotation mark.
    return cells.str.strip('\ufeff" ').isin(list(names))


def _is_summary(cells: pa.Array) -> BoolArray:
    trimmed = pc.utf8_trim_whitespace(cells)
    return np.asarray(pc.match_substring_regex(trimmed, f"^{_SUMMARY}$", ignore_case=True))


def _find_total(
    scan: Scan,
    top: pd.DataFrame,
    foot: pd.Series,
    n_rows: int,
    decimal: str | None,
    summaries: bool,
) -> int | None:
    """Find a row that sums up others. A case may be called "Total loss", so a word is not enough.

    `foot` is the last row, and `summaries` says whether the first column has such a word.
    """
    top = top.map(tidy)
    usually_filled = set(np.flatnonzero((top != "").mean() >= 0.5).tolist())
    lettered = set(np.flatnonzero(top.map(str.casefold).map(str.islower).mean() >= 0.5).tolist())
    last = [fold(cell) for cell in foot]
    marked = [at for at, cell in enumerate(last) if re.fullmatch(_SUMMARY, cell)]
    plain_total = bool(re.fullmatch(rf"(?:{_TOTAL})(?: ?[:(].*)?", last[0]))
    for at in sorted({*marked, *([0] if summaries else [])}):
        # A total leaves out the labels that cases have, or stands alone at the foot.
        expected = (usually_filled & lettered) - {at} or usually_filled
        found: list[int] = []
        for part, _ in scan(sorted({at, *expected}), 0):
            rows = part[_is_summary(pa.array(part[at]))]
            gaps = (rows[list(expected)].map(str.strip) == "").any(axis=1)
            if not (gaps | ((rows.index == foot.name) & (at == 0 and plain_total))).all():
                break
            found += [*rows.index[:1]]
        else:
            if found:
                return found[0]

    def column(at: int) -> Iterator[pd.Series]:
        return (part[at] for part, _ in scan([at], 0))

    alone = any(sum(cells.eq(foot[at]).sum() for cells in column(at)) == 1 for at in marked)
    if not alone and all(last[at] for at in usually_filled):
        return None
    # The last row may be a word, in any language, and the sums above it, or if marked, the means.
    numbers = read_numbers(foot.astype(TEXT), decimal).dropna()
    words = count_filled(last) - len(numbers)
    by_chance = words and not alone and n_rows <= 3

    def sums_up(at: int, number: float) -> bool:
        above = pd.concat(read_numbers(cells, decimal) for cells in column(at)).iloc[:-1]
        results = [above.sum(), above.mean()] if alone else [above.sum()]
        return number != above.max() and bool(np.isclose(number, results, rtol=1e-4).any())

    if not len(numbers) or words > 1 or by_chance:
        return None
    return foot.name if all(sums_up(at, number) for at, number in numbers.items()) else None


def _find_footnote(tail: pd.DataFrame) -> int | None:
    """Find rows of one cell each, set apart at the end by a blank row."""
    gaps = np.flatnonzero(np.diff(tail.index) > 1)
    if not len(gaps):
        return None
    block = tail.iloc[gaps[-1] + 1 :]
    return block.index[0] if all(count_filled(row) == 1 for row in block.to_numpy()) else None
