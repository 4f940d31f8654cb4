"""From an audit's counts to each group's rates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.groups.counts import Tally
from subjfair.base.progress import working
from subjfair.base.types import FloatArray
from subjfair.mcmc.chains import Chains
from subjfair.measures.intervals import SUMMARY, draws_for, summarise
from subjfair.promises.bounds import flat_summary
from subjfair.promises.promise import FOUR_FIFTHS, Promise
from subjfair.promises.rates import named_metrics, observed_rates, with_names

_POOLED_DRAWS = 1000
_COMPLEMENT = "false_negative_rate"  # of the true positive rate, so it needs no model of its own

Metrics = dict[str, FloatArray]  # Each is ``[hits or misses, group]``, over the listed groups.


def count_metrics(tally: Tally, promises: Sequence[Promise], table: FloatArray) -> Metrics:
    """Count the rates that have names, and then any others that the promises compare."""
    labels, table = tally.labels, tally.listed(table)
    found = [(rates, [name]) for name, rates in named_metrics(labels).items()]
    # A criterion that compares part of another's rates must not change their order.
    for promise in sorted(promises, key=lambda promise: promise.compared.given == "positive"):
        found.append(with_names(promise.rates(labels), labels))
    return {
        name: counts
        for rates, names in found
        for name, counts in zip(
            names, np.stack(rates.split(table), axis=2).reshape(len(names), 2, -1), strict=True
        )
    }


def sample_pooled_rates(tally: Tally, metrics: Metrics, credibility: float, seed: int) -> Chains:
    """Fit the hierarchical model to the known groups, with a trait for each crossed column."""
    from subjfair.mcmc.pooled_rates import sample_pooled

    known, axis = tally.known, tally.groups
    coords: dict[str, Sequence[Any]] = {
        "metric": [name for name in metrics if name != _COMPLEMENT],
        "group": [axis.labels[at] for at in known],
    }
    traits = {}
    if len(axis.columns) > 1:
        for i, column in enumerate(axis.columns):
            # Numbered, since a column could be called anything, "group" included.
            dim = f"column_{i + 1}"
            used, traits[dim] = np.unique(axis.codes[known, i], return_inverse=True)
            coords[dim] = [str(column.levels[level]) for level in used]
    hits, misses = np.stack([metrics[name][:, : len(known)] for name in coords["metric"]], axis=1)
    with working("Pooling the groups"):
        return sample_pooled(
            hits, misses, traits, coords, draws_for(credibility, _POOLED_DRAWS), seed
        )


def pooled_draws(chains: Chains) -> Metrics:
    """Return each metric's ``rates[known group, draw]``."""
    draws = dict(
        zip(chains.coords["metric"], np.moveaxis(chains.pooled("rate"), 0, -1), strict=True)
    )
    if "true_positive_rate" in draws:
        draws[_COMPLEMENT] = 1 - draws["true_positive_rate"]
    return draws


def rates_table(
    tally: Tally, promises: Sequence[Promise], credibility: float, pooled: Metrics | None
) -> pd.DataFrame:
    """Return ``by_group``. The known groups take their estimates from `pooled`, if given."""
    metrics, effective = (count_metrics(tally, promises, t) for t in (tally.table, tally.draws))
    hits, misses = np.stack([*metrics.values()], axis=1)
    worth = np.stack([*effective.values()], axis=1)
    summary = flat_summary(worth[0], worth[1], credibility)
    if pooled is not None:
        draws = np.moveaxis(np.stack([pooled[name] for name in metrics]), -1, 0)
        summary[:, : len(tally.known)] = summarise(draws, np.ones(len(draws)), credibility)
    summary[hits + misses == 0] = np.nan
    values = np.dstack([hits + misses, observed_rates(hits, misses), summary])
    index = pd.MultiIndex.from_product([tally.names, [*metrics]], names=["group", "metric"])
    return pd.DataFrame(values.swapaxes(0, 1).reshape(-1, 5), index, ["n", "observed", *SUMMARY])


def below_four_fifths(ratio: Any) -> Any:
    """Say whether a ratio is under four fifths by more than floating-point error."""
    return ratio < FOUR_FIFTHS - 1e-12


def selection_table(tally: Tally) -> pd.DataFrame | None:
    """Return each group's selection rate as a share of the highest, as hiring audits ask."""
    if tally.labels.selected is None:
        return None
    names, table = tally.names, tally.listed(tally.table)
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
