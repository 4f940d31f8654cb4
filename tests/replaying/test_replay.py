import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import subjfair as sf
from subjfair.online import problems
from tests.online.helpers import MAY_BE_STUCK, one_context
from tests.online.lending import applicants

X, GOOD = applicants(400, np.random.default_rng(0))
GROUP = np.where(X[:, 0] > 0, "a", "b")


def lender(**options):
    return sf.RegressionRatchet(0.8, horizon=len(X), **options)


@pytest.fixture(scope="module")
def result():
    return sf.replay(lender(), X, GOOD, sensitive_features=GROUP, rng=np.random.default_rng(1))


def test_profit_and_regret_follow_from_the_decisions(result):
    profit = result.decisions.drop(columns="seen").T @ np.where(GOOD, 0.8, -1)
    assert result.summary.profit.tolist() == pytest.approx(profit.tolist())
    assert result.summary.regret["policy"] == pytest.approx(profit["reference"] - profit["policy"])
    assert (result.summary.violations > 0).tolist() == [False, False, True]
    assert result.hindsight.passed
    assert "everyone who applied" in result.describe()


def test_the_reference_is_the_ramp_on_another_librarys_fit(result):
    fit = LogisticRegression(C=1e6).fit(X, GOOD)
    ramp = 0.5 + (fit.decision_function(X) + np.log(0.8)) / np.linalg.norm(fit.coef_)
    assert result.decisions.reference.tolist() == pytest.approx(ramp.clip(0, 1), abs=0.01)


@pytest.mark.slow
@MAY_BE_STUCK
@pytest.mark.parametrize("delay", [0, 25])
def test_outcomes_that_were_hidden_or_not_yet_due_change_no_decision(delay):
    def decisions(good):
        return sf.replay(lender(), X, good, delay=delay, rng=1).decisions

    first = decisions(GOOD)
    unknown = ~first.seen | (first.index >= len(X) - delay - 1)
    assert 50 < unknown.sum() < 350
    assert decisions(GOOD ^ unknown).policy.equals(first.policy)
    assert not decisions(GOOD ^ ~unknown).policy.equals(first.policy)


def test_the_audit_is_of_the_drawn_approvals(result):
    direct = sf.audit(GOOD, 1 * result.decisions.seen, sensitive_features=GROUP, rng=0)
    assert result.audit.to_pandas().verdict["demographic_parity"] == "exceeds"
    assert result.audit.by_group.observed.equals(direct.by_group.observed)


@pytest.mark.slow
def test_costs_show_what_applicants_give_up(result):
    costs = result.costs(lipschitz=[0.1, 1], fade=[0, 0.05])
    assert costs.profit[1, 0] == pytest.approx(result.summary.profit["policy"])
    assert costs.share_below[1, 0] == costs.share_below[0.1, 0] == 0 < costs.share_below[1, 0.05]
    # Two standard normal points in a plane lie within 1 with probability 1 − exp(−1/4).
    assert costs.pairs_protected[1, 0] == pytest.approx(1 - np.exp(-1 / 4), abs=0.06)


def test_the_picture_ends_at_each_profit(result):
    ends = [line.get_ydata()[-1] for line in result.plot().axes[0].lines[:3]]
    assert sorted(ends) == pytest.approx(sorted(result.summary.profit))


def test_past_cases_count_and_the_ledger_is_left_alone(tmp_path):
    policy = lender(ledger=tmp_path / "loans.db")
    policy.learn(X[:300], GOOD[:300])
    offer = policy.decide([2, -2]).value
    before = (tmp_path / "loans.db").read_bytes()
    table = pd.DataFrame({0: [2, 0, 0], 1: [-2, 0, 1], "good": [1, 0, 1]}, index=[*"xyz"])
    found = sf.replay(policy, [0, 1], "good", data=table, rng=0)
    assert found.decisions.policy["x"] == offer == 1
    assert (tmp_path / "loans.db").read_bytes() == before


def test_a_policy_over_hypotheses_is_replayed_too():
    outcomes, problem = [0, 0, 0, 1] * 25, one_context([[0.75, 0.25], [0.25, 0.75]])
    found = sf.replay(sf.Cafe(problem, 100), [0] * 100, outcomes)
    assert found.summary.profit["reference"] == pytest.approx(50)
    # Odds of 3⁵ pass the horizon at the seventh outcome, by when a whole loan had earned 5.
    assert found.summary.regret["policy"] == pytest.approx(5 * 0.99)


def test_features_on_very_different_scales_draw_a_warning():
    with pytest.warns(sf.SubjfairWarning, match="scale the features"):
        sf.replay(lender(), X[:150] * [1, 1000], GOOD[:150], rng=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((sf.Cafe(problems.loans("scaled"), 100), [0], [0]), "Use simulate"),
        ((lender(), X, GOOD[1:]), "rows"),
        ((lender(), X, np.where(GOOD, 1, np.nan)), "nan"),
        ((lender(), np.zeros((200_001, 1)), np.zeros(200_001)), "limit"),
        ((None, X, GOOD), "online policy"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(sf.InputError, match=message):
        sf.replay(*arguments)
