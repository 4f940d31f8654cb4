import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import subjfair as sf
from tests.worlds import coins

N = 20_000
IDS = np.array([f"p{i}" for i in range(N)])
EVERYONE = np.zeros(N, dtype=int)


@pytest.fixture
def three_in_ten():
    return sf.dominance_rule(coins(0.3))


@pytest.fixture
def crossed():
    cases = pd.DataFrame(
        [("a", "u", 0, "f")] * 3 + [("b", "v", 1, "m")] * 2 + [("a", "v", 0, "m")] * 3,
        columns=["one", "two", "y", "sex"],
    )
    return sf.bayes_rule(sf.DirichletNetwork(prior=1e-9).fit(["one", "two"], "y", "sex", cases))


@pytest.mark.parametrize("ids", [None, IDS, np.arange(N)])
def test_a_rule_that_gives_three_in_ten(three_in_ten, ids):
    assert three_in_ten.probabilities([0]).loc[0, 1] == pytest.approx(0.3)
    share = three_in_ten.decide(EVERYONE, ids, rng=0).mean()
    assert share == pytest.approx(0.3, abs=4 * np.sqrt(0.21 / N))


@pytest.mark.parametrize("rng", [None, 7])
def test_a_person_gets_one_decision_in_any_order_or_batch(three_in_ten, rng):
    together = three_in_ten.decide(EVERYONE, IDS, rng).to_numpy()
    some = np.random.default_rng(0).permutation(N)[:500]
    assert (three_in_ten.decide(EVERYONE[some], IDS[some], rng) == together[some]).all()
    assert three_in_ten.decide([0], IDS[9:10], rng).item() == together[9]


def test_seeds_give_independent_luck(three_in_ten):
    first, second = (three_in_ten.decide(EVERYONE, IDS, rng) for rng in (1, 2))
    assert stats.chi2_contingency(pd.crosstab(first, second)).pvalue > 1e-4


def test_an_id_is_the_same_as_a_number_or_as_text(three_in_ten):
    numbers = np.arange(200)
    forms = [numbers, numbers.astype(float), numbers.astype(str), [f"0{n}" for n in numbers]]
    plain, real, text, padded = (three_in_ten.decide([0] * 200, ids, 0).tolist() for ids in forms)
    assert plain == real == text != padded


def test_with_one_seed_better_probabilities_never_cost_a_person_the_decision():
    low, high = (sf.dominance_rule(coins(p)).decide(EVERYONE, IDS, 0) for p in (0.3, 0.4))
    assert (high >= low).all()


@pytest.mark.parametrize(
    ("x", "ids", "message"),
    [
        ([0, 0], ["a", None], "missing in 1 row"),
        ([0, 0], ["a"], "x has 2, ids has 1"),
        (pd.Series([0, 0]), pd.Series(["a", "b"], [1, 0]), "different indexes"),
    ],
)
def test_bad_ids_are_refused(three_in_ten, x, ids, message):
    with pytest.raises(sf.InputError, match=message):
        three_in_ten.decide(x, ids)


def test_columns_are_found_by_name_and_the_index_is_kept(crossed):
    new = pd.DataFrame({"id": [1, 2], "two": ["v", "u"], "one": ["b", "a"]}, index=["p", "q"])
    assert crossed.decide(new, "id").to_dict() == {"p": 1, "q": 0}
    assert crossed.decide([("b", "v"), ("a", "u")]).tolist() == [1, 0]
    assert crossed.decide(new.iloc[:0], "id").empty
    with pytest.raises(sf.InputError, match=r"no column 'two'. Did you mean 'twoo'"):
        crossed.decide(new.rename(columns={"two": "twoo"}))
    with pytest.raises(sf.InputError, match="Expected 2 columns"):
        crossed.decide(["a", "b"])


def test_an_unseen_combination_gets_the_average_and_is_counted(crossed):
    new = pd.DataFrame({"one": ["b", "a", "b"], "two": ["u", "u", "u"]})
    with pytest.warns(sf.SubjfairWarning, match="2 of 3 rows .* fallback"):
        chances = crossed.probabilities(new)
    assert chances[1].tolist() == pytest.approx([0.25, 0, 0.25])
    assert crossed.fallback[1] == pytest.approx(0.25)


def test_an_unseen_group_is_named_by_a_rule_that_reads_it():
    cases = sf.datasets.make_lending(500, rng=0)
    rule = sf.bayes_rule(sf.DirichletNetwork().fit(["income", "group"], "repaid", "group", cases))
    with pytest.raises(sf.InputError, match="'group' holds 'newcomer' in 500 rows"):
        rule.decide(cases.assign(group="newcomer"))


@pytest.mark.parametrize("choose", [sf.bayes_rule, sf.thompson_rule, sf.credible_rule])
def test_a_rule_that_gives_nearly_everyone_one_action_warns(choose):
    belief = sf.DirichletNetwork().fit_counts([[[900, 900], [50, 50]], [[1, 1], [9, 9]]])
    with pytest.warns(sf.SubjfairWarning, match="nearly constant.* same action, 0, to 98.9%"):
        choose(belief)


def test_a_rule_that_gives_everyone_the_same_probabilities_warns():
    with pytest.warns(sf.SubjfairWarning, match="same probabilities"):
        sf.dominance_rule(sf.DirichletNetwork().fit_counts(np.full((3, 2, 2), 9)))


def test_a_rule_cannot_be_changed_but_can_be_sent_to_a_worker(crossed):
    table = crossed.table
    table.iloc[0] = 0.5
    assert crossed.table.iloc[0].tolist() == [1, 0]
    with pytest.raises(AttributeError):
        crossed.method = "other"
    assert pickle.loads(pickle.dumps(crossed)).table.equals(crossed.table)
