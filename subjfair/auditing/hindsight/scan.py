"""For each decision in a log, the precedent that binds it most. Arrays only; higher is better."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from subjfair.base.types import FloatArray, IntArray
from subjfair.online.precedents.floor import ROUNDING, Allowance

# Some rows of the log, the earlier rows that might bind each (−1 for none), and their distances.
Block: TypeAlias = tuple[IntArray, IntArray, FloatArray]

_BLOCK_NUMBERS = 50_000  # small enough to stay in the processor's cache


class Scan(NamedTuple):
    """The binding precedent of each row, and the least constant K under which none is broken."""

    precedent: IntArray
    distance: FloatArray
    floor: FloatArray
    noise: FloatArray  # how far rounding can have moved the floor
    smallest_lipschitz: float


def record_before(values: FloatArray, codes: IntArray) -> FloatArray:
    """Return the highest earlier value in each row's context."""
    best = pd.Series(values).groupby(codes).cummax().groupby(codes).shift(fill_value=-np.inf)
    return best.to_numpy()


def rounding_noise(values: FloatArray) -> FloatArray:
    """Return how far rounding can have moved each value."""
    # A value near zero may be the difference of two ordinary ones, and carry their rounding.
    typical = np.median(np.abs(values[values != 0])) if values.any() else 0
    return ROUNDING * (np.abs(values) + typical)


def steepest(smallest: float, gaps: FloatArray, distances: FloatArray, noise: FloatArray) -> float:
    """Raise a K until it excuses every gap, but for its noise."""
    steeper = gaps > smallest * distances + noise
    with np.errstate(divide="ignore"):
        return float((gaps[steeper] / distances[steeper]).max(initial=smallest))


def best_so_far(
    values: FloatArray, codes: IntArray, table: FloatArray, fade: float
) -> Iterator[Block]:
    """Yield each context's best earlier row, for each row. Under a constant K no other binds."""
    heights = values + fade * np.arange(len(values))
    sets_record = heights > record_before(heights, codes)
    holders = np.full(len(table), -1)
    size = max(_BLOCK_NUMBERS // len(table), 1)
    for start in range(0, len(values), size):
        rows = np.arange(start, min(start + size, len(values)))
        records = rows[sets_record[rows]]
        # A context's records rise with time, so its latest is its best.
        running = np.tile(holders, (len(rows) + 1, 1))
        running[records - start + 1, codes[records]] = records
        if records.size:
            np.maximum.accumulate(running, out=running)
        holders = running[-1]
        yield rows, running[:-1], table[codes[rows]]


def all_earlier(count: int, between: Callable[[IntArray, IntArray], FloatArray]) -> Iterator[Block]:
    """Yield every earlier row, for each row."""
    size = max(_BLOCK_NUMBERS // count, 1)
    for start in range(0, count, size):
        rows = np.arange(start, min(start + size, count))
        others = np.arange(rows[-1] + 1)
        yield rows, np.where(others < rows[:, None], others, -1), between(rows, others)


def scan(
    values: FloatArray, blocks: Iterator[Block], allowance: Allowance, tolerance: float
) -> Scan:
    """Find each row's floor, max over earlier rows of (their value − K × distance − fade × lag)."""
    precedent = np.empty(len(values), dtype=int)
    distance, floor = np.empty((2, len(values)))
    padded = np.r_[values, -np.inf]  # so that "no row" never binds
    noise = rounding_noise(values)
    smallest = 0.0
    for rows, candidates, distances in blocks:
        earlier = padded[candidates]
        aged = allowance.varies or allowance.fade
        lags = np.where(candidates < 0, 0, rows[:, None] - candidates) if aged else rows
        floors = allowance.floors(earlier, lags, distances)
        binding = np.arange(len(rows)), floors.argmax(axis=1)
        precedent[rows] = candidates[binding]
        floor[rows] = floors[binding]
        distance[rows] = distances[binding]

        if smallest < np.inf:
            faded = earlier - allowance.fade * lags if allowance.fade else earlier
            gaps = faded - (values[rows, None] + tolerance)
            smallest = steepest(smallest, gaps, distances, noise[rows, None])
    noise += ROUNDING * np.abs(padded[precedent])
    return Scan(precedent, distance, floor, noise, smallest)
