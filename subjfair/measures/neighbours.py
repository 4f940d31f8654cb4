"""Parting points into neighbourhoods of about equal size."""

from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from subjfair.base.types import FloatArray, IntArray


def neighbourhoods(where: FloatArray, n: int) -> IntArray:
    """Number about `n` leaves of a tree over ``where[point, coordinate]``, and return each point's.

    Each cut falls across the widest coordinate.
    """
    leaves = _leaves(cKDTree(where, leafsize=-(-len(where) // n)).tree)
    labels = np.empty(len(where), dtype=np.intp)
    labels[np.concatenate(leaves)] = np.repeat(np.arange(len(leaves)), list(map(len, leaves)))
    return labels


def _leaves(node: Any) -> list[IntArray]:
    return [node.indices] if node.lesser is None else _leaves(node.lesser) + _leaves(node.greater)
