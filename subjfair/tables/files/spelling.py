"""Which spellings mean the same name, label or number."""

import re
import unicodedata
from collections.abc import Callable

TRUTH = {"yes": 1, "true": 1, "1": 1, "no": 0, "false": 0, "0": 0}

# Digits that a number would not give back: a leading zero, or more than a float holds.
CODE = re.compile(r"0\d+|\d{16,}")


def tidy(text: str) -> str:
    """Drop the spaces around a text, and store its accents in one way."""
    return unicodedata.normalize("NFC", text.strip().strip(" \x00\u200b\ufeff"))


def fold(text: str) -> str:
    """Reduce a text to what its spellings share, whatever their case, spaces or final full stop."""
    folded = " ".join(unicodedata.normalize("NFKC", tidy(text)).casefold().split())
    return folded.removesuffix(".") or folded


def number_reader(decimal: str | None) -> Callable[[str], float | None]:
    """Make a function that gives a text's number, or None.

    Without `decimal`, the mark is a point and no comma is accepted, since 1,234 has two readings.
    """
    mark = decimal or "."
    separators = " \u00a0\u202f'’" + {".": ",", ",": ".", None: ""}[decimal]
    grouped = rf"[1-9]\d{{0,2}}([{separators}])(?:\d{{2,3}}\1)*\d{{3}}"
    pattern = re.compile(
        rf"[-+−]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    )
    plain = str.maketrans({mark: ".", "−": "-", **dict.fromkeys(separators)})
    return lambda text: float(text.translate(plain)) if pattern.fullmatch(text) else None
