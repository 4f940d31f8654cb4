"""The command line: a thin shell over the library."""

import atexit
import gc
import io
import os
import signal
import sys
from types import FrameType

from subjfair.cli import (
    alternatives,
    audit,
    compare,
    decide,
    demo,
    fit,
    hindsight,
    monitor,
    numeric,
    replay,
    stages,
)
from subjfair.cli.app import app

__all__ = [
    "alternatives",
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
    "stages",
]


def main() -> None:
    """Run the `subjfair` command."""
    # Looking for garbage among the libraries, as they load and on exit, is a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # An idle thread of NumPy's OpenBLAS spins for 2^28 cycles, on a core that could read the file.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label must not crash a plain console.
    _exit_cleanly_on(signal.SIGTERM)
    if sys.platform != "win32":
        _exit_cleanly_on(signal.SIGHUP)
    app(prog_name="subjfair")


def _exit_cleanly_on(number: signal.Signals) -> None:
    """Make a signal unwind the stack, as Ctrl-C does, so that temporary files are removed."""
    if signal.getsignal(number) != signal.SIG_DFL:  # as under nohup
        return

    def leave(_number: int, _frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_IGN)  # `timeout` sends it twice.
        sys.exit(128 + number)

    signal.signal(number, leave)
    if sys.platform != "win32":  # A sampler ends its workers by this signal.
        os.register_at_fork(after_in_child=lambda: signal.signal(number, signal.SIG_DFL))
