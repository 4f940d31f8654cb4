"""Plain, slow versions of what the library does, written from the definitions."""

import sqlite3
from contextlib import closing
from itertools import cycle, islice

import numpy as np
import pytest

import subjfair as sf
from subjfair.online import FairAcrossTime, QuantileRatchet

FAIR_POLICIES = [sf.Cafe, sf.BayesianCafe, sf.Ratchet, QuantileRatchet, FairAcrossTime]
# Chance takes a normal estimate this many standard errors from its mean 7 times in a million.
SIGMAS = 4.5
# Now and then a random problem has two hypotheses so alike that a policy rightly warns of it.
ANY_PROBLEM = pytest.mark.filterwarnings("ignore:(A decision of epsilon|.*leave exploration)")
MAY_BE_STUCK = pytest.mark.filterwarnings("ignore:The policy is unlikely ever to leave")


def unfair_pairs(contexts, values, slack):
    """List every (earlier, later) that breaks Definition 3, with no tolerance at all."""
    return [
        (s, t)
        for t in range(len(values))
        for s in range(t)
        if values[t] < values[s] - slack(t - s, contexts[t], contexts[s])
    ]


def unfair_decisions(problem, decisions):
    table = problem.distance.to_dict()
    return unfair_pairs(
        [decision.context for decision in decisions],
        [decision.value for decision in decisions],
        lambda _, a, b: problem.lipschitz * table[a][b],
    )


def random_metric(rng, count):
    """Shortest paths in a random graph, in which some contexts coincide."""
    table = rng.uniform(0, 1, (count, count)) * (rng.random((count, count)) > 0.05)
    table = np.minimum(table, table.T) * (1 - np.eye(count))
    for via in range(count):
        table = np.minimum(table, table[:, [via]] + table[via])
    return table


def random_problem(rng):
    """Three outcomes, whose chances may move with the decision so that utility is not concave."""
    contexts, hypotheses = rng.integers(1, 5), rng.integers(2, 5)
    low, high = rng.dirichlet([0.6] * 3, (2, hypotheses, contexts))
    high = high if rng.random() < 0.5 else low
    payoffs = rng.normal(size=(contexts, 3))
    return sf.UtilityModel(
        probabilities=lambda x, c, w: (1 - x) * low[w, c] + x * high[w, c],
        payoffs=lambda x, c: x * payoffs[c],
        hypotheses=range(hypotheses),
        contexts=range(contexts),
        distance=random_metric(rng, contexts),
        lipschitz=rng.choice([0, 0.1, 0.7, 3]),
        context_weights=rng.random(contexts) + 0.05,
        prior=rng.random(hypotheses) + 0.05,
    )


def known_utility(utility, distance, **options):
    """A problem with one hypothesis, 0, whose expected utility is utility(x, context)."""
    return sf.UtilityModel(
        lambda x, c, w: [1.0],
        lambda x, c: [utility(x, c)],
        [0],
        range(len(distance)),
        distance,
        **options,
    )


def one_context(chances, **options):
    """A problem whose hypothesis w has outcome probabilities chances[w]. Outcome 0 pays."""
    signs = np.r_[1, -np.ones(len(chances[0]) - 1)]
    return sf.UtilityModel(
        lambda x, c, w: chances[w],
        lambda x, c: x * signs,
        range(len(chances)),
        [0],
        [[0]],
        **options,
    )


def play(policy, truth, steps, rng):
    """Decide and observe, one step at a time."""
    problem, decisions = policy.problem, []
    contexts = rng.choice(len(problem.contexts), steps, p=problem.context_weights.to_numpy())
    chances = {}
    for context, luck in zip(contexts, rng.random(steps), strict=True):
        decision = policy.decide(problem.contexts[context])
        point = decision.value, decision.context
        if point not in chances:
            chances[point] = problem.probabilities(*point, truth).cumsum()[:-1]
        policy.observe(decision.id, int(chances[point].searchsorted(luck)))
        decisions.append(decision)
    return decisions


def lend_without_luck(policy, truth, steps):
    """Take the contexts in turn, each defaulting as near to its expected count as it can."""
    problem, decisions = policy.problem, []
    due = dict.fromkeys(problem.contexts, 0.5)
    for context in islice(cycle(problem.contexts), steps):
        decisions.append(policy.decide(context))
        risk = problem.probabilities(decisions[-1].value, context, truth)[1]
        default, due[context] = divmod(due[context] + risk, 1)
        policy.observe(decisions[-1].id, int(default))
    return decisions


def feed(policy, outcomes, context=0):
    for outcome in outcomes:
        policy.observe(policy.decide(context).id, outcome)
    return policy


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()
