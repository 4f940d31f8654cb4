"""Dirichlet networks, whose posterior is exact."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from subjfair.base.checks import check_choice, check_numbers, listing, unlabelled_array
from subjfair.base.errors import InputError
from subjfair.base.limits import batch_sizes
from subjfair.base.types import FloatArray
from subjfair.beliefs.belief import Belief, JointDraws
from subjfair.beliefs.observing import observe
from subjfair.measures.networks import (
    STRUCTURES,
    network_draws,
    network_log_evidence,
    network_mean,
)
from subjfair.measures.tables import (
    accuracy_in_and_out_of_sample,
    apply_policy,
    is_whole,
    without_groups,
)
from subjfair.tables.bins import Bins
from subjfair.tables.counts import Counts, count_cases
from subjfair.tables.space import Space, unlabel

# The default prior's pseudo-counts for each outcome and group: see benchmarks/prior.py.
DEFAULT_CASES_PER_RATE = 1.0

# A table of this many cells is too sparse once memorising it adds this much to its accuracy.
_MANY_CELLS = 20
_FLATTERY = 0.05


@dataclass(frozen=True, eq=False)
class DirichletNetwork:
    """A discrete Bayesian network over features x, outcome y and group z.

    Each factor P(child | parents) has a Dirichlet prior, found by summing one table of
    pseudo-counts over the variables that it does not involve. All three structures therefore
    share their prior assumptions, and their evidence can be compared.

    Parameters
    ----------
    structure : {"full", "y->x->z", "x<-y->z"}
        "full" assumes no independence. "y->x->z" is the network of "Subjective Fairness"; it can
        both hide and invent unfairness. "x<-y->z" assumes that every rule is already balanced.
    prior : float or array, optional
        A total pseudo-count, spread evenly over the joint table, or the pseudo-counts themselves,
        as ``prior[cell, outcome, group]``: a labelled DataArray, if they differ between words.
        The default is one for each outcome and group, however many cells there are, so that a
        sparse table is not smoothed into looking fair.

    Examples
    --------
    >>> import subjfair as sf
    >>> belief = sf.DirichletNetwork(prior=8).fit(["a", "b"], [0, 1], ["f", "m"])
    >>> float(belief.mean().sel(cell="a", outcome=0, group="f"))  # (1 + 1) / (2 + 8)
    0.2
    """

    structure: str = "full"
    prior: Any = None

    def __post_init__(self) -> None:
        check_choice("structure", self.structure, STRUCTURES)
        if self.prior is None:
            return
        values = check_numbers("prior", self.prior, signed=True)
        if (values <= 0).any():
            raise InputError("prior must be positive and finite.")
        kept = self.prior.copy() if isinstance(self.prior, xr.DataArray) else values
        object.__setattr__(self, "prior", kept if values.ndim else float(values))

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
    ) -> "DirichletBelief":
        """Return the posterior given past cases.

        Parameters
        ----------
        x, y, z : array, Series, frame, or column names
            Features, outcomes and groups. Several columns are crossed, keeping the combinations
            that occur. A missing feature or group is a value of its own; a missing outcome is
            refused.
        data : pandas, Polars, PyArrow, DuckDB or Dask table, optional
            Where the named columns are. Its own engine does the counting.
        weights : array or column name, optional
            Survey weights: a row is one sampled person, who stands for that many. They set the
            table's shares, and its total is the effective number of cases.
        counts : array or column name, optional
            How many real people each row is.
        clusters : array or column name, optional
            Whose row each one is, if people have several. A person's rows count as one case.
            Without it, copies and a column that identifies people are looked for.
        assume : str or list of str, optional
            The codes of assumptions to keep in spite of a sign against them.
        bins : int or dict, optional
            Cut each numeric feature into at most this many bins of about equal weight, or give
            a number of bins or a list of edges for each column to cut. Rules keep the bins.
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
        belief = DirichletBelief(self, cases)
        _refuse_unlabelled(self.prior, belief.space)
        return belief

    def fit_counts(self, counts: Any) -> "DirichletBelief":
        """Return the posterior given ``counts[cell, outcome, group]``, an array or a DataArray."""
        table, space = unlabel("counts", counts)
        return DirichletBelief(self, Counts(space, table))

    def pseudo_counts(self, space: Space) -> FloatArray:
        """Return the prior as a table."""
        if self.prior is None:
            return np.broadcast_to(DEFAULT_CASES_PER_RATE / len(space.cells), space.shape)
        if np.ndim(self.prior) == 0:
            return np.broadcast_to(self.prior / space.size, space.shape)
        table, labelled = unlabel("prior", self.prior)
        if table.shape != space.shape:
            raise InputError(f"prior has shape {table.shape}, but the cases have {space}.")
        if not isinstance(self.prior, xr.DataArray) or not self.prior.indexes:
            return table
        order = (mine.match(theirs) for mine, theirs in zip(labelled.axes, space.axes, strict=True))
        return table[np.ix_(*order)]


def _refuse_unlabelled(prior: Any, space: Space) -> None:
    """Refuse pseudo-counts that differ between words which nobody has put in order."""
    if np.ndim(prior) == 0 or (isinstance(prior, xr.DataArray) and prior.indexes):
        return
    table, _ = unlabel("prior", prior)
    for at, axis in enumerate(space.axes):
        if axis.is_alphabetical and np.ptp(table, axis=at).any():
            coords = ", ".join(f"({dim!r}, [{listing(own)}])" for dim, own in space.coords.items())
            instead = f"xr.DataArray(prior, coords=[{coords}]), with the labels in your order"
            raise unlabelled_array("prior", axis.labels, instead)


@dataclass(frozen=True, eq=False, repr=False)
class DirichletBelief(Belief):
    """The exact posterior of its `network`, a `DirichletNetwork`.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(2000, rng=0)
    >>> belief = sf.DirichletNetwork().fit("income", "repaid", "group", data=cases)
    >>> belief.compare_structures().columns.tolist()
    ['log_evidence', 'probability']
    """

    network: DirichletNetwork
    observed: Counts

    def __post_init__(self) -> None:
        # A prior of the wrong shape fails here, not later.
        self.network.pseudo_counts(self.space)
        object.__setattr__(self, "caveats", _sparseness(self.observed.people))

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the cases, in closed form."""
        return self._log_evidence(self.network.structure)

    def compare_structures(self) -> pd.DataFrame:
        """Return each structure's log evidence and, under a uniform prior, its probability."""
        evidence = pd.Series({name: self._log_evidence(name) for name in STRUCTURES})
        table = pd.DataFrame({"log_evidence": evidence, "probability": softmax(evidence)})
        return table.sort_values("log_evidence", ascending=False).rename_axis("structure")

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
    ) -> "DirichletBelief":
        """Return the belief that fitting the old and the new cases together would give.

        New labels are added. Bins stay where they are. People whom the belief has already seen
        are refused, if they are recognised.
        """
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
        return DirichletBelief(self.network, cases)

    def to_pymc(self) -> Any:
        """Return the network as a ``pm.Model``, with one Dirichlet for each factor."""
        from subjfair.mcmc.networks import network_model

        network = STRUCTURES[self.network.structure]
        return network_model(network, self.prior_counts, self.observed.table, self.space.coords)

    def describe(self) -> str:
        cases = "cases" if self.observed.sample is None else "effective cases"
        return (
            f"Exact posterior of the {self.network.structure} network over {self.space}, from "
            f"{self.observed.table.sum():,.6g} {cases} and a prior worth "
            f"{self.prior_counts.sum():,.4g}. Cases by group and outcome:"
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return the number of cases in each group with each outcome."""
        return self._by_group(self.observed.table)

    @property
    def prior_counts(self) -> FloatArray:
        return self.network.pseudo_counts(self.space)

    @cached_property
    def concentration(self) -> FloatArray:
        """The pseudo-counts plus the counts."""
        return self.prior_counts + self.observed.table

    def mean_joint(self) -> FloatArray:
        return self._mean

    @cached_property
    def _mean(self) -> FloatArray:
        if self.network.structure == "full":
            mean = self.concentration / self.concentration.sum()
        else:
            mean = network_mean(STRUCTURES[self.network.structure], self.concentration)
        mean.flags.writeable = False
        return mean

    def _sample(self, n: int, rng: np.random.Generator) -> FloatArray:
        return network_draws(STRUCTURES[self.network.structure], self.concentration, n, rng)

    def joint_concentration(self) -> FloatArray | None:
        """Return α for the full network, whose factors multiply to one Dirichlet."""
        return self.concentration if self.network.structure == "full" else None

    def outcome_concentration(self) -> FloatArray:
        """Return ``α[cell, outcome]``: every structure leaves P(x, y) unrestricted."""
        return np.asarray(self.concentration.sum(axis=2))

    def decided_draws(self, policy: FloatArray, n: int, rng: np.random.Generator) -> JointDraws:
        """Merge the cells that the policy treats alike: a Dirichlet's sums are Dirichlet."""
        if self.network.structure != "full":
            return super().decided_draws(policy, n, rng)
        distinct, kind = np.unique(policy, axis=0, return_inverse=True)
        merged = np.zeros((len(distinct), *self.space.shape[1:]))
        np.add.at(merged, kind.ravel(), self.concentration)
        batches = [
            apply_policy(distinct, network_draws(STRUCTURES["full"], merged, size, rng))
            for size in batch_sizes(n, merged.size)
        ]
        return JointDraws(np.concatenate(batches), np.full(n, 1 / n))

    def _log_evidence(self, structure: str) -> float:
        return network_log_evidence(STRUCTURES[structure], self.prior_counts, self.observed.table)


def _sparseness(counts: FloatArray) -> tuple[str, ...]:
    """Return a caveat if the table invites a rule to memorise its cases."""
    table = np.asfortranarray(without_groups(counts))
    if len(table) < _MANY_CELLS or not table.any() or not is_whole(table):
        return ()
    seen, unseen = accuracy_in_and_out_of_sample(table)
    # Leaving one out overstates the loss in an even cell, where chance adds up to about ½√n cases.
    unseen = max(unseen, seen - np.sqrt(table.sum(axis=1)).sum() / (2 * table.sum()))
    if seen - unseen < _FLATTERY:
        return ()
    return (
        "The cells hold so few cases that a rule will look better than it is: the most accurate "
        f"one is right for {seen:.0%} of these cases, but for about {unseen:.0%} of new ones. "
        "Use fewer features or wider bins.",
    )
