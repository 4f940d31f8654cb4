"""A ratio is never cleared on rates of harm, where the table shows that 1 is the harm."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import subjfair as sf

CODE = "selection_favourable"
N = 8000
GROUP = pd.Series(np.repeat(["a", "b"], N // 2), name="group")
# Refusals of 80% and 90% have a ratio of 0.89, and so approvals have one of 0.5.
DENIED = pd.Series(np.concatenate([np.arange(N // 2) % 10 < n for n in (8, 9)]).astype(int))


def audited(decisions, y=None, **options):
    return sf.audit(y, decisions, sensitive_features=GROUP, rng=0, **options)


def ratio(result):
    return tuple(result.gaps.loc["impact_ratio", ["observed", "verdict"]])


def risky_people():
    rng = np.random.default_rng(0)
    risk = expit(rng.normal(0.8 + 0.5 * (GROUP == "b")))
    cases = pd.DataFrame({"p": risk, "group": GROUP, "band": np.digitize(risk, [0.3, 0.5, 0.7])})
    return cases.assign(two_year_recid=rng.binomial(1, risk))


@pytest.mark.parametrize(
    "name",
    [
        *("denied", "is_rejected", "OfferDeclined", "DETAINED", "not_hired", "high_risk"),
        *("low_income_denied", "denied_no_docs", "unapproved", "not_yet_approved"),
        *("no_job_offer", "no_longer_eligible"),
    ],
)
def test_a_column_of_refusals_has_no_verdict_until_the_good_decision_is_named(name):
    result = audited(DENIED.rename(name))
    assert result.gaps["verdict"].to_dict() == {
        "demographic_parity": "exceeds",
        "impact_ratio": "undecided",
    }
    assert result.assumptions.refuted == (CODE,)
    assert ratio(audited(DENIED.rename(name), selected=0)) == (pytest.approx(0.5), "exceeds")
    assert ratio(audited(DENIED.rename(name), selected=1)) == (pytest.approx(8 / 9), "within")


@pytest.mark.parametrize(
    "name", [None, "y", "hired", "approval_flag", "not_denied", "passed_fraud_check", "resident"]
)
def test_any_other_column_is_judged_and_the_verdict_names_its_decision(name):
    result = audited(DENIED.rename(name), promises=sf.Ratio())
    assert ratio(result) == (pytest.approx(8 / 9), "within")
    assert "decision 1" in result.findings().headline


def test_an_initial_is_named_by_its_column():
    initials = DENIED.map({1: "Y", 0: "N"}).rename("denied")
    result = audited(initials, np.repeat(["Y", "N"] * (N // 20), 10), positive="Y")
    assert result.assumptions.refuted == (CODE,)


@pytest.mark.parametrize(("unknown_for", "verdict"), [(1, "undecided"), (0, "within")])
def test_those_who_have_no_outcomes_are_taken_to_be_the_refused(unknown_for, verdict):
    default = pd.Series(np.arange(N) // 10 % 2, name="default").mask(DENIED.eq(unknown_for))
    result = audited(DENIED, default, missing_outcomes="unknown")
    assert ratio(result) == (pytest.approx(8 / 9), verdict)


def test_a_running_monitor_still_reads_the_name_of_the_decisions():
    monitor = sf.Monitor(sf.Ratio()).update(None, DENIED.to_numpy(), sensitive_features=GROUP)
    with pytest.raises(sf.InputError, match="denied"):
        monitor.update(None, DENIED[:999].rename("denied"), sensitive_features=GROUP[:999])


def test_the_name_is_read_in_an_engine_at_a_cutoff_and_of_probabilities():
    table = pd.DataFrame({"denied": DENIED, "p_deny": 0.05 + 0.9 * DENIED, "group": GROUP})
    for data, column, options in [
        (pl.from_pandas(table).lazy(), "denied", {}),
        (table, "p_deny", {"cutoff": 0.5}),
        (table, "p_deny", {"randomized": True}),
    ]:
        result = sf.audit(None, column, sensitive_features="group", data=data, **options)
        assert result.assumptions.refuted == (CODE,)


@pytest.mark.parametrize(
    ("outcome", "rates", "verdict"),
    [
        ("default", (0.2, 0.6), "undecided"),
        ("default", (0.6, 0.2), "within"),
        ("not_in_default", (0.2, 0.6), "within"),
        ("no_two_year_recid", (0.2, 0.6), "within"),
        ("y", (0.6, 0.2), "undecided"),
        ("y", (0.2, 0.6), "within"),
    ],
)
def test_the_outcomes_speak_for_a_column_whose_name_does_not(outcome, rates, verdict):
    y = pd.Series(np.random.default_rng(0).binomial(1, np.take(rates, DENIED)), name=outcome)
    assert ratio(audited(DENIED, y))[1] == verdict
    assert ratio(audited(DENIED.rename("approved"), y))[1] == "within"


def test_gaps_alone_need_no_good_decision():
    gap = sf.Gap("demographic_parity", at_most=0.2)
    result = audited(DENIED.rename("denied"), promises=gap)
    assert result.gaps["verdict"].tolist() == ["within"]
    assert not result.assumptions.refuted


def test_a_comparison_has_no_verdict_on_a_ratio_of_refusals():
    table = pd.DataFrame({"denied": DENIED, "new": np.tile(DENIED[: N // 2], 2), "group": GROUP})
    for selected, verdict in {None: "undecided", 0: "fairer"}.items():
        result = sf.compare(
            None, ["denied", "new"], sensitive_features="group", data=table, selected=selected
        )
        assert result.changes.loc[("new", "impact_ratio"), "verdict"] == verdict


def test_a_monitor_and_a_funnel_ask_which_decision_selects():
    table = pd.DataFrame({"denied": DENIED, "hired": 1 - DENIED, "group": GROUP})
    columns = {"sensitive_features": "group", "data": table}
    monitor = sf.Monitor(sf.Ratio())
    with pytest.raises(sf.InputError) as refused:
        monitor.update(None, "denied", **columns)
    assert refused.value.argument == "selected"
    assert not len(monitor.batches)
    assert sf.Monitor(sf.Ratio(), selected=0).update(None, "denied", **columns).verdict == "exceeds"

    with pytest.raises(sf.InputError, match=r"'denied'.*harm") as refused:
        sf.audit_stages(["denied", "hired"], **columns)
    assert refused.value.argument == "selected"


def test_a_monitor_reads_the_first_outcomes_too():
    cases = risky_people()
    cases["prediction"] = (cases["p"] > 0.5).astype(int)
    with pytest.raises(sf.InputError) as refused:
        sf.Monitor(sf.Ratio()).update(
            "two_year_recid", "prediction", sensitive_features="group", data=cases
        )
    assert refused.value.argument == "selected"


def test_a_monitor_takes_a_first_batch_in_which_nobody_is_selected():
    batch = pd.DataFrame({"y": [0, 1, 0, 1], "d": 0, "group": [*"aabb"]})
    monitor = sf.Monitor(sf.Ratio()).update("y", "d", sensitive_features="group", data=batch)
    assert monitor.verdict == "undecided"


def test_scores_that_foretell_a_harm_have_no_verdict_on_the_ratio_of_high_ones():
    columns = {"sensitive_features": "group", "data": risky_people()}
    promise = sf.Ratio(at_least=0.99)
    result = sf.audit_scores("two_year_recid", "p", promises=promise, **columns)
    assert result.gaps["verdict"].tolist() == ["undecided"]
    assert result.assumptions.refuted == ("scores_oriented",)
    result = sf.audit_scores(
        "two_year_recid", "p", promises=promise, positive=0, lower_is_better=True, **columns
    )
    assert result.gaps["verdict"].tolist() == ["exceeds"]


def belief_in(cases):
    return sf.DirichletNetwork().fit("band", "two_year_recid", "group", data=cases)


CALLS = {
    "certified": lambda cases: sf.certified_rule(belief_in(cases), promises=sf.Ratio()),
    "cut-offs": lambda cases: sf.cutoff_rule(
        "p", "two_year_recid", sensitive_features="group", data=cases
    ),
    "cut-offs with no outcomes": lambda cases: sf.cutoff_rule(
        cases["p"].rename("p_default"), None, sensitive_features=GROUP
    ),
    "words": lambda cases: sf.cutoff_rule(
        cases["p"],
        cases["two_year_recid"].map({0: "repaid", 1: "defaulted"}),
        sensitive_features=GROUP,
        positive="defaulted",
    ),
    "classifier": lambda cases: sf.FairClassifier(LogisticRegression(), promises=sf.Ratio()).fit(
        cases[["p"]], cases["two_year_recid"], sensitive_features=GROUP
    ),
    "evaluate": lambda cases: sf.evaluate(
        sf.bayes_rule(belief_in(cases)), belief_in(cases), criteria=sf.Ratio()
    ),
    "search": lambda cases: sf.search_alternatives(
        lambda rows: rows["p"],
        cases[["p"]],
        cases["two_year_recid"],
        sensitive_features=GROUP,
        cutoff=0.5,
    ),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_rule_promises_no_ratio_of_predicted_harms(call):
    with pytest.raises(sf.InputError, match="harm") as refused:
        CALLS[call](risky_people())
    assert refused.value.argument == "selected"


@pytest.mark.parametrize("named", [{"positive": 0}, {"selected": 0}])
def test_once_the_good_side_is_named_four_fifths_holds_of_releases(named):
    cases = risky_people()
    rule = sf.cutoff_rule(
        "p",
        "two_year_recid",
        sensitive_features="group",
        data=cases,
        lower_is_better=True,
        group_aware=True,
        rng=0,
        **named,
    )
    released = (rule.decide(cases) == 0).groupby(GROUP).mean()
    assert released.min() / released.max() >= 0.8


def test_a_risk_score_that_is_high_for_those_who_repay_needs_no_more():
    cases = sf.datasets.make_lending(3000, scored=True, rng=0).rename(columns={"score": "risk"})
    columns = {"sensitive_features": "group", "data": cases}
    assert not sf.audit_scores("repaid", "risk", **columns).assumptions.refuted
    rule = sf.cutoff_rule("risk", "repaid", group_aware=True, rng=0, **columns)
    assert rule.certificate.selected == (1,)


def test_a_utility_that_lends_against_the_bad_outcome_needs_no_more():
    lending = [[0, 3], [0, -1]]
    rule = sf.certified_rule(
        belief_in(risky_people()), lending, promises=sf.Ratio(at_least=0.5), rng=0
    )
    assert rule.certificate.selected == (1,)
    assert rule.table[1].iloc[0] > rule.table[1].iloc[-1]
