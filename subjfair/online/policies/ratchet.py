"""The ratchet: decisions that rise gradually, as the evidence for raising them grows."""

import numpy as np

from subjfair.base.types import FloatArray, IntArray
from subjfair.measures.divergences import kl_divergence
from subjfair.online.models.optimal import best_rules
from subjfair.online.models.outcomes import OutcomeModel
from subjfair.online.models.problem import UtilityModel
from subjfair.online.policies.policy import Policy, check_few_hypotheses
from subjfair.online.policies.strategy import State, Strategy, steps_ahead

# Thresholds and log odds are clipped to ±this, so that every pair's share one sorted array.
_SPAN = 1000.0


class PairwiseCaps(Strategy):
    """Move towards each hypothesis v's rule, as far as every rival w's cap on it allows."""

    def __init__(self, model: OutcomeModel, rules: FloatArray, horizon: int) -> None:
        lowest = 1 / horizon
        self.rules = np.maximum(rules, lowest)
        super().__init__(model.prior, self.rules.min(axis=0), self.rules)
        self.horizon = horizon
        self.drift = 2 / horizon
        # Evidence can grow as a power of the decision, so small levels are spaced by ratio.
        by_ratio = np.geomspace(lowest, 1, 6 * horizon.bit_length())
        self.levels = np.unique(np.r_[by_ratio, np.linspace(lowest, 1, 41)])

        waiting, overshooting = _costs(model, self.rules, self.levels, horizon)
        count = len(rules)
        # thresholds[v, w, k]: the log of p_v / (n p_w) from which w lets v rise to level k.
        self.thresholds = np.array(
            [
                [_thresholds(waiting[v, w], overshooting[v, w]) for w in range(count)]
                for v in range(count)
            ]
        )
        pairs = np.arange(count * count).reshape(count, count)
        self._offsets, self._starts = 4 * _SPAN * pairs, len(self.levels) * pairs
        self._sorted = (
            np.clip(self.thresholds, -2 * _SPAN + 1, 2 * _SPAN - 1) + self._offsets[..., None]
        ).ravel()

    def rule(self, state: State, made: IntArray) -> FloatArray:
        """Return max(last rule, max over v of min over w of ψ_vw(cap_vw))."""
        odds = self._odds(state, made).clip(-_SPAN, _SPAN)
        passed = self._sorted.searchsorted(odds + self._offsets, side="right") - self._starts
        caps = self.levels[passed - 1]
        allowed = np.maximum(self.rules, caps[..., None]).min(axis=2)
        return np.maximum(state.rule, np.minimum(self.rules, allowed).max(axis=1))

    def margin(self, state: State, made: IntArray) -> FloatArray:
        """Return the least, over v and contexts, of the largest objection to a rise there."""
        wants_more = state.rule[..., None] < self.rules.T  # [run, context, hypothesis]
        next_level = self.levels.searchsorted(state.rule, side="right")
        needed = np.moveaxis(self.thresholds, 2, 0)[next_level.clip(max=len(self.levels) - 1)]
        objections = needed - self._odds(state, made)[:, None]  # [run, context, v, w]
        largest = np.where(wants_more[:, :, None], -np.inf, objections).max(axis=3)
        return np.where(wants_more, largest, np.inf).min(axis=(1, 2))

    def _odds(self, state: State, made: IntArray) -> FloatArray:
        log_weights = self.log_prior + state.log_likelihood
        ahead = np.log(steps_ahead(self.horizon, made))
        return log_weights[:, :, None] - (log_weights + ahead[:, None])[:, None, :]


def _costs(
    model: OutcomeModel, rules: FloatArray, levels: FloatArray, horizon: int
) -> tuple[FloatArray, FloatArray]:
    """Return what ψ_vw(level) costs under v until the next unit of evidence, and under w a step.

    Both have shape [v, w, level].
    """
    count = len(rules)
    each = np.arange(count)
    short, over, evidence = np.zeros((3, count, count, len(levels)))
    for context in np.flatnonzero(model.weights):
        weight = model.weights[context]
        best = rules[:, context]
        decisions = np.unique(np.r_[levels, best])
        probabilities, payoffs = model.tabulate(decisions, int(context))
        utility = weight * np.einsum("xwo,xo->xw", probabilities, payoffs)
        regret = utility[decisions.searchsorted(best), each] - utility
        for v in each:
            psi = decisions.searchsorted(np.minimum(best[v], np.maximum(best[:, None], levels)))
            short[v] += regret[psi, v]
            over[v] += regret[psi, each[:, None]]
            rival = probabilities[psi, each[:, None]]
            evidence[v] += weight * kl_divergence(probabilities[psi, v], rival)
    # No wait outlasts the horizon, even at a level that reveals nothing.
    return np.maximum(short, 0) / np.maximum(-np.expm1(-evidence), 1 / horizon), over


def _thresholds(waiting: FloatArray, overshooting: FloatArray) -> FloatArray:
    """Return the least log ρ at which argmin(ρ waiting + overshooting) has reached each level."""
    saved = waiting[:, None] - waiting  # [i, j]: by moving from level i to level j
    paid = overshooting - overshooting[:, None]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        break_even = paid / saved
        best_from = np.where(saved > 0, break_even, 0).max(axis=0)
        best_until = np.where(saved < 0, break_even, np.inf).min(axis=0)
        lower_and_equal = np.triu(paid == 0, k=1)
        dominated = ((saved == 0) & ((paid > 0) | lower_and_equal)).any(axis=0)
        starts = np.where((best_from <= best_until) & ~dominated, np.log(best_from), np.inf)
    starts[0] = -np.inf
    return np.minimum.accumulate(starts[::-1])[::-1]


class Ratchet(Policy):
    r"""A policy that raises decisions gradually as evidence grows, and is fair in hindsight.

    For hypotheses v and w with best rules φ, let
    :math:`\psi(x) = \max(1/T, \min(\phi_v, \max(\phi_w, x)))`: v's rule, held down to level x
    where w objects. With posterior p and n decisions ahead, w's cap on v is the level that
    minimises

    .. math:: p_v \frac{r_v(\psi)}{1 - e^{-KL(v \| w;\, \psi)}} + n\, p_w\, r_w(\psi),

    the cost of waiting for evidence plus that of a rise that cannot be undone; r is regret per
    step. The rule rises to :math:`\max_v \min_w \psi_{vw}(\text{cap}_{vw})` and never falls.

    Its regret is usually well below CAFE's, but it has no proof, and it does worse than CAFE
    when low decisions turn out to be best.

    Parameters
    ----------
    problem : UtilityModel
        With at most 64 hypotheses.
    horizon, ledger, on_misfit
        See `Policy`.

    Examples
    --------
    >>> import subjfair as sf
    >>> policy = sf.Ratchet(sf.online.problems.slow_learning(1), horizon=1000)
    >>> first = policy.decide(0)
    >>> policy.observe(first.id, 0)
    >>> first.value < policy.decide(0).value < 1
    True
    """

    def _make_strategy(self, problem: UtilityModel) -> Strategy:
        check_few_hypotheses(problem, "Ratchet")
        return PairwiseCaps(problem.arrays.model, best_rules(problem), self._horizon)
