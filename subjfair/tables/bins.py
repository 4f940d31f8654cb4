"""Where numeric features are cut."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from subjfair.base.checks import check_count, check_numbers, listing
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, Label
from subjfair.tables.column import Column, as_label, as_numbers

Bins: TypeAlias = int | Mapping[Label, int | Sequence[float]] | None


def plan_columns(frame: pd.DataFrame, weights: FloatArray, bins: Bins) -> tuple[Column, ...]:
    """Return an empty column for each of the frame's, binned as `bins` asks."""
    if bins is None:
        bins = {}
    elif not isinstance(bins, Mapping):
        bins = {name: bins for name in frame.columns if is_quantity(frame[name])}
    if others := [name for name in bins if name not in frame.columns]:
        raise InputError(
            f"bins names {listing(others)}, but only features are binned, and they are "
            f"{listing(frame.columns, most=20)}."
        )
    return tuple(
        Column.binned(as_label(name), _edges(name, frame[name], weights, bins[name]))
        if name in bins
        else Column(as_label(name))
        for name in frame.columns
    )


def quantile_edges(values: FloatArray, weights: FloatArray, n_bins: int) -> FloatArray:
    """Cut weighted numbers into at most `n_bins` bins of about equal weight.

    Each cut shares out what the earlier bins left, so a value that most rows hold, such as zero,
    takes one bin and the other values still get the rest.
    """
    finite = np.isfinite(values)
    distinct, position = np.unique(values[finite], return_inverse=True)
    if len(distinct) <= n_bins:
        return distinct[:-1]
    below = np.bincount(position, weights[finite]).cumsum()[:-1]
    total = weights[finite].sum()
    start = 0
    cuts = []
    for remaining in range(n_bins, 1, -1):
        if start == len(below):
            break
        used = below[start - 1] if start else 0.0
        start += int(np.abs(below[start:] - used - (total - used) / remaining).argmin()) + 1
        cuts.append(start - 1)
    return distinct[cuts]


def is_quantity(values: pd.Series) -> bool:
    """Whether a column holds numbers, other than a 0/1 flag."""
    kinds = ("integer", "floating", "mixed-integer-float", "decimal")
    return pd.api.types.infer_dtype(values) in kinds and not values.dropna().isin([0, 1]).all()


def _edges(
    name: Label, values: pd.Series, weights: FloatArray, bins: int | Sequence[float]
) -> FloatArray:
    if np.ndim(bins) == 0:
        n_bins = check_count("bins", bins, least=2)  # type: ignore[arg-type]
        return quantile_edges(as_numbers(name, values), weights, n_bins)
    edges = check_numbers(f"The bin edges of {name!r}", bins, signed=True)
    if edges.ndim != 1 or (np.diff(edges) <= 0).any():
        raise InputError(f"The bin edges of {name!r} must be a rising list of numbers.")
    return edges
