"""Rates from a hierarchical model, in which small groups borrow from those that share a trait.

The model gives estimates, and never a bound or a verdict. It shrinks a group that is singled out
as it does one that is unlucky, and the few rows that would need it cannot tell the two apart.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.auditing.decisions.estimates import count_metrics
from subjfair.auditing.decisions.pooling import Pooling
from subjfair.base.errors import Argument
from subjfair.base.progress import working
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.base.wording import joined, words
from subjfair.evidence.complete import Complete
from subjfair.evidence.evidence import Evidence
from subjfair.evidence.tally import Tally
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.diagnostics import diagnose
from subjfair.measures.intervals import draws_for, summarise
from subjfair.promises.promise import Parity, Promise
from subjfair.promises.rates import FEW_EVENTS, Rates, with_names
from subjfair.tables.assumptions import Assumption, refuted
from subjfair.tables.groups import Groups
from subjfair.tables.naming import pool_name

MODEL_GAPS = ["mean", "model_lower", "model_upper", "model_probability_past_limit"]

_DRAWS = 1000
_CHAINS = 2
_TUNE = 300  # The sampler's coordinates are nearly standard normal from the start.
_COMPLEMENT = "false_negative_rate"  # of the true positive rate, so it needs no model of its own
_ESTIMATES = ("pooled estimates",)  # a topic that no promise has, so no verdict is withheld


class Trait(NamedTuple):
    """A sensitive column, as the model sees it."""

    column: Label
    levels: list[Label]
    level: IntArray  # of each compared group


def traits_of(groups: Groups) -> dict[str, Trait]:
    """Return each column's trait, by its dimension in the model. One column's is the group."""
    axis = groups.axis
    if len(axis.columns) == 1:
        return {"group": Trait(axis.names[0], groups.compared, np.arange(groups.n_compared))}
    members = np.arange(groups.n_compared)[:, None] == groups.positions
    traits = {}
    for i, column in enumerate(axis.columns):
        # A pool has the set of its members' values.
        held = [tuple(np.unique(axis.codes[each, i]).tolist()) for each in members]
        used = {codes: level for level, codes in enumerate(sorted(set(held)))}
        levels = [pool_name([column.levels[code] for code in codes]) for codes in used]
        level = np.array([used[codes] for codes in held])
        # Numbered, since a column could be called anything, "group" included.
        traits[f"column_{i + 1}"] = Trait(column.name, levels, level)
    return traits


def sample_pooled_rates(
    tally: Tally, promises: Sequence[Promise], pooling: Pooling, credibility: float, seed: int
) -> Chains:
    """Fit the model to the compared groups, with a trait for each crossed column."""
    from subjfair.mcmc.pooled_rates import pooled_model, sample_pooled

    metrics = count_metrics(tally, promises)
    metrics.pop(_COMPLEMENT, None)
    groups = tally.groups
    hits, misses = np.stack([*metrics.values()], axis=1)[..., : groups.n_compared]
    crossed = {dim: trait for dim, trait in traits_of(groups).items() if dim != "group"}
    traits = {dim: trait.level for dim, trait in crossed.items()}
    coords: dict[str, Sequence[Any]] = {"metric": [*metrics], "group": groups.compared}
    coords |= {dim: range(len(trait.levels)) for dim, trait in crossed.items()}
    model = pooled_model(hits, misses, traits, coords, pooling.prior_scale)

    options = {"chains": _CHAINS, "tune": _TUNE, **pooling.sampler}
    options.setdefault("draws", math.ceil(draws_for(credibility, _DRAWS) / options["chains"]))
    if options.get("progressbar"):
        return sample_pooled(model, seed, quiet=False, **options)
    with working("Pooling the groups"):
        return sample_pooled(model, seed, **options)


class Pooled(Complete):
    """The model's estimates, beside the bounds of the counts alone."""

    def __init__(self, complete: Complete, chains: Chains) -> None:
        vars(self).update(vars(complete))
        by_metric = np.moveaxis(chains.posterior["rate"], 2, 0)
        quantities = dict(zip(chains.coords["metric"], by_metric, strict=True))
        self.diagnostics = diagnose(quantities, chains.divergences)
        draws = np.moveaxis(chains.pooled("rate"), 0, -1)
        self.rates = dict(zip(chains.coords["metric"], draws, strict=True))
        if "true_positive_rate" in self.rates:
            self.rates[_COMPLEMENT] = 1 - self.rates["true_positive_rate"]

    def with_model(self, gaps: pd.DataFrame) -> pd.DataFrame:
        """Return ``gaps`` with the `MODEL_GAPS` of each promise that compares groups."""
        gaps = gaps.assign(**dict.fromkeys(MODEL_GAPS[1:], np.nan))
        for promise in self.gaps:
            if not np.isnan(gaps.loc[promise.name, "observed"]):
                gaps.loc[promise.name, MODEL_GAPS] = self._figures(promise)
        return gaps

    def signs(self, evidence: Evidence) -> list[Assumption]:
        """Return what the estimates assume, with any sign against it."""
        found = [Assumption("groups_alike"), Assumption("chains_converged")]
        too_close = []
        for promise in self.gaps:
            bound = evidence.judged[promise].bound
            proven = min(promise.figure(bound.lower), promise.figure(bound.upper))
            if proven > np.quantile(self._distances(promise), self.credibility):
                too_close.append(words(promise.name))
        if too_close:
            sign = (
                f"The counts prove a wider gap on {joined(too_close)} than the pooled model "
                "allows, so its estimates are too close together."
            )
            remedy = "Read the observed rates, or raise the prior's scale."
            found.append(refuted("groups_alike", sign, remedy, topics=_ESTIMATES))
        if self.diagnostics.failures:
            sign = "The pooled model's chains fail their checks, so its figures may be wrong."
            again = "Sample for longer, or try another ", Argument("rng"), "."
            found.append(refuted("chains_converged", sign, *again, topics=_ESTIMATES))
        return found

    def summary(self, rates: Rates) -> FloatArray:
        found = super().summary(rates)
        found[:, :, : self.tally.groups.n_compared, 2:] = self._summarise(self._seen(rates))
        return found

    def against(self, rates: Rates, reference: int) -> FloatArray:
        # The groups share their effects, so they are compared draw by draw.
        own = self._seen(rates)
        other = own[:, :, [reference]]
        difference = self._summarise(own - other)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = self._summarise(own / other)
            # That of the estimates, since a reference near zero would throw the mean ratio far out.
            ratio[..., 0] = own.mean(axis=-1) / other.mean(axis=-1)
        return np.concatenate([ratio, difference], axis=-1)

    def _figures(self, promise: Parity) -> list[float]:
        distances = self._distances(promise)
        least, most = np.quantile(distances, [1 - self.credibility, self.credibility])
        bound = promise.bound(distances.mean(), least, most)
        return [*bound, float(np.mean(distances > promise.limit))]

    def _distances(self, promise: Parity) -> FloatArray:
        """Return the widest gap in each draw. A group with no cases has what its traits predict."""
        draws = self._modelled(promise.rates(self.tally.labels))
        if draws.shape[1] > FEW_EVENTS:
            # Each has a model of its own, and what their sum misses of 1 would count as a gap.
            draws = draws / draws.sum(axis=1, keepdims=True)
        return promise.widest(draws)

    def _modelled(self, rates: Rates) -> FloatArray:
        """Return ``rates[condition, event, compared group, draw]``."""
        rates, names = with_names(rates, self.tally.labels)
        draws = np.stack([self.rates[name] for name in names])
        return draws.reshape(len(rates.conditions), len(rates.events), *draws.shape[1:])

    def _seen(self, rates: Rates) -> FloatArray:
        """Return the same, with NaN where a group has no cases."""
        rates, _ = with_names(rates, self.tally.labels)
        seen = np.add(*rates.split(self.tally.table[..., : self.tally.groups.n_compared])) > 0
        return np.where(seen[..., None], self._modelled(rates), np.nan)

    def _summarise(self, draws: FloatArray) -> FloatArray:
        return summarise(np.moveaxis(draws, -1, 0), np.ones(draws.shape[-1]), self.credibility)
