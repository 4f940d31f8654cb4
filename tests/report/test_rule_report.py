import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from subjfair.rules.kinds.findings import LAW, READS_GROUP
from tests.report.test_report import HOSTILE, Report
from tests.rules.test_evaluation_on_rows import FITTED, NAMED, RULE, applicants, classifier, cutoffs

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")

CASES = sf.datasets.make_lending(4000, rng=0)


def lending(*features):
    return sf.DirichletNetwork().fit([*features], "repaid", "group", data=CASES)


def is_prominent(text, report):
    return any(text in each for each in report.texts[: report.texts.index("The rule")])


def test_a_loaded_cutoff_rule_is_reported_by_itself(tmp_path):
    RULE.save(tmp_path / "rule.json")
    report = Report(sf.load(tmp_path / "rule.json"), tmp_path)
    rates = RULE.decide(FITTED).groupby(FITTED["group"]).mean()
    for group, rate in rates.items():
        cutoff, selection, _ = (row for row in report.rows if row[0] == group)
        assert cutoff[1] == f"{RULE.cutoffs[group]:.6g} or above"
        assert selection[2::2] == [f"{rate:.1%}", f"{rate / rates.max():.3f}"]
    bounds = {row[0]: row[2] for row in report.rows if row[-1] == "at least 95.0%"}
    assert bounds == {"Impact ratio": "at least 0.800", "Share selected": "at most 60.0%"}
    assert {"Nobody is decided by chance.", LAW} <= set(report.texts)
    assert "A theorem backs this" in report.text
    assert is_prominent(READS_GROUP, report)
    assert "Share selected" in report.images[0].itertext()


def test_one_cutoff_on_a_score_of_risk_reads_no_group(tmp_path):
    rows = FITTED.assign(score=-FITTED["score"])
    rule = cutoffs(rows, [sf.Share(at_most=0.3)], group_aware=False, lower_is_better=True)
    report = Report(rule, tmp_path)
    assert ["Everyone", f"{rule.cutoffs.iloc[0]:.6g} or below"] in report.rows
    assert LAW not in report.texts


def test_levelling_down_stands_under_the_verdict(tmp_path):
    rule = cutoffs(FITTED, [sf.Ratio(), sf.Share(at_most=0.25)])
    assert is_prominent("only by selecting fewer", Report(rule, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: classifier(group_aware=True), READS_GROUP),
        (lambda: classifier(["score", "group"]), READS_GROUP),
        (lambda: sf.certified_rule(lending("income", "group")), READS_GROUP),
        (lambda: sf.certified_rule(lending("income", "district")), "a proxy for the group"),
        (classifier, "a proxy for the group"),
    ],
)
def test_the_group_and_its_proxies_are_owned_up_to(make, said, tmp_path):
    text = Report(make(), tmp_path).text
    assert said in text
    assert LAW in text


@pytest.mark.slow
def test_an_aware_classifier_is_judged_by_a_belief_with_its_promised_figures(tmp_path):
    rows = FITTED.round({"score": 0})
    belief = sf.DirichletNetwork().fit("score", "repaid", "group", data=rows)
    report = Report(classifier(group_aware=True), tmp_path, belief=belief, rng=0)
    assert ["Figure", "Unconstrained", "This rule"] in report.rows
    assert "The parts of the rule" in report.texts


def test_a_rule_with_no_certificate_reports_its_inversions(tmp_path):
    # The second cell repays more often than the first, and is refused.
    counts = np.array([[[30, 30], [20, 20]], [[10, 10], [40, 40]]])
    belief = sf.DirichletNetwork().fit_counts(counts)
    rule = sf.bayes_rule(sf.DirichletNetwork().fit_counts(counts[::-1]))
    report = Report(rule, tmp_path, belief=belief, rng=0)
    assert is_prominent("50.0% of people are refused though someone with a lower score", report)


def test_a_long_table_is_abridged():
    cells = np.arange(500).repeat(4)
    rule = sf.bayes_rule(sf.DirichletNetwork().fit(cells, cells % 2, np.arange(2000) % 2))
    table = rule.statement()[1]
    assert "the first 40 of 500 rows" in table.title
    assert table.rows[:2] == [["0", "100.0%", "0.0%"], ["1", "0.0%", "100.0%"]]


@pytest.mark.parametrize("outcomes", [{}, {"y_true": None}])
def test_later_cases_get_a_section_and_their_denial_comes_first(outcomes, tmp_path):
    found = sf.evaluate(RULE, applicants(3000, 4, shift=1), **NAMED | outcomes)
    report = Report(RULE, tmp_path, evaluation=found)
    assert is_prominent("do not support the promise", report)
    ratio = "{:.3f} ({:.3f} to {:.3f})".format(*found.summary.loc["impact_ratio"])
    assert ["Impact ratio", ratio] in report.rows


def test_a_rules_labels_stay_text(tmp_path):
    rows = pd.DataFrame({"<i>": FITTED["score"], "z": np.resize(HOSTILE, len(FITTED))})
    options = {"sensitive_features": "z", "data": rows, "group_aware": True}
    report = Report(sf.cutoff_rule("<i>", FITTED["repaid"], **options), tmp_path)
    assert not report.tags & {"script", "i"}
    assert set(HOSTILE[:2]) <= set(report.texts) & set(report.images[0].itertext())
