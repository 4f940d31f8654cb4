"""Bayesian logistic models, for features that are too fine to count in cells."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import softmax

from subjfair.base.errors import InputError
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray, Label, Seed
from subjfair.beliefs.belief import ARVIZ_DIMS, ScoredRule
from subjfair.beliefs.chained import ChainedBelief, SamplerSettings, check_shapes, read_fit
from subjfair.mcmc.chains import Chains, Coords, Draws
from subjfair.measures.tables import draw_dirichlet, is_whole, normalised
from subjfair.tables.cases import label_columns, read_cases
from subjfair.tables.counts import Counts
from subjfair.tables.features import Features, rows_of

_SLOPES = ("outcome_slopes", "group_slopes")


@dataclass(frozen=True, eq=False, kw_only=True)
class LogisticNetwork(SamplerSettings):
    """The network P(x) P(y | x) P(z | x, y), with logistic regressions for the last two.

    P(y | x) = softmax(φ(x) B), and P(z | x, y) = softmax(φ(x) G_y) with slopes for each outcome.
    The terms φ are an intercept, each number standardised, and an indicator for each label. P(x)
    has no model: it is the Bayesian bootstrap of the fitted rows, which are the belief's cells.
    Use `parametric_rule` for a rule that applies to new rows.

    Parameters
    ----------
    prior_scale : float
        The standard deviation of each slope's normal prior, in log odds against the commonest
        outcome or group.
    draws, tune, chains, target_accept
        As in ``pm.sample``.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(500, rng=0)
    >>> network = sf.LogisticNetwork(chains=2)
    >>> belief = network.fit("income", "repaid", "group", data=cases, rng=0)  # doctest: +SKIP
    >>> belief.terms  # doctest: +SKIP
    ['(intercept)', 'income=high', 'income=low', 'income=middle']
    """

    prior_scale: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.prior_scale, Real) or not 0 < self.prior_scale < np.inf:
            raise InputError(f"prior_scale must be positive and finite, not {self.prior_scale!r}.")
        object.__setattr__(self, "prior_scale", float(self.prior_scale))

    def fit(
        self,
        x: Any,
        y: Any,
        z: Any,
        data: Any = None,
        weights: Any = None,
        *,
        rng: Seed = None,
        progress: bool = True,
    ) -> "LogisticBelief":
        """Return the posterior given past cases, which are given as in `DirichletNetwork.fit`.

        Text, boolean and categorical columns of `x` are labels, and the others are numbers. A
        missing value gets a term of its own. `rng` seeds the sampler, and a fit that fails its
        checks raises a `SubjfairWarning`.
        """
        return self.posterior_given(*count_rows(x, y, z, data, weights), rng, progress)

    def posterior_given(
        self, cases: Counts, categories: Collection[Label], rng: Seed, progress: bool
    ) -> "LogisticBelief":
        """Sample the posterior given counted rows."""
        if len(cases.space.outcomes) < 2:
            raise InputError("A logistic network needs cases of two or more outcomes.")
        features = Features.of(cases.space.cells, cases.table.sum(axis=(1, 2)), categories)
        chains = self._run(
            self.slopes_model(cases, features), rng, progress, var_names=list(_SLOPES)
        )
        return LogisticBelief(self, features, cases, chains).announced()

    def slopes_model(self, cases: Counts, features: Features) -> Any:
        """Return the PyMC model of the slopes."""
        from subjfair.mcmc.logistic import logistic_model

        design = features.design(rows_of(cases.space.cells))
        coords: Coords = {**cases.space.coords, "term": features.terms}
        return logistic_model(design, cases.table, self.prior_scale, coords)


def count_rows(x: Any, y: Any, z: Any, data: Any, weights: Any) -> tuple[Counts, list[Label]]:
    """Count cases with a cell for each distinct row, and name the columns that hold labels."""
    cases = read_cases({"x": x, "y": y, "z": z}, data=data, weights=weights, amounts=True)
    labels = label_columns(cases.coded["cells"].axis, cases.rows.frames["x"])
    return Counts.of(cases), [column.name for column in labels]


@dataclass(frozen=True, eq=False, repr=False)
class LogisticBelief(ChainedBelief):
    """The posterior of its `network`, a `LogisticNetwork`.

    Its cells are the distinct rows that it has seen, so a saved one holds those rows.
    """

    network: LogisticNetwork
    features: Features
    observed: Counts
    mcmc: Chains

    _title = "Posterior of the logistic network"
    _checked = _SLOPES

    def __post_init__(self) -> None:
        shape = len(self.terms), *self.space.shape[1:]
        check_shapes(self.mcmc, outcome_slopes=shape[:2], group_slopes=shape)

    @property
    def terms(self) -> list[str]:
        """The names of the regressions' terms."""
        return self.features.terms

    def update(
        self,
        x: Any,
        y: Any,
        z: Any,
        data: Any = None,
        weights: Any = None,
        *,
        rng: Seed = None,
        progress: bool = True,
    ) -> "LogisticBelief":
        """Sample again, on the old and the new cases together. New labels are added."""
        cases = self.observed.plus(x, y, z, data, weights)
        return self.network.posterior_given(cases, self.features.categories, rng, progress)

    def to_pymc(self) -> Any:
        """Return the regressions as a ``pm.Model``, with P(x) and the ``joint`` table added."""
        from subjfair.mcmc.logistic import with_joint

        return with_joint(
            self.network.slopes_model(self.observed, self.features), self.design, self.cell_sizes
        )

    def _details(self) -> Document:
        return {
            "kind": "logistic",
            "network": asdict(self.network),
            "features": self.features.to_document(),
            "chains": self.mcmc.to_document(),
        }

    @classmethod
    def from_document(cls, document: Document) -> "LogisticBelief":
        features = Features.from_document(document["features"])
        return cls(LogisticNetwork(**document["network"]), features, *read_fit(document))

    @cached_property
    def design(self) -> FloatArray:
        """φ(x), as ``design[cell, term]``."""
        return self.features.design(rows_of(self.space.cells))

    @cached_property
    def cell_sizes(self) -> FloatArray:
        """The number of cases in each cell."""
        return np.asarray(self.observed.table.sum(axis=(1, 2)))

    def conditionals(self, chains: Chains, at: Any) -> FloatArray:
        """Return P(y, z | x) at the pooled draws `at`, as ``[draw, cell, outcome, group]``."""
        # With the cells last, the softmax runs along long rows, which is several times quicker.
        outcome, group = (
            softmax(np.moveaxis(chains.pooled(name)[at], 1, -1) @ self.design.T, axis=-2)
            for name in _SLOPES
        )
        return np.moveaxis(outcome[:, :, None] * group, -1, 1)

    def mean_joint(self) -> FloatArray:
        return self._mean_conditionals * normalised(self.cell_sizes, axis=0)[:, None, None]

    def _worlds_at(self, chains: Chains, at: Any, rng: np.random.Generator) -> FloatArray:
        """Pair the regressions of the draws `at` with fresh draws of P(x)."""
        shares = draw_dirichlet(self.cell_sizes, len(at), rng)
        return shares[..., None, None] * self.conditionals(chains, at)

    def _exported(
        self, chains: Chains, rule: ScoredRule | None, rng: np.random.Generator
    ) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
        """Leave out the table over every row, and count cases by outcome and group alone."""
        totals = self.observed.table.sum(axis=0)

        def measure(joint: FloatArray) -> Draws:
            shares = joint.sum(axis=1).reshape(len(joint), -1)
            counts = rng.multinomial(round(totals.sum()), shares).reshape(-1, *totals.shape)
            return {**self._derived(joint, rule), "counts": counts}

        posterior = self._along(chains, measure, rng)
        groups: dict[str, dict[str, Any]] = {
            "posterior_predictive": {"counts": posterior.pop("counts")},
            "observed_data": {"counts": totals.astype(int) if is_whole(totals) else totals},
            "posterior": posterior,
        }
        return groups, {**ARVIZ_DIMS, "counts": ("outcome", "group")}

    @cached_property
    def _mean_conditionals(self) -> FloatArray:
        every = np.arange(self.mcmc.size)
        total = np.zeros(self.space.shape)
        for at in self._batches(every):
            total += self.conditionals(self.mcmc, at).sum(axis=0)
        return total / len(every)
