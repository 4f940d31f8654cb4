"""The command line: a thin shell over the library."""

import io
import sys

from subjfair.cli import audit, decide, demo, fit, hindsight, numeric, replay
from subjfair.cli.app import app

__all__ = ["app", "audit", "decide", "demo", "fit", "hindsight", "main", "numeric", "replay"]


def main() -> None:
    """Run the `subjfair` command."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label must not crash a plain console.
    app(prog_name="subjfair")
