"""The quantile ratchet, for many hypotheses such as posterior draws."""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from subjfair.base.checks import check_count
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FloatArray, IntArray
from subjfair.measures.intervals import effective_size
from subjfair.online.ledger.events import Event
from subjfair.online.ledger.identity import Description, differences
from subjfair.online.models.information import safe_log
from subjfair.online.models.optimal import best_rules, check_problem, exploration_level
from subjfair.online.models.problem import UtilityModel
from subjfair.online.policies.policy import ExploringPolicy
from subjfair.online.policies.strategy import State, Strategy, steps_ahead

# A short list of hypotheses is meant to narrow to one. A long one stands for a continuum.
_MANY_HYPOTHESES = 50
_COLLAPSED_SHARE = 0.1


class LowQuantile(Strategy):
    """Rise to a low posterior quantile of the best decision in each context."""

    def __init__(self, prior: FloatArray, rules: FloatArray, horizon: int) -> None:
        super().__init__(prior, rules.min(axis=0), rules)
        self.horizon = horizon
        self.drift = 4 / horizon
        # Many hypotheses want the same few decisions, so their weights are pooled by decision.
        distinct = [np.unique(column, return_inverse=True) for column in rules.T]
        width = max(len(levels) for levels, _ in distinct)
        self._levels = np.array(  # [context, level], ascending
            [np.pad(levels, (0, width - len(levels)), "edge") for levels, _ in distinct]
        )
        rows = np.concatenate([c * width + which for c, (_, which) in enumerate(distinct)])
        hypotheses = np.tile(np.arange(len(rules)), len(distinct))
        self._pooling = sparse.csr_array(
            (np.ones(rules.size), (rows, hypotheses)), shape=(self._levels.size, len(rules))
        )

    def rule(self, state: State, made: IntArray) -> FloatArray:
        """Return max(last rule, quantile), with no interpolation between hypotheses."""
        # Equal weights often add up to the share exactly, and rounding must not settle that.
        share = self._share(made)[:, None, None] * (1 - 1e-9)
        below = self._masses(state).cumsum(axis=2) < share
        quantiles = self._levels[np.arange(len(self._levels)), below.sum(axis=2)]
        return np.maximum(state.rule, quantiles)

    def margin(self, state: State, made: IntArray) -> FloatArray:
        """Return how far the odds on the hypotheses that object to a rise must fall."""
        masses = self._masses(state)
        share = self._share(made)
        wants_more = self._levels > state.rule[..., None]  # [run, context, level]
        above, below = (masses.sum(axis=2, where=side) for side in (wants_more, ~wants_more))
        odds = np.where(wants_more.any(axis=2), safe_log(below) - safe_log(above), np.inf)
        return odds.min(axis=1) - np.log(share / (1 - share))

    def _masses(self, state: State) -> FloatArray:
        """Return the probability that each level is best, as ``[run, context, level]``."""
        weights = softmax(self.log_prior + state.log_likelihood, axis=-1)
        return (self._pooling @ weights.T).T.reshape(len(weights), *self._levels.shape)

    def _share(self, made: IntArray) -> FloatArray:
        return np.minimum(0.5, 10 / steps_ahead(self.horizon, made))


class QuantileRatchet(ExploringPolicy):
    r"""A ratchet that takes thousands of hypotheses, and so a continuous parameter.

    With n decisions ahead, the decision for context c rises to the min(½, 10 / n) posterior
    quantile of :math:`\phi_w(c)`, the best decision under w with floor ε, and never falls. It is
    fair in hindsight. It has no regret proof.

    Outcomes reweigh the hypotheses. If there are 50 or more and their effective number falls
    below a tenth, `observe` warns once: fit the model again, and call `refresh`.

    Parameters
    ----------
    problem : UtilityModel
        Often from `UtilityModel.from_posterior`.
    horizon, epsilon, ledger, on_misfit
        As for `Cafe`.

    Examples
    --------
    >>> import numpy as np
    >>> import subjfair as sf
    >>> def lender(risks):
    ...     return sf.UtilityModel.from_posterior(
    ...         {"risk": risks},
    ...         probabilities=lambda x, context, draw: [1 - draw["risk"], draw["risk"]],
    ...         payoffs=lambda x, context: [0.25 * x, -x],
    ...         contexts=["anyone"],
    ...         distance=[[0]],
    ...     )
    >>> policy = sf.online.QuantileRatchet(lender(np.linspace(0.05, 0.15, 20)), horizon=1000)
    >>> policy.decide("anyone").value
    1.0
    >>> policy.refresh(lender(np.linspace(0.3, 0.5, 20)))
    >>> policy.decide("anyone").value  # The precedent stands.
    1.0
    """

    @property
    def effective_hypotheses(self) -> float:
        """1 / Σ weight²: how many equally weighted hypotheses the present ones are worth."""
        self._catch_up()
        return effective_size(self._weights())

    def observe(self, id: int, outcome: int) -> None:
        """Report an outcome, as `Policy.observe` does, and warn if the weights have collapsed."""
        with self._lock:
            super().observe(id, outcome)
            count = len(self._problem.arrays.names)
            effective = effective_size(self._weights())
            collapsed = count >= _MANY_HYPOTHESES and effective < _COLLAPSED_SHARE * count
            if collapsed and "collapsed" not in self._announced:
                self._announced.add("collapsed")
                warn(
                    f"The weights have collapsed: the {count:,} hypotheses are worth "
                    f"{effective:.0f}, so decisions may rise too soon. Fit the model again with "
                    "the learned rows of history(), and pass the new problem to refresh()."
                )

    def refresh(self, problem: UtilityModel, *, fitted_through: int | None = None) -> None:
        """Carry on with new hypotheses. Every decision made so far stays a precedent.

        From now on a ledger opens only with the new problem, so save the fit first.

        Parameters
        ----------
        problem : UtilityModel
            With the same contexts, distance, K and outcomes.
        fitted_through : int, optional
            The id of the last decision whose outcome the new hypotheses already reflect. Later
            outcomes reweigh them. By default, the last one learned from so far.
        """

        def fixed(which: UtilityModel) -> Description:
            rest = {"lipschitz": which.lipschitz, "outcomes": which.arrays.model.outcomes}
            return which.arrays.space.description | rest

        if changed := differences(fixed(self._problem), fixed(check_problem(problem))):
            raise InputError(f"A refresh cannot change the problem's {', '.join(changed)}.")
        strategy = self._make_strategy(problem)

        def setup() -> Event:
            through = self._learned if fitted_through is None else fitted_through
            if check_count("fitted_through", through, least=0) > self._learned:
                raise InputError(
                    f"fitted_through is {through:,}, but outcomes are complete only through "
                    f"decision {self._learned:,}."
                )
            return Event("setup", int(through), setup=self._description(problem))

        with self._lock:
            self._record(setup)
            self._absorbed = None
            self._problem = problem
            self.strategy = strategy
            self._announced = set()
            self._own_setup = len(self._events) - 1
            self._absorb_new()

    def _make_strategy(self, problem: UtilityModel) -> Strategy:
        epsilon = exploration_level(problem, self._horizon, self._given_epsilon)
        return LowQuantile(problem.arrays.model.prior, best_rules(problem, epsilon), self._horizon)
