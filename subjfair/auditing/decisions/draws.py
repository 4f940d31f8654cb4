"""An audit's draws in ArviZ's container, under the user's own names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from subjfair.auditing.decisions.estimates import Metrics, count_metrics
from subjfair.auditing.decisions.pooled import Trait, traits_of
from subjfair.auditing.decisions.tables import AuditTables
from subjfair.base.checks import check_choice
from subjfair.base.errors import InputError
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.pointwise import LooPoints
from subjfair.tables.groups import Groups

_DIMS = {
    "rate": ["metric", "group"],
    "intercept": ["metric"],
    "spread": ["term", "metric"],
    "group_effect": ["metric", "group"],
}
_CASE_DIMS = {"hits": ["case"], "cases": ["case"], "case_group": ["case"]}
_ARVIZ_DIMS = {"chain", "draw", "sample", "__sample__", "summary", "quantile", "hdi", "ci_bound"}
_RESERVED = {"metric", "group", "term", "case", *_DIMS, *_CASE_DIMS, *_ARVIZ_DIMS}


def audit_container(result: AuditTables, metric: str | None) -> Any:
    """Return the posterior of one `metric` or of all. If pooled, add the first one's cases."""
    from subjfair.mcmc.containers import container

    if result.tally.is_incomplete:
        raise InputError(
            "With missing outcomes or groups, a rate has a range and no one posterior to draw "
            "from. Its interval is in by_group."
        )
    counts = count_metrics(result.tally, result.promises)
    chains = _renamed(result.mcmc, result.groups) if result.mcmc else _unpooled(result, counts)
    metrics = chains.coords["metric"]
    at = 0
    if metric is not None:
        at = metrics.index(check_choice("metric", metric, metrics))
        chains = _one_metric(chains, at)
    parts = {"posterior": chains.posterior}
    if result.mcmc:
        hits, misses = counts[metrics[at]][:, : result.groups.n_compared]
        points = LooPoints.of(hits, misses, chains.size)
        log_odds = result.mcmc.posterior["log_odds"][:, :, at]
        parts["sample_stats"] = chains.sample_stats
        parts["log_likelihood"] = {"hits": points.log_likelihood(log_odds)}
        parts["observed_data"] = {"hits": points.hits}
        parts["constant_data"] = {
            "cases": points.hits + points.misses,
            "case_group": np.array(result.groups.compared)[points.group],
        }
    return container(parts, coords=chains.coords, dims={**chains.dims, **_CASE_DIMS})


def _unpooled(result: AuditTables, counts: Metrics) -> Chains:
    """Draw each rate by itself from its Beta posterior."""
    hits, misses = np.stack([*counts.values()], axis=1)
    draws = np.random.default_rng(result.seed).beta(hits + 1, misses + 1, (4, 500, *hits.shape))
    coords: dict[str, Sequence[Any]] = {"metric": [*counts], "group": result.groups.names}
    return Chains({"rate": draws}, dims=_DIMS, coords=coords)


def _one_metric(chains: Chains, at: int) -> Chains:
    """Drop the dimension "metric", which ArviZ 0.23's summary mistakes for one of its own."""
    posterior = {}
    dims = {}
    for name, draws in chains.posterior.items():
        posterior[name] = draws.take(at, axis=2 + chains.dims[name].index("metric"))
        dims[name] = [dim for dim in chains.dims[name] if dim != "metric"]
    return replace(chains, posterior=posterior, dims=dims)


def _renamed(chains: Chains, groups: Groups) -> Chains:
    """Name a pooled fit's effects after the columns, and set each against the reference's."""
    traits = traits_of(groups)
    names = _names(groups, traits)
    fitted = chains.posterior
    posterior = {
        "rate": fitted["rate"],
        "intercept": fitted["everyone_effect"][..., 0],
        "spread": fitted["spread"],
    }
    dims = dict(_DIMS)
    coords = {
        "metric": chains.coords["metric"],
        "group": groups.compared,
        "term": [names.get(dim, dim) for dim in chains.coords["term"]],
    }
    for dim, trait in traits.items():
        name = names[dim]
        effects = fitted[f"{dim}_effect"]
        posterior[f"{name}_effect"] = effects
        dims[f"{name}_effect"] = ["metric", name]
        coords[name] = trait.levels
        reference = trait.level[groups.baseline]
        if others := [at for at in range(len(trait.levels)) if at != reference]:
            posterior[f"{name}_contrast"] = effects[..., others] - effects[..., [reference]]
            dims[f"{name}_contrast"] = ["metric", f"{name}_pair"]
            pairs = [f"{trait.levels[at]} - {trait.levels[reference]}" for at in others]
            coords[f"{name}_pair"] = pairs
    if "group" not in traits:
        posterior["group_effect"] = fitted["group_effect"]
    return replace(chains, posterior=posterior, dims=dims, coords=coords)


def _names(groups: Groups, traits: dict[str, Trait]) -> dict[str, str]:
    """Name each trait after its column, with "_column" added where that name is taken."""
    if not groups.axis.is_named:
        return {dim: dim for dim in traits}
    if "group" in traits and traits["group"].column == "group":
        return {"group": "group"}  # That column's levels are the groups.
    # A DataTree and a netCDF file both read a slash as a path.
    wanted = {dim: str(trait.column).replace("/", "_") for dim, trait in traits.items()}
    taken = set(_RESERVED)
    names = {}
    # A column that can keep its name goes before one that may be renamed to it.
    for dim in sorted(wanted, key=lambda dim: wanted[dim] in _RESERVED):
        name = wanted[dim]
        while not taken.isdisjoint(_derived(name)):
            name += "_column"
        taken |= _derived(name)
        names[dim] = name
    return names


def _derived(name: str) -> set[str]:
    return {name, f"{name}_effect", f"{name}_contrast", f"{name}_pair"}
