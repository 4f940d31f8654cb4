import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import subjfair as sf
from tests.cutoffs.scores import MEANS, applicants, fit, true_accuracy, true_rates, true_ratio

SCORE, REPAID, GROUP = CASES = applicants(4000)
FRAME = pd.DataFrame({"score": SCORE, "repaid": REPAID, "sex": np.array(["m", "f"])[GROUP]})
SURE = {"credibility": 0.9999}


def best_accuracy(aware):
    grid = np.linspace(-1.5, 1, 126)
    pairs = np.array([(a, b) for a in grid for b in (grid if aware else [a])])
    rates = stats.norm.sf(pairs - MEANS[:2])
    allowed = pairs[
        (rates.min(axis=1) >= 0.8 * rates.max(axis=1)) & (rates[:, 1] < 0.83 * rates[:, 0])
    ]
    return max(map(true_accuracy, allowed))


@pytest.mark.slow
@pytest.mark.parametrize("aware", [False, True])
@pytest.mark.parametrize("exact", [False, True])
def test_on_many_rows_it_nears_the_best_cutoffs_in_the_population(aware, exact):
    rule = fit(*applicants(200_000), group_aware=aware, exact=exact, **SURE)
    assert true_ratio(rule) >= 0.8
    assert true_accuracy(rule.cutoffs.to_numpy()) > best_accuracy(aware) - (
        0.005 if aware else 0.02
    )
    assert rule.cutoffs.nunique() == 1 + aware
    assert rule.certificate.basis == ("theorem" if exact else "posterior")


@pytest.mark.parametrize("step", [None, 0.25])
def test_it_selects_whoever_reaches_their_cutoff_every_time(step):
    score, repaid, group = applicants(8000, step=step)
    rule = fit(score, repaid, group, group_aware=True)
    expected = score >= rule.cutoffs.to_numpy()[group]
    for decided in (rule.decide(score, group), rule.decide(score, sensitive_features=group, rng=1)):
        np.testing.assert_array_equal(decided, expected)
    assert rule.decide(rule.cutoffs[1], 1).item() == 1
    effects = rule.certificate.effects
    np.testing.assert_allclose(effects.by_group["after"], pd.Series(expected).groupby(group).mean())
    assert (effects.by_chance, effects.largest_inversion) == (0, 0)
    assert rule.certificate.utility == pytest.approx(np.mean(expected == repaid))
    assert not any("drawn" in assumption for assumption in rule.certificate.assumptions)


def test_a_score_of_risk_gives_the_same_decisions():
    higher = fit(*CASES, group_aware=True)
    lower = fit(-SCORE, REPAID, GROUP, group_aware=True, lower_is_better=True)
    pd.testing.assert_series_equal(lower.cutoffs, -higher.cutoffs)
    pd.testing.assert_series_equal(lower.decide(-SCORE, GROUP), higher.decide(SCORE, GROUP))
    with pytest.raises(sf.InputError, match=r"suits them less. Give lower_is_better=True"):
        fit(-SCORE, REPAID, GROUP)


def test_only_the_order_of_the_scores_matters():
    one, other = (fit(score, REPAID, GROUP, group_aware=True) for score in (SCORE, np.exp(SCORE)))
    pd.testing.assert_series_equal(one.decide(SCORE, GROUP), other.decide(np.exp(SCORE), GROUP))


@pytest.mark.parametrize("table", [FRAME, pl.from_pandas(FRAME)], ids=["pandas", "polars"])
def test_columns_are_found_by_name(table):
    rule = fit("score", "repaid", "sex", data=table, group_aware=True, **SURE)
    assert np.min(rates := true_rates_by_name(rule)) / np.max(rates) >= 0.8
    np.testing.assert_array_equal(
        rule.decide(table), rule.cutoffs[FRAME["sex"]].to_numpy() <= SCORE
    )


def true_rates_by_name(rule):
    return stats.norm.sf(rule.cutoffs[["m", "f"]].to_numpy() - MEANS[:2])


def test_costs_move_the_cutoff_to_where_a_loan_breaks_even():
    utility = pd.DataFrame({"approve": [-5, 1], "refuse": [0, 0]})
    rule = fit(*applicants(100_000), utility=utility, promises=sf.Ratio(at_least=0.1))
    assert rule.cutoffs[0] == pytest.approx(np.log(5) / 2, abs=0.1)
    assert rule.decide([3, -3]).tolist() == ["approve", "refuse"]
    assert "To be selected is to get the decision 'approve'." in rule.certificate.assumptions


def test_a_promise_that_costs_nothing_keeps_one_cutoff():
    rule = fit(*CASES, group_aware=True, promises=sf.Ratio(at_least=0.2))
    assert rule.cutoffs.nunique() == 1
    assert not rule.certificate.constrained


def test_selection_rates_need_no_outcomes():
    chance, options = stats.logistic.cdf(2 * SCORE), {"group_aware": True, **SURE}
    rule = fit(chance, None, GROUP, **options)
    cutoffs = stats.logistic.ppf(rule.cutoffs.to_numpy()) / 2
    rates = stats.norm.sf(cutoffs - MEANS[:2])
    assert rates[1] >= 0.8 * rates[0]
    assert true_accuracy(cutoffs) > best_accuracy(True) - 0.02
    assert rule.certificate.gaps.index.tolist() == ["demographic_parity", "impact_ratio"]
    assert "take the scores at their word" in str(rule.certificate).replace("takes", "take")

    filled = fit(SCORE, None, GROUP, promises=sf.Share(at_most=0.3), **SURE)
    assert 0.24 < true_rates(filled) @ [0.6, 0.4] <= 0.3
    with pytest.raises(sf.InputError, match="do not say how many"):
        fit(SCORE, None, GROUP)
    with pytest.raises(sf.InputError, match="No outcome is known"):
        fit(chance, None, GROUP, promises=sf.Gap())


def test_a_count_is_that_many_people_and_a_cluster_is_one():
    score, repaid, group = applicants(30_000, step=0.1)
    totals = pd.DataFrame({"s": score, "y": repaid, "z": group}).value_counts().reset_index()
    options = {"group_aware": True, "exact": False}
    rule = fit("s", "y", "z", data=totals, counts="count", **options)
    rows = fit(score, repaid, group, **options)
    pd.testing.assert_frame_equal(rule.certificate.gaps, rows.certificate.gaps)
    proved = fit("s", "y", "z", data=totals, counts="count", group_aware=True, **SURE)
    assert 0.8 <= true_ratio(proved) < 0.95

    thrice = [np.tile(each, 3) for each in CASES]
    once, again = fit(*CASES, **options), fit(*thrice, clusters=np.arange(12_000) % 4000, **options)
    widths = [
        np.ptp(r.certificate.gaps.loc["impact_ratio", ["lower", "upper"]]) for r in (once, again)
    ]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)
    with pytest.raises(sf.InputError, match="theorem needs each row"):
        fit(*thrice, clusters=np.arange(12_000) % 4000, exact=True)


@pytest.mark.parametrize("exact", [False, True])
def test_no_rule_names_the_promise_and_a_limit_that_works(exact):
    promises = [sf.Ratio(), sf.Share(at_most=0.3)]
    with pytest.raises(sf.NoRuleError, match="More rows would not help") as refused:
        fit(*CASES, promises=promises, exact=exact)
    error = pickle.loads(pickle.dumps(refused.value))
    assert repr(error.nearest) in str(error)
    assert error.rows is None
    mended = [error.nearest if each == error.promise else each for each in promises]
    assert fit(*CASES, promises=mended, exact=exact).certificate.promises == tuple(mended)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_no_rule_says_about_how_many_rows_would_do():
    options = {"promises": [sf.Ratio(at_least=0.9), sf.Share(at_most=0.2)], "group_aware": True}
    with pytest.raises(sf.NoRuleError, match="rows in all would certify") as refused:
        fit(*applicants(1000), **options)
    assert fit(*applicants(refused.value.rows, 1), **options).certificate.bound == 0.9
    with pytest.raises(sf.NoRuleError):
        fit(*applicants(refused.value.rows // 4, 2), **options)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("aware", [False, True])
@pytest.mark.parametrize("n", [6, 20])
@pytest.mark.filterwarnings("ignore:The rule earns less than giving everyone")
def test_a_few_rows_give_a_constant_rule_and_the_reason(n, aware, exact):
    score, repaid, group = np.arange(n), np.arange(n) > n * 0.7, np.arange(n) % 2
    options = {"group_aware": aware, "exact": exact}
    with pytest.warns(sf.SubjfairWarning, match="nearly constant"):
        assert (
            fit(score, repaid, group, **options).decide(score, group).all()
        )  # Nobody has no ratio.
    with pytest.warns(sf.SubjfairWarning, match="nearly constant"):
        assert (
            not fit(score, repaid, group, promises=sf.Gap(), **options).decide(score, group).any()
        )


def test_a_rule_that_earns_less_than_refusing_everyone_says_so():
    with pytest.warns(sf.SubjfairWarning, match="earns less than giving everyone the decision 0"):
        fit(*CASES, utility=[[0, -10], [0, 1]], exact=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": np.append(np.nan, SCORE[1:])}, "missing or infinite in 1 row"),
        ({"score": SCORE.astype(str).astype(object) + "%"}, "must hold numbers"),
        ({"score": np.c_[SCORE, SCORE]}, "one column"),
        ({"repaid": np.ones(4000)}, "two outcomes"),
        ({"repaid": np.array(["no", "yes"])[REPAID]}, "which of 'no', 'yes' is"),
        ({"group": np.zeros(4000)}, "two or more groups"),
        ({"utility": np.eye(2, 3), "selected": 1}, "must be the last"),
        ({"promises": sf.Gap("calibration")}, "criterion must be one of"),
        ({"missing_outcomes": "unknown"}, "missing_outcomes must be"),
    ],
)
def test_bad_input_is_refused_by_name(change, message):
    with pytest.raises(sf.InputError, match=message):
        fit(**{"score": SCORE, "repaid": REPAID, "group": GROUP} | change)


def test_an_aware_rule_refuses_a_group_that_it_never_saw():
    rule = fit(*CASES, group_aware=True)
    with pytest.raises(sf.InputError, match="needs sensitive_features"):
        rule.decide(SCORE)
    with pytest.raises(sf.InputError, match="holds 7"):
        rule.decide([0.5], [7])


def test_bare_scores_of_repeated_people_count_once_and_ties_do_not():
    rng = np.random.default_rng(0)
    score, group = rng.random(2000), rng.integers(0, 2, 2000)
    good = rng.random(2000) < score
    repeated = [np.tile(column[:400], 5) for column in (score, good, group)]
    assert fit(*repeated).certificate.basis == "posterior"
    for tied in (score.round(2), score.argsort().argsort() // 10):
        assert not fit(tied, good, group).certificate.caveats
