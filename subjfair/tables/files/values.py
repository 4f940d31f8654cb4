"""What a column of text holds: numbers, yes and no, or labels.

Each distinct text is looked at once, so the work grows with their number and not with the rows.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from subjfair.base.checks import called, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.types import Label
from subjfair.tables.column import EXACT_BELOW
from subjfair.tables.spelling import CODE, TRUTH, fold, match_spellings, number_reader, tidy

# These stand for a missing value among numbers or yes and no. Among labels they are labels.
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "<na>", "?", ".", "\\n", "#null!"}

# A scale such as 0, 1, 2, 3+ has few numbers, and its other labels are bands or are common.
_LONGEST_SCALE = 12
_BAND = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(?:\+|(?:-|–|to) ?\d+|(?:or|and) \w+)")

_CURRENCY = "$£¥₠-₿"
_AMOUNT = re.compile(rf"[-+−(]?[{_CURRENCY}]? ?[-−]?\d[\d.,'’\s]*[{_CURRENCY}%]?[-)]?")
_DATE = re.compile(r"\d\d?\.\d\d?\.\d\d(?:\d\d)?|\d{4}\.\d\d\.\d\d")
_WITH_UNIT = re.compile(
    rf"[-+−]?\d[\d.,'’ ]*[^\W\d]\D*|[a-z]{{0,3}}[{_CURRENCY} ] ?\d[\d.,'’ ]*[kmb]?"
)
_POINT_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}\.\d{3}")

# How a float is written. From 12 digits on, a spreadsheet rounds a number to save it in this way.
_FLOAT = re.compile(r"-?(?:\d(?:[.,](\d+)[eE]\+?|[eE]\+)(\d{2,3})|\d{16}\.0)")
_SHOWN_DIGITS = 11


def map_distinct(column: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """Apply a function once to each distinct value; missing values stay missing."""
    codes, values = pd.factorize(column)
    if not len(values):
        return column
    results = pd.Series([function(value) for value in values.tolist()])
    if results.dtype.kind in "iu" and (results.abs() >= EXACT_BELOW).any():
        results = results.astype(object)  # A missing value would turn them into floats.
    return pd.Series(results.array.take(codes, allow_fill=True), column.index, name=column.name)


def read_text(column: pd.Series) -> pd.Series:
    """Return a column as tidy text, in which an empty cell is missing."""
    return map_distinct(column, lambda text: tidy(text) or None)


def read_ids(column: pd.Series) -> pd.Series:
    """Return a column as text, and refuse long numbers that were rounded before they were saved."""
    column = read_text(column)
    for found in filter(None, map(_FLOAT.fullmatch, column.dropna().unique().tolist())):
        decimals, exponent = len(found[1] or ""), int(found[2] or 0)
        too_large = abs(float(found[0].replace(",", "."))) >= EXACT_BELOW
        if too_large or exponent >= max(_SHOWN_DIGITS, decimals + 1):
            advice = "It has lost digits, so different ids may have become one."
            _refuse(column, found[0], f"{advice} Take them from their source again, as text.")
    return column


def read_values(
    column: pd.Series, decimal: str | None, *, doubt_points: bool, codes: bool
) -> pd.Series:
    """Return a column of text as numbers, as 1 and 0, or as labels with one spelling each.

    With `codes`, numbers may stand among labels, as 250.1 does beside V45.
    """
    column = read_text(column)
    counts = column.value_counts(sort=False).to_dict()
    if not counts:
        warn(f"Column {column.name!r} is empty, or holds formulas that were never calculated.")
    read = number_reader(decimal)
    numbers = {text: number for text in counts if (number := read(text)) is not None}
    others = {text: fold(text) for text in counts if text not in numbers}
    markers = [text for text, folded in others.items() if folded in _MISSING]
    words = {text: folded for text, folded in others.items() if folded not in _MISSING}

    if words and {*words.values(), *numbers} <= TRUTH.keys():
        numbers.update({text: TRUTH[folded] for text, folded in words.items()})
    elif all(map(str.isdigit, numbers)) and (code := next(filter(CODE.fullmatch, numbers), None)):
        warn(f"Column {column.name!r} is read as labels, since it has codes such as {code!r}.")
        return _merge_spellings(column, counts)
    elif words:
        if not codes:
            _check_labels(column, counts, numbers, words, decimal)
        if markers:
            warn(f"Column {column.name!r}: {listing(markers)} is read as a label, not as missing.")
        return _merge_spellings(column, counts)

    pointed = [text for text in numbers if "." in text] if doubt_points and not decimal else []
    if pointed and all(map(_POINT_THOUSANDS.fullmatch, pointed)):
        _refuse(column, pointed[0], _decimal_advice(None))
    if markers:
        rows = f"{sum(counts[text] for text in markers):,} of {len(column):,} rows"
        warn(f"Column {column.name!r}: {listing(markers)} is read as missing ({rows}).")
    return tidy_numbers(map_distinct(column, numbers.get).astype(float))


def respell(column: pd.Series, known: Iterable[Label]) -> pd.Series:
    """Spell a column's values as the `known` labels that they mean, and leave the rest alone."""
    spellings = match_spellings(column.dropna().unique().tolist(), list(known))
    return _respelled(column, spellings)


def tidy_numbers(column: pd.Series) -> pd.Series:
    """Return floats as integers if all are whole, so that 1.0 and 1 are the same label."""
    if np.isinf(column).any():
        _refuse(column, column[np.isinf(column)].iloc[0].item(), "Correct the cell or empty it.")
    whole = ((column % 1 == 0) & (column.abs() <= 2**53)).all()
    return column.astype(np.int64) if whole else column


def _check_labels(
    column: pd.Series,
    counts: Mapping[str, int],
    numbers: Mapping[str, float],
    words: Mapping[str, str],
    decimal: str | None,
) -> None:
    """Refuse to take for labels what is really a column of numbers."""
    amounts = [text for text in words if _AMOUNT.fullmatch(text) and not _DATE.fullmatch(text)]
    numeric = {*numbers, *amounts}
    labels = [text for text in words if text not in numeric]
    numeric_rows, label_rows = (sum(counts[text] for text in part) for part in (numeric, labels))
    if len(numeric) < len(labels) and numeric_rows < label_rows:
        _note_near_misses(column, counts, words)
        return
    for text in amounts:
        if any(number_reader(mark)(text) is not None for mark in ".,"):
            _refuse(column, text, _decimal_advice(decimal))
    rare = max(1, len(column) // 100)
    short = len(numeric) <= _LONGEST_SCALE
    strays = [
        text
        for text in labels
        if not (short and (counts[text] > rare or _BAND.fullmatch(words[text])))
    ]
    if amounts or strays:
        advice = "The column holds numbers, so make this a plain number or empty the cell."
        _refuse(column, (amounts or strays)[0], advice)
    warn(f"Column {column.name!r} is read as labels, since it has {listing(labels)} among numbers.")


def _note_near_misses(
    column: pd.Series, counts: Mapping[str, int], words: Mapping[str, str]
) -> None:
    """Point out labels that may have been meant as yes and no, or as measurements."""
    start = f"Column {column.name!r} is read as labels, since it has"
    answers = [text for text in words if words[text] in TRUTH]
    if 2 * sum(counts[text] for text in answers) > sum(counts.values()):
        warn(f"{start} {listing(text for text in counts if text not in answers)} among yes and no.")
    measured = [text for text in words if _WITH_UNIT.fullmatch(words[text])]
    if len(measured) > max(_LONGEST_SCALE, len(words) / 2):
        warn(f"{start} units, as in {measured[0]!r}. Remove them to have it read as numbers.")


def _merge_spellings(column: pd.Series, counts: Mapping[str, int]) -> pd.Series:
    """Give each label its commonest spelling; the order of the rows does not matter."""
    chosen: dict[str, str] = {}
    spelling = {
        text: chosen.setdefault(fold(text), text)
        for text in sorted(counts, key=lambda text: (-counts[text], text))
    }
    return column if len(chosen) == len(counts) else _respelled(column, spelling)


def _respelled(column: pd.Series, spelling: Mapping[Any, Any]) -> pd.Series:
    """Replace values by their `spelling`, and say where one text became another."""
    changed = {
        text: label
        for text, label in spelling.items()
        if isinstance(text, str) and isinstance(label, str) and text != label
    }
    if changed:
        into = listing(dict.fromkeys(changed.values()))
        warn(f"{called(column.name, 'The header')}: {listing(changed)} is read as {into}.")
    return map_distinct(column, lambda value: spelling.get(value, value))


def _decimal_advice(decimal: str | None) -> str:
    if decimal:
        return f"That is not a number with --decimal {decimal!r}."
    return "Say which mark is the decimal one, with --decimal ',' or --decimal '.'."


def _refuse(column: pd.Series, value: object, advice: str) -> NoReturn:
    row = column.index[column == value][0]
    raise InputError(f"Row {row} has {value!r} in column {column.name!r}. {advice}")
