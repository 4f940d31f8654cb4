"""A Dirichlet network whose groups lend each other their cases, as far as they are alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_POOLED_ENTRIES
from subjfair.base.types import FloatArray, Seed
from subjfair.beliefs.chained import ChainedBelief, SamplerSettings, check_shapes
from subjfair.beliefs.observing import observe
from subjfair.mcmc.chains import Chains
from subjfair.measures.pooling import SHARE_PRIOR, pooled_prior
from subjfair.measures.tables import draw_dirichlet, normalised
from subjfair.tables.bins import Bins
from subjfair.tables.counts import Counts, count_cases
from subjfair.tables.space import unlabel

_HYPERPARAMETERS = ("shared", "tilt", "pooling")


@dataclass(frozen=True, eq=False, kw_only=True)
class HierarchicalNetwork(SamplerSettings):
    """The full network, with the sparse cells of each group filled in from the other groups.

    P(x | y, z) ~ Dirichlet(κ_z m(· | y, z)). The mean m is a profile over cells that all groups
    share, tilted for each group towards the cells of higher or lower risk. The tilts are not
    pooled, so a group that really sits in riskier cells keeps that difference. κ_z is the number
    of cases that group z borrows, and is learned: a group that is unlike the rest borrows few.

    NUTS samples only the profile (``shared``), the ``tilt`` and κ (``pooling``). Given those, the
    tables are conjugate, and are drawn exactly.

    Parameters
    ----------
    draws, tune, chains, target_accept
        As in ``pm.sample``.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(500, rng=0)
    >>> network = sf.HierarchicalNetwork(chains=2)
    >>> belief = network.fit("income", "repaid", "group", data=cases, rng=0)  # doctest: +SKIP
    >>> belief.diagnostics.problems  # doctest: +SKIP
    ()
    """

    def fit(
        self,
        x: Any,
        y: Any,
        z: Any,
        data: Any = None,
        weights: Any = None,
        *,
        counts: Any = None,
        clusters: Any = None,
        assume: Any = None,
        bins: Bins = None,
        rng: Seed = None,
        progress: bool = True,
    ) -> "HierarchicalBelief":
        """Return the posterior given past cases, which are given as in `DirichletNetwork.fit`.

        `rng` seeds the sampler. A fit that fails its checks raises a `SubjfairWarning`.
        """
        cases = observe(
            count_cases,
            x,
            y,
            z,
            data=data,
            sample_weight=weights,
            counts=counts,
            clusters=clusters,
            assume=assume,
            bins=bins,
        )
        return self.posterior_given(cases, rng, progress)

    def fit_counts(
        self, counts: Any, *, rng: Seed = None, progress: bool = True
    ) -> "HierarchicalBelief":
        """Return the posterior given ``counts[cell, outcome, group]``, an array or a DataArray."""
        table, space = unlabel("counts", counts)
        return self.posterior_given(Counts(space, table), rng, progress)

    def posterior_given(self, cases: Counts, rng: Seed, progress: bool) -> "HierarchicalBelief":
        """Sample the posterior given counted cases."""
        if cases.space.size > MAX_POOLED_ENTRIES:
            raise InputError(
                f"{cases.space} are past the {MAX_POOLED_ENTRIES:,} entries that a hierarchical "
                "network can sample. Use fewer bins, or DirichletNetwork."
            )
        if min(cases.space.shape) < 2:
            raise InputError(f"Pooling needs two or more of each, and these are {cases.space}.")
        from subjfair.mcmc.hierarchical import collapsed_model

        model = collapsed_model(cases.table, cases.space.coords)
        chains = self._run(model, rng, progress, var_names=list(_HYPERPARAMETERS))
        return HierarchicalBelief(self, cases, chains).announced()


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalBelief(ChainedBelief):
    """The posterior of its `network`, a `HierarchicalNetwork`."""

    network: HierarchicalNetwork
    observed: Counts
    mcmc: Chains

    _title = "Posterior of the hierarchical network"
    _checked = ("tilt", "pooling")

    def __post_init__(self) -> None:
        cells, outcomes, groups = self.space.shape
        tilt = outcomes, groups, outcomes - 1
        check_shapes(self.mcmc, shared=(outcomes, cells), tilt=tilt, pooling=(groups,))

    def update(
        self,
        x: Any,
        y: Any,
        z: Any,
        data: Any = None,
        weights: Any = None,
        *,
        counts: Any = None,
        clusters: Any = None,
        assume: Any = None,
        rng: Seed = None,
        progress: bool = True,
    ) -> "HierarchicalBelief":
        """Sample again, on the old and the new cases together. New labels are added."""
        cases = observe(
            self.observed.plus,
            x,
            y,
            z,
            data=data,
            sample_weight=weights,
            counts=counts,
            clusters=clusters,
            assume=assume,
        )
        return self.network.posterior_given(cases, rng, progress)

    def to_pymc(self) -> Any:
        """Return the whole network as a ``pm.Model``, with no table integrated out."""
        from subjfair.mcmc.hierarchical import full_model

        return full_model(self.observed.table, self.space.coords)

    def mean_joint(self) -> FloatArray:
        """Return the posterior mean, averaging each draw's exact mean."""
        return self._mean_cells * normalised(self._shares, axis=(0, 1))

    def _joint_at(self, chains: Chains, at: Any, rng: np.random.Generator) -> FloatArray:
        """Draw the tables exactly, given the hyperparameters of the draws `at`."""
        cells = draw_dirichlet(self.concentration(chains, at), 1, rng)[0]
        shares = draw_dirichlet(self._shares.ravel(), len(at), rng)
        return np.moveaxis(cells, -1, 1) * shares.reshape(len(at), 1, *self._shares.shape)

    @property
    def _shares(self) -> FloatArray:
        """The concentration of P(y, z)."""
        return np.asarray(SHARE_PRIOR + self.observed.table.sum(axis=0))

    @cached_property
    def _mean_cells(self) -> FloatArray:
        every = np.arange(self.mcmc.size)
        means = (normalised(self.concentration(self.mcmc, at), -1) for at in self._batches(every))
        return np.moveaxis(np.sum([m.sum(axis=0) for m in means], axis=0), -1, 0) / len(every)

    def concentration(self, chains: Chains, at: Any) -> FloatArray:
        """Return that of P(x | y, z), as ``[draw, outcome, group, cell]``."""
        prior = pooled_prior(*(chains.pooled(name)[at] for name in _HYPERPARAMETERS))
        return np.asarray(prior + np.moveaxis(self.observed.table, 0, -1))
