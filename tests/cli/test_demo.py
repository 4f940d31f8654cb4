import re

import numpy as np
import pytest
from scipy import stats

import subjfair as sf


def figures(output):
    """Return each rule's printed profit and gap."""
    rows = re.findall(r"^(\w+): .*? (-?\d\.\d{3}) +([\d.]+) *$", output, re.MULTILINE)
    return {name: (float(profit), float(gap) / 100) for name, profit, gap in rows}


@pytest.mark.slow
@pytest.mark.pymc
def test_the_demo_gives_the_populations_own_figures(run):
    # So many past loans leave the certified rule little room below its promise.
    result = run("demo --rows 200000")
    assert result.exit_code == 0
    # A check of fit may accuse a sound model by chance. Nothing else has anything to say.
    assert all(re.match("Note: .* fits? ", line) for line in result.stderr.splitlines())
    assert "pm.Bernoulli(" in result.stdout
    found = figures(result.stdout)
    assert [*found] == ["Bayes", "Thompson", "Credible", "Certified"]

    # Two kinds of applicant lie near break-even, so the Bayes rule is one of a few cut-offs.
    joint = sf.datasets.lending_population(["income", "history"]).mean().to_numpy()
    repaid = joint[:, 1].sum(axis=1) / joint.sum(axis=(1, 2))
    exact = []
    for cutoff in (0.55, 0.6, 0.62):
        approved = joint[repaid > cutoff].sum(axis=0)
        rates = approved / joint.sum(axis=0)
        exact.append((approved.sum(axis=1) @ [-3, 2], np.ptp(rates, axis=1).max()))
    assert np.abs(np.subtract(exact, found["Bayes"])).max(axis=1).min() < 0.008  # Five errors
    assert found["Credible"][1] < found["Bayes"][1]
    assert 0.07 < found["Certified"][1] < 0.108
    assert 0 < found["Certified"][0] < found["Bayes"][0]

    bands = re.findall(r"^\d +([\d.]+)% +([\d.]+)% +([\d.]+)%", result.stdout, re.MULTILINE)
    first, last, best = np.array(bands, dtype=float).T
    assert first.tolist() == [22.2] * 5
    assert last.tolist() == best.tolist()
    assert re.search(r"applicants, (\d+) were", result.stdout)[1] == "0"


@pytest.mark.slow
@pytest.mark.pymc
def test_the_demo_runs_on_as_few_rows_as_it_takes(run):
    result = run("demo --rows 100 --seed 1")
    assert (result.exit_code, len(figures(result.stdout))) == (0, 4)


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
