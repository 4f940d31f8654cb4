"""The pointwise log likelihood of rates that were fitted to counts, for leaving one case out."""

import math
from typing import NamedTuple

import numpy as np

from subjfair.base.limits import MAX_ENTRIES
from subjfair.base.types import FloatArray, IntArray

_MOST_POINTS = 10_000  # ArviZ smooths each point's weights by itself.
_ROUNDING = 1e-9


class LooPoints(NamedTuple):
    """Parts of the groups' counts, which add up to the whole. Each is left out in turn."""

    group: IntArray
    hits: FloatArray
    misses: FloatArray

    @classmethod
    def of(cls, hits: FloatArray, misses: FloatArray, n_draws: int) -> "LooPoints":
        """Make a point of each case or, if those are too many, of random batches within a group.

        A count that is not whole is shared among the next whole number of cases.
        """
        counts = np.column_stack([hits, misses])
        cases = np.ceil(counts - _ROUNDING).astype(np.int64)
        weights = counts / cases.clip(1)
        most = min(_MOST_POINTS, MAX_ENTRIES // n_draws)
        most_each = most if cases.sum() <= most else math.ceil(most / len(cases))
        # Fixed, so that two fits to the same counts have the same points, and can be compared.
        rng = np.random.default_rng(0)
        parts = [_split(each, most_each, rng) for each in cases]
        group = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        weighted = np.concatenate(parts) * weights[group]
        return cls(group, weighted[:, 0], weighted[:, 1])

    def log_likelihood(self, log_odds: FloatArray) -> FloatArray:
        """Return the log likelihood as ``[..., point]``, from ``log_odds[..., group]``."""
        of_hit = -np.logaddexp(0, -log_odds)
        of_miss = -np.logaddexp(0, log_odds)
        return self.hits * of_hit[..., self.group] + self.misses * of_miss[..., self.group]


def _split(cases: IntArray, most: int, rng: np.random.Generator) -> IntArray:
    """Split one group's hits and misses into at `most` so many rows of ``[hits, misses]``."""
    if cases.sum() <= most:
        return np.repeat(np.eye(2, dtype=np.int64), cases, axis=0)
    batches = rng.multinomial(cases, np.full(most, 1 / most)).T
    return np.asarray(batches[batches.any(axis=1)])
