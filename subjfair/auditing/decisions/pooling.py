"""Rates from a hierarchical model, in which small groups borrow from those that share a trait."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from subjfair.auditing.decisions.estimates import count_metrics
from subjfair.base.errors import Argument
from subjfair.base.progress import working
from subjfair.base.types import FloatArray, IntArray
from subjfair.base.wording import joined, words
from subjfair.evidence.complete import Complete
from subjfair.evidence.gaps import GapDraws
from subjfair.evidence.tally import Tally
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.diagnostics import diagnose
from subjfair.measures.intervals import draws_for, summarise
from subjfair.promises.promise import Parity, Promise
from subjfair.promises.rates import Rates, with_names
from subjfair.tables.assumptions import Assumption, refuted
from subjfair.tables.naming import pool_name

_POOLED_DRAWS = 1000
_COMPLEMENT = "false_negative_rate"  # of the true positive rate, so it needs no model of its own


def sample_pooled_rates(
    tally: Tally, promises: Sequence[Promise], credibility: float, seed: int
) -> Chains:
    """Fit the model to the compared groups, with a trait for each crossed column."""
    from subjfair.mcmc.pooled_rates import sample_pooled

    metrics = count_metrics(tally, promises)
    groups = tally.groups
    coords: dict[str, Sequence[Any]] = {
        "metric": [name for name in metrics if name != _COMPLEMENT],
        "group": groups.compared,
    }
    traits, levels = traits_of(tally)
    coords |= levels
    counts = [metrics[name][:, : groups.n_compared] for name in coords["metric"]]
    hits, misses = np.stack(counts, axis=1)
    with working("Pooling the groups"):
        return sample_pooled(
            hits, misses, traits, coords, draws_for(credibility, _POOLED_DRAWS), seed
        )


def traits_of(tally: Tally) -> tuple[dict[str, IntArray], dict[str, list[str]]]:
    """Return each compared group's level in each crossed column, and the levels' names."""
    axis = tally.groups.axis
    groups = tally.groups
    levels = {}
    traits: dict[str, IntArray] = {}
    for i, column in enumerate(axis.columns if len(axis.columns) > 1 else ()):
        # Numbered, since a column could be called anything, "group" included.
        dim = f"column_{i + 1}"
        members = np.arange(groups.n_compared)[:, None] == groups.positions
        # A pool has the set of its members' values.
        held = [tuple(np.unique(axis.codes[each, i]).tolist()) for each in members]
        used = {codes: level for level, codes in enumerate(sorted(set(held)))}
        traits[dim] = np.array([used[codes] for codes in held])
        levels[dim] = [str(pool_name([column.levels[c] for c in codes])) for codes in used]
    return traits, levels


class Pooled(Complete):
    """The model's estimates and upper bounds, beside the lower bounds of the counts alone."""

    def __init__(self, complete: Complete, chains: Chains) -> None:
        vars(self).update(vars(complete))
        self.unpooled = complete
        by_metric = np.moveaxis(chains.posterior["rate"], 2, 0)
        quantities = dict(zip(chains.coords["metric"], by_metric, strict=True))
        self.diagnostics = diagnose(quantities, chains.divergences)
        draws = np.moveaxis(chains.pooled("rate"), 0, -1)
        self.rates = dict(zip(chains.coords["metric"], draws, strict=True))
        if "true_positive_rate" in self.rates:
            self.rates[_COMPLEMENT] = 1 - self.rates["true_positive_rate"]
        gaps = {p: p.widest(self._modelled(p.rates(self.tally.labels))) for p in complete.gaps}
        self.gaps = {promise: GapDraws(gap, gap) for promise, gap in gaps.items()}

    def signs(self, cleared: Sequence[Parity]) -> list[Assumption]:
        """Return what the `cleared` promises assume, of those that the counts alone do not clear.

        The model shrinks a group that is singled out as it does one that is unlucky, and the few
        rows that would need it cannot tell the two apart. So only the user can vouch for it.
        """
        names = [
            promise.name
            for promise in cleared
            if self.unpooled.bound(promise, promise.rates(self.tally.labels)).most > promise.limit
        ]
        if not names:
            return []
        sign = (
            f"Only pooling clears {joined(map(words, names))}, and it would also clear a small "
            "group that is singled out."
        )
        remedy = "A verdict needs more rows from the smallest groups."
        found = [
            refuted("groups_alike", sign, remedy, topics=names),
            Assumption("chains_converged"),
        ]
        if problems := self.diagnostics.failures:
            again = "Try another ", Argument("rng"), "."
            found.append(refuted("chains_converged", " ".join(problems), *again, topics=names))
        return found

    def summary(self, rates: Rates) -> FloatArray:
        found = super().summary(rates)
        draws = np.moveaxis(self._modelled(rates), -1, 0)
        modelled = summarise(draws, np.ones(len(draws)), self.credibility)
        found[:, :, : self.tally.groups.n_compared, 2:] = modelled
        return found

    def _modelled(self, rates: Rates) -> FloatArray:
        """Return ``rates[condition, event, compared group, draw]``, NaN where it has no cases."""
        rates, names = with_names(rates, self.tally.labels)
        seen = np.add(*rates.split(self.tally.table[..., : self.tally.groups.n_compared])) > 0
        draws = np.stack([self.rates[name] for name in names]).reshape(*seen.shape, -1)
        return np.where(seen[..., None], draws, np.nan)
