import base64
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from subjfair.mcmc.diagnostics import Diagnostics
from subjfair.report import write_report
from subjfair.rules.reviewing.comparison import compare_with_unconstrained
from tests.audit.rows import audit_of, rows_of

HOSTILE = ['"><script>alert(1)</script>', r"$\frac$ {{ 7 * 7 }} &amp;", "漢族\x1b\u202e"]


class Report(HTMLParser):
    """A written report, as a browser would split it."""

    def __init__(self, result, folder, **options):
        super().__init__()
        self.tags, self.rows, self.images, self.texts = set(), [], [], []
        write_report(result, folder / "report.html", **options)
        self.source = (folder / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        if tag == "img":
            encoded = dict(attrs)["src"].removeprefix("data:image/svg+xml;base64,")
            self.images.append(ElementTree.fromstring(base64.b64decode(encoded, validate=True)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data)
            if self.lasttag in ("th", "td"):
                self.rows[-1].append(data)

    def fact(self, name):
        return self.texts[self.texts.index(name) + 1]


def interval(row):
    return "{:.1%} ({:.1%} to {:.1%})".format(*row[["mean", "lower", "upper"]])


def hiring(groups, **options):
    return sf.audit(None, np.arange(len(groups)) % 2, sensitive_features=groups, **options)


@pytest.fixture(scope="module")
def belief():
    cases = sf.datasets.make_lending(3000, rng=0)
    return sf.DirichletNetwork().fit("income", "repaid", "group", data=cases)


def test_an_audits_report_holds_its_findings_and_needs_no_network(tmp_path):
    result = audit_of(rows_of(f=(5, 0, 7, 28), m=(24, 16, 24, 16), x=(0, 0, 1, 0)), rng=11)
    report = Report(result, tmp_path, hide_under=0)
    assert result.describe().splitlines()[0] in report.texts
    assert ["f", "5", "100.0%", "85.7% (54.1% to 99.6%)"] in report.rows
    assert ["x", "0", "no data", "no data"] in report.rows
    assert ["f", "40", "12", "30.0%", "0.300", "below"] in report.rows
    assert {"The trade-off", "What this assumes", "Diagnostics"} <= set(report.texts)
    assert report.fact("Seed") == "11"
    assert f"subjfair {sf.__version__}" in report.fact("Versions")
    assert len(report.images) == 5
    assert not re.search(r"https?:|href=|url\(|@import", report.source)
    assert not plt.get_fignums()


def test_labels_stay_text_in_the_page_and_its_plots(tmp_path):
    groups = pd.DataFrame({"<i>column": HOSTILE * 4})
    report = Report(hiring(groups), tmp_path, title="<u>title", notes=["<b>note"], hide_under=0)
    assert not report.tags & {"script", "i", "u", "b"}
    shown = [*HOSTILE[:2], r"漢族\x1b\u202e"]
    assert {*shown, "<i>column", "<u>title", "<b>note"} <= set(report.texts)
    assert {f"{label}  (n = 4)" for label in shown} <= set(report.images[0].itertext())


def test_the_fingerprint_follows_the_data_and_not_the_order_of_rows(tmp_path):
    def fingerprint(decisions, groups):
        result = sf.audit(None, decisions, sensitive_features=groups)
        return Report(result, tmp_path, hide_under=0).fact("Data fingerprint")

    first = fingerprint([0, 1, 1], list("aab"))
    assert first == fingerprint([1, 1, 0], list("baa"))
    assert first not in (fingerprint([0, 1, 0], list("aab")), fingerprint([0, 1, 1], list("aac")))


def test_many_groups_keep_their_table_and_lose_their_plot(tmp_path):
    report = Report(hiring(np.repeat(np.arange(40), 6)), tmp_path)
    assert not report.images
    assert ["39", "6", "3", "50.0%", "1.000"] in report.rows


def test_a_poor_fit_is_flagged_under_the_verdict(tmp_path):
    table = pd.DataFrame({"r_hat": 1.3, "ess_bulk": 512, "ess_tail": 300}, ["selection_rate"])
    checks = Diagnostics(table, chains=4, draws=500, divergences=0)
    report = Report(replace(hiring(list("aabb")), diagnostics=checks), tmp_path)
    assert report.texts.index(checks.problems[0]) < report.texts.index("The verdicts")
    assert ["selection_rate", "1.300", "512", "300"] in report.rows


def test_a_rules_report_shows_the_numbers_that_fit_prints(belief, tmp_path):
    rule = sf.credible_rule(belief, fairness_weight=0.9)
    report = Report(rule, tmp_path, belief=belief, credibility=0.9, rng=3)
    both = compare_with_unconstrained(rule, belief, credibility=0.9, rng=3).evaluations.values()
    assert [
        "Equalized odds",
        *(interval(e.gaps.loc["equalized_odds"]) for e in both),
    ] in report.rows
    for group, metric in next(iter(both)).by_group.index:
        rates = [each.by_group.loc[group, metric] for each in both]
        assert [group, f"{rates[0]['n']:,.0f}", *map(interval, rates)] in report.rows
    assert "This rule makes no promise" in report.text
    assert belief.describe() in report.texts
    assert f"{rule.settings['optimality_gap']:.1e}" in report.text
    assert "Expected utility for each person" in report.images[-1].itertext()


@pytest.mark.slow
def test_a_certified_rule_leads_with_its_promise_and_admits_a_belief_that_denies_it(
    belief, tmp_path
):
    rule = sf.certified_rule(belief, tolerance=0.1)
    report = Report(rule, tmp_path, belief=belief, rng=0)
    assert {rule.certificate.promise, *rule.certificate.assumptions} <= set(report.texts)
    promised = next(row for row in report.rows if row[0] == "Equalized odds")
    assert promised[2] == f"at most {rule.certificate.bound:.1%}"
    assert "do not support" not in report.text

    drifted = belief.counts.copy()
    drifted[rule.table.to_numpy()[:, 1].argmax(), :, 0] += 5000
    later = sf.DirichletNetwork().fit_counts(drifted)
    assert "do not support the promise" in Report(rule, tmp_path, belief=later, rng=0).text


@pytest.mark.slow
@pytest.mark.pymc
@pytest.mark.parametrize(
    ("kind", "choose"),
    [
        ("hierarchical", "credible_rule"),
        ("pymc", "credible_rule"),
        ("logistic", "parametric_rule"),
    ],
)
def test_a_rule_on_mcmc_chains_shows_their_checks(kind, choose, tmp_path):
    fitted = sf.load(Path(__file__).parents[1] / "samples" / f"belief-{kind}-v1.json")
    with pytest.warns(sf.SubjfairWarning):  # The stored chains are far too short.
        rule = getattr(sf, choose)(fitted, rng=0)
    with pytest.warns(sf.SubjfairWarning):
        report = Report(rule, tmp_path, belief=fitted, rng=0)
    assert fitted.caveats
    for caveat in fitted.caveats:
        assert report.texts.index(caveat) < report.texts.index("What the rule gains and gives up")
    r_hat = fitted.diagnostics.table.loc["hit_rate", "r_hat"]
    assert ["hit_rate", f"{r_hat:.3f}"] in [row[:2] for row in report.rows]
    assert "pymc" in report.fact("Versions")
    assert "Share who get a decision, as P(decision | " in report.text


def test_one_group_is_not_reported_as_a_gap_of_zero(tmp_path):
    alone = sf.DirichletNetwork().fit([0, 0, 1, 1] * 20, [0, 0, 1, 0] * 20, ["a"] * 80)
    report = Report(sf.credible_rule(alone, [[1, -9], [0, 99]]), tmp_path, belief=alone, rng=0)
    assert "says nothing of fairness" in report.text


@pytest.mark.slow
def test_a_given_population_with_three_actions(tmp_path):
    truth = sf.datasets.lending_population()
    utility = pd.DataFrame({"deny": [0, 0], "review": [-0.2, 0.5], "lend": [-2, 1]})
    report = Report(sf.bayes_rule(truth, utility), tmp_path, belief=truth, rng=0)
    assert "Data fingerprint" not in report.texts
    assert ["0", "0", "-0.2", "-2"] in report.rows
    assert "no data" not in report.text


def test_a_wrong_call_says_what_is_needed_and_keeps_the_old_file(belief, tmp_path):
    old = '<meta name="generator" content="subjfair 0.1.0">'
    (path := tmp_path / "report.html").write_text(old)
    with pytest.raises(sf.InputError, match="not DataFrame"):
        write_report([belief, pd.DataFrame()], path)
    with pytest.raises(sf.InputError, match="credibility= is for a rule"):
        write_report(hiring(list("aabb")), path, credibility=0.9)
    assert [file.read_text() for file in tmp_path.iterdir()] == [old]


@pytest.mark.slow
def test_any_results_make_one_document_with_contents(belief, tmp_path):
    rule = sf.certified_rule(belief, tolerance=0.1)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    policy = sf.RegressionRatchet(gain=1, horizon=200)
    results = [
        hiring(list("ab") * 10 + list("ba") * 10),
        belief,
        rule,
        rule.certificate,
        rule.certificate.effects,
        sf.bayes_rule(belief),
        sf.evaluate(rule, belief, rng=0),
        sf.replay(policy, X, X[:, 0] > rng.logistic(size=200), rng=0),
        policy,
    ]
    report = Report(results, tmp_path)
    links = re.findall(r'href="#(.*?)"', report.source)
    assert links == re.findall(r'<article id="(.*?)"', report.source)
    assert len(links) == len(results)
    for result in results:
        assert result.findings(5).headline in report.texts
