"""How well outcomes tell hypotheses apart, and what they say about them. Arrays only."""

import numpy as np

from subjfair.base.types import FloatArray, IntArray
from subjfair.measures.divergences import kl_divergence

_TINY = np.finfo(float).tiny


def safe_log(probabilities: FloatArray) -> FloatArray:
    """Return logarithms in which an impossible event counts as -708.

    That rules a hypothesis out at any horizon, yet leaves a posterior if all are ruled out.
    """
    return np.log(np.maximum(probabilities, _TINY))


def log_prior_of(prior: FloatArray) -> FloatArray:
    """Return logarithms in which zero is too low for any evidence to lift, yet has finite odds."""
    return np.where(prior > 0, safe_log(prior), -1e12)


def log_odds_of(log_weights: FloatArray, hypothesis: IntArray) -> FloatArray:
    """Return the log odds of ``hypothesis[row]`` against all the rest."""
    return each_log_odds(log_weights)[np.arange(len(log_weights)), hypothesis]


def each_log_odds(log_weights: FloatArray) -> FloatArray:
    """Return each one's log odds against the rest, from ``log_weights[row, hypothesis]``."""
    nothing = np.full((len(log_weights), 1), -np.inf)
    padded = np.hstack([nothing, log_weights, nothing])
    before = np.logaddexp.accumulate(padded, axis=1)[:, :-2]
    after = np.logaddexp.accumulate(padded[:, ::-1], axis=1)[:, ::-1][:, 2:]
    return log_weights - np.logaddexp(before, after)


def pairwise_divergence(probabilities: FloatArray, weights: FloatArray) -> FloatArray:
    """Return ``E_c KL(v ‖ w)[v, w]`` from ``probabilities[context, hypothesis, outcome]``."""
    # A context that never comes adds nothing, even where its divergence is infinite.
    seen = probabilities[weights > 0]
    shares = weights[weights > 0]
    return np.array([shares @ kl_divergence(seen[:, [v]], seen) for v in range(seen.shape[1])])
