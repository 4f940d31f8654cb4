"""How often, and how soon, does a policy warn that its outcomes fit none of its hypotheses?

People are drawn from COMPAS, in five bands of its score. The three hypotheses are the table's own
rates of reoffending, with their log odds moved by −1, 0 and 1, and then spoiled.
"""

import argparse
import warnings

import numpy as np
from scipy.special import expit, logit

import subjfair as sf
from benchmarks.promise_populations import read

BANDS = np.arange(5)
ERRORS = {
    "One is true": 0 * BANDS,
    "All are off by 0.5": 0.5 + 0 * BANDS,
    "All are off by 0.25": 0.25 + 0 * BANDS,
    "All are too flat": 0.25 * (2 - BANDS),
    "All are off by 1 in one band": 1.0 * (BANDS == 2),
}


def problem(log_odds):
    return sf.UtilityModel(
        probabilities=lambda x, band, shift: expit(np.array([-1, 1]) * (log_odds[band] + shift)),
        payoffs=lambda x, band: [0.5 * x, -x],
        hypotheses=[-1, 0, 1],
        contexts=BANDS.tolist(),
        distance=np.abs(BANDS[:, None] - BANDS) / 2,
    )


def warned_at(policy, bands, outcomes):
    for band, outcome in zip(bands.tolist(), outcomes.tolist(), strict=True):
        policy.observe(policy.decide(band).id, outcome)
        if policy.misfit_at:
            return policy.misfit_at
    return np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--decisions", type=int, default=3000)
    given = parser.parse_args()
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    table = read("compas")
    band, outcome = (table["decile_score"].to_numpy() - 1) // 2, table["two_year_recid"].to_numpy()
    truth = logit(np.bincount(band, outcome) / np.bincount(band))
    print("| Hypotheses | Runs warned | Median outcomes until then |\n|---|---|---|")
    for name, error in ERRORS.items():
        lender, rng = problem(truth + error), np.random.default_rng(0)
        people = rng.integers(len(band), size=(given.runs, given.decisions))
        at = [
            warned_at(sf.BayesianCafe(lender, given.decisions), band[r], outcome[r]) for r in people
        ]
        print(f"| {name} | {np.isfinite(at).mean():.1%} | {np.median(at):.0f} |", flush=True)


if __name__ == "__main__":
    main()
