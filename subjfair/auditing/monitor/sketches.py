"""A keyed sketch of who is in a batch, from which its overlap with another can be estimated.

It is a Bloom filter with one hash, over a sample of the people that the hash itself picks. So two
batches sample the same people, a sketch stays small, and one stranger in 64 matches it too.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.tables.hashing import Hashes, value_hashes

_SAMPLED = 512  # people, on average, of a larger batch
_SLOTS_EACH = 64
_EXACT = 2**53  # Longer numbers are hashed as text.


@dataclass(frozen=True, eq=False)
class Sketch:
    """The people of one batch, as one thing tells them apart."""

    source: str  # a column's name, or what stands in for one
    n: int  # values that one person alone has. Only those are sketched.
    ties: int  # values that two people share, which say how often other batches will by chance
    slots: IntArray
    roll: tuple[int, ...] = ()  # If people are numbered from the start: digests of their groups.

    @classmethod
    def of(cls, source: str, places: FloatArray, ties: int, roll: tuple[int, ...]) -> "Sketch":
        """Sketch people, given each one's place from `keyed_places`."""
        n = len(places)
        sampled = places[places < _sampled_share(n)]
        return cls(source, n, ties, np.unique(_slots(sampled, n)), roll)

    @property
    def share(self) -> float:
        """The share of anyone's people that can be looked up."""
        return _sampled_share(self.n)

    @property
    def false_matches(self) -> float:
        """The probability that a stranger who is looked up matches."""
        return len(self.slots) / (_SLOTS_EACH * min(self.n, _SAMPLED))

    def look_up(self, sorted_places: FloatArray) -> BoolArray:
        """Say whether each of the first people, who are the sampled ones, matches."""
        sampled = sorted_places[: np.searchsorted(sorted_places, self.share)]
        return np.isin(_slots(sampled, self.n), self.slots)


def keyed_places(hashes: Hashes, key: str) -> FloatArray:
    """Give each hash a place from 0 to 1, which is unrelated to its place under another key."""
    keyed = pd.util.hash_array(hashes ^ np.uint64(int(key, 16)))
    return np.asarray((keyed >> np.uint64(11)) / 2**53)


def portable_hashes(values: pd.Series) -> Hashes:
    """Hash a column as any format would hold it, so that 7, 7.0 and " 007" are one."""
    values = values.reset_index(drop=True)
    if values.dtype.kind in "iuf" and not (values.abs() >= _EXACT).any():
        return _number_hashes(values.to_numpy(dtype=float, na_value=np.nan))
    text = values.astype(object).where(values.notna(), "").map(str).str.strip()
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    is_number = (np.abs(numbers) < _EXACT) | (text == "").to_numpy()
    return np.where(is_number, _number_hashes(numbers), value_hashes(text.astype(object)))


def _number_hashes(numbers: FloatArray) -> Hashes:
    known = np.where(np.abs(numbers) < _EXACT, numbers, np.inf)
    # Formats disagree on a fraction's last digits.
    rounded = np.where(known == np.floor(known), known, known.astype(np.float32))
    return np.asarray(pd.util.hash_array(rounded + 0.0))


def _sampled_share(n: int) -> float:
    return min(1.0, _SAMPLED / n)


def _slots(places: FloatArray, n: int) -> IntArray:
    return (places * (_SLOTS_EACH * n)).astype(np.int64)
