"""The command line: a thin shell over the library."""

import io
import sys

from subjfair.cli import audit, compare, decide, demo, fit, hindsight, monitor, numeric, replay
from subjfair.cli.app import app

__all__ = [
    "app",
    "audit",
    "compare",
    "decide",
    "demo",
    "fit",
    "hindsight",
    "main",
    "monitor",
    "numeric",
    "replay",
]


def main() -> None:
    """Run the `subjfair` command."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label must not crash a plain console.
    app(prog_name="subjfair")
