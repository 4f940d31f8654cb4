"""Where the table lies among a file's rows: its header, its cases, and what is neither."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.errors import InputError
from subjfair.base.types import BoolArray, IntArray
from subjfair.tables.files.request import TEXT, Request, count_named
from subjfair.tables.files.values import MARKERS, read_numbers
from subjfair.tables.spelling import fold, number_reader, tidy

Row: TypeAlias = tuple[int, list[str]]
# Some columns of some rows, and a way to get all their columns.
Block: TypeAlias = tuple[pd.DataFrame, Callable[[], pd.DataFrame]]
# Reads at least the given columns of a file, from its first case. It may be called again.
Scan: TypeAlias = Callable[[Sequence[int]], Iterable[Block]]

# The rows at the top of a file, among which the header must be.
HEAD = 100

_ENOUGH_ROWS = 20  # to show that a label of the first row is like no other
_TOTAL = r"(?:grand |sub-? ?)?totals?|gesamt|summe"
_SUMMARY = rf"(?:(?:{_TOTAL})(?:[ :].*)?|.* total|sum|average|mean):?"

_ALSO_NAMES = {"sum", "mean", "average"}  # of people, or of a grade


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
            named = len(request.header)
            found = len(cells[0])
            raise InputError(f"--columns names {named} columns, but row {head[0][0]} has {found}.")
        if len(head) > _ENOUGH_ROWS and _is_unlike(cells[0], cells[1:]):
            raise InputError(f"Row {head[0][0]} looks like a header, so leave out --columns.")
        return list(request.header), head
    top = _find_header(cells[:HEAD], request.sought)
    header = cells[top]
    below = cells[top + 1 :]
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
    if len(header) == 1:
        _refuse_blank_rows(np.array([number for number, _ in head[top:]]))
    return header, head[top + 1 :]


def _refuse_blank_rows(numbers: IntArray) -> None:
    """Refuse a gap in a table of one column, where a blank row is also a case with no value."""
    steps = np.diff(numbers)
    if len(steps) > 1 and (steps == 2).all():  # Doubled line ends, as Windows programs write.
        return
    for at in np.flatnonzero(steps > 1):
        raise InputError(
            f"Row {numbers[at] + 1} is blank. If it is a case, fill it or add a column of ids. "
            "If not, delete it."
        )


def _is_unlike(row: list[str], below: Sequence[list[str]]) -> bool:
    """Whether a row is all words that come nowhere below, though other cells do come again."""
    columns = [[fold(cell) for cell in column] for column in zip(row, *below, strict=False)]
    new = all(own not in rest and (own[:1].isalpha() or not own) for own, *rest in columns)
    return new and any(2 * len(set(column)) < len(column) for column in columns)


def _like_cases(row: list[str], below: Sequence[list[str]], decimal: str | None) -> set[int]:
    """Find the cells that are like those below them. A word over numbers shows that none is."""
    read = number_reader(decimal)
    like = set()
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
    header: Sequence[str], scan: Scan, decimal: str | None, positions: Sequence[int], n_whole: int
) -> Iterator[pd.DataFrame]:
    """Yield the parts of a table, as `RawTable.parts` does, and refuse a row that is no case.

    One column is watched for each kind of row, and the others are read only where it shows one.
    """
    named = {at: tidy(name) for at, name in enumerate(header) if tidy(name)}
    watched = next((at for at in (*positions, *named) if at in named), 0)
    ends: deque[Callable[[], pd.DataFrame]] = deque(maxlen=2)
    n_rows = 0
    has_summary = False
    numbers = np.empty(0, dtype=int)
    for part, whole in scan(sorted({0, watched, *positions})):
        if not len(part):
            continue
        if len(named) > 1 and _is_name(pd.Series(part[watched].unique()), named.values()).any():
            again = whole()
            for at in named:
                again = again[_is_name(again[at], named.values())]
            _refuse_any(again.index, "the header again")
        if len(header) == 1:
            numbers = np.concatenate([numbers[-2:], part.index])
            if len(numbers) > 2:  # Fewer were checked with the header.
                _refuse_blank_rows(numbers)
        if not n_rows:
            top = whole().head(HEAD).map(tidy)
        words = pa.array(part[0])
        words = pc.unique(pc.filter(words, pc.invert(pc.ascii_is_decimal(words))))
        has_summary = has_summary or bool(_is_summary(words).any())
        yield whole() if n_rows < n_whole else part
        n_rows += len(part)
        ends.append(whole)
    if n_rows < 2:
        return
    tail = pd.concat(whole().tail(HEAD) for whole in ends).tail(HEAD)
    _refuse_any(_totals(scan, top, tail.iloc[-1], has_summary, n_rows, decimal), "a total")
    if len(named) > 1:
        _refuse_any(_footnotes(tail), "a note")


def _refuse_any(rows: Iterable[int], kind: str) -> None:
    for row in rows:
        raise InputError(f"Row {row} looks like {kind}, not a case. Delete it.")


def _is_name(cells: pd.Series, names: Iterable[str]) -> pd.Series:
    # Of two files joined, the second brings its byte-order mark, which hides a quotation mark.
    return cells.str.strip('\ufeff" ').isin(list(names))


def _is_summary(cells: pa.Array) -> BoolArray:
    trimmed = pc.utf8_trim_whitespace(cells)
    return np.asarray(pc.match_substring_regex(trimmed, f"^{_SUMMARY}$", ignore_case=True))


def _totals(
    scan: Scan, top: pd.DataFrame, foot: pd.Series, has_summary: bool, n_rows: int, mark: str | None
) -> Iterator[int]:
    """Find rows that sum up others. A case may be called "Total loss", so a word is not enough.

    The file is read again only if its last row, the `foot`, or its first column gives cause.
    """
    filled = {*top.columns[(top != "").mean() >= 0.5]}
    lettered = {*top.columns[top.map(str.casefold).map(str.islower).mean() >= 0.5]}
    last = [fold(cell) for cell in foot]
    marked = [at for at, cell in enumerate(last) if re.fullmatch(_SUMMARY, cell)]
    plain = re.fullmatch(rf"(?:{_TOTAL})(?: ?[:(].*)?", last[0])

    def column(at: int) -> Iterator[pd.Series]:
        return (part[at] for part, _ in scan([at]))

    def rows(at: int, labels: set[int]) -> Iterator[tuple[Any, ...]]:
        for part, _ in scan(sorted({at, *labels})):
            yield from part.loc[_is_summary(pa.array(part[at])), list(labels)].itertuples()

    def are_cases(at: int) -> bool:
        """Whether the rows marked in this column only bear a name, and have a case's numbers."""
        words = pd.concat(cells[_is_summary(pa.array(cells))] for cells in column(at)).map(fold)
        if not words.isin(_ALSO_NAMES).all():
            return False
        has_numbers = False
        for other in sorted(filled - lettered - {at}):
            numbers = pd.concat(read_numbers(cells, mark) for cells in column(other)).dropna()
            own = numbers.index.isin(words.index)
            if _summarise(numbers[own], numbers[~own], as_means=(words != "sum").any()):
                return False
            has_numbers = has_numbers or own.any()
        return has_numbers

    for at in sorted({*marked, *([0] if has_summary else [])}):
        # A total leaves out the labels that cases have, or stands alone at the foot.
        labels = (filled & lettered) - {at} or filled
        sure = foot.name if plain and at == 0 else None
        bare = (row == sure or not all(map(str.strip, cells)) for row, *cells in rows(at, labels))
        if all(bare) and not are_cases(at):
            yield from (row for row, *_ in rows(at, labels))

    # The last row may be a word, in any language, and the sums above it, or if marked, the means.
    alone = any(sum(cells.eq(foot[at]).sum() for cells in column(at)) == 1 for at in marked)
    numbers = read_numbers(foot.astype(TEXT), mark).dropna()
    words = count_filled(last) - len(numbers)
    by_chance = words and n_rows <= 3
    suspect = alone or not (by_chance or all(last[at] for at in filled))

    def sums_up(at: int) -> bool:
        above = pd.concat(read_numbers(cells, mark) for cells in column(at)).iloc[:-1]
        results = [above.sum(), above.mean()] if alone else [above.sum()]
        return numbers[at] != above.max() and any(np.isclose(numbers[at], results, rtol=1e-4))

    if suspect and words <= 1 and len(numbers) and all(map(sums_up, numbers.index)):
        yield foot.name


def _summarise(own: pd.Series, others: pd.Series, *, as_means: bool) -> bool:
    """Whether some numbers are more like sums or means of the others than like one of them."""
    largest = others.abs().max()
    is_sum = (own.abs() > largest) & np.isclose(own, others.sum(), rtol=1e-4)
    if (is_sum | (own.abs() > 1.5 * largest)).any():
        return True
    fractional = (own % 1 != 0).any() and (others % 1 == 0).all()
    is_mean = np.isclose(own, others.mean(), rtol=0.01).any() and others.nunique() > 1
    return as_means and bool(fractional or is_mean or len(own) > 1)


def _footnotes(tail: pd.DataFrame) -> Iterable[int]:
    """Find rows of one cell each, set apart at the end by a blank row."""
    gaps = np.flatnonzero(np.diff(tail.index) > 1)
    notes = tail.iloc[gaps[-1] + 1 if len(gaps) else len(tail) :]
    return notes.index if all(count_filled(row) == 1 for row in notes.to_numpy()) else []
