"""Rows that are not each another person: clusters, copies, and people decided one at a time."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import binom
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import subjfair as sf
from tests.estimator.people import X, Y, Z, fit, people, true_accuracy, true_gap

pytestmark = pytest.mark.filterwarnings("ignore:.*nearly constant:subjfair.SubjfairWarning")
FIVE = np.arange(300).repeat(5)


class Remembering(LogisticRegression):
    """Fails if it is asked about someone whom it was fitted on. The last column says who."""

    def fit(self, X, y):
        self.seen_ = set(X[:, -1])
        return super().fit(X, y)

    def predict_proba(self, X):
        assert not self.seen_ & set(X[:, -1])
        return super().predict_proba(X)


def status(model, code="independent_rows"):
    return next(each.status for each in model.certificate_.rests_on if each.code == code)


def test_no_fold_is_scored_by_a_model_that_saw_its_rows():
    assert fit(estimator=Remembering()).certificate_.bound <= 0.05


def test_one_persons_rows_stay_in_one_fold():
    changing = np.column_stack([X[:, :2], X[FIVE, 2]])
    assert not fit(changing, estimator=Remembering(), clusters=FIVE).certificate_.caveats
    with pytest.raises(AssertionError):
        fit(changing, estimator=Remembering(), assume="independent_rows")


@pytest.mark.slow
def test_a_panel_whose_id_is_in_x_is_fitted_as_with_clusters():
    panel = pd.DataFrame(X[FIVE] + X / 10).rename(columns=str).assign(customer_id=FIVE)
    found, told = (fit(panel, Y[FIVE], Z[FIVE], clusters=c, tolerance=0.2) for c in (None, FIVE))
    assert status(found) == "allowed for"
    np.testing.assert_allclose(found.predict_proba(panel), told.predict_proba(panel))


@pytest.mark.parametrize("options", [{}, {"randomized": False, "group_aware": True}])
def test_survey_weights_have_no_scale_and_add_no_evidence(options):
    weights = np.random.default_rng(0).integers(50, 151, len(Y))
    whole, tiny = (fit(sample_weight=w, tolerance=0.2, **options) for w in (weights, weights / 3e6))
    np.testing.assert_allclose(whole.predict_proba(X, Z), tiny.predict_proba(X, Z))
    assert whole.certificate_.basis != "theorem"
    gaps = whole.certificate_.gaps.loc["demographic_parity"]
    assert gaps["upper"] - gaps["lower"] > 0.04  # It would be 0.01 if they were counts.


@pytest.mark.parametrize("rows", [FIVE, np.r_[:600, np.flatnonzero(Y[:600]).repeat(2)]])
def test_without_clusters_copies_stay_in_one_fold(rows):
    assert status(fit(X[rows], Y[rows], Z[rows], Remembering())) == "allowed for"


def test_a_few_copies_stay_in_one_fold_without_a_word():
    rows = np.r_[:600, :20]
    assert not fit(X[rows], Y[rows], Z[rows], Remembering()).certificate_.caveats


@pytest.mark.parametrize("form", [sparse.csr_array, pd.DataFrame, np.ndarray.tolist])
def test_copies_are_found_in_any_form_of_x(form):
    model = fit(form(X[FIVE]), Y[FIVE], Z[FIVE], LogisticRegression(), tolerance=1)
    assert status(model) == "allowed for"


def test_five_copies_in_a_cluster_show_what_one_row_does():
    given = {"estimator": DecisionTreeClassifier(), "tolerance": 1}
    once = fit(X[:300], Y[:300], Z[:300], **given).certificate_
    copied = fit(X[FIVE], Y[FIVE], Z[FIVE], clusters=FIVE, **given).certificate_
    pd.testing.assert_frame_equal(once.gaps, copied.gaps, atol=0.02)


def test_a_cluster_for_each_row_changes_nothing():
    np.testing.assert_allclose(
        fit(clusters=range(len(Y))).predict_proba(X), fit().predict_proba(X), atol=1e-6
    )


@pytest.mark.slow
def test_the_promise_holds_for_people_seen_five_times_by_a_deep_tree():
    runs, models = 20, []
    for seed in range(runs):
        rows = (each[FIVE] for each in people(300, 10 + seed))
        models.append(fit(*rows, DecisionTreeClassifier(), clusters=FIVE, group_aware=True))
    assert sum(true_gap(model) > 0.05 for model in models) <= binom.ppf(1 - 1e-4, runs, 0.05)
    claimed = [model.certificate_.utility - true_accuracy(model) for model in models]
    assert abs(np.mean(claimed)) < 0.03


@pytest.mark.parametrize(
    ("clusters", "message"),
    [
        ([1] * 1500, "two or more people"),
        ([None, *FIVE[1:]], "missing in 1 of"),
        (FIVE[1:], "1,499"),
    ],
)
def test_bad_clusters_are_named(clusters, message):
    with pytest.raises(sf.InputError, match=message):
        fit(clusters=clusters)


def test_a_small_group_oversampled_to_parity_is_found():
    few, others = np.flatnonzero(Z)[:15], np.flatnonzero(Z == 0)
    rows = np.r_[others, others[:30], few.repeat(60)]
    certificate = fit(X[rows], Y[rows], Z[rows], Remembering(), tolerance=1).certificate_
    assert certificate.bound > 0.25  # as for fifteen people, not nine hundred


def test_columns_of_lists_or_broken_text_are_no_obstacle():
    odd = {
        "tags": [["a"], ["b", "c"], np.arange(3)] * 500,
        "note": pd.Series(["\ud800"] * 1500, dtype=object),
    }
    frame = pd.DataFrame(X).rename(columns=str).assign(**odd)
    learner = make_pipeline(
        make_column_transformer(("passthrough", [0, 1, 2])), LogisticRegression()
    )
    np.testing.assert_allclose(
        fit(frame, estimator=learner).predict_proba(frame),
        fit(estimator=LogisticRegression()).predict_proba(X),
        atol=1e-6,
    )
    assert not sf.audit(Y, Y[::-1], sensitive_features=Z, data=frame).caveats


@pytest.mark.slow
@pytest.mark.parametrize("features", ["distinct", "alike"])
def test_people_decided_one_at_a_time_get_their_own_luck(features):
    # Everyone here has the same probabilities, whether or not their features tell them apart.
    known = X if features == "distinct" else X.round()[:, :1]
    model = fit(known, estimator=DecisionTreeClassifier(max_depth=1), tolerance=0.1)
    p_action = model.predict_proba(known)[:, 1]
    common = pd.Series(p_action).value_counts().loc[lambda n: n >= 150].index
    alike = known[p_action == min(common, key=lambda chance: abs(chance - 0.5))][:150]
    with pytest.warns(sf.SubjfairWarning, match="Give ids"):
        decisions = [model.predict(row[None])[0] for row in alike]
    chance = model.predict_proba(alike)[0, 1]
    assert 0.1 < chance < 0.9
    assert np.mean(decisions) == pytest.approx(chance, abs=5 * 0.5 / np.sqrt(len(alike)))
    assert len(set(decisions)) == 2


def test_someone_whose_features_are_their_own_keeps_their_decision():
    model = fit()
    with pytest.warns(sf.SubjfairWarning, match="Give ids"):
        first, again = ([model.predict(row[None])[0] for row in X[:20]] for _ in range(2))
    assert first == again


def test_a_table_rule_asks_for_ids_when_one_seed_decides_one_person():
    rule = sf.dominance_rule(sf.SampledBelief([[[[0.7], [0.3]]]]))
    with pytest.warns(sf.SubjfairWarning, match="Give ids"):
        rule.decide([0], rng=0)
