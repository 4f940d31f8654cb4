"""The alarm: bets that some rate is too high in one group, against another.

A promise says that ``high · p_A − p_B ≤ most`` for each ordered pair that it limits. With centres
on that boundary, a batch multiplies a bet's capital by

    Π_A [1 + λ · high · (x − c_A) / n_A] · Π_B [1 − λ (x − c_B) / n_B]

whose mean is at most exp(λ (high · p_A − p_B − most)), since 1 + u ≤ exp(u). That is at most 1
while the promise holds, whatever the rates and however they drift. One unit is staked over all
time, so the capital ever reaches 1 / alpha with probability at most alpha (Ville's inequality).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.promises.promise import Inequality, Parity

# How far past the limit each bet expects to be. A bet loses below half of its own figure.
EXCESSES = np.array([0.005, 0.02, 0.05, 0.1, 0.2])
_PATIENCE = 20  # Half of all that is ever staked goes on this many batches.
_EDGE = 0.01
_MOST_AT_ONCE = 2**17  # payoffs, in memory
_MOST_EVIDENCE = 1e9  # More would say nothing further, and could overflow.


class Winnings(NamedTuple):
    """The log of the capital after each batch, and how each bet stands after the last.

    The bets are ``[rate, pair, bet]``, with the pairs in the order of `pairs`.
    """

    log_capital: FloatArray
    pairs: IntArray  # [pair, higher or lower]
    log_gain: FloatArray  # of a unit staked before the first batch
    log_staked: FloatArray  # each bet's stakes, as such units
    log_best: FloatArray  # the largest of them
    start: IntArray  # the batch of that stake

    @classmethod
    def before_any(cls, n_rates: int, pairs: IntArray) -> "Winnings":
        """Return the bets before the first batch."""
        nothing = np.full((n_rates, len(pairs), len(EXCESSES)), -np.inf)
        zeros = np.zeros_like(nothing)
        return cls(np.zeros(0), pairs, zeros, nothing, nothing, zeros.astype(int))

    def after(self, staked: BoolArray, gains: FloatArray) -> "Winnings":
        """Go on through more batches, which stake on ``staked[batch, rate, pair]``."""
        first = len(self.log_capital)
        # A batch's stake is shared by the pairs seen so far, so a new group costs no further alpha.
        n_bets = staked.sum(axis=(1, 2)) * len(EXCESSES)
        log_stake = np.log(allowance(first + 1 + np.arange(len(gains))) / n_bets.clip(1))
        # Sums go on in the same order, so a reopened monitor agrees to the last digit.
        since = np.concatenate([self.log_gain[None], gains]).cumsum(axis=0)[1:]
        entries = np.where(staked, log_stake[:, None, None], -np.inf)[..., None] - since + gains
        units = np.logaddexp.accumulate(np.concatenate([self.log_staked[None], entries]))[1:]
        wealth = since + units
        capital = np.logaddexp.reduce(wealth.reshape(len(gains), -1), axis=1)
        best = entries.max(axis=0)
        return self._replace(
            log_capital=np.append(self.log_capital, capital),
            log_gain=since[-1],
            log_staked=units[-1],
            log_best=np.maximum(self.log_best, best),
            start=np.where(best > self.log_best, first + entries.argmax(axis=0), self.start),
        )

    @property
    def leader(self) -> tuple[int, int, int, int]:
        """The rate, the higher and the lower group, and the start of the bet that holds most."""
        wealth = self.log_gain + self.log_staked
        at = np.unravel_index(wealth.argmax(), wealth.shape)
        higher, lower = self.pairs[at[1]].tolist()
        return int(at[0]), higher, lower, int(self.start[at])

    @property
    def evidence(self) -> float:
        """The capital after the last batch."""
        return min(float(np.exp(self.log_capital[-1].clip(max=100))), _MOST_EVIDENCE)


def allowance(batch: Any) -> Any:
    """Return the part of a whole that goes to a batch, counted from 1. The parts sum to 1."""
    return _PATIENCE / ((batch + _PATIENCE - 1) * (batch + _PATIENCE))


class BetLedger:
    """One promise's bets, which go on from where they were unless an earlier batch has changed."""

    def __init__(self, promise: Parity) -> None:
        self.promise = promise
        self._counts: FloatArray = np.zeros((2, 0, 0, 0))
        self._winnings: Winnings | None = None

    def settle(self, hits: FloatArray, misses: FloatArray) -> Winnings:
        """Return `gather_evidence` of all the batches so far."""
        counts = np.stack([hits, misses])
        is_unchanged = np.array_equal(counts[:, : self._counts.shape[1]], self._counts)
        earlier = self._winnings if is_unchanged else None
        self._winnings = gather_evidence(hits, misses, self.promise, earlier)
        self._counts = counts
        return self._winnings


def gather_evidence(
    hits: FloatArray, misses: FloatArray, promise: Parity, earlier: Winnings | None = None
) -> Winnings:
    """Bet on every rate in ``hits[batch, rate, group]``, and each pair that a promise limits.

    The `earlier` winnings are those of the first batches, which are then not settled again.
    """

    def payoffs(batches: slice, higher: IntArray, lower: IntArray) -> FloatArray:
        # Only the total of the batches before these matters, so one stands for them all.
        counts = [
            np.concatenate([each[: batches.start].cumsum(axis=0)[-1:], each[batches]])
            for each in (hits, misses)
        ]
        stand_in = min(batches.start, 1)
        hits_a, misses_a = (each[..., higher] for each in counts)
        hits_b, misses_b = (each[..., lower] for each in counts)
        return log_payoffs(hits_a, misses_a, hits_b, misses_b, promise.inequalities[0])[stand_in:]

    return place_bets((hits + misses).cumsum(axis=0) > 0, promise, payoffs, earlier)


def place_bets(
    seen: BoolArray,
    promise: Parity,
    payoffs: Callable[[slice, IntArray, IntArray], FloatArray],
    earlier: Winnings | None = None,
) -> Winnings:
    """Stake on each pair that is ``seen[batch, rate, group]`` by then, and add up the capital.

    For some batches, and each pair's higher and lower group, `payoffs` returns logs as
    ``[batch, rate, pair, bet]``.
    """
    n_batches, n_rates, n_groups = seen.shape
    limit = promise.inequalities[0]
    winnings = earlier or Winnings.before_any(n_rates, np.argwhere(promise.pairs(n_groups)))
    if limit.high <= limit.most:  # No rates can break it.
        return winnings._replace(log_capital=np.full(n_batches, -np.inf))
    higher, lower = winnings.pairs.T
    step = max(_MOST_AT_ONCE // winnings.log_gain.size, 1)
    for first in range(len(winnings.log_capital), n_batches, step):
        batches = slice(first, first + step)
        staked = seen[batches][..., higher] & seen[batches][..., lower]
        winnings = winnings.after(staked, payoffs(batches, higher, lower))
    return winnings


def log_payoffs(
    hits_a: FloatArray,
    misses_a: FloatArray,
    hits_b: FloatArray,
    misses_b: FloatArray,
    limit: Inequality,
) -> FloatArray:
    """Return the log of what each batch pays each bet, as ``[batch, ..., bet]``."""
    high, _, most = limit
    hits_a, misses_a, hits_b, misses_b = (
        x[..., None] for x in (hits_a, misses_a, hits_b, misses_b)
    )
    n_a = hits_a + misses_a
    n_b = hits_b + misses_b
    both = (n_a > 0) & (n_b > 0)
    # A bet may depend on the batch's sizes, but on the decisions of earlier batches only.
    earlier_hits = sum(x.cumsum(axis=0) - x for x in (hits_a, hits_b))
    earlier = earlier_hits + sum(x.cumsum(axis=0) - x for x in (misses_a, misses_b))
    n_a = np.where(both, n_a, 1)
    n_b = np.where(both, n_b, 1)
    pooled = (earlier_hits + 1) / (earlier + 2)
    edge = _EDGE * (1 - most / high)
    c_a = (pooled * (n_a + n_b) + most * n_b) / (n_a + high * n_b)
    c_a = c_a.clip(most / high + edge, 1 - edge)
    c_b = high * c_a - most
    # Past a ratio's limit, the excess is in proportion to the rates.
    excess = EXCESSES * (1 if high == 1 else 2 * high * c_a)
    variance = high**2 * c_a * (1 - c_a) / n_a + c_b * (1 - c_b) / n_b
    safe = np.minimum(n_a / (high * c_a), n_b / (1 - c_b)) / 2  # No case loses more than half.
    size = both * np.minimum(excess / variance, safe)
    up = size * high / n_a
    down = size / n_b
    on_a = hits_a * np.log1p(up * (1 - c_a)) + misses_a * np.log1p(-up * c_a)
    return np.asarray(on_a + hits_b * np.log1p(-down * (1 - c_b)) + misses_b * np.log1p(down * c_b))
