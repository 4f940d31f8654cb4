"""Code that a user names on the command line, because a rule's file could not hold it."""

import runpy
from functools import cache
from pathlib import Path
from typing import Any

from subjfair.base.checks import refusal


def named_code(**options: str | None) -> dict[str, Any]:
    """Return what each ``FILE.py:NAME`` names. A file is run once, however many name it."""
    run = cache(runpy.run_path)
    found = {}
    for option, text in options.items():
        if text is None:
            continue
        file, _, name = text.rpartition(":")
        if not name.isidentifier() or not Path(file).is_file():
            raise refusal(option, f"must be FILE.py:NAME, for a file that exists, not {text!r}.")
        try:
            names = run(file)
        except Exception as error:  # Whatever a user's own file may raise.
            raise refusal(option, f"names {file}, which failed: {error!r}") from None
        if name not in names:
            raise refusal(option, f"names {name!r}, which {file} does not define.")
        found[option] = names[name]
    return found
