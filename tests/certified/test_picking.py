import matplotlib.pyplot as plt
import numpy as np
import pytest

import subjfair as sf
from tests.rules.test_evaluation_on_rows import FITTED, applicants

CASES = sf.datasets.make_lending(4000, rng=0)
BELIEF = sf.DirichletNetwork().fit(["income", "district"], "repaid", "group", data=CASES)
COLUMNS = {"scores": "score", "y_true": "repaid", "sensitive_features": "group"}


def on_scores(rows=FITTED, **options):
    return sf.certified_frontier(sf.cutoff_rule, **COLUMNS, data=rows, **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_the_promise_survives_an_adversarys_pick():
    rng, limits, kept = np.random.default_rng(0), [0.04, 0.3, 0.7, 0.96], []
    options = {"promises": sf.Share(at_most=0.5), "credibility": 0.5, "exact": False}
    for _ in range(50):
        scores, groups = rng.uniform(1, 2, 500), np.arange(500) % 2
        found = sf.certified_frontier(
            sf.cutoff_rule, scores, sensitive_features=groups, limits=limits, **options
        )
        kept.append(all(2 - found.pick(x).cutoffs.iloc[0] <= x for x in limits))
    assert np.mean(kept) >= 0.42  # It is about 0.2 if each limit is certified at one half.


def test_a_picked_rule_is_held_to_the_raised_credibility_and_claims_the_users(tmp_path):
    budget = sf.Share(at_most=0.7)
    found = on_scores(promises=[sf.Ratio(), budget], group_aware=True, limits=[0.8, 0.7])
    rule, promises = found.pick(0.7), (sf.Ratio(at_least=0.7), budget)
    alone = sf.cutoff_rule(
        **COLUMNS, data=FITTED, promises=promises, group_aware=True, credibility=0.975
    )
    assert rule.cutoffs.equals(alone.cutoffs)
    assert found.table.loc[0.7, "share_selected"] == pytest.approx(rule.decide(FITTED).mean())
    assert found.table.loc[0.7, "cost"] == alone.certificate.utility_given_up
    rule.save(tmp_path / "rule.json")
    promise = sf.load(tmp_path / "rule.json").certificate
    assert (promise.promises, promise.credibility, promise.probability) == (promises, 0.95, 0.95)
    assert "picked, from 2 limits (0.7 and 0.8)" in " ".join(promise.assumptions)


@pytest.mark.slow
def test_a_classifier_is_cloned_and_comes_back_fitted():
    model = sf.FairClassifier(criterion="demographic_parity", credibility=0.9, group_aware=True)
    X, y, z = FITTED[["score"]], FITTED["repaid"], FITTED["group"]
    picked = sf.certified_frontier(model, X, y, sensitive_features=z, limits=[0.1, 0.2]).pick(0.2)
    assert not hasattr(model, "certificate_")
    assert picked.certificate_ is picked.rule_.certificate
    assert picked.certificate_.promises == (sf.Gap("demographic_parity", 0.2),)
    assert picked.certificate_.credibility == 0.9
    assert picked.score(X, y, sensitive_features=z) > 0.7


def test_only_the_picked_rule_warns():
    found = sf.certified_frontier(sf.certified_rule, BELIEF, monotone=True, limits=[0.0001, 0.5])
    found.pick(0.5)
    with pytest.warns(sf.SubjfairWarning, match="nearly constant"):
        found.pick(0.0001)


def test_a_limit_with_no_rule_is_shown_and_says_why_when_picked():
    promises = [sf.Ratio(), sf.Share(at_most=0.6)]
    found = on_scores(applicants(1000, 0), promises=promises, exact=False, limits=[0.2, 0.999])
    assert found.table["certified"].tolist() == [True, False]
    with pytest.raises(sf.NoRuleError, match="The nearest"):
        found.pick(0.999)
    with pytest.raises(sf.InputError, match=r"one of those certified, 0\.2, 0\.999, not 0\.8"):
        found.pick(0.8)
    for ax in found.plot(), sf.plots.plot_frontier(found):
        assert ax.lines[0].get_xydata().tolist() == [[0.2, found.table.loc[0.2, "utility"]]]
        assert "no rule" in [text.get_text() for text in ax.texts]
        plt.close(ax.figure)


def test_the_default_limits_stand_around_the_promises_own():
    assert on_scores(group_aware=True).table.index.tolist() == [0.6, 0.7, 0.8, 0.9]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: sf.certified_frontier(sf.bayes_rule, BELIEF), "not bayes_rule"),
        (lambda: sf.certified_frontier(sf.FairClassifier, [[0]], [0]), "an instance"),
        (lambda: sf.certified_frontier(sf.FairClassifier(), [[0]], [0]), "nothing to promise"),
        (lambda: on_scores(limits=[]), "limits is empty"),
        (lambda: on_scores(limits=[80]), "between 0 and 1"),
        (lambda: on_scores(credibility=0.9999), "too many"),
    ],
)
def test_a_wrong_call_names_its_cause(call, said):
    with pytest.raises(sf.InputError, match=said):
        call()
