"""From an audit's counts to its tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.groups.bounds import (
    GapDraws,
    draw_gaps,
    flat_summary,
    largest_gap,
    observed_rates,
    proven_gap,
)
from subjfair.auditing.groups.counts import Tally
from subjfair.auditing.groups.planning import plan_rows
from subjfair.auditing.groups.rates import (
    FOUR_FIFTHS,
    IMPACT_RATIO,
    below_four_fifths,
    plan_rates,
    split_all,
)
from subjfair.base.progress import working
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.mcmc.chains import Chains
from subjfair.measures.intervals import SUMMARY, draws_for, summarise

GAP_DRAWS = 4000
_POOLED_DRAWS = 1000
_COMPLEMENT = "false_negative_rate"  # of the true positive rate, so it needs no model of its own


def sample_pooled_rates(tally: Tally, credibility: float, seed: int) -> Chains:
    """Fit the hierarchical model to the known groups, with a trait for each crossed column."""
    from subjfair.mcmc.pooled_rates import sample_pooled

    rates, _ = plan_rates(tally.labels)
    rates.pop(_COMPLEMENT, None)
    known, axis = tally.known, tally.groups
    coords: dict[str, Sequence[Any]] = {
        "metric": list(rates),
        "group": [axis.labels[at] for at in known],
    }
    traits = {}
    if len(axis.columns) > 1:
        for i, column in enumerate(axis.columns):
            # Numbered, since a column could be called anything, "group" included.
            dim = f"column_{i + 1}"
            used, traits[dim] = np.unique(axis.codes[known, i], return_inverse=True)
            coords[dim] = [str(column.levels[level]) for level in used]
    hits, misses = split_all(list(rates.values()), tally.table[..., known])
    with working("Pooling the groups"):
        return sample_pooled(
            hits, misses, traits, coords, draws_for(credibility, _POOLED_DRAWS), seed
        )


def pooled_draws(tally: Tally, chains: Chains) -> FloatArray:
    """Return ``rates[draw, metric, known group]``."""
    draws = dict(zip(chains.coords["metric"], chains.pooled("rate").swapaxes(0, 1), strict=True))
    rates, _ = plan_rates(tally.labels)
    if _COMPLEMENT in rates:
        draws[_COMPLEMENT] = 1 - draws["true_positive_rate"]
    return np.stack([draws[name] for name in rates], axis=1)


def rates_table(tally: Tally, credibility: float, pooled: FloatArray | None) -> pd.DataFrame:
    """Return ``by_group``. The known groups take their estimates from `pooled`, if given."""
    rates, _ = plan_rates(tally.labels)
    names, table = tally.listed()
    hits, misses = split_all(list(rates.values()), table)
    summary = flat_summary(hits, misses, credibility)
    if pooled is not None:
        summary[:, : pooled.shape[-1]] = summarise(pooled, np.ones(len(pooled)), credibility)
    summary[hits + misses == 0] = np.nan
    values = np.dstack([hits + misses, observed_rates(hits, misses), summary])
    index = pd.MultiIndex.from_product([names, list(rates)], names=["group", "metric"])
    return pd.DataFrame(values.swapaxes(0, 1).reshape(-1, 5), index, ["n", "observed", *SUMMARY])


def selection_table(tally: Tally) -> pd.DataFrame | None:
    """Return each group's selection rate as a share of the highest, as hiring audits ask."""
    if tally.labels.selected is None:
        return None
    names, table = tally.listed()
    n, selected = table.sum(axis=(0, 1)), table[tally.labels.selected].sum(axis=0)
    rate, n_known = selected / n, len(tally.known)
    ratio = np.full(len(n), np.nan)
    if (highest := rate[:n_known].max()) > 0:
        ratio[:n_known] = rate[:n_known] / highest
    columns = {
        "n": n,
        "selected": selected,
        "selection_rate": rate,
        "impact_ratio": ratio,
        "below_four_fifths": below_four_fifths(ratio),
    }
    return pd.DataFrame(columns, pd.Index(names, name="group"))


def gap_tables(
    tally: Tally, tolerance: float, credibility: float, seed: int, pooled: FloatArray | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return ``gaps`` and ``reasons``."""
    rates, metrics = plan_rates(tally.labels)
    criteria = {c: ([rates[m] for m in metrics[c]], c == IMPACT_RATIO) for c in metrics}
    order = _by_counts(tally)
    table, groups = tally.table[..., order], [tally.groups.labels[at] for at in order]
    if pooled is None:
        draws = draw_gaps(
            table, criteria, draws_for(credibility, GAP_DRAWS), np.random.default_rng(seed)
        )
    else:
        draws = _pooled_gaps(tally, metrics, pooled)

    gaps, reasons = {}, {}
    for name, (compared, ratio) in criteria.items():
        hits, misses = split_all(compared, table)
        complete = (hits + misses > 0).all()
        limit = 1 - FOUR_FIFTHS if ratio else tolerance
        observed = float(largest_gap(observed_rates(hits, misses), ratio))
        mean = np.nan if np.isnan(observed) else draws[name].flat.mean()
        proof = proven_gap(hits, misses, ratio, credibility)
        lower = proof.bound
        upper = float(np.quantile(draws[name].worst, credibility)) if complete else 1.0
        upper = max(upper, lower)  # Pooling may not explain away what the counts alone prove.

        reason: tuple[str | None, Label | None, Label | None, float]
        if lower > limit:
            verdict = "exceeds"
            reason = metrics[name][proof.rate], groups[proof.lower], groups[proof.higher], np.nan
        elif upper <= limit and complete and not np.isnan(observed):
            verdict, reason = "within", (None, None, None, np.nan)
        else:
            plan = plan_rows(table, compared, ratio, limit, credibility)
            verdict = "undecided"
            reason = metrics[name][plan.rate], groups[plan.group], None, plan.more_rows
        if ratio:
            observed, mean, lower, upper = 1 - observed, 1 - mean, 1 - upper, 1 - lower
        gaps[name], reasons[name] = (observed, mean, lower, upper, verdict), reason

    index = pd.Index(list(criteria), name="criterion")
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


def _pooled_gaps(
    tally: Tally, metrics: Mapping[str, list[str]], pooled: FloatArray
) -> dict[str, GapDraws]:
    rates, _ = plan_rates(tally.labels)
    seen = np.add(*split_all(list(rates.values()), tally.table[..., tally.known])) > 0
    draws = np.moveaxis(np.where(seen, pooled, np.nan), 0, -1)
    found = {}
    for name, compared in metrics.items():
        gap = largest_gap(draws[[list(rates).index(m) for m in compared]], name == IMPACT_RATIO)
        found[name] = GapDraws(gap, gap)
    return found
