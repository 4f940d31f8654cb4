"""Text and tables for a terminal, and JSON for a program."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from subjfair.base.display import printable
from subjfair.base.wording import TextTable

# Of every command's JSON. Keys may be added, but none is removed or changes its meaning.
_JSON_VERSION = 1


def say(text: str = "", *, bold: bool = False) -> None:
    """Print a paragraph. Labels from the data stay text."""
    Console().print(Text(printable(text), style="bold" if bold else ""))


def show(*blocks: TextTable | str) -> None:
    """Print paragraphs and tables."""
    for block in blocks:
        if isinstance(block, str):
            say(block)
            continue
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for at, name in enumerate(block.header):
            table.add_column(Text(name), justify="right" if at else "left", overflow="fold")
        for row in block.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        say(f"\n{block.title}", bold=True)
        Console().print(table)


def print_json(kind: str, body: Mapping[str, Any], notes: Sequence[str]) -> None:
    """Print a command's result, under the name and version of its format."""
    document = {"format": f"subjfair.{kind}", "version": _JSON_VERSION, **body, "notes": notes}
    typer.echo(json.dumps(document, indent=2, allow_nan=False))


def plain_values(table: pd.DataFrame, orient: str) -> Any:
    """Return a table as lists and dicts, with null for a number that is not finite."""
    return json.loads(table.to_json(orient=orient, double_precision=15))
