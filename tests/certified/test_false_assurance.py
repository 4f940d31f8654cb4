"""Input just outside the textbook, on which a certificate must say what it rests on."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import subjfair as sf
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.posteriors import PointPosterior
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from tests.certified.populations import population, sample
from tests.certified.terms import terms_of

SAMPLES = Path(__file__).parents[1] / "samples"
CASES = sf.datasets.make_lending(2000, rng=0)


def reopened(result, folder):
    result.save(folder / "saved.json")
    return sf.load(folder / "saved.json")


def test_a_promise_that_rests_on_a_model_says_so_first(tmp_path):
    belief = sf.datasets.lending_population()
    rule = reopened(sf.certified_rule(belief, trust_model=True), tmp_path)
    sf.write_report(rule, tmp_path / "rule.html", belief=belief, rng=0)
    top = (tmp_path / "rule.html").read_text(encoding="utf-8").partition("<h2")[0]
    for said in (rule.certificate.promise, rule.describe(), top):
        assert "model is right: no cases checked it" in said


def test_later_cases_that_deny_a_promise_draw_a_warning():
    belief = sf.DirichletNetwork().fit("income", "repaid", "group", CASES)
    rule, drifted = sf.certified_rule(belief), belief.counts.copy()
    drifted[rule.table[1].argmax(), :, 0] += 5000
    with pytest.warns(sf.SubjfairWarning, match="do not support the promise"):
        sf.evaluate(rule, sf.DirichletNetwork().fit_counts(drifted), rng=0)


def widest_over_sets(policy, joint):
    sets = np.array(list(itertools.product([0, 1], repeat=policy.shape[1])))
    shares = joint.sum(axis=1) / joint.sum(axis=(0, 1))
    return np.ptp(sets @ policy.T @ shares, axis=1).max()


@pytest.mark.slow
@pytest.mark.parametrize("known", [False, True])
def test_small_shifts_across_many_actions_add_up(known):
    joint = population(cells=8)
    # Each cell has an action of its own that is best for it.
    chance = joint.sum(axis=2)[:, 1] / joint.sum(axis=(1, 2))
    utility = -(np.array([chance, 1 - chance]) ** 2)
    counts = sf.DirichletNetwork().fit_counts(sample(joint, 10**6))
    belief = sf.SampledBelief([joint]) if known else counts
    free = sf.bayes_rule(belief, utility)
    measured = sf.evaluate(free, sf.SampledBelief([joint])).gaps.loc["demographic_parity", "mean"]
    assert measured == pytest.approx(widest_over_sets(free.table.to_numpy(), joint))
    assert measured > 0.2
    rule = sf.certified_rule(belief, utility, "demographic_parity", trust_model=known)
    assert 0.035 < widest_over_sets(rule.table.to_numpy(), joint) < 0.054


def test_the_rates_of_many_actions_move_together_as_under_a_dirichlet():
    rng = np.random.default_rng(0)
    # The first three actions rise and fall together, so their sum is far less sure than each.
    lean = rng.random(200)
    policy = np.array([lean, lean, lean, 1 - lean, 1 - lean, 1 - lean]) / 3
    points = Points(policy, np.ones((200, 1, 2)), np.ones((1, 200), bool))
    payoffs = Utility.of(np.ones((1, 6)), Axis.from_labels(["any"]))
    gap = sf.Gap("demographic_parity")
    terms = terms_of(gap, payoffs=payoffs)
    posterior = PointPosterior(points, slice(None)).posterior(policy, terms, gap, 20_000, rng)
    rates = posterior.rates[0, :3, 0].sum(axis=0)
    exact = rng.dirichlet([0.5, 0.5, *[1] * 200], 20_000) @ [lean.min(), lean.max(), *lean]
    assert stats.ks_2samp(rates, exact).statistic < 0.03


def test_an_old_certificate_of_many_actions_says_what_it_meant(tmp_path):
    document = json.loads((SAMPLES / "certified-rule-v1.json").read_text())
    assert not sf.load(SAMPLES / "certified-rule-v1.json").certificate.caveats
    document["utility"] |= {"actions": [0, 1, 2, 3], "values": np.eye(2, 4).tolist()}
    document["probabilities"] = [[*row, 0, 0] for row in document["probabilities"]]
    document["fallback"] += [0, 0]
    (tmp_path / "old.json").write_text(json.dumps(document))
    assert "each action by itself" in reopened(sf.load(tmp_path / "old.json"), tmp_path).describe()


def test_the_second_formats_open_with_their_caveats():
    belief, rule = (sf.load(SAMPLES / f"{name}-v2.json") for name in ("belief", "certified-rule"))
    assert belief.counts.sum() == 3000
    assert "not whole numbers" in rule.certificate.promise
    with pytest.raises(sf.InputError) as refusal:  # It counted its weights as people.
        sf.certified_rule(belief)
    assert refusal.value.code == "independent_rows"
    assert rule.certificate.criterion == "false_positive_rate"
