"""Inputs that trip fairness tools, at the entry points that each area's own tests leave out."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app

FEATURES = ["income", "history"]
ROLES = (FEATURES, "repaid", "group")
GAPS = ["demographic_parity", "equal_opportunity", "equalized_odds"]
FIT = "fit cases.csv --outcome repaid --sensitive group --out rule.json"
DECIDE = "decide rule.json new.csv --out decisions.csv"
HINDSIGHT = "audit-hindsight log.csv --decision loan --context sex --distances d.csv --lipschitz 1"
NEVER_WORTH_IT = [[0, -100], [0, 1]]

quiet = pytest.mark.filterwarnings("ignore:.*nearly constant:subjfair.SubjfairWarning")


@pytest.fixture
def cases():
    return sf.datasets.make_lending(1000, rng=0).astype({"group": object})


@pytest.fixture
def belief(cases):
    return sf.DirichletNetwork().fit(*ROLES, data=cases)


@pytest.fixture(params=["exact", "sampled"])
def update(request, belief):
    return (belief if request.param == "exact" else sf.SampledBelief(belief.draws(5, rng=0))).update


@pytest.fixture
def no_positives():
    """The feature nearly gives the outcome away, and nobody in group c has the positive one."""
    outcomes = [0, 1] * 100 + [0] * 50
    x = [1, 0] * 2 + outcomes[4:]
    return pd.DataFrame({"x": x, "repaid": outcomes, "group": [*"aabb" * 50, *"c" * 50]})


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Save each table under its keyword in an empty folder, and run a command line there."""
    monkeypatch.chdir(tmp_path)

    def run(line, **tables):
        for name, table in tables.items():
            pd.DataFrame(table).to_csv(f"{name}.csv", index=False)
        return CliRunner().invoke(app, line, catch_exceptions=False)

    return run


def classifier(cases, features=FEATURES, **settings):
    model = sf.FairClassifier(**{"tolerance": 0.2, "random_state": 0} | settings)
    return model.fit(cases[features], cases["repaid"], sensitive_features=cases["group"])


def saved_table(result):
    assert result.exit_code == 0, result.stderr
    return sf.load("rule.json").table


def with_gaps(cases, column):
    return cases.assign(**{column: cases[column].mask(cases.index < 3)})


def test_evaluating_the_compas_threshold_gives_propublicas_rates(compas):
    network, bins = sf.DirichletNetwork(prior=1e-6), {"decile_score": [4]}
    belief = network.fit("decile_score", "two_year_recid", "race", compas, bins=bins)
    rates = sf.evaluate(sf.bayes_rule(belief), belief, draws=2000, rng=0).by_group
    published = {
        ("African-American", "false_positive_rate"): (805, 1795),
        ("Caucasian", "false_positive_rate"): (349, 1488),
        ("African-American", "true_positive_rate"): (1901 - 532, 1901),
        ("Caucasian", "true_positive_rate"): (966 - 461, 966),
    }
    for key, (k, n) in published.items():
        assert rates.loc[key, "n"] == n
        assert rates.loc[key, "mean"] == pytest.approx(k / n, abs=4 * 0.5 / np.sqrt(n * 2000))


def test_evaluating_keeps_a_group_of_one_with_a_wide_interval():
    belief = sf.DirichletNetwork().fit_counts([[[20, 20, 0], [5, 5, 0]], [[5, 5, 0], [20, 20, 1]]])
    found = sf.evaluate(sf.bayes_rule(belief), belief, rng=0)
    rates = found.by_group.xs("selection_rate", level="metric")
    assert rates["n"].tolist() == [50, 50, 1]
    assert (rates["upper"] - rates["lower"] > 0.7).tolist() == [False, False, True]


@pytest.mark.slow
def test_fair_coins_seldom_get_the_verdict_exceeds(compas):
    sizes = compas.groupby(["race", "sex", "two_year_recid"]).size()
    rng, runs, exceeded = np.random.default_rng(0), 40, 0
    for _ in range(runs):
        heads = rng.binomial(sizes, 0.5)
        table = pd.concat({1: 0 * sizes + heads, 0: sizes - heads}, names=["coin"])
        result = sf.audit(
            "two_year_recid",
            "coin",
            sensitive_features=["race", "sex"],
            data=table.reset_index(name="n"),
            counts="n",
            rng=rng,
        )
        exceeded += result.gaps.loc[GAPS, "verdict"] == "exceeds"
    assert exceeded.max() <= stats.binom.ppf(1 - 1e-4, runs, 0.05)


@pytest.mark.parametrize("check", [sf.balance, sf.calibration])
def test_a_score_check_gives_no_figure_where_a_group_has_no_data(no_positives, check):
    belief = sf.DirichletNetwork().fit("x", "repaid", "group", no_positives)
    found = check(sf.bayes_rule(belief), belief, rng=0)
    assert found.by_group.loc[("c", 1), ["mean", "lower", "upper"]].isna().all()


def test_a_classifier_is_not_passed_for_a_group_with_no_positives(no_positives):
    with pytest.warns(sf.SubjfairWarning, match="limiting group is 'c', with 0 cases"):
        assert classifier(no_positives, ["x"], tolerance=0.05).certificate_.constrained


def test_the_fit_command_prints_no_data_for_a_group_with_no_positives(run, no_positives):
    assert "c 0 no data no data" in " ".join(run(FIT, cases=no_positives).stdout.split())


def test_evaluating_on_one_group_is_not_a_gap_of_zero(cases, belief):
    alone = sf.DirichletNetwork().fit(*ROLES, data=cases[cases["group"] == "majority"])
    assert sf.evaluate(sf.bayes_rule(belief), alone, rng=0).gaps["mean"].isna().all()


@quiet
def test_a_rule_that_selects_nobody_has_no_gap(belief):
    found = sf.evaluate(sf.bayes_rule(belief, NEVER_WORTH_IT), belief, rng=0)
    assert (found.gaps == 0).all(axis=None)


def test_the_fit_command_flags_a_constant_rule_on_twenty_rows(run, cases):
    result = run(f"{FIT} --features income --tolerance 0.01", cases=cases.head(20))
    assert "nearly constant" in result.stderr
    assert "The limiting group is" in result.stderr
    assert np.ptp(saved_table(result), axis=0).max() < 0.03


def test_the_fit_command_never_loses_utility_as_the_tolerance_loosens(run, cases):
    certificates = []
    for tolerance in (0.01, 0.05, 1):
        saved_table(run(f"{FIT} --features income --tolerance {tolerance}", cases=cases))
        certificates.append(sf.load("rule.json").certificate)
    assert pd.Series([found.utility for found in certificates]).is_monotonic_increasing
    assert [found.constrained for found in certificates] == [True, True, False]


def test_yes_for_one_group_and_no_for_the_other_is_a_gap_of_one_without_outcomes():
    decisions, groups = ["yes"] * 40 + ["no"] * 40, ["a"] * 40 + ["b"] * 40
    result = sf.audit(None, decisions, sensitive_features=groups, positive="yes", rng=0)
    assert result.gaps.loc["demographic_parity", ["observed", "verdict"]].tolist() == [1, "exceeds"]


def test_a_rule_that_says_yes_to_one_group_alone_has_a_gap_of_one():
    groups, outcomes = ["a"] * 10 + ["b"] * 10, ["yes"] * 9 + ["no"] * 10 + ["yes"]
    belief = sf.DirichletNetwork(prior=1e-6).fit(groups, outcomes, groups)
    found = sf.evaluate(sf.bayes_rule(belief), belief, positive="yes", rng=0)
    assert found.gaps.loc[GAPS, "mean"].tolist() == pytest.approx([1, 1, 1], abs=1e-3)


def test_text_outcomes_need_a_positive_one_for_calibration_and_for_the_fit_command(run, cases):
    cases["repaid"] = cases["repaid"].map({0: "bad", 1: "good"})
    belief = sf.DirichletNetwork().fit(*ROLES, data=cases)
    with pytest.raises(sf.InputError, match="positive="):
        sf.calibration(sf.bayes_rule(belief), belief)
    result = run(f"{FIT} --criterion equal_opportunity", cases=cases)
    assert result.exit_code == 1
    assert "which of 'bad', 'good' is positive" in result.stderr


def test_an_update_names_a_missing_outcomes_column_and_count(update, cases):
    with pytest.raises(sf.InputError, match="'repaid' is missing in 3 "):
        update(*ROLES, data=with_gaps(cases, "repaid"))


def test_scoring_names_a_missing_outcomes_column_and_count(cases):
    with pytest.raises(sf.InputError, match="'repaid' is missing in 3 "):
        classifier(cases).score(cases[FEATURES], with_gaps(cases, "repaid")["repaid"])


@pytest.mark.parametrize("network", [sf.HierarchicalNetwork, sf.LogisticNetwork])
def test_sampled_networks_refuse_bad_rows_before_sampling(network, cases):
    x, y, z = (cases[role] for role in ROLES)
    with pytest.raises(sf.InputError, match="'repaid' is missing in 3 "):
        network().fit(x, y.mask(y.index < 3), z)
    with pytest.raises(sf.InputError, match="different indexes"):
        network().fit(x, y[::-1], z)
    with pytest.raises(sf.InputError, match="negative"):
        network().fit(x, y, z, weights=-y)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_policy_does_not_learn_from_a_missing_outcome(missing):
    policy = sf.Ratchet(sf.online.problems.coin(), 100)
    with pytest.raises(sf.InputError, match="outcome"):
        policy.observe(policy.decide(0).id, missing)
    assert policy.history()["pending"].tolist() == [True]


def test_the_hindsight_command_counts_missing_decisions_and_merges_spellings(run):
    distances = {"sex": ["Male", "Female"], "Male": [0, 9], "Female": [9, 0]}
    log = {"sex": ["Male", "male", " Male ", "Female"], "loan": [5, 3, 2, 1]}
    result = run(f"{HINDSIGHT} --json", log=log, d=distances)
    assert "'male' is read as 'Male'" in result.stderr
    assert [row["shortfall"] for row in json.loads(result.stdout)["violations"]] == [2, 3]

    result = run(HINDSIGHT, log=log | {"loan": [5, None, 2, 1]})
    assert result.exit_code == 1
    assert "'loan' has no value in 1 of 4 rows" in result.stderr


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_an_update_counts_missing_groups_in_any_container(container):
    belief = sf.DirichletNetwork().fit([0, 0], [0, 1], ["f", "m"])
    with pytest.warns(sf.SubjfairWarning, match="group is missing in 2 rows"):
        counts = belief.update([0] * 3, [0, 1, 1], container(["f", None, np.nan])).counts
    assert counts.sum(["cell", "outcome"]).to_series().to_dict() == {"f": 2, "m": 1, "(missing)": 2}


def test_the_fit_command_counts_missing_groups(run, cases):
    result = run(FIT, cases=with_gaps(cases, "group"))
    assert result.exit_code == 0
    assert "group is missing in 3 rows" in result.stderr


def test_an_update_refuses_series_whose_indexes_differ(update, cases):
    x, y, z = (cases[role] for role in ROLES)
    with pytest.raises(sf.InputError, match="different indexes"):
        update(x, y[::-1], z)
    with pytest.raises(sf.InputError, match="different indexes"):
        update(*ROLES, data=cases, weights=y[::-1])


def test_weights_groups_and_ids_are_not_matched_by_position(cases):
    x, y, z = (cases[role] for role in ROLES)
    model, ids = classifier(cases, group_aware=True), cases.index.to_series()
    for call in (
        lambda: sf.audit(y, y, sensitive_features=z, sample_weight=ids[::-1]),
        lambda: model.predict_proba(x, sensitive_features=z[::-1]),
        lambda: model.predict(x, sensitive_features=z, ids=ids[::-1]),
        lambda: sf.online.problems.coin().posterior(0 * y, 0 * y + 0.5, y[::-1]),
    ):
        with pytest.raises(sf.InputError, match="different indexes"):
            call()


def test_the_fit_command_crosses_two_group_columns_as_one_that_joins_them(run, cases):
    cases["both"] = cases["group"] + " / " + cases["district"].astype(str)
    fit = f"{FIT} --features income,history"
    crossed = saved_table(run(f"{fit} --sensitive district", cases=cases))
    pd.testing.assert_frame_equal(crossed, saved_table(run(fit.replace("group", "both"))))


def test_in_an_update_a_count_of_three_is_three_copies(update, cases):
    few = cases.head(30)
    weighted = update(*ROLES, data=few.assign(n=3), counts="n", assume="independent_rows")
    copied = update(*ROLES, data=pd.concat([few] * 3), assume="independent_rows")
    np.testing.assert_allclose(weighted.mean(), copied.mean())
    with pytest.raises(sf.InputError, match="negative"):
        update(*ROLES, data=few.assign(n=-1), counts="n")


def test_negative_counts_are_refused():
    with pytest.raises(sf.InputError, match="1 negative"):
        sf.DirichletNetwork().fit_counts([[[1, 2], [3, -1]]])


def test_in_the_fit_command_a_count_of_three_is_three_copies(run, cases):
    weighted = saved_table(run(f"{FIT} --counts n", cases=cases.assign(n=3)))
    copied = saved_table(run(f"{FIT} --assume independent_rows", cases=pd.concat([cases] * 3)))
    pd.testing.assert_frame_equal(weighted, copied)
    assert "negative" in run(f"{FIT} --counts n", cases=cases.assign(n=-1)).stderr


def test_the_decide_command_merges_spellings_of_a_group_with_a_notice(run, cases):
    table = saved_table(run(f"{FIT} --features income,group", cases=cases))
    result = run(DECIDE, new={"income": "low", "group": ["minority", "Minority", " MINORITY "]})
    chances = pd.read_csv("decisions.csv")["probability_1"]
    np.testing.assert_allclose(chances, table.iloc[:, 1].loc["low", "minority"])
    assert "is read as" in result.stderr


def test_the_decide_command_names_an_unseen_group(run, cases):
    saved_table(run(f"{FIT} --features income,group", cases=cases))
    result = run(DECIDE, new={"income": "low", "group": ["minority", "newcomer"]})
    assert (result.exit_code, Path("decisions.csv").exists()) == (1, False)
    assert "'newcomer'" in result.stderr


@pytest.mark.parametrize(("group", "message"), [("newcomer", "newcomer"), (None, "missing")])
def test_a_classifier_names_an_unseen_group_among_its_features(cases, group, message):
    features = [*FEATURES, "group"]
    model = classifier(cases, features)
    with pytest.raises(ValueError, match=message):
        model.predict(cases[features].assign(group=group))


def test_the_decide_command_draws_three_in_ten_alike_in_any_batch(run):
    belief = sf.DirichletNetwork(prior=1e-9).fit(
        pd.DataFrame({"x": ["a"] * 10}), [0] * 7 + [1] * 3, [0] * 10
    )
    sf.dominance_rule(belief).save("rule.json")
    people, found = pd.DataFrame({"id": range(5000), "x": "a"}), []
    for batch in (people, people[::-7]):
        assert run(f"{DECIDE} --id id --seed 7", new=batch).exit_code == 0
        found.append(pd.read_csv("decisions.csv", index_col="id"))
    everyone, some = found
    np.testing.assert_allclose(everyone["probability_1"], 0.3)
    assert stats.binomtest(everyone["decision"].sum(), 5000, 0.3).pvalue > 1e-4
    assert some.equals(everyone.loc[some.index])
    assert everyone["decision"].tolist() == sf.load("rule.json").decide(people, "id", 7).tolist()


def test_gain_one_lose_five_turns_at_five_sixths_in_the_marginal_rule_and_the_fit_command(run):
    repaid = {"just under": 83_300, "just over": 83_400}
    totals = pd.DataFrame(
        [
            (band, outcome, group, n if outcome else 100_000 - n)
            for band, n in repaid.items()
            for outcome in (0, 1)
            for group in "fm"
        ],
        columns=["band", "repaid", "group", "n"],
    )
    belief = sf.DirichletNetwork().fit("band", "repaid", "group", totals, counts="n")
    fit = f"{FIT} --counts n --false-positive-cost 5 --fairness-weight 0"
    for table in (
        sf.marginal_rule(belief, [[0, -5], [0, 1]], fairness_weight=0).table,
        saved_table(run(fit, cases=totals)),
    ):
        assert table[1].to_dict() == {"just under": 0, "just over": 1}


@pytest.mark.parametrize("choose", [sf.marginal_rule, sf.certified_rule])
def test_a_fair_rule_that_refuses_everyone_warns(choose, belief):
    with pytest.warns(sf.SubjfairWarning, match="nearly constant"):
        assert choose(belief, NEVER_WORTH_IT).table[1].max() < 0.02


@pytest.mark.filterwarnings("ignore:.*promises nothing:subjfair.SubjfairWarning")
@pytest.mark.parametrize("grouped", [True, False])
def test_a_classifier_that_refuses_everyone_warns(cases, grouped):
    model = sf.FairClassifier(utility=NEVER_WORTH_IT, random_state=0)
    groups = cases["group"] if grouped else None
    with pytest.warns(sf.SubjfairWarning, match="nearly constant"):
        model.fit(cases[FEATURES], cases["repaid"], sensitive_features=groups)


def test_the_fit_command_says_when_its_rule_refuses_everyone(run, cases):
    result = run(f"{FIT} --features income --false-positive-cost 100", cases=cases)
    assert "nearly constant: it gives the same action, 0, to 100.0%" in result.stderr


def test_a_guard_reopened_at_step_fifty_keeps_every_precedent(tmp_path):
    steps = np.random.default_rng(0).random((90, 3))

    def guarded(steps, ledger=None):
        guard = sf.HindsightGuard("euclidean", ledger=ledger)
        for *context, proposed in steps:
            guard.decide(context, proposed)
        return guard.history()

    guarded(steps[:50], tmp_path / "guard.db")
    resumed = guarded(steps[50:], tmp_path / "guard.db")
    pd.testing.assert_frame_equal(resumed, guarded(steps))
    assert (resumed["precedent"].iloc[50:] <= 50).any()
