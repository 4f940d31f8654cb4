"""Findings as text: a summary in Python, and the whole of them in a terminal."""

import io

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from subjfair.base.display import printable
from subjfair.presenting.blocks import Block, Bullets, Detail, Facts, Table
from subjfair.presenting.findings import Findings

_UNWRAPPED = 10_000  # characters. Whatever shows a summary wraps it.


def as_text(findings: Findings, *, tables: bool = True) -> str:
    """Return the brief form, with or without its `tables`."""
    lines = [*_opening(findings)]
    for _, blocks in findings.shown(Detail.BRIEF):
        for block in blocks:
            if not isinstance(block, Table):
                lines += _lines(block)
            elif tables:
                lines += ["", *filter(None, [block.title]), _laid_out(block), ""]
    return printable("\n".join(lines).replace("\n\n\n", "\n\n").strip())


def print_findings(findings: Findings) -> None:
    """Print all but what is for a report alone."""
    headline, *rest = _opening(findings)
    print_blocks(headline, bold=True)
    print_blocks(*rest)
    for heading, blocks in findings.shown(Detail.FULL):
        if heading:
            print_blocks("", heading, bold=True)
        print_blocks(*blocks)


def print_blocks(*blocks: Block, bold: bool = False) -> None:
    """Print paragraphs, lists and tables. Labels from the data stay text."""
    console = Console()
    follows_table = False
    for block in blocks:
        is_table = isinstance(block, Table)
        if is_table or follows_table:
            console.print()
        follows_table = is_table
        if isinstance(block, Table):
            if block.title:
                console.print(Text(printable(block.title), style="italic"))
            console.print(_grid(block))
        for line in _lines(block):
            console.print(Text(printable(line), style="bold" if bold else ""))


def _opening(findings: Findings) -> list[str]:
    return [findings.headline, *findings.warnings, *filter(None, [findings.context])]


def _lines(block: Block) -> list[str]:
    if isinstance(block, Bullets):
        return [f"- {point}" for point in block.points]
    if isinstance(block, Facts):
        return [f"{name}: {value}" for name, value in block.pairs]
    return [block] if isinstance(block, str) else []


def _grid(table: Table, rule: box.Box | None = box.SIMPLE_HEAD) -> Grid:
    grid = Grid(box=rule, show_edge=False, pad_edge=False)
    for at, heading in enumerate(table.header):
        grid.add_column(
            Text(printable(heading)), justify="right" if at else "left", overflow="fold"
        )
    for row in table.rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid


def _laid_out(table: Table) -> str:
    written = io.StringIO()
    console = Console(file=written, width=_UNWRAPPED, force_jupyter=False, color_system=None)
    console.print(_grid(table, rule=None))
    return "\n".join(line.rstrip() for line in written.getvalue().splitlines())
