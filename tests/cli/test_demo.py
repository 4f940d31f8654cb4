import re

import numpy as np
import pytest
from scipy import stats

import subjfair as sf


def test_the_demo_audits_certifies_and_audits_again_with_real_figures(run):
    output = " ".join(run("demo").stdout.split())
    first, second, third = re.split(r"[23]\. [AC]", output)
    assert "The impact ratio is below four fifths" in first
    cutoff = int(re.search(r"Approve scores of (\d+)", second)[1])
    everyone = sf.datasets.make_lending(400_000, scored=True, rng=2)
    rates = (everyone["score"] >= cutoff).groupby(everyone["group"]).mean()
    printed = float(re.search(r"Impact ratio ([\d.]+)", third)[1])
    assert abs(printed - rates.min() / rates.max()) < 0.016  # Four standard errors
    assert printed > 0.75


def test_the_demo_runs_on_as_few_rows_as_it_takes(run):
    result = run("demo --rows 100 --seed 1")
    assert (result.exit_code, "What it costs" in result.stdout) == (0, True)


@pytest.mark.slow
def test_intervals_hold_the_lending_truth_as_often_as_they_claim():
    truth, n_samples = sf.datasets.lending_population(), 200
    rule = sf.bayes_rule(truth)
    true = sf.evaluate(rule, truth).utility
    intervals = []
    for seed in range(n_samples):
        counts = np.random.default_rng(seed).multinomial(5000, truth.mean().values.ravel())
        belief = sf.DirichletNetwork().fit_counts(truth.mean().copy(data=counts.reshape(-1, 2, 2)))
        intervals.append(sf.evaluate(rule, belief, draws=500, rng=seed).summary.loc["utility"])
    mean, lower, upper = np.transpose(intervals)
    held = ((lower <= true) & (true <= upper)).sum()
    assert held >= stats.binom.ppf(1e-5, n_samples, 0.95)
    # How far the truth lies from each mean tells a wrong width sooner than a count of misses does.
    scores = (true - mean) / (upper - lower) * 2 * 1.96
    assert 2e-5 < stats.chi2.cdf(scores @ scores, n_samples) < 1 - 2e-5
