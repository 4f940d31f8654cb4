"""Made-up rows that are like some real ones, on which a saved rule tries any code it is given."""

from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.limits import HIDE_UNDER
from subjfair.base.types import FloatArray

_N_ROWS = 128
_MOST_MEANS = 32
_ROUNDING = 1e-7


def stand_ins(rows: pd.DataFrame) -> pd.DataFrame:
    """Return rows in which each value is one that several people share, or is between means."""
    generator = np.random.default_rng(0)
    columns = {}
    for name, values in rows.items():
        usual = usual_values(values)
        if values.dtype.kind == "f" and values.nunique() > len(usual) and not _are_whole(values):
            # The closer they are, the less a threshold on the column can move unnoticed.
            usual = np.quantile(usual, np.linspace(0, 1, _N_ROWS)).tolist()
        # Each column is shuffled by itself, so that no row is anybody's.
        columns[name] = [usual[at % len(usual)] for at in generator.permutation(_N_ROWS)]
    return pd.DataFrame(columns, range(_N_ROWS))


def usual_values(values: pd.Series) -> list[Any]:
    """Return some values of a column, from across its range or among its commonest labels."""
    sizes = values.value_counts()
    shared = sizes.index[sizes >= HIDE_UNDER]
    if values.dtype.kind not in "iuf" or sizes[shared].sum() > 0.9 * sizes.sum():
        kept = shared if len(shared) else sizes.index[:1]
        return kept[:: len(kept) // _N_ROWS + 1].tolist() or [None]
    numbers = np.sort(values.dropna().to_numpy(float))
    parts = np.array_split(numbers, np.clip(len(numbers) // HIDE_UNDER, 1, _MOST_MEANS))
    means = [float(part.mean()) for part in parts] if len(numbers) else [0.0]
    return [*map(round, means)] if _are_whole(values) else means


def _are_whole(values: pd.Series) -> bool:
    return bool((values.dropna() % 1 == 0).all())


def fingerprint(values: FloatArray) -> FloatArray:
    """Return the size of an array, and a few sums that any change in it would move."""
    flat = np.nan_to_num(values, posinf=0, neginf=0).ravel()
    flat = np.arcsinh(flat)  # so that one huge value cannot hide the rest
    turns = np.arange(len(flat), dtype=float) ** 2
    sums = [np.cos(turns * step) @ flat / np.sqrt(len(flat)) for step in (1, 2, 3, 4)]
    return np.array([len(flat), *sums])


def are_alike(first: FloatArray, second: FloatArray) -> bool:
    """Whether two fingerprints differ only by rounding."""
    return first.shape == second.shape and bool(np.abs(first - second).max() < _ROUNDING)
