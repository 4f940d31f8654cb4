"""Outcomes that only the approved have: what a score foretells of the rest, and of the utility.

The cases have the value "extrapolated_from". One logistic regression on it serves everyone, since
utility is about no group, and a small group's few bad outcomes could not support their own.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from subjfair.base.checks import listing, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray
from subjfair.base.wording import count
from subjfair.evidence.layers import band_scores
from subjfair.evidence.outcomes import FEWEST_OUTCOMES, Extrapolated
from subjfair.evidence.signs.incomplete import foretell_nothing
from subjfair.measures.intervals import draws_for
from subjfair.measures.logistic import Laplace
from subjfair.rules.certificate import Certificate
from subjfair.rules.certified.terms import Terms
from subjfair.tables.assumptions import Assumption, refuted
from subjfair.tables.cases import Cases
from subjfair.tables.reading import read_numbers

_PRECISION = np.full(2, 0.01)  # of the intercept, and of the slope per standard deviation
_DRAWS = 2000
_STEPS = 25  # in a standard deviation: rows with one step's scores share their draws


def gamma_of(missing_outcomes: Any) -> float | None:
    """Check what a rule is to assume of missing outcomes, and return Γ if they are extrapolated."""
    if isinstance(missing_outcomes, Extrapolated):
        return missing_outcomes.gamma
    if not isinstance(missing_outcomes, str | None) or missing_outcomes not in (None, "at_random"):
        fault = f"must be 'at_random' or extrapolated, not {missing_outcomes!r}."
        raise refusal("missing_outcomes", fault)
    return None


def with_other_scores(cases: Cases) -> Cases:
    """Read any scores that `Extrapolated` gave, in place of the rule's own."""
    if "missing_outcomes" not in cases.rows.frames:
        return cases
    advice = "Everyone needs a score to extrapolate from."
    return cases.assign(extrapolated_from=read_numbers(cases, "missing_outcomes", advice))


def extrapolating(cases: Cases, own_scores: FloatArray) -> Cases:
    """Settle what to extrapolate from, and refuse outcomes that are not enough for that."""
    scores = cases.values.get("extrapolated_from", own_scores)
    outcomes = cases.labels("outcomes")
    if len(outcomes) != 2:
        found = listing(outcomes) or "none"
        fault = f" extrapolates from two outcomes, but the rows have {found}."
        raise InputError(Argument("missing_outcomes"), fault, code="no_method")
    fewest = min(cases.draws(cases.outcome == outcome).sum() for outcome in range(2))
    if round(fewest) < FEWEST_OUTCOMES:
        raise InputError(
            f"It takes {FEWEST_OUTCOMES} people with each outcome to extrapolate, and one outcome "
            f"has {count(fewest)}. Gather more, or promise selection rates with ",
            Argument("y_true", "{}=None", "no {}"),
            ".",
            code="scores_foretell",
        )
    if not np.ptp(scores[cases.outcome >= 0]):
        fault = "is the same for all who have an outcome, so nothing can be extrapolated from it."
        raise InputError(f"The score {fault}", code="scores_foretell")
    return cases.assign(extrapolated_from=as_log_odds(scores))


def as_log_odds(scores: FloatArray) -> FloatArray:
    """Put probabilities on the scale along which a calibrated score's outcomes are a line."""
    inside = scores[(scores > 0) & (scores < 1)]
    if scores.min() < 0 or scores.max() > 1 or len(np.unique(inside)) < 2:
        return scores
    return np.asarray(logit(scores.clip(inside.min(), inside.max())))


def scores_foretell(cases: Cases) -> Assumption:
    """Look for scores that are codes, or far from any that has an outcome, as an audit does."""
    bands, band = band_scores(pd.DataFrame(cases["extrapolated_from"]), cases.weight)
    known = np.bincount(band, cases.weight * (cases.outcome >= 0)).astype(float)
    missing = np.bincount(band, cases.weight * (cases.outcome < 0)).astype(float)
    if not foretell_nothing(bands, known, missing):
        return Assumption("scores_foretell")
    return refuted(
        "scores_foretell",
        "Some scores are so far from those with outcomes that they predict nothing.",
        "If they are codes, such as 0 or 9999 for no score, extrapolate from another column.",
    )


class Extrapolation(NamedTuple):
    """A logistic regression of the second outcome, fitted to the rows that have an outcome."""

    design: FloatArray  # [row, term], of every row
    fit: Laplace

    @classmethod
    def of(cls, cases: Cases) -> Self:
        """Fit these cases alone, so that a plan learns nothing of those that will check it."""
        score = cases["extrapolated_from"]
        standardised = (score - score.mean()) / (score.std() or 1)
        design = np.column_stack([np.ones(len(score)), standardised])
        known = cases.outcome >= 0
        weight = cases.weight[known]
        fit = Laplace.of(design[known], weight * cases.outcome[known], weight, _PRECISION)
        return cls(design, fit)

    @property
    def probability(self) -> FloatArray:
        """Each row's probability of the second outcome."""
        return np.asarray(expit(self.design @ self.fit.slopes))


def expected_outcomes(cases: Cases) -> FloatArray:
    """Return ``probabilities[row, outcome]``: a row's own outcome, or else what is foretold."""
    second = np.where(cases.outcome >= 0, cases.outcome, Extrapolation.of(cases).probability)
    return np.column_stack([1 - second, second])


def with_utility_range(
    certificate: Certificate, cases: Cases, terms: Terms, policy: FloatArray, seed: int
) -> Certificate:
    """Add the range of what ``policy[action, row]`` earns, if outcomes are extrapolated.

    Among the people with each action, the missing outcomes' odds are moved by Γ each way.
    """
    if terms.gamma is None:
        return certificate
    assert terms.utility is not None
    model = Extrapolation.of(cases)
    stakes = cases.values.get("stakes", np.ones(len(cases)))
    earned = stakes * (expected_outcomes(cases) @ terms.utility * policy.T).sum(axis=1)
    errors = _sampling_errors(cases, model, earned, draws_for(terms.credibility, _DRAWS), seed)
    estimate = np.average(earned, weights=cases.weight)

    steps, step = np.unique((model.design[:, 1] * _STEPS).round(), return_inverse=True)
    design = np.column_stack([np.ones(len(steps)), steps / _STEPS])
    foretold = expit(design @ model.fit.slopes)
    drawn = expit((model.fit.slopes + errors[:, 1:]) @ design.T)  # [draw, step]
    at_stake = stakes * cases.weight * (cases.outcome < 0) / cases.weight.sum()
    least = most = estimate + errors[:, 0]
    for taken, (first, second) in zip(policy, terms.utility.T, strict=True):
        masses = np.bincount(step, at_stake * taken)
        if mass := masses.sum():
            log_odds = logit((drawn @ masses / mass).clip(0, 1))
            rates = expit(log_odds + np.log(terms.gamma) * np.array([[-1], [1]]))
            changes = (second - first) * (mass * rates - foretold @ masses)
            least = least + changes.min(axis=0)
            most = most + changes.max(axis=0)
    tail = (1 - terms.credibility) / 2
    ends = float(np.quantile(least, tail)), float(np.quantile(most, 1 - tail))
    return replace(certificate, gamma=terms.gamma, utility_range=ends)


def _sampling_errors(
    cases: Cases, model: Extrapolation, earned: FloatArray, n_draws: int, seed: int
) -> FloatArray:
    """Draw the errors of the mean `earned` and of the two slopes, which move together.

    Their covariance is the sandwich estimate, so it allows for weights and for clusters.
    """
    weight = cases.weight
    residuals = (cases.outcome - model.probability) * (cases.outcome >= 0)
    on_slopes = np.linalg.solve(model.fit.curvature, model.design.T * residuals)
    on_mean = (earned - np.average(earned, weights=weight)) / weight.sum()
    influence = np.vstack([on_mean, on_slopes])
    if cases.cluster is None:
        influence = influence * np.sqrt(weight)
    else:
        influence = np.array([np.bincount(cases.cluster, weight * each) for each in influence])
    rng = np.random.default_rng(seed)
    return rng.multivariate_normal(np.zeros(3), influence @ influence.T, n_draws)
