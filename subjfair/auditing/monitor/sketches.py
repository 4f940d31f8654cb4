"""A keyed sketch of who is in a batch, from which its overlap with another can be estimated.

It is a Bloom filter with one hash, over a sample of the people that the hash itself picks. So two
batches sample the same people, a sketch stays small, and one stranger in 64 matches it too.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subjfair.base.types import FloatArray, IntArray
from subjfair.tables.hashing import Hashes, value_hashes

_SAMPLED = 512  # people, on average, of a larger batch
_SLOTS_EACH = 64
_MOST_AT_ONCE = 2**15  # look-ups, so that they fit in the processor's cache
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

    @cached_property
    def share(self) -> float:
        """The share of anyone's people that can be looked up."""
        return _sampled_share(self.n)

    @cached_property
    def false_matches(self) -> float:
        """The probability that a stranger who is looked up matches."""
        return len(self.slots) / (_SLOTS_EACH * min(self.n, _SAMPLED))

    @cached_property
    def bits(self) -> bytes:
        """Whether each slot is taken, eight to a byte. There is one more, for rounding."""
        is_taken = np.zeros(_SLOTS_EACH * _SAMPLED + 1, dtype=bool)
        is_taken[self.slots] = True
        return np.packbits(is_taken, bitorder="little").tobytes()


def look_up(
    sketches: Sequence[Sketch], sorted_places: FloatArray
) -> tuple[IntArray, IntArray, IntArray]:
    """Return how many people each sketch samples, and each match's sketch and person.

    The sampled people are the first ones.
    """
    sizes = np.array([each.n for each in sketches])
    sampled = np.searchsorted(sorted_places, [each.share for each in sketches])
    width = len(sketches[0].bits)
    found = []
    n_parts = len(sketches) * sampled.max() // _MOST_AT_ONCE + 1
    for part in np.array_split(np.argsort(-sizes), min(n_parts, len(sketches))):
        bits = np.frombuffer(b"".join([sketches[at].bits for at in part.tolist()]), dtype=np.uint8)
        # Sketches of one size put a person in the same slot.
        distinct, size = np.unique(sizes[part], return_inverse=True)
        slots = _slots(sorted_places[: sampled[part[-1]]], distinct[:, None])
        positions = (slots >> 3)[size]
        positions += width * np.arange(len(part))[:, None]
        masks = (1 << (slots.astype(np.uint8) & 7))[size]
        is_taken = (bits.take(positions, mode="clip") & masks) != 0
        row, person = np.divmod(np.flatnonzero(is_taken), slots.shape[1])
        is_sampled = person < sampled[part[row]]
        found.append([part[row[is_sampled]], person[is_sampled]])
    sketch, person = np.concatenate(found, axis=1)
    return sampled, sketch, person


def keyed_places(hashes: Hashes, key: str) -> FloatArray:
    """Give each hash a place from 0 to 1, which is unrelated to its place under another key."""
    keyed = pd.util.hash_array(hashes ^ np.uint64(int(key, 16)))
    return np.asarray((keyed >> np.uint64(11)) / 2**53)


def portable_hashes(values: pd.Series) -> Hashes:
    """Hash a column as any format would hold it, so that 7, 7.0 and " 007" are one."""
    values = values.reset_index(drop=True)
    if values.dtype.kind in "iuf" and not (values.abs() >= _EXACT).any():
        return _number_hashes(values.to_numpy(dtype=float, na_value=np.nan))
    if isinstance(values.dtype, pd.StringDtype):  # as in a file, where most values come again
        with suppress(pa.ArrowInvalid):  # Arrow reads a column of plain numbers far more quickly.
            numbers = pa.array(values.mask(values.eq(""))).cast(pa.float64())
            if pc.all(pc.less(pc.abs(numbers), _EXACT)).as_py():
                return _number_hashes(np.asarray(numbers))
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        return np.asarray(portable_hashes(pd.Series(distinct, dtype=object))[codes])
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


def _slots(places: FloatArray, n: int | IntArray) -> IntArray:
    return (places * (_SLOTS_EACH * n)).astype(np.int64)
