"""Finding which of a frame's columns a user's model reads, and how."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.types import Label
from subjfair.base.wording import counted

_SPACED = 8
_MOST_LABELS = 60

Reader = Callable[[pd.DataFrame], Mapping[str, Any]]


class ColumnSource(NamedTuple):
    """The column behind one column of a ``pm.Data``, with the code of each label if it has any."""

    column: Label
    codes: dict[Any, Any] | None

    def values(self, rows: pd.DataFrame) -> Any:
        """Return the rows' values as the model knows them."""
        own = rows[self.column]
        if self.codes is None:
            return own.to_numpy(float, na_value=np.nan)
        if (new := ~own.isin(self.codes)).any():
            raise InputError(
                f"Column {self.column!r} has {listing(own[new].unique())} in "
                f"{counted(new.sum(), 'row')}, which the model never saw."
            )
        return own.astype(object).map(self.codes).to_numpy()


class Constant(NamedTuple):
    """A column of a ``pm.Data`` that is the same for everyone, as an intercept's is."""

    value: float
    column: None = None

    def values(self, rows: pd.DataFrame) -> Any:
        """Return the value, once for each row."""
        return np.full(len(rows), self.value)


def pairing(first: Any, second: Any) -> dict[Any, Any] | None:
    """Return the second's value for each of the first's, if they determine each other."""
    pairs = pd.DataFrame({0: np.asarray(first), 1: np.asarray(second)}).drop_duplicates()
    return dict(pairs.to_numpy(object)) if pairs[0].is_unique and pairs[1].is_unique else None


class Matched(NamedTuple):
    """The columns behind each ``pm.Data``, and the shape of one of its rows."""

    sources: Mapping[str, Sequence[ColumnSource | Constant]]
    shapes: Mapping[str, tuple[int, ...]]

    @classmethod
    def of(cls, features: Mapping[str, Any], data: pd.DataFrame) -> "Matched":
        """Find the column whose values each ``pm.Data`` holds, or holds codes for."""
        sources = {
            name: [_source(name, own, data) for own in values.reshape(len(data), -1).T]
            for name, values in features.items()
        }
        return cls(sources, {name: values.shape[1:] for name, values in features.items()})

    def __call__(self, rows: pd.DataFrame) -> dict[str, Any]:
        """Return the model's data for some rows."""
        data = {}
        for name, sources in self.sources.items():
            columns = np.column_stack([source.values(rows) for source in sources])
            data[name] = columns.reshape(len(rows), *self.shapes[name])
        return data

    def among(self, data: pd.DataFrame) -> list[Label]:
        """Return the columns that are read, in the order of `data`."""
        used = {source.column for own in self.sources.values() for source in own}
        return [name for name in data if name in used]


def varied(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a few rows that hold each column's labels, or its least and greatest numbers."""
    rows, kept = rows.reset_index(drop=True), [*np.linspace(0, len(rows) - 1, _SPACED).astype(int)]
    for _, values in rows.items():
        firsts = values.dropna().drop_duplicates()
        if len(firsts) > _MOST_LABELS and pd.api.types.is_numeric_dtype(values):
            firsts = firsts[[firsts.idxmin(), firsts.idxmax()]]
        kept += [*firsts.index[:_MOST_LABELS], *values.index[values.isna()][:1]]
    return rows.iloc[np.unique(kept)].reset_index(drop=True)


def needed(function: Callable[[pd.DataFrame], Any], rows: pd.DataFrame) -> list[Label]:
    """Return the columns without which a function fails, or gives something else."""
    whole = function(rows)
    kept = [*rows]
    for name in rows:
        fewer = [other for other in kept if other != name]
        try:
            np.testing.assert_equal(function(rows[fewer]), whole)
        except Exception:  # However a user's function misses a column, it needs it.
            continue
        kept = fewer
    return kept


def _source(name: str, values: Any, data: pd.DataFrame) -> ColumnSource | Constant:
    amounts = data.select_dtypes(["number", "bool"])
    found = [
        ColumnSource(column, None)
        for column, own in amounts.items()
        if np.allclose(own.to_numpy(float, na_value=np.nan), values, rtol=1e-6, atol=0)
    ]
    if not found and (values % 1 == 0).all() and 1 < len(np.unique(values)) <= len(values) / 2:
        labels = data.drop(columns=amounts.columns).items()
        found = [
            ColumnSource(column, codes) for column, own in labels if (codes := pairing(own, values))
        ]
    if len(found := [source for source in found if source.column == name] or found) == 1:
        return found[0]
    if (values == values[0]).all():
        return Constant(values[0])
    fault = (
        f"could come from any of {listing(s.column for s in found)}"
        if found
        else "match no column of data"
    )
    raise InputError(
        f"Some values of the pm.Data {name!r} {fault}. Give features=, a function from a frame to "
        f"the model's data, such as lambda rows: {{{name!r}: ...}}."
    )
