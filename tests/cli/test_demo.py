import re

import numpy as np
from scipy import stats

import subjfair as sf


def test_the_demo_leads_with_the_promise_and_prints_the_real_truth(run):
    output = " ".join(run("demo --rows 3000 --seed 1").stdout.split())
    assert output.index("Certified rule") < output.index("Unconstrained rule")

    features = ["income", "history", "district"]
    cases, everyone = (
        sf.datasets.make_lending(3000, rng=1),
        sf.datasets.make_lending(400_000, rng=2),
    )
    rule = sf.bayes_rule(sf.DirichletNetwork().fit(features, "repaid", "group", cases))
    accuracy = (rule.decide(everyone, rng=0) == everyone["repaid"]).mean()
    printed = float(re.search(r"Accuracy is \S+ against ([\d.]+)%", output)[1]) / 100
    assert abs(printed - accuracy) < 4 * 0.5 / np.sqrt(400_000) + 0.0005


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
