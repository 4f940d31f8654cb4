"""A lottery's scores and cut-offs, against a plain search that asks the rule's own policy."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from subjfair.rules.kinds import explaining
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.rules.kinds.models import Estimates
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from tests.released import calls

N_ROWS = 200
N_FOLDS = 3
ROWS = np.zeros((N_ROWS, 1))
UTILITIES = {
    "two outcomes": [[0, -1], [0, 3]],
    "the first is better": [[0, 1], [0, -1]],
    "three outcomes": [[0, -2], [0, 0.4], [0, 1]],
}
MIXTURES = {
    "soft": ([1.0], 0.0, [0.0, 0.0]),
    "all kinds": ([0.4, 0.3], 0.2, [0.03, 0.07]),
    "hard": ([], 1.0, [0.0, 0.0]),
    "mostly constant": ([0.4], 0.0, [0.6, 0.0]),
}


@dataclass
class Given:
    """Models whose estimates are given."""

    folds: list
    group_aware: bool

    @property
    def shape(self):
        return len(self.folds), len(self.folds[0].probabilities), 2

    def estimates(self, x, sensitive_features):
        return self.folds

    def contributions(self, x, weights):
        return None


def lottery(utility, mixture, aware=False, selected=1, noise=2.0):
    """Return a rule whose folds disagree, and some of whose thresholds fall with the score."""
    rng = np.random.default_rng(0)
    table = np.array(UTILITIES[utility], dtype=float)
    advantage = table[:, 1]
    sign = 1 if selected else -1
    shares = rng.dirichlet([1, 1], N_ROWS).T
    centre = rng.dirichlet(np.ones(len(table)), N_ROWS)
    folds = [
        Estimates(
            np.array([rng.dirichlet(1 + 100 * own) for own in centre]).T,
            shares.round() if aware else shares,
        )
        for _ in range(N_FOLDS)
    ]

    def threshold():
        numerator = advantage.repeat(2) + noise * rng.normal(size=2 * len(table))
        return np.array([rng.normal(-1, 0.5, len(numerator)), sign * numerator])

    soft, hard, constant = MIXTURES[mixture]
    parts = [(weight, [threshold() for _ in folds]) for weight in soft]
    outcomes = Axis.from_labels(range(len(table)))
    return MixtureRule(
        models=Given(folds, aware),
        payoffs=Utility.of(table[:, ::sign], outcomes),
        parts=[*parts, (hard, [])],
        constant=np.array(constant)[::sign],
        seed=b"",
        method="certified",
        settings={"positive": int(advantage.argmax()), "selected": [selected]},
        certificate=sf.load(calls.RELEASED / "rule-certified.json").certificate,
        rising=aware,
    )


def selection_at(rule, scores):
    """Ask the rule about people whose probabilities have moved towards the best or the worst."""
    at = rule.selection()
    weights = explaining.score_weights(rule.payoffs.values[:, at] - rule.payoffs.values[:, 1 - at])
    mean = Estimates.mean(rule.models.folds).probabilities
    start = weights @ mean
    end = np.where(scores > start, weights.argmax(), weights.argmin())
    way = (scores - start) / (weights[end] - start)
    moved = mean + way * (np.eye(len(weights))[:, end] - mean)
    folds = [fold._replace(probabilities=moved) for fold in rule.models.folds]
    return replace(rule, models=Given(folds, False)).policy_for(ROWS, None)[:, at]


def searched_cutoffs(rule, found, lowest, highest):
    is_likely = found["probability"].to_numpy() >= 0.5
    score = found["score"].to_numpy()

    def reaches(at):
        half = selection_at(rule, at) >= 0.5
        return np.where(is_likely, half | (at >= score), half & (at > score))

    grid = np.linspace(lowest, highest, 17)
    scanned = np.array([reaches(np.full(N_ROWS, at)) for at in grid])
    high = grid[scanned.argmax(axis=0)]
    low = np.maximum(high - (grid[1] - grid[0]), lowest)
    for _ in range(36):
        middle = (low + high) / 2
        there = reaches(middle)
        low = np.where(there, low, middle)
        high = np.where(there, middle, high)
    return np.where(scanned.any(axis=0), high, np.nan)


@pytest.mark.parametrize("selected", [0, 1])
@pytest.mark.parametrize("mixture", MIXTURES)
@pytest.mark.parametrize("utility", UTILITIES)
def test_a_cutoff_is_what_a_plain_search_finds(utility, mixture, selected):
    rule = lottery(utility, mixture, selected=selected)
    assert rule.selection() == selected
    found = rule.explain(ROWS)
    ends = (-2, 1) if utility == "three outcomes" else (0, 1)
    np.testing.assert_allclose(found["cutoff"], searched_cutoffs(rule, found, *ends), atol=1e-9)
    assert (found["margin"] >= 0).equals(found["probability"] >= 0.5)


@pytest.mark.parametrize("mixture", ["soft", "mostly constant"])
@pytest.mark.parametrize("utility", ["two outcomes", "the first is better"])
def test_an_aware_score_would_give_the_same_probability_in_every_fold(utility, mixture):
    rule = lottery(utility, mixture, aware=True)
    found = rule.explain(ROWS)
    at_score = selection_at(rule, found["score"].to_numpy())
    np.testing.assert_allclose(at_score, found["probability"], atol=1e-9)
    np.testing.assert_allclose(found["cutoff"], searched_cutoffs(rule, found, 0, 1), atol=1e-9)


@pytest.mark.parametrize("mixture", MIXTURES)
def test_hardly_anyone_whose_probability_rises_needs_the_long_search(mixture, monkeypatch):
    searched = []
    search = explaining._first_point

    def counted(holds, n_rows, scanned):
        searched.append(n_rows)
        return search(holds, n_rows, scanned)

    monkeypatch.setattr(explaining, "_first_point", counted)
    lottery("two outcomes", mixture, noise=0.1).explain(ROWS)
    assert sum(searched) <= N_ROWS / 20


def test_reasons_are_the_most_negative_contributions_and_the_first_wins_a_tie():
    added = pd.DataFrame([[-1, -3, -1, -2], [2, -1, np.nan, -1e-12]], columns=[*"abcd"])
    found = explaining.most_against(added, explaining.REASONS)
    assert [*zip(*found.values(), strict=True)] == [("b", "d", "a"), ("b", None, None)]
