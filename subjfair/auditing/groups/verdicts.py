"""From an audit's counts to its verdicts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from subjfair.auditing.groups.counts import Tally
from subjfair.auditing.groups.estimates import Metrics
from subjfair.auditing.groups.planning import plan_rows
from subjfair.base.types import IntArray, Label
from subjfair.measures.intervals import draws_for
from subjfair.promises.bounds import GapDraws, draw_gaps, exact_limits, proven_gap
from subjfair.promises.promise import Parity, Promise
from subjfair.promises.rates import Rates, observed_rates, with_names

GAP_DRAWS = 4000


class Judgement(NamedTuple):
    """A row of ``gaps``, and then its row of ``reasons``."""

    observed: float
    mean: float
    lower: float
    upper: float
    verdict: str
    metric: str | None = None
    group: Label | None = None
    higher_group: Label | None = None
    more_rows: float = np.nan


def gap_tables(
    tally: Tally, promises: Sequence[Promise], credibility: float, seed: int, pooled: Metrics | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return ``gaps`` and ``reasons``."""
    labels, order = tally.labels, _by_counts(tally)
    named = {p: with_names(p.rates(labels), labels) for p in promises if isinstance(p, Parity)}
    if pooled is None:
        compared = {promise: rates for promise, (rates, _) in named.items()}
        n_draws, rng = draws_for(credibility, GAP_DRAWS), np.random.default_rng(seed)
        drawn = draw_gaps(tally.draws[..., order], compared, n_draws, rng)
    else:
        drawn = {p: _pooled_gaps(tally, p, *named[p], pooled) for p in named}
    rows = {
        promise.name: _judge_parity(tally, promise, *named[promise], drawn[promise], credibility)
        if isinstance(promise, Parity)
        else _judge_share(tally, promise, credibility)
        for promise in promises
    }
    if tally.has_one_decision:  # Any rows look fair once those of the other decision are dropped.
        cleared = [name for name, row in rows.items() if row.verdict == "within"]
        rows |= {name: rows[name]._replace(verdict="undecided") for name in cleared}
    # As objects, or whole-number labels would turn into floats beside None.
    index = pd.Index(list(rows), name="criterion")
    table = pd.DataFrame(map(tuple, rows.values()), index, Judgement._fields, dtype=object)
    return table.iloc[:, :5].infer_objects(), table.iloc[:, 5:].astype({"more_rows": float})


def _judge_parity(
    tally: Tally,
    promise: Parity,
    rates: Rates,
    metrics: list[str],
    draws: GapDraws,
    credibility: float,
) -> Judgement:
    order = _by_counts(tally)
    table, groups = tally.draws[..., order], [tally.groups.labels[at] for at in order]
    hits, misses = rates.split(table)
    complete = (hits + misses > 0).all()
    observed = float(promise.widest(observed_rates(hits, misses)))
    mean = np.nan if np.isnan(observed) else float(draws.flat.mean())
    proof = proven_gap(hits, misses, promise, credibility)
    most = float(np.quantile(draws.worst, credibility)) if complete else 1.0
    # Pooling may not explain away what the counts alone prove.
    lower, upper = sorted(map(promise.figure, (proof.bound, max(most, proof.bound))))
    figures = promise.figure(observed), promise.figure(mean), lower, upper
    verdict = promise.verdict(lower, upper)
    if verdict == "exceeds":
        pair = groups[proof.lower], groups[proof.higher]
        return Judgement(*figures, verdict, metrics[proof.rate], *pair)
    if verdict == "within" and complete and not np.isnan(observed):
        return Judgement(*figures, verdict)
    rate, group, more = plan_rows(table, promise, rates, credibility, tally.rows_per_draw[order])
    return Judgement(*figures, "undecided", metrics[rate], groups[group], None, more)


def _judge_share(tally: Tally, promise: Promise, credibility: float) -> Judgement:
    """Judge the share of everyone, those of unknown group too, who is selected."""
    hits, misses = (part.sum() for part in promise.rates(tally.labels).split(tally.table))
    each = tally.together().rows_per_draw[0]
    lower, upper = map(float, exact_limits(hits / each, misses / each, 1 - credibility))
    mean = (hits + each) / (hits + misses + 2 * each)
    return Judgement(hits / (hits + misses), mean, lower, upper, promise.verdict(lower, upper))


def _pooled_gaps(
    tally: Tally, promise: Parity, rates: Rates, metrics: list[str], pooled: Metrics
) -> GapDraws:
    seen = np.add(*rates.split(tally.table[..., tally.known])) > 0
    modelled = np.stack([pooled[name] for name in metrics]).reshape(*seen.shape, -1)
    gap = promise.widest(np.where(seen[..., None], modelled, np.nan))
    return GapDraws(gap, gap)


def _by_counts(tally: Tally) -> IntArray:
    """Order the known groups by their counts, so that a seed's draws ignore their names."""
    known = tally.known
    return known[np.lexsort(tally.table[..., known].reshape(-1, len(known)).round(9))]
