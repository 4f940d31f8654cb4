"""A sign, in rows with scores, that the outcomes past some cut-off were filled in."""

from collections.abc import Iterator

import numpy as np

from subjfair.base.errors import Argument
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.base.wording import ENOUGH_CASES
from subjfair.measures.choice import FEW_PEOPLE
from subjfair.measures.sorted_sample import SortedSample
from subjfair.promises.bounds import Doubt, least_difference
from subjfair.promises.signs import BY_CHANCE
from subjfair.tables.assumptions import OUTCOMES, Assumption, refuted

_JUMP = 10  # times as high a rate, which no smooth score gives to neighbours
_LEAST_JUMP = 0.05  # A rare outcome can be that much commoner in the next grade.


def filled_in_signs(
    scores: FloatArray,
    flag: BoolArray,
    weights: FloatArray,
    group: IntArray,
    design_effect: FloatArray,
    order: IntArray | None = None,
) -> list[Assumption]:
    """Look for an outcome that nearly everyone has up to some score, where that abruptly ends.

    `flag` marks the rows that have one outcome, and any `order` sorts the scores. Past decisions
    may have had a cut-off for each group, so each is searched too.
    """
    order = np.argsort(scores) if order is None else order
    everyone = SortedSample(scores[order], weights[order])
    flagged = SortedSample(everyone.values, everyone.weights * flag[order])
    n_groups = len(design_effect)
    searched = zip(
        [everyone, *everyone.split(group[order], n_groups)],
        [flagged, *flagged.split(group[order], n_groups)],
        np.append(np.average(design_effect[group], weights=weights), design_effect).tolist(),
        strict=True,
    )
    if not any(_ends_abruptly(*run) for each in searched for run in _runs(*each)):
        return [Assumption("outcomes_observed")]
    sign = (
        "Past some point nearly everyone abruptly has the same outcome, as if unknown outcomes "
        "were filled in or a model were judged on its training rows, so nothing that needs "
        "outcomes has a verdict."
    )
    alone = Argument("y_true", "{}=None", "no {}")
    remedy = "Use rows whose outcomes were all seen, and not by the model, or give ", alone, "."
    return [refuted("outcomes_observed", sign, *remedy, topics=[OUTCOMES])]


def _runs(
    everyone: SortedSample, flagged: SortedSample, design_effect: float
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield running totals of draws and of exceptions: from either end, for either outcome."""
    draws = everyone.running[everyone.steps] / design_effect
    hits = flagged.running[everyone.steps] / design_effect
    for exceptions in (hits, draws - hits):
        yield draws, exceptions
        yield draws[-1] - draws[::-1], exceptions[-1] - exceptions[::-1]


def _ends_abruptly(draws: FloatArray, exceptions: FloatArray) -> bool:
    """Whether a first run has hardly any exceptions, even at its end, and then they abound."""
    is_run = (draws >= ENOUGH_CASES) & (exceptions <= FEW_PEOPLE * draws)
    ends = np.flatnonzero(is_run[:-1] & (np.diff(exceptions) > 1e-6))
    length = draws[ends]
    n_before = (length / 3).clip(ENOUGH_CASES)
    n_after = np.minimum((length / 6).clip(ENOUGH_CASES), draws[-1] - length)
    before = exceptions[ends] - np.interp(length - n_before, draws, exceptions)
    after = np.interp(length + n_after, draws, exceptions) - exceptions[ends]
    jumps = after / n_after >= np.maximum(_JUMP * before / n_before, _LEAST_JUMP)
    low = Doubt.exact(before[jumps].clip(0), (n_before - before)[jumps], BY_CHANCE)
    high = Doubt.exact(after[jumps], (n_after - after)[jumps].clip(0), BY_CHANCE)
    return bool((least_difference(high, low) > 0).any())
