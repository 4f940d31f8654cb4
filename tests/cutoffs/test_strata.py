"""Cut-offs that are certified within strata, by the evidence of an audit."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")

# P(job | group), and the mean score in each: most of the overall gap comes from the mix of jobs.
JOBS = np.array([[0.75, 0.25], [0.25, 0.75]])
MEANS = np.array([[0.8, -0.4], [0.5, -0.7]])


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=n)
    job = (rng.random(n) < JOBS[group, 1]).astype(int)
    score = rng.normal(MEANS[group, job])
    table = {"group": np.array(["a", "b"])[group], "job": job, "score": score}
    return pd.DataFrame(table).assign(good=(rng.logistic(2 * score) > 0).astype(int))


def true_ratios(cutoffs):
    """Return the impact ratio within jobs, whose weights are equal here, and overall."""
    rates = stats.norm.sf(np.reshape(cutoffs, (-1, 1)), MEANS)
    within, overall = rates.mean(axis=1), (rates * JOBS).sum(axis=1)
    return within.min() / within.max(), overall.min() / overall.max()


def cutoffs(cases, **options):
    options = {"strata": "job"} | options
    return sf.cutoff_rule("score", "good", sensitive_features="group", data=cases, **options)


CASES = people(8000)


def test_the_promise_is_within_strata_and_costs_less_than_an_overall_one(tmp_path):
    cutoffs(CASES).save(tmp_path / "rule.json")
    rule = sf.load(tmp_path / "rule.json")
    certificate = rule.certificate
    assert (certificate.strata, certificate.basis) == (("job",), "audit")
    assert "within job" in certificate.promise
    within, overall = true_ratios(rule.cutoffs)
    assert overall < 0.75 < within
    assert certificate.utility > cutoffs(CASES, strata=None).certificate.utility + 0.03

    given = {"sensitive_features": "group", "data": CASES.assign(d=rule.decide(CASES))}
    audited = sf.audit(None, "d", strata="job", promises=sf.Ratio(), **given).gaps
    assert certificate.gaps.loc["impact_ratio", "mean"] == pytest.approx(audited["observed"].item())


@pytest.mark.slow
def test_it_is_kept_as_often_as_promised():
    runs, credibility = 80, 0.8
    ratios = [
        true_ratios(cutoffs(people(1500, seed), credibility=credibility).cutoffs)[0]
        for seed in range(runs)
    ]
    assert np.sum(np.less(ratios, 0.8)) <= stats.binom.ppf(0.999, runs, 1 - credibility)
    assert np.median(ratios) < 0.9  # It does not get there by selecting everyone.


def test_strata_that_cancel_out_do_not_pass_on_their_average():
    cases = people(20_000)
    cases["score"] += np.where((cases["group"] == "a") == (cases["job"] == 0), 1.0, -0.4)
    cases["good"] = (np.random.default_rng(1).logistic(2 * cases["score"]) > 0).astype(int)
    rule = cutoffs(cases, promises=sf.Gap("demographic_parity", 0.1))
    rates = rule.decide(cases).groupby([cases["job"], cases["group"]]).mean().unstack()
    assert (rates["a"] - rates["b"]).abs().max() < 0.15


@pytest.mark.parametrize("seed", range(4))
def test_an_audit_of_the_same_rows_refutes_nothing_that_the_certificate_assumes(seed):
    cases = people(3000, seed)
    cases["score"] += np.where((cases["group"] == "a") == (cases["job"] == 0), 0.3, -0.2)
    cases["job"] = cases["job"].mask(cases.index % 10 == 0)
    gap = sf.Gap("demographic_parity", 0.15)
    rule = cutoffs(cases, promises=gap)
    given = {"sensitive_features": "group", "data": cases.assign(d=rule.decide(cases))}
    audited = sf.audit(None, "d", strata="job", promises=gap, assume="refused_included", **given)
    assert not audited.assumptions.refuted
    assert "strata_missing_at_random" in [each.code for each in rule.certificate.rests_on]


def test_groups_that_share_no_stratum_are_promised_nothing():
    with pytest.raises(sf.InputError) as refused:
        cutoffs(CASES.assign(job=CASES["group"] + "'s job"))
    assert refused.value.code == "strata_overlap"


def test_later_cases_are_judged_within_strata():
    rule = cutoffs(CASES)
    given = {"y_true": "good", "sensitive_features": "group", "rng": 0}

    def denies(later, **options):
        caveats = sf.evaluate(rule, later, **given, **options).caveats
        return any("do not support" in caveat for caveat in caveats)

    later = people(4000, 1)
    assert not denies(later)
    assert not denies(later, strata="job")
    assert not denies(later.assign(other=later.index % 2), strata="other")
    assert sf.evaluate(rule, later, strata="job", **given).strata == ("job",)
    assert denies(later.assign(score=later["score"] - (later["group"] == "b")), strata="job")


def test_a_classifier_and_a_belief_take_strata():
    model = sf.FairClassifier(promises=sf.Ratio(), randomized=False, monotone=True, random_state=0)
    named = {"sensitive_features": CASES["group"], "strata": CASES["job"]}
    model.fit(CASES[["score"]], CASES["good"], **named)
    belief = sf.DirichletNetwork().fit("score", "good", "group", people(3000, 1), bins={"score": 8})
    options = {"promises": sf.Ratio(), "randomized": False, "monotone": True}
    table = sf.certified_rule(belief, held_out=CASES, strata="job", **options)
    grid = pd.DataFrame({"score": np.linspace(-4, 4, 801)})
    for rule in (model.rule_, table):
        assert rule.certificate.strata == ("job",)
        within, overall = true_ratios(grid["score"][rule.decide(grid) == 1].min())
        assert overall < 0.8
        assert within > 0.77


@pytest.mark.slow
def test_the_command_takes_strata(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CASES.to_csv("cases.csv", index=False)
    line = "fit cases.csv --outcome good --sensitive group --strata job --out rule.json --json"
    for kind in ("--score score --report rule.html", "--no-randomized --min-ratio 0.8"):
        found = json.loads(CliRunner().invoke(app, f"{line} {kind}".split()).stdout)
        assert (found["certificate"]["strata"], found["features"]) == (["job"], ["score"])
