"""Which spellings mean the same name, label or number."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import pandas as pd

from subjfair.base.checks import listing
from subjfair.base.errors import InputError

TRUTH = {"yes": 1, "true": 1, "1": 1, "no": 0, "false": 0, "0": 0}

# Digits that a number would not give back: a leading zero, or more than a float holds.
CODE = re.compile(r"0\d+|\d{16,}")


def tidy(text: str) -> str:
    """Drop the spaces around a text, and store its accents in one way."""
    return unicodedata.normalize("NFC", text.strip().strip(" \x00\u200b\ufeff"))


@lru_cache(maxsize=2**14)  # Finding a header folds each of the first cells several times.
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


_read_number = number_reader(None)


def find_label(typed: str, labels: Iterable[Any]) -> Any:
    """Return the one of `labels` that a typed word means, read as a file's cell would be.

    Examples
    --------
    >>> find_label("Yes", [0, 1])
    1
    >>> find_label(" approved", ["Approved", "Denied"])
    'Approved'
    """
    known = pd.Series(list(labels)).dropna().drop_duplicates().tolist()
    spellings = match_spellings([typed], known)
    if typed not in spellings:
        raise InputError(f"There is no label {typed!r}. The labels are {listing(known, most=20)}.")
    return spellings[typed]


def meaning_of(label: Any) -> Any:
    """Return the number that a label stands for, such as 1 for "Yes", or else its folded text."""
    text = fold(str(label))
    number = None if CODE.fullmatch(text) else _read_number(text)
    return TRUTH.get(text, text) if number is None else number


def match_spellings(values: Sequence[Any], known: Sequence[Any]) -> dict[Any, Any]:
    """Pair each value with the known label that is most like it, where there is only one."""
    spellings: dict[Any, Any] = {}
    for key in (meaning_of, lambda label: fold(str(label)), str):
        alike: dict[Any, list[Any]] = {}
        for label in known:
            alike.setdefault(key(label), []).append(label)
        for value in values:
            if len(matches := alike.get(key(value), [])) == 1:
                spellings[value] = matches[0]
    return spellings
