"""Audits with outcomes or groups missing."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression

import subjfair as sf
from tests.audit.rows import assert_same, audit_of, run, run_json, totals_of

OPPORTUNITY, PARITY = sf.Gap("equal_opportunity"), sf.Gap("demographic_parity")
TPR = "true_positive_rate"
WIDE = {"promises": [sf.Gap("demographic_parity", 1)]}
ENDS = ["lower", "upper"]


def with_missing(table, **refused):
    rows = [(np.nan, 0, z, n) for z, n in refused.items()]
    return pd.concat([table, pd.DataFrame(rows, columns=table.columns)], ignore_index=True)


def lender(n, rng):
    """Scores foretell outcomes rightly, and the proxy is calibrated."""
    chance = rng.beta(1, 1.5, n)
    minority = rng.random(n) < chance
    score = rng.normal(-0.6 * minority)
    table = pd.DataFrame({"score": score, "d": (score > 0) * 1, "b": chance, "a": 1 - chance})
    good = rng.random(n) < special.expit(0.5 + score)
    return table.assign(y=good * 1, z=np.where(minority, "b", "a"))


@pytest.fixture
def loans():
    return lender(6000, np.random.default_rng(0))


def test_with_no_assumption_the_refused_may_all_be_good_or_all_bad():
    table = with_missing(totals_of(a=(6e6, 1e6, 2e6, 0), b=(3e6, 0, 1e6, 0)), a=1e6, b=6e6)
    result = audit_of(table, missing_outcomes="unknown", promises=[OPPORTUNITY, PARITY])
    rates = result.by_group.xs(TPR, level="metric")
    assert rates[ENDS].to_numpy().ravel() == pytest.approx([6 / 8, 6 / 7, 1 / 3, 1], abs=1e-3)
    assert rates["observed"].isna().all()
    assert result.gaps[ENDS].iloc[0].tolist() == pytest.approx([0, 6 / 7 - 1 / 3], abs=1e-3)
    assert result.gaps.loc["demographic_parity", "observed"] == pytest.approx(0.4)
    assert "missing for 7,000,000 cases, of which nothing is assumed" in result.describe()


@pytest.mark.parametrize("assumed", ["unknown", "at_random"])
def test_selection_rates_use_every_row_and_the_approved_alone_clear_nothing(loans, assumed):
    hidden = loans.assign(y=loans.y.where(loans.d == 1))
    result = audit_of(hidden, missing_outcomes=assumed)
    pd.testing.assert_frame_equal(result.selection, audit_of(loans).selection)
    assert result.gaps.loc["equal_opportunity", "verdict"] == "undecided"
    for metric in ("selection_rate", "positive_predictive_value"):
        found, whole = (r.by_group.xs(metric, level="metric") for r in (result, audit_of(loans)))
        pd.testing.assert_frame_equal(found, whole)


def test_an_assumption_about_nothing_changes_nothing(loans):
    assert_same(audit_of(loans, missing_outcomes="unknown"), audit_of(loans))


def test_a_random_few_outcomes_give_the_delta_methods_interval():
    table = with_missing(totals_of(a=(30e3, 1200, 10e3, 1800), b=(9, 9, 9, 9)), a=57e3)
    found = audit_of(table, missing_outcomes="at_random").by_group.loc[("a", TPR)]
    rate = 0.4 * 0.75 / (0.4 * 0.75 + 0.6 * 0.4)
    log_odds_error = np.sqrt(1 / 40e3 + 1 / 60e3 + 0.25 / 30e3 + 0.6 / 1200)
    assert found["observed"] == pytest.approx(rate)
    width = 2 * 1.96 * rate * (1 - rate) * log_odds_error
    assert found["upper"] - found["lower"] == pytest.approx(width, rel=0.08)


def test_a_few_missing_outcomes_leave_the_complete_bounds():
    table = totals_of(a=(6000, 4000, 50, 50), b=(5000, 5000, 50, 50))
    whole = audit_of(table, promises=OPPORTUNITY).gaps
    result = audit_of(with_missing(table, a=1), missing_outcomes="unknown", promises=OPPORTUNITY)
    assert result.gaps[ENDS].iloc[0].tolist() == pytest.approx([*whole[ENDS].iloc[0]], abs=1.5e-3)
    assert result.reasons.iloc[0].tolist()[:3] == [TPR, "b", "a"]


@pytest.mark.slow
def test_noise_among_many_groups_proves_no_gap():
    rng, runs, proven = np.random.default_rng(0), 40, 0
    for _ in range(runs):
        groups = {z: rng.multinomial(4000, [0.25] * 4) for z in "abcdefgh"}
        table = with_missing(totals_of(**groups), **dict.fromkeys(groups, 2000))
        options = {"promises": OPPORTUNITY.restated(1), "credibility": 0.8}
        proven += audit_of(table, missing_outcomes="at_random", **options).gaps["lower"].item() > 0
    assert proven <= stats.binom.ppf(1 - 1e-4, runs, 0.2)


def extrapolated(loans, gamma, **options):
    hidden = loans.assign(y=loans.y.where(loans.d == 1))
    return audit_of(hidden, missing_outcomes=sf.Extrapolated("score", gamma), **options)


def test_extrapolation_follows_each_groups_own_regression():
    loans = lender(400_000, np.random.default_rng(0))
    found = extrapolated(loans, 2, promises=OPPORTUNITY.restated(1)).by_group
    for group, own in loans.groupby("z"):
        approved, refused = own[own.d == 1], own[own.d == 0]
        fit = LogisticRegression(C=1e6).fit(approved[["score"]], approved.y)
        log_odds = special.logit(fit.predict_proba(refused[["score"]])[:, 1].mean())
        good = special.expit(log_odds + np.log([1, 2, 1 / 2])) * len(refused)
        rate, least, most = approved.y.sum() / (approved.y.sum() + good)
        observed, _, lower, upper = found.loc[(group, TPR)].iloc[1:]
        assert observed == pytest.approx(rate, abs=2e-3)
        assert least - 0.025 < lower < least - 0.002
        assert most + 0.002 < upper < most + 0.025


@pytest.mark.slow
def test_extrapolated_intervals_miss_as_often_as_they_say():
    rng, runs, misses = np.random.default_rng(0), 40, 0
    scores = np.linspace(-6, 6, 6001)
    good = stats.norm.pdf(scores) * special.expit(0.5 + scores)
    truth = good[scores > 0].sum() / good.sum()
    for _ in range(runs):
        result = extrapolated(lender(3000, rng), 1, credibility=0.7, **WIDE)
        lower, upper = result.by_group.loc[("a", TPR), ENDS]
        misses += not lower <= truth <= upper
    assert misses <= stats.binom.ppf(1 - 1e-3, runs, 0.3)


def test_the_verdict_changes_at_the_gamma_that_is_reported():
    loans = lender(60_000, np.random.default_rng(0))
    result = extrapolated(loans, 1, promises=OPPORTUNITY)
    verdicts = result.sensitivity.loc["equal_opportunity", "verdict"]
    last = verdicts.index[verdicts == "exceeds"].max()
    assert f"broken up to a factor of Γ = {last:g}" in result.describe()
    again = [
        extrapolated(loans, g, promises=OPPORTUNITY).gaps["verdict"].item()
        for g in (last, last + 0.011)
    ]
    assert again == ["exceeds", "undecided"]
    assert "within a factor of 1 of what the score predicts" in result.describe()
    assert sf.plots.plot_sensitivity(result).lines[0].get_ydata() == [5, 5]


def test_following_up_as_many_as_advised_gives_the_margin_promised():
    rng = np.random.default_rng(0)
    loans = lender(20_000, rng)
    hidden = loans.assign(y=loans.y.where(loans.d == 1))
    result = audit_of(hidden, missing_outcomes="unknown", promises=OPPORTUNITY)
    rows = int(result.reasons["more_rows"].item())
    assert f"roughly {rows} of the {(loans.d == 0).sum():,} refused" in result.describe()
    asked = rng.choice(loans.index[loans.d == 0], rows, replace=False)
    hidden.loc[asked, "y"] = loans.y[asked]
    gap = audit_of(hidden, missing_outcomes="at_random", promises=OPPORTUNITY).gaps.iloc[0]
    assert gap["upper"] - gap["observed"] == pytest.approx(0.05, abs=0.015)


def test_copies_of_one_person_add_no_known_outcomes(loans):
    hidden = loans.assign(y=loans.y.where((loans.d == 1) | (loans.index % 9 == 0))).reset_index()
    once = audit_of(hidden, missing_outcomes="at_random").by_group
    copied = audit_of(
        pd.concat([hidden] * 3), missing_outcomes="at_random", clusters="index"
    ).by_group
    assert copied[ENDS].to_numpy() == pytest.approx(once[ENDS].to_numpy(), abs=0.01)


def by_proxy(table, known=None, outcome=None, **options):
    given = {"sensitive_features": known, "group_probabilities": ["a", "b"], "rng": 0}
    given["proxy_assumption"] = None if known else "calibrated"
    counts = "w" if "w" in table else None
    return sf.audit(outcome, "d", data=table, counts=counts, **given | options)


@pytest.mark.parametrize("seed", range(3))
def test_bounds_from_a_proxy_alone_are_those_of_a_linear_programme(seed):
    """The unknowns are the group's mass in each cell, with the missing refused split by outcome."""
    rng = np.random.default_rng(seed)
    chances = rng.permutation([0.05, 0.4, 0.93])
    cells = [(1, 1), (0, 1), (1, 0), (0, 0), (np.nan, 0)]
    masses = rng.dirichlet([9, 2, 3, 2, 1], 3) / 3
    rows = [
        (*c, p, 1 - p, round(1e9 * m))
        for p, ms in zip(chances, masses, strict=True)
        for c, m in zip(cells, ms, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["y", "d", "a", "b", "w"])
    result = by_proxy(table, outcome="y", missing_outcomes="unknown", **WIDE)

    def extreme(hit, miss, sign):
        def excess(rate):
            costs = sign * np.tile((1 - rate) * np.array(hit) - rate * np.array(miss), 3)
            limits = [(0, mass) for mass in masses.ravel()]
            margins = {"A_eq": np.eye(3).repeat(5, axis=1), "b_eq": chances / 3}
            return optimize.linprog(costs, bounds=limits, **margins).fun + 1e-12

        ends = excess(0), excess(1)
        return optimize.brentq(excess, 0, 1) if ends[0] * ends[1] < 0 else (1 - sign) / 2

    selection = [extreme([1, 1, 0, 0, 0], [0, 0, 1, 1, 1], sign) for sign in (1, -1)]
    good = [extreme([1, 0, 0, 0, 0], [0, 0, 1, 0, sign == 1], sign) for sign in (1, -1)]
    found = result.by_group.loc["a"].loc[["selection_rate", TPR], ENDS]
    assert found.to_numpy() == pytest.approx(np.array([selection, good]), abs=1e-3)


def test_a_proxy_that_weighting_would_clear_gives_no_verdict(loans):
    loans = loans.assign(b=0.38 + loans.b / 20, a=0.62 - loans.b / 20)
    weighted = [np.average(loans.d, weights=loans[group]) for group in "ab"]
    assert np.ptp(weighted) < 0.02 < 0.15 < audit_of(loans).gaps["observed"].iloc[0]
    result = by_proxy(loans)
    assert set(result.gaps["verdict"]) == {"undecided"}
    assert result.gaps["observed"].isna().all()
    assert result.selection is None
    assert "assume that the probabilities are calibrated" in result.describe().splitlines()[0]
    assert "Learning the groups of roughly" in result.describe()


def test_a_perfect_proxy_is_as_good_as_the_groups_and_rows_without_one_widen_it(loans):
    loans = loans.assign(a=(loans.z == "a") * 1.0, b=(loans.z == "b") * 1.0)
    found, whole = (
        r.by_group.xs("selection_rate", level="metric")[ENDS]
        for r in (by_proxy(loans), audit_of(loans))
    )
    assert found.to_numpy() == pytest.approx(whole.to_numpy(), abs=3e-3)
    loans.loc[:599, ["a", "b"]] = np.nan
    wider = by_proxy(loans).by_group[ENDS].to_numpy()
    assert (np.diff(wider) > np.diff(whole.to_numpy()) + 0.05).all()


def test_a_random_few_groups_give_the_delta_methods_interval_whatever_the_proxy_says():
    known = [(1, "a", 1400), (1, "b", 600), (0, "a", 1000), (0, "b", 1000)]
    table = pd.DataFrame([*known, (1, None, 398e3), (0, None, 598e3)], columns=["d", "z", "w"])
    found = by_proxy(table.assign(a=0.01, b=0.99), "z").by_group.loc[("b", "selection_rate")]
    rate = 0.4 * 0.3 / (0.4 * 0.3 + 0.6 * 0.5)
    width = 2 * 1.96 * rate * (1 - rate) * np.sqrt(0.7 / 600 + 0.5 / 1000)
    assert found["observed"] == pytest.approx(rate)
    assert found["upper"] - found["lower"] == pytest.approx(width, rel=0.08)


def test_one_survey_mends_both_outcomes_and_groups():
    rng = np.random.default_rng(0)
    loans = lender(100_000, rng)
    asked = rng.random(len(loans)) < 0.05
    seen = loans.assign(y=loans.y.where(asked | (loans.d == 1)), z=loans.z.where(asked))
    options = {"missing_outcomes": "at_random", "credibility": 0.999, "promises": OPPORTUNITY}
    result = by_proxy(seen, "z", "y", **options)
    lower, upper = result.gaps[ENDS].iloc[0]
    assert 0.05 < lower < audit_of(loans).gaps.loc["equal_opportunity", "observed"] < upper < 0.4
    assert "random few" in result.describe().splitlines()[0]


def test_people_who_chose_to_give_their_group_are_noticed(loans):
    told = np.random.default_rng(1).random(len(loans)) < np.where(loans.z == "a", 0.3, 0.05)
    result = by_proxy(loans.assign(z=loans.z.where(told)), "z")
    assert result.assumptions.refuted == ("groups_missing_at_random",)
    assert set(result.gaps["verdict"]) == {"undecided"}


@pytest.mark.parametrize("fault", ["groups known by outcome", "outcomes by group", "old cut-off"])
def test_rows_that_refute_the_assumption_get_no_verdict(fault):
    rng = np.random.default_rng(0)
    loans, luck = lender(20_000, rng), rng.random((2, 20_000))
    options = {"missing_outcomes": "at_random", "promises": sf.Gap("equal_opportunity", 0.9)}
    if fault == "old cut-off":
        seen, options["cutoff"] = (
            loans.assign(y=loans.y.where(loans.score > -0.5), d=loans.score),
            0,
        )
    elif fault == "outcomes by group":
        known = (loans.d == 1) | (luck[0] < np.where(loans.z == "a", 0.15, 0.5))
        seen, options = (
            loans.assign(y=loans.y.where(known), z=loans.z.where(luck[1] < 0.3)),
            options | PROXY,
        )
    else:
        seen, options = (
            loans.assign(z=loans.z.where(luck[0] < 0.05 + 0.15 * loans.y)),
            options | PROXY,
        )
    result = audit_of(seen, **options)
    assert result.gaps["verdict"].item() == "undecided"
    lacking = "groups" if fault == "groups known by outcome" else "outcomes"
    assert result.assumptions.refuted == (f"{lacking}_missing_at_random",)


@pytest.mark.parametrize("merged", ["pool", "column", "decisions"])
def test_outcomes_are_filled_in_before_anything_is_merged(merged):
    """The second and third groups, or decisions, are followed up at different rates."""
    table = totals_of(
        a=(8000, 600, 2000, 2400), b=(4000, 500, 1000, 2000), c=(4000, 150, 1000, 100)
    )
    table = with_missing(table, a=7000, b=2500, c=4750).assign(sex=lambda t: t.z > "a")
    options = {"missing_outcomes": "at_random", "promises": OPPORTUNITY}
    found, truth = (True, TPR), 8000 / (8000 + 1000 + 3000)
    if merged == "pool":
        result, found = audit_of(table, pool=["b", "c"], **options), ("b + c", TPR)
    elif merged == "column":
        result = audit_of(table, ["sex", "z"], **options).by_column["sex"]
    else:
        table["d"] = np.where(table.d == 1, "kept", table.z)
        result = audit_of(table, "sex", selected=["a", "b", "c"], **options)
        truth = 1 - truth
    assert result.by_group.loc[found, "observed"] == pytest.approx(truth)


def test_outcomes_known_for_other_reasons_are_never_planned_as_a_random_few():
    table = with_missing(
        totals_of(a=(4000, 1500, 1000, 1000), b=(4000, 1500, 1000, 1000)), a=2500, b=2500
    )
    result = audit_of(table, missing_outcomes="unknown", promises=OPPORTUNITY)
    assert 2500 < result.reasons["more_rows"].item() < 5000
    assert "if the rest are then taken as unknown" in result.describe()


def test_a_few_extreme_scores_do_not_flatten_the_extrapolation():
    loans = lender(40_000, np.random.default_rng(0))
    best = loans.index[(loans.d == 1) & (loans.y == 1)][:40]
    wild = loans.assign(score=loans.score.mask(loans.index.isin(best), 1e6))
    one, other = (extrapolated(t, 1, **WIDE).by_group["observed"].to_numpy() for t in (loans, wild))
    assert other == pytest.approx(one, abs=0.01)


def test_any_gamma_is_no_assumption_even_where_the_refused_have_a_code_for_a_score(loans):
    coded = loans.assign(score=loans.score.where(loans.d == 1, -500))
    result = extrapolated(coded, 2, promises=OPPORTUNITY)
    assert result.assumptions.refuted == ("scores_foretell",)
    assert set(result.sensitivity["verdict"]) == {"undecided"}
    assert "scores_foretell" in sf.plots.plot_sensitivity(result).get_title()
    hidden = loans.assign(y=loans.y.where(loans.d == 1))
    unknown = audit_of(hidden, missing_outcomes="unknown", promises=OPPORTUNITY)
    last = result.sensitivity["upper"].iloc[-1]
    assert last == pytest.approx(unknown.gaps["upper"].item(), abs=0.005)


def test_large_clusters_among_the_missing_widen_the_bounds():
    light = pd.DataFrame({"y": [1, 1, 0, 1] * 500, "d": [1, 1, 1, 0] * 500})
    heavy = pd.DataFrame({"y": np.nan, "d": 0, "who": np.repeat(-1 - np.arange(20), 50)})
    one = pd.concat([light.assign(who=light.index), heavy])
    table = pd.concat([one.assign(z="a"), one.assign(z="b", who=one.who + 10_000)])
    result = audit_of(table, missing_outcomes="unknown", clusters="who", **WIDE)
    # The lowest rate is 1000 / 2500, and twenty clusters make the missing 1000 ± 224.
    assert result.by_group.loc[("a", TPR), "lower"] < 1000 / (2500 + 1.96 * 224)


def test_a_decision_that_is_the_group_is_not_bounded_away_from_it(loans):
    assert by_proxy(loans.assign(d=(loans.z == "a") * 1), **WIDE).gaps["upper"].item() > 0.995


PROXY = {"group_probabilities": ["a", "b"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strata": "d", "missing_outcomes": "unknown"}, "takes strata= with missing_outcomes="),
        ({"strata": "d", **PROXY}, "takes strata= with group_probabilities="),
        ({"clusters": "score", **PROXY}, "takes group_probabilities= with clusters="),
        ({"pooling": True, **PROXY}, "takes group_probabilities= with pooling="),
        ({"missing_outcomes": sf.Extrapolated("score"), **PROXY}, "extrapolated within each group"),
        ({"missing_outcomes": sf.Extrapolated(None)}, "each person's score"),
        ({"missing_outcomes": "drop"}, "must be 'unknown', 'at_random' or Extrapolated"),
        ({"groups": None, "group_probabilities": ["a"]}, "a column for each group"),
        ({"groups": None, "group_probabilities": ["a", "score"]}, "from 0 to 1, but 'score'"),
        ({"groups": None, "group_probabilities": ["a", "d"]}, "must add up to 1"),
        ({"group_probabilities": {"x": "a", "b": "b"}}, "known to be in 'a'"),
    ],
)
def test_what_has_no_valid_method_is_refused_by_name(loans, options, message):
    with pytest.raises(sf.InputError, match=message):
        audit_of(loans, **options)


def test_a_lottery_has_no_refused_to_follow_up_and_a_range_has_no_draws(loans):
    hidden = loans.assign(y=loans.y.where(loans.d == 1), d=special.expit(loans.score))
    with pytest.raises(sf.InputError, match="can only be 'unknown'"):
        audit_of(hidden, missing_outcomes="at_random", randomized=True)
    with pytest.raises(sf.InputError, match="no one posterior"):
        by_proxy(loans).to_arviz()


def test_an_engine_gives_the_same_incomplete_audit(loans):
    hidden = loans.assign(y=loans.y.where(loans.d == 1))
    given = {"cutoff": 0, "missing_outcomes": sf.Extrapolated("score"), "promises": OPPORTUNITY}
    one, other = (
        sf.audit("y", "score", sensitive_features="z", data=data, rng=0, **given)
        for data in (hidden, pl.from_pandas(hidden))
    )
    assert_same(one, other)


@pytest.mark.slow
def test_the_command_offers_and_reports_each_assumption(loans, tmp_path):
    loans.loc[:2, "y"] = np.nan
    loans.rename(columns={"a": "p_a"}).to_csv(path := tmp_path / "cases.csv", index=False)
    assert "--missing-outcomes" in run(path).stderr
    found = run_json(path, "--missing-outcomes", "unknown")
    assert (found["without_outcome"], found["cases"]) == (3, 6000)
    assert "The outcome is missing for 3 cases" in found["summary"]
    options = ["--missing-outcomes", "extrapolated", "--criterion", "equal_opportunity"]
    assert "Give --score" in run(path, *options).stderr
    report = ["--report", tmp_path / "audit.html"]
    found = run_json(path, *options, "--score", "score", "--gamma", 3, *report)
    assert (found["gamma"], found["sensitivity"][-1]["verdict"]) == (3, "exceeds")
    assert "off by a factor Γ" in (tmp_path / "audit.html").read_text(encoding="utf-8")
    options = [
        "--missing-outcomes",
        "unknown",
        "--group-probabilities",
        "a=p_a,b",
        "--proxy-assumption",
        "calibrated",
        "--reference",
        "b",
    ]
    shown = run(path, *options, "--criterion", "demographic_parity", *report, groups=[]).stdout
    assert "Nobody's group is known" in shown
    assert "group is known" in (tmp_path / "audit.html").read_text(encoding="utf-8")


def test_three_known_rows_give_the_exact_limit_of_none_in_three():
    most = 1 - 0.025 ** (1 / 3)
    known = [(1, "a", 3), (1, None, 1e6), (0, "a", 5e5), (0, "b", 5e5)]
    table = pd.DataFrame(known, columns=["d", "z", "w"]).assign(a=0.5, b=0.5)
    found = by_proxy(table, "z", **WIDE).by_group.loc[("b", "selection_rate"), "upper"]
    assert found == pytest.approx(most / (most + 0.5), abs=0.03)
    table = with_missing(totals_of(a=(1e6, 0, 9, 3), b=(9, 9, 9, 9)), a=1e6)
    found = audit_of(table, missing_outcomes="at_random", **WIDE).by_group.loc[("a", TPR), "lower"]
    assert found == pytest.approx(1 / (1 + most), abs=0.03)


def test_a_pool_does_not_hide_a_group_with_nobody_followed_up():
    table = totals_of(a=(80, 20, 20, 20), b=(80, 20, 20, 20), c=(80, 0, 20, 0))
    table = with_missing(table, a=50, b=50, c=70)
    result = audit_of(table, pool=["b", "c"], missing_outcomes="at_random", **WIDE)
    assert "70 have no such match" in result.describe()


@pytest.mark.parametrize("sure", [0.97, 1])
def test_a_proxy_alone_clears_nothing_until_the_user_vouches_for_it(sure, tmp_path):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=40_000)
    guess = np.where(rng.random(len(group)) < 0.6, group, 1 - group)
    table = pd.DataFrame({"a": np.where(guess, sure, 1 - sure), "y": rng.integers(2, size=40_000)})
    table = table.assign(b=1 - table.a, d=1 * (rng.random(len(group)) < 0.42 + 0.23 * group))
    with pytest.raises(sf.InputError) as error:
        by_proxy(table, proxy_assumption=None)
    assert error.value.argument == "proxy_assumption"
    table.to_csv(path := tmp_path / "cases.csv", index=False)
    assert run(path, "--group-probabilities", "a,b", groups=[]).exit_code == 1
    assert "proxy_calibrated" in [each.code for each in by_proxy(table).assumptions]


@pytest.mark.parametrize("way", ["cut-off", "pandas", "polars", "command"])
@pytest.mark.parametrize("near_misses", [True, False])
def test_outcomes_of_near_misses_are_not_taken_for_a_random_few(way, near_misses, tmp_path):
    rng = np.random.default_rng(0)
    loans = lender(10_000, rng)
    followed = loans.score > -0.2 if near_misses else rng.random(len(loans)) < 0.15
    seen = loans.assign(y=loans.y.where((loans.d == 1) | followed))
    seen["paid"] = (seen.y * rng.random(len(seen))).fillna(0)  # It is known with the outcome.
    if way == "command":
        seen.to_csv(path := tmp_path / "cases.csv", index=False)
        gaps = run_json(path, "--missing-outcomes", "at_random", "--tolerance", 0.6)["gaps"]
        verdict = gaps["equal_opportunity"]["verdict"]
    else:
        options = {"missing_outcomes": "at_random", "promises": OPPORTUNITY.restated(0.6)}
        if way == "cut-off":
            seen = seen[["y", "z"]].assign(d=seen.score)
            options["cutoff"] = 0
        result = audit_of(pl.from_pandas(seen) if way == "polars" else seen, **options)
        verdict = result.gaps["verdict"].item()
    assert verdict == ("undecided" if near_misses else "within")
