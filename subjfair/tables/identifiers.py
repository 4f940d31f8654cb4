"""A column that plainly identifies people: its values repeat, and each keeps to one group.

A category that lies inside the groups does that too, as a county does in a state or an age in an
age band. So a column must also be named as an id, or have values that are many or evenly used.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.types import BoolArray, IntArray
from subjfair.measures.intervals import effective_size
from subjfair.tables.hashing import value_hashes

_PERSON = (
    "account|applicant|borrower|candidate|client|customer|defendant|employee|household|"
    "individual|member|patient|person|respondent|student|subject|user"
)
_ID_NAME = re.compile(
    rf"(.* )?(id|pid|uid|uuid|guid|ssn|email)|id .*|({_PERSON}) ?(id|key|name|no|num|number|ref)?"
)
_ROW_NUMBER_NAME = re.compile(
    r"(row|line|obs|record|serial|seq(uence)?) ?(id|index|n[or]?|num(ber)?)?"
    r"|index|idx|level 0|index level 0|n[or]"
)
_TIME_NAME = re.compile(
    r"(.* )?(date|time|timestamp|day|week|month|quarter|year|period|wave|visit|snapshot|as of)"
    r"( id| no| number| index)?"
)
_FRACTION = r"^-?[0-9]{1,9}[.,][0-9]{0,5}[1-9][0-9]*$"
_ROWS_MEASURED = 100
_FEWEST_REPEATS = 0.05  # as a share of the rows. Fewer hardly change a bound.
_FEWEST_MIXED = 8  # values that chance would give two groups, so that none is a 1 in 3,000 event
_MISRECORDED = 0.1  # of those may have two groups all the same
# The fewest values, by Kish's count, for a column that is named as an id, that uses them evenly,
# that has neither sign, and of which the groups are bands.
_FEWEST_NAMED = 10
_FEWEST_EVEN = 20
_FEWEST_OTHERWISE = 50
_FEWEST_BANDED = 120


class Identifier(NamedTuple):
    """A column's name, the cluster that it gives each row, and the rows that it leaves blank."""

    name: Any
    clusters: IntArray
    is_blank: BoolArray


def is_named_as_id(name: Any) -> bool:
    """Whether a column is called something like customer_id, PersonID or applicant."""
    return bool(_ID_NAME.fullmatch(_words(name)))


def may_number_rows(name: Any) -> bool:
    """Whether a column is called something like index or row_id, which need not be a person's."""
    return bool(_ROW_NUMBER_NAME.fullmatch(_words(name)))


def is_time(values: pd.Series) -> bool:
    """Whether a column holds dates, or is called something like month or wave."""
    return values.dtype.kind == "M" or bool(_TIME_NAME.fullmatch(_words(values.name)))


def _words(name: Any) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(name)).lower().strip()


def find_identifier(table: pd.DataFrame, group: IntArray | None) -> Identifier | None:
    """Return the column that most plainly identifies people. An unknown `group` is −1."""
    found = []
    for name, values in table.items():
        clusters = _clusters(values)
        if _identifies(name, values, clusters, group):
            found.append(Identifier(name, clusters, _is_blank(values)))
    if named := [each for each in found if is_named_as_id(each.name)]:
        return min(named, key=lambda each: each.clusters.max())  # a household before its members
    return max(found, key=lambda each: each.clusters.max(), default=None)


def find_in_index(index: pd.Index, group: IntArray | None) -> Identifier | None:
    """Return the level of a pandas index that identifies people, if one does."""
    candidates = {}
    for at, name in enumerate(index.names):
        labels = index.get_level_values(at)
        # Some row numbers recur where tables were joined or resampled, but all do in a stack.
        if not labels.is_unique and (name is not None or labels.duplicated(keep=False).all()):
            candidates["index" if name is None else name] = labels.array
    return find_identifier(pd.DataFrame(candidates), group)


def numbers_in(values: pd.Series) -> pd.Series | None:
    """Return a column as numbers, if it holds them, perhaps as a file's text."""
    if values.dtype.kind in "iufMm":
        return values
    text = values.astype(str).str.replace(",", ".").where(~_is_blank(values))
    numbers = pd.to_numeric(text, errors="coerce")
    return numbers if numbers.notna().sum() > text.notna().sum() / 2 else None


def has_fractions(numbers: pd.Series | None) -> bool:
    """Whether numbers are measurements, which ids never are."""
    return numbers is not None and numbers.dtype.kind == "f" and bool((numbers % 1 > 0).any())


def is_measured(values: pd.Series) -> bool:
    """Whether a column's first values have fractions."""
    first = values.iloc[:_ROWS_MEASURED]
    if isinstance(first.array, pd.arrays.ArrowStringArray):  # A wide file has hundreds of these.
        plainly = pc.match_substring_regex(first.array.__arrow_array__(), _FRACTION)
        if 2 * plainly.combine_chunks().true_count > len(first):
            return True
    return has_fractions(numbers_in(first))


def labels_of(values: pd.Series) -> IntArray:
    """Number a column's values, with −1 for a blank."""
    if isinstance(values.array, pd.arrays.ArrowStringArray):  # A wide file has hundreds of these.
        return _text_labels(values.array.__arrow_array__())
    try:
        codes = pd.factorize(values)[0]
    except (TypeError, ValueError):  # Lists, say.
        codes = pd.factorize(value_hashes(values))[0]
    return np.where(_is_blank(values), -1, codes)


def n_values(values: pd.Series) -> int:
    """Count a column's different values."""
    if isinstance(values.array, pd.arrays.ArrowStringArray):  # A wide file has hundreds of these.
        return len(values.array.__arrow_array__().unique())
    return int(np.count_nonzero(np.bincount(labels_of(values) + 1)))


def _text_labels(cells: pa.ChunkedArray) -> IntArray:
    encoded = cells.combine_chunks().dictionary_encode()
    indices = encoded.indices.fill_null(-1) if cells.null_count else encoded.indices
    codes = indices.to_numpy().astype(int)
    for empty in np.flatnonzero(pc.binary_length(encoded.dictionary).to_numpy() == 0):
        codes[codes == empty] = -1
    return np.asarray(codes)


def _is_blank(values: pd.Series) -> Any:
    blank = values.isna().to_numpy()
    if isinstance(values.dtype, pd.StringDtype):
        return blank | values.eq("").fillna(True).to_numpy(dtype=bool)
    return blank


def _clusters(values: pd.Series) -> IntArray:
    """Number a column's values. A row that has none is a cluster by itself."""
    labels = labels_of(values)
    if (labels >= 0).all():
        return labels
    return np.asarray(pd.factorize(np.where(labels < 0, -1 - np.arange(len(labels)), labels))[0])


def _identifies(name: Any, values: pd.Series, clusters: IntArray, group: IntArray | None) -> bool:
    sizes = np.bincount(clusters)
    if not _do_repeat(sizes):
        return False
    n_effective = effective_size(sizes)
    if n_effective < _FEWEST_NAMED and not (is_named_as_id(name) and _others_are_people(sizes)):
        return False
    if group is None:
        return is_named_as_id(name)
    if not _keeps_to_groups(clusters, group):
        return False
    if is_named_as_id(name):
        return True
    # Independent rows give a category sizes whose variance is at least their mean.
    is_even = sizes.var() < (sizes.mean() - 1) / 2
    first = np.unique(clusters, return_index=True)[1]
    numbers = numbers_in(values.iloc[first])
    if numbers is not None and _are_bands(group[first], numbers):
        return bool(is_even and n_effective >= _FEWEST_BANDED)
    if is_even:
        return bool(n_effective >= _FEWEST_EVEN)
    return bool(n_effective >= _FEWEST_OTHERWISE and not has_fractions(numbers))


def _do_repeat(sizes: IntArray) -> bool:
    return bool(0 < len(sizes) <= (1 - _FEWEST_REPEATS) * sizes.sum())


def _others_are_people(sizes: IntArray) -> bool:
    """Whether many values repeat beside the commonest, which may be 0 or "NA" for having no id."""
    others = np.delete(sizes, sizes.argmax())
    return _do_repeat(others) and effective_size(others) >= _FEWEST_EVEN


def _keeps_to_groups(clusters: IntArray, group: IntArray) -> bool:
    """Whether hardly any cluster spans two groups, where by chance many would."""
    if not (known := group >= 0).all():
        clusters = clusters[known]
        group = group[known]
    if not len(group):
        return False
    some_group = np.empty(clusters.max() + 1, dtype=group.dtype)
    some_group[clusters] = group
    mixed = np.count_nonzero(np.bincount(clusters, group != some_group[clusters]))
    if mixed > _MISRECORDED * len(some_group):  # Chance cannot mix more than all of them.
        return False
    shares = np.bincount(group) / len(group)
    sizes, n_of_size = np.unique(np.bincount(clusters), return_counts=True)
    in_one_group = (shares ** sizes[:, None]).sum(axis=1).clip(0, 1)
    expected = n_of_size @ (1 - in_one_group)
    return bool(expected >= _FEWEST_MIXED and mixed <= _MISRECORDED * expected)


def _are_bands(group: IntArray, numbers: pd.Series) -> bool:
    """Whether each group is one range of the numbers."""
    known = numbers.notna().to_numpy() & (group >= 0)
    in_order = group[known][np.argsort(numbers[known].to_numpy(), kind="stable")]
    return bool(np.count_nonzero(np.diff(in_order)) < len(np.unique(in_order)))
