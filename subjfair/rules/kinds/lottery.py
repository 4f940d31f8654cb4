"""Drawing actions from probabilities, repeatably for each person."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from subjfair.base.errors import warn
from subjfair.base.types import BoolArray, FloatArray, Seed
from subjfair.rules.kinds.ids import IDS, refuse_restarted_ids, refuse_shared_ids
from subjfair.tables.uniforms import key_from, seed_of, uniforms_of

_SMALL_BATCH = 30  # Such batches recur, and so few draws do not average out.
_LARGE_BATCH = 1000  # So many do, even if they recur.
_FEW_CHANGES = 8  # from one row's probabilities to the next's, as in a sorted batch

# For each rule, what a generator last gave it. One that is seeded anew for each batch repeats that.
_LAST_SEED: WeakKeyDictionary[Any, bytes] = WeakKeyDictionary()


def draw_actions(
    probabilities: pd.DataFrame, ids: pd.Series | None, rng: Seed, rule: Any
) -> pd.Series:
    """Draw one action for each row of ``probabilities[row, action]``, which a `rule` gave.

    With `ids`, a row's draw is a keyed hash of its id, so it does not depend on the other rows.
    The key comes from `rng`, or without one is the rule's own.
    """
    values = probabilities.to_numpy()
    if not (key := rule.lottery_key):  # Cut-offs draw nothing.
        uniforms: FloatArray = np.zeros(len(values))
    elif ids is None:
        uniforms = _batch_stream(values, rng, rule).random(len(values))
    else:
        uniforms = uniforms_of(ids, key if rng is None else key_from(seed_of(rng)))
        if (drawn := _is_drawn(values)).any():
            refuse_shared_ids(ids, uniforms[drawn], values[drawn])
            refuse_restarted_ids(ids, values, rule)
    return actions_at(probabilities, uniforms)


def actions_at(probabilities: pd.DataFrame, draws: FloatArray) -> pd.Series:
    """Return the first action of each row whose cumulative probability passes its uniform draw."""
    below = probabilities.to_numpy().cumsum(axis=1)
    # Dividing by the total makes the last bound exactly 1, so no impossible action is drawn.
    chosen = (draws[:, None] >= below / below[:, -1:]).sum(axis=1)
    return pd.Series(probabilities.columns[chosen], probabilities.index, name="decision")


def could_recur(probabilities: FloatArray) -> bool:
    """Whether a batch is so small, or so plain, that other people could make the same one."""
    if not _is_drawn(probabilities).any() or len(probabilities) >= _LARGE_BATCH:
        return False
    changes = (np.diff(probabilities, axis=0) != 0).any(axis=1).sum()
    return len(probabilities) < _SMALL_BATCH or bool(changes < _FEW_CHANGES)


def _batch_stream(probabilities: FloatArray, rng: Seed, rule: Any) -> np.random.Generator:
    """Seed the draws by the batch too, or the first row of every batch would share one."""
    if rng is None:
        return np.random.default_rng()
    seed = seed_of(rng)
    repeats = True
    if isinstance(rng, np.random.Generator | np.random.BitGenerator | np.random.RandomState):
        repeats = _LAST_SEED.get(rule) == seed
        _LAST_SEED[rule] = seed
    if repeats and could_recur(probabilities):
        warn(
            "Other people could make a batch that looks like this one, and must not share its "
            "draws, so they are fresh each time. Give ",
            IDS,
            ", so that each person keeps their own.",
        )
        return np.random.default_rng()
    # Rounded, so that the last digits of another machine's arithmetic seldom matter.
    batch = np.rint(1e6 * probabilities).astype("<i4").tobytes()
    return np.random.default_rng([*key_from(rule.lottery_key + seed + batch)])


def _is_drawn(probabilities: FloatArray) -> BoolArray:
    return np.asarray(probabilities.max(axis=1) < 1)
