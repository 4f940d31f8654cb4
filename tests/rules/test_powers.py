"""Any powers give a rule or an InputError."""

from fractions import Fraction

import numpy as np
import pytest

import subjfair as sf
from tests.worlds import random_joint

BELIEF = sf.SampledBelief(random_joint(np.random.default_rng(0), (4, 2, 3), n=3))
pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")


def objective(rule, p, q):
    found = sf.evaluate(rule, BELIEF, p=p, q=q)
    return 0.8 * found.utility - 0.2 * found.dependence


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (1.0001, 1.0001),
        (1 + 1e-12, 2),
        (2.0001, 1.9999),
        (1.9999, 2.0001),
        (3000, 1),
        (1e300, 1.0001),
        (2, 2047),
        (Fraction(3, 2), np.float32(1.1)),
    ],
)
def test_awkward_powers_give_a_rule_that_ascent_cannot_beat(p, q, tmp_path):
    exact = sf.credible_rule(BELIEF, None, 0.2, p, q)
    climbed = sf.credible_rule(BELIEF, None, 0.2, p, q, method="projected", steps=300)
    assert objective(exact, p, q) >= objective(climbed, p, q) - 1e-5
    sf.marginal_rule(BELIEF, None, 0.2, p, q).save(tmp_path / "rule.json")
    assert sf.load(tmp_path / "rule.json").settings["p"] == p
    traced = sf.frontier(BELIEF, None, [0.2], p, q).rules[0.2]
    assert objective(traced, p, q) == pytest.approx(objective(exact, p, q))


@pytest.mark.parametrize("choose", [sf.credible_rule, sf.marginal_rule, sf.frontier])
@pytest.mark.parametrize(("p", "q"), [(2, 2048), (1e308, 1e308), (2**1024, 2), (2, np.nan)])
def test_powers_past_the_solver_are_refused(choose, p, q):
    with pytest.raises(sf.InputError, match=r"^[pq] must be"):
        choose(BELIEF, p=p, q=q)


def test_a_dependence_that_would_overflow_is_refused():
    # The cell gives the group away, so the Bayes rule has Σ|c| near 2.
    belief = sf.SampledBelief([np.array([[[0.3, 0], [0.2, 0]], [[0, 0.2], [0, 0.3]]])])
    with pytest.raises(sf.InputError, match="smaller q"):
        sf.evaluate(sf.bayes_rule(belief), belief, p=1, q=1e6)
    with pytest.raises(sf.InputError, match="smaller q"):
        sf.credible_rule(belief, p=1, q=1e6, method="projected")
