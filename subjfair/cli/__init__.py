"""The command line: a thin shell over the library."""

import atexit
import gc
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
    # Looking for garbage among the libraries, as they load and on exit, is a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label must not crash a plain console.
    app(prog_name="subjfair")
