"""The seed of a classifier's draws when it has a `random_state` and is given no ids."""

from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.errors import warn
from subjfair.base.types import FloatArray
from subjfair.estimator.inputs import as_table
from subjfair.tables.copies import column_hashes, row_hashes

_SMALL_BATCH = 30  # Such batches recur, and so few draws do not average out.
_ROWS_COMPARED = 2_000
_NEARLY_ALL = 0.99


def tells_people_apart(X: Any) -> bool:
    """Whether different people's features nearly always differ."""
    rows = row_hashes(column_hashes(as_table(X).iloc[:_ROWS_COMPARED]))
    return len(pd.unique(rows)) >= _NEARLY_ALL * len(rows)


def batch_luck(X: Any, odds: FloatArray, key: bytes, distinct: bool) -> np.random.Generator:
    """Seed the draws by the batch, or the first row of every batch would share its luck."""
    batch = pd.util.hash_array(odds.round(9).ravel())
    if len(odds) < _SMALL_BATCH and (odds.max(axis=1) < 1).any():
        warn("Give ids when deciding on a few people at a time, so that each keeps their luck.")
        if not distinct:  # Different people would make the same batch, and so share a draw.
            return np.random.default_rng()
        batch = row_hashes(column_hashes(as_table(X)))
    return np.random.default_rng([*key, int(batch.sum()), len(batch)])
