"""What a column of text holds: numbers, yes and no, or labels.

Each distinct text is looked at once, so the work grows with their number and not with the rows.
"""

import datetime
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from subjfair.base.checks import called, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.types import IntArray, Label
from subjfair.tables.column import EXACT_BELOW
from subjfair.tables.files.request import TEXT, RawTable, Request
from subjfair.tables.spelling import CODE, TRUTH, fold, match_spellings, number_reader, tidy

# These stand for a missing value among numbers or yes and no. Among labels they may be labels.
MARKERS = {"na", "n/a", "#n/a", "nan", "null", "<na>", "?", ".", "\\n", "#null!"}
# How a reader hands on "NA" in quotes, which R means as a label. `tidy` drops the mark.
QUOTED_NA = "NA\u200b"
SHEET_DIGITS = 15  # that a spreadsheet keeps of a number

# A scale such as 0, 1, 2, 3+ has few numbers, and its other labels are bands or are common.
_LONGEST_SCALE = 12
_BAND = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(?:\+|(?:-|–|to) ?\d+|(?:or|and) \w+)")

# Numbers well within a float's range, since some versions of Arrow refuse the others.
_PLAIN = "-?[0-9]{1,30}(?:[.][0-9]{1,30})?(?:e[-+]?[0-9]{1,2})?"
_CURRENCY = "$£¥₠-₿"
_AMOUNT = re.compile(rf"[-+−(]?[{_CURRENCY}]? ?[-−]?\d[\d.,'’\s]*[{_CURRENCY}%]?[-)]?")
_DATE = re.compile(r"\d\d?\.\d\d?\.\d\d(?:\d\d)?|\d{4}\.\d\d\.\d\d")
_WITH_UNIT = re.compile(
    rf"[-+−]?\d[\d.,'’ ]*[^\W\d]\D*|[a-z]{{0,3}}[{_CURRENCY} ] ?\d[\d.,'’ ]*[kmb]?"
)
_POINT_THOUSANDS = r"[-+−]?[1-9]\d{0,2}\.\d{3}"

# How a float is written. From 12 digits on, a spreadsheet rounds a number to save it in this way.
_FLOAT = re.compile(r"-?(?:\d(?:[.,](\d+)[eE]\+?|[eE]\+)(\d{2,3})|\d{16}\.0)")
_SHOWN_DIGITS = 11


class CellError(InputError):
    """A cell that cannot be read. The message follows the number of its `row`."""

    row: int


def value_text(value: Any, decimal: str | None) -> str:
    """Write a typed value as a text file would hold it."""
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return str(value).removesuffix(".0").replace(".", decimal or ".")
    return str(value).removesuffix(" 00:00:00" if isinstance(value, datetime.datetime) else "")


def map_distinct(column: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """Apply a function once to each distinct value; missing values stay missing."""
    codes, values = pd.factorize(column)
    if not len(values):
        return column
    results = pd.Series([function(value) for value in values.tolist()])
    if results.dtype.kind in "iu" and (results.abs() >= EXACT_BELOW).any():
        results = results.astype(object)  # A missing value would turn them into floats.
    return pd.Series(results.array.take(codes, allow_fill=True), column.index, name=column.name)


def read_numbers(cells: pd.Series, decimal: str | None) -> pd.Series:
    """Return each text's number, or NaN. Arrow reads the plain ones, which may be millions."""
    mark = decimal or "."
    plain = cells.str.fullmatch(_PLAIN.replace(".", mark)).to_numpy(dtype=bool)
    read, numbers = number_reader(decimal), np.empty(len(cells))
    pointed = cells[plain] if mark == "." else cells[plain].str.replace(mark, ".")
    numbers[plain] = pa.array(pointed).cast(pa.float64())
    numbers[~plain] = map_distinct(cells[~plain], lambda text: read(tidy(text))).astype(float)
    return pd.Series(numbers, cells.index, name=cells.name)


def read_column(
    column: pd.Series, sizes: IntArray, request: Request, source: RawTable
) -> pd.Series:
    """Interpret a column of text, each of whose rows stands for `sizes` rows of the file."""
    codes, distinct = pd.factorize(column)
    # Codes are given in order, so a value comes first where their running maximum rises.
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    cells = pd.Series(distinct, column.index[first], name=column.name)
    totals = pd.Series(np.bincount(codes, sizes).astype(int), cells.index)
    values = _interpret(cells, totals, request, source)
    return pd.Series(values.array.take(codes), name=column.name)


def _interpret(raw: pd.Series, sizes: pd.Series, request: Request, source: RawTable) -> pd.Series:
    """Return distinct texts as ids, as numbers, as 1 and 0, or as labels with one spelling each."""
    name, decimal = raw.name, request.decimal
    numbers = read_numbers(raw, decimal)
    cells = raw.copy()  # Numbers, which may be millions, seldom need tidying.
    untidy = ~raw.str.fullmatch(r"[!-~]+").to_numpy(dtype=bool)
    cells.array[untidy] = pd.array([tidy(text) for text in raw[untidy].tolist()], TEXT)
    kept = {fold(text) for text in request.not_missing}

    missing = pd.Series(False, raw.index)
    if request.missing and name not in request.text:
        given = read_numbers(pd.Series(request.missing, dtype=TEXT), decimal).dropna()
        missing |= numbers.isin(given) | _means(cells, numbers, {*map(fold, request.missing)})
    quoted = raw == QUOTED_NA
    if "na" not in kept and (source.tells_by == "quotes" or quoted.any()):
        missing |= (cells == "NA") & ~quoted
    missing &= cells != ""
    there = (cells != "") & ~missing

    if name in request.text or name in request.labels:
        values = _read_ids(_as_labels(cells, there))
    elif _holds_labels(cells[there], numbers[there], sizes, request):
        markers = there & _means(cells, numbers, MARKERS - kept)
        if (unsure := markers & ~quoted).any() and name in request.compared and not source.tells_by:
            word = cells[unsure].iloc[0]
            advice = f"Say which with --missing {word!r} or --not-missing {word!r}."
            _refuse(cells, word, f"That may be a missing value, or a label. {advice}")
        if markers.any():
            words = listing(cells[markers].unique())
            warn(f"Column {name!r}: {words} is read as a label, not as missing.")
        values = _merge_spellings(_as_labels(cells, there), _counts(cells[there], sizes))
    else:
        if (cells == "").all():
            warn(f"Column {name!r} is empty, or holds formulas that were never calculated.")
        # A country that writes a thousand as 1.000 does not separate its columns by commas.
        if source.separator in (";", "\t") and not decimal:
            pointed = cells[there & numbers.notna() & cells.str.contains(".", regex=False)]
            if len(pointed) and pointed.str.fullmatch(_POINT_THOUSANDS).all():
                _refuse(cells, pointed.iloc[0], _decimal_advice(None))
        missing |= _means(cells, numbers, MARKERS)
        answers = cells[there & numbers.isna()].map(lambda text: TRUTH.get(fold(text)))
        values = _tidy_numbers(numbers.fillna(answers.astype(float)).mask(missing))
    if missing.any():
        rows = f"{sizes[missing].sum():,} of {sizes.sum():,} rows"
        warn(f"Column {name!r}: {listing(cells[missing].unique())} is read as missing ({rows}).")
    return values


def _means(cells: pd.Series, numbers: pd.Series, words: set[str]) -> pd.Series:
    return cells.isin([text for text in cells[numbers.isna()].tolist() if fold(text) in words])


def _as_labels(cells: pd.Series, there: pd.Series) -> pd.Series:
    labels = cells.where(there).to_numpy(object, na_value=None)
    return pd.Series(labels, cells.index, name=cells.name)


def _counts(cells: pd.Series, sizes: pd.Series) -> dict[str, int]:
    return dict(sizes[cells.index].groupby(cells, sort=False).sum().to_dict())


def _read_ids(column: pd.Series) -> pd.Series:
    """Refuse long numbers that were rounded before they were saved."""
    for found in filter(None, map(_FLOAT.fullmatch, column.dropna().tolist())):
        decimals, exponent = len(found[1] or ""), int(found[2] or 0)
        too_large = abs(float(found[0].replace(",", "."))) >= EXACT_BELOW
        if too_large or exponent >= max(_SHOWN_DIGITS, decimals + 1):
            advice = "It has lost digits, so different ids may have become one."
            _refuse(column, found[0], f"{advice} Take them from their source again, as text.")
    return column


def _holds_labels(cells: pd.Series, numbers: pd.Series, sizes: pd.Series, request: Request) -> bool:
    """Tell labels from numbers. Among `codes`, numbers may be labels, as 250.1 is beside V45."""
    numerals = cells[numbers.notna()]
    folded = {text: fold(text) for text in cells[numbers.isna()].tolist()}
    words = {text: word for text, word in folded.items() if word not in MARKERS}
    if words and TRUTH.keys() >= {*words.values()} and numerals.isin(list(TRUTH)).all():
        return False
    whole = numerals.str.isdigit().all()
    if code := next(filter(CODE.fullmatch, numerals.tolist() if whole else ()), None):
        warn(f"Column {cells.name!r} is read as labels, since it has codes such as {code!r}.")
        return True
    if words and cells.name not in request.codes:
        counts = _counts(cells, sizes)
        _check_labels(cells, counts, sizes.sum(), numerals.tolist(), words, request.decimal)
    return bool(words)


def respell(column: pd.Series, known: Iterable[Label]) -> pd.Series:
    """Spell a column's values as the `known` labels that they mean, and leave the rest alone."""
    spellings = match_spellings(column.dropna().unique().tolist(), list(known))
    return _respelled(column, spellings)


def _tidy_numbers(column: pd.Series) -> pd.Series:
    """Return floats as integers if all are whole, so that 1.0 and 1 are the same label."""
    if np.isinf(column).any():
        _refuse(column, column[np.isinf(column)].iloc[0].item(), "Correct the cell or empty it.")
    whole = ((column % 1 == 0) & (column.abs() <= 2**53)).all()
    return column.astype(np.int64) if whole else column


def _check_labels(
    column: pd.Series,
    counts: Mapping[str, int],
    n_rows: int,
    numbers: Iterable[str],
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
    rare = max(1, n_rows // 100)
    short = len(numeric) <= _LONGEST_SCALE
    strays = [
        text
        for text in labels
        if not (short and (counts[text] > rare or _BAND.fullmatch(words[text])))
    ]
    if amounts or strays:
        stray = (amounts or strays)[0]
        advice = f"make this a plain number, or give --missing {stray!r} if it means missing."
        _refuse(column, stray, f"The column holds numbers, so {advice}")
    offer = [
        f" If it means missing, give --missing {t!r}."
        for t in labels
        if not _BAND.fullmatch(words[t])
    ]
    start = f"Column {column.name!r} is read as labels, since it has"
    warn(f"{start} {listing(labels)} among numbers.", *offer[:1])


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
    error = CellError(f"has {value!r} in column {column.name!r}. {advice}")
    error.row = column.index[column == value][0]
    raise error
