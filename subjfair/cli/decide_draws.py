"""The draws of `subjfair decide`: a batch at a time, and the same as for the file at once."""

import pickle
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import listing
from subjfair.base.errors import InputError, warn
from subjfair.base.progress import track
from subjfair.base.types import FloatArray
from subjfair.base.wording import counted
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.ids import counts_from, is_drawn, refuse_shared_ids, row_numbers_refusal
from subjfair.rules.kinds.lottery import BatchDraws
from subjfair.tables.spelling import fold

# What pandas, R, Stata and people call a column that numbers the rows of one file.
_ROW_NUMBERS = re.compile(
    r"(row|line|obs)[ _.]?(n[or]?|num(ber)?|names?)?|index|idx|_n|#|n[or]|\.\.\.1|unnamed: 0"
)
_N_PILES = 32  # of ids, each of which is searched for repeats by itself


class Assessed(NamedTuple):
    """A batch of people, with everything but their decisions."""

    ids: pd.Series
    probabilities: pd.DataFrame
    explained: pd.DataFrame
    uniforms: FloatArray  # the draws by id, or else zeros


def refuse_missing_ids(ids: pd.Series, missing: Sequence[str]) -> None:
    """Refuse ids that --missing names, since all who have one would share a draw."""
    if not missing:
        return
    # A column of floats writes -999 as -999.0.
    named = {fold(text).removesuffix(".0") for text in missing}
    found = [text for text in ids.tolist() if fold(text).removesuffix(".0") in named]
    if found:
        raise InputError(
            f"Column {ids.name!r} is missing in {counted(len(found), 'row')}, since --missing "
            f"names {listing(dict.fromkeys(found))}, and every person needs an id."
        )


def with_ids_checked(batches: Iterable[Assessed], name: str, folder: Path) -> Iterator[Assessed]:
    """Pass the batches on, and after the last one refuse ids that do not name people."""
    # The numbers from which the ids have counted so far, if they are named like row numbers.
    starts = [0, 1] if _ROW_NUMBERS.fullmatch(fold(name)) else []
    any_drawn = False
    with ExitStack() as stack:
        piles = [stack.enter_context(TemporaryFile(dir=folder)) for _ in range(_N_PILES)]
        for batch in batches:
            probabilities = batch.probabilities.to_numpy()
            _deal(batch.uniforms, probabilities, piles)
            any_drawn |= bool(is_drawn(probabilities).any())
            starts = [at + len(batch.ids) for at in starts if counts_from(batch.ids, at)]
            yield batch
        if any_drawn and starts:
            raise row_numbers_refusal(batch.ids)
        refuse_shared_ids(name, (_read_pile(pile, probabilities.shape[1]) for pile in piles))


def _deal(uniforms: FloatArray, probabilities: FloatArray, piles: Sequence[IO[bytes]]) -> None:
    """Put each row on the pile that its draw picks, so that one id's rows meet."""
    picked = (uniforms * len(piles)).astype(np.uint8)
    rows = np.column_stack([uniforms, probabilities]).take(picked.argsort(kind="stable"), axis=0)
    ends = np.bincount(picked, minlength=len(piles)).cumsum()
    for pile, own in zip(piles, np.split(rows, ends[:-1]), strict=True):
        pile.write(own.tobytes())


def _read_pile(pile: IO[bytes], n_actions: int) -> tuple[FloatArray, FloatArray]:
    pile.seek(0)
    rows = np.frombuffer(pile.read()).reshape(-1, 1 + n_actions)
    return rows[:, 0], rows[:, 1:]


def drawn_as_a_whole(
    batches: Iterable[Assessed], rule: DecisionRule, seed: int, folder: Path
) -> Iterator[Assessed]:
    """Draw with a seed that every row bears on, so the batches wait in a file with no name."""
    draws = BatchDraws(rule, seed)
    n_batches = 0
    n_drawn = 0
    with TemporaryFile(dir=folder) as waiting:
        for batch in batches:
            probabilities = batch.probabilities.to_numpy()
            draws.add(probabilities)
            n_drawn += is_drawn(probabilities).sum()
            pickle.dump(batch, waiting, pickle.HIGHEST_PROTOCOL)
            n_batches += 1
        generator = draws.generator()
        if n_drawn and not draws.could_recur:
            warn(
                f"{n_drawn:,} decisions were drawn for this file as a whole, so they change if any "
                "row does. Give --id to tie them to the person."
            )
        waiting.seek(0)
        for _ in track(range(n_batches), "Writing"):
            batch = pickle.load(waiting)
            yield batch._replace(uniforms=generator.random(len(batch.ids)))
