"""Progress bars for long work."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from typing import TypeVar

from rich.console import Console
from rich.progress import track as rich_track

Item = TypeVar("Item")


def track(
    items: Iterable[Item], description: str, *, total: int | None = None, show: bool = True
) -> Iterable[Item]:
    """Iterate under a bar, in a terminal or in a notebook that has ipywidgets."""
    console = Console(stderr=True)
    watched = find_spec("ipywidgets") if console.is_jupyter else console.is_terminal
    if not (show and watched):
        return items
    return rich_track(items, description, total=total, console=console, transient=True)


def working(description: str) -> AbstractContextManager[object]:
    """Show a spinner in a terminal, for work that has no steps to count."""
    console = Console(stderr=True)
    return console.status(description) if console.is_terminal else nullcontext()
