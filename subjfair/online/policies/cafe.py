"""Cautious Fair Exploration: the same small decision for all, and then the winner's best rule."""

from typing import Any

import numpy as np

from subjfair.base.errors import warn
from subjfair.base.types import FilePath, FloatArray, IntArray
from subjfair.online.labels import as_shares
from subjfair.online.ledger.identity import Description
from subjfair.online.models.information import log_odds_of
from subjfair.online.models.optimal import best_rules, check_problem, exploration_level
from subjfair.online.models.problem import UtilityModel
from subjfair.online.policies.policy import ExploringPolicy, check_few_hypotheses
from subjfair.online.policies.strategy import State, Strategy

# Expected evidence, over a whole horizon, that moves the odds by only a few per cent.
_NEGLIGIBLE_NATS = 1e-3


class ExploreThenExploit(Strategy):
    """Play ε until `weigh` chooses a hypothesis, and its rule from then on."""

    def __init__(self, prior: FloatArray, rules: FloatArray, epsilon: float, horizon: int) -> None:
        super().__init__(prior, np.full(rules.shape[1], epsilon), rules)
        self.rules = np.vstack([rules, self.first_rule])  # so that "chosen = −1" plays ε
        # Odds of exactly T do not pass, however their logarithms round.
        self.threshold = np.log(horizon) + 1e-9

    def rule(self, state: State, made: IntArray) -> FloatArray:
        """Look the rule up."""
        return self.rules[state.chosen]


class LikelihoodExit(ExploreThenExploit):
    """Choose a hypothesis that has, at some time, been T times likelier than each other one."""

    remembers_pairs = True

    def weigh(self, state: State) -> None:
        """Mark the pairs past the threshold. If several hypotheses qualify, take the likeliest."""
        if state.chosen.min() >= 0:
            return
        state.beaten |= _ratios(state) > self.threshold
        qualified = np.asarray(state.beaten.all(axis=2))
        leaving = qualified.any(axis=1) & (state.chosen < 0)
        likeliest = np.where(qualified, state.log_likelihood, -np.inf).argmax(axis=1)
        state.chosen[leaving] = likeliest[leaving]

    def margin(self, state: State, made: IntArray) -> FloatArray:
        """Return the distance to the next pair's crossing."""
        highest = np.where(state.beaten, -np.inf, _ratios(state)).max(axis=(1, 2))
        return np.where(state.chosen < 0, self.threshold - highest, np.inf)


class PosteriorExit(ExploreThenExploit):
    """Choose a hypothesis when its posterior odds against all the rest pass T."""

    def weigh(self, state: State) -> None:
        """Choose the leader if it is past the threshold."""
        if state.chosen.min() >= 0:
            return
        leaving = self.margin(state) < 0
        state.chosen[leaving] = (self.log_prior + state.log_likelihood[leaving]).argmax(axis=1)

    def margin(self, state: State, made: IntArray | None = None) -> FloatArray:
        """Return the leader's distance to the threshold."""
        log_weights = self.log_prior + state.log_likelihood
        odds = log_odds_of(log_weights, log_weights.argmax(axis=1))
        return np.where(state.chosen < 0, self.threshold - odds, np.inf)


def _ratios(state: State) -> FloatArray:
    return state.log_likelihood[:, :, None] - state.log_likelihood[:, None, :]


class Cafe(ExploringPolicy):
    r"""Cautious Fair Exploration, Algorithm 1 of Gupta and Kamble.

    Everyone gets ε until, for some hypothesis w and every other w',
    :math:`\max_s \log \lambda_s(w) / \lambda_s(w') > \log T`, where λ is the likelihood. From then
    on it plays w's best K-Lipschitz rule with floor ε. It is fair in hindsight, and settles on a
    wrong hypothesis with probability at most ``(|W| − 1) / T``. It takes no account of the prior.

    Parameters
    ----------
    problem : UtilityModel
        With at most 64 hypotheses.
    horizon : int
        T.
    epsilon : float, optional
        By default :math:`T^{-1/(M+1)}` with M from `UtilityModel.learning_exponent`, or the
        lowest decision in any hypothesis's best rule if that is higher, since it costs nothing.
    ledger, on_misfit
        See `Policy`.

    Examples
    --------
    >>> import subjfair as sf
    >>> policy = sf.Cafe(sf.online.problems.coin(), horizon=100)
    >>> while policy.exploring:
    ...     policy.observe(policy.decide(0).id, 0)
    >>> policy.chosen, policy.decide(0)
    ('A', Decision(id=6, context=0, value=1.0))
    """

    @property
    def epsilon(self) -> float:
        """The decision that everyone gets during exploration, and the floor after it."""
        return float(self.strategy.first_rule[0])

    @property
    def exploring(self) -> bool:
        """Whether no hypothesis has been chosen yet."""
        self._catch_up()
        return bool(self._state.chosen[0] < 0)

    @property
    def chosen(self) -> Any:
        """The hypothesis settled on, or None during exploration."""
        return None if self.exploring else self._problem.hypotheses[self._state.chosen[0]]

    def _make_strategy(self, problem: UtilityModel) -> Strategy:
        check_few_hypotheses(problem, "Cafe")
        rules, epsilon = self._exploration(problem)
        return LikelihoodExit(problem.arrays.model.prior, rules, epsilon, self._horizon)

    def _exploration(self, problem: UtilityModel) -> tuple[FloatArray, float]:
        """Return the rules to exploit and the ε to explore with."""
        epsilon = exploration_level(problem, self._horizon, self._given_epsilon)
        silent = problem.arrays.separation(epsilon) * self._horizon < _NEGLIGIBLE_NATS
        if silent.any():
            v, w = problem.arrays.names[np.argwhere(silent)[0]].tolist()
            warn(
                f"A decision of epsilon = {epsilon:g} cannot tell {v!r} from {w!r} within "
                f"{self._horizon:,} outcomes, so exploration may never end. Pass an epsilon at "
                "which problem.least_divergence(epsilon) is larger."
            )
        return best_rules(problem, epsilon), epsilon


class BayesianCafe(Cafe):
    r"""CAFE with a prior, which leaves exploration on posterior odds.

    Everyone gets ε until :math:`\log p(w) / (1 - p(w)) > \log T` for some hypothesis w, where p
    is the posterior. If w is true, it settles on another with probability at most
    (1 − prior(w)) / (prior(w) T). With two equally likely hypotheses it is `Cafe`.

    Parameters
    ----------
    problem, horizon, epsilon, ledger, on_misfit
        As for `Cafe`, but with any number of hypotheses.
    prior : array, Series or dict, optional
        Takes the place of the problem's prior. It may be an earlier policy's `posterior`.

    Examples
    --------
    >>> import subjfair as sf
    >>> policy = sf.BayesianCafe(sf.online.problems.coin(), 100, prior={"A": 0.98, "B": 0.02})
    >>> policy.observe(policy.decide(0).id, 0)
    >>> policy.chosen
    'A'
    """

    def __init__(
        self,
        problem: UtilityModel,
        horizon: int,
        epsilon: float | None = None,
        ledger: FilePath | None = None,
        *,
        prior: Any = None,
        on_misfit: str = "warn",
    ) -> None:
        names = check_problem(problem).arrays.names
        own = problem.arrays.model.prior
        self._prior = own if prior is None else as_shares("prior", prior, names)
        super().__init__(problem, horizon, epsilon, ledger, on_misfit=on_misfit)

    def _make_strategy(self, problem: UtilityModel) -> Strategy:
        return PosteriorExit(self._prior, *self._exploration(problem), self._horizon)

    def _settings(self) -> Description:
        return super()._settings() | {"prior": self._prior.tolist()}
