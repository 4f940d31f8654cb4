"""Counting the equal rows of a stream of text."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.types import IntArray
from subjfair.tables.files.parts import Part, as_frame, concatenated
from subjfair.tables.files.values import first_of_each

_ROWS_MERGED = 200_000
_NEARLY_ALL = 0.9


class CountedPart(NamedTuple):
    """Rows of text, each of which stands for `sizes` rows of the file."""

    part: Part
    sizes: IntArray

    @classmethod
    def of(cls, part: Part) -> "CountedPart":
        """Let each row stand for itself."""
        return cls(part, np.ones(len(part), dtype=int))

    def rewritten(self, name: str, rewrite: Callable[[pd.Series], IntArray]) -> "CountedPart":
        """Replace each cell of a column by the one at the position that `rewrite` gives it."""
        cells = self.part.columns[name].take(rewrite(self.part.series(name)))
        return CountedPart(Part(self.part.rows, {**self.part.columns, name: cells}), self.sizes)


def count_rows(batches: Iterable[CountedPart]) -> tuple[pd.DataFrame, IntArray]:
    """Return the distinct rows, each indexed by its first appearance, and how often they come.

    Where rows seldom repeat, counting would save nothing, so equal ones may stay apart.
    """
    apart: list[CountedPart] = []
    recent: list[CountedPart] = []
    all_differ = False
    for batch in batches:
        if all_differ:
            apart.append(batch)
            continue
        recent.append(_merged([batch]))
        # Scores show in one batch that they all differ, and are not worth a second look.
        is_varied = len(recent[-1].part) > max(_NEARLY_ALL * len(batch.part), _ROWS_MERGED / 2)
        if is_varied or sum(len(each.part) for each in recent) > _ROWS_MERGED:
            counts = _merged(recent) if len(recent) > 1 else recent[0]
            recent = [counts]
            if len(counts.part) > _ROWS_MERGED / 2:
                apart.append(recent.pop())
                all_differ = len(counts.part) > _NEARLY_ALL * counts.sizes.sum()
    if recent:
        apart.append(_merged(recent))
    return as_frame(each.part for each in apart), np.concatenate([each.sizes for each in apart])


def _merged(counts: Sequence[CountedPart]) -> CountedPart:
    part = concatenated([each.part for each in counts])
    kinds = None
    for cells in part.columns.values():
        encoded = cells.dictionary_encode()
        codes = encoded.indices.to_numpy().astype(int)
        kinds = codes if kinds is None else pd.factorize(kinds * len(encoded.dictionary) + codes)[0]
    assert kinds is not None
    sizes = np.bincount(kinds, np.concatenate([each.sizes for each in counts]))
    return CountedPart(part.whole(first_of_each(kinds)), sizes.astype(int))
