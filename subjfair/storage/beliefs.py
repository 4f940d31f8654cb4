"""The format of beliefs: their cases, and what each ``kind`` adds."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal, Self

import numpy as np
from msgspec import Struct

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.types import FilePath
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.dirichlet import DEFAULT_CASES_PER_RATE, DirichletBelief, DirichletNetwork
from subjfair.beliefs.hierarchical import HierarchicalBelief, HierarchicalNetwork
from subjfair.beliefs.logistic import LogisticBelief, LogisticNetwork
from subjfair.beliefs.pymc_model import ModelBelief
from subjfair.beliefs.sampled import SampledBelief
from subjfair.mcmc.chains import Chains
from subjfair.storage.documents import Document, Numbers, as_document, as_schema, write_document
from subjfair.storage.migrations import upgraded_belief
from subjfair.storage.parts import (
    SavedAssumption,
    SavedAxis,
    SavedFeatures,
    opened_assumptions,
    saved_assumptions,
)
from subjfair.tables.counts import Counts, sample_of
from subjfair.tables.space import DIMS, Space

FORMAT = "subjfair.belief"


class SavedChains(Struct):
    """MCMC draws as ``[chain][draw]…``, with the labels of their other dimensions."""

    posterior: dict[str, Numbers]
    sample_stats: dict[str, Any]
    dims: dict[str, Any]
    coords: dict[str, Any]

    @classmethod
    def of(cls, chains: Chains) -> Self:
        def finite(draws: Mapping[str, Any]) -> dict[str, Any]:  # JSON holds no others.
            return {name: each for name, each in draws.items() if np.isfinite(each).all()}

        posterior = finite(chains.posterior)
        return cls(posterior, finite(chains.sample_stats), dict(chains.dims), dict(chains.coords))

    def opened(self) -> Chains:
        if not self.posterior:
            raise InputError("it has no draws.")
        statistics = {name: np.array(draws) for name, draws in self.sample_stats.items()}
        chains = Chains(self.posterior, statistics, self.dims, self.coords)
        for name, draws in chains.posterior.items():
            sizes = (len(chains.coords[dim]) for dim in chains.dims[name])
            if draws.shape != (*chains.shape, *sizes):
                raise InputError(f"the draws of {name!r} do not match their labels.")
        return chains


class SavedSample(Struct):
    """Weighted or clustered rows, each with its flat entry in the table of counts."""

    entry: list[int]
    weight: Numbers
    cluster: list[int]


class SavedBelief(Struct, omit_defaults=True):
    """The cases, and those of the other fields that its kind has."""

    kind: Literal["dirichlet", "sampled", "hierarchical", "logistic", "pymc"]
    labels: dict[str, SavedAxis]
    counts: Numbers
    assumptions: list[SavedAssumption]
    sample: SavedSample | None
    design: dict[str, list[str]]
    structure: str | None = None
    prior: Any = None
    joint: Numbers | None = None
    weights: Numbers | None = None
    caveats: tuple[str, ...] | None = None
    failures: tuple[str, ...] | None = None
    network: dict[str, Any] | None = None
    features: SavedFeatures | None = None
    chains: SavedChains | None = None

    @classmethod
    def of(cls, belief: Belief) -> Self:
        cases = belief.observed
        sample = None
        if (rows := cases.sample) is not None:
            places = tuple(map(rows.entries, ("cells", "outcomes", "groups")))
            entry = np.ravel_multi_index(places, cases.space.shape)
            sample = SavedSample(entry.tolist(), rows.weight, np.asarray(rows.cluster).tolist())
        return cls(
            labels=dict(zip(DIMS, map(SavedAxis.of, cases.space.axes), strict=True)),
            counts=cases.table,
            assumptions=saved_assumptions(cases.assumptions),
            sample=sample,
            design=dict(cases.design),
            **_of_its_kind(belief),
        )

    def opened(self) -> Belief:
        cases = self._cases()
        if self.kind == "dirichlet":
            return DirichletBelief(
                DirichletNetwork(self._needed("structure"), self._prior()), cases
            )
        if self.kind == "sampled":
            parts = map(self._needed, ("joint", "weights", "caveats", "failures"))
            return SampledBelief.over(cases, *parts)
        chains = self._needed("chains").opened()
        if self.kind == "pymc":
            return ModelBelief(cases, chains)
        settings = self._needed("network")
        if self.kind == "hierarchical":
            return HierarchicalBelief(HierarchicalNetwork(**settings), cases, chains)
        features = self._needed("features").opened()
        return LogisticBelief(LogisticNetwork(**settings), features, cases, chains)

    def _needed(self, name: str) -> Any:
        if getattr(self, name) is None:
            raise KeyError(name)
        return getattr(self, name)

    def _cases(self) -> Counts:
        space = Space(*(self.labels[dim].opened() for dim in DIMS))
        table = check_numbers("counts", self.counts).reshape(space.shape)
        sample = None
        if (rows := self.sample) is not None:
            sample = sample_of(space, np.array(rows.entry), rows.weight, np.array(rows.cluster))
        return Counts(space, table, opened_assumptions(self.assumptions), sample, self.design)

    def _prior(self) -> Any:
        prior = self._needed("prior")
        if not isinstance(prior, dict):
            return prior
        each = prior["per_outcome_and_group"]
        n_rates = len(self.labels["outcome"].codes) * len(self.labels["group"].codes)
        return None if each == DEFAULT_CASES_PER_RATE else each * n_rates


def save_belief(belief: Belief, path: FilePath) -> None:
    """Write a belief of any kind that a file can hold."""
    write_document(path, as_document(FORMAT, SavedBelief.of(belief)))


def opened_belief(document: Document) -> Belief:
    """Rebuild a belief of any kind and version."""
    return as_schema(upgraded_belief(document), SavedBelief).opened()


def _of_its_kind(belief: Belief) -> dict[str, Any]:
    if isinstance(belief, DirichletBelief):
        prior = belief.network.prior
        if prior is None:  # Written out, so that a later default cannot change a saved belief.
            prior = {"per_outcome_and_group": DEFAULT_CASES_PER_RATE}
        elif np.ndim(prior):
            prior = belief.prior_counts
        return {"kind": "dirichlet", "structure": belief.network.structure, "prior": prior}
    if isinstance(belief, ModelBelief):
        return {"kind": "pymc", "chains": SavedChains.of(belief.mcmc)}
    if isinstance(belief, SampledBelief):
        return {
            "kind": "sampled",
            "joint": belief.joint_tables,
            "weights": belief.draw_weights,
            "caveats": belief.caveats,
            "failures": belief.failures,
        }
    if not isinstance(belief, HierarchicalBelief | LogisticBelief):
        raise InputError(
            "A file cannot hold your own regression. Save its fit with ArviZ, and call "
            "from_regression again. Rules that are made from it can be saved."
        )
    sampled = {"network": asdict(belief.network), "chains": SavedChains.of(belief.mcmc)}
    if isinstance(belief, HierarchicalBelief):
        return {"kind": "hierarchical", **sampled}
    return {"kind": "logistic", "features": SavedFeatures.of(belief.features), **sampled}
