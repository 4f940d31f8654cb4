"""From an audit's counts to its verdicts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from subjfair.auditing.groups.counts import Tally
from subjfair.auditing.groups.estimates import Metrics
from subjfair.auditing.groups.planning import plan_rows
from subjfair.base.types import IntArray
from subjfair.measures.intervals import SUMMARY, draws_for
from subjfair.promises.bounds import GapDraws, draw_gaps, proven_gap
from subjfair.promises.promise import Parity
from subjfair.promises.rates import observed_rates, with_names

GAP_DRAWS = 4000


def gap_tables(
    tally: Tally, promises: Sequence[Parity], credibility: float, seed: int, pooled: Metrics | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return ``gaps`` and ``reasons``."""
    named = {promise: with_names(promise.rates(tally.labels), tally.labels) for promise in promises}
    order = _by_counts(tally)
    table, groups = tally.table[..., order], [tally.groups.labels[at] for at in order]
    if pooled is None:
        compared = {promise: rates for promise, (rates, _) in named.items()}
        n_draws = draws_for(credibility, GAP_DRAWS)
        drawn = draw_gaps(table, compared, n_draws, np.random.default_rng(seed))

    gaps, reasons = {}, {}
    for promise, (rates, metrics) in named.items():
        hits, misses = rates.split(table)
        seen = hits + misses > 0
        if pooled is None:
            draws = drawn[promise]
        else:
            modelled = np.stack([pooled[name][order.argsort().argsort()] for name in metrics])
            modelled = np.where(seen[..., None], modelled.reshape(*seen.shape, -1), np.nan)
            draws = GapDraws(*[promise.widest(modelled)] * 2)
        observed = float(promise.widest(observed_rates(hits, misses)))
        mean = np.nan if np.isnan(observed) else draws.flat.mean()
        proof = proven_gap(hits, misses, promise, credibility)
        most = float(np.quantile(draws.worst, credibility)) if seen.all() else 1.0
        # Pooling may not explain away what the counts alone prove.
        bounds = sorted(map(promise.figure, (proof.bound, max(most, proof.bound))))

        verdict = promise.verdict(*bounds)
        reason: tuple[object, ...] = None, None, None, np.nan
        if verdict == "exceeds":
            reason = metrics[proof.rate], groups[proof.lower], groups[proof.higher], np.nan
        elif verdict == "undecided" or not seen.all() or np.isnan(observed):
            short = plan_rows(table, promise, rates, credibility)
            verdict = "undecided"
            reason = metrics[short.rate], groups[short.group], None, short.more_rows
        gaps[promise.name] = *map(promise.figure, (observed, mean)), *bounds, verdict
        reasons[promise.name] = reason

    index = pd.Index(list(gaps), name="criterion")
    why = ["metric", "group", "higher_group", "more_rows"]
    return (
        pd.DataFrame(gaps.values(), index, ["observed", *SUMMARY, "verdict"]),
        # As objects, or whole-number labels would turn into floats beside None.
        pd.DataFrame(reasons.values(), index, why, dtype=object).astype({"more_rows": float}),
    )


def _by_counts(tally: Tally) -> IntArray:
    """Order the known groups by their counts, so that a seed's draws ignore their names."""
    known = tally.known
    return known[np.lexsort(tally.table[..., known].reshape(-1, len(known)).round(9))]
