"""What the regression ratchet earns from each applicant's own gain and loss, on German Credit.

The table has each loan's amount and term, but no price. A good loan earns 1% of its amount for each
month, and a bad one loses 70% of it. Where prices are negotiated, the rate is half or twice that,
at random. SUBJFAIR_DATA names the table's folder.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import subjfair as sf
from benchmarks.lending_markets import market
from benchmarks.promise_populations import read
from subjfair.replaying.markets import FeatureMarket

PEOPLE = 5000
PAST = 100
PRICES = {"One rate": [0.01], "Negotiated": [0.005, 0.02]}


def run(rates, seed):
    """Yield each lender's profit for each applicant, and its violations, on the same people."""
    table = read("german_credit")
    X, good, _ = market("German")
    rng = np.random.default_rng(seed)
    rows = rng.integers(len(table), size=PAST + PEOPLE)
    amount = table["credit_amount"].to_numpy()[rows]
    gain = amount * table["month"].to_numpy()[rows] * rng.choice(rates, len(rows))
    loss = 0.7 * amount
    X = X[rows]
    good = good[rows]
    with_ratio = np.column_stack([X, np.log(gain / loss)])
    lenders = {"common": X, "own": X, "own, ratio as a feature": with_ratio}
    for lender, features in lenders.items():
        policy = sf.RegressionRatchet(gain.mean(), loss.mean(), horizon=PEOPLE)
        past = {} if lender == "common" else {"gain": gain[:PAST], "loss": loss[:PAST]}
        later = {} if lender == "common" else {"gain": gain[PAST:], "loss": loss[PAST:]}
        policy.learn(features[:PAST], good[:PAST], **past)
        luck = np.random.default_rng([seed, 1])
        faced = FeatureMarket(policy, features[PAST:], good[PAST:], luck, **later)
        made = faced.run(policy, delay=0)
        profit = np.mean(made * np.where(good, gain, -loss)[PAST:])
        yield seed, lender, profit, len(faced.audit(made).violations)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    seeds = range(parser.parse_args().seeds)
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    print("| Prices | Stakes | Profit for each applicant | Over the common ratio | Violations |")
    print("|---" * 5 + "|")
    for prices, rates in PRICES.items():
        found = [each for seed in seeds for each in run(rates, seed)]
        found = pd.DataFrame(found, columns=["seed", "lender", "profit", "violations"])
        profits = found.pivot(index="seed", columns="lender", values="profit")
        violations = found.groupby("lender")["violations"].sum()
        for lender, profit in profits.items():
            more = profit - profits["common"]
            cells = [f"{each.mean():.1f} ± {each.sem():.1f}" for each in (profit, more)]
            print(
                "|", " | ".join([prices, lender, *cells, str(violations[lender])]), "|", flush=True
            )


if __name__ == "__main__":
    main()
