"""Where the table lies among a file's rows: its header, its cases, and what is neither."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.errors import InputError
from subjfair.base.types import BoolArray, IntArray
from subjfair.tables.files.parts import Part, as_frame
from subjfair.tables.files.request import Request, count_named
from subjfair.tables.files.values import MARKERS, read_numbers
from subjfair.tables.spelling import fold, number_reader, tidy

Row: TypeAlias = tuple[int, list[str]]
# Reads at least the given columns of a file, from its first case. It may be called again. The
# number is of the first rows that are likely to be wanted whole.
Scan: TypeAlias = Callable[[Sequence[int], int], Iterable[Part]]

# The rows at the top of a file, among which the header must be.
HEAD = 100

_ENOUGH_ROWS = 20  # to show that a label of the first row is like no other
_TOTAL = r"(?:grand |sub-? ?)?totals?|gesamt|summe"
_SUMMARY = rf"(?:(?:{_TOTAL})(?:[ :].*)?|.* total|sum|average|mean):?"
_IN_SUMMARY = "total|gesamt|sum|average|mean"  # Whatever matches that holds one of these.

_ALSO_NAMES = {"sum", "mean", "average"}  # of people, or of a grade


class NoCasesError(InputError):
    """A file that holds no cases, as one of many parts may."""


def count_filled(cells: Iterable[str]) -> int:
    """Count the cells that hold more than spaces."""
    return sum(cell.isalnum() or bool(tidy(cell)) for cell in cells)


def find_header(
    rows: Iterable[Row], request: Request, *, is_first: bool = False
) -> tuple[list[str], list[Row]]:
    """Return the names of the columns, and the first cases. The header may be known to be first."""
    head = list(islice((row for row in rows if "".join(row[1]).strip()), HEAD + 1))
    if not head:
        raise NoCasesError("It is empty.")
    cells = [row for _, row in head]
    if is_first and len(head) > 1:
        return cells[0], head[1:]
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


def pack(rows: Iterable[Row], width: int) -> Part:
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
    columns = {at: pa.array(flat[at::width], pa.large_string()) for at in range(width)}
    return Part(np.array(numbers, dtype=int), columns)


def cases(
    header: Sequence[str], scan: Scan, decimal: str | None, positions: Sequence[int], n_whole: int
) -> Iterator[Part]:
    """Yield the parts of a table, as `RawTable.parts` does, and refuse a row that is no case.

    One column is watched for each kind of row, and the others are read only where it shows one.
    """
    named = {at: name for at, name in enumerate(map(tidy, header)) if name}
    watched = next((at for at in (*positions, *named) if at in named), 0)
    # Below such a name, a cell of digits shows that its row is not the header again.
    starts_with_word = 0 in named and not any(map(str.isdigit, named.values()))
    ends: deque[Part] = deque(maxlen=2)
    n_rows = 0
    has_summary = False
    numbers = np.empty(0, dtype=int)
    for part in filter(len, scan(sorted({0, watched, *positions}), n_whole)):
        has_words = pc.ascii_is_decimal(part.columns[0]).false_count > 0
        if len(named) > 1 and (has_words or not starts_with_word):
            _refuse_any(_headers(part, named, watched), "the header again")
        if len(header) == 1:
            numbers = np.concatenate([numbers[-2:], part.rows])
            if len(numbers) > 2:  # Fewer were checked with the header.
                _refuse_blank_rows(numbers)
        if not n_rows:
            first = part
        has_summary = has_summary or (has_words and _has_summary(part.columns[0]))
        yield part.whole() if n_rows < n_whole else part
        n_rows += len(part)
        ends.append(part)
    if n_rows < 2:
        return
    totals = _Totals(scan, first, ends[-1].whole(slice(-1, None)), decimal)
    _refuse_any(totals.marked(has_summary), "a total")
    _refuse_any(totals.unmarked(n_rows), "a total")
    if len(named) > 1:
        _refuse_any(_footnotes(ends), "a note")


def _refuse_any(rows: Iterable[int], kind: str) -> None:
    for row in rows:
        raise InputError(f"Row {row} looks like {kind}, not a case. Delete it.")


def _headers(part: Part, named: Mapping[int, str], watched: int) -> Iterable[int]:
    """Find the rows that have one of the header's names in each `named` column."""
    names = pa.array(named.values(), pa.large_string())

    def is_name(cells: pa.Array) -> BoolArray:
        # Of two files joined, the second brings its byte-order mark, which hides a quotation mark.
        return np.asarray(pc.is_in(pc.utf8_trim(cells, '\ufeff" '), names))

    if not is_name(pc.unique(part.columns[watched])).any():
        return []
    again = part.whole(np.flatnonzero(is_name(part.columns[watched])))
    return again.rows[np.all([is_name(again.columns[at]) for at in named], axis=0)]


def _has_summary(cells: pa.Array) -> bool:
    # One search of all the cells' bytes is several times quicker than one of each cell.
    joined = pa.scalar(cells.buffers()[2].to_pybytes())
    if not pc.match_substring_regex(joined, _IN_SUMMARY, ignore_case=True).as_py():
        return False
    return bool(_is_summary(pc.unique(cells)).any())


def _is_summary(cells: pa.Array) -> BoolArray:
    trimmed = pc.utf8_trim_whitespace(cells)
    return np.asarray(pc.match_substring_regex(trimmed, f"^{_SUMMARY}$", ignore_case=True))


class _Totals:
    """Finds rows that sum up others. A case may be called "Total loss", so a word is not enough.

    The file is read again only if its last row, the `foot`, or its first column gives cause.
    """

    def __init__(self, scan: Scan, first: Part, foot: Part, decimal: str | None) -> None:
        self._scan = scan
        self._first = first
        self._decimal = decimal
        self._last_row = int(foot.rows[0])
        self._foot = [cells[0].as_py() for cells in foot.columns.values()]
        self._last = [fold(cell) for cell in self._foot]
        self._marked = [at for at, cell in enumerate(self._last) if re.fullmatch(_SUMMARY, cell)]

    def marked(self, has_summary: bool) -> Iterator[int]:
        """Find rows that a word marks, in the first column or in one where the foot has it."""
        plain = re.fullmatch(rf"(?:{_TOTAL})(?: ?[:(].*)?", self._last[0])
        for at in sorted({*self._marked, *([0] if has_summary else [])}):
            # A total leaves out the labels that cases have, or stands alone at the foot.
            labels = (self._filled & self._lettered) - {at} or self._filled
            sure = self._last_row if plain and at == 0 else None
            rows = self._rows_marked(at, labels)
            bare = (row == sure or not all(map(str.strip, cells)) for row, *cells in rows)
            if all(bare) and not self._are_cases(at):
                yield from (row for row, *_ in self._rows_marked(at, labels))

    def unmarked(self, n_rows: int) -> Iterator[int]:
        """Find a foot of one word in any language, and of sums, or if it is marked, of means."""
        read = number_reader(self._decimal)
        cells = {at: read(tidy(cell)) for at, cell in enumerate(self._foot)}
        numbers = {at: number for at, number in cells.items() if number is not None}
        words = count_filled(self._last) - len(numbers)
        if words > 1 or not numbers:
            return
        alone = any(
            sum(cells.eq(self._foot[at]).sum() for cells in self._column(at)) == 1
            for at in self._marked
        )
        by_chance = words and n_rows <= 3
        is_full = all(self._last) or all(self._last[at] for at in self._filled)

        def sums_up(at: int) -> bool:
            above = self._numbers(at).iloc[:-1]
            results = [above.sum(), above.mean()] if alone else [above.sum()]
            return numbers[at] != above.max() and any(np.isclose(numbers[at], results, rtol=1e-4))

        if (alone or not (by_chance or is_full)) and all(map(sums_up, numbers)):
            yield self._last_row

    @cached_property
    def _top(self) -> dict[int, list[str]]:
        columns = self._first.whole(slice(HEAD)).columns
        return {at: [*map(tidy, cells.to_pylist())] for at, cells in columns.items()}

    @cached_property
    def _filled(self) -> set[int]:
        return self._mostly(bool)

    @cached_property
    def _lettered(self) -> set[int]:
        return self._mostly(lambda cell: cell.casefold().islower())

    def _mostly(self, holds: Callable[[str], bool]) -> set[int]:
        return {at for at, cells in self._top.items() if 2 * sum(map(holds, cells)) >= len(cells)}

    def _column(self, at: int) -> Iterator[pd.Series]:
        return (part.series(at) for part in self._scan([at], 0))

    def _numbers(self, at: int) -> pd.Series:
        return pd.concat(read_numbers(cells, self._decimal) for cells in self._column(at))

    def _rows_marked(self, at: int, labels: Collection[int]) -> Iterator[tuple[Any, ...]]:
        for part in filter(len, self._scan(sorted({at, *labels}), 0)):
            table = as_frame([part])
            yield from table.loc[_is_summary(part.columns[at]), list(labels)].itertuples()

    def _are_cases(self, at: int) -> bool:
        """Whether the rows marked in this column only bear a name, and have a case's numbers."""
        marks = (cells[_is_summary(pa.array(cells))] for cells in self._column(at))
        words = pd.concat(marks).map(fold)
        if not words.isin(_ALSO_NAMES).all():
            return False
        has_numbers = False
        for other in sorted(self._filled - self._lettered - {at}):
            numbers = self._numbers(other).dropna()
            own = numbers.index.isin(words.index)
            if _summarise(numbers[own], numbers[~own], as_means=(words != "sum").any()):
                return False
            has_numbers = has_numbers or own.any()
        return has_numbers


def _summarise(own: pd.Series, others: pd.Series, *, as_means: bool) -> bool:
    """Whether some numbers are more like sums or means of the others than like one of them."""
    largest = others.abs().max()
    is_sum = (own.abs() > largest) & np.isclose(own, others.sum(), rtol=1e-4)
    if (is_sum | (own.abs() > 1.5 * largest)).any():
        return True
    fractional = (own % 1 != 0).any() and (others % 1 == 0).all()
    is_mean = np.isclose(own, others.mean(), rtol=0.01).any() and others.nunique() > 1
    return as_means and bool(fractional or is_mean or len(own) > 1)


def _footnotes(ends: Sequence[Part]) -> Iterable[int]:
    """Find rows of one cell each, set apart at the end by a blank row."""
    last = np.concatenate([part.rows[-HEAD:] for part in ends])[-HEAD:]
    gaps = np.flatnonzero(np.diff(last) > 1)
    if not len(gaps):
        return []
    notes = as_frame(part.whole(slice(-HEAD, None)) for part in ends).loc[last[gaps[-1] + 1 :]]
    return notes.index if all(count_filled(row) == 1 for row in notes.to_numpy()) else []
