"""A classifier's ratios, cut-offs, rising probabilities, missing outcomes, weights and stakes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import subjfair as sf
from subjfair.evidence.posterior import extremes, rate_moments
from subjfair.rules.certified.scored import as_points
from subjfair.tables.reading import read_cases
from tests.certified.terms import terms_of
from tests.estimator.people import (
    APPLICANTS,
    EVERYONE,
    GROUP,
    X,
    Y,
    Z,
    fit,
    people,
    true_accuracy,
    true_gap,
)

FROZEN = LogisticRegression().fit(*people(5000, seed=2)[:2])
MANY = people(10_000, seed=3)
SURE = {"credibility": 0.9999}


def true_figures(model):
    p_action = model.predict_proba(EVERYONE[0], EVERYONE[2])[:, 1]
    rates = pd.Series(p_action).groupby(EVERYONE[2]).mean()
    return rates.min() / rates.max(), p_action.mean()


@pytest.mark.slow
@pytest.mark.parametrize("aware", [False, True])
@pytest.mark.parametrize("prefit", [False, True])
@pytest.mark.parametrize("randomized", [False, True])
def test_every_kind_keeps_a_ratio_and_a_budget(aware, prefit, randomized):
    kind = {"group_aware": aware, "prefit": prefit, "randomized": randomized}
    promises = [sf.Ratio(at_least=0.7), sf.Share(at_most=0.4)]
    model = fit(*MANY, FROZEN if prefit else None, promises=promises, **kind, **SURE)
    ratio, share = true_figures(model)
    assert ratio >= 0.69  # The population is itself a sample.
    assert 0.3 < share <= 0.405
    assert true_accuracy(model) > 0.66
    if not randomized:
        assert set(model.predict_proba(X, Z).ravel()) == {0, 1}
        assert model.certificate_.basis == ("theorem" if aware else "posterior")
        alone = [model.predict(X[[i]], sensitive_features=Z[[i]]).item() for i in range(20)]
        assert alone == model.predict(X, sensitive_features=Z)[:20].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"estimator": FROZEN, "prefit": "unseen"},
        {"estimator": FROZEN, "prefit": "unseen", "exact": True},
        {
            "estimator": DecisionTreeClassifier(min_samples_leaf=5),
            "group_aware": True,
            "exact": False,
        },
    ],
    ids=["adjusted", "adjusted and exact", "overfitted"],
)
@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_cutoffs_keep_four_fifths_as_often_as_promised(options):
    runs, options = 50, {"promises": sf.Ratio(), "randomized": False, "credibility": 0.8, **options}
    models = (fit(*people(1200, seed + 10), random_state=seed, **options) for seed in range(runs))
    ratios = np.array([true_figures(model)[0] for model in models])
    assert (ratios < 0.8).sum() <= stats.binom.ppf(1 - 1e-4, runs, 0.2)
    assert np.median(ratios) < 0.95


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"group_aware": True}, {"monotone": True}], ids=str)
@pytest.mark.filterwarnings("ignore:.*nearly constant:subjfair.SubjfairWarning")
@pytest.mark.parametrize("seed", range(3))
def test_probabilities_never_fall_as_a_frozen_score_rises(options, seed):
    x, y, z = people(1500, seed)
    y = np.where(z == 1, 1 - y, y)  # In this group, it would pay to let them fall.
    model = fit(x, y, z, FROZEN, prefit="unseen", tolerance=0.3, **options)
    ordered = X[FROZEN.predict_proba(X)[:, 1].argsort()]
    for group in (0, 1):
        p_action = model.predict_proba(ordered, np.full(len(X), group))[:, 1]
        assert np.diff(p_action).min() > -1e-12
    assert model.certificate_.effects.largest_inversion < 1e-9


@pytest.mark.parametrize("randomized", [False, True])
def test_a_refitted_monotone_rule_follows_one_score(randomized):
    options = {"promises": sf.Ratio(at_least=0.6), "randomized": randomized}
    model = fit(*MANY, monotone=True, **options)
    score = model.rule_.explain(X)["score"].to_numpy()
    assert np.diff(model.predict_proba(X)[score.argsort(), 1]).min() > -1e-12
    assert fit(*MANY, **options).certificate_.effects.largest_inversion > 0.1


def test_rows_without_outcomes_buy_accuracy():
    x, y, z = people(20_000, seed=4)
    hidden = np.where(np.arange(20_000) < 1500, y, np.nan)
    with pytest.raises(sf.InputError, match=r"missing in 18,500 .* missing_outcomes='at_random'"):
        fit(x, hidden, z)
    more = fit(x, hidden, z, group_aware=True, missing_outcomes="at_random")
    fewer = fit(x[:1500], y[:1500], z[:1500], group_aware=True)
    assert true_accuracy(more) > true_accuracy(fewer)
    assert true_gap(more) < 0.1
    assert any("outcomes are missing" in each for each in more.certificate_.assumptions)


@pytest.mark.slow
def test_estimated_outcomes_give_unbiased_rates_with_their_true_variance():
    gap, runs = sf.Gap("equal_opportunity"), 400
    terms = terms_of(gap)
    rng, errors = np.random.default_rng(0), []
    for _ in range(runs):
        score, group, other = rng.random(3000), rng.integers(2, size=3000), rng.random(3000)
        chance = score * other * 2 * 0.5
        outcome = (rng.random(3000) < chance).astype(int)
        outcome[rng.random(3000) > 0.1 + 0.3 * score] = -1  # known more often at high scores
        given = {"y_true": np.where(outcome < 0, np.nan, outcome), "sensitive_features": group}
        cases = read_cases(given, missing_outcomes="at_random")
        cases = cases.assign(score=score, probabilities=np.zeros((3000, 2)))
        points = as_points(cases, terms, score[None], np.ones((1, 3000), bool))
        policy = ((score > 0.6) & (other > 0.5))[None].astype(float)
        found = rate_moments(policy, points.mass(terms, gap), extremes(policy, points.support))
        errors += [*((found.mean - 0.64 * 0.75) / np.sqrt(found.variance)).ravel()]
    assert abs(np.mean(errors)) < 0.25
    assert 0.85 < np.std(errors) < 1.15


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels", [np.array(["no", "yes"], object), np.array([False, True], object)]
)
def test_a_missing_outcome_may_be_none_among_any_labels(labels):
    y = np.where(np.arange(len(Y)) % 3, labels[Y], None)
    model = fit(X, pd.Series(y), Z, missing_outcomes="at_random", tolerance=0.2)
    assert model.classes_.tolist() == labels.tolist()


@pytest.mark.parametrize("randomized", [False, True])
def test_a_frozen_model_needs_no_outcomes_for_a_ratio(randomized):
    options = {"prefit": True, "group_aware": True, "randomized": randomized}
    model = fit(MANY[0], None, MANY[2], FROZEN, promises=sf.Ratio(), **options, **SURE)
    assert true_figures(model)[0] > 0.79
    assert true_accuracy(model) > 0.72
    with pytest.raises(sf.InputError, match="No outcome is known"):
        fit(X, None, Z, FROZEN, **options)


@pytest.mark.slow
@pytest.mark.parametrize("randomized", [False, True])
def test_a_table_of_totals_certifies_as_its_rows_do(randomized):
    cases = sf.datasets.make_lending(50_000, rng=0)[["income", "history", "repaid", "group"]]
    totals = cases.value_counts().reset_index()
    settings = {"promises": sf.Ratio(at_least=0.9), "randomized": randomized, "group_aware": True}
    model = sf.FairClassifier(random_state=0, **settings, **SURE)
    x, y, z, n = totals[["income", "history"]], totals["repaid"], totals["group"], totals["count"]
    model.fit(x, y, sensitive_features=z, counts=n)
    p_action = model.predict_proba(x, z)[:, 1]
    rates = (p_action * n).groupby(z, observed=True).sum() / n.groupby(z, observed=True).sum()
    assert rates.min() / rates.max() >= 0.9
    figure = model.certificate_.gaps.loc["impact_ratio"]
    assert figure["mean"] == pytest.approx(rates.min() / rates.max(), abs=0.025)
    assert figure["upper"] - figure["lower"] < 0.1


@pytest.mark.slow
def test_weights_of_one_or_zero_are_rows_or_none():
    model = sf.FairClassifier(tolerance=0.2, random_state=0)
    model.fit(X, Y, sensitive_features=Z, sample_weight=np.arange(len(Y)) < 1000)
    expected = fit(X[:1000], Y[:1000], Z[:1000], tolerance=0.2)
    np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


def test_weights_that_cannot_be_used_or_are_not_counts_are_refused():
    given = {"X": X, "y": Y, "sensitive_features": Z}
    with pytest.raises(sf.InputError, match="sample_weight needs a learner that takes it"):
        sf.FairClassifier(KNeighborsClassifier()).fit(**given, sample_weight=1 + Y)
    with pytest.raises(sf.InputError, match="negative"):
        sf.FairClassifier().fit(**given, sample_weight=Y - 0.5)
    with pytest.raises(sf.InputError, match="whole numbers"):
        sf.FairClassifier().fit(**given, counts=0.7 + Y)


@pytest.mark.slow
@pytest.mark.parametrize("randomized", [False, True])
def test_a_budget_goes_to_the_larger_loans(randomized):
    def with_amounts(x, seed):
        amount = np.random.default_rng(seed).choice([1000, 20_000], len(x))
        return pd.DataFrame(x, columns=[*"abc"]).assign(amount=amount)

    x, later = with_amounts(MANY[0], 0), with_amounts(EVERYONE[0], 1)
    options = {"promises": [sf.Ratio(), sf.Share(at_most=0.25)], "randomized": randomized}
    options |= {"utility": [[0, -1], [0, 1]], "group_aware": True}
    staked, plain = fit(x, *MANY[1:], stakes="amount", **options), fit(x, *MANY[1:], **options)
    profits = [
        np.mean(
            model.predict_proba(later, EVERYONE[2])[:, 1] * (2 * EVERYONE[1] - 1) * later["amount"]
        )
        for model in (staked, plain)
    ]
    assert profits[0] > 1.15 * profits[1]
    assert staked.score(later, EVERYONE[1], sensitive_features=EVERYONE[2]) == pytest.approx(
        profits[0]
    )
    assert staked.certificate_.utility == pytest.approx(profits[0], rel=0.2)


@pytest.mark.slow
def test_probabilities_rise_with_the_score_at_each_stake_and_cost_no_utility():
    aware, blind = (
        fit(APPLICANTS, Y, GROUP, tolerance=0.1, stakes="amount", group_aware=each)
        for each in (True, False)
    )
    assert aware.certificate_.utility > blind.certificate_.utility - 0.02
    assert any("depend on 'amount'" in each for each in aware.certificate_.assumptions)
    for amount, group in [(0.1, "a"), (0.1, "b"), (5, "a"), (5, "b")]:
        alike = APPLICANTS.iloc[[0] * 50].assign(amount=amount, income=np.linspace(1e4, 5e4, 50))
        assert np.diff(aware.predict_proba(alike, [group] * 50)[:, 1]).min() > -1e-12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stakes": "amount"}, "no column 'amount'"),
        ({"stakes": 0}, "stakes, 0, has .* negative"),
        ({"exact": True}, "randomized=False"),
        ({"monotone": True, "utility": np.eye(2, 3)}, "least favourable"),
        ({"randomized": False, "utility": np.eye(2, 3)}, "least favourable"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, message):
    with pytest.raises(sf.InputError, match=message):
        fit(**options)
