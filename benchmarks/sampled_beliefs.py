"""How often is a certificate from a posterior's draws broken?

COMPAS stands for the population, by age band, priors and charge. Each sample has 2,000 rows.

    python -m benchmarks.sampled_beliefs --samples 200
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import subjfair as sf
from benchmarks.promise_populations import POPULATIONS
from subjfair.mcmc.containers import container

ROWS = 2000
PEOPLE = POPULATIONS["compas-cells"]()
CELL = PEOPLE.features.groupby(list(PEOPLE.features)).ngroup().to_numpy()
SHAPE = CELL.max() + 1, 2, 2
COORDS = {name: list(range(n)) for name, n in zip(("cell", "outcome", "group"), SHAPE, strict=True)}


def sample(rng):
    rows = rng.integers(len(CELL), size=ROWS)
    return CELL[rows], PEOPLE.outcome[rows], PEOPLE.group[rows]


def flat_posterior(rng):
    """Return a sample's counts, and exact draws from their posterior under a flat prior."""
    counts = np.zeros(SHAPE)
    np.add.at(counts, sample(rng), 1)
    return counts, rng.dirichlet(counts.ravel() + 1, 1000).reshape(-1, *SHAPE)


def from_pymc(rng):
    counts, draws = flat_posterior(rng)
    chains = {"posterior": {"joint": draws.reshape(2, -1, *SHAPE)}}
    fit = container(chains, coords=COORDS, dims={"joint": list(COORDS)})
    return sf.certified_rule(sf.from_pymc(fit, counts=counts), rng=rng)


def held_out(rng):
    belief = sf.SampledBelief(flat_posterior(rng)[1])
    return sf.certified_rule(belief, held_out=sample(rng), rng=rng)


def trusted(rng):
    return sf.certified_rule(sf.SampledBelief(flat_posterior(rng)[1]), trust_model=True, rng=rng)


METHODS = {
    "`from_pymc` with `counts=`": from_pymc,
    "`SampledBelief` with `held_out=`": held_out,
    "`SampledBelief` with `trust_model=True`": trusted,
}


def measure(method, options):
    found = []
    for n in range(options.samples):
        try:
            rule = method(np.random.default_rng([options.seed, n]))
        except sf.InputError:
            continue
        found.append(PEOPLE.truth(rule.probabilities(CELL)[1].to_numpy(), "equalized_odds"))
    found = pd.DataFrame(found, columns=["accuracy", "gap"])
    broken = (found["gap"] > 0.05).sum() / options.samples
    return f"{found['accuracy'].mean():.4f} | {broken:.1%} | {options.samples - len(found)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", sf.SubjfairWarning)  # The cells are sparse.
    print("| Belief | Accuracy | Broken | Refused |")
    for name, method in METHODS.items():
        print(f"| {name} | {measure(method, options)} |", flush=True)


if __name__ == "__main__":
    main()
