"""What a column of text holds: numbers, yes and no, or labels.

Each distinct text is looked at once, so the work grows with their number and not with the rows.
"""

import datetime
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.checks import called, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.types import BoolArray, FloatArray, IntArray, Label
from subjfair.tables.column import EXACT_BELOW
from subjfair.tables.files.request import TEXT, RawTable, Request, split_lists
from subjfair.tables.spelling import CODE, TRUTH, fold, match_spellings, number_reader, tidy

# These stand for a missing value among numbers or yes and no. Among labels they may be labels.
MARKERS = {"na", "n/a", "#n/a", "nan", "null", "<na>", "?", ".", "\\n", "#null!"}
# How a reader hands on "NA" in quotes, which R means as a label. `tidy` drops the mark.
QUOTED_NA = "NA\u200b"
SHEET_DIGITS = 15  # that a spreadsheet keeps of a number
_INITIALS = {"y": "yes", "n": "no"}

# A scale such as 0, 1, 2, 3+ has few numbers, and its other labels are bands or are common.
_LONGEST_SCALE = 12
_NUMBERS_KEPT = 100  # of a batch, which is more than any scale has
_SAMPLED = 2_000  # cells of a batch, to see whether it has more than those
_BAND = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(?:\+|(?:-|–|to) ?\d+|(?:or|and) \w+)")

# Numbers well within a float's range, since some versions of Arrow refuse the others.
_PLAIN = "-?[0-9]{1,30}(?:[.][0-9]{1,30})?(?:e[-+]?[0-9]{1,2})?"
_LONG_DECIMAL = "-?[0-9]{1,30}[.][0-9]{4,30}(?:e[-+]?[0-9]{1,2})?"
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
    if plain.all():
        return pd.Series(_plain_numbers(cells, mark), cells.index, name=cells.name)
    read = number_reader(decimal)
    numbers = np.empty(len(cells))
    numbers[plain] = _plain_numbers(cells[plain], mark)
    numbers[~plain] = map_distinct(cells[~plain], lambda text: read(tidy(text))).astype(float)
    return pd.Series(numbers, cells.index, name=cells.name)


def _plain_numbers(cells: pd.Series, mark: str) -> FloatArray:
    pointed = cells if mark == "." else cells.str.replace(mark, ".")
    return np.asarray(pa.array(pointed).cast(pa.float64()))


def _missing_numbers(request: Request) -> list[float]:
    if not request.missing:
        return []
    return list(read_numbers(pd.Series(request.missing, dtype=TEXT), request.decimal).dropna())


def by_side(scores: pd.Series, cutoff: float, request: Request) -> IntArray:
    """Point long decimals to the first one on their side of a cut-off, so that rows repeat."""
    mark = request.decimal or "."
    taken = np.arange(len(scores))
    long = scores.str.fullmatch(_LONG_DECIMAL.replace(".", mark)).to_numpy(dtype=bool)
    numbers = _plain_numbers(scores[long], mark)
    there = ~np.isin(numbers, _missing_numbers(request))
    for side in (numbers < cutoff, numbers >= cutoff):
        at = np.flatnonzero(long)[side & there]
        taken[at] = at[:1]
    return taken


def tidied(cells: pd.Series) -> pd.Series:
    """Apply `tidy` where it may change something, as it seldom does among millions of numbers."""
    raw = pa.array(cells)
    is_bare = pc.equal(pc.binary_length(raw), pc.binary_length(pc.ascii_trim_whitespace(raw)))
    untidy = ~np.asarray(pc.and_(is_bare, pc.ascii_is_printable(raw)), dtype=bool)
    if not untidy.any():
        return cells
    text = cells.copy()
    text.array[untidy] = pd.array([tidy(each) for each in cells[untidy].tolist()], TEXT)
    return text


def thin_ids(cells: pd.Series) -> IntArray:
    """Point each ordinary id to the first such one, since only the others bear on the reading."""
    text = tidied(cells)
    odd = text.isin(["", "NA"]) | text.str.fullmatch(_FLOAT.pattern)
    ordinary = np.flatnonzero(~odd.to_numpy(dtype=bool))
    taken = np.arange(len(cells))
    taken[ordinary] = ordinary[:1]
    return taken


def mostly_repeats(cells: pd.Series) -> bool:
    """Whether a sample of a column has few different cells, as labels and scales do."""
    sample = cells.iloc[:: len(cells) // _SAMPLED + 1]
    return bool(sample.nunique() <= _NUMBERS_KEPT)


def thin_numbers(cells: pd.Series, request: Request, source: RawTable) -> IntArray:
    """Point all but the first few numbers to the first of their kind, unless most cells repeat.

    Two numbers are of a kind if `read_column` draws the same conclusions from either. So it makes
    the same of the thinned column as of the whole one, provided that it takes them for numbers.
    """
    taken = np.arange(len(cells))
    if mostly_repeats(cells):
        return taken
    numbers = read_numbers(cells, request.decimal)
    ordinary = np.isfinite(numbers) & ~numbers.isin(_missing_numbers(request))
    later = np.flatnonzero(ordinary)[_NUMBERS_KEPT:]
    is_whole = _is_whole(numbers).to_numpy()[later]
    kinds = is_whole.astype(int)
    # How a fraction is written matters only where its point may separate thousands.
    written = is_whole | (numbers.abs().to_numpy()[later] > EXACT_BELOW)
    written |= _may_group_by_points(request, source)
    text = tidied(cells.iloc[later[written]])
    signs = [
        text.isin(list(TRUTH)),
        text.str.isdigit(),
        text.str.fullmatch(f"(?:{CODE.pattern})"),
        text.str.contains(".", regex=False),
        text.str.fullmatch(_POINT_THOUSANDS),
    ]
    kinds[written] += sum(sign.to_numpy(dtype=int) << at for at, sign in enumerate(signs, start=1))
    for kind in pd.unique(kinds):
        same = later[kinds == kind]
        taken[same] = same[0]
    return taken


def _may_group_by_points(request: Request, source: RawTable) -> bool:
    # A country that writes a thousand as 1.000 does not separate its columns by commas.
    return source.separator in (";", "\t") and not request.decimal


def _is_whole(numbers: pd.Series) -> pd.Series:
    return (numbers == np.floor(numbers)) & (numbers.abs() <= 2**53)


def first_of_each(codes: IntArray) -> IntArray:
    """Find where each code first comes. They are given in order, so their maximum rises there."""
    highest = np.maximum.accumulate(codes)
    return np.searchsorted(highest, np.arange(highest[-1] + 1))


def read_column(
    column: pd.Series, sizes: IntArray, request: Request, source: RawTable
) -> pd.Series:
    """Interpret a column of text, each of whose rows stands for `sizes` rows of the file."""
    name = column.name
    codes, distinct = pd.factorize(column)
    raw = pd.Series(distinct, column.index[first_of_each(codes)])
    text = tidied(raw)
    # Each cell is a number or else a word, but an id is neither.
    meant = raw.iloc[:0] if name in request.text else raw
    numbers = read_numbers(meant, request.decimal)
    others = meant[numbers.isna()]
    words = pd.Series([fold(each) for each in others.tolist()], others.index, TEXT)
    rows = np.bincount(codes, sizes).astype(int)
    quoted = raw.eq(QUOTED_NA).to_numpy(dtype=bool)
    cells = pd.DataFrame(
        {"text": text, "number": numbers, "word": words, "rows": rows, "quoted": quoted}, raw.index
    )
    return pd.Series(_interpret(name, cells, request, source).array.take(codes), name=name)


def _interpret(name: str, cells: pd.DataFrame, request: Request, source: RawTable) -> pd.Series:
    """Return distinct cells as ids, as numbers, as 1 and 0, or as labels with one spelling each."""
    kept = {fold(text) for text in request.not_missing}
    missing = cells.word.isin([*map(fold, request.missing)])
    missing |= cells.number.isin(_missing_numbers(request))
    if "na" not in kept and (source.tells_by == "quotes" or cells.quoted.any()):
        missing |= (cells.text == "NA") & ~cells.quoted
    missing &= cells.text != ""
    shown = (cells.text != "") & ~missing
    there = _with_initials_spelt_out(cells[shown])

    if name in request.text or name in request.labels:
        floats = there.text[there.text.str.fullmatch(_FLOAT.pattern)]
        lost = floats[[_has_lost_digits(text) for text in floats.tolist()]]
        advice = "It has lost digits, so different ids may have become one."
        _refuse_any(name, lost, f"{advice} Take them from their source again, as text.")
        values = _as_labels(name, cells.text.where(shown))
    elif _holds_labels(name, there, cells.rows.sum(), request):
        markers = there[there.word.isin(MARKERS - kept)]
        if name in request.compared:
            advice = "That may be a missing value, or a label. Say which with"
            # NA names a people or a place, if the file has another way to write a missing value.
            is_group = name in split_lists(request.lists, [name])
            named = (markers.text == "NA") & (markers.quoted | bool(source.tells_by and is_group))
            unsure = markers.text[~named]
            _refuse_any(name, unsure, advice + " --missing {0!r} or --not-missing {0!r}.")
        if len(markers):
            words = listing(markers.text.unique())
            warn(f"Column {name!r}: {words} is read as a label, not as missing.")
        values = _merge_spellings(_as_labels(name, cells.text.where(shown)), there)
    else:
        if (cells.text == "").all():
            warn(f"Column {name!r} is empty.")
        if _may_group_by_points(request, source):
            pointed = there.text[there.number.notna() & there.text.str.contains(".", regex=False)]
            if pointed.str.fullmatch(_POINT_THOUSANDS).all():
                _refuse_any(name, pointed, _decimal_advice(None))
        missing |= cells.word.isin(MARKERS)
        values = cells.number.fillna(there.word.dropna().map(TRUTH).astype(float)).mask(missing)
        _refuse_any(name, values[np.isinf(values)], "Correct the cell or empty it.")
        if _is_whole(values).all():
            values = values.astype(np.int64)  # so that 1.0 and 1 are the same label
    if missing.any():
        rows = f"{cells.rows[missing].sum():,} of {cells.rows.sum():,} rows"
        words = listing(cells.text[missing].unique())
        warn(f"Column {name!r}: {words} is read as missing ({rows}).")
    return values


def _with_initials_spelt_out(cells: pd.DataFrame) -> pd.DataFrame:
    """Read Y and N as yes and no, in a column where others have written those in full."""
    if not _is_mostly_answers(cells):
        return cells
    return cells.assign(word=cells.word.replace(_INITIALS))


def _is_mostly_answers(cells: pd.DataFrame) -> bool:
    if not cells.word.isin(list(TRUTH)).any():
        return False
    answers = cells.word.isin([*TRUTH, *_INITIALS]) | cells.text.isin(list(TRUTH))
    return bool(2 * cells.rows[answers].sum() > cells.rows.sum())


def _as_labels(name: str, text: pd.Series) -> pd.Series:
    return pd.Series(text.to_numpy(object, na_value=None), name=name)


def _has_lost_digits(text: str) -> bool:
    """Whether an id is a long number that was rounded before it was saved."""
    if not (found := _FLOAT.fullmatch(text)):
        return False
    decimals = len(found[1] or "")
    exponent = int(found[2] or 0)
    too_large = abs(float(text.replace(",", "."))) >= EXACT_BELOW
    return too_large or exponent >= max(_SHOWN_DIGITS, decimals + 1)


def _holds_labels(name: str, cells: pd.DataFrame, n_rows: int, request: Request) -> bool:
    """Tell labels from numbers. Among `codes`, numbers may be labels, as 250.1 is beside V45."""
    numerals = cells.text[cells.number.notna()]
    words = cells.word[~cells.word.isin(MARKERS)].dropna()
    if len(words) and words.isin(list(TRUTH)).all() and numerals.isin(list(TRUTH)).all():
        return False
    whole = numerals.str.isdigit().all()
    if code := next(filter(CODE.fullmatch, numerals.tolist() if whole else ()), None):
        warn(f"Column {name!r} is read as labels, since it has codes such as {code!r}.")
        return True
    if len(words) and name not in request.codes:
        rows = cells.groupby("text").rows.transform("sum")
        _check_labels(
            name, cells.assign(rows=rows).drop_duplicates("text"), n_rows, request.decimal
        )
    return len(words) > 0


def _check_labels(name: str, cells: pd.DataFrame, n_rows: int, decimal: str | None) -> None:
    """Refuse to take for labels what is really a column of numbers, and note a near miss."""
    start = f"Column {name!r} is read as labels, since it has"
    words = cells[cells.number.isna() & ~cells.word.isin(MARKERS)]
    is_amount = _matches(words.text, _AMOUNT) & ~_matches(words.text, _DATE)
    amounts = words[is_amount]
    labels = words[~is_amount]
    numeric = pd.concat([cells.rows[cells.number.notna()], amounts.rows])
    if len(numeric) < len(labels) and numeric.sum() < labels.rows.sum():
        answers = cells.word.isin(list(TRUTH))
        if 2 * cells.rows[answers].sum() > cells.rows.sum():
            warn(f"{start} {listing(cells.text[~answers])} among yes and no.")
        measured = words.text[_matches(words.word, _WITH_UNIT)].tolist()
        if len(measured) > max(_LONGEST_SCALE, len(words) / 2):
            warn(f"{start} units, as in {measured[0]!r}. Remove them to have it read as numbers.")
        return
    marked = read_numbers(amounts.text, ".").notna() | read_numbers(amounts.text, ",").notna()
    _refuse_any(name, amounts.text[marked], _decimal_advice(decimal))
    band = _matches(labels.word, _BAND)
    in_scale = (band | (labels.rows > max(1, n_rows // 100))) & (len(numeric) <= _LONGEST_SCALE)
    advice = "make this a plain number, or give --missing {0!r} if it means missing."
    for strays in (amounts, labels[~in_scale]):
        _refuse_any(name, strays.text, f"The column holds numbers, so {advice}")
    offer = [f" If it means missing, give --missing {text!r}." for text in labels.text[~band]]
    warn(f"{start} {listing(labels.text)} among numbers.", *offer[:1])


def _matches(texts: pd.Series, pattern: re.Pattern[str]) -> BoolArray:
    # Arrow's patterns know only ASCII's digits and letters.
    return np.array([bool(pattern.fullmatch(text)) for text in texts.tolist()], dtype=bool)


def respell(column: pd.Series, known: Iterable[Label]) -> pd.Series:
    """Spell a column's values as the `known` labels that they mean, and leave the rest alone."""
    spellings = match_spellings(column.dropna().unique().tolist(), list(known))
    return _respelled(column, spellings)


def _merge_spellings(column: pd.Series, cells: pd.DataFrame) -> pd.Series:
    """Give each label its commonest spelling; the order of the rows does not matter."""
    counts = cells.groupby("text").rows.sum().sort_values(ascending=False, kind="stable")
    chosen: dict[Any, str] = {}
    answers = _is_mostly_answers(cells)

    def meaning(text: str) -> Any:
        word = fold(text)
        return TRUTH.get(_INITIALS.get(word, word), word) if answers else word

    spelling = {text: chosen.setdefault(meaning(text), text) for text in counts.index.tolist()}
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


def _refuse_any(name: str, cells: pd.Series, advice: str) -> None:
    """Refuse the first of these cells, if there is one. The advice may name it as {0}."""
    for row, value in cells.items():
        error = CellError(f"has {value!r} in column {name!r}. {advice.format(value)}")
        error.row = row
        raise error
