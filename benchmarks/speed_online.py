"""Speed of `simulate` beside a plain loop, and of the audit and the guard as the log grows.

Run: python -m benchmarks.speed_online
"""

from functools import partial

import numpy as np

import subjfair as sf
from benchmarks.timing import seconds
from subjfair.online import QuantileRatchet, problems

HORIZON, RUNS, CONTEXTS = 100_000, 200, 100


def loop(policy, truth):
    """Make one run with decide and observe, spending as little as possible on the outcomes."""
    problem, rng, first_outcome = policy.problem, np.random.default_rng(0), {}
    contexts = rng.choice(problem.contexts, HORIZON, p=problem.context_weights).tolist()
    for context, luck in zip(contexts, rng.random(HORIZON).tolist(), strict=True):
        decision = policy.decide(context)
        point = decision.value, context
        if point not in first_outcome:
            first_outcome[point] = problem.probabilities(*point, truth)[0]
        policy.observe(decision.id, int(luck >= first_outcome[point]))


def simulation():
    print(f"simulate, T = {HORIZON:,}, {RUNS} runs, beside one looped run × {RUNS}")
    sf.simulate(sf.Cafe(problems.coin(), 10))  # Imports are not timed.
    for name, problem, truth, kinds in [
        ("M = 2", problems.slow_learning(2), "A", [sf.Cafe, sf.Ratchet]),
        (
            "scaled loans",
            problems.loans("scaled"),
            "safe",
            [sf.BayesianCafe, sf.Ratchet, QuantileRatchet],
        ),
    ]:
        for kind in kinds:
            policy = kind(problem, HORIZON)
            fast = seconds(partial(sf.simulate, policy, runs=RUNS, truth=truth, rng=0), 1)
            plain = RUNS * seconds(partial(loop, policy, truth), 1)
            print(f"  {kind.__name__}, {name}: {fast:.2f} s, {plain:,.0f} s, {plain / fast:,.0f}×")


def audit(distance, contexts, values):
    sf.audit_hindsight(contexts, values, distance=distance)


def guard(distance, contexts, values):
    decide = sf.HindsightGuard(distance).decide
    for context, value in zip(contexts.tolist(), values.tolist(), strict=True):
        decide(context, value)


def scaling():
    print(f"{CONTEXTS} contexts, 100,000 decisions beside a million")
    rng = np.random.default_rng(0)
    points = rng.random((CONTEXTS, 2))
    distance = np.linalg.norm(points[:, None] - points, axis=2)
    contexts = rng.integers(CONTEXTS, size=10**6)
    # Decisions drift upwards, so precedents are set and broken from first to last.
    values = np.arange(10**6) / 1000 + rng.normal(0, 0.1, 10**6)
    for work, repeats in ((audit, 15), (guard, 1)):
        few, many = (partial(work, distance, contexts[:n], values[:n]) for n in (10**5, 10**6))
        # The sizes take turns, so that a change in the machine's load falls on both.
        pairs = [(seconds(few, 3), seconds(many, 1)) for _ in range(repeats)]
        small, large = np.median(pairs, axis=0)
        print(f"  {work.__name__}: {small:.2f} s, {large:.2f} s, {large / small:.1f}×")


if __name__ == "__main__":
    simulation()
    scaling()
