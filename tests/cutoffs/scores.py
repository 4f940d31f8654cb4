"""Normal scores, for which a cut-off's true rates have a closed form."""

import numpy as np
from scipy import stats
from scipy.special import expit

import subjfair as sf

MEANS = np.array([0.4, -0.3, 0.1])


def applicants(n, seed=0, shares=(0.6, 0.4), step=None):
    rng = np.random.default_rng(seed)
    group = rng.choice(len(shares), n, p=shares)
    score = rng.normal(MEANS[group])
    repaid = (rng.random(n) < expit(2 * score)).astype(int)
    return score if step is None else np.floor(score / step) * step, repaid, group


def fit(score, repaid, group, **options):
    return sf.cutoff_rule(score, repaid, sensitive_features=group, **options)


def true_rates(rule):
    """Scores are rounded down to their steps, so this holds for tied ones too."""
    return stats.norm.sf(rule.cutoffs.to_numpy() - MEANS[: len(rule.cutoffs)])


def true_ratio(rule):
    return true_rates(rule).min() / true_rates(rule).max()


def true_accuracy(cutoffs, shares=(0.6, 0.4)):
    score = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)[:, None] + MEANS[: len(shares)]
    return np.where(score >= cutoffs, expit(2 * score), expit(-2 * score)).mean(axis=0) @ shares


def most_misses(runs, risk=0.05):
    return stats.binom.ppf(1 - 1e-4, runs, risk)
