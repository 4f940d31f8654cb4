"""Two policies to compare with: one bound by a stricter promise, and one by none."""

import numpy as np

from subjfair.base.types import FloatArray, IntArray
from subjfair.online.ledger.events import Event
from subjfair.online.models.information import log_odds_of
from subjfair.online.models.optimal import best_rule, best_rules, exploration_level
from subjfair.online.models.problem import UtilityModel
from subjfair.online.policies.policy import Policy
from subjfair.online.policies.strategy import State, Strategy
from subjfair.online.precedents.floor import Allowance, Precedents


class FollowTheLeader(Strategy):
    """Play the likeliest hypothesis's rule, with a floor until its odds pass T."""

    only_rises = False

    def __init__(
        self, prior: FloatArray, doubting: FloatArray, certain: FloatArray, horizon: int
    ) -> None:
        super().__init__(prior, doubting[0])
        self.doubting = doubting
        self.certain = certain
        self.threshold = np.log(horizon) + 1e-9
        # A tie goes to the higher rule, which is likely to reveal more.
        self._favour = 1e-9 * certain.mean(axis=1)

    def rule(self, state: State, made: IntArray) -> FloatArray:
        """Look the leader's rule up."""
        log_weights = self.log_prior + state.log_likelihood
        leader = (log_weights + self._favour).argmax(axis=1)
        sure = log_odds_of(log_weights, leader) > self.threshold
        return np.where(sure[:, None], self.certain[leader], self.doubting[leader])

    def margin(self, state: State, made: IntArray) -> FloatArray:
        """Return the distance to a change of leader, or to the threshold from either side."""
        log_weights = self.log_prior + state.log_likelihood
        # The odds against all the rest are no higher than against the runner-up.
        odds = log_odds_of(log_weights, log_weights.argmax(axis=1))
        return np.minimum(odds, np.abs(odds - self.threshold))


class FairAcrossTime(Policy):
    """The baseline that is fair across time: ``|x − x'| ≤ K d`` between any two decisions.

    A context's first decision then binds for ever, so learning cannot help. It plays the
    K-Lipschitz rule that is best under the prior, and its regret grows in proportion to T.

    Parameters
    ----------
    problem, horizon, ledger, on_misfit
        See `Policy`.

    Examples
    --------
    >>> import subjfair as sf
    >>> sf.online.FairAcrossTime(sf.online.problems.two_applicants(), 100).rule.to_dict()
    {'A': 0.5, 'B': 1.0}
    """

    def _make_strategy(self, problem: UtilityModel) -> Strategy:
        model = problem.arrays.model
        return Strategy(model.prior, best_rule(problem, model).rule)

    def _reset(self) -> None:
        super()._reset()
        arrays = self._problem.arrays
        self._ceilings = Precedents(arrays.space, Allowance(arrays.lipschitz), sign=-1)

    def _absorb(self, event: Event, position: int) -> None:
        super()._absorb(event, position)
        if event.kind == "decision":
            self._ceilings.add(event.context, event.value)

    def _proposal(self, key: int) -> float:
        return min(super()._proposal(key), self._ceilings.limit(key).value)


class UnconstrainedLearner(Policy):
    """A learner that ignores precedent, to show what fairness in hindsight costs.

    **It is not fair in hindsight.** It plays the best K-Lipschitz rule of whichever hypothesis
    is likeliest, lowering decisions as freely as it raises them. Until that hypothesis's odds
    pass T, it keeps CAFE's default ε as a floor, so as to go on learning.

    Parameters
    ----------
    problem, horizon, ledger, on_misfit
        See `Policy`.

    Examples
    --------
    >>> import subjfair as sf
    >>> policy = sf.online.UnconstrainedLearner(sf.online.problems.coin(), horizon=100)
    >>> first = policy.decide(0)
    >>> policy.observe(first.id, 1)
    >>> first.value, policy.decide(0).value
    (1.0, 0.01)
    """

    def _make_strategy(self, problem: UtilityModel) -> Strategy:
        doubting = best_rules(problem, exploration_level(problem, self._horizon, None))
        prior = problem.arrays.model.prior
        certain = best_rules(problem)
        return FollowTheLeader(prior, doubting, certain, self._horizon)

    def _value(self, key: int) -> float:
        return self._proposal(key)
