"""A decision problem whose utility depends on an unknown hypothesis."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from subjfair.base.checks import check_count, check_share, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_COMBINATIONS, MAX_CONTEXTS, MAX_HYPOTHESES
from subjfair.base.types import FloatArray, Seed
from subjfair.online.labels import as_index, as_key, as_list, as_shares
from subjfair.online.models.arrays import ProblemArrays
from subjfair.online.models.draws import hypotheses_from
from subjfair.online.models.evidence import read_observations
from subjfair.online.models.information import log_prior_of, pairwise_divergence
from subjfair.online.models.outcomes import OutcomeModel, Response
from subjfair.online.precedents.distances import TableSpace
from subjfair.online.precedents.floor import check_lipschitz
from subjfair.presenting.result import Result


class UtilityModel(Result):
    r"""What a decision earns in each context, under each of a finite set of hypotheses.

    A decision x lies in [0, 1], and higher is better for the person. Its expected utility to the
    decision maker is :math:`\bar u(x, c, w) = \sum_o p(o \mid x, c, w)\, g(o, x, c)`.

    Parameters
    ----------
    probabilities : callable
        ``probabilities(x, context, hypothesis)`` gives one probability for each outcome.
    payoffs : callable
        ``payoffs(x, context)`` gives one utility for each outcome.
    hypotheses : list
        At most 5,000, of any type. Text, numbers and tuples name themselves in results, and
        others are named by position. A name serves wherever a hypothesis is asked for. Any that
        no outcome can tell apart draw a warning.
    contexts : list
        At most 300 distinct labels, and at most 100,000 hypotheses × contexts.
    distance : array or DataFrame, shape (contexts, contexts)
        A metric. A frame is matched to the contexts by label.
    lipschitz : float
        K: contexts at distance d may get decisions up to K d apart.
    context_weights, prior : array, Series or dict, optional
        How often each context comes, and how likely each hypothesis is. Equal by default, and
        scaled to sum to one. No evidence revives a hypothesis whose prior is zero.

    Examples
    --------
    >>> import subjfair as sf
    >>> risk = {"calm": {"young": 0.1, "old": 0.05}, "crisis": {"young": 0.4, "old": 0.1}}
    >>> problem = sf.UtilityModel(
    ...     probabilities=lambda x, age, market: [1 - risk[market][age], risk[market][age]],
    ...     payoffs=lambda x, age: [0.25 * x, -x],
    ...     hypotheses=["calm", "crisis"],
    ...     contexts=["young", "old"],
    ...     distance=[[0, 0.5], [0.5, 0]],
    ... )
    >>> round(problem.expected_utility(1.0, "young", "crisis"), 2)
    -0.25
    """

    def __init__(
        self,
        probabilities: Callable[[float, Any, Any], Any],
        payoffs: Callable[[float, Any], Any],
        hypotheses: Sequence[Any],
        contexts: Sequence[Any],
        distance: Any,
        lipschitz: float = 1.0,
        context_weights: Any = None,
        prior: Any = None,
    ) -> None:
        hypotheses = as_list("hypotheses", hypotheses, MAX_HYPOTHESES)
        contexts = as_list("contexts", contexts, MAX_CONTEXTS)
        if len(hypotheses) * len(contexts) > MAX_COMBINATIONS:
            raise InputError(
                f"{len(hypotheses):,} hypotheses × {len(contexts):,} contexts is past the limit "
                f"of {MAX_COMBINATIONS:,} combinations."
            )
        space = TableSpace(distance, contexts)
        lipschitz = check_lipschitz(lipschitz)
        weights = as_shares("context_weights", context_weights, space.labels)
        names = _name(hypotheses)
        prior = as_shares("prior", prior, names)
        model = OutcomeModel(probabilities, payoffs, contexts, weights, hypotheses, prior)
        self.arrays = ProblemArrays(model, names, space, lipschitz)
        for kind in np.flatnonzero(np.bincount(self.arrays.kinds) > 1)[:3]:
            twins = names[self.arrays.kinds == kind]
            warn(
                f"No outcome can tell the hypotheses {listing(twins)} apart, so a "
                "policy that waits for one of them to win will wait for ever. Merge them."
            )

    @classmethod
    def from_posterior(
        cls, fit: Any, *, draws: int = 500, var_names: Sequence[str] | None = None, **problem: Any
    ) -> Self:
        """Make a problem whose hypotheses are posterior draws, for `QuantileRatchet`.

        Parameters
        ----------
        fit : InferenceData, DataTree, Dataset, DataFrame or dict of arrays
            What `pymc.sample` returned, or draws along the first axis of each array. A fit
            whose diagnostics are bad draws a warning.
        draws : int
            The most to keep. They are evenly spaced, so one fit always gives one problem.
        var_names : list of str, optional
            The variables that `probabilities` reads. All by default.
        **problem
            The other arguments of `UtilityModel`, apart from `hypotheses` and `prior`.
            `probabilities` gets each draw as a dict from variable to value.

        Examples
        --------
        >>> import subjfair as sf
        >>> problem = sf.UtilityModel.from_posterior(
        ...     {"risk": [0.1, 0.2, 0.3]},
        ...     probabilities=lambda x, context, draw: [1 - draw["risk"], draw["risk"]],
        ...     payoffs=lambda x, context: [0.25 * x, -x],
        ...     contexts=["anyone"],
        ...     distance=[[0]],
        ... )
        >>> problem.hypotheses[0]
        {'risk': 0.1}
        """
        hypotheses, repeats = hypotheses_from(fit, check_count("draws", draws), var_names)
        return cls(hypotheses=hypotheses, prior=repeats, **problem)

    @property
    def hypotheses(self) -> list[Any]:
        """The hypotheses, as given."""
        return list(self.arrays.model.hypotheses)

    @property
    def contexts(self) -> list[Any]:
        """The contexts, as given."""
        return list(self.arrays.model.contexts)

    @property
    def distance(self) -> pd.DataFrame:
        """The metric, labelled by context."""
        labels = self.arrays.space.labels
        return pd.DataFrame(self.arrays.space.table, labels, labels, copy=True)

    @property
    def lipschitz(self) -> float:
        """K."""
        return self.arrays.lipschitz

    @property
    def context_weights(self) -> pd.Series:
        """The probability of each context."""
        labels = self.arrays.space.labels
        return pd.Series(self.arrays.model.weights, labels, name="weight", copy=True)

    @property
    def prior(self) -> pd.Series:
        """The prior probability of each hypothesis."""
        return pd.Series(self.arrays.model.prior, self.arrays.names, name="prior", copy=True)

    def probabilities(self, x: float, context: Any, hypothesis: Any) -> FloatArray:
        """Return the probability of each outcome."""
        return self._response(x, context, hypothesis).probabilities[0]

    def expected_utility(self, x: float, context: Any, hypothesis: Any) -> float:
        """Return ū(x, context, hypothesis)."""
        return float(self._response(x, context, hypothesis).utility[0])

    def divergence(self, x: float, context: Any = None) -> pd.DataFrame:
        """Return KL(row ‖ column | x, context) between hypotheses, in nats.

        Without a context, it is the mean over contexts.
        """
        x = check_share("x", x)
        weights = self.arrays.model.weights
        if context is not None:
            weights = np.eye(len(weights))[self.arrays.space.key(context)]
        table = pairwise_divergence(self.arrays.model.everywhere(x), weights)
        return pd.DataFrame(table, self.arrays.names, self.arrays.names)

    def least_divergence(self, x: float) -> float:
        """Return L(x), the least mean divergence between two different hypotheses."""
        table = self.divergence(x).to_numpy()
        return float(table[~np.eye(len(table), dtype=bool)].min(initial=np.inf))

    def least_probability(self, x: float) -> float:
        """Return D(x), the least probability of an outcome that can happen in its context."""
        table = self.arrays.model.everywhere(check_share("x", x))
        return float(table.min(axis=1)[table.any(axis=1)].min())

    def learning_exponent(self) -> float:
        """Estimate the M for which L(x) behaves as x^M near zero.

        It is the steepest slope of log divergence against log x, from x = 1e-5 to 1e-4, over
        pairs of hypotheses (of the first 64). It is infinite if small decisions reveal nothing.
        """
        low = self.arrays.separation(1e-5)
        high = self.arrays.separation(1e-4)
        slow = np.isfinite(low) & np.isfinite(high)
        if not (low[slow].all() and high[slow].all()):
            return np.inf
        return round(float(np.log10(high[slow] / low[slow]).max(initial=0)), 2)

    def posterior(self, contexts: Any, decisions: Any, outcomes: Any) -> pd.Series:
        """Return the exact posterior over hypotheses, given past cases.

        The arguments have one entry a case, and an outcome is its index.

        Examples
        --------
        >>> import subjfair as sf
        >>> sf.online.problems.coin().posterior([0, 0], [0.5, 0.5], [0, 0]).round(3).to_dict()
        {'A': 0.9, 'B': 0.1}
        """
        seen = read_observations(self.arrays, contexts, decisions, outcomes)
        weights = softmax(log_prior_of(self.arrays.model.prior) + seen.log_likelihood(), axis=-1)
        return pd.Series(weights, self.arrays.names, name="posterior")

    def to_pymc(self, contexts: Any = (), decisions: Any = (), outcomes: Any = ()) -> Any:
        """Return a PyMC model of past cases, in which `w` is the true hypothesis's position."""
        from subjfair.mcmc.hypotheses import hypothesis_model

        seen = read_observations(self.arrays, contexts, decisions, outcomes)
        return hypothesis_model(self.arrays.model.prior, *seen, names=self.arrays.text_names)

    def to_arviz(
        self,
        contexts: Any = (),
        decisions: Any = (),
        outcomes: Any = (),
        *,
        draws: int = 1000,
        rng: Seed = None,
    ) -> Any:
        """Return four chains of exact draws from `to_pymc`'s posterior, for ArviZ."""
        from subjfair.mcmc.hypotheses import exact_draws

        posterior = self.posterior(contexts, decisions, outcomes).to_numpy()
        return exact_draws(posterior, self.arrays.text_names, check_count("draws", draws), rng)

    def describe(self) -> str:
        """Say how large the problem is."""
        return (
            f"Hypotheses: {len(self.hypotheses):,}. Contexts: {len(self.contexts):,}. "
            f"Outcomes: {self.arrays.model.outcomes:,}. K = {self.arrays.lipschitz:g}."
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return the prior, by hypothesis."""
        return self.prior.to_frame()

    def _response(self, x: float, context: Any, hypothesis: Any) -> Response:
        return self.arrays.under(hypothesis).at(check_share("x", x), self.arrays.space.key(context))


def _name(hypotheses: list[Any]) -> pd.Index:
    keys = [as_key(hypothesis) for hypothesis in hypotheses]
    parts = [part for key in keys for part in (key if isinstance(key, tuple) else [key])]
    plain = all(isinstance(part, str | int | float | tuple) for part in parts)
    return as_index(keys if plain else range(len(keys)), "hypothesis")
