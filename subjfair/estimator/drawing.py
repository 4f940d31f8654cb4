"""A classifier's lottery key, and its draws when it is given no ids."""

from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.errors import warn
from subjfair.estimator.inputs import as_table
from subjfair.rules.kinds.lottery import actions_at, could_recur, draw_actions
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.tables.cases import Cases
from subjfair.tables.hashing import column_hashes, row_hashes
from subjfair.tables.uniforms import key_from

_ROWS_COMPARED = 2_000
_NEARLY_ALL = 0.99


def secret_seed(cases: Cases, rng: np.random.Generator) -> bytes:
    """Return a seed that a refit repeats, and that nobody can guess who lacks the rows."""
    table = as_table(cases["features"])
    table = table.astype(dict.fromkeys(table.select_dtypes("number"), float))
    labels = pd.DataFrame(np.column_stack([cases.outcome, cases.group, cases.weight]), dtype=float)
    hashes = np.sort(row_hashes(column_hashes(table) + column_hashes(labels)))
    return key_from(rng.bytes(16) + hashes.astype("<u8").tobytes())


def tells_people_apart(X: Any) -> bool:
    """Whether different people's features nearly always differ, and no profile is common."""
    rows = row_hashes(column_hashes(as_table(X).iloc[:_ROWS_COMPARED]))
    sizes = np.unique(rows, return_counts=True)[1]
    return bool(len(sizes) >= _NEARLY_ALL * len(rows) and sizes.max() <= 2)


def repeatable_actions(
    X: Any, probabilities: pd.DataFrame, rule: MixtureRule, *, distinct: bool, by_order: bool
) -> pd.Series:
    """Draw without ids, for a classifier that has a `random_state`.

    Features that are `distinct` tell even small batches apart. A classifier from an earlier
    release keeps its decisions, which were seeded by the batch but not `by_order`.
    """
    values = probabilities.to_numpy()
    recurs = could_recur(values)
    if recurs and distinct:
        warn("Give ids when deciding on a few people at a time, so that each keeps their draw.")
        batch = row_hashes(column_hashes(as_table(X)))
    elif recurs or by_order:
        return draw_actions(probabilities, None, 0, rule)  # It adds the key and the batch.
    else:
        batch = pd.util.hash_array(values.round(9).ravel())
    stream = np.random.default_rng([*rule.seed, int(batch.sum()), len(batch)])
    return actions_at(probabilities, stream.random(len(values)))
