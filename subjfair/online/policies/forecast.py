"""Whether a strategy will ever leave exploration."""

import numpy as np
from scipy.special import softmax

from subjfair.online.models.outcomes import OutcomeModel
from subjfair.online.policies.strategy import State, Strategy, steps_ahead

_TRUTHS = 20  # hypotheses to look ahead under, spread evenly through the posterior


def stays_low(
    strategy: Strategy, state: State, model: OutcomeModel, made: int, horizon: int
) -> bool:
    """Say whether likely hypotheses call for far higher decisions, which evidence will not bring.

    Under each, the strategy gets the expected evidence of twice the steps ahead at today's rule.
    """
    if strategy.goals is None:
        return False
    now = np.array([made])
    (rule,) = strategy.rule(state, now)
    posterior = softmax(strategy.log_prior + state.log_likelihood[0])
    truths = posterior.cumsum().searchsorted((np.arange(_TRUTHS) + 0.5) / _TRUTHS)
    eager = truths[strategy.goals[truths] @ model.weights > 2 * rule @ model.weights + 0.05]
    if len(eager) < _TRUTHS / 4:
        return False
    ahead = state[np.zeros(len(eager), dtype=int)]
    for context, steps in enumerate(2 * steps_ahead(horizon, now) * model.weights):
        response = model.at(rule[context].item(), context)
        ahead.log_likelihood += steps * response.probabilities[eager] @ response.log_probabilities.T
    strategy.weigh(ahead)
    rises = (strategy.rule(ahead, now.repeat(len(eager))) > rule).any(axis=1)
    return bool(rises.mean() <= 0.2)
