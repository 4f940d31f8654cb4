"""Drawing actions from probabilities, repeatably for each person."""

from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import called, check_columns
from subjfair.base.errors import InputError, warn
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray, Seed
from subjfair.tables.luck import KEY_BYTES, key_from, luck_of, seed_of
from subjfair.tables.rows import aligned_frames, as_frame


def draw_actions(probabilities: pd.DataFrame, ids: Any, rng: Seed, own_key: bytes) -> pd.Series:
    """Draw one action for each row of ``probabilities[row, action]``.

    With `ids`, a row's luck is a keyed hash of its id, so it does not depend on the other rows.
    The key comes from `rng`, or without one is the rule's `own_key`.
    """
    if ids is None:
        luck: FloatArray = np.random.default_rng(rng).random(len(probabilities))
    else:
        luck = luck_of(ids, own_key if rng is None else key_from(seed_of(rng)))
        _warn_of_shared_ids(ids, luck, probabilities.to_numpy())
    below = probabilities.to_numpy().cumsum(axis=1)
    # Dividing by the total makes the last bound exactly 1, so no impossible action is drawn.
    chosen = (luck[:, None] >= below / below[:, -1:]).sum(axis=1)
    return pd.Series(probabilities.columns[chosen], probabilities.index, name="decision")


def saved_key(document: Document) -> bytes | None:
    """Return the key in a rule's file. The first release's files have none."""
    if "lottery_key" not in document:
        return None
    if len(key := bytes.fromhex(document["lottery_key"])) != KEY_BYTES:
        raise InputError(f"its lottery key is not {KEY_BYTES} bytes long.")
    return key


def check_ids(x: Any, ids: Any, n_rows: int) -> pd.Series | None:
    """Return the ids as one column whose rows are those of `x`, of which it may name a column."""
    if ids is None:
        return None
    if np.isscalar(ids):
        table = as_frame("x", x)
        check_columns([ids], table.columns)
        return table[ids]
    rows = x if isinstance(x, pd.Series | pd.DataFrame) else np.empty((n_rows, 1))
    frame = aligned_frames({"x": rows, "ids": ids})["ids"]
    if frame.shape[1] > 1:
        raise InputError("ids must be one column.")
    return frame.squeeze(axis="columns") if frame.shape[1] else pd.Series([])


def _warn_of_shared_ids(ids: pd.Series, luck: FloatArray, probabilities: FloatArray) -> None:
    """One person may come twice. One id for many unlike rows is a column that names no person."""
    drawn = probabilities.max(axis=1) < 1
    person, chances = pd.factorize(luck[drawn])[0], probabilities[drawn]
    last = np.empty(len(person), dtype=int)
    last[person] = np.arange(len(person))
    if (np.abs(chances - chances[last[person]]) > 1e-9).any():
        warn(
            f"{called(ids.name, 'ids')} has {ids.nunique():,} different values in {len(ids):,} "
            "rows, some shared by rows with different features. Rows with one id share one draw, "
            "so unless they are one person, the rule's rates and any promise do not hold."
        )
