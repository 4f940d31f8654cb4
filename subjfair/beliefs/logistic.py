"""Bayesian logistic models, for features that are too fine to count in cells."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import softmax

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, Label, Seed
from subjfair.beliefs.chained import SamplerSettings, check_shapes
from subjfair.beliefs.observing import noting_past_decisions, observe
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.regressions.predictors import Slopes
from subjfair.beliefs.regressions.regression import Regression
from subjfair.mcmc.chains import Chains, Coords
from subjfair.tables.counts import Counts
from subjfair.tables.engines import rereadable
from subjfair.tables.features import Features, rows_of
from subjfair.tables.reading import label_columns, read_cases

_SLOPES = ("outcome_slopes", "group_slopes")


@dataclass(frozen=True, eq=False, kw_only=True)
class LogisticNetwork(SamplerSettings):
    """The network P(x) P(y | x) P(z | x, y), with logistic regressions for the last two.

    P(y | x) = softmax(φ(x) B), and P(z | x, y) = softmax(φ(x) G_y) with slopes for each outcome.
    The terms φ are an intercept, each number standardised, and an indicator for each label. P(x)
    has no model: it is the Bayesian bootstrap of the fitted rows, which are the belief's cells.
    Its rules apply to new rows, as those of `from_regression` do.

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
        counts: Any = None,
        clusters: Any = None,
        assume: Any = None,
        rng: Seed = None,
        progress: bool = True,
    ) -> "LogisticBelief":
        """Return the posterior given past cases, which are given as in `DirichletNetwork.fit`.

        Text, boolean and categorical columns of `x` are labels, and the others are numbers. A
        missing value gets a term of its own. `rng` seeds the sampler, and a fit that fails its
        checks raises a `SubjfairWarning`.
        """
        cases, categories = count_rows(
            x,
            y,
            z,
            data=data,
            sample_weight=weights,
            counts=counts,
            clusters=clusters,
            assume=assume,
        )
        return self.posterior_given(cases, categories, rng, progress)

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


def count_rows(x: Any, y: Any, z: Any, **options: Any) -> tuple[Counts, list[Label]]:
    """Count cases with a cell for each distinct row, and name the columns that hold labels."""
    data = rereadable(options.pop("data", None))
    cases = read_cases({"x": x, "y": y, "z": z}, data=data, amounts=True, **options)
    labels = label_columns(cases.coded["cells"].axis, cases.rows.frames["x"])
    observed = noting_past_decisions(Counts.of(cases, data), data, y, options.get("counts"))
    return observed, [column.name for column in labels]


@dataclass(frozen=True, eq=False, repr=False)
class LogisticBelief(RegressionBelief):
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
        counts: Any = None,
        clusters: Any = None,
        assume: Any = None,
        rng: Seed = None,
        progress: bool = True,
    ) -> "LogisticBelief":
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
        return self.network.posterior_given(cases, self.features.categories, rng, progress)

    def to_pymc(self) -> Any:
        """Return the regressions as a ``pm.Model``, with P(x) and the ``joint`` table added."""
        from subjfair.mcmc.logistic import with_joint

        return with_joint(
            self.network.slopes_model(self.observed, self.features), self.design, self.cell_sizes
        )

    @cached_property
    def design(self) -> FloatArray:
        """φ(x), as ``design[cell, term]``."""
        return self.features.design(rows_of(self.space.cells))

    @cached_property
    def regression(self) -> Regression:
        slopes = Slopes(self.features, self.mcmc.pooled("outcome_slopes"))
        return Regression.logistic(slopes, self.space.outcomes.labels)

    @property
    def categories(self) -> Collection[Label]:
        return self.features.categories

    def outcome_probabilities(self, chains: Chains, at: Any) -> FloatArray:
        return np.moveaxis(self._softmax(chains.pooled("outcome_slopes")[at]), -1, 1)

    def conditionals(self, chains: Chains, at: Any) -> FloatArray:
        outcome, group = (self._softmax(chains.pooled(name)[at]) for name in _SLOPES)
        return np.moveaxis(outcome[:, :, None] * group, -1, 1)

    def _softmax(self, slopes: FloatArray) -> FloatArray:
        # With the cells last, the softmax runs along long rows, which is several times quicker.
        return np.asarray(softmax(np.moveaxis(slopes, 1, -1) @ self.design.T, axis=-2))
