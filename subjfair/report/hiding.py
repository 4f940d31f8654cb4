"""Keep the figures of very small groups out of a report's tables, plots and sentences.

`small_groups` finds who is hidden. A page passes whatever it shows of groups through `Hidden`.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from subjfair.base.errors import Argument, spell
from subjfair.base.types import Label
from subjfair.base.wording import TextTable, count
from subjfair.report.page import Block, Page, Section
from subjfair.tables.column import MISSING

HIDDEN = "hidden"

# The columns of a table of gaps that hold no gap.
_NO_GAP = (
    "Batch",
    "Cases",
    "Certified",
    "Criterion",
    "Cut-off",
    "Model",
    "Period",
    "Selected",
    "Verdict",
)
_GAP_IN_WORDS = re.compile(
    r" \((?:(?:gap )?from \S+ to \S+(?: points)?|no data)\)"  # in a comparison
    r"|The largest gap between groups' means is .*?\)\. ?"
    r"|Among people of the same stratum, the largest gap .*?\)\. ?"
    r"| ?Without the strata, the mean of .*"
    r"|(?<=those seen) \(\S+ to \S+\)"  # The least or the most may be a hidden person's.
)
_FIGURE = re.compile(r"\d\.\d|\d cases? of outcome")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
_LEFT_OUT = "A remark with a hidden group's figures is left out."


@dataclass(frozen=True)
class Hidden:
    """What a page does not show. By default that is nothing.

    Attributes
    ----------
    groups : mapping
        The size of each hidden group, or None if that is not known.
    parts : mapping
        The same for parts of the other groups, keyed as in a table's index.
    gaps : bool
        Whether a gap between groups would give a hidden rate away.
    verbatim : sequence of str
        Sentences that name groups, and are known to give no rates.
    """

    groups: Mapping[Label, float | None] = field(default_factory=dict)
    parts: Mapping[tuple[Label, Label], float] = field(default_factory=dict)
    gaps: bool = False
    verbatim: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.groups or self.parts or self.gaps)

    def rows(self, table: TextTable) -> TextTable:
        """Leave a hidden group's row only its name and its size."""
        at = table.header.index("Group") if "Group" in table.header else 0
        sizes = {str(group): size for group, size in self.groups.items()}
        if MISSING in sizes:
            sizes[f"Unknown {MISSING}"] = sizes[MISSING]
        rows = [
            _blanked(table.header, row, at + 1, sizes[row[at]]) if row[at] in sizes else row
            for row in table.rows
        ]
        return table._replace(rows=rows)

    def strata_rows(self, table: TextTable) -> TextTable:
        """Leave a group's row in a stratum only its size, and drop those of hidden groups."""
        sizes = {f"{stratum}: {group}": size for (stratum, group), size in self.parts.items()}
        endings = tuple(f": {group}" for group in self.groups)
        rows = [
            _blanked(table.header, row, 1, sizes[row[0]]) if row[0] in sizes else row
            for row in table.rows
            if not row[0].endswith(endings)
        ]
        return table._replace(rows=rows)

    def bin_rows(self, table: TextTable) -> TextTable:
        """Leave a group's bin only its size. A hidden group's bins would tell its scores."""
        bins = {(str(group), str(at)) for group, at in self.parts}
        groups = {str(group) for group in self.groups}
        rows = [
            _blanked(table.header, row, 3, None) if (row[0], row[1]) in bins else row
            for row in table.rows
            if row[0] not in groups
        ]
        return table._replace(rows=rows)

    def figures(self, table: TextTable, but: Collection[tuple[str, str]] = ()) -> TextTable:
        """Leave a table of gaps its verdicts, and the cells that are named by row and column."""
        if not self.gaps:
            return table
        rows = [without_gaps(table.header, row, but) for row in table.rows]
        return table._replace(rows=rows)

    def block(self, block: TextTable | str) -> TextTable | str:
        """Hide what a sentence, a table of groups or a table of gaps says of a rule's cases."""
        if isinstance(block, str):
            return self.text(block)
        if block.header[0] in ("Criterion", "Figure"):
            return self.figures(block)
        return self.rows(block)

    def frame(self, table: pd.DataFrame) -> pd.DataFrame:
        """Drop the hidden rows of a table that is to be plotted."""
        dropped = table.index.get_level_values("group").isin([*self.groups])
        if self.parts and {"stratum", "bin"} & set(table.index.names):
            dropped |= [key[:2] in self.parts for key in table.index]
        return table[~dropped]

    def text(self, text: str) -> str:
        """Take out the gaps, and the sentences that name a hidden group beside a figure."""
        if self.gaps:
            text = _GAP_IN_WORDS.sub("", text)
        keys = [*((group,) for group in self.groups), *self.parts]
        keys = [key for key in keys if all(str(name) in text for name in key)]
        if not keys:
            return text
        # A name can hold a full stop or a number, so each stands as one mark for a while.
        names = sorted({str(name) for key in keys for name in key}, key=len, reverse=True)
        marks = {name: chr(0xF0000 + at) for at, name in enumerate(names)}
        whole_name = rf"(?<!\w)(?<!\d\.)(?:{'|'.join(map(re.escape, names))})(?!\w|\.\d)"
        marked = re.sub(whole_name, lambda name: marks[name[0]], text)
        unmarked = {ord(mark): name for name, mark in marks.items()}
        sentences = []
        for sentence in _SENTENCE_END.split(marked):
            named = any(all(marks[str(name)] in sentence for name in key) for key in keys)
            plain = sentence.translate(unmarked)
            is_safe = any(plain in safe for safe in self.verbatim)
            telling = named and _FIGURE.search(sentence) and not is_safe
            sentences.append(_LEFT_OUT if telling else plain)
        return " ".join(sentences)

    def fingerprint(self, digest: str) -> str:
        """Withhold a hash of the counts, which would confirm a guess at the few that are hidden."""
        return HIDDEN if self else digest

    def explained(self, page: Page, under: int) -> Page:
        """Take hidden figures out of a page's opening, and say why after its first section."""
        if not self:
            return page
        blocks: list[Block] = [
            f"The rates of under {under} people would show what became of each, so they are "
            "hidden. So are any others from which they could be found by subtraction. Such a row "
            "gives only the number of people in it, and plots leave it out."
        ]
        if self.groups:
            rows = [[str(group), _size(size)] for group, size in self.groups.items()]
            blocks.append(TextTable("Groups whose rates are hidden", ["Group", "People"], rows))
        if self.gaps:
            blocks.append(
                "The verdicts still cover every group that was compared. The gaps behind them "
                "would give hidden rates away, and are shown once the small groups are pooled or "
                "left out."
            )
        show = Argument("hide_under", "{}=0", "{} 0")
        blocks.append(spell("Whoever holds the data can show everything with ", show, "."))
        first, *rest = page.sections
        return page._replace(
            verdict=self.text(page.verdict),
            context=self.text(page.context),
            sections=[first, Section("Small groups", blocks), *rest],
            without_hidden=self.text,
        )


def without_gaps(
    header: Sequence[str], row: Sequence[str], but: Collection[tuple[str, str]] = ()
) -> list[str]:
    """Hide the figures in a row of gaps."""
    cells = [row[0]]
    for column, cell in zip(header[1:], row[1:], strict=True):
        shown = column.startswith(_NO_GAP) or (row[0], column) in but
        cells.append(cell if shown else HIDDEN)
    return cells


def _blanked(header: Sequence[str], row: Sequence[str], kept: int, size: float | None) -> list[str]:
    # The cases behind a rate are those of one outcome, so the whole size stands in for them.
    rest = [_size(size) if column == "Cases" else HIDDEN for column in header[kept:]]
    return [*row[:kept], *rest]


def _size(size: float | None) -> str:
    return "few" if size is None else count(size)
