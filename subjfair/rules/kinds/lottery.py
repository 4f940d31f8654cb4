"""Drawing actions from probabilities, repeatably for each person."""

import hashlib
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from subjfair.base.errors import warn
from subjfair.base.types import FloatArray, Seed
from subjfair.rules.kinds.ids import IDS, is_drawn, refuse_restarted_ids, refuse_shared_ids
from subjfair.tables.uniforms import KEY_BYTES, key_from, seed_of, uniforms_of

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
    if not rule.lottery_key:  # Cut-offs draw nothing.
        uniforms: FloatArray = np.zeros(len(values))
    elif ids is not None:
        uniforms = uniforms_of(ids, key_of(rule, rng))
        if is_drawn(values).any():
            refuse_shared_ids(ids.name, [(uniforms, values)])
            refuse_restarted_ids(ids, values, rule)
    elif rng is None:
        uniforms = np.random.default_rng().random(len(values))
    else:
        draws = BatchDraws(rule, rng)
        draws.add(values)
        uniforms = draws.generator().random(len(values))
    return actions_at(probabilities, uniforms)


def key_of(rule: Any, rng: Seed) -> bytes:
    """Return the key of the draws by id."""
    return bytes(rule.lottery_key) if rng is None else key_from(seed_of(rng))


def actions_at(probabilities: pd.DataFrame, draws: FloatArray) -> pd.Series:
    """Return the first action of each row whose cumulative probability passes its uniform draw."""
    below = probabilities.to_numpy().cumsum(axis=1)
    # Dividing by the total makes the last bound exactly 1, so no impossible action is drawn.
    chosen = (draws[:, None] >= below / below[:, -1:]).sum(axis=1)
    return pd.Series(probabilities.columns[chosen], probabilities.index, name="decision")


def could_recur(probabilities: FloatArray) -> bool:
    """Whether a batch is so small, or so plain, that other people could make the same one."""
    if not is_drawn(probabilities).any() or len(probabilities) >= _LARGE_BATCH:
        return False
    changes = (np.diff(probabilities, axis=0) != 0).any(axis=1).sum()
    return len(probabilities) < _SMALL_BATCH or bool(changes < _FEW_CHANGES)


class BatchDraws:
    """Draws that are seeded by their batch too, or the first row of every batch would share one."""

    def __init__(self, rule: Any, rng: Seed) -> None:
        seed = seed_of(rng)
        self._repeats = True
        if isinstance(rng, np.random.Generator | np.random.BitGenerator | np.random.RandomState):
            self._repeats = _LAST_SEED.get(rule) == seed
            _LAST_SEED[rule] = seed
        self._hash = hashlib.blake2b(rule.lottery_key + seed, digest_size=KEY_BYTES)
        self._first = np.empty((0, len(rule.payoffs.actions)))

    def add(self, probabilities: FloatArray) -> None:
        """Take in the batch's next rows."""
        # Rounded, so that the last digits of another machine's arithmetic seldom matter.
        self._hash.update(np.rint(1e6 * probabilities).astype("<i4").tobytes())
        room = _LARGE_BATCH - len(self._first)
        self._first = np.vstack([self._first, probabilities[:room]])

    @property
    def could_recur(self) -> bool:
        """Whether other people could make the same batch."""
        return could_recur(self._first)

    def generator(self) -> np.random.Generator:
        """Return what gives the rows their draws in turn, once all have been added."""
        if self._repeats and self.could_recur:
            warn(
                "Other people could make a batch that looks like this one, and must not share its "
                "draws, so they are fresh each time. Give ",
                IDS,
                ", so that each person keeps their own.",
            )
            return np.random.default_rng()
        return np.random.default_rng([*self._hash.digest()])
