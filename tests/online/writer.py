"""A process that writes decisions to a ledger, and prints each one that it is given.

Usage: writer KIND PATH SEED COUNT. It starts when its input closes. A count of -1 means flat out,
until it is killed.
"""

import sys
import time

import numpy as np

import subjfair as sf


def main(kind, path, seed, count):
    rng, problem = np.random.default_rng(int(seed)), sf.online.problems.loans()
    if kind == "guard":
        guard = sf.HindsightGuard(problem.distance, ledger=path)
    else:
        policy = sf.Ratchet(problem, 2000, ledger=path)
        # A writer killed between deciding and observing leaves a gap that would stop learning.
        if count == "-1":
            for id in policy.history().query("pending").index:
                policy.skip(id)
    print("ready", flush=True)
    sys.stdin.read()
    for _ in range(10_000 if count == "-1" else int(count)):
        context = rng.integers(5)
        if kind == "guard":
            decision = guard.decide(context, rng.normal())
        else:
            decision = policy.decide(context)
        print(decision.id, repr(decision.value), flush=True)
        if kind != "guard":
            policy.observe(decision.id, int(rng.random() < 0.1 * context))
        if count != "-1":
            time.sleep(0.03)  # Leave the other writer a turn.


if __name__ == "__main__":
    main(*sys.argv[1:])
