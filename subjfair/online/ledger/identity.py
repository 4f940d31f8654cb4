"""Recognising a problem by what it does, since Python functions cannot be stored or compared.

A description holds settings and digests of tables. Digests are weighted sums rather than hashes,
so that a function whose last digit differs on another machine is still the same function.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from subjfair.base.types import FloatArray

Description: TypeAlias = dict[str, Any]

_GOLDEN = (math.sqrt(5) - 1) / 2


def scattered(count: int) -> FloatArray:
    """Return numbers in (0, 1) with no round value or repeated gap for a change to hide in."""
    return np.arange(1, count + 1) ** 2 * _GOLDEN % 1


def sketch(table: FloatArray) -> list[float]:
    """Digest each row of a table into one number."""
    rows = table.reshape(len(table), -1)
    return (rows @ (1 + scattered(rows.shape[1]))).tolist()


def same(stored: Any, present: Any) -> bool:
    """Compare two values from descriptions, allowing for rounding."""
    if isinstance(stored, list) and isinstance(present, list):
        return len(stored) == len(present) and all(map(same, stored, present))
    if isinstance(stored, float) and isinstance(present, float):
        return math.isclose(stored, present, rel_tol=1e-11, abs_tol=1e-13)
    return bool(stored == present)


def differences(stored: Description, present: Description) -> list[str]:
    """Name the entries in which two descriptions differ."""
    return [name for name in present | stored if not same(stored.get(name), present.get(name))]
